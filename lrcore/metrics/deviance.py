"""The deviance of a target whose variance is a power of its mean, under a log link."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrcore.dataset import MergedByField
from lrcore.metrics.regression import RegressionTotals


def farthest_margin(dtype: Any, power: float) -> float:
    """Within it, sums of losses stay finite in this precision."""
    return (60.0 if dtype == np.float32 else 240.0) / max(1, power - 1)


def half_deviances(margins: np.ndarray, targets: np.ndarray, power: float) -> tuple[np.ndarray, Any, Any]:
    """Also mean^(2 - power) and target * mean^(1 - power), whose difference is the slope.

    All are in the precision of the margins, which are overwritten.
    """
    far, targets = farthest_margin(margins.dtype, power), targets.astype(margins.dtype, copy=False)
    np.clip(margins, -far, far, out=margins)
    if power == 1:
        means = np.exp(margins)
        loss = np.subtract(np.log(np.maximum(targets, np.finfo(targets.dtype).tiny)), margins)
        loss *= targets
        loss += np.subtract(means, targets, out=margins)
        return loss, means, targets
    if power == 2:
        logs = np.minimum(np.subtract(np.log(targets), margins, out=margins), far, out=margins)
        ratios = np.exp(logs)
        loss = ratios - 1
        loss -= logs
        return loss, 1.0, ratios
    fitted = np.exp((2 - power) * margins)
    seen = np.exp(np.multiply(margins, 1 - power, out=margins))
    seen *= targets
    loss = fitted / (2 - power)
    loss += np.divide(seen, power - 1, out=margins)
    loss -= targets ** (2 - power) / ((power - 1) * (2 - power))
    return loss, fitted, seen


def _deviance(power: float, margins: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    return max(2 * float(half_deviances(margins.astype(float), targets, power)[0] @ weights), 0.0)


def _log(rate: float) -> float:
    return math.log(rate) if rate else -math.inf


@dataclass(frozen=True)
class OneRate:
    """The model of an intercept and the offset: each row's exposure times one rate."""

    power: float
    rate: float
    mass: float  # the weight that the rate has in a merge
    deviance: float
    squares: np.ndarray  # weighted sums of target squared, target times exposure, and exposure squared

    @classmethod
    def of(cls, power: float, targets: np.ndarray, weights: np.ndarray, offsets: np.ndarray) -> "OneRate":
        far = farthest_margin(np.float64, power) / 2
        exposures = np.exp(offsets := np.clip(offsets, -far, far))
        masses = weights * exposures ** (2 - power)
        rate = float(masses @ (targets / exposures) / masses.sum())
        deviance = _deviance(power, _log(rate) + offsets, targets, weights) if rate else 0.0
        squares = np.array([targets**2, targets * exposures, exposures**2]) @ weights
        return cls(power, rate, float(masses.sum()), deviance, squares)

    def __add__(self, other: "OneRate") -> "OneRate":
        """As with a variance, the whole is that within the parts plus that between them."""
        rates, masses = np.array([[self.rate, other.rate], [self.mass, other.mass]])
        rate = float(rates @ masses / masses.sum())
        between = _deviance(self.power, np.full(2, _log(rate)), rates, masses) if rate else 0.0
        deviance = self.deviance + other.deviance + between
        return OneRate(self.power, rate, float(masses.sum()), deviance, self.squares + other.squares)

    @property
    def squared_error(self) -> float:
        return max(float(self.squares @ [1, -2 * self.rate, self.rate**2]), 0.0)


@dataclass(frozen=True)
class DevianceTotals(MergedByField):
    """Weighted sums over some rows, not all of weight 0."""

    errors: RegressionTotals
    deviance: float
    null: OneRate

    @classmethod
    def of(
        cls,
        power: float,
        margins: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None = None,
        offsets: np.ndarray | None = None,
    ) -> "DevianceTotals":
        """All are (rows,)."""
        means = np.exp(np.minimum(margins, farthest_margin(np.float64, 1), dtype=float))
        errors = RegressionTotals.of(means, targets, weights)
        weights = np.ones(len(targets)) if weights is None else weights
        null = OneRate.of(power, targets, weights, np.zeros(len(targets)) if offsets is None else offsets)
        return cls(errors, _deviance(power, margins, targets, weights), null)

    def present(self) -> dict[str, Any]:
        """`deviance` is a mean, as the other losses are. The baseline is an intercept and the offset."""
        weight, spread, null = self.errors.weight, self.errors.spread, self.null
        baseline = {
            "deviance": null.deviance / weight,
            "total_deviance": null.deviance,
            "deviance_explained": 0.0,
            "rmse": math.sqrt(null.squared_error / weight),
        }
        if spread:
            baseline["r2"] = round(1 - null.squared_error / spread, 12) + 0.0  # with no offset, exactly 0
        return self.errors.present() | {
            "deviance": self.deviance / weight,
            "total_deviance": self.deviance,
            "deviance_explained": 1 - self.deviance / null.deviance if spread and null.deviance else None,
            "baseline": baseline,
        }

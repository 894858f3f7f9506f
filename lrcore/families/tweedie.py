"""Counts and costs: a log link, and a variance that grows as a power of the mean."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrcore.expression import Expr, apply, clip
from lrcore.families.family import Derivatives, Family
from lrcore.metrics.deviance import DevianceTotals, farthest_margin, half_deviances
from lrcore.settings import DEFAULT_POWER, POWERS

_UNDERFLOW = -750.0  # exp gives exactly 0 from here down
_FLOAT32_POWERS = 1.1, 1.9  # nearer to 1 or 2, the parts of the loss cancel
_SERIES_TERMS = 40


def _log_series(targets: np.ndarray, power: float, dispersion: np.ndarray) -> np.ndarray:
    """Dunn and Smyth's sum over how many gamma amounts make up each target.

    Its terms form a bell, which steps of up to one standard deviation add up to about eight digits.
    """
    from scipy.special import gammaln

    shape = (2 - power) / (power - 1)
    rate = shape * np.log(targets / (power - 1) / dispersion) - np.log((2 - power) * dispersion)
    peak = targets ** (2 - power) / ((2 - power) * dispersion)
    step = np.maximum(np.floor(np.sqrt(peak * (power - 1))), 1)
    first, total = np.maximum(np.floor(peak) - step * (_SERIES_TERMS // 2), 1), np.full(len(peak), -np.inf)
    for number in range(_SERIES_TERMS):
        count = first + number * step
        total = np.logaddexp(total, count * rate - gammaln(count + 1) - gammaln(count * shape))
    return total + np.log(step / targets)


@dataclass(frozen=True)
class Tweedie(Family):
    """The loss is half the unit deviance. With a power between 1 and 2, it suits costs that are often 0."""

    name, link = "tweedie", "log"

    power: float = DEFAULT_POWER

    def __post_init__(self) -> None:
        if not POWERS[0] <= self.power <= POWERS[1]:
            raise ValueError("its power is out of range")

    @property
    def parameters(self) -> dict[str, float]:
        return {"power": self.power} if self.name == Tweedie.name else {}

    @property
    def least_target(self) -> float:
        return 0.0 if self.power < 2 else math.ulp(0)

    @property
    def can_separate(self) -> bool:  # type: ignore[override]
        """As a level does whose targets are all 0."""
        return self.power < 2

    @property
    def needs_float64(self) -> bool:
        return not (self.power in (1, 2) or _FLOAT32_POWERS[0] <= self.power <= _FLOAT32_POWERS[1])

    def derivatives(
        self, margins: np.ndarray, targets: np.ndarray, with_curvature: bool = False
    ) -> Derivatives:
        """The curvature is the observed one. Above a power of 2 that can be negative, so it is Fisher's."""
        loss, fitted, seen = half_deviances(margins, targets, self.power)
        curvature = None
        if with_curvature:
            share = self.power - 1 if self.power <= 2 else 0
            curvature = (1 - share) * fitted + share * seen
        return Derivatives(loss[:, 0], np.subtract(fitted, seen, out=margins), curvature)

    def start(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def mean_expression(self, margins: Sequence[Expr]) -> list[Expr]:
        return [apply("exp", clip(margins[0], _UNDERFLOW, farthest_margin(np.float64, 1)))]

    def expected_curvature(self, margins: np.ndarray) -> np.ndarray:
        """Fisher's, for a dispersion of 1: the weights of iteratively reweighted least squares."""
        far = farthest_margin(margins.dtype, self.power)
        return np.exp((2 - self.power) * np.clip(margins, -far, far))

    def observed_curvature(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        _, fitted, seen = half_deviances(margins.copy(), targets, self.power)
        return (2 - self.power) * fitted + (self.power - 1) * seen

    def log_likelihoods(self, means: np.ndarray, targets: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
        """Of each row. Above a power of 2 the density has no usable form, and they are NaN."""
        from scipy import special

        power = self.power
        if power == 1:
            return (special.xlogy(targets, means) - means - special.gammaln(targets + 1)) / dispersions
        if power == 2:
            shape, ratios = 1 / dispersions, targets / means
            return shape * (np.log(shape * ratios) - ratios) - np.log(targets) - special.gammaln(shape)
        if power > 2:
            return np.full(len(targets), np.nan)
        own = targets * means ** (1 - power) / (1 - power) - means ** (2 - power) / (2 - power)
        own /= dispersions
        own[targets > 0] += _log_series(targets[targets > 0], power, dispersions[targets > 0])
        return own

    def penalty_unit(self, mean: float, variance: float) -> float:
        """The dispersion with no model."""
        return (variance / mean**2 or 1) * mean ** (2 - self.power)

    def totals(
        self, margins: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, offsets: np.ndarray | None
    ) -> Any:
        return DevianceTotals.of(self.power, margins[:, 0], targets, weights, offsets)


@dataclass(frozen=True)
class Poisson(Tweedie):
    """For counts and rates."""

    name, has_fixed_dispersion = "poisson", True

    power: float = 1.0


@dataclass(frozen=True)
class Gamma(Tweedie):
    """For amounts above 0, whose errors are in proportion to them."""

    name = "gamma"

    power: float = 2.0

"""RMSE, MAE and R² of a regression."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrcore.dataset import merge


@dataclass(frozen=True)
class RegressionTotals:
    """Weighted sums over the rows. Rows of weight 0 count nowhere."""

    rows: int = 0
    weight: float = 0.0
    squared_error: float = 0.0
    absolute_error: float = 0.0
    origin: float = 0.0  # one of the targets, so that a large offset costs the mean no digits
    mean: float = 0.0  # of the targets, measured from the origin
    spread: float = 0.0  # of the targets: the sum of squares about their mean
    offset_alone: "RegressionTotals | None" = None  # of the targets less their offsets

    @classmethod
    def of(
        cls,
        predictions: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None = None,
        offsets: np.ndarray | None = None,
    ) -> "RegressionTotals":
        """All are (rows,)."""
        offset_alone = None if offsets is None else cls.of(targets - offsets, targets - offsets, weights)
        if weights is None:
            weights = np.ones(len(targets))
        elif not weights.all():
            kept = np.flatnonzero(weights)
            predictions, targets, weights = predictions[kept], targets[kept], weights[kept]
        if not len(targets):
            return cls()
        targets = targets.astype(np.float64, copy=False)
        weight = float(weights.sum(dtype=np.float64))
        errors, moved = np.abs(predictions - targets), targets - targets[0]
        mean = float((weights * moved).sum()) / weight
        return cls(
            rows=len(targets),
            weight=weight,
            squared_error=float((weights * errors**2).sum()),
            absolute_error=float((weights * errors).sum()),
            origin=float(targets[0]),
            mean=mean,
            spread=float((weights * (moved - mean) ** 2).sum()),
            offset_alone=offset_alone,
        )

    def __add__(self, other: "RegressionTotals") -> "RegressionTotals":
        if not self.rows or not other.rows:
            return self if self.rows else other
        weight = self.weight + other.weight
        share = other.weight / weight
        gap = (other.origin - self.origin) + (other.mean - self.mean)
        return RegressionTotals(
            rows=self.rows + other.rows,
            weight=weight,
            squared_error=self.squared_error + other.squared_error,
            absolute_error=self.absolute_error + other.absolute_error,
            origin=self.origin,
            mean=self.mean + gap * share,
            spread=self.spread + other.spread + gap * gap * self.weight * share,
            offset_alone=merge(self.offset_alone, other.offset_alone),
        )

    def present(self) -> dict[str, Any]:
        """Plain JSON values, or None where undefined. The baseline is an intercept and the offset."""
        null_error = (self.offset_alone or self).spread
        baseline = {"rmse": math.sqrt(null_error / self.weight) if self.rows else None}
        if self.offset_alone and self.spread:
            baseline["r2"] = 1 - null_error / self.spread
        return {
            "rows": self.rows,
            "weight": self.weight,
            "rmse": math.sqrt(self.squared_error / self.weight) if self.rows else None,
            "mae": self.absolute_error / self.weight if self.rows else None,
            "r2": 1 - self.squared_error / self.spread if self.spread else None,
            "baseline": baseline,
        }

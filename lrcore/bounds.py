"""Bounds on coefficients and intercepts, in the columns' own units."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Bounds:
    """For each output: its intercept's bound and then, if any slope is bounded, each slope's."""

    low: tuple[tuple[float, ...], ...]
    high: tuple[tuple[float, ...], ...]

    @property
    def limits_intercepts(self) -> bool:
        return any(np.isfinite(output[0]) for output in self.low + self.high)

    def sides(self, slopes: int) -> np.ndarray:
        """(2, coefficients, outputs). Where only intercepts were given, this many slopes are left free."""
        given = np.array([self.low, self.high]).swapaxes(1, 2)
        free = np.full((2, slopes, given.shape[2]), [[[-np.inf]], [[np.inf]]])
        return given if given.shape[1] > 1 else np.concatenate([given, free], axis=1)

    def __str__(self) -> str:
        return f"{np.isfinite([self.low, self.high]).sum():,} bounds"

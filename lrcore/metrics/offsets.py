"""The rows' offsets in bounded memory, from which the model of an intercept and the offset is fitted."""

from dataclasses import dataclass

import numpy as np

from lrcore.link import log_loss_terms, probabilities

_BINS_A_UNIT = 1024  # of asinh(offset). A bin's mean then stands for its rows to about eight digits.


@dataclass(frozen=True)
class Offsets:
    """The mean offset, class and weight of each bin."""

    means: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, offsets: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "Offsets":
        offsets = offsets.astype(float, copy=False)
        keys = np.rint(np.arcsinh(offsets) * _BINS_A_UNIT).astype(np.int64) * 2 + labels
        first = keys.min(initial=0)
        totals = np.bincount(keys - first, weights)
        used = np.flatnonzero(totals)
        means = np.bincount(keys - first, weights * offsets)[used] / totals[used]
        return cls(means, (used + first) % 2, totals[used])

    def __add__(self, other: "Offsets") -> "Offsets":
        return Offsets.of(*map(np.append, vars(self).values(), vars(other).values()))

    def baseline(self) -> dict[str, float | None]:
        """For rows of both classes."""
        from scipy.optimize import brentq

        def errors(intercept: float) -> np.ndarray:
            return probabilities(self.means[:, None] + intercept)[:, 0] - self.labels

        reach = 2 * np.abs(self.means).max() + 750  # beyond it, every probability is 0 or 1
        intercept = brentq(lambda start: self.weights @ errors(start), -reach, reach, maxiter=2000)
        figures = {
            "log_loss": log_loss_terms(self.means[:, None] + intercept, self.labels),
            "brier": errors(intercept) ** 2,
            "accuracy": (self.means + intercept > 0) == self.labels,
        }
        return {name: float(np.average(rows, weights=self.weights)) for name, rows in figures.items()}

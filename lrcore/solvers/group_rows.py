"""Each group's sums of products as a few rows that have the same sums, and so the same fits."""

from dataclasses import dataclass

import numpy as np

from lrcore.solvers.comoments import Comoments

_SPENT_BELOW = 1e-10  # the share of a term's squares that is left when the rows so far account for it


@dataclass(frozen=True)
class GroupRows:
    """A group has no more of these rows than it has real ones, or coefficients. Zeros pad the rest."""

    terms: np.ndarray  # (groups, rows, coefficients), the intercept's first
    target: np.ndarray  # (groups, rows, 1)
    own_error: np.ndarray  # the squared error of the group's own least squares, which no fit can lower
    spare: np.ndarray  # that fit's degrees of freedom
    counts: np.ndarray  # of real rows

    @classmethod
    def of(
        cls, statistics: Comoments, means: np.ndarray, factors: np.ndarray, has_intercept: bool
    ) -> "GroupRows":
        """Means are (groups, 1 + terms), from any origin if there is an intercept.

        The first row is the intercept's, and a Cholesky factorisation with pivoting gives the others.
        The target and terms are multiplied by `factors`, and weights are rescaled to average 1.
        """
        counts, weight = statistics.rows[0], statistics.moments.weight[0]
        unit = weight.sum() / counts.sum()
        sums, free = statistics.products, counts - has_intercept
        if not has_intercept:
            sums = sums + weight * means.T[:, None] * means.T
        means, factors = means * factors, factors / np.sqrt(unit)
        groups, width = np.arange(len(counts)), len(factors)
        rows = np.zeros((len(groups), min(1 + free.max(), width), width))
        left = np.einsum("iig->gi", sums) * factors**2
        spent, ranks = _SPENT_BELOW * left, np.zeros(len(groups), int)
        rounding, spent[:, 0] = spent[:, 0] / 1000, np.inf
        for step in range(1, rows.shape[1]):
            available = np.where((left > spent) & (step <= free[:, None]), left, 0)
            pivots = available.argmax(axis=1)
            squares = available[groups, pivots]
            if not squares.any():
                break
            products = sums[:, pivots, groups].T * factors * factors[pivots, None]
            products -= (rows[groups, 1:step, pivots][:, None] @ rows[:, 1:step])[:, 0]
            rows[:, step] = products / np.sqrt(np.where(squares > 0, squares, np.inf))[:, None]
            left -= rows[:, step] ** 2
            ranks += squares > 0
        rows, roots = rows[:, : 1 + ranks.max()], np.sqrt(weight / unit) * has_intercept
        rows[:, 0] = roots[:, None] * means
        target = rows[:, :, :1].copy()
        rows[:, :, 0] = 0
        rows[:, 0, 0] = roots
        spare = free - ranks
        return cls(rows, target, left[:, 0] * (left[:, 0] > rounding) * (spare > 0), spare, counts)

    def __getitem__(self, groups: np.ndarray | slice) -> "GroupRows":
        return GroupRows(*(values[groups] for values in vars(self).values()))

    def errors(self, coefficients: np.ndarray) -> np.ndarray:
        """Each group's squared error, given (groups, coefficients)."""
        residuals = self.target - self.terms @ coefficients[:, :, None]
        return self.own_error + (residuals**2).sum(axis=(1, 2))

"""What the solvers know of a fit, apart from its rows.

A point is an array of (coefficients, outputs), on scaled terms, with the intercept as coefficient 0.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array, csr_array

from lrcore.families import Family
from lrcore.penalties import Penalty
from lrcore.solvers.constraints import Constraints


@dataclass(frozen=True)
class Ridge:
    """The Hessian of a penalty's smooth part."""

    diagonal: np.ndarray  # (coefficients, 1)
    off_diagonal: csr_array | None = None

    def times(self, point: np.ndarray) -> np.ndarray:
        product = self.diagonal * point
        return product if self.off_diagonal is None else product + self.off_diagonal @ point


@dataclass(frozen=True)
class Problem:
    """Arrays are (coefficients, 1)."""

    family: Family
    start: np.ndarray  # the point of the model with no terms
    margin_unit: float
    factors: np.ndarray  # by which each is multiplied before L2 and L1 apply; 0 where they do not
    is_free: np.ndarray  # the others stay at 0
    mean: np.ndarray  # of each column of the design
    mean_square: np.ndarray
    owners: np.ndarray  # (coefficients,): the number of each one's term
    density: np.ndarray  # (coefficients,): the share of rows in which each one's column is not 0
    # For each term with a penalty of its own: its first coefficient, and the penalty's matrix.
    own_penalties: tuple[tuple[int, coo_array], ...] = ()
    fine: tuple[slice, ...] = ()  # the coefficients of those terms whose penalty is only a diagonal
    constraints: Constraints | None = None
    _ridges: dict[Penalty, Ridge] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def is_tied(self) -> np.ndarray:
        """(coefficients,): whether a penalty ties it to others."""
        is_tied = np.zeros(len(self.owners), bool)
        for first, matrix in self.own_penalties:
            is_tied[first : first + matrix.shape[0]] = True
        return is_tied & ~self.is_fine

    @cached_property
    def is_fine(self) -> np.ndarray:
        is_fine = np.zeros(len(self.owners), bool)
        for span in self.fine:
            is_fine[span] = True
        return is_fine

    def without(self, coefficients: np.ndarray) -> "Problem":
        is_free = self.is_free.copy()
        is_free[coefficients] = False
        return replace(self, is_free=is_free).under(self.constraints)

    def under(self, constraints: Constraints | None) -> "Problem":
        """A coefficient that is not free stays at 0, whatever its bounds."""
        if constraints:
            is_free = self.is_free.repeat(self.start.shape[1])
            low, high = (np.where(is_free, side, 0) for side in (constraints.low, constraints.high))
            constraints = replace(constraints, low=low, high=high, margin_unit=self.margin_unit)
        return replace(self, constraints=constraints)

    def ridge(self, penalty: Penalty) -> Ridge:
        diagonal = penalty.l2 * self.factors**2
        if not self.own_penalties:
            return Ridge(diagonal)
        if penalty not in self._ridges:
            strengths = [penalty.l2] * (len(self.own_penalties) - len(penalty.strengths)) + [
                *penalty.strengths
            ]
            parts = [
                (strength * matrix.data, first + matrix.row, first + matrix.col)
                for strength, (first, matrix) in zip(strengths, self.own_penalties, strict=True)
            ]
            values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
            is_off, size = rows != columns, len(diagonal)
            diagonal[:, 0] += np.bincount(rows[~is_off], values[~is_off], size)
            off_diagonal = csr_array((values[is_off], (rows[is_off], columns[is_off])), shape=(size, size))
            self._ridges[penalty] = Ridge(diagonal, off_diagonal)
        return self._ridges[penalty]

    def lasso(self, penalty: Penalty) -> np.ndarray:
        return penalty.l1 * self.factors

    def identified(self, points: np.ndarray) -> np.ndarray:
        """Less what is common to several outputs, which changes no prediction and meets no curvature.

        Under bounds it stays, since it may be what keeps a point within them.
        """
        has_common = points.shape[-1] > 1 and not self.constraints
        return points - points.mean(axis=-1, keepdims=True) if has_common else points

"""The minimum of a quadratic under linear inequalities, found through their multipliers.

Only inequalities that are broken along the way cost anything, and the curvature is needed only as a solver.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from lrcore.solvers.preconditioner.matrix import cholesky_solve, damped_cholesky

_DAMPING = 1e-12  # inequalities that bind together can depend on each other
_BROKEN = 1e-11  # as a share of the worst breach. Less is rounding
_MOST_ROUNDS = 200
_CELLS_AT_ONCE = 1 << 22
# An allowance costs nothing, but needs some curvature: it moves this much more easily than what it limits.
_LOOSENESS = 1e3


def nonnegative_minimum(matrix: np.ndarray, linear: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Of  x.Mx / 2 + linear.x,  by Lawson and Hanson's method, with many variables entering at once."""
    lengths = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    matrix, linear, point = matrix / np.outer(lengths, lengths), linear / lengths, start * lengths
    tolerance = _BROKEN * -linear.min(initial=0)

    def value(at: np.ndarray) -> float:
        return (matrix @ at / 2 + linear) @ at

    def descend(at: np.ndarray, is_live: np.ndarray, is_bold: bool) -> np.ndarray:
        """A bold descent drops all that would turn negative. A careful one stops at the first."""
        while len(live := np.flatnonzero(is_live)):
            own, end = matrix[np.ix_(live, live)], np.zeros(len(at))
            end[live] = at[live] - cholesky_solve(
                damped_cholesky(own, _DAMPING), own @ at[live] + linear[live]
            )
            if not len(crossing := np.flatnonzero(end < 0)):
                return end
            if not is_bold:
                reach = at[crossing] / (at - end)[crossing]
                at, crossing = np.maximum(at + reach.min() * (end - at), 0), crossing[reach == reach.min()]
            is_live[crossing] = False
        return np.zeros(len(at))

    for number in range(_MOST_ROUNDS):
        enters = (point == 0) & (matrix @ point + linear < -tolerance)
        if number and not enters.any():
            break
        following = descend(point, (point > 0) | enters, is_bold=True)
        if value(following) >= value(point):
            following = descend(point, (point > 0) | enters, is_bold=False)
        if number and value(following) >= value(point):
            break
        point = following
    return point / lengths


def multipliers_of(
    solve: Callable[[np.ndarray], np.ndarray],
    rows: csr_array,
    on_allowances: csr_array,
    slack: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """`slack` is each row's at the free minimum, which then moves by  solve(rows.T @ multipliers).

    `solve` divides a matrix of columns by the curvature, and `start` is a guess.
    """
    multipliers, working, responses = start.copy(), np.empty(0, int), np.empty((len(slack), 0))
    entering, step = np.flatnonzero((slack < 0) | (start > 0)), max(1, _CELLS_AT_ONCE // rows.shape[1])
    while len(entering):
        parts = (rows[entering[first : first + step]] for first in range(0, len(entering), step))
        responses = np.hstack([responses, *(rows @ solve(part.toarray().T) for part in parts)])
        working = np.r_[working, entering]
        own, involved = responses[working], on_allowances[working].toarray()
        eased = involved * (_LOOSENESS * ((involved != 0) * own.diagonal()[:, None]).max(axis=0))
        matrix = (own + own.T) / 2 + on_allowances[working] @ eased.T
        multipliers[working] = found = nonnegative_minimum(matrix, slack[working], multipliers[working])
        left = slack + responses @ found + on_allowances @ (found @ eased)
        entering = np.setdiff1d(np.flatnonzero(left < _BROKEN * slack.min(initial=0)), working)
    return multipliers

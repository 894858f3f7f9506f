"""The next step under constraints: from a feasible point to the feasible minimum of the quadratic model."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.sparse import csr_array, vstack

from lrcore.solvers.constraints import Constraints
from lrcore.solvers.dual import multipliers_of
from lrcore.solvers.preconditioner.matrix import Preconditioner, cholesky_solve, damped_cholesky
from lrcore.solvers.steps import (
    LONGEST_MOVE,
    MOST_SOLVED_DIRECTLY,
    SWEEPS,
    Secant,
    accelerated_descent,
    corrections,
    smooth_step,
)

_MOST_DUAL_BOUNDS = 200  # each that binds costs a solve with the whole preconditioner
_LEAST_BRAKE = 1e-8  # of a coefficient's curvature. Moving all classes together meets no other

Solve = Callable[[np.ndarray], np.ndarray]


def constrained_step(
    point: np.ndarray,
    gradient: np.ndarray,
    lasso: np.ndarray,
    constraints: Constraints,
    preconditioner: Preconditioner,
    secants: Sequence[Secant],
    multipliers: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The step, and the multipliers of the constraints' rows, from which the next one starts."""
    start, slope, low, high = point.ravel(), gradient.ravel(), constraints.low, constraints.high
    if multipliers is None:
        multipliers = np.zeros(constraints.matrices[0].shape[0])
    bounds = np.count_nonzero((np.isfinite(low) | np.isfinite(high)) & (low < high))
    if lasso.any() or point.shape[1] > 1 or bounds > _MOST_DUAL_BOUNDS:
        lasso = np.broadcast_to(lasso, point.shape).ravel()
        end, multipliers = _proximal_end(
            start, slope, lasso, constraints, preconditioner, secants, multipliers
        )
    else:
        is_free = (low < high)[:, None]

        def solve(columns: np.ndarray) -> np.ndarray:
            return smooth_step(-columns, preconditioner, secants) * is_free

        end, multipliers = _minimum(solve, start, slope, slice(None), low, high, constraints, multipliers)
    return constraints.feasible(end).reshape(point.shape) - point, multipliers


def _minimum(
    solve: Solve, point: np.ndarray, slope: np.ndarray, moving: np.ndarray | slice, low: np.ndarray,
    high: np.ndarray, constraints: Constraints, multipliers: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Of a smooth model. `solve`, `slope`, `low` and `high` are for the coefficients that are moving."""
    start, step = point[moving], -solve(slope[:, None])[:, 0]
    below, above = (np.flatnonzero(np.isfinite(side) & (low < high)) for side in (low, high))
    places, limits = np.r_[below, above], np.r_[low[below], high[above]]
    signs, count = np.repeat([1.0, -1.0], [len(below), len(above)]), len(places)
    sums, on_allowances = constraints.matrices
    bounds = csr_array((signs, places, np.arange(count + 1)), shape=(count, len(start)))
    rows = csr_array(vstack([bounds, sums[:, moving]])) if constraints.ascents else bounds
    padded = on_allowances.data, on_allowances.indices, np.r_[np.zeros(count, int), on_allowances.indptr]
    found = multipliers_of(
        solve,
        rows,
        csr_array(padded, shape=(rows.shape[0], on_allowances.shape[1])),
        np.r_[signs * (start[places] - limits), constraints.slack(point)] + rows @ step,
        np.r_[np.zeros(count), multipliers],
    )
    if found.any():
        step = solve((found @ rows - slope)[:, None])[:, 0]
    moved, end, binds = np.clip(start + step, low, high), point.copy(), found[:count] > 0
    moved[places[binds]] = limits[binds]
    end[moving] = moved
    return end, found[count:]


def _proximal_end(
    point: np.ndarray, gradient: np.ndarray, lasso: np.ndarray, constraints: Constraints,
    preconditioner: Preconditioner, secants: Sequence[Secant], multipliers: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Descent moves all that only have bounds. Those that matter most are then solved for, signs fixed."""
    pushes = multipliers @ constraints.matrices[0]
    pull = gradient - pushes
    pull += np.where(point == 0, -np.clip(pull, -lasso, lasso), lasso * np.sign(point))
    is_pinned = ((point <= constraints.low) & (pull >= 0)) | ((point >= constraints.high) & (pull <= 0))
    is_pinned |= (point == 0) & (pull == 0) & (lasso > 0)
    if not len(chosen := np.flatnonzero(~is_pinned | constraints.is_in_a_sum)):
        return point, multipliers
    start, slope, lasso, low, high, is_in_a_sum = (
        part[chosen]
        for part in (point, gradient, lasso, constraints.low, constraints.high, constraints.is_in_a_sum)
    )
    model, (removed, added) = preconditioner.among(chosen), corrections(preconditioner, secants, chosen)
    diagonal = model.diagonal()
    brake = np.abs(pull[chosen]) / LONGEST_MOVE + _LEAST_BRAKE * diagonal
    diagonal = (
        np.maximum(diagonal - (removed**2).sum(axis=0) + (added**2).sum(axis=0), 1e-3 * diagonal) + brake
    )

    def times(vector: np.ndarray) -> np.ndarray:
        return model.times(vector) - (removed @ vector) @ removed + (added @ vector) @ added + brake * vector

    box = np.where(is_in_a_sum, start, low), np.where(is_in_a_sum, start, high)
    reached = accelerated_descent(times, slope - times(start), lasso, start, diagonal, 2 * SWEEPS, box)
    slope, end = slope + times(reached - start), point.copy()
    end[chosen] = reached

    signs = np.where(reached == 0, np.sign(pushes[chosen] - slope), np.sign(reached))
    low = np.where((lasso > 0) & (signs >= 0), np.maximum(low, 0), low)
    high = np.where((lasso > 0) & (signs < 0), np.minimum(high, 0), high)
    ranked = np.lexsort((model.tail > 0, (reached == low) | (reached == high), ~is_in_a_sum))
    own = np.sort(ranked[: is_in_a_sum.sum() + MOST_SOLVED_DIRECTLY])
    if not len(own := own[(low < high)[own]]):
        return end, multipliers
    matrix = preconditioner.among(chosen[own]).matrix() + np.diag(brake[own])
    matrix += added[:, own].T @ added[:, own] - removed[:, own].T @ removed[:, own]
    solve = partial(cholesky_solve, damped_cholesky(matrix, preconditioner.coarse.damping))
    slope = (slope + lasso * signs)[own]
    return _minimum(solve, end, slope, chosen[own], low[own], high[own], constraints, multipliers)

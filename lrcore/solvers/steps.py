"""The next step: to the minimum of a quadratic model, whose curvature recent steps have corrected."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lrcore.solvers.preconditioner.matrix import Preconditioner, cholesky_solve, damped_cholesky

MOST_SOLVED_DIRECTLY = 1200  # coefficients, whose matrix is still quick to factor
LONGEST_MOVE = 2.0  # of one scaled coefficient in one step
# The lasso's inner problem needs no exact answer, since the next pass corrects it.
SWEEPS, _ROUNDS = 40, 5


@dataclass(frozen=True)
class Secant:
    """A step that was taken, and how the gradient changed over it. Both are flat, and their product is 1."""

    step: np.ndarray
    change: np.ndarray


def smooth_step(
    gradient: np.ndarray, preconditioner: Preconditioner, secants: Sequence[Secant]
) -> np.ndarray:
    """L-BFGS, with the curvature model in place of the identity.

    With one output, each column of `gradient` may be a gradient of its own.
    """
    direction, amounts = -gradient.astype(secants[0].step.dtype if secants else float), []
    shape = (len(secants[0].step), -1) if secants else gradient.shape
    direction = direction.reshape(shape)
    for secant in reversed(secants):
        amounts.append(secant.step @ direction)
        direction -= secant.change[:, None] * amounts[-1]
    scale = 1.0
    if secants and preconditioner.space.has_tail:
        scale = preconditioner.tail_scale(secants[-1].change.reshape(len(gradient), -1))
    direction = (
        preconditioner.solve(direction.reshape(gradient.shape), scale)
        .reshape(shape)
        .astype(direction.dtype, copy=False)
    )
    for secant, amount in zip(secants, reversed(amounts), strict=True):
        direction += secant.step[:, None] * (amount - secant.change @ direction)
    return direction.reshape(gradient.shape).astype(float, copy=False)


def proximal_step(
    point: np.ndarray,
    gradient: np.ndarray,
    lasso: np.ndarray,
    preconditioner: Preconditioner,
    secants: Sequence[Secant],
) -> np.ndarray:
    """Proximal Newton: the L1 penalty joins the model as it is, so zeros come out exact."""
    lasso = np.broadcast_to(lasso, point.shape).ravel()
    # A zero whose gradient is within its penalty stays where it is for this step.
    chosen = np.flatnonzero((point.ravel() != 0) | (np.abs(gradient.ravel()) > lasso))
    step = np.zeros(point.size)
    if not len(chosen):
        return step.reshape(point.shape)
    start, slope, lasso = point.ravel()[chosen], gradient.ravel()[chosen], lasso[chosen]
    # With no L2, a separated term has little curvature. The brake bounds its step, and is 0 at the optimum.
    excess = np.where(start == 0, np.abs(slope) - lasso, np.abs(slope + lasso * np.sign(start)))
    model, brake = preconditioner.among(chosen), excess / LONGEST_MOVE
    removed, added = corrections(preconditioner, secants, chosen)
    diagonal = np.maximum(
        model.diagonal() - (removed**2).sum(axis=0) + (added**2).sum(axis=0), 1e-3 * model.diagonal()
    )
    diagonal += brake
    if len(chosen) <= MOST_SOLVED_DIRECTLY:
        matrix = model.matrix() - removed.T @ removed + added.T @ added + np.diag(brake)
        end = _active_set(
            matrix, slope - matrix @ start, lasso, start, diagonal, preconditioner.coarse.damping
        )
    else:

        def times(vector: np.ndarray) -> np.ndarray:
            return (
                model.times(vector) - (removed @ vector) @ removed + (added @ vector) @ added + brake * vector
            )

        end = accelerated_descent(times, slope - times(start), lasso, start, diagonal, 2 * SWEEPS)
    step[chosen] = end - start
    return step.reshape(point.shape)


def corrections(
    preconditioner: Preconditioner, secants: Sequence[Secant], chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """BFGS in its direct form: the model, less removed.T @ removed, plus added.T @ added."""
    if not secants:
        return np.empty((0, len(chosen))), np.empty((0, len(chosen)))
    is_involved = np.any([secant.step != 0 for secant in secants], axis=0)
    is_involved[chosen] = True
    involved = np.flatnonzero(is_involved)
    model, (removed, added) = preconditioner.among(involved), np.zeros((2, len(secants), len(involved)))
    for number, secant in enumerate(secants):
        step = secant.step[involved].astype(float)
        product = model.times(step) - (removed @ step) @ removed + (added @ step) @ added
        if step @ product > 0:
            removed[number], added[number] = product / np.sqrt(step @ product), secant.change[involved]
    places = np.searchsorted(involved, chosen)
    return removed[:, places], added[:, places]


def accelerated_descent(
    times: Callable[[np.ndarray], np.ndarray], linear: np.ndarray, lasso: np.ndarray, start: np.ndarray,
    diagonal: np.ndarray, sweeps: int, box: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:  # fmt: skip
    """FISTA with restarts and backtracking on  x.Bx / 2 + linear.x + lasso.|x|,  scaled by B's diagonal."""
    point = ahead = start
    product = ahead_product = times(start)
    stiffness, run = 1.0, 0
    for _ in range(sweeps):
        rates = 1 / (stiffness * diagonal)
        following = ahead - rates * (ahead_product + linear)
        following -= np.clip(following, -rates * lasso, rates * lasso)
        following = np.clip(following, *box) if box else following
        following_product, move = times(following), following - ahead
        room, needed = move @ (move / rates), move @ (following_product - ahead_product)
        if not room:
            return following
        if needed > room * (1 + 1e-6):
            stiffness *= 1.2 * needed / room
            continue
        run = 0 if (move / rates) @ (following - point) < 0 else run + 1
        momentum = run / (run + 3)
        ahead = following + momentum * (following - point)
        ahead_product = following_product + momentum * (following_product - product)
        point, product = following, following_product
    return point


def _active_set(
    matrix: np.ndarray,
    linear: np.ndarray,
    lasso: np.ndarray,
    point: np.ndarray,
    diagonal: np.ndarray,
    damping: float,
) -> np.ndarray:
    """The same problem solved exactly: descent finds the non-zero terms, and Newton steps settle them."""

    def values(points: np.ndarray) -> np.ndarray:
        return ((points @ matrix / 2 + linear) * points + lasso * np.abs(points)).sum(axis=1)

    for _ in range(_ROUNDS):
        point = accelerated_descent(matrix.dot, linear, lasso, point, diagonal, SWEEPS)
        for _ in range(_ROUNDS):
            live = np.flatnonzero((point != 0) | (lasso == 0))
            if not len(live):
                break
            pull = (matrix @ point + linear + lasso * np.sign(point))[live]
            step = np.zeros(len(point))
            step[live] = -cholesky_solve(damped_cholesky(matrix[np.ix_(live, live)], damping), pull)
            crosses = (lasso > 0) & (point * (point + step) < 0)
            if not crosses.any():
                point = point + step
                break
            # Stop at the first sign change, or go further with those that cross held at zero.
            reach = -point[crosses] / step[crosses]
            lengths = np.geomspace(max(reach.min(), 1e-300), 1, 8)[:, None]
            trials = point + lengths * step
            trials[:, crosses] *= lengths < reach * (1 - 1e-9)
            point = trials[values(trials).argmin()]
        is_settled = not len(live) or not crosses.any()
        if (
            is_settled
            and (np.abs(matrix @ point + linear) <= lasso * (1 + 1e-7))[(point == 0) & (lasso > 0)].all()
        ):
            break
    return point

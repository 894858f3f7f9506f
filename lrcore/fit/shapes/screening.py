"""The curves and the pairs that a fit's residuals ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import block_diag

from lrcore.columns.block import Block
from lrcore.fit.shapes.evidence import PRECISIONS, Residuals, for_any, log_bayes_factors
from lrcore.fit.shapes.grids import Grid, NumberGrid
from lrcore.terms.axes import Axis, Knots
from lrcore.terms.smooth import Smooth
from lrcore.terms.term import evaluation, in_strips

CLEAR_WIN = 1e-3  # the share of the loss that a richer shape must save

# Log Bayes factors: that a shape is worth trying at all, and then that a curve or a pair belongs in it.
_FOR_A_SHAPE, _FOR_A_CURVE, FOR_A_PAIR = 2.0, 0.0, 4.0
# A term gets more points as its evidence grows, since the solver's work grows with the cube of them all.
_STRONG, _OVERWHELMING = 15.0, 100.0
_CURVE_POINTS, _PAIR_CELLS = (16, 32, 64), (48, 64, 128)
_SCREENED_POINTS = 7  # along each side of a pair
_LOOSEST_START = 4.0  # a precision. From a looser one, the first Newton steps overshoot
_FINALISTS, _MOST_PAIRS = 48, 20


@dataclass(frozen=True)
class Candidate:
    term: Smooth
    strength: float  # of its penalty, to start from
    evidence: float  # its log Bayes factor


def _tier(factors: np.ndarray) -> int:
    return int(np.searchsorted([_STRONG, _OVERWHELMING], factors.max()))


def _chosen(
    found: Sequence[tuple[Smooth, np.ndarray]], tried: int, residuals: Residuals, room: int
) -> list[Candidate]:
    """Of these terms and their factors, strongest first: those that matter, in `room` coefficients."""
    factors = np.array([own for _, own in found]).reshape(-1, len(PRECISIONS))
    if (
        for_any(factors, tried) < _FOR_A_SHAPE
        or factors.max(axis=1).clip(0).sum() < CLEAR_WIN * residuals.nats / 2
    ):
        return []
    chosen = []
    for term, own in found:
        if own.max() > (_FOR_A_CURVE if len(term.axes) == 1 else FOR_A_PAIR) and term.width <= room:
            chosen.append(
                Candidate(
                    term, max(PRECISIONS[own.argmax()], _LOOSEST_START) * residuals.strength_unit, own.max()
                )
            )
            room -= term.width
    return chosen


def weights_on(axis: Axis, block: Block) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each row's points on the axis, and its weights on them."""
    values = evaluation(block)
    return [(values[place].astype(np.intp), values[weight]) for place, weight in axis.entries()]


def _curve_factors(axis: Axis, is_wild: bool, block: Block, residuals: Residuals) -> np.ndarray:
    entries, size = weights_on(axis, block), axis.size
    known = np.ones((size, 1))
    if isinstance(axis, Knots) and not is_wild:  # wild values leave a line nothing to say about the rest
        known = np.column_stack([known, np.subtract(axis.knots, axis.knots[size // 2]) / np.ptp(axis.knots)])
    places, factors = entries[0][0], np.zeros(len(PRECISIONS))
    for slope, curvature in zip(residuals.slopes, residuals.curvatures, strict=True):
        # The second entry of a row is always at the next point.
        slopes, hessian = np.zeros(size), np.zeros((size, size))
        for step, (_, value) in enumerate(entries):
            slopes += np.roll(np.bincount(places, slope * value, size), step)
            hessian += np.diag(np.roll(np.bincount(places, curvature * value**2, size), step))
        if entries[1:]:
            beside = np.bincount(places, curvature * entries[0][1] * entries[1][1], size)[:-1]
            hessian += np.diag(beside, 1) + np.diag(beside, -1)
        factors += log_bayes_factors(slopes, hessian, axis.covariance(), known)
    return factors


def screen_curves(grids: Sequence[Grid], block: Block, residuals: Residuals, room: int) -> list[Candidate]:
    found = []
    for grid in grids:
        if axis := grid.curve(_CURVE_POINTS[0]):
            factors = _curve_factors(axis, isinstance(grid, NumberGrid) and grid.is_wild, block, residuals)
            found.append((Smooth((grid.curve(_CURVE_POINTS[_tier(factors)]) or axis,)), factors))
    found.sort(key=lambda entry: -entry[1].max())
    return _chosen(found, len(found), residuals, room) if found else []


def _pair(one: Grid, other: Grid, cells: int) -> Smooth:
    """A side with few values leaves more points to the other."""
    one, other = sorted((one, other), key=lambda grid: grid.axis(_CURVE_POINTS[1]).size)
    first = one.axis(int(cells**0.5))
    return Smooth((first, other.axis(min(_CURVE_POINTS[1], max(_SCREENED_POINTS, cells // first.size)))))


def _cell_sums(axes: Sequence[Axis], block: Block, residuals: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and curvatures in the cells of every pair at once: (outputs, points of all axes, the same)."""
    firsts = np.cumsum([0, *(axis.size for axis in axes)]).tolist()
    entries = [axis.entries() for axis in axes]
    slopes, curvatures = np.zeros((2, len(residuals.slopes), firsts[-1], firsts[-1]))
    for rows, values in in_strips(block):
        weights = np.zeros((firsts[-1], rows.stop - rows.start), np.float32)
        for first, own in zip(firsts, entries, strict=False):
            for place, value in own:
                weights[first + values[place].astype(np.intp), np.arange(weights.shape[1])] = values[value]
        for output, (slope, curvature) in enumerate(zip(residuals.slopes, residuals.curvatures, strict=True)):
            root = weights * np.sqrt(curvature[rows], dtype=np.float32)
            slopes[output] += (weights * slope[rows].astype(np.float32)) @ weights.T
            curvatures[output] += root @ root.T
    return slopes, curvatures


def screen_pairs(grids: Sequence[Grid], block: Block, residuals: Residuals, room: int) -> list[Candidate]:
    grids = [grid for grid in grids if not (isinstance(grid, NumberGrid) and grid.is_date)]
    axes = [grid.axis(_SCREENED_POINTS) for grid in grids]
    if len(axes) < 2:
        return []
    slopes, curvatures = _cell_sums(axes, block, residuals)
    ends = np.cumsum([axis.size for axis in axes])
    starts, covariances = np.r_[0, ends[:-1]], [axis.covariance() for axis in axes]

    def by_pair(cells: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.add.reduceat(cells.sum(axis=0), starts, axis=0), starts, axis=1)

    # A score test is quick for all pairs at once, and picks those that get a Bayes factor.
    roots = block_diag(*(root - root.mean(axis=0) for root in map(np.linalg.cholesky, covariances)))
    variances = (roots**2).sum(axis=1)
    scores = by_pair((roots.T @ slopes @ roots) ** 2) / (
        by_pair(curvatures * np.outer(variances, variances)) + 1e-30
    )
    pairs, found = sorted(combinations(range(len(axes)), 2), key=lambda pair: -scores[pair]), []
    for one, other in pairs[:_FINALISTS]:
        cells = slice(None), slice(starts[one], ends[one]), slice(starts[other], ends[other])
        sizes, covariance = (axes[one].size, axes[other].size), np.kron(covariances[one], covariances[other])
        main_effects = np.hstack(
            [np.eye(sizes[0]).repeat(sizes[1], axis=0), np.tile(np.eye(sizes[1]), (sizes[0], 1))]
        )
        factors = sum(
            log_bayes_factors(slope.ravel(), np.diag(curvature.ravel()), covariance, main_effects)
            for slope, curvature in zip(slopes[cells], curvatures[cells], strict=True)
        )
        found.append((grids[one], grids[other], np.asarray(factors)))
    found.sort(key=lambda entry: -entry[2].max())
    terms = [(_pair(one, other, _PAIR_CELLS[_tier(own)]), own) for one, other, own in found[:_MOST_PAIRS]]
    return _chosen(terms, len(pairs), residuals, room)

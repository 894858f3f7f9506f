"""Fine terms: far more cells than a pair has, such as each day at each airport, and each shrunk on its own.

Nothing ties their cells together, so they need no place in the Hessian, and sums over cells can judge them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from lrcore.columns.block import Block
from lrcore.fit.shapes.evidence import Residuals, factors_of_independent
from lrcore.fit.shapes.grids import CycleGrid, Grid, LevelGrid, NumberGrid
from lrcore.fit.shapes.screening import CLEAR_WIN, FOR_A_PAIR, Candidate, weights_on
from lrcore.terms.axes import Axis, Cycle
from lrcore.terms.smooth import Smooth

_PRECISIONS = 2.0 ** np.arange(0, 14)
_LOOSENINGS = np.array([1, 2, 4])
_MOST_INFORMATION = 10  # in a typical cell, over its precision. A looser penalty only slows the solver
_MOST_COEFFICIENTS, _MOST_TERMS = 12_000, 5
_ROWS_A_CELL = 3  # on average, at the least
_PARTNERS, _PARTNER_POINTS = 12, 6
_SURFACE_SIDES, _SURFACE_POINTS = (
    4,
    32,
)  # the numbers that are set against each other, and the points along each
_MANY_LEVELS, _MOST_LEVELS, _MOST_PAIRED_DAYS = 12, 400, 1500
_FINALISTS = 16
_MOST_GROWTH = 4  # of the share of the loss that a term saves, from the sample to all rows

_Entries = list[tuple[np.ndarray, np.ndarray]]


class _Trial(NamedTuple):
    """A term fitted to the residuals, with each row's cells estimated from the other rows."""

    saved: float  # in nats
    precision: float
    effects: np.ndarray  # (outputs, rows)


@dataclass(frozen=True, eq=False)
class _Cells:
    """The sample's rows in a term's cells."""

    term: Smooth
    sides: Sequence[_Entries]

    def _entries(self) -> _Entries:
        if len(self.sides) == 1:
            return self.sides[0]
        size = self.term.axes[1].size
        return [(row * size + own, one * other) for (row, one), (own, other) in product(*self.sides)]

    def _sums(self, entries: _Entries, factors: np.ndarray) -> np.ndarray:
        width = self.term.width
        return np.sum([np.bincount(places, factors * weights, width) for places, weights in entries], axis=0)

    def evidence(self, residuals: Residuals) -> np.ndarray:
        """Its log Bayes factor at each precision."""
        entries, factors = self._entries(), np.zeros(len(_PRECISIONS))
        squares = [(places, weights**2) for places, weights in entries]
        for slope, curvature in zip(residuals.slopes, residuals.curvatures, strict=True):
            scores, information = self._sums(entries, slope), self._sums(squares, curvature)
            factors += factors_of_independent(scores, information, _PRECISIONS)
        return factors

    def trial(self, residuals: Residuals, likeliest: float) -> _Trial:
        """A Bayes factor trusts the likelihood, so a few wild targets could pass for effects of their cells.

        And earlier terms have absorbed part of the effects, so looser precisions are tried too.
        """
        entries, curvatures = self._entries(), residuals.curvatures.mean(axis=0)
        totals = self._sums(entries, curvatures)
        loosest = totals @ totals / totals.sum() / _MOST_INFORMATION
        precisions = np.maximum(likeliest / _LOOSENINGS, loosest)
        effects = np.zeros((len(precisions), *residuals.slopes.shape))
        for output, (slope, curvature) in enumerate(zip(residuals.slopes, residuals.curvatures, strict=True)):
            scores, totals = self._sums(entries, slope), self._sums(entries, curvature)
            for places, weights in entries:
                others, their_total = scores[places] - weights * slope, totals[places] - weights * curvature
                effects[:, output] += weights * others / (their_total + precisions[:, None])
        saved = [np.vdot(residuals.slopes - residuals.curvatures * own / 2, own) for own in effects]
        best = np.argmax(saved)
        return _Trial(float(saved[best]), precisions[best], effects[best])


def _partners(grids: Sequence[Grid], axis: Axis) -> Iterator[Axis]:
    for grid in grids[:_PARTNERS]:
        if isinstance(grid, CycleGrid) and grid.part == "hour":
            yield Cycle(grid.column, grid.part, _PARTNER_POINTS)
        elif grid.column != axis.column and not (isinstance(grid, NumberGrid) and grid.is_date):
            yield grid.axis(_PARTNER_POINTS)


def _possible(grids: Sequence[Grid]) -> Iterator[tuple[Axis, ...]]:
    """Days, weeks or many levels against another column, and close grids over two numbers, as on a map."""
    numbers = [grid for grid in grids if isinstance(grid, NumberGrid)]
    days = [axis for grid in numbers for axis in grid.days()]
    levels = [grid.commonest(_MOST_LEVELS) for grid in grids[:_PARTNERS] if isinstance(grid, LevelGrid)]
    levels = [axis for axis in levels if axis.size > _MANY_LEVELS]
    yield from ((axis,) for axis in days)
    days = [axis for axis in days if axis.size <= _MOST_PAIRED_DAYS]
    yield from ((axis, partner) for axis in [*days, *levels] for partner in _partners(grids, axis))
    yield from product(days, levels)
    many = [grid for grid in numbers if len(grid.values) > _SURFACE_POINTS and not grid.is_date]
    yield from combinations((grid.axis(_SURFACE_POINTS) for grid in many[:_SURFACE_SIDES]), 2)


def screen_fine(grids: Sequence[Grid], block: Block, residuals: Residuals, rows: int) -> list[Candidate]:
    """One at a time, each on what the earlier ones leave. The grids with the largest effects come first.

    The block is a sample of this many rows.
    """
    room, weights = _MOST_COEFFICIENTS // residuals.outputs, cache(partial(weights_on, block=block))
    worthwhile = CLEAR_WIN * residuals.nats / min(rows / block.rows, _MOST_GROWTH)
    terms = (Smooth(axes, is_fine=True) for axes in dict.fromkeys(_possible(grids)))
    rivals = [
        _Cells(term, list(map(weights, term.axes)))
        for term in terms
        if term.width <= min(room, rows / _ROWS_A_CELL)
    ]
    chosen: list[Candidate] = []
    while len(chosen) < _MOST_TERMS:
        factors = {cells: cells.evidence(residuals) for cells in rivals if cells.term.width <= room}
        rivals = [cells for cells, own in factors.items() if own.max() > FOR_A_PAIR]
        rivals = sorted(rivals, key=lambda cells: -factors[cells].max())[:_FINALISTS]
        trials = {cells: cells.trial(residuals, _PRECISIONS[factors[cells].argmax()]) for cells in rivals}
        if not (rivals := [cells for cells in rivals if trials[cells].saved > worthwhile]):
            break
        rivals.remove(best := max(rivals, key=lambda cells: trials[cells].saved))
        _, precision, effects = trials[best]
        chosen.append(Candidate(best.term, precision * residuals.strength_unit, factors[best].max()))
        residuals = replace(residuals, slopes=residuals.slopes - residuals.curvatures * effects)
        room -= best.term.width
    return chosen

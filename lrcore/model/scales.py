"""Scales: the values of a column at which its effect is read, with the share of training rows at each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.column import BOOLEAN, DAY, Column, Gap
from lrcore.columns.levels import KEY_SEPARATOR, MISSING, Levels
from lrcore.terms.axes import Cycle, Days, Knots
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Line
from lrcore.terms.term import Term, evaluation

_USUAL_SPREADS = 2  # either side of the mean, for a line whose range is not known


@dataclass(frozen=True, eq=False)
class Scale:
    """It is also a block, with one row for each point."""

    name: str
    column: Column
    points: np.ndarray  # levels, or numbers that rise and end with a missing one
    shares: np.ndarray
    labels: list[str] | None = None  # None where the points lie along a number line
    body: tuple[float, float] = (-np.inf, np.inf)  # without the tails, and any wild values
    is_cycle: bool = False

    @property
    def rows(self) -> int:
        return len(self.points)

    @property
    def in_body(self) -> np.ndarray:
        if self.labels is not None:
            return self.shares > 0
        return (self.points >= self.body[0]) & (self.points <= self.body[1])

    @property
    def orderliness(self) -> tuple[bool, bool, int]:
        """Higher for a scale that suits a plot's horizontal axis better."""
        return self.labels is None, self.is_cycle, self.rows

    def is_missing(self, place: int) -> bool:
        return self.column.is_dense and bool(np.isnan(self.points[place]))

    def numbers(self, column: Column) -> np.ndarray:
        if isinstance(self.column, Gap):
            return self.points[None] * (DAY if column == self.column.between[1] else 0)
        return self.points[None]

    def parsed(self, column: Column) -> Levels:
        return Levels(np.arange(self.rows), pa.array(self.points, pa.string()))

    def effect_of(self, term: Term, slopes: np.ndarray) -> np.ndarray:
        """(points, outputs), from slopes of (width, outputs)."""
        return term.effect(self, evaluation(self), slopes[:, None], 0)


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum() if weights.any() else np.ones(len(weights)) / max(len(weights), 1)


def of_levels(
    term: Categorical, spreads: np.ndarray, bins: dict[str, Any] | None, is_left_out: np.ndarray
) -> Scale:
    """The profile has the commonest levels' shares. A rarer one's is about its indicator's variance."""
    reference = [] if term.reference is None else [term.reference]
    points = [*term.levels, *[KEY_SEPARATOR] * term.pooled, *reference]
    labels = [*map(term.shown, term.levels), *["(other)"] * term.pooled, *map(term.shown, reference)]
    shares = np.append(spreads**2, [1.0] * len(reference))
    if bins:
        known = dict(zip(bins["levels"], bins["shares"], strict=False)) | {MISSING: bins["shares"][-1]}
        common = np.array([known.get(level, 0.0) for level in points])
        shares = common + _normalised(shares * (common == 0)) * max(1 - common.sum(), 0)
    shares[np.flatnonzero(is_left_out)] = 0
    return Scale(term.name, term.column, np.array(points, object), _normalised(shares), labels)


def of_cycle(axis: Cycle | Days, variances: np.ndarray) -> Scale:
    return Scale(axis.name, axis.column, axis.middles, _normalised(variances), axis.labels(), is_cycle=True)


def _binned_shares(points: np.ndarray, rough: np.ndarray, bins: dict[str, Any]) -> np.ndarray:
    """A bin's rows are shared among its points as their rough shares suggest."""
    places, weights = np.searchsorted(bins["edges"], points), rough + 1e-9
    shares = weights / np.bincount(places, weights)[places] * np.take(bins["shares"], places)
    for end, neighbour in ((0, 1), (-1, -2)) if len(points) > 2 else ():
        # A far end may be its bin's only point, though few of the bin's rows are near it.
        if points[end] not in bins["edges"] and (excess := shares[end] - rough[end]) > 0:
            shares[[end, neighbour]] += -excess, excess
    return np.append(shares, bins["shares"][-1])


def of_number(
    line: Line, spread: float, axes: Sequence[tuple[Knots, np.ndarray]], bins: dict[str, Any] | None
) -> Scale:
    """Each axis comes with the variances of its knots' weights, which are near their shares of the rows."""
    column, edges = line.column, np.array(bins["edges"] if bins else [], float)
    if column.kind == BOOLEAN:
        missing = bins["shares"][-1] if bins else 0
        shares = np.append(np.array([1 - line.fill[0], line.fill[0]]) * (1 - missing), missing)
        return Scale(column.name, column, np.array([0, 1, np.nan]), shares, ["false", "true", "(missing)"])
    ranges = [(axis.knots[0], axis.knots[-1]) for axis, _ in axes]
    ranges += [] if line.seen is None else [tuple(line.seen[:, 0])]
    ranges += [] if line.low is None or line.high is None else [(line.low[0], line.high[0])]
    if not ranges and not len(edges) and spread:
        ranges.append((line.fill[0] - _USUAL_SPREADS * spread, line.fill[0] + _USUAL_SPREADS * spread))
    # An edge just below a common value is no value of the column.
    edges = edges[~np.isin(np.nextafter(edges, np.inf), edges)]
    points = np.unique(np.concatenate([edges, np.ravel(ranges), *(axis.knots for axis, _ in axes)]))
    lows, highs = np.reshape([*ranges, (-np.inf, np.inf)], (-1, 2)).T
    rough = np.zeros(len(points))
    if axes:
        finest, variances = max(axes, key=lambda each: each[0].size)
        rough[np.searchsorted(points, finest.knots)] = variances
    shares = _binned_shares(points, rough, bins) if bins else np.append(rough, 0)
    body = lows.max(), highs.min()
    return Scale(column.name, column, np.append(points, np.nan), _normalised(shares), body=body)

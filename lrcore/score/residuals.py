"""Where a regression's rows lie, as densities that merge, gathered in the same pass as its metrics."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrcore.columns.column import Column
from lrcore.dataset import Rows
from lrcore.model.model import Model
from lrcore.score.evaluation import Evaluator, Totals

CELLS = 96  # the most along an axis
_FINEST = -1000


def _coarsest(power: int, low: float, high: float) -> int:
    """The least power of two, from this one up, whose cells cover the range."""
    # Cell numbers must stay exact in a double.
    power = max(power, math.frexp(max(abs(low), abs(high)))[1] - 40 if low or high else _FINEST)
    if high > low:
        power = max(power, math.frexp(high / CELLS - low / CELLS)[1] - 1)
    while math.floor(math.ldexp(high, -power)) - math.floor(math.ldexp(low, -power)) >= CELLS:
        power += 1
    return power


@dataclass(frozen=True)
class Density:
    """The weight and the mean point in each occupied cell of a grid.

    Cell sides are powers of two, so a finer grid nests in a coarser one, and no range is needed beforehand.
    """

    powers: tuple[int, int]
    points: np.ndarray  # (2, cells)
    weights: np.ndarray

    @classmethod
    def of(
        cls, points: np.ndarray, weights: np.ndarray, finest: tuple[int, int] = (_FINEST, _FINEST)
    ) -> "Density | None":
        """Points are (2, rows). Those that are not finite are left out."""
        kept = np.isfinite(points).all(axis=0) & (weights > 0)
        if not kept.any():
            return None
        points, weights = (points, weights) if kept.all() else (points[:, kept], weights[kept])
        across, up = (
            _coarsest(power, own.min(), own.max()) for power, own in zip(finest, points, strict=True)
        )
        sides = np.ldexp(1.0, [[across], [up]])
        scaled = points / sides
        cells = np.floor(scaled)
        first = cells.min(axis=1, keepdims=True)
        places = (cells - first).astype(np.intp)
        flat = places[0] * CELLS + places[1]
        totals = np.bincount(flat, weights)
        used = np.flatnonzero(totals)
        within = np.array([np.bincount(flat, weights * own)[used] for own in scaled - cells]) / totals[used]
        # Rounding must not carry a mean into the next cell.
        means = first + np.divmod(used, CELLS) + np.minimum(within, 1 - 2.0**-12)
        return cls((across, up), means * sides, totals[used])

    def __add__(self, other: "Density") -> "Density":
        finest = max(self.powers[0], other.powers[0]), max(self.powers[1], other.powers[1])
        merged = Density.of(
            np.hstack([self.points, other.points]), np.append(self.weights, other.weights), finest
        )
        assert merged
        return merged

    def bands(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean point in up to `count` bands from left to right, of about equal weight."""
        _, columns = np.unique(np.floor(np.ldexp(self.points[0], -self.powers[0])), return_inverse=True)
        shares = np.bincount(columns, self.weights) / self.weights.sum()
        _, bands = np.unique(
            ((shares.cumsum() - shares / 2) * count).astype(int)[columns], return_inverse=True
        )
        x, y = (
            np.bincount(bands, self.weights * own) / np.bincount(bands, self.weights) for own in self.points
        )
        return x, y


def line_attribute(model: Model) -> tuple[Column, int] | None:
    """The column and position along which the model is one straight line, if it is one."""
    if not model.fit.best_line or model.by or model.offset:
        return None
    attribute: Any = model.fit.best_line.attribute
    columns = (column for column in model.encoding.line_columns if attribute in column.names())
    return next(((column, column.names().index(attribute)) for column in columns), None)


@dataclass(frozen=True)
class WithDensities:
    """An evaluation, the target by attribute or prediction, and the residual by prediction."""

    evaluator: Evaluator

    def __call__(self, rows: Rows) -> tuple[Totals, Density | None, Density | None]:
        evaluator, model = self.evaluator, self.evaluator.model
        totals, own = evaluator.measure(rows)
        if model.classes or own is None:
            return totals, None, None
        targets, weights = own.targets, np.ones(len(own.places)) if own.weights is None else own.weights
        across = predictions = own.scores[:, 0]
        if line := line_attribute(model):
            across = line[0].numbers(evaluator.binding(rows.table))[line[1], own.places]
        return (
            totals,
            Density.of(np.array([across, targets]), weights),
            Density.of(np.array([predictions, targets - predictions]), weights),
        )

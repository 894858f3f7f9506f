"""What each column, and each pair of columns, does to the margin of an average row.

A column's effect is that of all its terms together. A pair's terms also move each of its columns on average;
that part counts as the column's. Separated terms are left out, since their sizes mean nothing.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrcore.columns.column import VECTOR, Column
from lrcore.model import scales
from lrcore.model.listing import is_separated, settled_impacts
from lrcore.model.model import Model
from lrcore.model.scales import Scale
from lrcore.terms.axes import Axis, Cycle, Days, Knots
from lrcore.terms.interaction import Interaction
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Line, Missing
from lrcore.terms.smooth import Smooth
from lrcore.terms.term import OfOneColumn, Term

_Key = tuple[str, str | None]  # a column's name, and a part of the calendar


@dataclass(frozen=True, eq=False)
class Effect:
    """On the one output that it moves most."""

    name: str
    output: int
    size: float  # its standard deviation over the training rows: exact for a line, and otherwise estimated


@dataclass(frozen=True, eq=False)
class ColumnEffect(Effect):
    scale: Scale
    values: np.ndarray  # at the scale's points
    slope: float | None  # if it is one straight line
    has_missing: bool  # whether a missing number, the scale's last point, has a term

    @property
    def is_curve(self) -> bool:
        return self.scale.is_cycle or (self.scale.labels is None and self.slope is None)


@dataclass(frozen=True, eq=False)
class PairEffect(Effect):
    """The first column's effect depends on the second. Its size is that of what neither does alone."""

    scales: tuple[Scale, Scale]
    places: tuple[np.ndarray, np.ndarray]  # among each scale's points
    values: np.ndarray  # at those places, with both columns' own effects. NaN where training had no rows


@dataclass(frozen=True, eq=False)
class ItemEffect(Effect):
    """Of words, positions of a vector, or anything else that has no scale: only its coefficients tell."""

    coefficients: np.ndarray  # their places in the model, the strongest first


@dataclass(frozen=True)
class Effects:
    """The largest first."""

    columns: list[ColumnEffect | ItemEffect]
    pairs: list[PairEffect]
    column_count: int  # that have any effect, with those left out


def _key(axis: Axis) -> _Key:
    return axis.column.name, axis.part if isinstance(axis, Cycle | Days) else None


def _keys(term: Term) -> list[_Key]:
    if isinstance(term, Smooth):
        return list(map(_key, term.axes))
    if isinstance(term, Interaction):
        return [(term.name, None)]
    columns: tuple[Column, ...] = (term.column,) if isinstance(term, OfOneColumn) else term.inputs
    return [(":".join(column.name for column in columns), None)]


class _Reader:
    def __init__(self, model: Model) -> None:
        self.model, self.impacts = model, settled_impacts(model)
        self.is_separated = is_separated(model)
        self.terms, self.spans = model.encoding.terms, model.encoding.spans
        self.spreads = model.spreads if len(model.spreads) else np.ones(model.encoding.width)
        self.own: dict[_Key, list[int]] = defaultdict(list)
        self.axes: dict[_Key, list[tuple[Axis, np.ndarray]]] = defaultdict(list)
        self.pairs: dict[int, Smooth] = {}
        for number, term in enumerate(self.terms):
            if isinstance(term, Smooth):
                for side, axis in enumerate(term.axes):
                    variances = np.moveaxis(self._variances(number, term), side, 0).reshape(axis.size, -1)
                    self.axes[_key(axis)].append((axis, variances.sum(axis=1)))
            if isinstance(term, Smooth) and len(term.axes) == 2:
                self.pairs[number] = term
            else:
                self.own[_keys(term)[0]].append(number)
        self._scales: dict[_Key, Scale | None] = {}

    def _variances(self, number: int, term: Smooth) -> np.ndarray:
        return self.spreads[self.spans[number]].reshape([axis.size for axis in term.axes]) ** 2

    def places(self, key: _Key) -> np.ndarray:
        spans = (self.spans[number] for number in self.own[key])
        return np.concatenate([np.empty(0, int), *(np.arange(span.start, span.stop) for span in spans)])

    def sizes_of_terms(self, key: _Key) -> np.ndarray:
        """For each output, as if its terms were unrelated, as a line and its missing term are."""
        return np.hypot.reduce(self.impacts[self.places(key)], axis=0, initial=0)

    def is_settled(self, key: _Key) -> bool:
        """Without a level, a column still has its others. Without its line, it has nothing."""
        lines = (number for number in self.own[key] if isinstance(self.terms[number], Line))
        return not any(self.is_separated[self.spans[number]].all() for number in lines)

    def is_straight(self, key: _Key) -> bool:
        return key not in self.axes and all(isinstance(self.terms[n], Line | Missing) for n in self.own[key])

    def scale(self, key: _Key) -> Scale | None:
        if key not in self._scales:
            self._scales[key] = self._scale(key)
        return self._scales[key]

    def _scale(self, key: _Key) -> Scale | None:
        axes, bins = self.axes.get(key, []), (self.model.fit.profile or {}).get(key[0])
        if cycles := [(axis, variances) for axis, variances in axes if isinstance(axis, Cycle | Days)]:
            return scales.of_cycle(*max(cycles, key=lambda each: each[0].steps))
        for number in self.own[key]:
            term, span = self.terms[number], self.spans[number]
            if isinstance(term, Categorical):
                return scales.of_levels(term, self.spreads[span], bins, self.is_separated[span])
            if isinstance(term, Line) and term.column.kind != VECTOR:
                knots = [(axis, variances) for axis, variances in axes if isinstance(axis, Knots)]
                return scales.of_number(term, float(self.model.spreads[span].sum()), knots, bins)
        return None

    def _typical(self, number: int) -> np.ndarray:
        if isinstance(term := self.terms[number], Line):
            return term.fill @ self.model.slopes[self.spans[number]]
        return self.model.for_scoring.typical[number - len(self.model.encoding.lines)]

    @cached_property
    def sides(self) -> dict[int, list[tuple[Scale, np.ndarray]]]:
        """For each side of each pair: its scale, and the weight of each point on each point of the axis."""
        found = {number: [self.scale(key) for key in _keys(term)] for number, term in self.pairs.items()}
        return {
            number: [
                (scale, scale.effect_of(Smooth((axis,)), np.eye(axis.size)))
                for axis, scale in zip(self.pairs[number].axes, both, strict=True)
                if scale
            ]
            for number, both in found.items()
            if all(both)
        }

    def _grid(self, number: int) -> np.ndarray:
        return self.model.slopes[self.spans[number]].reshape(*(a.size for a in self.pairs[number].axes), -1)

    def values(self, key: _Key, scale: Scale) -> np.ndarray:
        """(points, outputs)."""
        values = np.zeros((scale.rows, len(self.model.intercepts)))
        for number in self.own[key]:
            values += scale.effect_of(self.terms[number], self.model.slopes[self.spans[number]])
            values -= self._typical(number)
        for number, sides in self.sides.items():
            for side, ((own, weights), (other, others)) in enumerate([sides, sides[::-1]]):
                if own is scale:
                    averaged = np.tensordot(other.shares @ others, self._grid(number), (0, 1 - side))
                    values += (weights - scale.shares @ weights) @ averaged
        return values

    def column(self, key: _Key) -> ColumnEffect | ItemEffect:
        scale, sizes, places = self.scale(key), self.sizes_of_terms(key), self.places(key)
        if scale is None:
            output = int(sizes.argmax())
            strongest = places[np.argsort(-self.impacts[places, output], kind="stable")]
            return ItemEffect(key[0], output, float(sizes[output]), strongest)
        values, is_straight = self.values(key, scale), self.is_straight(key)
        if self.is_separated[places].any() and scale.labels is not None:
            values -= scale.shares @ values
        sizes = sizes if is_straight else np.sqrt(scale.shares @ (values - scale.shares @ values) ** 2)
        output = int(sizes.argmax())
        slope = float(self.model.slopes[places[0], output]) if is_straight else None
        has_missing = any(isinstance(self.terms[number], Missing) for number in self.own[key])
        has_missing &= not self.is_separated[places].any()
        size = float(sizes[output])
        return ColumnEffect(scale.name, output, size, scale, values[:, output], slope, has_missing)

    def pair(self, numbers: list[int]) -> PairEffect:
        """Of all the terms over the same two columns, as a pair and a fine term can be."""
        keys = _keys(self.pairs[numbers[0]])
        (first, _), (second, _) = self.sides[numbers[0]]
        parts = []
        for number in numbers:
            (own, left), (_, right) = self.sides[number]
            grid, variances = self._grid(number), self._variances(number, self.pairs[number])
            is_turned = own is not first
            parts.append(
                (right, left, grid.swapaxes(0, 1), variances.T)
                if is_turned
                else (left, right, grid, variances)
            )
        rows, columns = (
            np.flatnonzero(scale.in_body & np.any([part[side].any(axis=1) for part in parts], axis=0))
            for side, scale in enumerate((first, second))
        )
        is_seen = np.zeros((len(rows), len(columns)), bool)
        values = np.zeros((len(self.model.intercepts), *is_seen.shape))
        for left, right, grid, variances in parts:
            is_seen |= left[rows] @ variances @ right[columns].T > 0
            across, down = left[rows] - first.shares @ left, right[columns] - second.shares @ right
            values += across @ np.moveaxis(grid, 2, 0) @ down.T
        shares = np.outer(first.shares[rows], second.shares[columns]) * is_seen
        sizes = np.sqrt((values**2 * shares).sum(axis=(1, 2)))
        output = int(sizes.argmax())
        alone = [self.values(key, scale)[:, output] for key, scale in zip(keys, (first, second), strict=True)]
        shown = np.where(is_seen, values[output] + np.add.outer(alone[0][rows], alone[1][columns]), np.nan)
        if first.orderliness < second.orderliness:
            first, second, rows, columns, shown = second, first, columns, rows, shown.T
        name, size = f"{first.name} by {second.name}", float(sizes[output])
        return PairEffect(name, output, size, (first, second), (rows, columns), shown)


def effects_of(model: Model, most_columns: int) -> Effects:
    """Of a model by groups, those of the overall model."""
    reader = _Reader(replace(model, by=(), groups=()))
    sizes = {key: reader.sizes_of_terms(key).max() for key in [*reader.own, *reader.axes]}
    keys = [key for key, size in sizes.items() if (size > 0 or key in reader.axes) and reader.is_settled(key)]
    # A wide table is nearly all straight lines, whose sizes are known without reading them.
    straight = sorted(filter(reader.is_straight, keys), key=lambda key: -sizes[key])
    unread = set(straight[most_columns:])
    columns = [reader.column(key) for key in keys if key not in unread]
    together = defaultdict(list)
    for number in reader.sides:
        together[frozenset(_keys(reader.pairs[number]))].append(number)
    pairs = [pair for pair in map(reader.pair, together.values()) if pair.size > 0]
    return Effects(
        sorted(columns, key=lambda effect: -effect.size)[:most_columns],
        sorted(pairs, key=lambda effect: -effect.size),
        len(keys),
    )


def lone_coefficients(model: Model) -> np.ndarray:
    """Whether each can be read by itself: no curve or pair shares its column's effect."""
    terms = model.encoding.terms
    shared = {key for term in terms if isinstance(term, Smooth) for key in _keys(term)}
    return np.array([shared.isdisjoint(_keys(term)) for term in terms], bool)[model.encoding.owners]

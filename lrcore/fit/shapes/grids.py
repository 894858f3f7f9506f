"""Where a column's axes put their points, from a sample of its values."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrcore.columns.block import Block
from lrcore.columns.column import DATETIME, DAY, LONGEST_DURATION, VECTOR, Column
from lrcore.columns.levels import Levels
from lrcore.terms.axes import MOST_SPANS, PERIODS, SPANS, Axis, Choices, Cycle, Days, Knots
from lrcore.terms.encoding import Encoding
from lrcore.terms.numbers import Line

_DIGITS = 5  # of a column's spread. A cache in float32 blurs the later ones
_WILD_SPREADS = 10  # beyond the middle 80% of the distinct values, as placeholders such as -999 are
_TAIL = 0.02  # of the rows at each end, which a line leaves to its curve
_LEAST_SPANS = 8  # fewer could not be told from a trend
# For each part of the calendar: the days that the rows must span, and its finest steps.
_CALENDAR = {"hour": (2, 24), "weekday": (14, 7), "season": (60, 52)}


@dataclass(frozen=True, eq=False)
class NumberGrid:
    column: Column
    values: np.ndarray  # distinct and ascending
    rows: np.ndarray

    @classmethod
    def of(cls, line: Line, block: Block) -> "NumberGrid":
        column, values = line.column, block.numbers(line.column)[0]
        if line.seen is not None:  # the sample may have missed the wildest
            values = np.append(values, line.seen)
        known = np.sort(values)
        known = known[: np.searchsorted(known, np.inf)]
        distinct = known[np.diff(known, prepend=-np.inf) > 0]
        low, high = _middle(distinct) if len(distinct) else (0, 0)
        if spread := high - low or np.ptp(distinct) if len(distinct) else 0:
            known = known.round(int(np.clip(_DIGITS - np.ceil(np.log10(spread)), -150, 150)))
        starts = np.flatnonzero(np.diff(known, prepend=-np.inf) > 0)
        return cls(column, known[starts], np.diff(starts, append=len(known)))

    @cached_property
    def _tame(self) -> slice:
        """The values that are not wild."""
        low, high = _middle(self.values)
        reach = _WILD_SPREADS * (high - low) or np.inf
        return slice(*np.searchsorted(self.values, [low - reach, high + reach]))

    @property
    def is_wild(self) -> bool:
        return len(self.values[self._tame]) < len(self.values)

    @property
    def extent(self) -> tuple[float, float]:
        """Of the values that are not wild."""
        return self.values[self._tame][0], self.values[self._tame][-1]

    @cached_property
    def is_date(self) -> bool:
        return self.column.kind == DATETIME and np.abs(self.values).max() > LONGEST_DURATION

    @cached_property
    def body(self) -> tuple[float, float]:
        """Where its line applies. Far values would have the leverage to tilt it, or to run off along it."""
        values, shares = self.values[self._tame], self.rows[self._tame].cumsum() / self.rows[self._tame].sum()
        low, high = values[np.searchsorted(shares, [_TAIL, 1 - _TAIL])]
        return (low, high) if low < high and not self.is_date else self.extent

    def _quantiles(self, points: int) -> np.ndarray:
        """No value counts for more than one piece, so a common one, such as 0, leaves knots for others."""
        if len(self.values) <= points:
            return self.values
        rows = self.rows.astype(float)
        for _ in range(4):
            rows = np.minimum(rows, rows.sum() / (points - 1))
        middles = rows.cumsum() - rows / 2
        return self.values[np.searchsorted(middles, np.linspace(middles[0], middles[-1], points))]

    def axis(self, points: int) -> Knots:
        return Knots(self.column, tuple(np.unique([*self._quantiles(points), *self.extent]).tolist()))

    def curve(self, points: int) -> Knots | None:
        """A date's only sets wild ones apart. More knots would follow chance, and mislead on later rows."""
        inner = () if self.is_date else self._quantiles(points)
        knots = np.unique([*inner, *self.body, *self.extent, self.values[0], self.values[-1]])
        return Knots(self.column, tuple(knots.tolist())) if len(knots) > 2 else None

    def days(self) -> list[Days]:
        """A date's days, and its longer spans, of which the last is whole, since it may be held."""
        if not self.is_date:
            return []
        first, last = (int(end // DAY) for end in self.extent)
        counts = {length: (last - first) // length + 1 for length in SPANS}
        return [
            Days(self.column, last + 1 - count * length, length, count)
            for length, count in counts.items()
            if _LEAST_SPANS <= count <= MOST_SPANS
        ]


def _middle(distinct: np.ndarray) -> tuple[float, float]:
    cut = min(-(-len(distinct) // 10), max(len(distinct) - 2, 0) // 2)
    return distinct[cut], distinct[-1 - cut]


@dataclass(frozen=True, eq=False)
class CycleGrid:
    column: Column
    part: str

    def axis(self, points: int) -> Cycle:
        finest = _CALENDAR[self.part][1]
        return Cycle(
            self.column, self.part, finest if self.part == "weekday" else min(finest, max(12, points))
        )

    def curve(self, points: int) -> Cycle:
        return self.axis(_CALENDAR[self.part][1])


@dataclass(frozen=True, eq=False)
class LevelGrid:
    column: Column
    levels: Levels

    def axis(self, points: int) -> Axis:
        """It takes half as many again as a number does, since levels share nothing."""
        return self.commonest(points * 3 // 2)

    def commonest(self, count: int) -> Choices:
        rows = self.levels.totals()
        common = np.argsort(-rows, kind="stable")[:count]
        return Choices(
            self.column, tuple(sorted(set(self.levels.names.take(common[rows[common] > 0]).to_pylist())))
        )

    def curve(self, points: int) -> None:
        return None


Grid = NumberGrid | CycleGrid | LevelGrid


def _cycles(grid: NumberGrid, block: Block) -> list[CycleGrid]:
    days, span = block.numbers(grid.column)[0] / DAY, np.subtract(*grid.extent[::-1]) / DAY
    days = days[np.isfinite(days)]
    return [
        CycleGrid(grid.column, part)
        for part, (least, steps) in _CALENDAR.items()
        if span >= least and np.ptp(np.floor(days * steps / PERIODS[part][0] + 1e-6) % steps)
    ]


def grids_of(encoding: Encoding, block: Block, places: np.ndarray, directed: Collection[str]) -> list[Grid]:
    """For the lines with these places, and for every categorical column. A directed date has no cycles."""
    grids: list[Grid] = []
    for line in (encoding.lines[place] for place in sorted(places)):
        if line.column.kind != VECTOR and len((grid := NumberGrid.of(line, block)).values) > 1:
            grids += [grid, *(_cycles(grid, block) if grid.is_date and line.name not in directed else ())]
    return grids + [LevelGrid(term.column, block.parsed(term.column)) for term, _ in encoding.categorical]

"""Axes: the points along a column at which a curve, or one side of a pair, has a coefficient."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from lrcore.columns.column import CATEGORICAL, DAY, Column
from lrcore.columns.derived import number_from_json
from lrcore.expression import ONE, apply, clip, if_known, item, number
from lrcore.terms.levels import Categorical
from lrcore.terms.term import Entry

# For each part of the calendar: its period in days, and how far into it 1970 began.
PERIODS = {"hour": (1.0, 0.0), "weekday": (7.0, 3.0), "season": (365.2425, 0.0)}
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
SPANS = {1: "day", 7: "week", 91: "quarter", 364: "year"}
MOST_SPANS = 12_000
_LASTING_DAYS, _FARTHEST_DAY = 91, 10**11
_CYCLE_MEMORY = 0.15  # the share of a cycle over which its effect is expected to last
_LEVEL_VARIANCE = 0.3  # of a curve's mean height, beside 1 for its bends


@dataclass(frozen=True)
class Axis(ABC):
    kind: ClassVar[str]

    column: Column

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def labels(self) -> list[str]:
        """One for each point."""

    @cached_property
    def size(self) -> int:
        return len(self.labels())

    @abstractmethod
    def entries(self) -> list[Entry]:
        """A row's weight on the points. Where its value is missing or unknown, it has none."""

    def covariance(self) -> np.ndarray:
        """How alike the effects at the points are expected to be."""
        return np.eye(self.size)

    def to_json(self) -> dict[str, Any]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        own = {name: list(value) if isinstance(value, tuple) else value for name, value in values}
        return own | {"kind": self.kind, "column": self.column.to_json()}

    @classmethod
    @abstractmethod
    def from_json(cls, entry: dict[str, Any]) -> Self: ...


@lru_cache(maxsize=128)
def _random_walk(size: int) -> np.ndarray:
    """Its covariance about its own mean, with a mean variance of 1."""
    covariance = np.minimum.outer(np.arange(size), np.arange(size)).astype(float)
    covariance -= covariance.mean(axis=0)
    covariance -= covariance.mean(axis=1, keepdims=True)
    return covariance / covariance.diagonal().mean()


@dataclass(frozen=True)
class Knots(Axis):
    """A number: straight between knots, and flat beyond them."""

    kind = "knots"

    knots: tuple[float, ...]

    @property
    def name(self) -> str:
        return f"curve({self.column.name})"

    def labels(self) -> list[str]:
        return [f"{knot:.15g}" for knot in self.knots]

    def entries(self) -> list[Entry]:
        value = number(self.column)
        position = apply("position", if_known(value, value, self.knots[0]), constant=self.knots)
        left = clip(apply("floor", position), 0, len(self.knots) - 2)
        share = position - left
        return [Entry(left, if_known(value, ONE - share, 0)), Entry(left + 1, share)]

    def covariance(self) -> np.ndarray:
        return _random_walk(len(self.knots)) + _LEVEL_VARIANCE

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        column, knots = number_from_json(entry["column"]), np.asarray_chkfinite(entry["knots"], float)
        if not column.is_dense or knots.ndim != 1 or len(knots) < 2 or (np.diff(knots) <= 0).any():
            raise ValueError("a curve's knots do not rise")
        return cls(column, tuple(knots.tolist()))


@dataclass(frozen=True)
class Cycle(Axis):
    """A time's place in its day, week or year, in equal steps. Times with a zone count in UTC."""

    kind = "cycle"

    part: str
    steps: int

    @property
    def name(self) -> str:
        return f"{self.part}({self.column.name})"

    @property
    def middles(self) -> np.ndarray:
        days, start = PERIODS[self.part]
        return ((np.arange(self.steps) + 0.5) * days / self.steps - start) * DAY

    def labels(self) -> list[str]:
        if self.part == "weekday":
            return list(_WEEKDAYS)
        minutes = np.arange(self.steps) * PERIODS[self.part][0] * 1440 / self.steps
        starts = np.datetime_as_string(minutes.round().astype("M8[m]"))
        return [start[-5:] if self.part == "hour" else start[5:10] for start in starts]

    def entries(self) -> list[Entry]:
        value, (days, start) = number(self.column), PERIODS[self.part]
        step = apply("floor", (if_known(value, value, 0) + start * DAY) / (days * DAY / self.steps))
        within = clip(step - apply("floor", step / self.steps) * self.steps, 0, self.steps - 1)
        return [Entry(within, if_known(value, 1, 0))]

    def covariance(self) -> np.ndarray:
        apart = np.abs(np.subtract.outer(np.arange(self.steps), np.arange(self.steps))) / self.steps
        return np.exp(-np.minimum(apart, 1 - apart) / _CYCLE_MEMORY)

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        axis = cls(Column.from_json(entry["column"], "datetime"), entry["part"], int(entry["steps"]))
        if axis.part not in PERIODS or not 1 < axis.steps <= 366 or axis.size != axis.steps:
            raise ValueError("a part of the calendar is not as written")
        return axis


@dataclass(frozen=True)
class Days(Axis):
    """The days, or runs of whole weeks, that training saw.

    What marks a day or a week passes, so no other has weight. A longer span's effect holds beyond the ends.
    """

    kind = "days"

    first: int  # in days from 1970
    length: int  # of a step, in days
    steps: int

    @property
    def part(self) -> str:
        return SPANS[self.length]

    @property
    def name(self) -> str:
        return f"{self.part}({self.column.name})"

    @property
    def middles(self) -> np.ndarray:
        return (self.first + (np.arange(self.steps) + 0.5) * self.length) * DAY

    def labels(self) -> list[str]:
        starts = self.first + np.arange(self.steps) * self.length
        return np.datetime_as_string(starts.astype("M8[D]")).tolist()

    def entries(self) -> list[Entry]:
        value, start = number(self.column), self.first * DAY
        step = apply("floor", (if_known(value, value, start - DAY) - start) / (self.length * DAY))
        is_within = clip(step + 1, 0, 1) - clip(step + (1 - self.steps), 0, 1)
        weight = if_known(value, 1, 0) if self.length >= _LASTING_DAYS else is_within
        return [Entry(clip(step, 0, self.steps - 1), weight)]

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        first, length, steps = (int(entry[key]) for key in ("first", "length", "steps"))
        if length not in SPANS or not 0 < steps <= MOST_SPANS or abs(first) > _FARTHEST_DAY:
            raise ValueError("a run of days is not as written")
        return cls(Column.from_json(entry["column"], "datetime"), first, length, steps)


@dataclass(frozen=True)
class Choices(Axis):
    """Some levels of a categorical column."""

    kind = "levels"

    levels: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.column.name

    def labels(self) -> list[str]:
        return list(map(Categorical(self.column, self.levels).shown, self.levels))

    def entries(self) -> list[Entry]:
        [(place, _)], count = Categorical(self.column, self.levels).expression(), len(self.levels)
        return [Entry(item([*range(count), 0], place), item([1] * count + [0], place))]

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        return cls(Column.from_json(entry["column"], CATEGORICAL), tuple(map(str, entry["levels"])))


AXES: dict[str, type[Axis]] = {axis.kind: axis for axis in (Knots, Cycle, Days, Choices)}

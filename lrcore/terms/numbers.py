"""The terms of a column of numbers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lrcore.columns.column import Column
from lrcore.columns.derived import number_from_json
from lrcore.expression import ONE, ZERO, clip, if_known, literal, number
from lrcore.terms.term import Entry, OfOneColumn


@dataclass(frozen=True, eq=False)
class Line(OfOneColumn):
    """A straight line in each of the column's positions. All lines are multiplied as one dense matrix."""

    kind = "line"

    column: Column
    fill: np.ndarray  # stands in for a missing value: the training mean
    low: np.ndarray | None = None  # the line is flat beyond these
    high: np.ndarray | None = None
    seen: np.ndarray | None = None  # (2, positions): the least and greatest values in training

    @property
    def width(self) -> int:
        return self.column.width

    def names(self) -> list[str]:
        return self.column.names()

    def expression(self) -> list[Entry]:
        values = [number(self.column, position) for position in range(self.width)]
        if self.low is not None and self.high is not None:
            values = list(map(clip, values, self.low, self.high))
        return [
            Entry(literal(place), if_known(value, value, self.fill[place]))
            for place, value in enumerate(values)
        ]

    def to_json(self) -> dict[str, Any]:
        arrays = {"fill": self.fill, "low": self.low, "high": self.high, "seen": self.seen}
        return {"column": self.column.to_json()} | {
            name: values.tolist() for name, values in arrays.items() if values is not None
        }

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        column = number_from_json(entry["column"])
        if not column.is_dense:
            raise ValueError("a line is not on numbers")

        def array(name: str, *shape: int) -> np.ndarray:
            return np.asarray_chkfinite(entry[name], float).reshape(*shape, column.width)

        low, high = (array("low"), array("high")) if "low" in entry or "high" in entry else (None, None)
        return cls(column, array("fill"), low, high, array("seen", 2) if "seen" in entry else None)


@dataclass(frozen=True)
class Missing(OfOneColumn):
    """1 where a number is missing."""

    kind = "missing"

    column: Column
    position: int = 0
    is_clipped: bool = False  # whether its line has limits, at which an infinite number then stands

    def names(self) -> list[str]:
        return [f"{self.column.names()[self.position]}=(missing)"]

    @property
    def width(self) -> int:
        return 1

    def expression(self) -> list[Entry]:
        value = number(self.column, self.position)
        return [Entry(if_known(clip(value, 0, 1) if self.is_clipped else value, 1, ZERO), ONE)]

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column.to_json(), "is_clipped": self.is_clipped}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        return cls(number_from_json(entry["column"]), 0, bool(entry["is_clipped"]))

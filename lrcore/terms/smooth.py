"""Curves and pairs: a coefficient at each point of a grid, under a penalty that keeps neighbours alike."""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lrcore.columns.column import Column
from lrcore.terms.axes import AXES, Axis
from lrcore.terms.term import Entry, Term

if TYPE_CHECKING:
    from scipy.sparse import coo_array


@lru_cache(maxsize=1024)
def _entries(axis: Axis) -> list[Entry]:
    """The same expressions for every term with this axis, so that they are computed once."""
    return axis.entries()


@dataclass(frozen=True)
class Smooth(Term):
    """A curve has one axis, and a pair two. The last axis runs fastest among the coefficients."""

    kind = "smooth"

    axes: tuple[Axis, ...]
    is_fine: bool = False  # its cells are so many that each is penalised on its own

    @property
    def inputs(self) -> tuple[Column, ...]:
        return tuple(dict.fromkeys(source for axis in self.axes for source in axis.column.sources))

    @property
    def name(self) -> str:
        return ":".join(axis.name for axis in self.axes)

    @property
    def width(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    def names(self) -> list[str]:
        points = ([f"{axis.name}={label}" for label in axis.labels()] for axis in self.axes)
        return list(map(":".join, product(*points)))

    def expression(self) -> list[Entry]:
        entries = _entries(self.axes[0])
        for axis in self.axes[1:]:
            rows = [Entry(place * axis.size, value) for place, value in entries]
            entries = [
                Entry(row.place + own.place, row.value * own.value) for row in rows for own in _entries(axis)
            ]
        return entries

    def covariance(self) -> np.ndarray:
        return reduce(np.kron, (axis.covariance() for axis in self.axes))

    def penalty(self) -> "coo_array":
        from scipy.sparse import coo_array, identity

        if self.is_fine:
            return coo_array(identity(self.width))
        return coo_array(reduce(np.kron, (np.linalg.inv(axis.covariance()) for axis in self.axes)))

    def to_json(self) -> dict[str, Any]:
        return {"axes": [axis.to_json() for axis in self.axes]} | ({"fine": True} if self.is_fine else {})

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        if not 1 <= len(entry["axes"]) <= 2:
            raise ValueError("a term has neither one axis nor two")
        return cls(
            tuple(AXES[axis["kind"]].from_json(axis) for axis in entry["axes"]), entry.get("fine") is True
        )

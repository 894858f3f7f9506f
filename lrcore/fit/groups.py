"""Statistics for each group of rows. Every array has the groups along its last axis."""

from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore import limits
from lrcore.columns.levels import to_keys
from lrcore.fit.records import FitRecords
from lrcore.limits import Memory
from lrcore.profile.labelled import Labelled
from lrcore.profile.moments import Groups
from lrcore.profile.numbers import each_array

State = TypeVar("State")
_STRIP_CELLS = 1 << 19
_BYTES_A_CELL = 7 * 8  # copies live at once while totals are merged, and while the groups are solved


def _cells(state: Any) -> int:
    return state.size if isinstance(state, np.ndarray) else sum(map(_cells, vars(state).values()))


def select(state: State, groups: np.ndarray | slice) -> State:
    if isinstance(groups, slice):
        return each_array(lambda values: values[..., groups], state)
    return each_array(lambda values: values.take(groups, axis=-1, mode="clip"), state)


def _put(state: State, groups: slice, part: State) -> None:
    def put(whole: np.ndarray, own: np.ndarray) -> np.ndarray:
        whole[..., groups] = own
        return whole

    each_array(put, state, part)


def _writable_copy(state: State, groups: np.ndarray, like: State) -> State:
    """Of these groups, with room for the other's arrays, where a single row may stand for many."""

    def copy(values: np.ndarray, other: np.ndarray) -> np.ndarray:
        shape = np.broadcast_shapes(values.shape[:-1], other.shape[:-1])
        return np.broadcast_to(values, (*shape, values.shape[-1])).take(groups, axis=-1, mode="clip")

    return each_array(copy, state, like)


def _add_into(total: Any, state: Any, groups: np.ndarray) -> None:
    """Merge these groups with the first ones of the total, in strips that stay in the processor's cache."""
    step = max(1, _STRIP_CELLS // _cells(select(state, slice(1))))
    for start in range(0, len(groups), step):
        strip = slice(start, min(start + step, len(groups)))
        _put(total, strip, select(state, groups[strip]) + select(total, strip))


def pooled(state: Any, groups: int) -> Any:
    """All groups as one, merged in pairs."""
    leftovers = []
    while groups > 1:
        half = groups // 2
        if groups % 2:
            leftovers.append(select(state, slice(groups - 1, groups)))
        state, groups = select(state, slice(half)) + select(state, slice(half, 2 * half)), half
    return reduce(add, leftovers, state)


@dataclass(frozen=True)
class Grouped(Generic[State]):
    keys: pa.Array
    state: State
    memory: Memory = field(default_factory=Memory)

    def __add__(self, other: "Grouped[State]") -> "Grouped[State]":
        places = pc.index_in(self.keys, other.keys).fill_null(-1).to_numpy()
        shared, alone = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        is_new = np.ones(len(other.keys), bool)
        is_new[places[shared]] = False
        new = np.flatnonzero(is_new)
        count = len(self.keys) + len(new)
        refuse_too_many(count, _cells(self.state) // len(self.keys), self.memory)
        state = _writable_copy(other.state, np.concatenate([places[shared], new, places[alone]]), self.state)
        _add_into(state, self.state, shared)
        _put(state, slice(count - len(alone), count), select(self.state, alone))
        keys = pa.concat_arrays([self.keys.take(shared), other.keys.take(new), self.keys.take(alone)])
        return Grouped(keys, state, self.memory)

    def keyed(self, records: FitRecords, columns: int, means: np.ndarray) -> FitRecords:
        """With each group's mean of the target, less any offset."""
        return replace(
            records, columns=records.columns | {"mean": means}, keys=self.keys, key_columns=columns
        )


def group_means(squares: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """As `evaluate` names it: the error of predicting each row by its group's mean."""
    return {"group_means": {"rmse": float(np.sqrt(squares.sum() / weights.sum()))}}


def refuse_too_many(groups: int, cells_each: int, memory: Memory) -> None:
    remedy = "Use fewer groups, or choose --features."
    limits.refuse_above(limits.GROUP_CELLS, groups * cells_each, "group statistics", remedy)
    if groups > 1:
        memory.require(groups * cells_each * _BYTES_A_CELL, f"{groups:,} or more groups", remedy)


def groups_in(block: Labelled, by: tuple[str, ...]) -> tuple[pa.Array, Groups]:
    """The block's keys and groups. With no columns to group by, it is one group."""
    if not by:
        return pa.array([""], pa.large_string()), Groups.whole(block.counts.used)
    keys = to_keys(block.rows.table, by)
    return keys.names, Groups(keys.totals()[None], keys.codes.astype(np.intp))

"""Statistics for each group of rows. Every array has the groups along its last axis."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore import limits
from lrcore.columns.levels import to_keys
from lrcore.fit.records import FitRecords
from lrcore.profile.labelled import Labelled
from lrcore.profile.moments import Groups

State = TypeVar("State")


def _each_array(function: Callable[..., np.ndarray], *states: Any) -> Any:
    first = states[0]
    if isinstance(first, np.ndarray):
        return function(*states)
    return type(first)(
        *(_each_array(function, *(vars(state)[name] for state in states)) for name in vars(first))
    )


def _cells(state: Any) -> int:
    return state.size if isinstance(state, np.ndarray) else sum(map(_cells, vars(state).values()))


def select(state: State, groups: np.ndarray | slice) -> State:
    if isinstance(groups, slice):
        return _each_array(lambda values: values[..., groups], state)
    return _each_array(lambda values: values.take(groups, axis=-1), state)


def _side_by_side(*arrays: np.ndarray) -> np.ndarray:
    shape = np.broadcast_shapes(*(values.shape[:-1] for values in arrays))
    return np.concatenate([np.broadcast_to(values, (*shape, values.shape[-1])) for values in arrays], axis=-1)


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

    def __add__(self, other: "Grouped[State]") -> "Grouped[State]":
        places = pc.index_in(other.keys, self.keys).fill_null(-1).to_numpy()
        shared, new = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        untouched = np.ones(len(self.keys), bool)
        untouched[places[shared]] = False
        alone = np.flatnonzero(untouched)
        ours: Any = select(self.state, places[shared])
        parts = ours + select(other.state, shared), select(self.state, alone), select(other.state, new)
        keys = pa.concat_arrays([other.keys.take(shared), self.keys.take(alone), other.keys.take(new)])
        state = _each_array(_side_by_side, *parts)
        refuse_too_many(_cells(state))
        return Grouped(keys, state)

    def keyed(self, records: FitRecords, columns: int) -> FitRecords:
        return replace(records, keys=self.keys, key_columns=columns)


def refuse_too_many(cells: int) -> None:
    limits.refuse_above(
        limits.GROUP_CELLS, cells, "group statistics", "Use fewer groups, or choose --features."
    )


def groups_in(block: Labelled, by: tuple[str, ...]) -> tuple[pa.Array, Groups]:
    """The block's keys and groups. With no columns to group by, it is one group."""
    if not by:
        return pa.array([""], pa.large_string()), Groups.whole(block.counts.used)
    keys = to_keys(block.rows.table, by)
    return keys.names, Groups(keys.totals(), keys.codes.astype(np.intp))

"""Statistics for each group of rows. Every array has the groups along its last axis."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore import limits
from lrcore.columns.levels import KEY_SEPARATOR, to_keys
from lrcore.profile.labelled import Labelled
from lrcore.profile.moments import Runs
from lrcore.seam import Rows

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

    def sorted(self) -> "Grouped[State]":
        order = pc.sort_indices(self.keys).to_numpy().astype(np.intp)
        return Grouped(self.keys.take(order), select(self.state, order))

    def keyed(self, records: list[dict[str, Any]], columns: int) -> list[dict[str, Any]]:
        """Each group's record, with its level in each of the columns."""
        pairs = zip(self.keys.to_pylist(), records, strict=True)
        return [{"key": key.split(KEY_SEPARATOR, columns - 1)} | record for key, record in pairs]


def refuse_too_many(cells: int) -> None:
    limits.refuse_above(
        limits.GROUP_CELLS, cells, "group statistics", "Use fewer groups, or choose --features."
    )


def in_group_order(block: Labelled, by: tuple[str, ...]) -> tuple[Labelled, pa.Array, Runs]:
    """The block with each group's rows together. With no columns to group by, it is one group."""
    rows = block.counts.used
    if not by:
        return block, pa.array([""], pa.large_string()), Runs.whole(rows)
    keys = to_keys(block.rows.table, by)
    order, sizes = np.argsort(keys.codes, kind="stable"), keys.totals()
    target, weights, offsets = (
        None if part is None else part[order] for part in (block.target, block.weights, block.offsets)
    )
    # Rows no longer lie file by file, so an error can only name all of the block's files.
    origins = ((" or ".join(name for name, _ in block.rows.origins[:3]), rows),) if block.rows.origins else ()
    moved = Rows(block.rows.table.take(order), block.rows.key, origins)
    ordered = Labelled(moved, target, weights, offsets, block.counts, block.kept)
    return ordered, keys.names, Runs(np.cumsum(sizes) - sizes, rows)

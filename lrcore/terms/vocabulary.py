"""Finding names among those that training kept."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.levels import MISSING, positions

_PYTHON_COST = 16  # of a look-up in a dictionary, against hashing one name in Arrow


class Vocabulary(Mapping[str, int]):
    def __init__(self, names: Sequence[str], places: Sequence[int] | None = None) -> None:
        """By default, a name's place is its position."""
        self._names, self._places = names, places
        self.has_missing = MISSING in names
        self._last: tuple[pa.Array, np.ndarray] | None = None  # blocks in a row often share a dictionary

    def __getitem__(self, name: str) -> int:
        return self._index[name] if self._places is None else self._places[self._index[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self._names, range(len(self._names)), strict=True))

    @cached_property
    def _array(self) -> pa.Array:
        return pa.array(self._names, pa.large_string())

    def find(self, names: pa.Array) -> np.ndarray:
        """Each name's position, or -1."""
        # Arrow hashes the whole vocabulary on every call, which only many names repay.
        if len(names) * _PYTHON_COST < len(self._names) + 1000:
            return positions(names, self._index)
        last = self._last
        if not (last and last[0].equals(names)):
            self._last = last = names, pc.index_in(names, self._array).fill_null(-1).to_numpy()
        return last[1].copy()

    @cached_property
    def _place_array(self) -> np.ndarray:
        return np.array(range(len(self)) if self._places is None else self._places, np.int32)

    def places_of(self, names: pa.Array, otherwise: int) -> np.ndarray:
        found = self.find(names)
        return (
            np.where(found < 0, np.int32(otherwise), self._place_array[found])
            if len(self)
            else found * 0 + otherwise
        )

"""Finding names among those that training kept."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.levels import MISSING, positions

_PYTHON_COST = 16  # of a look-up in a dictionary, against hashing one name in Arrow


class Vocabulary:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.has_missing = MISSING in names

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
        return pc.index_in(names, self._array).fill_null(-1).to_numpy().copy()

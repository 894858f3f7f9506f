"""A block of rows as terms read it: each column parsed once, by its kind."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from lrcore.columns.cells import Cells
from lrcore.columns.column import DATETIME, Column, Gap
from lrcore.columns.derived import Derived

_TILE_CELLS = 1 << 19


class Block(Protocol):
    @property
    def rows(self) -> int: ...

    def numbers(self, column: Column) -> np.ndarray:
        """A dense column: (width, rows) in float64, NaN where missing. It may be read-only."""

    def parsed(self, column: Column) -> Any:
        """Any other column, as `Column.parse` gives it."""


class TableBlock:
    def __init__(self, table: pa.Table) -> None:
        self.table, self.rows = table, table.num_rows
        self._known: dict[str, np.ndarray] = {}
        self._parsed: dict[str, Any] = {}  # a column may be read in both ways

    def numbers(self, column: Column) -> np.ndarray:
        if column.name not in self._known:
            self._known[column.name] = (
                column.made_from(self.numbers) if isinstance(column, Derived) else column.numbers(self.table)
            )
        return self._known[column.name]

    def parsed(self, column: Column) -> Any:
        if column.name not in self._parsed:
            self._parsed[column.name] = column.parse(Cells.of(self.table, column.name))
        return self._parsed[column.name]


class TimesOnce(TableBlock):
    """Holds only its times, which are dear to parse and are asked for again."""

    def numbers(self, column: Column) -> np.ndarray:
        if isinstance(column, Gap):
            return column.days(*map(self.numbers, column.between))
        return super().numbers(column) if column.kind == DATETIME else column.numbers(self.table)


def tiles(source: pa.Table | Block, columns: Sequence[Column]) -> Iterator[tuple[slice, np.ndarray]]:
    """The columns' numbers, a few at a time, so that work on them stays in the processor's cache.

    Each tile is (positions, rows). The caller may overwrite it, and must not keep it.
    """
    is_table = isinstance(source, pa.Table)
    rows = source.num_rows if isinstance(source, pa.Table) else source.rows
    height = max(1, _TILE_CELLS // max(rows, 1))
    tile = np.empty((min(height, sum(column.width for column in columns)), rows))
    start = used = 0
    for column in columns:
        numbers = column.numbers(source) if is_table else source.numbers(column)
        while len(numbers):
            taken = min(len(numbers), len(tile) - used)
            tile[used : used + taken], numbers = numbers[:taken], numbers[taken:]
            used += taken
            if used == len(tile):
                yield slice(start, start + used), tile
                start, used = start + used, 0
    if used:
        yield slice(start, start + used), tile[:used]

"""An input column with its kind, and the reading of those kinds that give plain numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lrcore.columns.cells import Cells
from lrcore.columns.dates import to_milliseconds
from lrcore.columns.layout import transposed
from lrcore.columns.numbers import to_booleans, to_numbers

NUMERIC, BOOLEAN, DATETIME, VECTOR = DENSE_KINDS = "numeric", "boolean", "datetime", "vector"
CATEGORICAL, TEXT, SPARSE = "categorical", "text", "sparse"

_TILE_CELLS = 1 << 19


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = NUMERIC
    date_format: str | None = None
    width: int = 1  # of a dense vector
    zone: str | None = None  # of the times in training: NO_ZONE, a Spark session's, or None for UTC

    @property
    def is_dense(self) -> bool:
        return self.kind in DENSE_KINDS

    def terms(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(self.width)] if self.kind == VECTOR else [self.name]

    def numbers(self, table: pa.Table) -> np.ndarray:
        """(width, rows) in float64, NaN where missing. It may be a read-only view."""
        cells = Cells.of(table, self.name)
        if self.kind == VECTOR:
            from lrcore.columns.vectors import to_dense

            return transposed(to_dense(cells, self.width))
        if self.kind == DATETIME:
            return to_milliseconds(cells, self.date_format, self.zone)[None]
        return (to_booleans if self.kind == BOOLEAN else to_numbers)(cells)[None]


def tiles(table: pa.Table, columns: Sequence[Column]) -> Iterator[tuple[slice, np.ndarray]]:
    """The columns' numbers, a few terms at a time, so that work on them stays in the processor's cache.

    Each tile is (terms, rows). The caller may overwrite it, and must not keep it.
    """
    height = max(1, _TILE_CELLS // max(table.num_rows, 1))
    tile = np.empty((min(height, sum(column.width for column in columns)), table.num_rows))
    start = used = 0
    for column in columns:
        numbers = column.numbers(table)
        while len(numbers):
            taken = min(len(numbers), len(tile) - used)
            tile[used : used + taken], numbers = numbers[:taken], numbers[taken:]
            used += taken
            if used == len(tile):
                yield slice(start, start + used), tile
                start, used = start + used, 0
    if used:
        yield slice(start, start + used), tile[:used]

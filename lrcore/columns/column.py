"""An input column with its kind, and the reading of each kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore import limits
from lrcore.columns.cells import Cells
from lrcore.columns.dates import to_milliseconds
from lrcore.columns.layout import transposed
from lrcore.columns.levels import to_levels
from lrcore.columns.numbers import to_booleans, to_numbers
from lrcore.errors import DataError

NUMERIC, BOOLEAN, DATETIME, VECTOR = DENSE_KINDS = "numeric", "boolean", "datetime", "vector"
CATEGORICAL, TEXT, SPARSE = "categorical", "text", "sparse"

DAY = 86_400_000  # in milliseconds, which times are counted in
LONGEST_DURATION = 1000 * DAY  # times nearer to 1970 than this are durations, or times of day


@dataclass(frozen=True)
class Column:
    name: str
    kind: str = NUMERIC
    date_format: str | None = None
    width: int = 1  # of a dense vector
    zone: str | None = None  # of the times in training: NO_ZONE, a Spark session's, or None for UTC
    unit: str | None = None  # that may follow a number written as text, as in 9.8 GB

    @property
    def is_dense(self) -> bool:
        return self.kind in DENSE_KINDS

    @property
    def is_scalar(self) -> bool:
        """Whether it gives one number a row."""
        return self.is_dense and self.kind != VECTOR

    @property
    def sources(self) -> tuple["Column", ...]:
        """The columns of the table that it is read from."""
        return (self,)

    def names(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(self.width)] if self.kind == VECTOR else [self.name]

    def numbers(self, table: pa.Table) -> np.ndarray:
        """(width, rows) in float64, NaN where missing. It may be a read-only view."""
        cells = Cells.of(table, self.name)
        if self.kind == VECTOR:
            from lrcore.columns.vectors import to_dense

            return transposed(to_dense(cells, self.width))
        if self.kind == DATETIME:
            return to_milliseconds(cells, self.date_format, self.zone)[None]
        return (to_booleans(cells) if self.kind == BOOLEAN else to_numbers(cells, self.unit))[None]

    def parse(self, cells: Cells) -> Any:
        """For a column that is not dense. It needs nothing from training, so the first pass can cache it."""
        if self.kind == CATEGORICAL:
            return to_levels(cells)
        if self.kind == TEXT:
            from lrcore.columns.words import to_words

            return to_words(cells)
        if self.kind == SPARSE:
            from lrcore.columns.vectors import to_sparse

            return to_sparse(cells)
        # For Mahout's hashing, which needs the exact spelling. Like Mahout, it trims a text file's cells.
        if cells.array.type.num_fields:
            raise DataError(f"Column {cells.name!r} should hold words, but its type is {cells.array.type}.")
        texts = cells.texts().fill_null("")
        return pc.ascii_trim_whitespace(texts) if cells.decimal else texts

    def to_json(self) -> dict[str, Any]:
        usual = vars(Column("", ""))
        return {name: value for name, value in vars(self).items() if name == "name" or value != usual[name]}

    @classmethod
    def from_json(cls, entry: dict[str, Any], kind: str | None = None) -> "Column":
        if "between" in entry:
            return Gap.of(*(Column.from_json(end, DATETIME) for end in entry["between"]))
        column = cls(**entry)
        given = [text for text in (column.date_format, column.zone, column.unit) if text is not None]
        is_text = all(isinstance(text, str) for text in (column.name, column.kind, *given))
        if not is_text or kind not in (None, column.kind):
            raise ValueError("a column's name or kind is not as written")
        widest = limits.FEATURES if column.kind == VECTOR else 1
        if type(column.width) is not int or not 0 < column.width <= widest:
            raise ValueError("a column has the wrong width")
        return column


@dataclass(frozen=True)
class Gap(Column):
    """The days from one time to another. It holds on later rows, where the times' own trends do not."""

    between: tuple[Column, ...] = ()

    @classmethod
    def of(cls, start: Column, end: Column) -> "Gap":
        return cls(f"days({start.name} to {end.name})", between=(start, end))

    @property
    def sources(self) -> tuple[Column, ...]:
        return self.between

    def numbers(self, table: pa.Table) -> np.ndarray:
        return self.days(*(column.numbers(table) for column in self.between))

    @staticmethod
    def days(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return (end - start) / DAY

    def to_json(self) -> dict[str, Any]:
        return {"between": [column.to_json() for column in self.between]}


def spans_of(columns: Sequence[Column]) -> list[slice]:
    """Where each dense column's positions lie, when they are side by side."""
    ends = list(accumulate(column.width for column in columns))
    return list(map(slice, [0, *ends], ends))

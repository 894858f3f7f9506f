"""What every format provides for one file."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import pyarrow as pa

from lrcore import dataset, limits
from lrcore.errors import DataError
from lrspark.sources.file import File
from lrspark.sources.skipped import Skipped

if TYPE_CHECKING:
    from lrspark.sources.where.condition import Condition

BLOCK_BYTES = 136 << 20  # long texts make a block shorter
WEIGHT = "(weight)"
WEIGHT_KEY = b"lrspark.weight"  # schema metadata that names the column of a file's own row weights


class QuotesInDoubt(DataError):
    """Some rows do not fit the quoting that was assumed. A survey of the whole file can settle it."""


@dataclass(frozen=True)
class Piece:
    """A stretch of one file: row groups in Parquet, bytes in text."""

    start: int
    stop: int | None  # None runs to the end
    size: int


@dataclass(frozen=True)
class Part:
    """A file whose columns are known."""

    file: File
    schema: pa.Schema

    sparse: ClassVar[bool] = False  # whether a column that the file never mentions is simply null
    skips_lines: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[object, ...]:
        """Cheap to compare, and equal only for files with the same columns."""
        return (id(self.schema), self.sparse, *(key for key, _ in self.file.partition))

    def narrowed(self, where: "Condition", fields: Mapping[str, pa.Field]) -> "Part":
        """Less the stretches that have no row to keep. `fields` are the table's, under this file's names."""
        return self

    def parsing(self, numbers: frozenset[str]) -> "Part":
        """The same rows, but these untyped columns may come as doubles."""
        return self

    def cut(self, size: int) -> list[Piece]:
        raise NotImplementedError

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table | Skipped]:
        """Tables that hold at least the named columns. `rows` is the length that would suit the caller."""
        raise NotImplementedError


def untyped(name: str, decimal: str = ".") -> pa.Field:
    return pa.field(name, pa.string(), metadata={dataset.UNTYPED: decimal.encode()})


def has_decimal_commas(schema: pa.Schema) -> bool:
    return any((field.metadata or {}).get(dataset.UNTYPED) == b"," for field in schema)


def refuse_too_wide(count: int, where: str) -> None:
    limits.refuse_above(
        limits.COLUMNS, count, f"columns in {where}", "Put the features in one array column, or use LIBSVM."
    )


def check_names(names: Sequence[str], where: str, advice: str = "") -> None:
    refuse_too_wide(len(names), where)
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise DataError(f"{where} has {count} columns named {name!r}. Give each column its own name.{advice}")

"""The layout of scored files. `encode` may run on any thread; a `writer` appends its results in order."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from lrcore.errors import UsageError
from lrcore.seam import UNTYPED
from lrspark.output import delimited

_GROUP_BYTES = 64 << 20
_GROUP_ROWS = 1 << 19
_GZIP_WINDOW = 31


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


@dataclass(frozen=True)
class Delimited:
    schema: pa.Schema
    extension: str

    def __post_init__(self) -> None:
        for field in self.schema:
            kind = _plain(field.type)
            if kind.num_fields or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
                raise UsageError(
                    f"Column {field.name!r} is {field.type}, which a {self.extension} file cannot hold. "
                    "Write Parquet, or name the other columns in --keep."
                )

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Input cells keep their spelling and a file can have only one decimal mark, so the scores follow."""
        return any((field.metadata or {}).get(UNTYPED) == b"," for field in self.schema)

    @property
    def separator(self) -> str:
        if self.extension.startswith(".tsv"):
            return "\t"
        return ";" if self.has_decimal_commas else ","

    @property
    def is_compressed(self) -> bool:
        return self.extension.endswith(".gz")

    def _finished(self, text: pa.Buffer) -> pa.Buffer | bytes:
        # A gzip file may be a series of members, so each block is compressed on its own.
        return zlib.compress(text, 1, _GZIP_WINDOW) if self.is_compressed else text

    def lines(self, table: pa.Table) -> pa.Buffer:
        spelt = delimited.with_decimal_commas(table) if self.has_decimal_commas else table
        return delimited.lines(spelt, self.separator)

    def encode(self, table: pa.Table) -> pa.Buffer | bytes:
        return self._finished(self.lines(table))

    @contextmanager
    def writer(self, sink: pa.NativeFile) -> Iterator[Callable[[pa.Buffer | bytes], object]]:
        sink.write(self._finished(delimited.header(self.schema.names, self.separator)))
        yield sink.write


@dataclass(frozen=True)
class Parquet:
    schema: pa.Schema
    extension: str = ".parquet"

    def encode(self, table: pa.Table) -> pa.Table:
        return table if table.schema.equals(self.schema) else table.cast(self.schema)

    @contextmanager
    def writer(self, sink: pa.NativeFile) -> Iterator[Callable[[pa.Table], object]]:
        import pyarrow.parquet as pq

        # Ids and scores rarely repeat, and trying a dictionary on them is most of the cost of writing.
        repeating = [
            field.name
            for field in self.schema
            if not pa.types.is_primitive(field.type) or field.type.bit_width < 32
        ]
        group: list[pa.Table] = []
        filled = 0.0

        def flush() -> None:
            nonlocal filled
            if group:
                file.write_table(pa.concat_tables(group))
            group.clear()
            filled = 0.0

        def append(table: pa.Table) -> None:
            nonlocal filled
            group.append(table)
            filled += max(table.nbytes / _GROUP_BYTES, table.num_rows / _GROUP_ROWS)
            if filled >= 1:
                flush()

        with pq.ParquetWriter(sink, self.schema, use_dictionary=repeating) as file:
            yield append
            flush()


Format = Delimited | Parquet


def format_for(output: str, schema: pa.Schema) -> Format:
    found = re.search(r"\.[ct]sv(\.gz)?$", output.rstrip("/").lower())
    return Delimited(schema, found[0]) if found else Parquet(schema)

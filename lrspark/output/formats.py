"""The layout of scored files. `encode` may run on any thread; a `writer` appends its results in order."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from lrcore.errors import UsageError
from lrspark.output import delimited
from lrspark.sources.formats import NOT_PARQUET
from lrspark.sources.parquet_times import GREGORIAN_FOOTER
from lrspark.sources.part import has_decimal_commas
from lrspark.sources.spark_types import footer_entry, record_of, without_record

_GROUP_BYTES = 64 << 20
_GROUP_ROWS = 1 << 19
_GZIP_WINDOW = 16 + zlib.MAX_WBITS  # the 16 asks for gzip's header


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
        return has_decimal_commas(self.schema)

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

    @cached_property
    def _spelt_months(self) -> list[int]:
        """The year-month intervals that came from a DataFrame, which hands them over as text."""
        return [
            place
            for place, field in enumerate(self.schema)
            if field.type == pa.string() and str((record_of(field) or {}).get("type")).startswith("interval")
        ]

    @cached_property
    def stored(self) -> pa.Schema:
        """With the footer from which Spark reads each column back as it was."""
        fields = [without_record(field) for field in self.schema]
        for place in self._spelt_months:
            fields[place] = fields[place].with_type(pa.int32())
        has_days = any(re.search(r"date32|timestamp", str(field.type)) for field in fields)
        return pa.schema(fields, footer_entry(self.schema) | (GREGORIAN_FOOTER if has_days else {}) or None)

    def encode(self, table: pa.Table) -> pa.Table:
        for place in self._spelt_months:
            table = table.set_column(place, self.stored.field(place), _months(table.column(place)))
        return table if table.schema.equals(self.stored) else table.cast(self.stored)

    @contextmanager
    def writer(self, sink: pa.NativeFile) -> Iterator[Callable[[pa.Table], object]]:
        import pyarrow.parquet as pq

        # Ids and scores rarely repeat, and trying a dictionary on them is most of the cost of writing.
        repeating = [
            field.name
            for field in self.stored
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

        with pq.ParquetWriter(sink, self.stored, use_dictionary=repeating) as file:
            yield append
            flush()


def _months(spelt: pa.ChunkedArray) -> pa.ChunkedArray:
    """From INTERVAL '-1-2' YEAR TO MONTH, INTERVAL '1' YEAR or INTERVAL '14' MONTH."""
    parts = pc.extract_regex(spelt, r"'(?P<sign>-?)(?P<first>\d+)-?(?P<rest>\d*)' (?P<unit>\w+)")
    sign, first, rest, unit = parts.flatten()
    first, rest = (pc.utf8_lpad(digits, 1, "0").cast(pa.int64()) for digits in (first, rest))
    months = pc.add(pc.multiply(first, pc.if_else(pc.equal(unit, "YEAR"), 12, 1)), rest)
    return pc.if_else(pc.equal(sign, "-"), pc.negate(months), months).cast(pa.int32())


Format = Delimited | Parquet


def format_for(output: str, schema: pa.Schema) -> Format:
    name = output.rstrip("/").rpartition("/")[2].lower()
    if found := re.search(r"\.[ct]sv(\.gz)?$", name):
        return Delimited(schema, found[0])
    if "." in name and name.rpartition(".")[2] in NOT_PARQUET:
        raise UsageError(
            f"{output} names a format that scores are not written in. "
            "End the name in .parquet, .csv, .tsv, .csv.gz or .tsv.gz."
        )
    return Parquet(schema)

"""Parquet files, cut at row groups."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from lrcore.errors import DataError
from lrspark.sources.file import File, first_line
from lrspark.sources.options import ReadOptions
from lrspark.sources.parquet_times import Calendar, as_instants
from lrspark.sources.part import BLOCK_BYTES, Part, Piece
from lrspark.sources.spark_types import SCHEMA_KEY, with_records

_FETCH_WHOLE_BYTES = 128 << 20
_SMALL_FILE_BYTES = 1 << 20
_INT96_UNIT = "us"  # what Spark wrote; nanoseconds would wrap dates such as 9999-12-31


@dataclass(frozen=True)
class _Layout:
    """Worked out once for files with the same columns, since it costs as much as reading a small one."""

    stored: pa.Schema
    leaves: dict[str, list[int]]  # Parquet's own columns, of which a nested one has several
    strings: frozenset[str]
    varying: frozenset[str]  # in the size of their cells
    times: tuple[int, ...]  # the leaves of columns that hold a timestamp
    int96: frozenset[int]
    spark_schema: bytes | None

    @classmethod
    def of(cls, reader: pq.ParquetReader) -> "_Layout":
        stored, footer = reader.schema_arrow.remove_metadata(), reader.metadata
        leaves: dict[str, list[int]] = {}
        for number, path in enumerate(reader.column_paths):
            leaves.setdefault(path[0], []).append(number)
        strings = frozenset(field.name for field in stored if field.type in (pa.string(), pa.large_string()))
        varying = strings | {field.name for field in stored if field.type.num_fields}
        times = tuple(leaf for each in stored if "timestamp" in str(each.type) for leaf in leaves[each.name])
        spark_schema = (footer.metadata or {}).get(SCHEMA_KEY)
        return cls(stored, leaves, strings, varying, times, _int96(footer, times), spark_schema)

    def fits(self, stored: pa.Schema, footer: pq.FileMetaData) -> bool:
        return (
            stored.equals(self.stored)
            and (footer.metadata or {}).get(SCHEMA_KEY) == self.spark_schema
            and _int96(footer, self.times) == self.int96
        )

    def meant(self, field: pa.Field) -> pa.Field:
        if self.int96.isdisjoint(leaves := self.leaves.get(field.name, ())):
            return field
        return field.with_type(as_instants(field.type, iter(leaves), self.int96))


def _int96(footer: pq.FileMetaData, leaves: Sequence[int]) -> frozenset[int]:
    return frozenset(leaf for leaf in leaves if footer.schema.column(leaf).physical_type == "INT96")


@dataclass(frozen=True)
class ParquetPart(Part):
    layout: _Layout
    group_sizes: tuple[int, ...]
    calendar: Calendar | None

    def cut(self, size: int) -> list[Piece]:
        pieces, start, total = [], 0, 0
        for stop, group_size in enumerate(self.group_sizes, 1):
            total += group_size
            if total >= size or stop == len(self.group_sizes):
                pieces.append(Piece(start, stop, total))
                start, total = stop, 0
        return pieces

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table]:
        groups = list(range(len(self.group_sizes))[piece.start : piece.stop])
        layout = self.layout
        leaves = [leaf for name in columns for leaf in layout.leaves[name]]
        # Buffered reads are as fast as any on a disk, and hold a page of each column, not a row group.
        # Object stores want few, large requests.
        fetch_whole = self.file.is_remote and piece.size <= _FETCH_WHOLE_BYTES
        buffer = min(4 << 20, BLOCK_BYTES // len(columns)) if self.file.is_remote else 1 << 14
        is_small = self.file.size <= _SMALL_FILE_BYTES
        with self.file.open() as source:
            reader = pq.ParquetReader()
            reader.open(
                pa.BufferReader(source.read_buffer()) if is_small else source,
                read_dictionary=list(layout.strings.intersection(levels)),
                pre_buffer=fetch_whole and not is_small,
                buffer_size=0 if fetch_whole or is_small else buffer,
                coerce_int96_timestamp_unit=_INT96_UNIT,
            )
            if not layout.varying.isdisjoint(columns):
                rows = min(rows, _rows_that_fit(reader.metadata.row_group(groups[0]), leaves))
            for batch in reader.iter_batches(rows, groups, leaves, use_threads=False):
                yield pa.Table.from_batches([self._in_gregorian(batch)])

    def _in_gregorian(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if self.calendar is None:
            return batch
        arrays = [
            self.calendar.gregorian(array, iter(self.layout.leaves[name]), self.layout.int96)
            for name, array in zip(batch.schema.names, batch.columns, strict=True)
        ]
        return pa.record_batch(arrays, schema=batch.schema)


def _rows_that_fit(group: pq.RowGroupMetaData, leaves: list[int]) -> int:
    size = sum(
        max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in map(group.column, leaves)
    )
    return max(16, BLOCK_BYTES * group.num_rows // (size + 1))


def describe(file: File, options: ReadOptions, like: Part | None) -> Part:
    with file.open() as source:
        reader = pq.ParquetReader()  # ParquetFile would also index every column's path
        try:
            reader.open(source, coerce_int96_timestamp_unit=_INT96_UNIT)
        except pa.ArrowNotImplementedError as error:
            raise DataError(
                f"{file.name} has a column that Arrow cannot read: {first_line(error)}. Cast it to a common "
                "type, such as Int64 for Polars' Int128, and save the file again."
            ) from error
        stored, footer = reader.schema_arrow, reader.metadata
    entries = footer.metadata or {}
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    # Encoded columns can be tiny on disk, yet every row costs time.
    sizes = tuple(max(group.total_byte_size, group.num_rows * len(stored)) for group in groups)
    if isinstance(like, ParquetPart) and like.layout.fits(stored, footer):
        return ParquetPart(file, like.schema, like.layout, sizes, Calendar.of(entries))
    layout = _Layout.of(reader)
    # pandas' row labels are not a column.
    fields = [layout.meant(field) for field in stored if not field.name.startswith("__index_level_")]
    return ParquetPart(file, pa.schema(with_records(fields, entries)), layout, sizes, Calendar.of(entries))

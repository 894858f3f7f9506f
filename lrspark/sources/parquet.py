"""Parquet files, cut at row groups."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.parquet as pq

from lrcore.columns.names import folded
from lrcore.dataset import UNTYPED
from lrspark.sources.columnar import unknown_type, without_row_labels
from lrspark.sources.file import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.parquet_times import Calendar, as_instants
from lrspark.sources.part import BLOCK_BYTES, Part, Piece
from lrspark.sources.spark_types import SCHEMA_KEY, with_records
from lrspark.sources.where.comparing import kind_of_type
from lrspark.sources.where.condition import Condition, Groups, Range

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
    group_rows: tuple[int, ...]
    calendar: Calendar | None
    ranges: Mapping[str, Range] = field(default_factory=dict)  # of the columns that a condition names
    left_out: frozenset[int] = frozenset()  # row groups

    def narrowed(self, where: Condition, fields: Mapping[str, pa.Field]) -> "ParquetPart":
        # Where files differ in type, the table may order a column otherwise than this file does.
        ranges = {
            fields[name].name: span
            for name, span in self.ranges.items()
            if name in fields
            and UNTYPED not in (fields[name].metadata or ())
            and kind_of_type(fields[name].type) == kind_of_type(span.low.type)
        }
        may_hold = where.may_hold(Groups(len(self.group_rows), ranges=ranges)) if ranges else ()
        left_out = frozenset(group for group, may in enumerate(may_hold) if not may)
        return replace(self, ranges={}, left_out=left_out)

    def cut(self, size: int) -> list[Piece]:
        pieces, start, total = [], 0, 0
        for stop, group_size in enumerate(self.group_sizes, 1):
            if stop - 1 in self.left_out:
                start = stop
                continue
            total += group_size
            if total >= size or stop == len(self.group_sizes) or stop in self.left_out:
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
            rows = max(1, min(rows, sum(self.group_rows[piece.start : piece.stop])))  # Arrow reserves so many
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


def _range(groups: list[pq.RowGroupMetaData], leaf: int, kind: pa.DataType) -> Range:
    known = [group.column(leaf).statistics for group in groups]
    nulls = [each.null_count if each is not None and each.has_null_count else None for each in known]
    bounded = [each if each is not None and each.has_min_max else None for each in known]
    try:
        low, high = (
            pa.array([None if each is None else getattr(each, end) for each in bounded], kind)
            for end in ("min", "max")
        )
    except (ValueError, TypeError, OverflowError, NotImplementedError):
        # Such as a year that Python lacks, text cut mid-letter, or a short decimal in PyArrow 14.
        low = high = pa.nulls(len(groups), kind)
    rows = [group.num_rows for group in groups]
    return Range(low, high, pa.array(nulls, pa.int64()), pa.array(rows, pa.int64()))


def _ranges(part: ParquetPart, groups: list[pq.RowGroupMetaData], names: list[str]) -> dict[str, Range]:
    wanted, ranges = set(map(folded, names)), {}
    for name in (name for name in part.layout.leaves if folded(name) in wanted):
        kind = part.layout.stored.field(name).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        is_rebased = part.calendar is not None and pa.types.is_temporal(kind)
        if kind_of_type(kind) and not is_rebased and kind != pa.float16():
            plain = pa.string() if kind_of_type(kind) == kind_of_type(pa.string()) else kind
            ranges[name] = _range(groups, part.layout.leaves[name][0], plain)
    return ranges


def describe(file: File, options: ReadOptions, like: Part | None) -> ParquetPart:
    with file.open() as source:
        reader = pq.ParquetReader()  # ParquetFile would also index every column's path
        try:
            reader.open(source, coerce_int96_timestamp_unit=_INT96_UNIT)
        except pa.ArrowNotImplementedError as error:
            raise unknown_type(file, error) from error
        stored, footer = reader.schema_arrow, reader.metadata
    entries = footer.metadata or {}
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    # Encoded columns can be tiny on disk, yet every row costs time.
    sizes = tuple(max(group.total_byte_size, group.num_rows * len(stored)) for group in groups)
    if isinstance(like, ParquetPart) and like.layout.fits(stored, footer):
        schema, layout = like.schema, like.layout
    else:
        layout = _Layout.of(reader)
        fields = list(map(layout.meant, without_row_labels(stored)))
        schema = pa.schema(with_records(fields, entries))
    rows = tuple(group.num_rows for group in groups)
    part = ParquetPart(file, schema, layout, sizes, rows, Calendar.of(entries))
    return replace(part, ranges=_ranges(part, groups, options.where.columns)) if options.where else part

"""Parquet files, cut at row groups."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from lrspark.sources.discover import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import BLOCK_BYTES, Part, Piece

_FETCH_WHOLE_BYTES = 128 << 20
_INT96_UNIT = "us"  # what Spark wrote; nanoseconds would wrap dates such as 9999-12-31


@dataclass(frozen=True)
class ParquetPart(Part):
    group_sizes: tuple[int, ...]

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
        strings = {
            name for name in columns if self.schema.field(name).type in (pa.string(), pa.large_string())
        }
        # Buffered reads are as fast as any on a disk, and hold a page of each column, not a row group.
        # Object stores want few, large requests.
        fetch_whole = self.file.is_remote and piece.size <= _FETCH_WHOLE_BYTES
        buffer = min(4 << 20, BLOCK_BYTES // len(columns)) if self.file.is_remote else 1 << 14
        with self.file.open() as source:
            reader = pq.ParquetFile(
                source,
                read_dictionary=[name for name in strings if name in levels],
                pre_buffer=fetch_whole,
                buffer_size=0 if fetch_whole else buffer,
                coerce_int96_timestamp_unit=_INT96_UNIT,
            )
            if strings or any(self.schema.field(name).type.num_fields for name in columns):
                rows = min(rows, _rows_that_fit(reader.metadata.row_group(groups[0]), set(columns)))
            for batch in reader.iter_batches(rows, groups, columns, use_threads=False):
                yield pa.Table.from_batches([batch])


def _rows_that_fit(group: pq.RowGroupMetaData, columns: set[str]) -> int:
    size = 1
    for chunk in map(group.column, range(group.num_columns)):
        if chunk.path_in_schema in columns or chunk.path_in_schema.partition(".")[0] in columns:
            size += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
    return max(16, BLOCK_BYTES * group.num_rows // size)


def describe(file: File, options: ReadOptions, like: Part | None) -> Part:
    with file.open() as source:
        reader = pq.ParquetReader()  # ParquetFile would also index every column's path
        reader.open(source, coerce_int96_timestamp_unit=_INT96_UNIT)
        schema, footer = reader.schema_arrow, reader.metadata
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    # Encoded columns can be tiny on disk, yet every row costs time.
    sizes = tuple(max(group.total_byte_size, group.num_rows * len(schema)) for group in groups)
    if "__index_level_0__" in schema.names:  # pandas' row labels are not a column
        schema = pa.schema([field for field in schema if not field.name.startswith("__index_level_")])
    return ParquetPart(file, schema.remove_metadata(), sizes)

"""Feather, which is Arrow's IPC file, cut at record batches. A stream has no index, so it is one piece."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from lrcore.errors import DataError
from lrspark.sources.columnar import ColumnarPart, members_of, unknown_type, with_members, without_row_labels
from lrspark.sources.file import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import Part, Piece
from lrspark.sources.signatures import ARROW_STREAM

_VIEWED = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


@dataclass(frozen=True)
class FeatherPart(ColumnarPart):
    stored: tuple[str, ...]
    is_stream: bool

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table]:
        wanted, schema = set(columns), pa.schema(map(self.schema.field, columns))
        places = [place for place, name in enumerate(self.stored) if name in wanted]
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=places)
        with self.file.open() as source:
            if self.is_stream:
                batches = pa.ipc.open_stream(source, options=options)
            else:
                reader = pa.ipc.open_file(source, options=options)
                batches = map(reader.get_batch, range(self.units)[piece.start : piece.stop])
            for batch in batches:
                batch.validate(full=True)  # Arrow trusts the offsets, and damaged ones would crash it
                table = pa.Table.from_batches([batch]).select(list(columns))
                yield table if table.schema.equals(schema) else table.cast(schema)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars writes strings as views, which many of Arrow's functions do not take."""
    if pa.types.is_dictionary(kind):
        values = _without_views(kind.value_type)
        return kind if values == kind.value_type else pa.dictionary(pa.int32(), values, kind.ordered)
    if kind.num_fields:
        return with_members(kind, [each.with_type(_without_views(each.type)) for each in members_of(kind)])
    return _VIEWED.get(str(kind), kind)


def describe(file: File, options: ReadOptions, like: Part | None) -> Part | None:
    with file.open() as source:
        first = source.read(4)
        if first == b"FEA1":
            raise DataError(
                f"{file.name} is in version 1 of Feather, which is not read. Save it again with pandas, "
                "Polars or R's arrow package."
            )
        source.seek(0)
        is_stream = first == ARROW_STREAM
        try:
            reader = pa.ipc.open_stream(source) if is_stream else pa.ipc.open_file(source)
        except pa.ArrowNotImplementedError as error:
            raise unknown_type(file, error) from error
        stored, units = reader.schema, 1 if is_stream else reader.num_record_batches
    schema = pa.schema(field.with_type(_without_views(field.type)) for field in without_row_labels(stored))
    return FeatherPart(file, schema, units, tuple(stored.names), is_stream) if schema else None

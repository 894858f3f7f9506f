"""ORC files, cut at stripes. Spark's dates and times mean what they do in its Parquet files."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import orc

from lrcore.columns.zones import to_instants
from lrcore.errors import DataError
from lrspark.sources.columnar import ColumnarPart, members_of, with_members, without_row_labels
from lrspark.sources.file import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.orc_footers import writers_calendar
from lrspark.sources.parquet_times import Calendar
from lrspark.sources.part import Part, Piece
from lrspark.sources.spark_types import with_record
from lrspark.sources.stores import first_line

_SPARK_VERSION, _SPARK_TYPE = b"org.apache.spark.version", b"spark.sql.catalyst.type"
_CLOCK = pa.timestamp("ns")  # ORC's TIMESTAMP, which Arrow gives as the writer's clock showed it


@dataclass(frozen=True)
class OrcPart(ColumnarPart):
    is_from_spark: bool

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table]:
        schema = pa.schema(map(self.schema.field, columns))
        with self.file.open() as source:
            reader = orc.ORCFile(source)
            calendar = cache(partial(writers_calendar, source, self.file.name))
            for number in range(self.units)[piece.start : piece.stop]:
                try:
                    stripe = reader.read_stripe(number, list(columns))
                except pa.ArrowInvalid as error:
                    if "out of range for nanosecond" not in str(error):
                        raise
                    raise self._far_time(error) from error
                arrays = [stripe.column(name) for name in columns]
                if self.is_from_spark:
                    arrays = list(map(partial(self._as_spark_reads, calendar), arrays, schema.types))
                yield pa.Table.from_arrays(arrays, schema=schema)

    def _far_time(self, error: Exception) -> DataError:
        return DataError(
            f"{self.file.name} holds a time outside the years 1678 to 2261, which Arrow cannot read from ORC "
            f"({first_line(error)}). Leave that column out, or save the data as Parquet."
        )

    def _as_spark_reads(
        self, calendar: Callable[[], Calendar], array: pa.Array, kind: pa.DataType
    ) -> pa.Array:
        """`array` comes straight from the reader, and is no slice."""
        if kind.num_fields:
            own = map(array.field, range(kind.num_fields)) if pa.types.is_struct(kind) else [array.values]
            children = [
                self._as_spark_reads(calendar, member, field.type)
                for member, field in zip(own, members_of(kind), strict=True)
            ]
            return pa.Array.from_buffers(
                kind, len(array), array.buffers()[: kind.num_buffers], children=children
            )
        if array.type == _CLOCK:
            try:
                clocks = array.cast(pa.timestamp("us"))
            except pa.ArrowInvalid as error:  # Spark has no nanoseconds: older versions of Arrow wrap round
                raise self._far_time(error) from error
            array = _instants(clocks, calendar().zone)
        elif not pa.types.is_date32(kind):
            return array if array.type == kind else array.view(kind)
        return calendar().gregorian(array, iter([0]), ())


def _instants(clocks: pa.Array, zone: str) -> pa.Array:
    milliseconds = (clocks.view(pa.int64()).fill_null(0).to_numpy() // 1000).astype(np.float64)
    shifts = (to_instants(milliseconds, zone) - milliseconds).astype(np.int64) * 1000
    return pc.add(clocks.view(pa.int64()), pa.array(shifts)).view(pa.timestamp("us", "UTC"))


def _meant_by_spark(field: pa.Field) -> pa.Field:
    kind = field.type
    if kind.num_fields:
        kind = with_members(kind, list(map(_meant_by_spark, members_of(kind))))
    elif kind == _CLOCK:
        kind = pa.timestamp("us", "UTC")
    elif _spark_type(field) == "timestamp_ntz":
        kind = pa.timestamp("us")
    return pa.field(field.name, kind, field.nullable)


def _spark_type(field: pa.Field) -> str:
    return (field.metadata or {}).get(_SPARK_TYPE, b"").decode()


def _column_of_spark(field: pa.Field) -> pa.Field:
    meant, name = _meant_by_spark(field), _spark_type(field)
    return with_record(meant, {"type": name, "metadata": {}}) if name.startswith("interval") else meant


def describe(file: File, options: ReadOptions, like: Part | None) -> Part | None:
    with file.open() as source:
        reader = orc.ORCFile(source)
        schema, stripes = without_row_labels(reader.schema), reader.nstripes
        is_from_spark = _SPARK_VERSION in reader.metadata
    if is_from_spark:
        schema = pa.schema(map(_column_of_spark, schema))
    return OrcPart(file, schema, stripes, is_from_spark) if schema else None

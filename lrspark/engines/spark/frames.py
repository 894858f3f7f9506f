"""A DataFrame's columns as Arrow: their types, and their quickest way from the JVM to Python."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, types
from pyspark.sql.pandas.types import to_arrow_type

from lrcore.columns.layout import transposed
from lrcore.dataset import Rows, block_rows
from lrcore.errors import DataError
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.tasks import partition_number
from lrspark.sources.splits import blocks

_PACKED_TYPES = (pa.float64(), pa.float32(), pa.int64(), pa.int32())
_FEWEST_PACKED = 4  # fewer columns cost more to unpack than they save
_NESTED_WIDTH = 1024  # the columns that a vector is taken to be worth
_VECTOR_FIELDS = ["type", "size", "indices", "values"]


def arrow_type(kind: types.DataType) -> pa.DataType | None:
    """None where Spark cannot hand the type to Python. Instants are in UTC, as in Parquet files."""
    if isinstance(kind, types.UserDefinedType):
        return arrow_type(kind.sqlType())
    if isinstance(kind, types.ArrayType):
        element = arrow_type(kind.elementType)
        return None if element is None else pa.list_(pa.field("element", element))
    if isinstance(kind, types.MapType):
        key, value = arrow_type(kind.keyType), arrow_type(kind.valueType)
        return None if key is None or value is None else pa.map_(key, value)
    if isinstance(kind, types.StructType):
        members = [(field.name, arrow_type(field.dataType)) for field in kind]
        return None if any(member is None for _, member in members) else pa.struct(members)
    if isinstance(kind, types.TimestampType):
        return pa.timestamp("us", "UTC")
    try:
        return to_arrow_type(kind)
    except TypeError:
        return None


def frame_schema(frame: Any) -> pa.Schema:
    """A column of a type that Arrow cannot carry, such as a year-month interval, arrives as text."""
    kinds = [(field.name, arrow_type(field.dataType)) for field in frame.schema]
    return pa.schema([(name, pa.string() if kind is None else kind) for name, kind in kinds])


def batch_rows(schema: pa.Schema) -> int:
    """Rows in a batch from the JVM. Spark 3.5 sets no limit on its bytes."""
    width = sum(_NESTED_WIDTH if kind.num_fields else 1 for kind in schema.types)
    return block_rows(width)


@dataclass(frozen=True)
class Transfer:
    """Numeric columns of one type travel as a single array column, which takes half the time."""

    schema: pa.Schema
    single: tuple[int, ...]  # positions in the schema
    packed: tuple[tuple[int, ...], ...]
    vectors: frozenset[int]

    @staticmethod
    def plan(frame: Any, schema: pa.Schema, apart: Sequence[str] = ()) -> "tuple[Transfer, Any]":
        """The transfer, and the DataFrame to send. Columns in `apart` come first, and are not packed."""
        fields = frame.schema.fields
        sql: dict[str, list[str]] = defaultdict(list)
        for place, field in enumerate(fields):
            is_carried = arrow_type(field.dataType) is not None
            sql[field.name].append(f"c{place}" if is_carried else f"cast(c{place} AS string)")
        for name in schema.names:
            if len(sql[name]) > 1:
                raise DataError(
                    f"The DataFrame has {len(sql[name])} columns named {name!r}. Rename or drop one."
                )
        cells = [sql[name][0] for name in schema.names]
        first = [schema.get_field_index(name) for name in apart]
        by_type = defaultdict(list)
        for place in sorted(set(range(len(schema))) - set(first)):
            by_type[schema.field(place).type].append(place)
        packed = [tuple(by_type.pop(kind)) for kind in _PACKED_TYPES if len(by_type[kind]) >= _FEWEST_PACKED]
        single = (*first, *(place for places in by_type.values() for place in places))
        sent = [cells[place] for place in single]
        sent += [f"array({', '.join(cells[place] for place in group)})" for group in packed]
        # Columns are renamed by position first, since Spark reads dots and backticks in a name as syntax.
        renamed = frame.toDF(*(f"c{place}" for place in range(len(fields))))
        stored = {f"c{place}" for place, field in enumerate(fields) if _is_vector(field.dataType)}
        if vectors := {place: cell for place, cell in enumerate(cells) if cell in stored}:
            functions = backend(frame.sparkSession).functions
            renamed = renamed.withColumns(
                {cell: _with_empty_indices(functions, cell) for cell in vectors.values()}
            )
        selected = renamed.selectExpr(*(f"{cell} AS s{place}" for place, cell in enumerate(sent or ["true"])))
        return Transfer(schema, single, tuple(packed), frozenset(vectors)), selected

    def table(self, sent: pa.Table) -> pa.Table:
        if not self.schema:
            return sent.select([])
        arrays: dict[int, Any] = {}
        for place, column in zip(self.single, sent.columns, strict=False):
            kind = self.schema.field(place).type
            arrays[place] = column if column.type == kind else column.cast(kind)
        for place in self.vectors:
            arrays[place] = _with_null_indices(_whole(arrays[place]))
        for group, column in zip(self.packed, sent.columns[len(self.single) :], strict=True):
            arrays.update(zip(group, _unpacked(_whole(column).flatten(), len(group)), strict=True))
        return pa.Table.from_arrays([arrays[place] for place in range(len(arrays))], schema=self.schema)

    def __call__(self, batches: Iterator[pa.RecordBatch], tall: bool) -> Iterator[tuple[int, Iterator[Rows]]]:
        """The origin of a pass over the DataFrame."""
        # Each batch is unpacked as it comes, so that no block is ever held in both forms.
        tables = (("", self.table(pa.Table.from_batches([batch]))) for batch in batches if batch.num_rows)
        yield partition_number(), blocks(tables, partition_number(), tall)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # which always copies


def _is_vector(kind: types.DataType) -> bool:
    stored = kind.sqlType() if isinstance(kind, types.UserDefinedType) else None
    return isinstance(stored, types.StructType) and stored.names == _VECTOR_FIELDS


def _with_empty_indices(functions: Any, name: str) -> Column:
    """A dense vector's are null, and Spark 4 takes quadratic time to send a run of null arrays."""
    vector = functions.unwrap_udt(functions.col(name))
    return vector.withField("indices", functions.coalesce(vector["indices"], functions.array()))


def _with_null_indices(vectors: pa.StructArray) -> pa.StructArray:
    parts = {name: vectors.field(name) for name in _VECTOR_FIELDS}
    parts["indices"] = pc.if_else(pc.equal(parts["type"], 0), parts["indices"], None)
    return pa.StructArray.from_arrays(parts.values(), fields=list(vectors.type), mask=vectors.is_null())


def _unpacked(cells: pa.Array, width: int) -> list[pa.Array]:
    known = cells.fill_null(0) if cells.null_count else cells
    values = transposed(known.to_numpy().reshape(-1, width))
    masks: Any = [None] * width
    if cells.null_count:
        valid = transposed(cells.is_valid().to_numpy(zero_copy_only=False).reshape(-1, width))
        masks = map(pa.py_buffer, np.packbits(valid, axis=1, bitorder="little"))
    return [
        pa.Array.from_buffers(cells.type, len(column), [mask, pa.py_buffer(column)])
        for column, mask in zip(values, masks, strict=True)
    ]

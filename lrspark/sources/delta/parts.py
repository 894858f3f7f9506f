"""A Delta table's Parquet files, read as the table: its live rows, under its present columns and types."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from lrcore.errors import DataError
from lrspark.sources import parquet
from lrspark.sources.delta.deletions import DeletionVector
from lrspark.sources.file import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import Part, Piece, check_names
from lrspark.sources.splits import filtered
from lrspark.sources.where.condition import Condition

_PHYSICAL_NAME, _ID = b"delta.columnMapping.physicalName", b"delta.columnMapping.id"
_PARQUET_ID = b"PARQUET:field_id"


def _bare(field: pa.Field) -> pa.Field:
    """Without the log's notes."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_bare, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(_bare(kind.key_field).type, _bare(kind.item_field).type)
    elif pa.types.is_list(kind):
        kind = pa.list_(_bare(kind.value_field))
    return pa.field(field.name, kind)


@dataclass(frozen=True)
class Columns:
    """The table's columns, and how to find them in a file that was written before they changed."""

    schema: pa.Schema
    declared: pa.Schema
    mapping: str  # none, name or id

    @classmethod
    def of(cls, declared: pa.Schema, mapping: str) -> "Columns":
        check_names(declared.names, "the Delta table")
        return cls(pa.schema(map(_bare, declared), declared.metadata), declared, mapping)

    def stored_name(self, name: str) -> str:
        return self._physical(self.declared.field(name))

    def _physical(self, field: pa.Field) -> str:
        return field.name if self.mapping == "none" else field.metadata[_PHYSICAL_NAME].decode()

    def found_in(self, declared: Iterable[pa.Field], stored: Sequence[pa.Field]) -> dict[str, str]:
        """The stored name of each declared field that is there."""
        if self.mapping == "id":
            by_id = {(field.metadata or {}).get(_PARQUET_ID): field.name for field in stored}
            if None in by_id:
                raise DataError("A file of the Delta table lacks the field ids that its log relies on.")
            found = {field.name: by_id.get(field.metadata[_ID]) for field in declared}
        else:
            by_name = {field.name.lower(): field.name for field in stored}  # as Spark matches them
            found = {field.name: by_name.get(self._physical(field).lower()) for field in declared}
        return {name: own for name, own in found.items() if own is not None}

    def converted(self, array: pa.Array, field: pa.Field) -> pa.Array:
        """`array` comes straight from the reader, and is no slice."""
        kind = _bare(field).type if field.type.num_fields else field.type
        if not kind.num_fields or pa.types.is_null(array.type):
            return array if array.type == kind else array.cast(kind, safe=not pa.types.is_timestamp(kind))
        if pa.types.is_struct(kind):
            own = self.found_in(field.type, list(array.type))
            children = [
                self.converted(array.field(own[member.name]), member)
                if member.name in own
                else pa.nulls(len(array), _bare(member).type)
                for member in field.type
            ]
        elif pa.types.is_map(kind):
            pairs = (
                self.converted(array.keys, field.type.key_field),
                self.converted(array.items, field.type.item_field),
            )
            children = [pa.StructArray.from_arrays(pairs, fields=[kind.key_field, kind.item_field])]
        else:
            array = array.cast(pa.list_(array.type.value_field))
            children = [self.converted(array.values, field.type.value_field)]
        return pa.Array.from_buffers(kind, len(array), array.buffers()[: kind.num_buffers], children=children)


@dataclass(frozen=True)
class Entry:
    """What the log says of one file."""

    values: Mapping[str, pa.Scalar]  # of the partition columns
    deleted: DeletionVector | None


@dataclass(frozen=True)
class DeltaPart(Part):
    columns: Columns
    stored: parquet.ParquetPart
    own: Mapping[str, str]  # the file's name for each column that it holds
    entry: Entry

    def narrowed(self, where: Condition, fields: Mapping[str, pa.Field]) -> "DeltaPart":
        held = {self.own[name]: field for name, field in fields.items() if name in self.own}
        return replace(self, stored=self.stored.narrowed(where, held))

    def cut(self, size: int) -> list[Piece]:
        return self.stored.cut(size)

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table]:
        start, stop = (sum(self.stored.group_rows[:group]) for group in (piece.start, piece.stop))
        deleted = self._deleted()
        if held := [self.own[name] for name in columns if name in self.own]:
            tables = self.stored.read(
                piece, held, {self.own[name] for name in levels if name in self.own}, rows
            )
        else:
            tables = (pa.table({"": pa.nulls(min(rows, stop - row))}) for row in range(start, stop, rows))
        for stored in tables:
            table = pa.table([self._column(stored, name, name in levels) for name in columns], list(columns))
            gone = None if deleted is None else deleted[start : start + len(stored)]
            start += len(stored)
            yield filtered(table, pa.array(~gone)) if gone is not None and gone.any() else table

    def _deleted(self) -> np.ndarray | None:
        try:
            return self.entry.deleted.flags(sum(self.stored.group_rows)) if self.entry.deleted else None
        except (ValueError, FileNotFoundError) as error:
            raise DataError(
                f"The deletion vector of {self.file.name} cannot be read: {error}. Copy the table again."
            ) from error

    def _column(self, stored: pa.Table, name: str, as_levels: bool) -> pa.Array:
        kind = self.schema.field(name).type
        if name in self.entry.values:
            return pa.repeat(self.entry.values[name], len(stored))
        if name not in self.own:
            return pa.nulls(len(stored), kind)
        array = stored[self.own[name]].chunk(0)
        if as_levels and pa.types.is_dictionary(array.type) and kind == pa.string():
            return array
        return self.columns.converted(array, self.columns.declared.field(name))


def describe(
    columns: Columns,
    entries: Mapping[File, Entry],
    file: File,
    options: ReadOptions,
    like: Part | None = None,
) -> DeltaPart:
    """The condition in `options` names columns as the files do."""
    # Files that look alike may still differ in their ids.
    like = like if columns.mapping != "id" else None
    with file.reading():
        stored = parquet.describe(file, options, like.stored if isinstance(like, DeltaPart) else None)
    entry = entries[file]
    if isinstance(like, DeltaPart) and stored.layout is like.stored.layout:
        own = like.own
    else:
        held = (field for field in columns.declared if field.name not in entry.values)
        own = columns.found_in(held, list(stored.layout.stored))
    return DeltaPart(file, columns.schema, columns, stored, own, entry)

"""What the columnar formats share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa

from lrcore.errors import DataError
from lrspark.sources.file import File
from lrspark.sources.part import Part, Piece
from lrspark.sources.stores import first_line


@dataclass(frozen=True)
class ColumnarPart(Part):
    """An ORC or Feather file: a row of units, stripes or record batches, each read on its own."""

    units: int

    def cut(self, size: int) -> list[Piece]:
        """Arrow does not tell the units' sizes, so they are taken as equal."""
        if not self.units:
            return []
        count = min(self.units, max(1, round(self.file.size / size)))
        edges = [self.units * index // count for index in range(count + 1)]
        return [Piece(a, b, self.file.size * (b - a) // self.units) for a, b in pairwise(edges)]


def unknown_type(file: File, error: Exception) -> DataError:
    return DataError(
        f"{file.name} has a column that Arrow cannot read: {first_line(error)}. Cast it to a common "
        "type, such as Int64 for Polars' Int128, and save the file again."
    )


def without_row_labels(stored: pa.Schema) -> pa.Schema:
    """pandas' unnamed index is not a column."""
    return pa.schema(field for field in stored if not field.name.startswith("__index_level_"))


def members_of(kind: pa.DataType) -> list[pa.Field]:
    return [kind.field(index) for index in range(kind.num_fields)]


def with_members(kind: pa.DataType, members: Sequence[pa.Field]) -> pa.DataType:
    """A struct, map or list like this one."""
    if list(members) == members_of(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct(members)
    if pa.types.is_map(kind):
        return pa.map_(*members[0].type)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(members[0], kind.list_size)
    return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(members[0])

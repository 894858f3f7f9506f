"""A source whose columns are chosen from, or computed from, those of another, block by block."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lrcore.dataset import Rows
from lrspark.engines.source import Source, WriteRequest


@dataclass(frozen=True)
class Derived:
    field: pa.Field
    inputs: tuple[str, ...]
    compute: Callable[..., pa.Array] | None = None  # of the inputs. None takes the only one as it is

    @classmethod
    def copy(cls, field: pa.Field) -> "Derived":
        return cls(field, (field.name,))


class DerivedSource:
    def __init__(self, source: Source, columns: Sequence[Derived], metadata: Any = None) -> None:
        self._source, self._columns = source, {column.field.name: column for column in columns}
        self.schema = pa.schema([column.field for column in columns], metadata or source.schema.metadata)
        self.description = source.description

    def _chosen(self, names: Sequence[str]) -> tuple[list[Derived], list[str]]:
        columns = [self._columns[name] for name in names]
        return columns, list(dict.fromkeys(name for column in columns for name in column.inputs))

    def head(self, columns: Sequence[str]) -> pa.Table:
        chosen, inputs = self._chosen(columns)
        return _derive(chosen, Rows(self._source.head(inputs))).table

    def rows(
        self,
        columns: Sequence[str],
        levels: Collection[str] = (),
        tall: bool = False,
        numbers: Collection[str] = (),
    ) -> Any:
        chosen, inputs = self._chosen(columns)
        plain = {
            name for each in chosen if each.compute or each.field.name not in levels for name in each.inputs
        }
        return self._source.rows(inputs, set(inputs) - plain, tall).map(partial(_derive, chosen))

    def write(self, request: WriteRequest) -> Any:
        raise NotImplementedError("only an engine's own source can write")


def scaled(factor: float, column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.multiply(column.cast(pa.float64(), safe=False), factor)


def _derive(columns: Sequence[Derived], rows: Rows) -> Rows:
    if not columns:
        return rows
    arrays, fields = [], []
    for column in columns:
        inputs = [rows.table[name] for name in column.inputs]
        arrays.append(array := column.compute(*inputs) if column.compute else inputs[0])
        # Levels may come as a dictionary.
        fields.append(column.field if array.type == column.field.type else column.field.with_type(array.type))
    return replace(rows, table=pa.Table.from_arrays(arrays, schema=pa.schema(fields)))

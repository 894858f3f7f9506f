"""Parquet files whose list, schema and partition values Spark has declared, read as Spark reads them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from lrspark.sources.file import File, locate
from lrspark.sources.files import Files, describe_all, table_of
from lrspark.sources.options import ReadOptions
from lrspark.sources.parquet import ParquetPart
from lrspark.sources.part import Part, Piece
from lrspark.sources.spark_types import is_same_in_spark
from lrspark.sources.stores import REMOTE_REQUESTS
from lrspark.sources.version import Version
from lrspark.sources.where.condition import Condition


class Unproven(Exception):
    """Arrow might not give the rows that Spark would. The text says why."""


@dataclass(frozen=True)
class Listed:
    name: str
    size: int
    values: Mapping[str, Any]  # of the partition columns


@dataclass(frozen=True)
class Declaration:
    schema: pa.Schema
    stored: tuple[str, ...]  # the columns that come from within the files
    with_defaults: frozenset[str]  # those that are not simply null where a file lacks them
    is_case_sensitive: bool

    def own_names(self, part: ParquetPart) -> dict[str, str]:
        """The file's name for each column that it has."""
        key = str if self.is_case_sensitive else str.lower
        candidates, own = defaultdict(list), {}
        for field in part.layout.stored:
            candidates[key(field.name)].append(field)
        for name in self.stored:
            found, wanted = candidates[key(name)], self.schema.field(name).type
            if not found and name not in self.with_defaults:
                continue
            is_rebased = part.calendar is not None and ("date" in str(wanted) or "timestamp" in str(wanted))
            if len(found) != 1 or is_rebased or not _reads_as(part.layout.meant(found[0]).type, wanted):
                raise Unproven(f"Spark converts or fills in column {name!r} of {part.file.name}")
            own[name] = found[0].name
        return own


def _reads_as(stored: pa.DataType, wanted: pa.DataType) -> bool:
    if stored == wanted:
        return not pa.types.is_duration(stored)  # its unit is Arrow's own note, which Spark does not read
    try:
        pa.nulls(1, stored).slice(1).cast(wanted)
    except pa.ArrowException:
        return False
    return is_same_in_spark(stored, wanted)


@dataclass(frozen=True)
class DeclaredPart(Part):
    parquet: ParquetPart
    own: Mapping[str, str]
    values: Mapping[str, Any]

    def narrowed(self, where: Condition, fields: Mapping[str, pa.Field]) -> Part:
        stored = {self.own[name]: field for name, field in fields.items() if name in self.own}
        return replace(self, parquet=self.parquet.narrowed(where, stored))

    def cut(self, size: int) -> list[Piece]:
        return self.parquet.cut(size)

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table]:
        own = self.own
        if stored := [own[name] for name in columns if name in own]:
            for table in self.parquet.read(
                piece, stored, {own[name] for name in levels if name in own}, rows
            ):
                yield self._completed(table, columns, table.num_rows)
        else:
            total = sum(self.parquet.group_rows[piece.start : piece.stop])
            for start in range(0, total, rows):
                yield self._completed(None, columns, min(rows, total - start))

    def _completed(self, table: Any, columns: Sequence[str], rows: int) -> pa.Table:
        arrays = [table[self.own[name]] if name in self.own else self._same(name, rows) for name in columns]
        return pa.Table.from_arrays(arrays, list(columns))

    def _same(self, name: str, rows: int) -> pa.Array:
        value, kind = self.values.get(name), self.schema.field(name).type
        return pa.nulls(rows, kind) if value is None else pa.repeat(pa.scalar(value, kind), rows)


def open_declared(declaration: Declaration, listed: Sequence[Listed], where: Condition | None) -> Files:
    """Raises Unproven unless every file holds its columns in the declared types."""
    if listed[0].name.startswith("/"):
        files = list(map(_as_it_is_now, listed))
    else:
        with ThreadPoolExecutor(REMOTE_REQUESTS) as pool:
            files = list(pool.map(_as_it_is_now, listed))
    parts: list[Part] = []
    names: dict[tuple[int, bool], dict[str, str]] = {}
    for each, part in zip(listed, describe_all(files, ReadOptions("parquet", where=where)), strict=True):
        assert isinstance(part, ParquetPart)
        if (layout := (id(part.layout), part.calendar is None)) not in names:
            names[layout] = declaration.own_names(part)
        parts.append(DeclaredPart(part.file, declaration.schema, part, names[layout], each.values))
    return table_of(parts, declaration.schema, [file.name for file in files], where)


def _as_it_is_now(listed: Listed) -> File:
    filesystem, path = locate(listed.name)
    info = filesystem.get_file_info(path)
    if not listed.size or info.size != listed.size:
        raise Unproven(f"{listed.name} has changed since Spark listed it")
    return File(listed.name, listed.size, version=Version.of(info))

"""Text files that Spark fetches whole, and that our own parsers then read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from lrcore.columns.names import listed
from lrcore.dataset import HEAD_ROWS, Rows, merge, total_of
from lrcore.errors import DataError
from lrcore.score.margins import Tally
from lrspark.engines.source import WriteRequest, counted
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.blocks import SparkBlocks
from lrspark.engines.spark.listing import Listing, keys_of
from lrspark.engines.spark.runtime import BATCH_ROWS
from lrspark.engines.spark.tasks import partition_number
from lrspark.engines.spark.writing import write_scores
from lrspark.sources.files import describe_bytes, read_bytes
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import untyped
from lrspark.sources.schemas import unify, with_absent
from lrspark.sources.skipped import Skipped
from lrspark.sources.splits import kept_rows
from lrspark.sources.where.condition import Condition

LARGEST_FILE = 512 << 20  # a task holds several copies of it, in the JVM and in Python
_HEAD_FILES = 8  # each is fetched whole, so the first rows come from a few


def _contents(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[str, bytes]]:
    for batch in batches:
        for name, content in zip(*batch.columns, strict=True):
            yield name.as_py(), content.as_py()


def _whole_files(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Iterator[Any]]]:
    yield partition_number(), _contents(batches)


@dataclass(frozen=True)
class _Schemas:
    """Each different schema, with the first file that has it."""

    first: dict[bytes, tuple[str, pa.Schema]]

    def __add__(self, other: "_Schemas") -> "_Schemas":
        both = [*self.first.items(), *other.first.items()]
        return _Schemas(dict(sorted(both, key=lambda item: item[1][0], reverse=True)))


def _described(options: ReadOptions, file: tuple[str, bytes]) -> tuple[_Schemas, dict[str, Any]]:
    """Its schema and, under its name if it has no rows, what it skips."""
    schema, skipped = describe_bytes(*file, options)
    schemas = _Schemas({schema.serialize().to_pybytes(): (file[0], schema)} if schema.names else {})
    return schemas, {} if skipped is None else {file[0]: total_of(skipped)}


@dataclass(frozen=True)
class _Parser:
    """The origin of a pass over the files."""

    options: ReadOptions
    schema: pa.Schema
    files: dict[str, tuple[int, dict[str, str | None]]]  # each file's number, and the values in its folders
    # What files with no rows skip, under the name of a file whose block can tell of it.
    carried: dict[str, Skipped | None]
    where: Condition | None
    given: Sequence[str]  # the schema's columns, less those that only the condition needs

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Iterator[Rows]]]:
        yield partition_number(), (rows for file in _contents(batches) for rows in self.read(*file))

    def read(self, name: str, content: bytes) -> Iterator[Rows]:
        number, folders = self.files[name]
        stored = [column for column in self.schema.names if column not in folders]
        carried = self.carried.get(name)
        for rows in read_bytes(name, content, self.options, stored, number):
            arrays, fields = [], []
            for field in self.schema:
                if field.name in folders:
                    array = pa.repeat(pa.scalar(folders[field.name], pa.string()), rows.table.num_rows)
                else:
                    array = rows.table[field.name]
                    field = field.with_metadata(rows.table.field(field.name).metadata or field.metadata or {})
                arrays.append(array.cast(field.type))
                fields.append(field)
            table = pa.Table.from_arrays(arrays, schema=pa.schema(fields)) if fields else rows.table
            if self.where:
                table = kept_rows(table, self.where, self.given, name)
            carried = merge(rows.skipped, carried)
            if table.num_rows:
                yield replace(rows, table=table, skipped=carried)
                carried = None


def _first_rows(parser: _Parser, file: tuple[str, bytes]) -> list[pa.Table]:
    tables, wanted = [], HEAD_ROWS
    for rows in parser.read(*file):
        tables.append(rows.table.take(pa.array(range(min(wanted, rows.table.num_rows)))))
        if not (wanted := wanted - tables[-1].num_rows):
            break
    return tables


class FetchedSource:
    def __init__(self, listing: Listing, options: ReadOptions, may_be_absent: Sequence[str]) -> None:
        files, searched = listing.files, listing.places
        for file in files:
            if file.size > LARGEST_FILE:
                raise DataError(
                    f"{file.name} has {file.size >> 20:,} MB, and Spark's reader fetches a text file whole, "
                    f"up to {LARGEST_FILE >> 20} MB. Use --reader arrow, split the file, or make it Parquet."
                )
        self._listing, self._options = listing, replace(options, listing=[])  # tasks need no listing
        self._frame = listing.contents.select("path", "content")
        described = self._blocks(self._frame, _whole_files).fold(partial(_described, self._options))
        found, rowless = described or (_Schemas({}), {})
        if not found.first:
            raise DataError(f"There is no data in {listed(searched)}: no header and no rows.")
        carriers = [file.name for file in files if file.size and file.name not in rowless]
        self._carried = dict.fromkeys(carriers[:1], total_of(rowless[name] for name in sorted(rowless)))
        files = listing.files_giving(
            options.named, [name for _, own in found.first.values() for name in own.names]
        )
        self._files = {file.name: (number, dict(file.partition)) for number, file in enumerate(files)}
        schemas = sorted(found.first.values(), key=lambda pair: self._files[pair[0]][0])
        folders = pa.schema(map(untyped, keys_of(files)))
        stored = unify([*schemas, ("the folders' names", folders)])
        # A JSON key that no record has is null. In any other format, the parser names the file that lacks it.
        self.schema = with_absent(stored, may_be_absent)
        self.description = f"{counted(len(files), 'text file')}, fetched whole by Spark"
        self._where: Condition | None = None
        self._where = options.where and options.where.bound(stored, self.head)

    def _blocks(self, frame: Any, origin: Any) -> SparkBlocks:
        spark = self._listing.spark
        return SparkBlocks(spark, backend(spark).batches(frame, {BATCH_ROWS: 1}), origin)

    def _parser(self, columns: Sequence[str]) -> _Parser:
        tested = [name for name in self._where.columns if name not in columns] if self._where else []
        schema = pa.schema([self.schema.field(name) for name in [*columns, *tested]])
        return _Parser(self._options, schema, self._files, self._carried, self._where, columns)

    def head(self, columns: Sequence[str]) -> pa.Table:
        parser = self._parser(columns)
        first = self._frame.where(self._frame["path"].isin(list(self._files)[:_HEAD_FILES]))
        tables = self._blocks(first, _whole_files).fold(partial(_first_rows, parser))
        if not tables:
            return parser.schema.empty_table().select(columns)
        alike = [table for table in tables if table.schema.equals(tables[0].schema, check_metadata=True)]
        return pa.concat_tables(alike).slice(0, HEAD_ROWS).combine_chunks()

    def rows(
        self,
        columns: Sequence[str],
        levels: Collection[str] = (),
        tall: bool = False,
        numbers: Collection[str] = (),
    ) -> SparkBlocks:
        return replace(self._blocks(self._frame, self._parser(columns)), guard=self._listing.unchanged)

    def write(self, request: WriteRequest) -> Tally | None:
        return write_scores(self.rows(request.scorer.columns), request, [*self._listing.places, *self._files])

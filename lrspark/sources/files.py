"""Paths in, one table out: its schema, and the splits that engines read in parallel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress

import pyarrow as pa

from lrcore import dataset
from lrcore.columns.names import Names, folded, listed
from lrcore.errors import DataError
from lrspark.sources.commits import TableFolder
from lrspark.sources.discover import find_files, with_outer_folders
from lrspark.sources.file import File, locate
from lrspark.sources.formats import describe
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import Part, Piece
from lrspark.sources.scans import Scanner, in_threads
from lrspark.sources.schemas import lacks_columns, own_names, unify, with_absent
from lrspark.sources.skipped import Skipped
from lrspark.sources.splits import Split, partition_schema, stored_names
from lrspark.sources.stores import REMOTE_REQUESTS
from lrspark.sources.where.condition import Condition
from lrspark.sources.where.pruning import FolderTest

SMALLEST_SPLIT = 4 << 20
LARGEST_SPLIT = 48 << 20
_SPLITS_WANTED = 8
_HEAD_SPLITS = 8  # a filter that keeps few rows must not make the head a whole pass
_COST_OF_OPENING = 128 << 10  # in bytes that could be read meanwhile
_LONGEST_RUN = 32  # of files for one thread to describe, which Ctrl-C has to wait for
_LOCAL_THREADS = 2  # half of the work holds the interpreter's lock


@dataclass(frozen=True)
class Files:
    schema: pa.Schema
    paths: list[str]
    size: int
    splits: list[Split]
    where: Condition | None = None

    def require(self, columns: Sequence[str]) -> None:
        """Fail now, and not in the middle of a pass, if a file lacks one of these columns."""
        tested = self.where.columns if self.where else []
        for part in _distinct(part for split in self.splits for part, _ in split.pieces):
            stored_names(part, self.schema, [*columns, *tested])

    def allowing_absent(self, columns: Sequence[str]) -> "Files":
        """For scoring: in JSON, a key that no record has becomes a column of nulls, and is no error."""
        if not all(part.sparse for split in self.splits for part, _ in split.pieces):
            return self
        schema = with_absent(self.schema, columns)
        return replace(self, schema=schema, splits=[replace(split, schema=schema) for split in self.splits])

    def head(self, columns: Sequence[str]) -> pa.Table:
        self.require(columns)
        wanted = min(dataset.HEAD_ROWS, 4 * dataset.block_rows(len(columns)))
        tables: list[pa.Table] = []
        runs = (split.tables(columns, (), wanted) for split in self.splits[:_HEAD_SPLITS])
        for _, table in chain.from_iterable(runs):
            # One table has one decimal mark, so files with the other stay out of it.
            if not tables or table.schema.equals(tables[0].schema, check_metadata=True):
                tables.append(table.slice(0, wanted))
                wanted -= tables[-1].num_rows
            if not wanted:
                break
        if not tables:
            return pa.schema([self.schema.field(name) for name in columns]).empty_table()
        return pa.concat_tables(tables).combine_chunks()


def open_files(paths: Sequence[str], options: ReadOptions, scanner: Scanner = in_threads) -> Files:
    """With `options.where`, the splits give only the rows that it keeps, and there may be no splits."""
    if not (options.surveys_quotes and options.listing):
        try:
            options.listing[:] = _find(paths, options)
        except TableFolder as table:
            if table.format != "delta" or [locate(path)[1] for path in paths] != [locate(table.root)[1]]:
                raise
            return _open_delta(table.root, options)
    files = list(options.listing)
    parts = describe_all(files, options, scanner=scanner)
    if not parts:
        raise DataError(f"There is no data in {listed(map(str, paths))}: no header and no rows.")
    _refuse_strays(parts, options.needed)
    return table_of(parts, _schema(parts), [file.name for file in files], options.where)


def _find(paths: Sequence[str], options: ReadOptions, stored: Sequence[str] | None = None) -> list[File]:
    """If the folders rule out every file, one is still opened, to learn the columns."""
    if options.where is None:
        return with_outer_folders(find_files(paths), options.needed)
    needed, test = options.named, FolderTest(options.where, stored or ())
    files = with_outer_folders(find_files(paths, test), needed)
    files = list(compress(files, test([file.partition for file in files])))
    if not test.used:
        return files
    has_rows = any(file.size for file in files)
    known = files if has_rows else with_outer_folders(find_files(paths), needed)
    first = next(filter(None, (describe(file, options) for file in known)), None)
    if first and stored is None and not test.used.isdisjoint(map(folded, first.schema.names)):
        return _find(paths, options, first.schema.names)
    return files if has_rows or first is None else [first.file]


def _open_delta(root: str, options: ReadOptions) -> Files:
    from lrspark.sources.delta.log import Snapshot
    from lrspark.sources.delta.parts import describe as describe_stored

    snapshot = Snapshot(root)
    columns = snapshot.columns
    where = options.where and options.where.bound(columns.schema, columns.schema.empty_table().select)
    entries = snapshot.entries(where)
    as_stored = where and where.with_tests(lambda test: test.renamed(columns.stored_name))
    parts = describe_all(
        list(entries), ReadOptions(where=as_stored), partial(describe_stored, columns, entries)
    )
    return table_of(parts, columns.schema, [file.name for file in entries], options.where)


def table_of(parts: list[Part], schema: pa.Schema, paths: list[str], where: Condition | None) -> Files:
    def cut(parts: list[Part], where: Condition | None) -> Files:
        splits = _with_rows(Split(0, schema, tuple(pieces)) for pieces in _group(parts))
        size = sum(part.file.size for part in parts)
        return Files(schema, paths, size, [replace(split, where=where) for split in splits], where)

    if where is None:
        return cut(parts, None)
    where = where.bound(schema, lambda columns: cut(parts, None).head(columns))
    tested = pa.schema(map(schema.field, where.columns))
    fields = {
        part.shape: {
            own: tested.field(name)
            for name, own in own_names(schema, part.schema).items()
            if name in tested.names
        }
        for part in _distinct(parts)
    }
    return cut([part.narrowed(where, fields[part.shape]) for part in parts], where)


def describe_bytes(name: str, content: bytes, options: ReadOptions) -> tuple[pa.Schema, list[Skipped] | None]:
    """The columns of a file that something else has fetched and, only if it has no rows, what it skips."""
    parts = describe_all([File(name, len(content), content=content)], options)
    split = Split(
        0, _schema(parts), tuple((part, piece) for part in parts for piece in part.cut(len(content)))
    )
    skipped: list[Skipped] = []
    return split.schema, skipped if _lacks_rows(split, skipped.append) else None


def read_bytes(
    name: str, content: bytes, options: ReadOptions, columns: Sequence[str], split_number: int
) -> Iterator[dataset.Rows]:
    """The rows of a file that something else has fetched, in that file's own types."""
    for part in describe_all([File(name, len(content), content=content)], options):
        names = Names(part.schema.names, name)
        own = [names.get(column) if part.sparse else names[column] for column in columns]
        schema = pa.schema(
            part.schema.field(found).with_name(column) if found else pa.field(column, pa.null())
            for column, found in zip(columns, own, strict=True)
        )
        pieces = tuple((part, piece) for piece in part.cut(len(content)))
        yield from Split(split_number, schema, pieces).read(columns)


def describe_all(
    files: list[File],
    options: ReadOptions,
    describe: Callable[..., Part | None] = describe,
    scanner: Scanner = in_threads,
) -> list[Part]:
    waiting = iter(files)
    first = next(filter(None, (describe(file, options) for file in waiting)), None)
    rest, threads = list(waiting), REMOTE_REQUESTS if first and first.file.is_remote else _LOCAL_THREADS
    # Handing over one file at a time would cost as much as describing it.
    size = max(1, min(_LONGEST_RUN, len(rest) // (4 * threads)))
    runs = (rest[start : start + size] for start in range(0, len(rest), size))
    with ThreadPoolExecutor(threads) as pool:
        found = pool.map(lambda run: [describe(file, options, first) for file in run], runs)
        described = list(filter(None, [first, *chain.from_iterable(found)]))
    if any(part.sparse for part in described):
        from lrspark.sources.jsonl import with_all_keys

        described = with_all_keys(described, scanner)
    # Neighbours share one schema object, so that it is compared and pickled once.
    parts: list[Part] = []
    for part in described:
        last = parts[-1].schema if parts else part.schema
        is_copy = part.schema is not last and part.schema.equals(last, check_metadata=True)
        parts.append(replace(part, schema=last) if is_copy else part)
    return parts


def _distinct(parts: Iterable[Part]) -> Iterable[Part]:
    first: dict[tuple[object, ...], Part] = {}
    for part in parts:
        first.setdefault(part.shape, part)
    return first.values()


def _refuse_strays(parts: list[Part], needed: Sequence[str]) -> None:
    """Name a file that is no part of the table, before its words are taken for columns that others lack."""
    wanted = set(map(folded, needed))
    fits, strays = False, []
    for part in _distinct(parts):
        if not wanted.isdisjoint(map(folded, [*part.schema.names, *dict(part.file.partition)])):
            fits = True
        elif not part.sparse:
            strays.append(part)
    if fits and strays:
        remedy = "Correct it, or leave it out with a glob such as '*.csv'."
        raise lacks_columns(strays[0].file.name, needed, strays[0].schema.names, remedy)


def _schema(parts: list[Part]) -> pa.Schema:
    schemas = []
    for part in _distinct(parts):
        folders = partition_schema(part)
        also_stored = own_names(folders, part.schema)
        fields = [*part.schema, *(field for field in folders if field.name not in also_stored)]
        schemas.append((part.file.name, pa.schema(fields, part.schema.metadata)))
    return unify(schemas)


def _group(parts: list[Part]) -> Iterator[list[tuple[Part, Piece]]]:
    total = sum(part.file.size + _COST_OF_OPENING for part in parts)
    size = min(LARGEST_SPLIT, max(SMALLEST_SPLIT, total // _SPLITS_WANTED))
    group: list[tuple[Part, Piece]] = []
    cost = 0
    for part in parts:
        for piece in part.cut(size):
            if group and cost + piece.size > size:
                yield group
                group, cost = [], 0
            group.append((part, piece))
            cost += piece.size + _COST_OF_OPENING
    if group:
        yield group


def _with_rows(splits: Iterable[Split]) -> list[Split]:
    """Numbered. One with no rows joins its neighbour, as only a block can tell of the lines it skipped."""
    joined: list[Split] = []
    for split in splits:
        if joined and (_lacks_rows(split) or (len(joined) == 1 and _lacks_rows(joined[0]))):
            joined[-1] = replace(joined[-1], pieces=joined[-1].pieces + split.pieces)
        else:
            joined.append(replace(split, number=len(joined)))
    return joined


def _lacks_rows(split: Split, on_skip: Callable[[Skipped], None] = lambda _: None) -> bool:
    if not all(part.skips_lines and piece.size < _COST_OF_OPENING for part, piece in split.pieces):
        return False
    try:
        return next(split.tables((), (), 1, on_skip), None) is None
    except DataError:  # for the pass to report, if it is in a column that matters
        return False

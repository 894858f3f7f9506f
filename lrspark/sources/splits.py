"""The unit of work: pieces of files, read as blocks with the columns and types of the whole table."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from lrcore import dataset
from lrcore.errors import DataError
from lrspark.sources.part import BLOCK_BYTES, WEIGHT, Part, Piece, untyped
from lrspark.sources.schemas import lacks_columns, own_names
from lrspark.sources.skipped import Skipped
from lrspark.sources.where.condition import Condition

_STRINGS = (pa.string(), pa.large_string())


@dataclass(frozen=True)
class Split:
    number: int
    schema: pa.Schema
    pieces: tuple[tuple[Part, Piece], ...]
    where: Condition | None = None

    @property
    def size(self) -> int:
        return sum(piece.size for _, piece in self.pieces)

    def read(
        self,
        columns: Sequence[str],
        levels: Collection[str] = (),
        tall: bool = False,
        numbers: Collection[str] = (),
    ) -> Iterator[dataset.Rows]:
        skipped: list[Skipped] = []
        split = self._parsing(numbers)
        tables = split.tables(columns, levels, dataset.block_rows(len(columns), tall), skipped.append)
        read = blocks(tables, self.number, tall)
        return _ending_with(skipped, read) if any(part.skips_lines for part, _ in self.pieces) else read

    def _parsing(self, numbers: Collection[str]) -> "Split":
        # A condition may compare a column's text.
        if not (own := frozenset(numbers).difference(self.where.columns if self.where else ())):
            return self
        return replace(self, pieces=tuple((part.parsing(own), piece) for part, piece in self.pieces))

    def tables(
        self,
        columns: Sequence[str],
        levels: Collection[str],
        rows: int,
        on_skip: Callable[[Skipped], None] = lambda _: None,
    ) -> Iterator[tuple[str, pa.Table]]:
        """Tables of any length, each with its file's name."""
        if self.where is None:
            yield from self._unfiltered(self.pieces, columns, levels, rows, on_skip)
            return
        tested = self.where.columns
        for _, run in groupby(self.pieces, lambda pair: (pair[0].shape, pair[0].file.partition)):
            pieces = list(run)
            part = pieces[0][0]
            if stored_names(part, self.schema, tested).keys().isdisjoint(tested):
                # The folders decide for every row at once.
                fields = pa.schema(map(self.schema.field, tested))
                shared = _conform(pa.table({"": [0]}), part, fields, {}, ())
                if kept_rows(shared, self.where, tested, part.file.name).num_rows:
                    yield from self._unfiltered(pieces, columns, levels, rows, on_skip)
                continue
            read = list(dict.fromkeys([*columns, *tested]))
            for name, table in self._unfiltered(pieces, read, levels, rows, on_skip):
                if (table := kept_rows(table, self.where, columns, name)).num_rows:
                    yield name, table

    def _unfiltered(
        self,
        pieces: Iterable[tuple[Part, Piece]],
        columns: Sequence[str],
        levels: Collection[str],
        rows: int,
        on_skip: Callable[[Skipped], None],
    ) -> Iterator[tuple[str, pa.Table]]:
        wanted = pa.schema([self.schema.field(name) for name in columns])
        shape, fitting = None, wanted
        for part, piece in pieces:
            if part.shape != shape:
                fitting, shape, own = wanted, part.shape, stored_names(part, self.schema, columns)
                stored = [own[name] for name in columns if name in own] or part.schema.names[:1]
                own_levels = {own[name] for name in levels if name in own}
            with part.file.reading():
                for table in part.read(piece, list(dict.fromkeys(stored)), own_levels, rows):
                    if isinstance(table, Skipped):
                        on_skip(table)
                        continue
                    if not table.schema.equals(fitting, check_metadata=True):
                        table = _conform(table, part, wanted, own, levels)
                        fitting = table.schema
                    if table.num_rows:
                        yield part.file.name, table


def kept_rows(table: pa.Table, where: Condition, columns: Sequence[str], origin: str) -> pa.Table:
    """These columns of the rows for which the condition is true."""
    try:
        mask = where.mask(table).fill_null(False)
    except DataError as error:
        raise DataError(f"{origin}: {error}") from None
    count = int(mask.to_numpy(zero_copy_only=False).sum())
    if not columns or count in (0, table.num_rows):
        return table.slice(0, count).select(columns)
    return filtered(table.select(columns), mask)


def filtered(table: pa.Table, mask: pa.Array) -> pa.Table:
    """Arrow cannot filter every type, such as the string views that Polars writes, but it can slice them."""
    try:
        return table.filter(mask)
    except pa.ArrowNotImplementedError:
        flags = mask.fill_null(False).to_numpy(zero_copy_only=False)
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    runs = [table.slice(start, stop - start) for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    return pa.concat_tables([table.slice(0, 0), *runs]).combine_chunks()


def _ending_with(skipped: list[Skipped], read: Iterator[dataset.Rows]) -> Iterator[dataset.Rows]:
    """The last block carries what was skipped, since lines can follow the last row."""
    held = next(read, None)
    if held is None:
        return
    for rows in read:
        yield held
        held = rows
    yield replace(held, skipped=dataset.total_of(skipped))


def stored_names(part: Part, schema: pa.Schema, columns: Sequence[str]) -> dict[str, str]:
    """The file's own names for the table's columns. It must be able to supply all of `columns`."""
    own = own_names(schema, part.schema)
    absent = [name for name in columns if name not in own and name != WEIGHT]
    if absent and not part.sparse:
        folders = own_names(schema, partition_schema(part))
        if lacking := [name for name in absent if name not in folders]:
            raise lacks_columns(part.file.name, lacking, part.schema.names)
    return own


def partition_schema(part: Part) -> pa.Schema:
    return pa.schema([untyped(key) for key in dict(part.file.partition)])


def _conform(
    table: pa.Table, part: Part, fields: pa.Schema, own: dict[str, str], levels: Collection[str]
) -> pa.Table:
    if not fields:
        return table.select([])
    arrays, typed = [], []
    for field in fields:
        if field.name in own:
            array, source = table[own[field.name]], table.schema.field(own[field.name])
            if source.metadata and dataset.UNTYPED in source.metadata:
                field = field.with_metadata(source.metadata)
                if pa.types.is_float64(source.type):  # parsed already
                    field = field.with_type(source.type)
            elif field.metadata and dataset.UNTYPED in field.metadata:
                field = field.with_metadata({dataset.UNTYPED: b"."})
        else:
            array = _constant(part, field, table.num_rows)
        if array.type != field.type:
            if field.name in levels and pa.types.is_dictionary(array.type) and field.type in _STRINGS:
                field = field.with_type(array.type)
            else:
                array = _cast(array, field, part)
        arrays.append(array)
        typed.append(field)
    return pa.Table.from_arrays(arrays, schema=pa.schema(typed))


def _constant(part: Part, field: pa.Field, rows: int) -> pa.Array:
    if key := own_names(pa.schema([field]), partition_schema(part)).get(field.name):
        return pa.repeat(pa.scalar(dict(part.file.partition)[key], pa.string()), rows)
    return pa.repeat(1.0, rows) if field.name == WEIGHT else pa.nulls(rows, field.type)


def _cast(array: pa.ChunkedArray, field: pa.Field, part: Part) -> pa.ChunkedArray:
    try:
        return array.cast(field.type)
    except pa.ArrowException as error:
        raise DataError(
            f"Column {field.name!r} is {array.type} in {part.file.name}, and does not fit the {field.type} "
            f"of other files: {error}. Write the files with one type for it."
        ) from None


def blocks(tables: Iterable[tuple[str, pa.Table]], number: int, tall: bool = False) -> Iterator[dataset.Rows]:
    """Cut long tables and join short ones, to make blocks of about the right size."""
    offset = 0
    for batch in _batches(tables, tall):
        table = batch[0][1]
        if len(batch) > 1:
            table = pa.concat_tables([table for _, table in batch]).combine_chunks()
        origins: dict[str, int] = {}
        for name, each in batch:
            origins[name] = origins.get(name, 0) + each.num_rows
        batch.clear()  # the block has its own copy
        yield dataset.Rows(table, (number, offset), tuple(item for item in origins.items() if item[0]))
        offset += table.num_rows


def _batches(tables: Iterable[tuple[str, pa.Table]], tall: bool) -> Iterator[list[tuple[str, pa.Table]]]:
    batch: list[tuple[str, pa.Table]] = []
    filled = 0.0
    for name, table in tables:
        if batch and not table.schema.equals(batch[0][1].schema, check_metadata=True):
            yield batch
            batch, filled = [], 0.0
        if not batch:
            nested = [index for index, kind in enumerate(table.schema.types) if kind.num_fields]
        share = _share_of_block(table, nested, tall)
        step = max(1, -(-table.num_rows // max(1, round(share))))
        for start in range(0, table.num_rows, step):
            # Joining copies, so a table of a fair size goes out as it is.
            if batch and share > 0.5:
                yield batch
                batch, filled = [], 0.0
            batch.append((name, table.slice(start, step) if step < table.num_rows else table))
            filled += share
            if filled > 0.9 or share > 0.5 or not table.num_columns:
                yield batch
                batch, filled = [], 0.0
    if batch:
        yield batch


def _share_of_block(table: pa.Table, nested: list[int], tall: bool) -> float:
    nested_bytes = sum(table.column(index).nbytes for index in nested)
    width = table.num_columns + nested_bytes // (8 * max(1, table.num_rows))
    by_rows = table.num_rows / dataset.block_rows(width, tall)
    # The buffers' size is quick to find, and never less than that of a slice of them.
    is_light = table.get_total_buffer_size() <= by_rows * BLOCK_BYTES
    return by_rows if is_light else max(by_rows, table.nbytes / BLOCK_BYTES)

"""Files as the rest of a run sees them. The first whole pass tells what only reading can."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from lrcore.dataset import Blocks, Rows
from lrcore.errors import DataError
from lrspark.engines.source import Function, Source, WriteRequest
from lrspark.sources.file import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import QuotesInDoubt
from lrspark.sources.where.condition import Condition

_NEVER_EMPTY = ("parquet", "parq", "pq", "orc", "feather", "arrow")  # even with no rows, they hold a schema


def no_rows(where: Condition, name: str) -> DataError:
    return DataError(f"--where keeps no rows of {name}. Check its values, and their case: {where}")


def _tell_of_empty_files(listing: Sequence[object]) -> None:
    """Readers skip them, as Spark's do, but one of these formats is what a failed copy leaves."""
    files = (each for each in listing if isinstance(each, File))
    if empty := [file.name for file in files if not file.size and file.extension in _NEVER_EMPTY]:
        more = f", and {len(empty) - 1:,} more like it" * (len(empty) > 1)
        logging.getLogger("lrspark").warning(
            "Skipped %s, which has no bytes%s. If rows are missing, copy the data again.", empty[0], more
        )


def _row_count(rows: Rows) -> int:
    return rows.table.num_rows


class WatchedSource:
    """Reports skipped lines once, and opens the files again if their quotes are not what they seemed.

    It fails if a filter keeps no rows.
    """

    def __init__(
        self, opener: Callable[[ReadOptions], Source], options: ReadOptions, name: str = "the data"
    ) -> None:
        self._opener, self._options, self._name = opener, options, name
        self._source = opener(options)
        _tell_of_empty_files(options.listing)
        self.on_notice: Callable[[str], None] | None = None  # None once a pass has reported

    @property
    def schema(self) -> pa.Schema:
        return self._source.schema

    @property
    def description(self) -> str:
        where = self._options.where
        return self._source.description + (f", where {where}" if where else "")

    def run(self, work: Callable[[Source], Any]) -> Any:
        try:
            return work(self._source)
        except QuotesInDoubt:
            self._source = self._opener(replace(self._options, surveys_quotes=True))
        return work(self._source)

    def report(self, skipped: object) -> None:
        notice, self.on_notice = self.on_notice, None
        if notice and skipped:
            notice(str(skipped))

    def refuse_nothing_kept(self) -> None:
        if self._options.where:
            raise no_rows(self._options.where, self._name)

    def head(self, columns: Sequence[str]) -> pa.Table:
        return self.run(lambda source: source.head(columns))

    def rows(
        self,
        columns: Sequence[str],
        levels: Collection[str] = (),
        tall: bool = False,
        numbers: Collection[str] = (),
    ) -> Blocks[Rows]:
        return _WatchedBlocks(self, lambda source: source.rows(columns, levels, tall, numbers))

    def write(self, request: WriteRequest) -> Any:
        # Known first, so that an empty output never replaces a good one.
        columns = request.scorer.columns[:1]
        may_be_empty = self._options.where and not self.head(columns).num_rows
        if may_be_empty and not self.run(lambda source: source.rows(columns).fold(_row_count)):
            self.refuse_nothing_kept()
        return self.run(lambda source: source.write(request))


@dataclass(frozen=True)
class _Counting:
    """A pass's steps, with the block's skipped lines beside the result that is merged."""

    steps: tuple[Function, ...]
    keeps: bool = False

    @property
    def func(self) -> Function:
        """As a partial has, so that Spark's job is still named after the work."""
        return getattr(self.steps[-1], "func", self.steps[-1])

    def __call__(self, rows: Rows) -> tuple[Any, Any]:
        result: Any = rows
        for step in self.steps:
            result = step(result)
        return (result[0], (result[1], rows.skipped)) if self.keeps else (result, rows.skipped)


@dataclass(frozen=True)
class _WatchedBlocks:
    watcher: WatchedSource
    blocks_of: Callable[[Source], Blocks[Rows]]
    steps: tuple[Function, ...] = ()

    def map(self, function: Function) -> "_WatchedBlocks":
        return replace(self, steps=(*self.steps, function))

    def fold(self, function: Function) -> Any:
        counting = _Counting((*self.steps, function))
        return self._total(self.watcher.run(lambda source: self.blocks_of(source).fold(counting)))

    def keep(self, function: Function) -> tuple[Blocks[Any], Any]:
        counting = _Counting((*self.steps, function), keeps=True)
        kept, counted = self.watcher.run(lambda source: self.blocks_of(source).keep(counting))
        if counted is None:
            kept.release()
        return kept, self._total(counted)

    def release(self) -> None:
        pass

    def _total(self, counted: tuple[Any, Any] | None) -> Any:
        if counted is None:
            self.watcher.refuse_nothing_kept()
        total, skipped = counted or (None, None)
        self.watcher.report(skipped)
        return total

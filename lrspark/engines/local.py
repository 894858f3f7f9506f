"""The local engine: threads over blocks, and no JVM."""

import sys
import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import takewhile
from typing import Any

import pyarrow as pa

from lrcore.dataset import HEAD_ROWS, Rows, merge, total_of
from lrcore.score.margins import Tally
from lrspark.engines.resources import (
    MB,
    cache_budget,
    has_resource_limit,
    has_stated_limit,
    reading_threads,
    usable_cores,
)
from lrspark.engines.source import Function, WriteRequest, describe_files
from lrspark.engines.spill import LocalCache
from lrspark.engines.threads import chained, in_order, overlapped, thread_pool

_RAW_BLOCK_BYTES = 32 * MB  # what `block_rows` allows a block of doubles
_MOST_BLOCKS_AHEAD = 64  # of the consumer, for each thread: more would only hold memory

_blas_lock = threading.Lock()
_blas_limits = ExitStack()
_blas_users = 0


@lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """The scan is slow, and a new library comes only with a new module."""
    if not find_spec("threadpoolctl"):  # a cluster's driver that runs from the zip
        return None
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def local_threads() -> Iterator[None]:
    """Hold BLAS to one thread, since ours already fill the cores. The last thread to leave restores it."""
    global _blas_users
    with _blas_lock:
        libraries = _libraries(len(sys.modules))
        # A server's calls may always overlap, so only a limit that changes something is remembered.
        if libraries and any(each.num_threads != 1 for each in libraries.lib_controllers):
            _blas_limits.enter_context(libraries.limit(limits=1))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limits.close()


@dataclass(frozen=True)
class LocalBlocks:
    """Blocks that threads fetch, each on its own or, when `streamed`, as the run that a split yields."""

    fetchers: Sequence[Callable[[], Any]]
    streamed: bool = False
    steps: tuple[Function, ...] = ()
    cache: LocalCache | None = None

    @staticmethod
    def of(blocks: Iterable[Any]) -> "LocalBlocks":
        return LocalBlocks([partial(lambda block: block, block) for block in blocks])

    def map(self, function: Function) -> "LocalBlocks":
        return replace(self, steps=(*self.steps, function))

    def fold(self, function: Function) -> Any:
        with closing(self.map(function).results(merged=True)) as results:
            return total_of(results)

    def keep(self, function: Function) -> "tuple[LocalBlocks, Any]":
        return LocalCache(cache_budget()).keep(self, function)

    def release(self) -> None:
        if self.cache:
            self.cache.release()

    def results(self, merged: bool = False) -> Generator[Any, None, None]:
        """Every mapped block in input order or, if `merged`, each split's total."""
        # Each thread holds results of its own, so a hard limit binds passes over a cache too.
        is_bound = self.streamed or has_stated_limit() or has_resource_limit()
        cores = reading_threads() if is_bound else usable_cores()
        if not self.streamed and min(cores, len(self.fetchers)) <= 1:
            yield from (self._apply(fetch()) for fetch in self.fetchers)
            return
        with thread_pool(cores, "lrspark") as pool:
            if not self.streamed:
                yield from in_order(pool, lambda fetch: self._apply(fetch()), self.fetchers, 2 * cores)
                return

            stop = threading.Event()

            def run(read: Callable[[], Iterable[Any]]) -> Generator[Any, None, None]:
                # A split can be a whole compressed file, so it is given up between blocks.
                blocks = takewhile(lambda _: not stop.is_set(), read())
                if len(self.fetchers) < cores:
                    results = overlapped(pool, self._apply, blocks, cores // len(self.fetchers) + 1)
                else:
                    results = (self._apply(block) for block in blocks)
                with closing(results):
                    yield from [total_of(results)] if merged else results

            if merged and len(self.fetchers) == 1:  # nothing could use the time that this thread waits
                yield from run(self.fetchers[0])
                return
            ahead = 0 if merged else min(_MOST_BLOCKS_AHEAD, cache_budget() // (cores * _RAW_BLOCK_BYTES))
            yield from chained(run, self.fetchers, cores, max(2, ahead), stop)

    def _apply(self, block: Any) -> Any:
        for step in self.steps:
            block = step(block)
        return block


class LocalSource:
    """Files from `sources.files.open_files`, or an Arrow table.

    `searched` is the paths as the user typed them. No output may go within a folder or glob among them.
    """

    def __init__(self, data: Any, searched: Sequence[str] = ()) -> None:
        self._data = data
        self._searched = searched
        self._in_memory = isinstance(data, pa.Table)

    @property
    def schema(self) -> pa.Schema:
        return self._data.schema

    @property
    def description(self) -> str:
        if self._in_memory:
            return f"{self._data.num_rows:,} rows in memory, on the local engine"
        return f"{describe_files(self._data)}, read by Arrow on the local engine"

    def head(self, columns: Sequence[str]) -> pa.Table:
        return self._data.select(columns).slice(0, HEAD_ROWS) if self._in_memory else self._data.head(columns)

    def rows(
        self,
        columns: Sequence[str],
        levels: Collection[str] = (),
        tall: bool = False,
        numbers: Collection[str] = (),
    ) -> LocalBlocks:
        from lrspark.sources.memory import table_splits

        if not self._in_memory:
            self._data.require(columns)
        splits = table_splits(self._data, tall) if self._in_memory else self._data.splits
        return LocalBlocks(
            [partial(split.read, columns, levels, tall, numbers) for split in splits], streamed=True
        )

    def write(self, request: WriteRequest) -> Tally | None:
        from lrspark.output.formats import format_for
        from lrspark.output.publish import single_file

        layout = format_for(request.output, request.scorer.schema)

        def scored(rows: Rows) -> tuple[Any, Tally]:
            table, tally = request.scorer(rows)
            return layout.encode(table), tally

        total = None
        inputs = [] if self._in_memory else [*self._searched, *self._data.paths]
        with (
            single_file(request.output, request.overwrite, inputs, layout.extension) as (sink, replaces),
            local_threads(),
        ):
            blocks = self.rows(request.scorer.columns, numbers=request.scorer.numbers).map(scored)
            with layout.writer(sink) as append, closing(blocks.results()) as results:
                for encoded, tally in results:
                    append(encoded)
                    total = merge(total, tally)
            request.approve(total, replaces)
        return total

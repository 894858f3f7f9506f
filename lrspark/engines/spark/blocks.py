"""A dataset's passes as Spark jobs."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any

from lrspark.engines.source import BlockCache, Function
from lrspark.engines.spark import tasks, wire
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.channels import Batches, Channel
from lrspark.engines.spark.failures import SPARK_ERRORS
from lrspark.engines.spark.merging import merged
from lrspark.engines.spark.runtime import Broadcast, settings
from lrspark.engines.spark.tasks import Origin, Pass

Guard = Callable[[], AbstractContextManager[None]]

_TASK_BYTES = 1 << 30  # each Python task is dear to start, so they are few and large
_GROWING_TASK_BYTES = 128 << 20  # Spark's own size of a task: a cluster grows only if tasks wait
_CLOSURE_BYTES = 256 << 10  # Spark broadcasts a closure anyway, and below this a variable of ours costs more
_FEW_PARTITIONS = 8  # not worth the job that counts the cores


def task_count(spark: Any, size: int) -> int:
    """Whole waves of tasks."""
    slots = backend(spark).cores()
    if spark.conf.get("spark.dynamicAllocation.enabled", "false").lower() == "true":
        slots = max(slots, size // _GROWING_TASK_BYTES)
    return slots * max(1, -(-size // (slots * _TASK_BYTES)))


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__).strip("_<>")


class SparkCache(BlockCache):
    """The pass that makes its blocks outlives them, while a later cache may have to be recomputed."""

    def __init__(self, parent: "SparkCache | None") -> None:
        self.maker: Broadcast | None = None
        self.free_blocks: Callable[[], None] | None = None
        self.holders: int | None = None  # the executors that have blocks, where that is known
        self._parent, self._users, self._released = parent, 1, False
        if parent:
            parent._users += 1

    def release(self) -> None:
        if not self._released:
            self._released = True
            if self.free_blocks:
                with suppress(*SPARK_ERRORS):
                    self.free_blocks()
            self._leave()

    def _leave(self) -> None:
        self._users -= 1
        if not self._users:
            if self.maker:
                self.maker.destroy()
            if self._parent:
                self._parent._leave()


class PersistedCache(SparkCache):
    """Records that Spark itself holds, in the backend's channel."""

    def _fill(self, blocks: "SparkBlocks", function: Function) -> "tuple[SparkBlocks, Any]":
        spark, feed = blocks.spark, None
        with blocks.running(f"caching blocks ({name_of(function)})"):
            self.maker = blocks.send(Pass(blocks.origin, (*blocks.steps, function), keeps=True))
            records = blocks.feed.pipe(partial(tasks.run, self.maker))
            with settings(spark, records.cache_settings) as taken:
                with suppress(*SPARK_ERRORS):
                    feed = records.persisted() if taken else None
                if feed:
                    self.free_blocks = feed.unpersist
                    outcome: Any = merged(feed, blocks.partitions or records.partitions, None)[0]
                    total, size, count = outcome or (None, 0, 0)
                    if count > _FEW_PARTITIONS and count > 2 * (wanted := task_count(spark, size)):
                        feed = feed.coalesced(wanted)
                    return SparkBlocks(spark, feed, tasks.Stored(wire.BLOCK), count, cache=self), total
        # The session refuses to cache. Every later pass recomputes the blocks, from those under them.
        pairs = replace(blocks.map(function), cache=self)
        return pairs.map(itemgetter(0)), pairs.fold(itemgetter(1))


@dataclass(frozen=True)
class SparkBlocks:
    spark: Any
    feed: Batches | Channel
    origin: Origin
    partitions: int | None = None
    steps: tuple[Function, ...] = ()
    cache: SparkCache | None = None
    keeps_in: type[SparkCache] = PersistedCache
    guard: Guard = nullcontext  # around each pass
    result_sizes: dict[str, int] = field(default_factory=dict)  # by function, from earlier passes

    def map(self, function: Function) -> "SparkBlocks":
        return replace(self, steps=(*self.steps, function))

    def fold(self, function: Function) -> Any:
        return self.run(Pass(self.origin, (*self.steps, function)), name_of(function))

    def keep(self, function: Function) -> "tuple[SparkBlocks, Any]":
        return self.keeps_in(self.cache).keep(self, function)

    def release(self) -> None:
        if self.cache:
            self.cache.release()

    @contextmanager
    def running(self, doing: str) -> Iterator[None]:
        with self.guard(), backend(self.spark).job(doing), settings(self.spark, self.feed.settings):
            yield

    def send(self, work: Pass) -> Broadcast:
        backend(self.spark).ship_code()
        # Spark shares one cache between equal plans, and either owner could then release it.
        unique = replace(work, identity=uuid.uuid4().hex)
        return backend(self.spark).broadcast(unique, _CLOSURE_BYTES, getattr(self.origin, "maker", None))

    def run(self, work: Pass, name: str, doing: str = "running a pass") -> Any:
        with self.running(f"{doing} ({name})"):
            sent = self.send(work)
            try:
                results = self.feed.pipe(partial(tasks.run, sent))
                partitions = self.partitions or results.partitions
                total, self.result_sizes[name] = merged(results, partitions, self.result_sizes.get(name))
                return total
            finally:
                sent.destroy()


def _one_block(_: Iterator[Any]) -> Iterator[tuple[int, Iterator[Any]]]:
    yield 0, iter([None])


def on_executor(spark: Any, function: Callable[[], Any]) -> Any:
    """Call a function where the tasks run, which may see other disks and credentials than we do."""
    return SparkBlocks(spark, backend(spark).idle_tasks(1), _one_block, 1).fold(lambda _: function())

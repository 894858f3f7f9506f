"""A dataset's passes as Spark jobs."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any

from lrspark.engines.spark import tasks, wire
from lrspark.engines.spark.cache import Cache
from lrspark.engines.spark.channels import Batches, Channel, idle_tasks
from lrspark.engines.spark.failures import SPARK_ERRORS
from lrspark.engines.spark.merging import merged
from lrspark.engines.spark.runtime import Broadcast, cores, job, settings
from lrspark.engines.spark.shipping import ship
from lrspark.engines.spark.tasks import Function, Origin, Pass

_TASK_BYTES = 1 << 30
# Spark broadcasts a closure anyway, and below this a variable of our own costs more.
_CLOSURE_BYTES = 256 << 10


def task_count(spark: Any, size: int) -> int:
    """Few, large tasks, because each Python task is dear: whole waves of them, of up to a gigabyte each."""
    slots = cores(spark)
    if spark.conf.get("spark.dynamicAllocation.enabled", "false").lower() == "true":
        slots = max(slots, 8 * size // _TASK_BYTES)  # the cluster grows only if tasks wait
    return slots * max(1, -(-size // (slots * _TASK_BYTES)))


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__).strip("_<>")


@dataclass(frozen=True)
class SparkBlocks:
    spark: Any
    feed: Batches | Channel
    origin: Origin
    partitions: int | None = None
    steps: tuple[Function, ...] = ()
    cache: Cache | None = None
    result_sizes: dict[str, int] = field(default_factory=dict)  # by function, from earlier passes

    def map(self, function: Function) -> "SparkBlocks":
        return replace(self, steps=(*self.steps, function))

    def fold(self, function: Function) -> Any:
        return self._run(Pass(self.origin, (*self.steps, function)), name_of(function))

    def fold_partitions(self, function: Callable[[Iterator[Any]], Any]) -> Any:
        """One pass, in which the function sees all the blocks of a partition."""
        return self._run(Pass(self.origin, self.steps, function), name_of(function))

    def keep(self, function: Function) -> "tuple[SparkBlocks, Any]":
        with (
            job(self.spark, f"caching blocks ({name_of(function)})"),
            settings(self.spark, self.feed.settings),
        ):
            broadcast = self._send(Pass(self.origin, (*self.steps, function), keeps=True))
            cache = Cache(broadcast, self.cache)
            try:
                outcome = self._fill(cache, broadcast)
            except BaseException:
                cache.release()
                raise
        if outcome:
            return outcome
        # Without a cache, every later pass recomputes the blocks, so it still needs those under them.
        pairs = replace(self.map(function), cache=cache)
        return pairs.map(itemgetter(0)), pairs.fold(itemgetter(1))

    def release(self) -> None:
        if self.cache:
            self.cache.release()

    def _send(self, work: Pass) -> Broadcast:
        ship(self.spark)
        # Spark shares one cache between equal plans, and either owner could then release it.
        unique = replace(work, identity=uuid.uuid4().hex)
        return Broadcast(self.spark, unique, _CLOSURE_BYTES, holds=getattr(self.origin, "maker", None))

    def _run(self, work: Pass, name: str, doing: str = "running a pass") -> Any:
        with job(self.spark, f"{doing} ({name})"), settings(self.spark, self.feed.settings):
            broadcast = self._send(work)
            try:
                results = self.feed.pipe(partial(tasks.run, broadcast))
                partitions = self.partitions or results.partitions
                total, self.result_sizes[name] = merged(results, partitions, self.result_sizes.get(name))
                return total
            finally:
                broadcast.destroy()

    def _fill(self, cache: Cache, broadcast: Broadcast) -> "tuple[SparkBlocks, Any] | None":
        """None where the session refuses to cache."""
        records = self.feed.pipe(partial(tasks.run, broadcast))
        with settings(self.spark, records.cache_settings) as taken:
            feed = None
            with suppress(*SPARK_ERRORS):
                feed = records.persisted() if taken else None
            if feed is None:
                return None
            cache.free_blocks = feed.unpersist
            outcome: Any = merged(feed, self.partitions or records.partitions, None)[0]
        total, size, partitions = outcome or (None, 0, 0)
        if partitions > 8 and partitions > 2 * (wanted := task_count(self.spark, size)):
            feed = feed.coalesced(wanted)
        return SparkBlocks(self.spark, feed, tasks.Stored(wire.BLOCK), partitions, cache=cache), total


def _one_block(_: Iterator[Any]) -> Iterator[tuple[int, Iterator[Any]]]:
    yield 0, iter([None])


def _call(function: Callable[[], Any], _: None) -> Any:
    return function()


def on_executor(spark: Any, function: Callable[[], Any]) -> Any:
    """Call a function where the tasks run, which may see other disks and credentials than we do."""
    return SparkBlocks(spark, idle_tasks(spark, 1), _one_block, 1).fold(partial(_call, function))

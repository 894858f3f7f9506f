"""Blocks that tasks read from files, and cache on their executors' disks."""

import threading
import uuid
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from lrcore.errors import LrsparkError
from lrspark.engines.source import Function
from lrspark.engines.spark import scratch
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.blocks import PersistedCache, SparkBlocks, SparkCache, name_of
from lrspark.engines.spark.channels import RddChannel
from lrspark.engines.spark.failures import explained
from lrspark.engines.spark.tasks import Pass

LEAST_BYTES = 16 << 20  # of files: below it, the job that deletes the blocks costs more than they save
_ERASING_SECONDS = 10  # that job is not waited for long, since the executors may be gone


class DiskCache(SparkCache):
    def _fill(self, blocks: SparkBlocks, function: Function) -> tuple[SparkBlocks, Any]:
        name, steps, under = uuid.uuid4().hex, (*blocks.steps, function), blocks.origin
        if isinstance(under, scratch.Scratch):
            under = replace(under, is_released=True)  # it may be, by the time that blocks are lost
        with explained("caching blocks"):
            # Empty partitions, persisted, so that Spark sends each task to where it first ran.
            assert isinstance(blocks.feed, RddChannel)
            homes = blocks.feed.follower().persisted()
            self.free_blocks = partial(_erase, homes, name)
            self.maker = blocks.send(Pass(under, steps))
        at_home = replace(blocks, feed=homes)
        storing = Pass(blocks.origin, steps, partial(scratch.store, name))
        total, holders = at_home.run(storing, name_of(function), "caching blocks")
        self.holders = len(set(holders))
        stored = scratch.Scratch(name, self.maker)
        return replace(at_home, origin=stored, steps=(), cache=self, result_sizes={}), total


def cache_for_files(spark: Any, size: int) -> type[SparkCache]:
    return DiskCache if size >= LEAST_BYTES and backend(spark).may_cache_on_disks() else PersistedCache


def _erase(homes: RddChannel, name: str) -> None:
    def erase() -> None:
        with suppress(LrsparkError), backend(homes.spark).job("deleting cached blocks"):
            try:
                homes.pipe(partial(scratch.erase, name)).collected()
            finally:
                homes.unpersist()

    thread = threading.Thread(target=erase, daemon=True)
    thread.start()
    thread.join(_ERASING_SECONDS)

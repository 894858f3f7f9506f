"""Blocks that tasks read from files, and cache on their executors' disks."""

import threading
import uuid
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from lrcore.errors import LrsparkError
from lrspark.engines.spark import scratch
from lrspark.engines.spark.blocks import SparkBlocks, name_of
from lrspark.engines.spark.cache import Cache
from lrspark.engines.spark.channels import RddChannel
from lrspark.engines.spark.failures import explained
from lrspark.engines.spark.runtime import is_connect, job
from lrspark.engines.spark.tasks import Function, Pass

LEAST_BYTES = 16 << 20  # of files: below it, the job that deletes the blocks costs more than they save
_ERASING_SECONDS = 10


def may_use_disks(spark: Any, size: int) -> bool:
    """Only Spark can encrypt a cache, and only an RDD can hold tasks to their executors."""
    if size < LEAST_BYTES or is_connect(spark):
        return False
    return spark.sparkContext.getConf().get("spark.io.encryption.enabled", "false").strip().lower() != "true"


class FileBlocks(SparkBlocks):
    def keep(self, function: Function) -> "tuple[SparkBlocks, Any]":
        name, steps = uuid.uuid4().hex, (*self.steps, function)
        with explained("caching blocks"):
            # Empty partitions, persisted, so that Spark sends each task to where it first ran.
            assert isinstance(self.feed, RddChannel)
            homes = self.feed.follower().persisted()
            under = self.origin
            if isinstance(under, scratch.Scratch):
                under = replace(under, is_released=True)  # it may be, by the time that blocks are lost
            maker = self._send(Pass(under, steps))
        cache = Cache(maker, self.cache)
        cache.free_blocks = partial(_erase, homes, name)
        try:
            storing = Pass(self.origin, steps, partial(scratch.store, name))
            total = replace(self, feed=homes)._run(storing, name_of(function), "caching blocks")
        except BaseException:
            cache.release()
            raise
        return FileBlocks(
            self.spark, homes, scratch.Scratch(name, maker), self.partitions, cache=cache
        ), total


def _erase(homes: RddChannel, name: str) -> None:
    """The job is not waited for long, since the executors may be gone."""

    def erase() -> None:
        with suppress(LrsparkError), job(homes.spark, "deleting cached blocks"):
            try:
                homes.pipe(partial(scratch.erase, name)).rdd.collect()
            finally:
                homes.unpersist()

    thread = threading.Thread(target=erase, daemon=True)
    thread.start()
    thread.join(_ERASING_SECONDS)

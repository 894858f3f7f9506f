"""Files shared among tasks, and shared again when executors join."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

from lrspark.engines.source import Function
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.blocks import SparkBlocks, task_count
from lrspark.engines.spark.failures import explained
from lrspark.engines.spark.tasks import OwnSplits

_WORTH_A_READ = 1.25  # times as many tasks, or executors. A late executor gets its blocks only by reading.


def shares_of(spark: Any, splits: Sequence[Any]) -> list[bytes]:
    """Groups of neighbouring splits, of about equal size, one for each task."""
    total = sum(split.size + 1 for split in splits)
    count = task_count(spark, total)
    shares: dict[int, list[Any]] = {}
    start = 0
    for split in splits:
        shares.setdefault((2 * start + split.size) * count // (2 * total), []).append(split)
        start += split.size + 1
    return [pickle.dumps(share) for share in list(shares.values()) or [[]]]


@dataclass(frozen=True)
class FileBlocks(SparkBlocks):
    """Blocks whose origin is `OwnSplits`."""

    def keep(self, function: Function) -> tuple[Any, Any]:
        files = SparkBlocks(**vars(self))
        if backend(self.spark).executors() is None:
            return files.keep(function)
        return _keep(files, files, function)


def _keep(blocks: SparkBlocks, from_files: SparkBlocks, function: Function) -> "tuple[_Following, Any]":
    """`from_files` gives the same blocks as `blocks`, with no cache."""
    kept, total = blocks.keep(function)
    return _Following(_Placement(kept, from_files.map(function).map(itemgetter(0)))), total


def _with_no_summary(block: Any) -> tuple[Any, None]:
    return block, None


class _Placement:
    """A cache holds each task to the executor with its blocks, so it is made again on a larger cluster."""

    def __init__(self, kept: SparkBlocks, from_files: SparkBlocks) -> None:
        self.kept, self.from_files = kept, from_files
        self._executors: int | None = None  # when last weighed

    def current(self) -> SparkBlocks:
        with explained("planning a pass"):
            executors = backend(self.kept.spark).executors()
            if executors and executors != self._executors:
                self._executors = executors
                self._spread_over(executors)
        return self.kept

    def _spread_over(self, executors: int) -> None:
        spark, origin, cache = self.kept.spark, self.from_files.origin, self.kept.cache
        assert isinstance(origin, OwnSplits)
        shares = shares_of(spark, [split for share in origin.shares for split in pickle.loads(share)])
        holders = cache.holders if cache else None
        has_more_tasks = len(shares) >= _WORTH_A_READ * len(origin.shares)
        if has_more_tasks or (holders and min(executors, len(shares)) >= _WORTH_A_READ * holders):
            self.from_files = replace(
                self.from_files,
                feed=backend(spark).idle_tasks(len(shares)),
                origin=replace(origin, shares=shares),
                partitions=len(shares),
            )
            self.kept.release()  # first, so that no disk holds the blocks twice
            self.kept = self.from_files.keep(_with_no_summary)[0]


@dataclass(frozen=True)
class _Following:
    """Cached blocks, wherever they are now."""

    placement: _Placement
    steps: tuple[Function, ...] = ()

    def map(self, function: Function) -> "_Following":
        return replace(self, steps=(*self.steps, function))

    def fold(self, function: Function) -> Any:
        return self._after(self.placement.current()).fold(function)

    def keep(self, function: Function) -> "tuple[_Following, Any]":
        blocks = self._after(self.placement.current())
        return _keep(blocks, self._after(self.placement.from_files), function)

    def release(self) -> None:
        self.placement.kept.release()

    def _after(self, blocks: SparkBlocks) -> SparkBlocks:
        return replace(blocks, steps=(*blocks.steps, *self.steps))

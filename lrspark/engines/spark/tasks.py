"""What runs on the executors."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import chain, groupby
from typing import Any

from pyspark import TaskContext

from lrcore.dataset import merge, total_of
from lrcore.errors import LrsparkError
from lrspark.engines.source import Function
from lrspark.engines.spark import wire, workers
from lrspark.engines.spark.failures import missing_library
from lrspark.engines.spark.runtime import Broadcast
from lrspark.sources.stores import StorageError

# From a task's input to the partitions in it, each with its number and its blocks.
Origin = Callable[[Iterator[Any]], Iterator[tuple[int, Iterator[Any]]]]


def partition_number() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()


@dataclass(frozen=True)
class Stored:
    """The origin for values of one kind in a channel. Each `fan` neighbouring partitions count as one."""

    kind: int
    fan: int = 1

    def __call__(self, stream: Iterator[Any]) -> Iterator[tuple[int, Iterator[Any]]]:
        for partition, group in groupby(wire.messages(stream), lambda each: each.partition // self.fan):
            yield partition, (each.value() for each in group if each.kind in (self.kind, wire.FAILURE))


@dataclass(frozen=True)
class OwnSplits:
    """The origin for tasks that read files themselves."""

    shares: Sequence[bytes]  # pickled apart, so that a task builds only its own splits
    columns: Sequence[str]
    levels: frozenset[str]
    tall: bool
    numbers: frozenset[str] = frozenset()

    def __call__(self, _: Iterator[Any]) -> Iterator[tuple[int, Iterator[Any]]]:
        splits = pickle.loads(self.shares[partition_number()])
        runs = (split.read(self.columns, self.levels, self.tall, self.numbers) for split in splits)
        yield partition_number(), chain.from_iterable(runs)


@dataclass(frozen=True)
class Pass:
    """One task's work. It sends a result for each partition, and before it any blocks to be kept."""

    origin: Origin
    steps: tuple[Function, ...] = ()
    finish: Callable[[Iterator[Any]], Any] = total_of
    keeps: bool = False
    identity: str = ""

    def blocks(self, stream: Iterator[Any]) -> Iterator[tuple[int, Iterator[Any]]]:
        for partition, blocks in self.origin(stream):
            for step in self.steps:
                blocks = map(step, blocks)
            yield partition, blocks

    def __call__(self, stream: Iterator[Any]) -> Iterator[bytes]:
        for partition, blocks in self.blocks(stream):
            if self.keeps:
                yield from self._keep(partition, blocks)
            else:
                yield from wire.records(wire.RESULT, partition, self.finish(blocks))

    def _keep(self, partition: int, pairs: Iterator[Any]) -> Iterator[bytes]:
        total, size = None, 0
        for kept, summary in pairs:
            total = merge(total, summary)
            for record in wire.records(wire.BLOCK, partition, kept):
                size += len(record)
                yield record
        yield from wire.records(wire.RESULT, partition, (total, size, 1))


def run(work: Broadcast, stream: Iterator[Any]) -> Iterator[bytes]:
    """An error in the data is sent as a result, since Spark would retry it and then bury it in a trace."""
    workers.hurry_connection()
    try:
        if not find_spec("scipy"):  # only later passes import it
            raise missing_library("scipy")
        with work.naming_differences():
            yield from work.open()(stream)
    except StorageError:
        raise
    except LrsparkError as error:
        yield from wire.records(wire.FAILURE, partition_number(), error)
    deque(stream, maxlen=0)  # Spark reuses a worker only if it has read all its input
    workers.spare_libraries_from_collection()

"""Where binary records live between tasks.

On classic Spark that is an RDD of byte arrays, since a pass over one takes half as long as a pass over a
cached DataFrame. Connect has no RDDs, so there it is a DataFrame with one binary column.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import pyarrow as pa
from pyspark import StorageLevel

from lrspark.engines.spark import wire
from lrspark.engines.spark.runtime import BATCH_ROWS

Task = Callable[[Iterator[Any]], Iterator[bytes]]

_RECORDS_IN_BATCH = 16  # about a megabyte
_ROOMY_HEAP_MB = 4096  # below it, the system's file cache holds blocks better than the heap does


def _as_batches(task: Task, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    stream = task(batches)
    while group := list(islice(stream, _RECORDS_IN_BATCH)):
        yield pa.record_batch([pa.array(group, pa.binary())], ["value"])
    _return_free_memory()


def _return_free_memory() -> None:
    """This worker now idles in the executor's container, as passes over an RDD have other workers."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()  # trims the C heap, which NumPy uses


def _on_records(task: Task, batches: Iterator[pa.RecordBatch]) -> Iterator[bytes]:
    return task(memoryview(cell.as_buffer()).cast("B") for batch in batches for cell in batch.column(0))


@dataclass(frozen=True)
class Batches:
    """A DataFrame, whose tasks are fed its Arrow batches."""

    frame: Any
    settings: dict[str, object]
    channel: Callable[[Any], "Channel"]  # for the DataFrame of records that the tasks return

    def pipe(self, task: Task) -> "Channel":
        return self.channel(self.frame.mapInArrow(partial(_as_batches, task), "value binary"))


@dataclass(frozen=True)
class FrameChannel:
    spark: Any
    frame: Any

    partitions: ClassVar[None] = None
    settings: ClassVar[dict[str, object]] = {BATCH_ROWS: _RECORDS_IN_BATCH}
    # Java's serialiser holds a hundred cached batches at a time, so each must be small.
    cache_settings: ClassVar[dict[str, object]] = {
        "spark.sql.inMemoryColumnarStorage.batchSize": 4,
        "spark.sql.inMemoryColumnarStorage.compressed": "false",
    }

    def pipe(self, task: Task) -> "Channel":
        return Batches(self.frame, {}, partial(FrameChannel, self.spark)).pipe(partial(_on_records, task))

    def small_results(self, most_bytes: int) -> Iterable[bytes]:
        return [bytes(row[0]) for row in self.frame.where(wire.small_results_sql(most_bytes)).collect()]

    def persisted(self) -> "Channel":
        return FrameChannel(self.spark, self.frame.persist(StorageLevel.MEMORY_AND_DISK_DESER))

    def unpersist(self) -> None:
        self.frame.unpersist()

    def coalesced(self, tasks: int) -> "Channel":
        return FrameChannel(self.spark, self.frame.coalesce(tasks))


@dataclass(frozen=True)
class RddChannel:
    spark: Any
    rdd: Any
    ends_in_python: bool = False

    settings: ClassVar[dict[str, object]] = {}
    cache_settings: ClassVar[dict[str, object]] = {}

    @staticmethod
    def of(spark: Any, java_rdd: Any) -> "RddChannel":
        from pyspark import RDD  # a Connect client may lack it
        from pyspark.serializers import NoOpSerializer

        return RddChannel(spark, RDD(java_rdd, spark.sparkContext, NoOpSerializer()))

    @staticmethod
    def of_frame(spark: Any, records: Any) -> "RddChannel":
        return RddChannel.of(spark, getattr(records._jdf, "as")(_binary_encoder(spark)).javaRDD())

    @property
    def partitions(self) -> int:
        return self.rdd.getNumPartitions()

    @property
    def frame(self) -> Any:
        from pyspark.sql import DataFrame

        dataset = self.spark._jsparkSession.createDataset(self.rdd._jrdd.rdd(), _binary_encoder(self.spark))
        return DataFrame(dataset.toDF(), self.spark)

    def pipe(self, task: Task) -> "RddChannel":
        piped = self.rdd.mapPartitions(task)
        piped._bypass_serializer = True  # the records are bytes already
        return RddChannel(self.spark, piped, ends_in_python=True)

    def small_results(self, most_bytes: int) -> Iterable[bytes]:
        if self.ends_in_python:
            return self.pipe(partial(wire.small_results, most_bytes)).collected()
        return FrameChannel(self.spark, self.frame).small_results(most_bytes)

    def collected(self) -> list[bytes]:
        """Half of a short `RDD.collect` goes on Spark's inspection of its own closures, which this skips."""
        from pyspark.java_gateway import local_connect_and_auth

        jvm, records = self.spark._jvm, self.rdd._jrdd.collectAsync().get()
        address = jvm.PythonRDD.serveIterator(jvm.PythonUtils.toSeq(records).iterator(), "lrspark results")
        stream, connection = local_connect_and_auth(address[0], address[1])
        with connection, stream:
            connection.settimeout(None)  # the JVM may pause for longer than a connection is given
            return list(self.rdd._jrdd_deserializer.load_stream(stream))

    def persisted(self) -> "RddChannel":
        is_roomy = _heap_mb(self.spark) >= _ROOMY_HEAP_MB
        cached = RddChannel.of(self.spark, self.rdd._jrdd)
        cached.rdd.setName("lrspark blocks")
        cached.rdd.persist(StorageLevel.MEMORY_AND_DISK_DESER if is_roomy else StorageLevel.DISK_ONLY)
        return cached

    def unpersist(self) -> None:
        self.rdd.unpersist()

    def coalesced(self, tasks: int) -> "Channel":
        return RddChannel.of(self.spark, self.rdd._jrdd.coalesce(tasks))

    def follower(self) -> "RddChannel":
        """Another RDD of the same records, whose tasks prefer the same executors."""
        return RddChannel.of(self.spark, self.rdd._jrdd.sample(False, 1.0))


Channel = FrameChannel | RddChannel


def _heap_mb(spark: Any) -> int:
    """An executor's. In local mode the driver is the executor, whatever spark.executor.memory says."""
    context = spark.sparkContext._jsc.sc()
    if context.isLocal():
        return spark._jvm.java.lang.Runtime.getRuntime().maxMemory() >> 20
    return context.executorMemory()


def _binary_encoder(spark: Any) -> Any:
    return spark._jvm.org.apache.spark.sql.Encoders.BINARY()

"""All that differs between classic Spark, which has a JVM at hand, and Connect, which has only DataFrames."""

import hashlib
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import pyarrow as pa
from pyspark import cloudpickle

from lrspark.engines.spark import disks, shipping
from lrspark.engines.spark.channels import Batches, Channel, FrameChannel, RddChannel
from lrspark.engines.spark.failures import SPARK_ERRORS, explained
from lrspark.engines.spark.hadoop import HadoopStorage
from lrspark.engines.spark.runtime import Broadcast
from lrspark.output.storage import is_local

_LASTING_CLOSURE_BYTES = 400_000  # two fit under the 1 MB at which PySpark broadcasts a closure itself
_LASTING_BROADCASTS = 4  # each holds a file, so only those of the latest models are remembered

_lock = threading.Lock()
_shipped: WeakSet[Any] = WeakSet()
_shares_disk: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()  # by Connect session
_lasting: dict[tuple[Any, bytes], Broadcast] = {}  # the most recently used last


class Backend(ABC):
    context: Any  # what owns shipped code and broadcasts: the SparkContext, or else the session
    hadoop: HadoopStorage | None = None  # the driver's connectors
    lists_every_pass: bool  # or else a DataFrame keeps to the files that it first found
    _functions_module: str

    def __init__(self, spark: Any) -> None:
        self.spark = self.context = spark

    @property
    def functions(self) -> Any:
        """`pyspark.sql.functions` knows of Connect only through the builder of `pyspark.sql.SparkSession`."""
        return import_module(self._functions_module)

    @abstractmethod
    def cores(self) -> int: ...

    @abstractmethod
    def default_filesystem(self) -> str: ...

    @abstractmethod
    def sees(self, place: str) -> bool:
        """Whether the place is the same one to this process as to the tasks."""

    @abstractmethod
    def matches(self, pattern: str) -> bool:
        """Whether Spark finds anything at a glob."""

    @abstractmethod
    def channel(self, records: Any) -> Channel:
        """For a DataFrame of one binary column."""

    @abstractmethod
    def idle_tasks(self, count: int) -> Batches | RddChannel:
        """Partitions that hold nothing of use, for tasks that fetch their own input."""

    @abstractmethod
    def collect(self, limited: Any) -> list[pa.RecordBatch]:
        """Spark 3.5 has no toArrow, so these are the calls under it."""

    @abstractmethod
    def _add_code(self) -> None: ...

    def batches(self, frame: Any, settings: dict[str, object]) -> Batches:
        return Batches(frame, settings, self.channel)

    def executors(self) -> int | None:
        """Those of a cluster that have joined so far. None where that cannot change, or cannot be told."""
        return None

    def may_cache_on_disks(self) -> bool:
        return False

    def analysed_plan(self, frame: Any) -> Any | None:
        return None

    def for_stream(self, task: Any) -> Any:
        return task

    @contextmanager
    def job(self, doing: str) -> Iterator[None]:
        """Explain a failure of the jobs within, and name them in Spark's UI where that can be done."""
        with explained(doing):
            yield

    def ship_code(self) -> None:
        with _lock:
            if self.context not in _shipped:
                self._add_code()
                _shipped.add(self.context)

    def broadcast(self, value: Any, above_bytes: int = 0, holds: Broadcast | None = None) -> Broadcast:
        content = cloudpickle.dumps(value)
        return Broadcast(self._variable(content) if len(content) > above_bytes else content, holds)

    def lasting_broadcast(self, value: Any) -> Broadcast:
        """For a lazy DataFrame, which may run at any later time, so that it can never be destroyed.

        A variable keeps a file until the JVM collects it, so a large value gets one for all its DataFrames.
        """
        content = cloudpickle.dumps(value)
        if len(content) <= _LASTING_CLOSURE_BYTES:
            return Broadcast(content)
        key = self.context, hashlib.sha256(content).digest()
        with _lock:
            _lasting[key] = _lasting.pop(key) if key in _lasting else Broadcast(self._variable(content))
            if len(_lasting) > _LASTING_BROADCASTS:
                del _lasting[next(iter(_lasting))]
            return _lasting[key]

    def _variable(self, content: bytes) -> Any:
        return content


class Classic(Backend):
    hadoop: HadoopStorage
    lists_every_pass, _functions_module = False, "pyspark.sql.functions"

    def __init__(self, spark: Any) -> None:
        self.spark, self.context, self.hadoop = spark, spark.sparkContext, HadoopStorage(spark)

    def cores(self) -> int:
        if self.context._jsc.isLocal():
            return self.context.defaultParallelism
        # Only executors that have registered count. An empty job gives a new session's time to do so.
        self.idle_tasks(1).rdd._jrdd.count()
        return max(self.context.defaultParallelism, self._cores_asked_for())

    def _cores_asked_for(self) -> int:
        """A job starts while executors are pending, and those that join during a pass need tasks too."""
        setting = self.context._conf.get
        if self.context.master.startswith("spark://"):
            return int(setting("spark.cores.max", "0"))
        return int(setting("spark.executor.instances", "0")) * int(setting("spark.executor.cores", "1"))

    def executors(self) -> int | None:
        if self.context._jsc.isLocal():
            return None
        return self.context._jsc.sc().getExecutorMemoryStatus().size() - 1  # less the driver

    def default_filesystem(self) -> str:
        return self.hadoop.configuration.get("fs.defaultFS")

    def sees(self, place: str) -> bool:
        return True

    def matches(self, pattern: str) -> bool:
        return self.hadoop.matches(pattern)

    def channel(self, records: Any) -> Channel:
        return RddChannel.of_frame(self.spark, records)

    def idle_tasks(self, count: int) -> RddChannel:
        nothing = self.spark._jvm.java.util.ArrayList()
        return RddChannel.of(self.spark, self.context._jsc.parallelize(nothing, count))

    def collect(self, limited: Any) -> list[pa.RecordBatch]:
        # An Arrow collect would run every partition, where a plain one stops once it has enough rows.
        rows = self.spark._jsparkSession.createDataFrame(limited._jdf.collectAsList(), limited._jdf.schema())
        return type(limited)(rows, self.spark)._collect_as_arrow()

    def may_cache_on_disks(self) -> bool:
        """An RDD can hold tasks to their executors, but only Spark can encrypt a cache."""
        return self.context._conf.get("spark.io.encryption.enabled", "false").strip().lower() != "true"

    def analysed_plan(self, frame: Any) -> Any:
        return frame._jdf.queryExecution().analyzed()

    @contextmanager
    def job(self, doing: str) -> Iterator[None]:
        with explained(doing):
            before = self.context.getLocalProperty("spark.job.description")
            self.context.setJobDescription(f"lrspark: {doing}")
            try:
                yield
            finally:
                with suppress(*SPARK_ERRORS):
                    self.context.setJobDescription(before)

    def _add_code(self) -> None:
        # A shared JVM outlives this process. It serves the file to late executors, and refuses a used name.
        path = Path(self.context._temp_dir, f"lrspark-{uuid.uuid4().hex[:12]}.zip")
        path.write_bytes(shipping.archive())
        self.context.addPyFile(str(path))

    def _variable(self, content: bytes) -> Any:
        return self.context.broadcast(content)


class Connect(Backend):
    lists_every_pass, _functions_module = True, "pyspark.sql.connect.functions"

    def cores(self) -> int:
        # A long range is cut into as many partitions as the server has cores.
        numbers = self.spark.range(100_000).selectExpr("spark_partition_id() AS n")
        return numbers.selectExpr("max(n) + 1").first()[0]

    def default_filesystem(self) -> str:
        return self.spark.sql("SET fs.defaultFS").first()[1]

    def sees(self, place: str) -> bool:
        if not is_local(place):
            return False
        if self.spark not in _shares_disk:
            with self.job("looking at the server's disk"):
                self.ship_code()
                _shares_disk[self.spark] = disks.is_shared(self.spark)
        return _shares_disk[self.spark]

    def matches(self, pattern: str) -> bool:
        return bool(self.spark.read.format("binaryFile").load(pattern).columns)

    def channel(self, records: Any) -> Channel:
        return FrameChannel(self.spark, records)

    def idle_tasks(self, count: int) -> Batches:
        return self.batches(self.spark.range(0, count, 1, count), {})

    def collect(self, limited: Any) -> list[pa.RecordBatch]:
        return limited._to_table()[0].to_batches()

    def for_stream(self, task: Any) -> Any:
        return shipping.with_code(task)

    def _add_code(self) -> None:
        self.spark.addArtifacts(shipping.saved()[1], pyfile=True)


def backend(spark: Any) -> Backend:
    return Classic(spark) if "_jsparkSession" in vars(spark) else Connect(spark)

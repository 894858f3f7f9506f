"""What a pass borrows from the user's session, and gives back."""

import hashlib
import pickle
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from pyspark import cloudpickle

from lrspark.engines.spark.failures import SPARK_ERRORS, explained

BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
# PySpark turns a closure of over 1 MB into a broadcast variable of its own.
_LASTING_CLOSURE_BYTES = 400_000
_LASTING_PARCELS = 4

_lock = threading.Lock()
_borrowers: Counter[tuple[int, str]] = Counter()
_originals: dict[tuple[int, str], str | None] = {}
_lasting: "dict[tuple[Any, bytes], Broadcast]" = {}  # the most recently used last


def is_connect(spark: Any) -> bool:
    return "_jsparkSession" not in vars(spark)


def cores(spark: Any) -> int:
    if not is_connect(spark):
        context = spark.sparkContext
        # Only executors that have registered count. An empty job gives a new session's time to do so.
        if not context._jsc.isLocal():
            context._jsc.parallelize(spark._jvm.java.util.ArrayList(), 1).count()
        return context.defaultParallelism
    # A range is cut into as many partitions as the server has cores.
    return spark.range(100_000).selectExpr("spark_partition_id() AS n").selectExpr("max(n) + 1").first()[0]


@contextmanager
def _setting(spark: Any, key: str, value: str) -> Iterator[None]:
    """Threads may borrow one setting at once, as a tuner's do. The last of them restores it."""
    loan = (id(spark), key)
    with _lock:
        original = _originals[loan] if _borrowers[loan] else spark.conf.get(key, None)
        spark.conf.set(key, value)
        _originals[loan] = original
        _borrowers[loan] += 1
    try:
        yield
    finally:
        with _lock, suppress(*SPARK_ERRORS):
            _borrowers[loan] -= 1
            if not _borrowers[loan]:
                del _borrowers[loan], _originals[loan]
                spark.conf.unset(key) if original is None else spark.conf.set(key, original)


@contextmanager
def settings(spark: Any, values: Mapping[str, object]) -> Iterator[bool]:
    """Yields whether the session took them all: a serverless one refuses most settings."""
    with ExitStack() as stack:
        taken = 0
        for key, value in values.items():
            with suppress(*SPARK_ERRORS):
                stack.enter_context(_setting(spark, key, str(value)))
                taken += 1
        yield taken == len(values)


@contextmanager
def job(spark: Any, doing: str) -> Iterator[None]:
    """Name the jobs in Spark's UI, and explain their failure."""
    with explained(doing):
        if is_connect(spark):
            yield
            return
        context = spark.sparkContext
        before = context.getLocalProperty("spark.job.description")
        context.setJobDescription(f"lrspark: {doing}")
        try:
            yield
        finally:
            with suppress(*SPARK_ERRORS):
                context.setJobDescription(before)


class Broadcast:
    """A value on its way to the tasks: a broadcast variable on classic Spark, in the closure on Connect."""

    def __init__(
        self, spark: Any, value: Any, broadcast_above: int = 0, holds: "Broadcast | None" = None
    ) -> None:
        self._holds = holds  # a broadcast within the value: Spark sends only broadcasts that a closure names
        content = cloudpickle.dumps(value)
        self._broadcast = len(content) > broadcast_above and not is_connect(spark)
        self._content = spark.sparkContext.broadcast(content) if self._broadcast else content

    def open(self) -> Any:
        return pickle.loads(self._content.value if self._broadcast else self._content)

    def destroy(self) -> None:
        if self._broadcast:
            with suppress(OSError, *SPARK_ERRORS):
                self._content.destroy()


def lasting_broadcast(spark: Any, value: Any) -> Broadcast:
    """For a lazy DataFrame, which may run at any later time, so that its broadcast can never be destroyed.

    A broadcast keeps a file until the JVM collects it. So a small value goes in the closure, and a large one
    is broadcast once for all the DataFrames that use it.
    """
    content = cloudpickle.dumps(value)
    if len(content) <= _LASTING_CLOSURE_BYTES or is_connect(spark):
        return Broadcast(spark, value, broadcast_above=2 * _LASTING_CLOSURE_BYTES)
    key = spark.sparkContext, hashlib.sha256(content).digest()
    with _lock:
        _lasting[key] = _lasting.pop(key) if key in _lasting else Broadcast(spark, value)
        if len(_lasting) > _LASTING_PARCELS:
            del _lasting[next(iter(_lasting))]
        return _lasting[key]

"""What a pass borrows from the user's session, and gives back."""

import pickle
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from lrspark.engines import libraries
from lrspark.engines.spark.failures import SPARK_ERRORS

BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"

_lock = threading.Lock()
_borrowers: Counter[tuple[int, str]] = Counter()
_originals: dict[tuple[int, str], str | None] = {}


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


@dataclass(frozen=True)
class Broadcast:
    """A pickled value on its way to the tasks."""

    content: Any  # Spark's broadcast variable, or the bytes themselves, which then go in the closure
    holds: "Broadcast | None" = None  # one within the value: Spark sends only variables that a closure names
    versions: bytes = field(default_factory=libraries.versions)  # the driver's

    def naming_differences(self) -> AbstractContextManager[None]:
        return libraries.naming_differences(driver=self.versions)

    def open(self) -> Any:
        with self.naming_differences():
            return pickle.loads(self.content if isinstance(self.content, bytes) else self.content.value)

    def destroy(self) -> None:
        if not isinstance(self.content, bytes):
            with suppress(OSError, *SPARK_ERRORS):
                self.content.destroy()

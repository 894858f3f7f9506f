"""Whether a Connect server's tasks see the client's disk. Its address may be that of a tunnel."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa


def is_shared(spark: Any) -> bool:
    """A task must find a new file, which no copy has, and the same mounts, which no container has."""
    with tempfile.NamedTemporaryFile(prefix="lrspark-") as new:
        looking = partial(_look, new.name, _mounts())
        return spark.range(0, 1, 1, 1).mapInArrow(looking, "same boolean").collect()[0][0]


def _mounts() -> bytes:
    """Empty off Linux, where a container is another machine."""
    table = Path("/proc/self/mountinfo")
    return table.read_bytes() if table.exists() else b""


def _look(path: str, mounts: bytes, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for _ in batches:
        yield pa.record_batch([pa.array([os.path.exists(path) and _mounts() == mounts])], ["same"])

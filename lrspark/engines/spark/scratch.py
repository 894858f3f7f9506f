"""Blocks cached in files on the executor that made them, so that later passes never cross the JVM.

This suits only tasks that fetch their own input: one that lands elsewhere must make its blocks again.
"""

import json
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from lrcore.dataset import total_of
from lrspark.engines.packing import mapped, pack
from lrspark.engines.spark import workers
from lrspark.engines.spark.runtime import Broadcast
from lrspark.engines.spark.tasks import partition_number

_SIZES = "sizes"  # a partition's list of blocks, without which a deleted one would go unnoticed


def _folders(name: str) -> list[Path]:
    """One on each of the executor's disks. Spark deletes these directories when the application ends."""
    return [Path(disk, f"lrspark-{name}") for disk in os.environ["SPARK_LOCAL_DIRS"].split(",")]


def _place(name: str) -> Path:
    folders, partition = _folders(name), partition_number()
    return folders[partition % len(folders)] / str(partition)


def _writing(place: Path, pairs: Iterator[Any]) -> Iterator[Any]:
    """Each pair, once its block is written. The place appears only when whole, so never on a full disk."""
    draft = None
    with suppress(OSError):
        place.parent.mkdir(mode=0o700, exist_ok=True)
        draft = tempfile.mkdtemp(dir=place.parent)
    sizes: list[int] = []
    try:
        for pair in pairs:
            if draft:
                pieces = pack(pair[0])
                if not _written(Path(draft, str(len(sizes))), pieces):
                    shutil.rmtree(draft, ignore_errors=True)
                    draft = None
                sizes.append(sum(map(len, pieces)))
            yield pair
        if draft and _written(Path(draft, _SIZES), [json.dumps(sizes).encode()]):
            with suppress(OSError):  # another attempt was first
                os.rename(draft, place)
    finally:
        if draft:
            shutil.rmtree(draft, ignore_errors=True)


def _written(path: Path, pieces: Iterable[bytes | memoryview]) -> bool:
    try:
        with path.open("wb") as file:
            file.writelines(pieces)
    except OSError:
        return False
    return True


def _stored(place: Path) -> Generator[Any, None, int | None]:
    """The blocks, up to the first that is missing or cut short. Returns that one's number, or None."""
    given = 0
    with suppress(OSError, ValueError):
        for size in json.loads((place / _SIZES).read_bytes()):
            with (place / str(given)).open("rb") as file:
                block = mapped(file, 0, size)
            yield block
            given += 1
        return None
    return given


def store(name: str, pairs: Iterator[Any]) -> Any:
    """Write the first of each pair. Returns the merged seconds, and a list with a name for this executor."""
    return total_of(summary for _, summary in _writing(_place(name), pairs)), [str(_folders(name)[0])]


def erase(name: str, stream: Iterator[Any]) -> Iterator[bytes]:
    workers.hurry_connection()
    for folder in _folders(name):
        shutil.rmtree(folder, ignore_errors=True)
    deque(stream, maxlen=0)  # or Spark would end the worker, and the next would import everything again
    return iter(())


@dataclass(frozen=True)
class Scratch:
    """The origin for stored blocks."""

    name: str
    maker: Broadcast  # the pass that makes them
    is_released: bool = False  # if so, nothing would delete blocks that were stored again

    def __call__(self, stream: Iterator[Any]) -> Iterator[tuple[int, Iterator[Any]]]:
        yield partition_number(), self._blocks(_place(self.name), stream)

    def _blocks(self, place: Path, stream: Iterator[Any]) -> Iterator[Any]:
        lost = yield from _stored(place)
        if lost is None:
            return
        shutil.rmtree(place, ignore_errors=True)
        for _, pairs in self.maker.open().blocks(stream):
            made = pairs if self.is_released else _writing(place, pairs)
            yield from (block for block, _ in islice(made, lost, None))

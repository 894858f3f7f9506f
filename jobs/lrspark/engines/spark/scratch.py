"""Blocks cached in files on the executor that made them, so that later passes never cross the JVM.

This suits only tasks that fetch their own input: one that lands elsewhere must make its blocks again.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrcore.seam import total_of
from lrspark.engines.packing import mapped, pack
from lrspark.engines.spark.runtime import Parcel
from lrspark.engines.spark.tasks import partition_number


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
    try:
        for number, pair in enumerate(pairs):
            if draft and not _written(Path(draft, f"{number:09}"), pair[0]):
                shutil.rmtree(draft, ignore_errors=True)
                draft = None
            yield pair
        if draft:
            with suppress(OSError):  # another attempt was first
                os.rename(draft, place)
    finally:
        if draft:
            shutil.rmtree(draft, ignore_errors=True)


def _written(path: Path, block: Any) -> bool:
    try:
        with path.open("wb") as file:
            file.writelines(pack(block))
    except OSError:
        return False
    return True


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        return mapped(file)


def store(name: str, pairs: Iterator[Any]) -> Any:
    """Write the first of each pair, and merge the second."""
    return total_of(summary for _, summary in _writing(_place(name), pairs))


def erase(name: str, _: Iterator[Any]) -> Iterator[bytes]:
    for folder in _folders(name):
        shutil.rmtree(folder, ignore_errors=True)
    return iter(())


@dataclass(frozen=True)
class Scratch:
    """The origin for stored blocks."""

    name: str
    maker: Parcel  # the pass that makes them
    is_released: bool = False  # if so, nothing would delete blocks that were stored again

    def __call__(self, stream: Iterator[Any]) -> Iterator[tuple[int, Iterator[Any]]]:
        place = _place(self.name)
        if place.exists():
            yield partition_number(), map(_read, sorted(place.iterdir()))
            return
        for partition, pairs in self.maker.open().blocks(stream):
            yield partition, (block for block, _ in (pairs if self.is_released else _writing(place, pairs)))

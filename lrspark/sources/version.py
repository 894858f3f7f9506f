"""Which version of a file a run reads: the one that it listed."""

import os
import platform
import time
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import fs

from lrcore.errors import DataError

_SECOND = 10**9


@dataclass(frozen=True)
class Version:
    """Beside the file's size. Times are in nanoseconds."""

    modified: int
    listed: int
    listed_on: str

    @staticmethod
    def of(info: fs.FileInfo) -> "Version":
        return Version(info.mtime_ns or 0, time.time_ns(), platform.node())

    def is_on_disk(self, path: str, size: int) -> bool:
        now = os.stat(path)
        # Each node may have its own copy, with its own time, made before the run.
        is_copy = platform.node() != self.listed_on and now.st_ctime_ns < self.listed
        return now.st_size == size and (now.st_mtime_ns == self.modified or is_copy)

    def is_in_store(self, now: fs.FileInfo, size: int) -> bool:
        # A listing can give fractions of a second, which an object's own headers lack.
        return now.size == size and (now.mtime_ns or 0) // _SECOND == self.modified // _SECOND


def changed(name: str) -> DataError:
    return DataError(
        f"{name} changed while it was being read. Run again once nothing writes to it, or read a copy."
    )


class ListedBytes(pa.OSFile):
    """A local file that ends where it ended when listed, so that no reader chases its writer."""

    end: int

    def read(self, nbytes: int | None = None) -> bytes:
        left = max(0, self.end - self.tell())
        return super().read(left if nbytes is None else min(nbytes, left))

"""The local cache: blocks stay in memory up to a budget, and the rest go to an anonymous file."""

import mmap
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from lrcore.errors import LrsparkError
from lrspark.engines.packing import mapped, pack
from lrspark.engines.source import BlockCache, Function


class LocalCache(BlockCache):
    def __init__(self, budget: int) -> None:
        self._room = budget
        self._held: list[Any] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def _fill(self, blocks: Any, function: Function) -> tuple[Any, Any]:
        def stored(block: Any) -> tuple[list[Any], Any]:
            kept, summary = function(block)
            return [self._put(kept)], summary

        fetchers, total = blocks.fold(stored) or ([], None)
        return replace(blocks, fetchers=fetchers, streamed=False, steps=(), cache=self), total

    def _put(self, block: Any) -> Callable[[], Any]:
        """Store a block, and return the function that fetches it."""
        pieces = pack(block)
        size = sum(map(len, pieces))
        with self._lock:
            if size > self._room:
                return self._spill(pieces, size)
            self._room -= size
            place = len(self._held)
            self._held.append(block)
            return lambda: self._held[place]

    def _spill(self, pieces: list[bytes | memoryview], size: int) -> Callable[[], Any]:
        try:
            file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            start = file.seek(-file.tell() % mmap.ALLOCATIONGRANULARITY, 1)
            file.writelines(pieces)
            file.flush()
        except OSError as error:
            raise LrsparkError(
                f"The data does not fit in memory, and cannot be spilled to {tempfile.tempdir or 'disk'}: "
                f"{error.strerror}. Set TMPDIR to a folder with more room."
            ) from error
        return lambda: mapped(file, start, size)

    def release(self) -> None:
        self._held.clear()
        if self._file:
            with suppress(OSError):  # closing tries again to write what a full disk refused
                self._file.close()

"""What a cache holds in the session, and for how long."""

from collections.abc import Callable
from contextlib import suppress

from lrspark.engines.spark.failures import SPARK_ERRORS
from lrspark.engines.spark.runtime import Broadcast


class Cache:
    """Its broadcast outlives its blocks while a later cache may have to be recomputed."""

    def __init__(self, broadcast: Broadcast, parent: "Cache | None") -> None:
        self.broadcast = broadcast
        self.free_blocks: Callable[[], None] | None = None
        self._parent = parent
        self._users = 1
        self._released = False
        if parent:
            parent._users += 1

    def release(self) -> None:
        if not self._released:
            self._released = True
            if self.free_blocks:
                with suppress(*SPARK_ERRORS):
                    self.free_blocks()
            self._leave()

    def _leave(self) -> None:
        self._users -= 1
        if not self._users:
            self.broadcast.destroy()
            if self._parent:
                self._parent._leave()

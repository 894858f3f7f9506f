"""Cutting the fixed cost of a task in a Python worker, which is most of a short pass."""

import gc
import socket
import sys
from contextlib import suppress
from functools import cache, lru_cache
from weakref import WeakSet


@cache
def _sockets() -> WeakSet[socket.socket]:
    """PySpark does not expose the worker's connection to its JVM, so it is found among the live objects."""
    return WeakSet(each for each in gc.get_objects() if type(each) is socket.socket)


def hurry_connection() -> None:
    """TCP holds back a short input, or a result's end, for an acknowledgement that Linux delays by 40 ms."""
    for connection in _sockets():
        with suppress(OSError, AttributeError):  # closed, not TCP, or not Linux
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


@lru_cache(maxsize=1)
def _freeze(modules: int) -> None:
    gc.freeze()


def spare_libraries_from_collection() -> None:
    """A worker collects garbage after every task, and the objects of its libraries take 35 ms to visit."""
    _freeze(len(sys.modules))

"""Parallel maps that yield in input order, with a bounded number of results in flight."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_END = object()


@contextmanager
def thread_pool(threads: int, name: str) -> Iterator[Executor]:
    """Ctrl-C does not wait for its workers, which may be stuck on storage that does not answer."""
    pool, waits = ThreadPoolExecutor(threads, name), True
    try:
        yield pool
    except KeyboardInterrupt:
        waits = False
        raise
    finally:
        pool.shutdown(waits, cancel_futures=True)


def in_order(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], window: int
) -> Generator[Result, None, None]:
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def overlapped(
    pool: Executor, function: Callable[[Item], Result], items: Iterator[Item], window: int
) -> Generator[Result, None, None]:
    """As `in_order`, but a lone item costs no thread."""
    firsts = deque(islice(items, 2))
    if len(firsts) < 2:
        yield from map(function, firsts)
    else:
        yield from in_order(pool, function, chain((firsts.popleft() for _ in range(2)), items), window)


class _Lane:
    """One item's results on their way from a worker, which waits once it is `depth` ahead."""

    def __init__(self, pool: Executor, results: Generator[Any, None, None], depth: int) -> None:
        self._queue: SimpleQueue[Any] = SimpleQueue()
        self._room = threading.Semaphore(depth)
        self._abandoned = False
        self._work = pool.submit(self._fill, results)

    def _fill(self, results: Generator[Any, None, None]) -> None:
        try:
            with closing(results):
                for result in results:
                    self._queue.put(result)
                    self._room.acquire()
                    if self._abandoned:
                        return
        finally:
            self._queue.put(_END)

    def drain(self) -> Generator[Any, None, None]:
        while (result := self._queue.get()) is not _END:
            self._room.release()
            yield result
        self._work.result()

    def abandon(self) -> None:
        self._abandoned = True
        self._work.cancel()
        self._room.release()


def chained(
    function: Callable[[Item], Generator[Result, None, None]],
    items: Sequence[Item],
    threads: int,
    depth: int,
    stop: threading.Event | None = None,
) -> Generator[Result, None, None]:
    """Everything that `function` yields for each item in turn, with several items under way at once.

    `stop` is set once nothing more is wanted.
    """
    lanes: deque[_Lane] = deque()
    with thread_pool(threads, "lrspark-read") as pool:
        try:
            for item in items:
                lanes.append(_Lane(pool, function(item), depth))
                if len(lanes) > threads:
                    yield from lanes[0].drain()
                    lanes.popleft()
            for lane in lanes:
                yield from lane.drain()
        finally:
            if stop:
                stop.set()
            for lane in lanes:
                lane.abandon()

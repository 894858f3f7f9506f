"""Reading that must be done before a table's columns are known. The engine chooses where it runs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from operator import call
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class Scan:
    work: Callable[[], Any]  # picklable
    size: int  # of what it reads

    def __call__(self) -> Any:
        return self.work()


Scanner = Callable[[Sequence[Scan]], list[Any]]  # their results, in order


def in_threads(scans: Sequence[Scan]) -> list[Any]:
    if len(scans) == 1:  # a new thread costs as much as a short scan
        return [scans[0]()]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(call, scans))

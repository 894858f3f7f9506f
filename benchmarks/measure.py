"""What a case is, and how its two sides are timed."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import tables

ENOUGH_SECONDS = 10  # no side is run again once it has had this long
WARM_UP_SCALE = 0.01
PENALTIES = [10.0**power for power in range(-8, 0)]


@dataclass(frozen=True)
class Data:
    """One table at one size, as both sides are given it."""

    name: str
    scale: float = 1.0
    is_warm_up: bool = False

    @cached_property
    def path(self):
        return tables.make(self.name, self.scale)

    @property
    def test_path(self):
        return tables.make(self.name, self.scale, for_testing=True)

    @property
    def rows(self):
        return tables.row_count(self.name, self.scale)

    @property
    def features(self):
        return tables.feature_names(self.name)

    @property
    def l2(self):
        """About the best penalty for these tables."""
        return 10 / self.rows

    @property
    def penalties(self):
        return PENALTIES[-2:] if self.is_warm_up else PENALTIES

    def small(self):
        return replace(self, scale=min(self.scale, WARM_UP_SCALE), is_warm_up=True)


def scratch(name):
    (tables.DATA / "output").mkdir(parents=True, exist_ok=True)
    return str(tables.DATA / "output" / name)


@dataclass
class Row:
    """One line of the results. `met` is None where there is neither a target nor a check."""

    peer: str = ""
    peer_seconds: float | None = None
    seconds: float | None = None
    target: str = ""
    met: bool | None = None
    passes: int | None = None
    quality: str = ""
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Timed:
    seconds: float
    result: Any


class Clock:
    """Remembers each timing, so that rows with a side in common share it."""

    def __init__(self, scale, repeat):
        self.scale, self.repeat, self._known = scale, repeat, {}

    def time(self, side, table, needs=(), warm=True):
        """`needs` are cached functions of the data, such as a trained model, made outside the timing."""
        if (side, table) not in self._known:
            data = Data(table, self.scale)
            if warm:
                side(data.small())
            for need in (lambda data: (data.path, data.features), *needs):
                need(data)
            self._known[side, table] = self.best(lambda: side(data))
        return self._known[side, table]

    def best(self, work):
        seconds = []
        while len(seconds) < self.repeat and sum(seconds) < ENOUGH_SECONDS:
            result = None
            gc.collect()
            start = time.perf_counter()
            result = work()
            seconds.append(time.perf_counter() - start)
        return Timed(min(seconds), result)


@dataclass(frozen=True)
class Race:
    """Ours against the fastest peer, or alone. `judge` returns whether we are as good, and figures."""

    table: str
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    judge: Callable | None = None
    ratio: float | None = None
    most_seconds: float | None = None
    needs: tuple[Callable, ...] = ()
    warm: bool = True

    def __call__(self, clock):
        ours = clock.time(self.ours, self.table, self.needs, self.warm)
        peers = {
            name: clock.time(side, self.table, self.needs, self.warm) for name, side in self.peers.items()
        }
        row, checks = Row(seconds=ours.seconds, passes=getattr(ours.result, "passes", None)), []
        row.details = {f"{name} seconds": timed.seconds for name, timed in peers.items()}
        if peers:
            row.peer = min(peers, key=lambda name: peers[name].seconds)
            row.peer_seconds = peers[row.peer].seconds
        if self.judge:
            is_good, figures = self.judge(Data(self.table, clock.scale), ours.result, peers[row.peer].result)
            row.quality = figures if is_good else f"WORSE: {figures}"
            checks.append(is_good)
        if self.ratio:
            row.target = f"{self.ratio:g}x"
            checks.append(row.peer_seconds / row.seconds >= self.ratio)
        if self.most_seconds:
            row.target = f"{self.most_seconds:g} s"
            checks.append(row.seconds <= self.most_seconds)
        row.met = all(checks) if checks else None
        return row

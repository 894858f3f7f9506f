"""What a case is, and how its two sides are timed."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import tables

ENOUGH_SECONDS = 60  # that the slower side of a row may take over all its runs
WARM_UP_SCALE = 0.01
PENALTIES = [10.0**power for power in range(-8, 0)]


@dataclass(frozen=True)
class Data:
    """One table at one size, as both sides are given it."""

    name: str
    scale: float = 1.0
    is_warm_up: bool = False

    target = "y"
    is_regression = False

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
    runs: int | None = None  # of each side
    target: str = ""
    met: bool | None = None
    passes: int | None = None
    quality: str = ""
    details: dict[str, Any] = field(default_factory=dict)


class Runs:
    """The times of one piece of work, which is run only as often as is asked."""

    def __init__(self, work):
        self._work, self._seconds = work, []
        self.result = None
        self.best_of(1)

    def best_of(self, count):
        while len(self._seconds) < count:
            self.result = None
            gc.collect()
            start = time.perf_counter()
            self.result = self._work()
            self._seconds.append(time.perf_counter() - start)
        return min(self._seconds[:count])


def _read_once(data):
    """Into the system's cache, or whichever side came first would also wait for the disk."""
    path = Path(data.path)
    for file in path.iterdir() if path.is_dir() else [path]:
        with file.open("rb") as source:
            while source.read(1 << 20):
                pass


class Clock:
    """Remembers each side's runs, so that rows with a side in common share them."""

    def __init__(self, scale, repeat, ours_only):
        self.scale, self.repeat, self.ours_only, self._known = scale, repeat, ours_only, {}

    def runs(self, side, table, needs=(), warm=True):
        """`needs` are cached functions of the data, such as a trained model, made outside the timing."""
        if (side, table) not in self._known:
            data = Data(table, self.scale)
            if warm:
                side(data.small())
            for need in (_read_once, lambda data: data.features, *needs):
                need(data)
            self._known[side, table] = Runs(partial(side, data))
        return self._known[side, table]

    def best(self, *sides):
        """One count of runs for all the sides, from the slowest first run, and then each side's best time."""
        slowest = max(side.best_of(1) for side in sides)
        count = max(1, min(self.repeat, int(ENOUGH_SECONDS / slowest)))
        return count, *(side.best_of(count) for side in sides)


def ladder(side, name, values):
    """A peer's settings from the quickest to the most exact, such as its tolerances."""
    return {f"{name} {value:g}": partial(side, **{name: value}) for value in values}


@dataclass(frozen=True)
class Race:
    """Ours against the fastest peer, or alone.

    `judge` returns whether the first of two results is as good as the second, and figures. A peer may be a
    `ladder`, and then stops at the first setting that is as good as ours, or that `suffices`.
    """

    table: str
    ours: Callable
    peers: dict[str, Callable | dict[str, Callable]] = field(default_factory=dict)
    judge: Callable | None = None
    ratio: float | None = None
    most_seconds: float | None = None
    needs: tuple[Callable, ...] = ()
    warm: bool = True
    suffices: Callable | None = None

    def __call__(self, clock):
        data, ours = Data(self.table, clock.scale), self._runs(clock, self.ours)
        row, checks = Row(passes=getattr(ours.result, "passes", None)), []
        if self.peers and not clock.ours_only:
            peers = dict(self._tuned(clock, name, peer, ours.result) for name, peer in self.peers.items())
            row.details = {f"{name}, first run": runs.best_of(1) for name, runs in peers.items()}
            row.peer = min(peers, key=lambda name: peers[name].best_of(1))
            row.runs, row.seconds, row.peer_seconds = clock.best(ours, peers[row.peer])
            is_good, figures = self.judge(data, ours.result, peers[row.peer].result)
            row.quality = figures if is_good else f"WORSE: {figures}"
            checks.append(is_good)
            if self.ratio:
                row.target = f"{self.ratio:.2g}x"
                checks.append(row.peer_seconds / row.seconds >= self.ratio)
        else:
            row.runs, row.seconds = clock.best(ours)
        if self.most_seconds:
            row.target = f"{self.most_seconds:g} s"
            checks.append(row.seconds <= self.most_seconds)
        row.met = all(checks) if checks else None
        return row

    def _runs(self, clock, side, is_first=True):
        return clock.runs(side, self.table, self.needs, self.warm and is_first)

    def _tuned(self, clock, name, peer, our_result):
        """A peer that never equals us keeps its quickest setting, so that no ratio gains by its trying."""
        if callable(peer):
            return name, self._runs(clock, peer)
        for place, (setting, side) in enumerate(peer.items()):
            runs = self._runs(clock, side, is_first=not place)
            if (self.suffices or self.judge)(Data(self.table, clock.scale), runs.result, our_result)[0]:
                return f"{name}, {setting}", runs
        setting, side = next(iter(peer.items()))
        return f"{name}, {setting}, short of our loss", self._runs(clock, side)

"""Which rows are held out. No size or engine has a rule of its own.

Each row has a lot in [0, 1), and the lots are cut into folds. By default it comes from the row's values.
`plan_validation` makes the exceptions.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lrcore.errors import DataError
from lrcore.profile.repeats import Repeats
from lrcore.profile.sample import DEALING, block_random
from lrcore.profile.stage import Profile
from lrcore.profile.staged import Staged
from lrcore.settings import Settings

ALWAYS_TRAINED = -1  # the fold of a row that no member holds out
NO_FOLD = -2  # what a member holds out when it trains on every row

# Where lots come from.
CONTENT = "content"  # a row's values, so that copies stay together, and the order of rows does not matter
COMBINATION = "combination"  # the same, but whatever its class
ROW = "row"  # chance, since equal rows are separate observations
CASE = "case"  # chance, for each case that a row of a table of counts stands for
GROUP, TIME = "group", "time"  # a column
DATA = "data"  # nowhere: other data is held out

_FOLDS = 5
# Folds cost as many fits, and steady the choice of a penalty. They are used up to these sizes.
_FOLDED_ROWS, _FOLDED_MARGINS = 50_000, 250_000
# With fewer rows than these in a class, one hold-out cannot rank penalties, or cannot measure a model.
_ROWS_TO_RANK, _ROWS_TO_MEASURE = 250, 25
_MANY_ROWS = 100_000  # from here a tenth is enough to hold out


def stratified_lots(strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Evenly spaced within each stratum, and dealt at random."""
    shuffled = random.permutation(len(strata))
    order = shuffled[np.argsort(strata.astype(np.uint16)[shuffled], kind="stable")]
    lots, sizes = np.empty(len(strata), np.float32), np.bincount(strata).tolist()
    lots[order] = np.concatenate([(np.arange(size) + random.random()) / size for size in sizes if size])
    return lots


@dataclass(frozen=True)
class ValidationPlan:
    lots_by: str
    folds: int = 1
    cutoff: float = np.inf  # with one fold, rows whose lot lies above this are held out
    seed: int = 0
    small_classes: Repeats | None = None  # every distinct row of each, so that they can be dealt evenly
    case_weight: float | None = None  # in a table of counts

    @property
    def final_fold(self) -> int:
        """What the final fit leaves out."""
        return 0 if self.lots_by == DATA else NO_FOLD

    @property
    def is_cheap(self) -> bool:
        """Whether folds are quicker to work out again than to cache."""
        return self.lots_by not in (ROW, CASE)

    def assign(self, block: Staged) -> tuple[Staged, np.ndarray]:
        """The block, and each row's fold. A row of counts becomes one for each fold that its cases draw."""
        if self.lots_by != CASE:
            return block, self.cut(self._lots(block))
        assert self.case_weight and block.weights is not None and block.given_weights is not None
        cases = np.clip(np.rint(block.given_weights / self.case_weight), 1, 2**53).astype(int)
        edges = np.linspace(0, 1, self.folds + 1) if self.folds > 1 else np.array([0, self.cutoff, 1])
        parts = block_random(self.seed, block.key, DEALING).multinomial(cases, np.diff(edges))
        rows, places = np.nonzero(parts)
        shares = parts[rows, places] / cases[rows]
        weights, given = block.weights[rows] * shares, block.given_weights[rows] * shares
        folds = self.cut((edges[1:] + edges[:-1]) / 2)[places]
        return replace(block.take(rows), weights=weights, given_weights=given), folds

    def _lots(self, block: Staged) -> np.ndarray:
        if self.lots_by == DATA:
            return np.zeros(block.rows)
        if self.lots_by == ROW:
            strata = getattr(block.target, "codes", np.zeros(block.rows, np.int8))
            return stratified_lots(strata, block_random(self.seed, block.key, DEALING))
        return (
            self.small_classes.spread_evenly(block.lots, block.target) if self.small_classes else block.lots
        )

    def cut(self, lots: np.ndarray) -> np.ndarray:
        if self.folds > 1:
            return np.minimum(lots * self.folds, self.folds - 1).astype(np.int8)
        return (lots > self.cutoff).astype(np.int8) + np.int8(ALWAYS_TRAINED)

    def describe(self, has_classes: bool) -> dict[str, Any]:
        names = {CONTENT: "hash", ROW: "stratified" if has_classes else "random"}
        method = names.get(self.lots_by, self.lots_by)
        return {"method": method, "folds": self.folds} | ({"after": self.cutoff} if method == TIME else {})


def _time_cutoff(times: np.ndarray, share: float, column: str | None) -> float:
    known = np.sort(times[~np.isnan(times)])
    earlier = known[known < known.max(initial=-np.inf)]
    if not len(earlier):
        raise DataError(f"--holdout-time needs at least two different times in column {column!r}.")
    return float(earlier[min(int((1 - share) * (len(known) - 1)), len(earlier) - 1)])


def _wants_folds(settings: Settings, profile: Profile, is_search: bool) -> bool:
    rows = profile.counts.used
    class_rows = profile.classes.rows if profile.classes else np.array([rows / 2, rows / 2])
    is_rare = len(class_rows) == 2 and class_rows.min() < (_ROWS_TO_RANK if is_search else _ROWS_TO_MEASURE)
    is_cheap = rows <= _FOLDED_ROWS and rows * (len(class_rows) - 1) <= _FOLDED_MARGINS
    return is_rare or rows < 2 * _ROWS_TO_MEASURE or (is_cheap and bool(is_search or settings.holdout_group))


def plan_validation(settings: Settings, profile: Profile, is_search: bool, has_data: bool) -> ValidationPlan:
    """`has_data`: other data was given to validate on."""
    share = settings.holdout or (0.2 if profile.counts.used <= _MANY_ROWS else 0.1)
    if has_data:
        return ValidationPlan(DATA)
    if profile.times is not None:
        return ValidationPlan(
            TIME, cutoff=_time_cutoff(profile.times.values[0], share, settings.holdout_time)
        )
    has_folds = settings.folds or (not settings.holdout and _wants_folds(settings, profile, is_search))
    folds, cutoff = (settings.folds or _FOLDS, np.inf) if has_folds else (1, 1 - share)
    if settings.holdout_group:
        return ValidationPlan(GROUP, folds, cutoff)
    repeats = profile.repeats
    assert repeats is not None
    if repeats.are_counts:
        # Held out apart, a combination's classes contradict each other, and the strongest penalty wins.
        case = repeats.case_weight
        return ValidationPlan(
            CASE if case else COMBINATION, folds, cutoff, seed=settings.seed, case_weight=case
        )
    if repeats.are_observations(profile.levels_alone):
        return ValidationPlan(ROW, folds, cutoff, seed=settings.seed)
    # Held out apart, copies of a row agree with each other, and the weakest penalty wins.
    return ValidationPlan(CONTENT, folds, cutoff, small_classes=repeats.of_small_classes())

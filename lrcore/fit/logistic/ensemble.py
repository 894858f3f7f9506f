"""The contest: SGD members for each penalty, the best of each polished, and all judged on held-out rows."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import product

import numpy as np

from lrcore.context import RunContext
from lrcore.errors import DataError
from lrcore.fit.logistic.coarse import CoarseSpace
from lrcore.fit.logistic.diagnose import aliased_terms, plain_gram
from lrcore.fit.logistic.examples import NO_FOLD, Examples
from lrcore.fit.logistic.gauge import Gauge
from lrcore.fit.logistic.loading import driver_rows
from lrcore.fit.logistic.member import (
    Member,
    between_the_best,
    held_out_auc,
    held_out_totals,
    is_ranked,
)
from lrcore.fit.logistic.polish import Polisher
from lrcore.fit.logistic.prepare import Prepared
from lrcore.fit.logistic.sgd import Epoch, Members
from lrcore.fit.logistic.track import Penalty, Terms, Track
from lrcore.profile.sample import THINNING, block_random
from lrcore.settings import Settings

# Newton decrements, as shares of the objective. The final step is taken too, and gains several more digits.
_JUDGED = 1e-5
_JUDGED_ON_DRIVER = 1e-8
_FINAL = 1e-8
_FINAL_WIDE = 1e-7
_FINAL_ON_DRIVER = 1e-10
_FINAL_EXACT = 1e-12
# Gains in held-out loss, as shares of it.
_WORTH_A_PASS = 5e-5
_WORTH_A_STEP = 1e-6  # on the driver
_FEW_COEFFICIENTS = 1000
_MANY_COEFFICIENTS = 20_000
_MANY_ROWS = 1_000_000
_COEFFICIENTS_AT_ONCE = 16_000_000
_BYTES_A_TERM = 500  # its name, counts, scaling and curvature
_BYTES_A_COEFFICIENT = 200  # of one member: its steps, gradients and history, and a thread's copies


def _thinned(share: float, seed: int, skipped_fold: int, block: Examples) -> list[Examples]:
    random = block_random(seed, block.key, THINNING)
    rows = np.sort(random.choice(block.rows, random.binomial(block.rows, share), replace=False))
    return [block.take(rows[block.folds[rows] != skipped_fold])]


class Ensemble:
    def __init__(
        self, prepared: Prepared, settings: Settings, penalties: Sequence[Penalty], context: RunContext
    ) -> None:
        self.prepared, self.settings, self.context, self.passes = prepared, settings, context, prepared.passes
        scaling, shares = prepared.scaling, prepared.class_weights / prepared.class_weights.sum()
        self.is_plain = list(penalties) == [(0, 0)]
        self.final_fold = 0 if prepared.split.method == "data" else NO_FOLD
        self.terms = Terms(
            np.r_[0, scaling.penalty_factors(settings, prepared.profile.weight)][:, None],
            np.r_[settings.intercept, np.isfinite(scaling.scale)][:, None].astype(bool),
            np.r_[1, (scaling.mean - scaling.centre) / scaling.scale][:, None],
            np.r_[1, scaling.mass][:, None],
        )
        self.base = np.zeros((len(self.terms.mass), 1 if len(shares) == 2 else len(shares)))
        if len(shares) == 2 and settings.intercept:
            mean_offset = (prepared.profile.offset or 0) / prepared.profile.weight
            self.base[0] = np.log(shares[1] / shares[0]) - mean_offset
        self._null_loss = float(-shares @ np.log(shares))
        self.members: list[Member] = []
        self.aliased = np.empty(0, int)
        self.sample = prepared.whole
        if self.sample is None:
            rows = driver_rows(settings, len(prepared.encoding.fill))
            thin = partial(_thinned, min(1, rows / prepared.rows), settings.seed, self.final_fold)
            self.passes.ride(thin, self._take_sample)

    def _take_sample(self, parts: list[Examples]) -> None:
        self.sample = Examples.stacked(parts)

    @cached_property
    def gauge(self) -> Gauge:
        """It needs the sample, which the first epoch brings."""
        prepared, sample = self.prepared, self.sample
        assert sample is not None
        is_whole = prepared.whole is not None
        space = CoarseSpace.choose(
            np.r_[-1, prepared.encoding.owners],
            sample.design.first_sparse,
            np.r_[np.inf, prepared.scaling.rows * sample.rows / prepared.profile.counts.used],
            None if is_whole else sample.rows,
            self.base.shape[1],
            wants_exact=self.is_plain,
        )
        is_exact = self.is_plain and not space.has_tail and space.is_coupled
        return Gauge(self.terms, space, sample, is_whole, is_exact)

    @property
    def polisher(self) -> Polisher:
        return Polisher(self.passes, self.gauge, self._null_loss / 100, self.context)

    def _new_track(self, penalty: Penalty, fold: int, start: np.ndarray) -> Track:
        is_cheap = self.prepared.whole is not None and self.base.size <= _FEW_COEFFICIENTS
        return Track(penalty, fold, start, _JUDGED_ON_DRIVER if is_cheap else _JUDGED)

    def final_track(self, penalty: Penalty, start: np.ndarray) -> Track:
        tolerance = _FINAL if self.prepared.whole is None else _FINAL_ON_DRIVER
        if self.base.size > _MANY_COEFFICIENTS:
            tolerance = _FINAL_WIDE
        if self.gauge.needs_exact:
            return Track(penalty, self.final_fold, start, _FINAL_EXACT)
        return Track(
            penalty, self.final_fold, start, tolerance, self.prepared.profile.counts.used > _MANY_ROWS
        )

    def _rates(self, is_search: bool) -> tuple[float, ...]:
        return (0.3, 1.0) if is_search and self.settings.polish else (0.1, 0.3, 1.0)

    def waves(self, penalties: Sequence[Penalty]) -> list[Sequence[Penalty]]:
        """All penalties at once, unless their coefficients would crowd the memory."""
        each = (
            self.base.size
            * self.prepared.split.folds
            * len(self._rates(True))
            * max(1, self.settings.bootstrap)
        )
        memory, remedy = self.context.memory, "Lower --max-levels, or exclude columns."
        fixed = len(self.base) * _BYTES_A_TERM
        memory.require(fixed + each * _BYTES_A_COEFFICIENT, f"{self.base.size:,} coefficients", remedy)
        most = min(_COEFFICIENTS_AT_ONCE, (memory.room - fixed) / _BYTES_A_COEFFICIENT)
        size = max(1, int(most) // each)
        return [penalties[start : start + size] for start in range(0, len(penalties), size)]

    def train_by_sgd(self, penalties: Sequence[Penalty], is_search: bool) -> list[Member]:
        """One pass an epoch. The members come by penalty, and then by rising rate."""
        settings, folds = self.settings, range(self.prepared.split.folds)
        resamples = range(1, settings.bootstrap + 1) or [0]
        members = [Member(*setting) for setting in product(penalties, self._rates(is_search), resamples)]
        rows = [(*member.penalty, member.rate, fold, member.resample) for member in members for fold in folds]
        table, points = Members(*map(np.array, zip(*rows, strict=True))), self.base[None]
        epochs = settings.epochs or (1 if settings.polish else 10)
        for number in range(epochs):
            self.context.progress(f"SGD: epoch {number + 1} of {epochs}, {len(members)} members")
            weighted, weights = self.passes.fold(Epoch(points, table, self.terms, settings.seed, number))
            points = np.nan_to_num(weighted / np.maximum(weights, 1e-300)[:, None, None], posinf=0, neginf=0)
        if points.shape[2] > 1:
            points -= points.mean(axis=2, keepdims=True)
        for member, own in zip(members, np.split(points, len(members)), strict=True):
            member.tracks = [self._new_track(member.penalty, fold, own[fold]) for fold in folds]
        self.members += members
        return members

    def scouts(self, members: list[Member]) -> list[Track]:
        """A fit on all rows at the middle penalty, where passes are dear.

        The held-out rows pull every penalty's optimum much the same way, so the refit starts nearer.
        """
        middle = members[len(members) // 2]
        if self.prepared.whole is not None:
            return []
        boldest = [member for member in members if member.penalty == middle.penalty][-1]
        return [self._new_track(middle.penalty, self.final_fold, boldest.points[0])]

    def judge(self, members: list[Member], finals: Sequence[Track]) -> None:
        """One pass that gives every member its held-out loss, and every track its first gradient."""
        self.context.progress("Judging the members on held-out rows")
        space, is_free = self.gauge.space, self.terms.is_free[:, 0]
        assert self.sample is not None
        # Terms that are independent on the sample are so on all rows.
        if self.gauge.needs_exact and aliased_terms(plain_gram(space, NO_FOLD, self.sample), is_free).size:
            self.passes.ride(partial(plain_gram, space, self.final_fold), self._fix_aliased)
        self.polisher.visit([*(track for member in members for track in member.tracks), *finals])
        for member in members:
            member.sgd_loss = member.held_out_loss
        if not any(track.at and track.at.held_weight for track in members[0].tracks):
            raise DataError(
                "No row was held out, so the members cannot be judged. Hold out more, or use --folds."
            )

    def _fix_aliased(self, gram: np.ndarray) -> None:
        self.aliased = aliased_terms(gram, self.terms.is_free[:, 0])
        self.terms.is_free[self.aliased] = False

    def polish(
        self, members: list[Member], finals: Sequence[Track], until: Callable[[list[Member]], bool]
    ) -> list[Member]:
        """Polish the best member of every penalty. Any fits on all rows share those passes."""
        by_penalty: dict[Penalty, Member] = {}
        for member in sorted(members, key=lambda member: member.sgd_loss):
            if by_penalty.setdefault(member.penalty, member) is not member:
                member.tracks = []
        rivals = [by_penalty[penalty] for penalty in dict.fromkeys(member.penalty for member in members)]
        tracks = [*(track for member in rivals for track in member.tracks), *finals]
        for track in tracks:
            if len(self.aliased) or not (track.at and track.at.value < self._null_loss):
                track.at, track.trial = None, self.base
        for track in tracks[: len(tracks) - len(finals)]:
            track.owes_a_step = True
        self.polisher.start(tracks)
        self.polisher.run(tracks, "Polishing", partial(until, rivals))
        for member in rivals:
            member.polished_loss = member.held_out_loss
        return rivals

    def interpolate(self, rivals: list[Member]) -> list[Member]:
        """One more member, if a penalty between the best ones promises a gain."""
        member = between_the_best(rivals, _WORTH_A_PASS if self.prepared.whole is None else _WORTH_A_STEP)
        if member is None:
            return []
        member.tracks = [self._new_track(member.penalty, *start) for start in enumerate(member.points)]
        self.polisher.run(member.tracks, "Trying a penalty in between", partial(is_ranked, [member]))
        member.polished_loss = member.held_out_loss
        self.members.append(member)
        return [member]

    def measure_auc(self, members: list[Member]) -> None:
        totals = self.passes.fold(partial(held_out_totals, [member.points for member in members], 0.5))
        for member, own in zip(members, totals, strict=True):
            member.auc = held_out_auc(own.present(self.prepared.class_names), "--select auc")

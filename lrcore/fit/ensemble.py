"""The ensemble: members are trained by SGD, judged and polished, and the one that is selected is refitted.

All members share every pass over the data. `contest.py` puts the steps in order.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, product
from typing import Any

import numpy as np

from lrcore.context import RunContext
from lrcore.errors import DataError
from lrcore.fit.diagnose import aliased_coefficients, level_classes, plain_gram
from lrcore.fit.encode import Encoded, encode
from lrcore.fit.members import Member, are_a_step_away, are_ranked, best, held_out_totals, require_auc
from lrcore.fit.table import TrainingTable
from lrcore.penalties import Penalty
from lrcore.settings import LINES, THRESHOLD_RULES, Settings
from lrcore.solvers.examples import Examples, Job, Passes
from lrcore.solvers.hessian import HessianEstimator
from lrcore.solvers.newton import EXACT, Newton, judging_tolerance, tolerance
from lrcore.solvers.objective import loss_at_start
from lrcore.solvers.sgd import Epoch, Schedule
from lrcore.solvers.state import SolverState
from lrcore.terms.encoding import Encoding
from lrcore.terms.scaling import Scaling

_RATES = (0.1, 0.3, 1.0)  # of SGD. Members that will be polished do without the first
_FORGETTING = 3e-7  # a tolerance that leaves a fold no trace of a start that saw its held-out rows
_COEFFICIENTS_AT_ONCE = 16_000_000  # of all the members that share a pass
_BYTES_A_TERM = 500  # its name, counts, scaling and curvature
_BYTES_A_COEFFICIENT = 200  # of one member: its steps, gradients and history, and a thread's copies


class Ensemble:
    newton: Newton  # from the first epoch on, which brings what it needs

    def __init__(self, encoded: Encoded, settings: Settings, is_plain: bool, context: RunContext) -> None:
        """A plain fit has no penalty, and is for inference."""
        self.encoded, self.settings, self.is_plain, self.context = encoded, settings, is_plain, context
        self.problem, self.plan, self.sample = encoded.problem, encoded.table.plan, encoded.sample
        self.passes = Passes(encoded.parts, encoded.passes)
        self.shape = LINES
        self.members: list[Member] = []
        self.null_loss = np.inf  # with no terms
        self.level_classes: np.ndarray | None = None
        self.aliased = np.empty(0, int)
        self._size = encoded.table.profile.counts.used, self.problem.start.size

    def of_shape(self, table: TrainingTable, encoding: Encoding, scaling: Scaling, shape: str) -> "Ensemble":
        """An ensemble of another shape. Its members start from this one's, not from SGD."""
        other = Ensemble(
            encode(table, encoding, scaling, self.settings, 0, self.context),
            self.settings,
            False,
            self.context,
        )
        other.shape = shape
        other.ready(self.null_loss, other.encoded.sample)
        return other

    @property
    def _rates(self) -> tuple[float, ...]:
        return _RATES[1:] if self.settings.polish else _RATES

    def waves(self, penalties: Sequence[Penalty]) -> list[Sequence[Penalty]]:
        """All penalties at once, unless their coefficients would crowd the memory."""
        start, memory = self.problem.start, self.context.memory
        each = start.size * self.plan.folds * len(self._rates) * max(1, self.settings.bootstrap)
        fixed, remedy = len(start) * _BYTES_A_TERM, "Lower --max-levels, or exclude columns."
        memory.require(fixed + each * _BYTES_A_COEFFICIENT, f"{start.size:,} coefficients", remedy)
        size = max(1, int(min(_COEFFICIENTS_AT_ONCE, (memory.room - fixed) / _BYTES_A_COEFFICIENT)) // each)
        return [penalties[first : first + size] for first in range(0, len(penalties), size)]

    def train_by_sgd(self, penalties: Sequence[Penalty]) -> list[Member]:
        """One pass an epoch. The members come by penalty, and then by rising rate."""
        settings, folds = self.settings, range(self.plan.folds)
        rates, resamples = self._rates, range(1, settings.bootstrap + 1) or [0]
        members = [
            Member(penalty, [], rate, resample)
            for penalty, rate, resample in product(penalties, rates, resamples)
        ]
        rows = [
            (*member.penalty[:2], member.rate, fold, member.resample) for member in members for fold in folds
        ]
        schedule, points = Schedule(*map(np.array, zip(*rows, strict=True))), self.problem.start[None]
        epochs = settings.epochs or (1 if settings.polish else 10)
        table_rows = self._size[0] if settings.polish and not settings.epochs else None
        for number in range(epochs):
            self.context.progress(f"SGD: epoch {number + 1} of {epochs}, {len(members)} members")
            epoch = Epoch(self.problem, points, schedule, settings.seed, number, table_rows)
            weighted, weights = (
                self.passes.run(epoch)[0] if np.isfinite(self.null_loss) else self._survey(epoch)
            )
            points = np.nan_to_num(weighted / np.maximum(weights, 1e-300)[:, None, None], posinf=0, neginf=0)
        for member, own in zip(members, np.split(self.problem.identified(points), len(members)), strict=True):
            member.states = [self._judged_state(member.penalty, fold, own[fold]) for fold in folds]
        self.members += members
        return members

    def _survey(self, epoch: Epoch) -> Any:
        """The first epoch's pass also brings the driver's sample, and the figures that need all rows."""
        table, final_fold = self.encoded.table, self.plan.final_fold
        has_levels = (
            self.encoded.encoding.categorical and len(table.family.classes) == 2 and not self.is_plain
        )
        result, (loss, weight), drawn, self.level_classes = self.passes.run(
            epoch,
            partial(loss_at_start, self.problem, final_fold),
            None if self.sample else table.thinner.of_examples,
            partial(level_classes, final_fold) if has_levels else None,
        )
        self.ready(loss / weight, self.sample or self.encoded.encoder.of_sample(drawn))
        return result

    def ready(self, null_loss: float, sample: Examples) -> None:
        self.null_loss, self.sample = null_loss, sample
        table = self.encoded.table
        rows, share = (sample.rows, None) if table.is_whole else (self._size[0], table.thinner.share)
        hessian = HessianEstimator(self.problem, sample, rows, share, self.is_plain, self.context.hold)
        self.newton = Newton(self.passes, hessian, null_loss, self.context.progress)

    def start_on_all_rows(self, members: Sequence[Member], penalty: Penalty, is_final: bool) -> SolverState:
        """A fit that holds nothing out, from SGD's boldest start. It shares the members' passes."""
        boldest = [member for member in members if member.penalty == penalty][-1]
        return (self._final_state if is_final else self._judged_state)(
            penalty, self.plan.final_fold, boldest.points[0]
        )

    def judge(self, members: Sequence[Member], others: Sequence[SolverState]) -> None:
        """One pass that gives every member its held-out loss, and every state its first gradient."""
        self.context.progress("Judging the members on held-out rows")
        _, gram = self.newton.visit([*_states(members), *others], also=self._alias_check())
        for member in members:
            member.sgd_loss = member.current_loss
        if not any(state.at and state.at.held_weight for state in members[0].states):
            raise DataError(
                "No row was held out, so the members cannot be judged. Hold out more, or use --folds."
            )
        if gram is not None:
            self._drop_aliased(gram)

    def _alias_check(self) -> Job:
        """A plain fit needs independent terms. Those that are so on the sample are so on all rows."""
        gram = partial(plain_gram, self.newton.hessian.space, self.plan.final_fold)
        is_in_doubt = (
            self.newton.hessian.is_exact
            and aliased_coefficients(gram(self.sample), self.problem.is_free[:, 0]).size
        )
        return gram if is_in_doubt else None

    def _drop_aliased(self, gram: np.ndarray) -> None:
        self.aliased = aliased_coefficients(gram, self.problem.is_free[:, 0])
        self.problem = self.problem.without(self.aliased)
        self.ready(self.null_loss, self.sample)

    def best_starts(self, members: Sequence[Member], others: Sequence[SolverState]) -> list[Member]:
        """The best member of every penalty, given its first step. SGD's losses cannot rank the penalties."""
        by_penalty = groupby(members, lambda member: member.penalty)
        rivals = [best(list(own)) for _, own in by_penalty]
        for beaten in set(members) - set(rivals):
            beaten.states = []
        states = [*_states(rivals), *others]
        for state in states:
            if len(self.aliased) or not (state.at and state.at.value < self.null_loss):
                state.at, state.trial = None, self.problem.start
        self.newton.first_steps(states)
        return rivals

    def polish(
        self, rivals: Sequence[Member], others: Sequence[SolverState] = (), stage: str = "Polishing"
    ) -> None:
        """Until they are near enough to their optima to be ranked."""
        for state in _states(rivals):
            state.owes_a_step = True
        self.newton.minimise([*_states(rivals), *others], stage, partial(are_ranked, rivals))
        for member in rivals:
            member.polished_loss = member.current_loss

    def polish_unranked(self, members: Sequence[Member], others: Sequence[SolverState]) -> None:
        """Their last step costs no pass, since `refit` measures them where it ends."""
        self.newton.minimise([*_states(members), *others], "Polishing", partial(are_a_step_away, members))
        for state in _states(members):
            state.at = None

    def enter_between(self, penalty: Penalty, leader: Member) -> Member:
        """A member that starts from the leader, and not from SGD."""
        states = [self._judged_state(penalty, *start) for start in enumerate(leader.points)]
        self.members.append(
            member := Member(penalty, states, is_interpolated=True, held_out_pull=leader.held_out_pull)
        )
        self.polish([member], stage="Trying a penalty in between")
        return member

    def enter_shape(self, penalty: Penalty, pilot_point: np.ndarray) -> None:
        """A shape's one member."""
        states = [self._judged_state(penalty, fold, pilot_point) for fold in range(self.plan.folds)]
        for state in states if self.plan.folds > 1 else ():
            state.tolerance = min(state.tolerance, _FORGETTING)
        self.newton.hessian.keep_for(states)
        has_fine_terms = any(term.is_fine for term in self.encoded.encoding.terms)
        self.members.append(Member(penalty, states, shape=self.shape, has_fine_terms=has_fine_terms))
        self.polish(self.members, stage=f"Polishing the {self.shape}")

    def measure_auc(self, members: Sequence[Member]) -> None:
        family = self.problem.family
        [totals] = self.passes.run(partial(held_out_totals, family, [member.points for member in members]))
        for member, (_, own) in zip(members, totals, strict=True):
            member.auc = require_auc(family.metrics(own), "--select auc")

    def refit(self, winners: Sequence[Member]) -> float:
        """Fit the winners' penalties on all rows, and measure them meanwhile. Returns the threshold."""
        family, rule = self.problem.family, self.settings.threshold
        points = [member.points for member in winners]
        if rule in THRESHOLD_RULES:
            [[(_, totals)]] = self.passes.run(partial(held_out_totals, family, points[:1]))
            require_auc(family.metrics(totals), f"--threshold {rule}")
            rule = totals.best_threshold(rule)
        family = replace(family, threshold=float(rule or family.threshold))
        for member in winners if self.settings.polish else ():
            start = member.proposal + member.held_out_pull
            member.refit = member.refit or self._final_state(member.penalty, self.plan.final_fold, start)
        finals, stage = [member.refit for member in winners if member.refit], "Refitting on all rows"
        if self.shape != LINES:
            self.newton.hessian.keep_for(finals)
        measured = self.newton.round(finals, stage, also=partial(held_out_totals, family, points))
        self.newton.minimise(finals, stage)
        for member, ((loss, weight), totals) in zip(winners, measured, strict=True):
            member.held_out = family.metrics(totals)
            if member.refit and member.polished_loss is None:
                member.polished_loss = float(loss / weight)
        return family.threshold

    def _judged_state(self, penalty: Penalty, fold: int, start: np.ndarray) -> SolverState:
        return SolverState(penalty, fold, start, judging_tolerance(*self._size), foresees=False)

    def _final_state(self, penalty: Penalty, fold: int, start: np.ndarray) -> SolverState:
        if self.newton.hessian.is_exact:
            return SolverState(penalty, fold, start, EXACT, foresees=False)
        return SolverState(penalty, fold, start, tolerance(*self._size))


def _states(members: Sequence[Member]) -> list[SolverState]:
    return [state for member in members for state in member.states]

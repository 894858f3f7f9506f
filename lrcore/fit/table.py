"""The first pass of a fit: raw data becomes a table that is parsed, cached, profiled and dealt into folds."""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lrcore import limits
from lrcore.columns.names import Binding, Names
from lrcore.context import RunContext
from lrcore.dataset import Blocks, Data, Rows
from lrcore.errors import DataError, UsageError
from lrcore.families import Family
from lrcore.fit.classes import balance_classes, family_of_classes
from lrcore.profile.clipping import clip_limits
from lrcore.profile.fingerprints import of_values
from lrcore.profile.labelled import RowCounts, labelled
from lrcore.profile.numbers import Limits
from lrcore.profile.reader import Reader
from lrcore.profile.roles import Roles
from lrcore.profile.sample import DEALING, THINNING, block_random
from lrcore.profile.stage import Profile, Stager
from lrcore.profile.staged import Staged
from lrcore.settings import Settings
from lrcore.solvers.examples import Examples
from lrcore.terms.encoding import Encoding
from lrcore.terms.learn import learn_encoding
from lrcore.terms.scaling import Scaling
from lrcore.validation import CASE, COMBINATION, CONTENT, ValidationPlan, plan_validation

_SAMPLE_CELLS = 12_000_000  # the driver's sample has fewer rows when they are wide
_LEAST_COMBINATIONS = 200  # for a sample of whole ones to stand for the table


@dataclass(frozen=True)
class Thinner:
    """Draws the driver's sample of rows."""

    share: float
    seed: int
    by_combination: bool

    @classmethod
    def of(cls, rows: int, profile: Profile, plan: ValidationPlan, seed: int) -> "Thinner":
        """Counts are drawn with the other classes of their combination. Alone, each looks like an effect."""
        repeats = profile.repeats if plan.lots_by in (CASE, COMBINATION) else None
        by_combination = bool(repeats and rows >= _LEAST_COMBINATIONS * repeats.copies)
        return cls(min(1, rows / profile.counts.used), seed, by_combination)

    def _rows(self, staged: Staged) -> np.ndarray:
        random = block_random(self.seed, staged.key, THINNING)
        count = random.binomial(staged.rows, self.share)
        if self.by_combination:
            return np.sort(of_values(staged.lots.astype(float)).argsort()[:count])
        return np.sort(random.choice(staged.rows, count, replace=False))

    def __call__(self, staged: Staged | None) -> list[Staged]:
        if staged is None:
            return []
        # Any view that the sample kept would hold its whole block in memory.
        rows, columns = self._rows(staged), staged.dense_columns
        return [deepcopy(staged.take(rows), {id(columns): columns})] if len(rows) else []

    def of_examples(self, block: Examples) -> list[Staged]:
        return self(block.source)


@dataclass(frozen=True)
class TrainingTable:
    """The data after the first pass: parsed, cached and profiled."""

    roles: Roles
    profile: Profile
    clip: Limits | None
    family: Family
    plan: ValidationPlan
    blocks: Blocks[Staged | None]
    whole: Staged | None  # every row, if they are so few that the driver makes the later passes itself
    validation: Blocks[Staged | None] | None
    thinner: Thinner
    passes: int
    caches: ExitStack  # releases them all

    @property
    def is_whole(self) -> bool:
        return self.whole is not None

    @property
    def cases(self) -> float:
        """The rows or, in a table of counts, their sum."""
        repeats = self.profile.repeats
        case = repeats and repeats.are_counts and repeats.case_weight
        return round(self.profile.weight / case) if case else self.profile.counts.used

    @property
    def copies(self) -> float:
        """How many times the average row stands in the table, if equal rows are copies."""
        repeats = self.profile.repeats
        return repeats.copies if repeats and self.plan.lots_by == CONTENT else 1.0

    @property
    def typical_offset(self) -> float:
        """What the intercept must make up for."""
        mean = (self.profile.offset or 0) / self.profile.weight
        return float(np.log(mean)) if mean and self.roles.has_log_link else mean

    @property
    def penalty_unit(self) -> float:
        mean, variance = self.profile.target_moments(self.family.classes)
        return self.family.penalty_unit(float(mean[0]), variance)

    def of_sample(self, sample: Staged) -> "TrainingTable":
        """For fits on the driver that read no other rows."""
        return replace(self, whole=sample, validation=None)

    def straight_terms(
        self, settings: Settings, with_references: bool, context: RunContext
    ) -> tuple[Encoding, Scaling]:
        encoding, scaling = learn_encoding(
            self.roles, self.profile, settings, self.clip, context, with_references
        )
        size, remedy = (
            encoding.width * max(len(self.family.classes), 1),
            "Lower --max-levels, or exclude columns.",
        )
        limits.refuse_above(limits.COEFFICIENTS, size, "coefficients (features times classes)", remedy)
        return encoding, scaling


@dataclass(frozen=True)
class _Gathered:
    """All the blocks, for as long as they are few enough."""

    most: int
    rows: int
    blocks: list[Staged]

    def __add__(self, other: "_Gathered") -> "_Gathered":
        rows = self.rows + other.rows
        return _Gathered(self.most, rows, self.blocks + other.blocks if rows <= self.most else [])


def _sample_rows(settings: Settings, roles: Roles) -> int:
    width = sum(column.width for column in roles.dense)
    return min(settings.sample_rows, max(1000, _SAMPLE_CELLS // max(width, 1)))


def _stage(stager: Stager, most: int, rows: Rows) -> tuple[Staged | None, tuple[Profile, _Gathered | None]]:
    staged, profile = stager(rows)
    return staged, (
        profile,
        _Gathered(most, staged.rows, [staged] * (staged.rows <= most)) if staged else None,
    )


def _stage_validation(
    binding: Binding, stager: Stager, family: Family, rows: Rows
) -> tuple[Staged | None, RowCounts]:
    roles = stager.roles
    block = labelled(roles, replace(rows, table=binding(rows.table)))
    if family.classes:
        block.class_numbers(family.classes, roles)  # here, where an error can still name the file
    return stager.stage(block)[0], block.counts


def _validation_blocks(
    data: Data, stager: Stager, family: Family, context: RunContext, caches: ExitStack
) -> Blocks[Any]:
    roles = replace(stager.roles, cluster=None)
    if roles.weight and not Names(data.schema.names).get(roles.weight):
        roles = replace(roles, weight=None)
    binding, stager = (
        Binding(roles.names, data.schema.names, "the validation data"),
        replace(stager, roles=roles),
    )
    blocks, counts = data.rows(binding.columns).keep(partial(_stage_validation, binding, stager, family))
    caches.callback(blocks.release)
    (counts or RowCounts()).check(roles.target, context)
    return blocks


def read_table(
    data: Data,
    validation: Data | None,
    family: Family | None,
    settings: Settings,
    is_search: bool,
    in_float64: bool,
    context: RunContext,
    caches: ExitStack,
) -> TrainingTable:
    """With no family, the target is of classes."""
    if validation and settings.holds_out:
        raise UsageError("--validation takes the place of --folds and the --holdout flags. Give only one.")
    reader = Reader(data, settings, context, has_classes=family is None)
    if family:
        reader.roles = replace(
            reader.roles, least_target=family.least_target, has_log_link=family.link == "log"
        )
    if settings.class_weight:
        balance_classes(reader)
    clip = clip_limits(reader) if settings.clip else None
    stager_of = partial(
        Stager,
        max_levels=settings.max_levels,
        seed=settings.seed,
        limits=clip,
        in_float64=in_float64,
        validates=True,
    )
    context.progress("Reading and profiling the data")
    blocks, found = reader.keep(
        lambda roles: partial(_stage, stager_of(roles), _sample_rows(settings, roles))
    )
    caches.callback(blocks.release)
    roles, (profile, gathered) = reader.roles, found or (Profile(), None)
    profile.counts.check(roles.target, context)
    if roles.has_log_link and not profile.target_moments(())[0][0] > 0:
        raise DataError(f"The target {roles.target!r} is 0 in every row, so there is no rate to fit.")
    family = family or family_of_classes(profile, roles, data.schema.field(roles.target), settings, context)
    whole = Staged.stacked(gathered.blocks) if gathered and gathered.blocks else None
    plan = plan_validation(settings, profile, is_search, has_data=bool(validation))
    return TrainingTable(
        roles,
        profile,
        clip,
        family,
        plan,
        blocks,
        whole and whole.take(block_random(settings.seed, (), DEALING).permutation(whole.rows)),
        _validation_blocks(validation, stager_of(roles), family, context, caches) if validation else None,
        Thinner.of(_sample_rows(settings, roles), profile, plan, settings.seed),
        reader.passes,
        caches,
    )

"""From raw data to cached examples, reading the data once."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from lrcore import limits
from lrcore.columns.labels import (
    Label,
    class_names,
    label_text,
    typed_classes,
)
from lrcore.context import RunContext
from lrcore.dataset import Data
from lrcore.encode.design import Designer
from lrcore.encode.encoding import Encoding
from lrcore.encode.learn import learn_encoding
from lrcore.encode.scaling import Scaling
from lrcore.errors import UsageError
from lrcore.fit.logistic.classes import notice_numeric_classes, ordered_classes, with_balanced_classes
from lrcore.fit.logistic.examples import Examples, Passes
from lrcore.fit.logistic.loading import (
    Encoder,
    Loaded,
    dealt_as_counts,
    on_the_driver,
    staged_blocks,
    validation_blocks,
)
from lrcore.fit.logistic.repeats import Dealer
from lrcore.fit.logistic.validation import Split, plan_split
from lrcore.profile.clipping import clip_limits
from lrcore.profile.revision import revised
from lrcore.profile.roles import Roles, assign_roles
from lrcore.profile.stage import Profile, Stager
from lrcore.settings import Settings


@dataclass(frozen=True)
class Prepared:
    roles: Roles
    profile: Profile
    encoding: Encoding
    scaling: Scaling
    classes: tuple[Label, ...]
    class_weights: np.ndarray  # the total weight of each class
    split: Split
    passes: Passes
    whole: Examples | None  # every training row, when the driver holds them
    rows: int  # that the passes see
    cases: int  # the input's rows or, in a table of counts, their sum

    @property
    def class_names(self) -> list[str]:
        return class_names(self.classes)


def _stager(data: Data, settings: Settings, is_exact: bool, context: RunContext) -> Stager:
    roles = assign_roles(data, settings, context, has_classes=True)
    roles = with_balanced_classes(data, roles) if settings.class_weight else roles
    clip = clip_limits(data, roles) if settings.clip else None
    return Stager(roles, settings.max_levels, settings.seed, clip, is_exact)


def prepare(
    data: Data,
    settings: Settings,
    penalties: Sequence[tuple[float, float]],
    is_search: bool,
    context: RunContext,
    caches: ExitStack,
    validation: Data | None,
) -> Prepared:
    """With no penalties, they will be chosen later. Every cache is left for `caches` to release."""
    if validation and (settings.folds or settings.holdout or settings.holdout_time or settings.holdout_group):
        raise UsageError("--validation takes the place of --folds and the --holdout flags. Give only one.")
    stager = _stager(data, settings, (0, 0) in penalties, context)
    first, made = stager.roles, 1 + settings.clip + bool(settings.class_weight)
    staged, profile, gathered, times = staged_blocks(data, stager, settings, context, caches)
    roles = revised(first, profile, context)
    stager = replace(stager, roles=roles)
    if roles.missing_labels or roles.columns != first.columns:
        staged.release()
        staged, profile, gathered, times = staged_blocks(data, stager, settings, context, caches)
        made += 1
    profile.counts.check(roles.target, context)
    assert profile.classes
    counts = ordered_classes(profile.classes, roles, settings)
    classes = typed_classes(counts.names.to_pylist(), data.schema.field(roles.target))
    notice_numeric_classes(classes, roles.target, context)
    is_plain = list(penalties) == [(0, 0)]
    encoding, scaling = learn_encoding(roles, profile, settings, stager.limits, context, is_plain)
    size, remedy = encoding.width * len(classes), "Lower --max-levels, or exclude columns."
    limits.refuse_above(limits.COEFFICIENTS, size, "coefficients (features times classes)", remedy)

    split = Split("data") if validation else plan_split(settings, counts.rows, is_search, times)
    encoder = Encoder(Designer(roles.dense, encoding, scaling), classes, roles.target, split)
    class_weights = np.array([roles.class_weights.get(label_text(label), 1) for label in classes])
    rows, dealer = profile.counts.used, Dealer(class_weights, split, settings.seed, 1 + encoding.width)
    if gathered.blocks:
        loaded = on_the_driver(gathered.blocks, encoder, dealer, context)
        staged.release()
    elif encoder.designer.is_free(has_missing=bool(profile.dense and profile.dense.missing.any())):
        loaded = Loaded(staged.map(encoder), rows, rows)
    else:
        context.progress("Encoding the columns")
        loaded = Loaded(staged.keep(encoder.cached)[0], rows, rows, passes=1)
        caches.callback(loaded.blocks.release)
        staged.release()
    if roles.weight:
        loaded = dealt_as_counts(loaded, dealer, (counts.weights / class_weights).sum(), context, caches)
    parts = [loaded.blocks]
    if validation:
        parts.append(validation_blocks(validation, stager, encoder, context, caches))
    passes = Passes(parts, made + loaded.passes)
    return Prepared(
        roles,
        profile,
        encoding,
        scaling,
        classes,
        counts.weights,
        split,
        passes,
        loaded.whole,
        loaded.rows,
        loaded.cases,
    )

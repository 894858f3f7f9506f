"""From raw data to cached examples, reading the data once."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lrcore import limits
from lrcore.columns.labels import (
    Label,
    class_numbers,
    order_classes,
    refuse_many_classes,
    tokens_that_mean_missing,
    typed_classes,
)
from lrcore.columns.names import Names
from lrcore.encode.design import Designer
from lrcore.encode.encoding import Encoding
from lrcore.encode.learn import Scaling, learn_encoding
from lrcore.errors import DataError, UsageError
from lrcore.fit.logistic.examples import Examples, Passes
from lrcore.fit.logistic.validation import Split, column_lots, plan_split, stratified_lots
from lrcore.host import Host
from lrcore.profile.counts import Counts
from lrcore.profile.labelled import RowCounts, labelled
from lrcore.profile.numbers import clip_limits
from lrcore.profile.roles import Roles, assign_roles
from lrcore.profile.sample import DEALING, SAMPLING, Sample, block_random
from lrcore.profile.stage import Profile, Staged, Stager, count_classes
from lrcore.score.scorer import Binding
from lrcore.seam import Blocks, Data, Rows
from lrcore.settings import Settings

_DRIVER_CELLS = 12_000_000
_LOCAL_BLOCK_ROWS = 8192

Dealt = tuple[Staged, np.ndarray]  # a block and its rows' lots


def driver_rows(settings: Settings, dense_terms: int) -> int:
    """How many rows the driver may hold."""
    return min(settings.sample_rows, max(1000, _DRIVER_CELLS // max(dense_terms, 1)))


@dataclass(frozen=True)
class Gathered:
    """All the blocks, for as long as they are few enough to be fitted on the driver."""

    most: int
    rows: int
    blocks: list[Dealt]

    def __add__(self, other: "Gathered") -> "Gathered":
        rows = self.rows + other.rows
        return Gathered(self.most, rows, self.blocks + other.blocks if rows <= self.most else [])


def _stage(
    stager: Stager, most: int, rows: Rows
) -> tuple[Dealt | None, tuple[Profile, Gathered | None, Sample | None]]:
    block = labelled(stager.roles, rows)
    staged, profile = stager.stage(block)
    if staged is None:
        return None, (profile, None, None)
    column, count, times = stager.roles.holdout, block.counts.used, None
    if column is None:
        lots = stratified_lots(staged.target.codes, block_random(stager.seed, rows.key, DEALING))
    else:
        with block.rows.naming_origin():
            lots = column_lots(column, block.rows.table, stager.seed)
        if column.is_dense:
            times, sampled = Sample.blank(1, count, block_random(stager.seed, rows.key, SAMPLING))
            times.values[0] = lots[sampled]
    return (staged, lots), (profile, Gathered(most, count, [(staged, lots)] if count <= most else []), times)


@dataclass(frozen=True)
class _Encoder:
    designer: Designer
    classes: tuple[Label, ...]
    target: str
    split: Split

    def __call__(self, dealt: Dealt | None) -> Examples | None:
        if dealt is None:
            return None
        staged, lots = dealt
        labels = class_numbers(staged.target, self.classes, self.target)
        examples = Examples(
            self.designer(staged),
            labels,
            self.split.fold_of(lots),
            staged.weights,
            staged.offsets,
            staged.key,
        )
        if labels.min() >= 0:
            return examples
        return examples.take(np.flatnonzero(labels >= 0)) if labels.max() >= 0 else None

    def cached(self, dealt: Dealt | None) -> tuple[Examples | None, None]:
        return self(dealt), None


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


def _class_counts(roles: Roles, rows: Rows) -> Counts:
    return count_classes(labelled(roles, rows))


def _balanced(data: Data, roles: Roles) -> Roles:
    """One pass over the target alone, to give every class the same total weight."""
    alone = replace(roles, columns=(), holdout=None)
    counts = alone.rows(data).fold(partial(_class_counts, alone))
    totals = dict(zip(counts.names.to_pylist(), counts.weights.tolist(), strict=True)) if counts else {}
    missing = tokens_that_mean_missing(totals)
    totals = {text: weight for text, weight in totals.items() if text not in missing}
    even = sum(totals.values()) / max(len(totals), 1)
    return replace(roles, class_weights={text: even / weight for text, weight in totals.items()})


def _classes(counts: Counts, roles: Roles, settings: Settings) -> Counts:
    """In the model's order."""
    texts = counts.names.to_pylist()
    if len(texts) > 20 and len(texts) > 0.7 * counts.rows.sum():
        raise DataError(
            f"The target {roles.target!r} has {len(texts):,} different values in {int(counts.rows.sum()):,} rows, "
            "so they are not classes. To predict a number, use `train linear` or `train simple`."
        )
    refuse_many_classes(len(texts), roles.target)
    if len(texts) > 2 and (roles.offset or settings.threshold or settings.select == "auc"):
        raise DataError(
            f"--offset, --threshold and --select auc need two classes, but {roles.target!r} has {len(texts)}."
        )
    places = {text: place for place, text in enumerate(texts)}
    return counts.take(
        np.array([places[text] for text in order_classes(texts, settings.positive, roles.target)])
    )


def _on_the_driver(
    blocks: list[Any], encoder: _Encoder, settings: Settings
) -> tuple[Examples, list[Examples]]:
    """Small data as one shuffled table, so that how it was partitioned has no effect on the model."""
    random = block_random(settings.seed, (), DEALING)
    whole = Examples.stacked([examples for examples in map(encoder, blocks) if examples])
    whole = whole.take(random.permutation(whole.rows))
    if encoder.split.method == "stratified":
        whole = replace(whole, folds=encoder.split.fold_of(stratified_lots(whole.labels, random)))
    pieces = np.array_split(np.arange(whole.rows), -(-whole.rows // _LOCAL_BLOCK_ROWS))
    if len(pieces) == 1:
        return whole, [whole]
    return whole, [replace(whole.take(rows), key=(0, int(rows[0]))) for rows in pieces]


def _validation_block(
    binding: Binding, stager: Stager, encoder: _Encoder, rows: Rows
) -> tuple[Examples | None, RowCounts]:
    block = labelled(stager.roles, replace(rows, table=binding(rows.table)))
    staged, _ = stager.stage(block)
    with block.rows.naming_origin():
        examples = encoder(staged and (staged, np.zeros(block.counts.used)))
    return examples and replace(examples, folds=np.zeros(examples.rows, np.int8)), block.counts


def _validation_blocks(
    data: Data, stager: Stager, encoder: _Encoder, host: Host, caches: ExitStack
) -> Blocks[Any]:
    roles = stager.roles
    if roles.weight and not Names(data.schema.names).get(roles.weight):
        roles = replace(roles, weight=None)
    binding = Binding(roles.names, data.schema.names, "the validation data")
    blocks, counts = data.rows(binding.columns).keep(
        partial(_validation_block, binding, replace(stager, roles=roles), encoder)
    )
    caches.callback(blocks.release)
    (counts or RowCounts()).check(roles.target, host)
    return blocks


def _staged(
    data: Data, stager: Stager, most: int, host: Host, caches: ExitStack
) -> tuple[Blocks[Any], Profile, Any, Any]:
    host.progress("Reading and profiling the data")
    blocks, found = stager.roles.rows(data).keep(partial(_stage, stager, most))
    caches.callback(blocks.release)
    return blocks, *(found or (Profile(RowCounts()), None, None))


def prepare(
    data: Data, settings: Settings, penalties: list[tuple[float, float]], is_search: bool, host: Host, caches: ExitStack,
    validation: Data | None,
) -> Prepared:  # fmt: skip
    """With no penalties, they will be chosen later. Every cache is left for `caches` to release."""
    if validation and (settings.folds or settings.holdout or settings.holdout_time or settings.holdout_group):
        raise UsageError(
            "--validation takes the place of --folds and the --holdout flags. Give one or the other."
        )
    roles = assign_roles(data, settings, host, has_classes=True)
    roles = _balanced(data, roles) if settings.class_weight else roles
    clip = clip_limits(data, roles) if settings.clip else None
    has_plain_fit = (0, 0) in penalties
    stager = Stager(roles, settings.max_levels, settings.seed, clip, exact=has_plain_fit)
    most, made = (
        driver_rows(settings, sum(column.width for column in roles.dense)),
        1 + bool(clip) + bool(settings.class_weight),
    )
    staged, profile, gathered, times = _staged(data, stager, most, host, caches)
    if profile.classes and (missing := tokens_that_mean_missing(profile.classes.names.to_pylist())):
        # Only the whole set of labels shows that these are no classes. The profile must not count their rows.
        staged.release()
        stager, made = replace(stager, roles=replace(roles, missing_labels=frozenset(missing))), made + 1
        staged, profile, gathered, times = _staged(data, stager, most, host, caches)
    profile.counts.check(roles.target, host)
    assert profile.classes
    counts = _classes(profile.classes, roles, settings)
    classes = typed_classes(counts.names.to_pylist(), data.schema.field(roles.target))
    encoding, scaling = learn_encoding(
        roles, profile, settings, clip, host, with_references=penalties == [(0, 0)]
    )
    limits.refuse_above(
        limits.COEFFICIENTS, encoding.width * (len(classes) if len(classes) > 2 else 1), "coefficients (features times classes)",
        "Lower --max-levels, or exclude columns.",
    )  # fmt: skip

    split = Split("data") if validation else plan_split(settings, counts.rows, is_search, times)
    encoder, whole = _Encoder(Designer(roles.dense, encoding, scaling), classes, roles.target, split), None
    examples: Blocks[Any]
    if gathered.blocks:
        whole, pieces = _on_the_driver(gathered.blocks, encoder, settings)
        examples = host.hold(pieces)
        staged.release()
    elif encoder.designer.is_free(has_missing=bool(profile.dense and profile.dense.missing.any())):
        examples = staged.map(encoder)
    else:
        host.progress("Encoding the columns")
        examples, made = staged.keep(encoder.cached)[0], made + 1
        caches.callback(examples.release)
        staged.release()
    parts = (
        [examples, _validation_blocks(validation, stager, encoder, host, caches)]
        if validation
        else [examples]
    )
    return Prepared(
        roles, profile, encoding, scaling, classes, counts.weights, split, Passes(parts, made), whole
    )

"""The passes that turn raw blocks into cached examples."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lrcore.columns.labels import (
    Label,
    class_numbers,
)
from lrcore.columns.names import Names
from lrcore.context import RunContext
from lrcore.dataset import Blocks, Data, Rows
from lrcore.encode.design import Designer
from lrcore.fit.logistic.examples import Examples
from lrcore.fit.logistic.repeats import Dealer
from lrcore.fit.logistic.validation import Split, column_lots, stratified_lots
from lrcore.profile.labelled import RowCounts, labelled
from lrcore.profile.sample import DEALING, SAMPLING, Sample, block_random
from lrcore.profile.stage import Profile, Staged, Stager
from lrcore.score.scorer import Binding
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
class Encoder:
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
class Loaded:
    blocks: Blocks[Any]
    rows: int
    cases: int  # the input's rows or, in a table of counts, their sum
    passes: int = 0  # that loading made
    whole: Examples | None = None  # every row, when the driver holds them


def on_the_driver(blocks: list[Any], encoder: Encoder, dealer: Dealer, context: RunContext) -> Loaded:
    """Small data as one shuffled table, whatever its partitions were."""
    random, split = block_random(dealer.seed, (), DEALING), encoder.split
    whole = Examples.stacked([examples for examples in map(encoder, blocks) if examples])
    whole = whole.take(random.permutation(whole.rows))
    if split.method == "stratified":
        whole = replace(whole, folds=split.fold_of(stratified_lots(whole.labels, random)))
        whole = dealer.with_copies_together(whole)
    return Loaded(context.hold(in_pieces(whole)), whole.rows, whole.rows, whole=whole)


def dealt_as_counts(
    loaded: Loaded, dealer: Dealer, weight: float, context: RunContext, caches: ExitStack
) -> Loaded:
    """For data with this total of given weights. Unless it is a table of counts, it stays as it is."""
    sample = loaded.blocks.fold(dealer.combinations)
    loaded = replace(loaded, passes=loaded.passes + (loaded.whole is None))
    if not (sample and sample.are_counts()):
        return loaded
    case = sample.weight_of_a_case()
    cases = round(weight / case) if case else loaded.rows
    if dealer.split.method != "stratified":
        return replace(loaded, cases=cases)
    if loaded.whole:
        whole, rows = dealer.deal(case, loaded.whole)
        assert whole
        return Loaded(context.hold(in_pieces(whole)), rows, cases, whole=whole)
    blocks, dealt_rows = loaded.blocks.keep(partial(dealer.deal, case))
    caches.callback(blocks.release)
    loaded.blocks.release()
    return Loaded(blocks, dealt_rows or 0, cases, loaded.passes + 1)


def in_pieces(whole: Examples) -> list[Examples]:
    """For the driver's threads to share."""
    pieces = np.array_split(np.arange(whole.rows), -(-whole.rows // _LOCAL_BLOCK_ROWS))
    return [replace(whole.take(rows), key=(0, int(rows[0]))) for rows in pieces] if pieces[1:] else [whole]


def _validation_block(
    binding: Binding, stager: Stager, encoder: Encoder, rows: Rows
) -> tuple[Examples | None, RowCounts]:
    block = labelled(stager.roles, replace(rows, table=binding(rows.table)))
    staged, _ = stager.stage(block)
    with block.rows.naming_origin():
        examples = encoder((staged, np.zeros(block.counts.used))) if staged else None
    return examples and replace(examples, folds=np.zeros(examples.rows, np.int8)), block.counts


def validation_blocks(
    data: Data, stager: Stager, encoder: Encoder, context: RunContext, caches: ExitStack
) -> Blocks[Any]:
    roles = stager.roles
    if roles.weight and not Names(data.schema.names).get(roles.weight):
        roles = replace(roles, weight=None)
    binding = Binding(roles.names, data.schema.names, "the validation data")
    blocks, counts = data.rows(binding.columns).keep(
        partial(_validation_block, binding, replace(stager, roles=roles), encoder)
    )
    caches.callback(blocks.release)
    (counts or RowCounts()).check(roles.target, context)
    return blocks


def staged_blocks(
    data: Data, stager: Stager, settings: Settings, context: RunContext, caches: ExitStack
) -> tuple[Blocks[Any], Profile, Any, Any]:
    context.progress("Reading and profiling the data")
    most = driver_rows(settings, sum(column.width for column in stager.roles.dense))
    blocks, found = stager.roles.rows(data).keep(partial(_stage, stager, most))
    caches.callback(blocks.release)
    return blocks, *(found or (Profile(RowCounts()), None, None))

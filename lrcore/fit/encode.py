"""From a table and some terms to what the solvers need: examples, and the problem that they pose."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lrcore.columns.labels import class_numbers
from lrcore.context import RunContext
from lrcore.dataset import Blocks
from lrcore.families import Family
from lrcore.fit.constrain import constraints_of, for_bounds
from lrcore.fit.table import Thinner, TrainingTable
from lrcore.profile.staged import Staged
from lrcore.settings import Settings
from lrcore.solvers.examples import Examples
from lrcore.solvers.problem import Problem
from lrcore.terms.designer import Designer
from lrcore.terms.encoding import Encoding
from lrcore.terms.scaling import Scaling
from lrcore.validation import ValidationPlan


@dataclass(frozen=True)
class ExampleEncoder:
    designer: Designer
    family: Family
    plan: ValidationPlan
    target: str

    def __call__(self, staged: Staged | None) -> Examples | None:
        return None if staged is None else self._encoded(*self.plan.assign(staged))

    def of_held_out_rows(self, staged: Staged | None) -> Examples | None:
        if staged is None:
            return None
        staged, folds = self.plan.assign(staged)
        return (
            self._encoded(staged.take(rows), folds[rows]) if len(rows := np.flatnonzero(folds >= 0)) else None
        )

    def _encoded(self, staged: Staged, folds: np.ndarray) -> Examples | None:
        classes = self.family.classes
        targets = class_numbers(staged.target, classes, self.target) if classes else staged.target
        examples = Examples(
            self.designer(staged),
            targets,
            folds,
            staged.weights,
            staged.offsets,
            staged.key,
            staged,
            staged.clusters,
        )
        if classes and targets.min() < 0:  # labels that mean "missing", in validation data
            return examples.take(np.flatnonzero(targets >= 0)) if targets.max() >= 0 else None
        return examples

    def of_sample(self, parts: list[Staged]) -> Examples:
        examples = self(Staged.stacked(parts))
        assert examples
        return examples

    def to_cache(self, thinner: Thinner | None, staged: Staged | None) -> tuple[Examples | None, Any]:
        examples = self(staged)
        return examples and replace(examples, source=None), thinner and thinner(staged)

    def held_out(self, staged: Staged | None) -> tuple[Examples | None, None]:
        examples = self(staged)
        return examples and replace(examples, folds=np.zeros(examples.rows, np.int8), source=None), None


@dataclass(frozen=True)
class Encoded:
    """A table as the examples of some terms."""

    table: TrainingTable
    encoding: Encoding
    scaling: Scaling
    problem: Problem
    encoder: ExampleEncoder
    parts: list[Blocks[Examples | None]]  # the training rows, and any validation data
    sample: Any  # Examples, or None until a pass has drawn it
    passes: int  # so far

    @property
    def is_lazy(self) -> bool:
        """Whether the examples are views of the table's cache, so that encoding took no pass."""
        return self.sample is None


def _problem(table: TrainingTable, encoding: Encoding, scaling: Scaling, settings: Settings) -> Problem:
    profile, family = table.profile, table.family
    start = np.zeros((1 + encoding.width, family.outputs))
    mean, variance = profile.target_moments(family.classes)
    if settings.intercept:
        start[0] = family.start(mean) - table.typical_offset
    factors = scaling.penalty_factors(settings, profile.weight)
    own = [(span, matrix) for term, span in encoding if (matrix := term.penalty()) is not None]
    for span, _ in own:
        factors[span] = 0
    return Problem(
        family,
        start,
        family.margin_unit(variance),
        np.r_[0, factors][:, None],
        np.r_[settings.intercept, np.isfinite(scaling.scale)][:, None].astype(bool),
        np.r_[1, (scaling.mean - scaling.centre) / scaling.scale][:, None],
        np.r_[1, scaling.mean_square][:, None],
        np.r_[-1, encoding.owners].astype(int),
        np.r_[1, scaling.rows / profile.counts.used],
        tuple((1 + span.start, matrix) for span, matrix in own),
        tuple(slice(1 + span.start, 1 + span.stop) for term, span in encoding if term.is_fine),
    ).under(constraints_of(encoding, scaling, settings, family))


def encode(
    table: TrainingTable,
    encoding: Encoding,
    scaling: Scaling,
    settings: Settings,
    passes: int,
    context: RunContext,
) -> Encoded:
    scaling = for_bounds(scaling, settings)
    low, high = encoding.limits or encoding.seen
    is_narrowed = bool((low > encoding.seen[0]).any() or (high < encoding.seen[1]).any())
    designer, dense = Designer(table.roles.dense, encoding, scaling, is_narrowed), table.profile.dense
    encoder, sample = ExampleEncoder(designer, table.family, table.plan, table.roles.target), None
    if table.whole:
        sample = encoder.of_sample([table.whole])
        parts = [context.hold(sample.pieces())]
    elif table.plan.is_cheap and designer.is_free(has_missing=bool(dense and dense.missing.any())):
        parts = [table.blocks.map(encoder)]
    else:
        context.progress("Encoding the columns")
        blocks, drawn = table.blocks.keep(partial(encoder.to_cache, table.thinner))
        table.caches.callback(blocks.release)
        parts, sample, passes = [blocks], encoder.of_sample(drawn or []), passes + 1
    if table.validation:
        clipping = replace(encoder, designer=Designer(table.roles.dense, encoding, scaling, clips=True))
        parts.append(table.validation.keep(clipping.held_out)[0])
        table.caches.callback(parts[-1].release)
    return Encoded(
        table, encoding, scaling, _problem(table, encoding, scaling, settings), encoder, parts, sample, passes
    )

"""The distribution of a model's scores in training, from rows that the driver already holds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.levels import to_keys
from lrcore.families import Family
from lrcore.fit.records import FitRecords
from lrcore.model.model import Model
from lrcore.profile.row_sample import RowSample
from lrcore.score.drift import score_bins
from lrcore.score.margins import Margins
from lrcore.solvers.examples import Examples
from lrcore.validation import CASE, ValidationPlan

_MOST_SCORES, _LEAST_ROWS = 200_000, 2000  # with many classes, fewer rows are sorted


def bins_of_examples(family: Family, sample: Examples, plan: ValidationPlan, point: np.ndarray) -> list[Any]:
    rows, most = np.arange(sample.rows), max(_MOST_SCORES // family.outputs, _LEAST_ROWS)
    if plan.lots_by == CASE and sample.source:
        # A row of counts stands there once for each fold.
        rows = rows[np.append(True, (np.diff(sample.source.lots) != 0) | (np.diff(sample.targets) != 0))]
    if len(rows) > most:
        rows = np.sort(np.random.default_rng(plan.seed).choice(rows, most, replace=False))
    sample = sample.take(rows) if len(rows) < sample.rows else sample
    return score_bins(family, family.mean(sample.margins(point[None])[0].T.astype(float)))


def with_scores(model: Model, scores: np.ndarray) -> Model:
    return replace(model, fit=replace(model.fit, scores=score_bins(model.family, scores)))


def with_scores_of(model: Model, sample: RowSample | None) -> Model:
    assert sample
    scorer = model
    if isinstance(model.groups, FitRecords):  # unpacking them all could take longer than fitting them
        keys = pa.concat_arrays([to_keys(table, model.by).names for table in sample.tables])
        scorer = replace(model, groups=replace(model.groups, errors=None).among(keys))
    margins = np.vstack([Margins(scorer, table).total() for table in sample.tables])
    return with_scores(model, model.family.mean(margins))

"""A fit from start to finish: read the table, hold the contest, refit the winner, and make it a model."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from typing import Any

from lrcore.context import RunContext
from lrcore.dataset import Data
from lrcore.families import FAMILIES, Family, Gaussian
from lrcore.fit.contest import choose, fit_each
from lrcore.fit.diagnose import notice_columns
from lrcore.fit.encode import encode
from lrcore.fit.ensemble import Ensemble
from lrcore.fit.exact import fit_exactly
from lrcore.fit.outcome import to_model
from lrcore.fit.table import read_table
from lrcore.model.model import GLM, LINEAR, LOGISTIC, Model
from lrcore.penalties import NO_PENALTY, Penalty
from lrcore.settings import LINES, Settings


def fit_ensemble(
    data: Data,
    family: Family | None,
    settings: Settings,
    given: Sequence[Penalty],
    context: RunContext,
    validation: Data | None = None,
    keeps_each: bool = False,
) -> list[Model]:
    """The best model, or one for each penalty given. With no family, the target is of classes."""
    has_shapes = settings.richest_shape != LINES and not keeps_each
    is_search = has_shapes or not (keeps_each or len(given) == 1)
    needs_float64 = NO_PENALTY in given or (family is not None and family.needs_float64)
    needs_float64 |= bool(settings.bounds or settings.formula)  # a product may be nearly one of its factors
    with ExitStack() as caches:
        table = read_table(data, validation, family, settings, is_search, needs_float64, context, caches)
        encoding, scaling = table.straight_terms(settings, settings.is_unpenalised, context)
        encoded = encode(table, encoding, scaling, settings, table.passes, context)
        if not (encoded.is_lazy or has_shapes):
            table.blocks.release()
        lines = Ensemble(encoded, settings, settings.is_unpenalised and not is_search, context)
        results = [choose(lines, given)] if is_search else fit_each(lines, given)
        notice_columns(
            context, encoded, lines.sample, lines.level_classes, is_penalised=not settings.is_unpenalised
        )
        return [to_model(result, replace(context, notices=list(context.notices))) for result in results]


def _given_penalties(settings: Settings) -> list[Penalty]:
    pairs = product(settings.l2 or [0.0], settings.l1 or [0.0]) if settings.l2 or settings.l1 else ()
    return [Penalty(*pair) for pair in pairs]


def train_logistic(
    data: Data, settings: Settings, context: RunContext, validation: Data | None = None
) -> Model:
    settings.check_for(LOGISTIC)
    return fit_ensemble(data, None, settings, _given_penalties(settings), context, validation)[0]


def train_each(
    data: Data, settings: Settings, given: Sequence[tuple[float, float]], context: RunContext
) -> list[Model]:
    """One logistic model for each (l2, l1), all from the same passes."""
    settings.check_for(LOGISTIC)
    distinct = sorted({Penalty(*pair) for pair in given})
    if distinct == [NO_PENALTY] and not settings.bounds:  # under bounds, a repeated feature is not redundant
        settings = replace(settings, l2=(0.0,))
    models = fit_ensemble(data, None, settings, distinct, context, keeps_each=True)
    return [models[distinct.index(Penalty(*pair))] for pair in given]


def train_glm(data: Data, settings: Settings, context: RunContext, validation: Data | None = None) -> Model:
    settings.check_for(GLM)
    parameters: dict[str, Any] = {} if settings.power is None else {"power": float(settings.power)}
    family = FAMILIES[str(settings.family)](**parameters)
    return fit_ensemble(data, family, settings, _given_penalties(settings), context, validation)[0]


def train_linear(
    data: Data, settings: Settings, context: RunContext, validation: Data | None = None
) -> Model:
    """With nothing to choose or to hold out, least squares is solved exactly from sums of products."""
    settings.check_for(LINEAR)
    has_choice = settings.holds_out or validation or settings.richest_shape != LINES
    if settings.by or (len(settings.l2) == 1 and not has_choice):
        return fit_exactly(data, settings, context)
    return fit_ensemble(data, Gaussian(), settings, _given_penalties(settings), context, validation)[0]

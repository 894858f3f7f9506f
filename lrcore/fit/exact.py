"""Linear regression at one penalty, for all rows or for each group, solved from sums of products.

The objective is  weighted mean squared error / 2 + (l2 / 2) * sum(b^2),  with b scaled as in logistic fits.
"""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lrcore.columns.names import listed
from lrcore.context import RunContext
from lrcore.dataset import Data
from lrcore.fit.constrain import BINDING, HELD, slopes_to_hold
from lrcore.fit.exact_errors import classical_errors, sandwich_errors
from lrcore.fit.groups import Grouped, group_means, pooled
from lrcore.fit.inference import (
    ALIASED,
    EXACT_FIT,
    NO_FREEDOM,
    least_squares_aic,
    training_metrics,
)
from lrcore.fit.leaning import Leaning, lean, overall_ridge
from lrcore.fit.products import gather
from lrcore.fit.records import FitRecords
from lrcore.fit.refinement import refine
from lrcore.fit.training_scores import with_scores_of
from lrcore.model.fit import Fit
from lrcore.model.model import LINEAR, Model
from lrcore.profile.moments import ratio
from lrcore.score.drift import training_bins
from lrcore.settings import LINES, Settings
from lrcore.solvers.comoments import Comoments
from lrcore.solvers.least_squares import LeastSquares
from lrcore.terms.encoding import Encoding
from lrcore.terms.scaling import Scaling, typical_effects

_TOO_FEW = "too few rows"
_IMPRECISE = "the fit is so nearly exact, or collinear, that rounding would spoil them"


def _quality(error: np.ndarray, null_error: np.ndarray, weight: np.ndarray) -> dict[str, np.ndarray]:
    return {"r2": ratio(null_error - error, null_error), "rmse": np.sqrt(error / weight)}


def _names(encoding: Encoding, slopes: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.array(encoding.names(), object), slopes.shape)


def _records(fit: LeastSquares, encoding: Encoding) -> FitRecords:
    is_aliased = (fit.varies & ~fit.usable).any(axis=1)
    columns = {
        "status": np.where(fit.freedom <= 0, _TOO_FEW, np.where(is_aliased, "collinear", "ok")),
        "rows": fit.rows,
        "intercept": fit.intercepts,
        **_quality(fit.error, fit.null_error, fit.weight),
        "fill": fit.means[:, : len(encoding.fill)],
    }
    errors = None if fit.l2 else fit.standard_errors()
    return FitRecords(columns, _names(encoding, fit.slopes), fit.slopes, errors, fit.freedom)


def _leaning_records(fit: Leaning, statistics: Comoments, encoding: Encoding, is_centred: bool) -> FitRecords:
    rows, weight = statistics.rows[0], statistics.moments.weight[0]
    null_error = statistics.products[0, 0] + (0 if is_centred else weight * statistics.moments.mean[0] ** 2)
    columns = {
        "status": np.where(fit.has_too_few, _TOO_FEW, "ok"),
        "rows": rows,
        "intercept": fit.intercepts,
        **_quality(fit.error, null_error, weight),
    }
    return FitRecords(columns, _names(encoding, fit.slopes), fit.slopes, None, rows)


def _fit_groups(
    found: Grouped[Comoments],
    whole: Comoments,
    encoding: Encoding,
    scaling: Scaling,
    settings: Settings,
    context: RunContext,
) -> FitRecords:
    """With no penalty given, all groups lean. With a penalty of 0, only those with too few rows do."""
    leaning = partial(lean, found, whole, encoding, scaling, settings.intercept)
    if not settings.l2:
        fit = leaning()
        context.notice(
            "Each group leans on the fit that all share, the more so the fewer rows it has. In the target's "
            f"units, groups differ by about {fit.level_spread:.2g} in level and {fit.slope_spread:.2g} "
            "through their slopes. For separate fits, give --l2 0."
        )
        return _leaning_records(fit, found.state, encoding, settings.intercept)
    each = LeastSquares(found.state, settings.l2[0], scaling, settings.intercept)
    if not each.l2 and (lost := int(each.is_imprecise.sum())):
        context.notice(f"{lost:,} groups have no standard errors: {_IMPRECISE}.")
    records, null_error, weight = _records(each, encoding), each.null_error, each.weight
    if each.l2 or not (few := each.freedom <= 0).any():
        return records
    del each  # its matrices would take the room that leaning needs
    fit = leaning()
    context.notice(
        f"Groups with too few rows for a fit of their own lean on the others: {few.sum():,} of {len(few):,}."
    )
    leant = {"intercept": fit.intercepts, **_quality(fit.error, null_error, weight)}
    columns = records.columns | {name: np.where(few, leant[name], records.columns[name]) for name in leant}
    return replace(records, columns=columns, slopes=np.where(few[:, None], fit.slopes, records.slopes))


def _why_no_inference(fit: LeastSquares) -> str:
    if fit.l2:
        return "the fit is penalised"
    if fit.freedom[0] <= 0:
        return NO_FREEDOM
    return _IMPRECISE if fit.is_imprecise[0] else EXACT_FIT


def fit_exactly(data: Data, settings: Settings, context: RunContext) -> Model:
    with ExitStack() as caches:
        return _fit(data, settings, context, caches)


def _fit(data: Data, settings: Settings, context: RunContext, caches: ExitStack) -> Model:
    stager, profile, encoding, scaling, found, blocks = gather(data, settings, context, caches)
    roles = stager.roles

    terms, statistics = encoding.names(), pooled(found.state, len(found.keys))
    l2 = settings.l2[0] if settings.l2 else overall_ridge(statistics, scaling, settings.intercept)
    is_held = np.zeros(encoding.width, bool)
    while True:  # again, without the slopes that their directions hold at 0
        movable = replace(scaling, scale=np.where(is_held, np.inf, scaling.scale))
        fits = LeastSquares(statistics, l2, movable, settings.intercept)
        if not fits.l2 and not roles.by and fits.is_imprecise[0]:
            context.progress("Refining the fit on its residuals")
            refine(fits, data, stager, encoding, scaling)
        if not len(held := slopes_to_hold(fits, encoding, scaling, settings)):
            break
        is_held[held] = True
    [overall] = _records(fits, encoding)
    groups, error, rival = None, fits.error[0], {}
    if roles.by:
        records = _fit_groups(found, statistics, encoding, scaling, settings, context)
        groups = found.keyed(records, len(roles.by), found.state.moments.mean[0])
        rival = group_means(found.state.products[0, 0], found.state.moments.weight[0])
        error = groups.columns["rmse"] ** 2 @ found.state.moments.weight[0]
    if len(aliased := np.flatnonzero(fits.varies[0] & ~fits.usable[0])):
        context.notice(ALIASED.format(listed(terms[term] for term in aliased)))

    findings: dict[str, Any] = {"no_inference": _why_no_inference(fits)}
    if is_held.any() and not fits.l2:
        context.notice(HELD.format(listed(terms[term] for term in np.flatnonzero(is_held))))
        findings = {"no_inference": BINDING}
    elif overall.get("inference") and blocks:
        findings = sandwich_errors(fits, blocks, roles, encoding, scaling, context)
    elif overall.get("inference"):
        findings = {"inference": overall["inference"]} | classical_errors(fits, encoding)
    if roles.by:  # these would be the overall fit's, which scores only groups that training never saw
        findings.pop("covariance", None)
    elif not fits.l2:
        findings["deviance"] = float(error)
        if "inference" in findings:
            findings["aic"] = least_squares_aic(error, profile, int(fits.rows[0] - fits.freedom[0]))
            findings["dispersion"] = float(error / fits.freedom[0])

    fit = Fit(
        rows=overall["rows"],
        shape=LINES,
        l2=fits.l2,
        r2=overall["r2"],
        training=training_metrics(fits.null_error[0], error, fits.weight[0]) | rival,
        **findings,
        notices=context.notices,
        settings=settings.changed(),
        profile=training_bins(roles.dense, profile, encoding, scaling.rows),
    )
    slopes = fits.slopes.T + 0.0
    model = Model(
        LINEAR,
        roles.target,
        encoding,
        fits.intercepts,
        slopes,
        weight=roles.weight,
        offset=roles.offset,
        by=roles.by,
        groups=groups or (),
        typical=None if roles.by else typical_effects(encoding, scaling, slopes),
        spreads=scaling.spreads(),
        fit=fit,
    )
    return with_scores_of(model, profile.raw)

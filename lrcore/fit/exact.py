"""Linear regression at one penalty, for all rows or for each group, solved from sums of products.

The objective is  weighted mean squared error / 2 + (l2 / 2) * sum(b^2),  with b scaled as in logistic fits.
"""

from typing import Any

import numpy as np

from lrcore.columns.names import listed
from lrcore.context import RunContext
from lrcore.dataset import Data
from lrcore.fit.groups import pooled
from lrcore.fit.inference import (
    ALIASED,
    EXACT_FIT,
    training_metrics,
    variance_analysis,
)
from lrcore.fit.products import gather
from lrcore.fit.records import FitRecords
from lrcore.fit.refinement import refine
from lrcore.model.fit import Fit
from lrcore.model.model import LINEAR, Model
from lrcore.profile.moments import ratio
from lrcore.score.drift import training_bins
from lrcore.settings import LINES, Settings
from lrcore.solvers.least_squares import LeastSquares
from lrcore.terms.encoding import Encoding
from lrcore.terms.scaling import typical_effects

_IMPRECISE = "the fit is so nearly exact, or collinear, that rounding would spoil them"


def _records(fit: LeastSquares, encoding: Encoding) -> FitRecords:
    is_aliased = (fit.varies & ~fit.usable).any(axis=1)
    columns = {
        "status": np.where(fit.freedom <= 0, "too few rows", np.where(is_aliased, "collinear", "ok")),
        "rows": fit.rows,
        "intercept": fit.intercepts,
        "r2": ratio(fit.null_error - fit.error, fit.null_error),
        "rmse": np.sqrt(fit.error / fit.weight),
        "fill": fit.means[:, : len(encoding.fill)],
    }
    terms = np.broadcast_to(np.array(encoding.names(), object), fit.slopes.shape)
    return FitRecords(columns, terms, fit.slopes, None if fit.l2 else fit.standard_errors(), fit.freedom)


def _analysis(fit: LeastSquares) -> dict[str, Any]:
    tested = int(fit.usable.sum()) + fit.has_intercept - int(fit.has_constant[0])
    return variance_analysis(fit.null_error[0], fit.error[0], int(fit.freedom[0]), tested)


def _why_no_inference(fit: LeastSquares) -> str:
    if fit.l2:
        return "the fit is penalised"
    if fit.freedom[0] <= 0:
        return "there are no more rows than terms"
    return _IMPRECISE if fit.is_imprecise[0] else EXACT_FIT


def fit_exactly(data: Data, settings: Settings, context: RunContext) -> Model:
    stager, profile, encoding, scaling, found = gather(data, settings, context)
    roles = stager.roles

    terms, statistics = encoding.names(), pooled(found.state, len(found.keys))
    fits = LeastSquares(statistics, max(settings.l2, default=0.0), scaling, settings.intercept)
    if not fits.l2 and not roles.by and fits.is_imprecise[0]:
        context.progress("Refining the fit on its residuals")
        refine(fits, data, stager, encoding, scaling)
    each = LeastSquares(found.state, fits.l2, scaling, settings.intercept) if roles.by else fits
    [overall] = _records(fits, encoding)
    groups = found.keyed(_records(each, encoding), len(roles.by)) if roles.by else ()
    if roles.by and not fits.l2 and (lost := int(each.is_imprecise.sum())):
        context.notice(f"{lost:,} groups have no standard errors: {_IMPRECISE}.")
    if len(aliased := np.flatnonzero(fits.varies[0] & ~fits.usable[0])):
        context.notice(ALIASED.format(listed(terms[term] for term in aliased)))

    fit = Fit(
        rows=overall["rows"],
        shape=LINES,
        l2=fits.l2,
        r2=overall["r2"],
        training=training_metrics(fits.null_error[0], each.error.sum(), fits.weight[0]),
        inference=overall.get("inference") or None,
        no_inference=None if overall.get("inference") else _why_no_inference(fits),
        analysis=_analysis(fits) if overall.get("inference") else None,
        notices=context.notices,
        settings=settings.changed(),
        profile=training_bins(roles.dense, profile, encoding, scaling.rows),
    )
    slopes = fits.slopes.T + 0.0
    return Model(
        LINEAR,
        roles.target,
        encoding,
        fits.intercepts,
        slopes,
        weight=roles.weight,
        offset=roles.offset,
        by=roles.by,
        groups=groups,
        typical=None if roles.by else typical_effects(encoding, scaling, slopes),
        spreads=scaling.spreads(),
        fit=fit,
    )

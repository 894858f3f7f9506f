"""Linear regression on all terms, by least squares or ridge.

The objective is  weighted mean squared error / 2 + (l2 / 2) * sum(b^2),  with b scaled as in logistic fits.
"""

import numpy as np

from lrcore.columns.names import listed
from lrcore.context import RunContext
from lrcore.dataset import Data
from lrcore.encode.encoding import Encoding
from lrcore.encode.scaling import typical_effects
from lrcore.fit.groups import pooled
from lrcore.fit.inference import (
    ALIASED,
    EXACT_FIT,
    training_metrics,
    variance_analysis,
)
from lrcore.fit.linear_passes import gather
from lrcore.fit.records import FitRecords
from lrcore.fit.refinement import refine
from lrcore.model.model import LINEAR, Model
from lrcore.profile.clipping import clip_limits
from lrcore.profile.drift import training_bins
from lrcore.profile.moments import ratio
from lrcore.profile.roles import assign_roles
from lrcore.profile.stage import Stager
from lrcore.settings import Settings
from lrcore.solvers.least_squares import LeastSquares

_IMPRECISE = "the fit is so nearly exact, or collinear, that rounding would spoil them"
_WHEN_WIDE = (0.01, 0.1, 1.0, 10.0, 100.0)


def _cross_validation_error(fit: LeastSquares) -> float:
    """Generalised cross-validation: the mean squared error to expect on new rows."""
    return float(fit.error[0] / fit.weight[0] * (fit.rows[0] / max(fit.freedom[0], 1e-9)) ** 2)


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
    terms = np.broadcast_to(np.array(encoding.terms(), object), fit.slopes.shape)
    return FitRecords(columns, terms, fit.slopes, None if fit.l2 else fit.standard_errors(), fit.freedom)


def train_linear(data: Data, settings: Settings, context: RunContext) -> Model:
    settings.check_for(LINEAR)
    roles = assign_roles(data, settings, context, has_classes=False)
    clip = clip_limits(data, roles) if settings.clip else None
    stager = Stager(roles, settings.max_levels, settings.seed, clip, exact=True)
    profile, encoding, scaling, found = gather(data, stager, settings, context)

    terms, statistics = encoding.terms(), pooled(found.state, len(found.keys))
    penalties = settings.l2 or [0.0]
    if not settings.l2 and not roles.by and encoding.width >= profile.counts.used > 2:
        context.notice(
            "There are no more rows than terms, so a ridge penalty was chosen. --l2 0 fits the rows exactly."
        )
        penalties = _WHEN_WIDE
    candidates = [LeastSquares(statistics, l2, scaling, settings.intercept) for l2 in penalties]
    fits = min(candidates, key=_cross_validation_error)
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

    details = {"rows": overall["rows"], "r2": overall["r2"], "l2": fits.l2}
    details["training"] = training_metrics(fits.null_error[0], each.error.sum(), fits.weight[0])
    if overall.get("inference"):
        details["inference"] = overall["inference"]
        tested = int(fits.usable.sum()) + settings.intercept - int(fits.has_constant[0])
        details["analysis"] = variance_analysis(
            fits.null_error[0], fits.error[0], int(fits.freedom[0]), tested
        )
    elif not fits.l2 and fits.freedom[0] > 0:
        details["no_inference"] = _IMPRECISE if fits.is_imprecise[0] else EXACT_FIT
    else:
        details["no_inference"] = "the fit is penalised" if fits.l2 else "there are no more rows than terms"
    if len(candidates) > 1:
        details["penalties"] = [
            {"l2": fit.l2, "gcv": _cross_validation_error(fit), "kept": fit is fits} for fit in candidates
        ]
    details |= {"notices": context.notices, "settings": settings.changed()}
    details["profile"] = training_bins(roles.dense, profile, encoding, scaling.rows)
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
        typical={} if roles.by else typical_effects(encoding, scaling, slopes),
        spreads=scaling.spreads(),
        details=details,
    )

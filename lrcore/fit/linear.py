"""Linear regression on all terms, by least squares or ridge.

The objective is  weighted mean squared error / 2 + (l2 / 2) * sum(b^2),  with b scaled as in logistic fits.
"""

import numpy as np

from lrcore.columns.names import listed
from lrcore.encode.encoding import Encoding
from lrcore.encode.scaling import Scaling, typical_effects
from lrcore.fit.comoments import Comoments
from lrcore.fit.groups import pooled
from lrcore.fit.inference import (
    ALIASED,
    independent_terms,
    inverse_among,
    training_metrics,
    variance_analysis,
)
from lrcore.fit.linear_passes import gather
from lrcore.fit.records import FitRecords
from lrcore.host import Host
from lrcore.model.model import LINEAR, Model
from lrcore.profile.clipping import clip_limits
from lrcore.profile.drift import training_bins
from lrcore.profile.moments import ratio
from lrcore.profile.roles import assign_roles
from lrcore.profile.stage import Stager
from lrcore.seam import Data
from lrcore.settings import Settings

_WHEN_WIDE = (0.01, 0.1, 1.0, 10.0, 100.0)
_ROUNDING = 1e-28  # squares below this share of the squared mean are those of a constant


class _Fits:
    """The solution in every group. Arrays are (groups, terms)."""

    def __init__(self, statistics: Comoments, l2: float, scaling: Scaling) -> None:
        products = np.moveaxis(statistics.products, 2, 0)
        grams, across = products[:, 1:, 1:], products[:, 1:, 0]
        self.rows, self.weight, self.l2 = statistics.rows[0], statistics.moments.weight[0], l2
        means, squares = statistics.moments.mean.T, np.einsum("gii->gi", products)
        varies = squares > _ROUNDING * self.weight[:, None] * means**2
        self.means, self.varies = means[:, 1:], varies[:, 1:] & np.isfinite(scaling.scale)
        self.total, across = squares[:, 0] * varies[:, 0], across * varies[:, :1]
        penalised = grams * (self.varies[:, :, None] & self.varies[:, None, :])
        ridge = l2 * np.where(scaling.is_scaled, squares[:, 1:], self.weight[:, None])
        np.einsum("gii->gi", penalised)[:] += ridge * self.varies
        self.usable = independent_terms(penalised)
        if not l2:  # rounding can let more terms pass for independent than the rows allow
            self.usable &= self.usable.cumsum(axis=1) < self.rows[:, None]
        self.inverse = inverse_among(penalised, self.usable)
        self.slopes = _times(self.inverse, across)
        # One round of refinement recovers the digits that an explicit inverse loses.
        self.slopes += _times(self.inverse, across - _times(penalised, self.slopes))
        self.intercepts = statistics.moments.mean[0] - (self.means * self.slopes).sum(axis=1)
        explained = (self.slopes * (2 * across - _times(grams, self.slopes))).sum(axis=1)
        self.error = np.maximum(self.total - explained, 0)
        fitted = np.einsum("gij,gij->g", self.inverse, grams) if l2 else self.usable.sum(axis=1)
        self.freedom = self.rows - 1 - fitted

    def cross_validation_error(self) -> float:
        """Generalised cross-validation: the mean squared error to expect on new rows."""
        return float(self.error[0] / self.weight[0] * (self.rows[0] / max(self.freedom[0], 1e-9)) ** 2)

    def _errors(self) -> np.ndarray:
        """Of the intercept and the slopes."""
        variance = np.where(self.freedom > 0, ratio(self.error, self.freedom), np.nan)
        at_zero = 1 / self.weight + (self.means * _times(self.inverse, self.means)).sum(axis=1)
        unit = np.column_stack([at_zero, np.where(self.usable, np.einsum("gii->gi", self.inverse), np.nan)])
        return np.sqrt(variance[:, None] * unit)

    def records(self, encoding: Encoding) -> FitRecords:
        is_aliased = (self.varies & ~self.usable).any(axis=1)
        columns = {
            "status": np.where(self.freedom <= 0, "too few rows", np.where(is_aliased, "collinear", "ok")),
            "rows": self.rows,
            "intercept": self.intercepts,
            "r2": ratio(self.total - self.error, self.total),
            "rmse": np.sqrt(self.error / self.weight),
            "fill": self.means[:, : len(encoding.fill)],
        }
        terms = np.broadcast_to(np.array(encoding.terms(), object), self.slopes.shape)
        return FitRecords(columns, terms, self.slopes, None if self.l2 else self._errors(), self.freedom)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def train_linear(data: Data, settings: Settings, host: Host) -> Model:
    settings.check_for(LINEAR)
    roles = assign_roles(data, settings, host, has_classes=False)
    clip = clip_limits(data, roles) if settings.clip else None
    stager = Stager(roles, settings.max_levels, settings.seed, clip, exact=True)
    profile, encoding, scaling, found = gather(data, stager, settings, host)

    terms, statistics = encoding.terms(), pooled(found.state, len(found.keys))
    penalties = settings.l2 or [0.0]
    if not settings.l2 and not roles.by and encoding.width >= profile.counts.used > 2:
        host.notice(
            "There are no more rows than terms, so a ridge penalty was chosen. --l2 0 fits the rows exactly."
        )
        penalties = _WHEN_WIDE
    candidates = [_Fits(statistics, l2, scaling) for l2 in penalties]
    fits = min(candidates, key=_Fits.cross_validation_error)
    each = _Fits(found.state, fits.l2, scaling) if roles.by else fits
    [overall] = fits.records(encoding)
    groups = found.keyed(each.records(encoding), len(roles.by)) if roles.by else ()
    if len(aliased := np.flatnonzero(fits.varies[0] & ~fits.usable[0])):
        host.notice(ALIASED.format(listed(terms[term] for term in aliased)))

    details = {"rows": overall["rows"], "r2": overall["r2"], "l2": fits.l2}
    details["training"] = training_metrics(fits.total[0], each.error.sum(), fits.weight[0])
    if overall.get("inference"):
        details["inference"] = overall["inference"]
        details["analysis"] = variance_analysis(
            fits.total[0], fits.error[0], overall["rows"], int(fits.usable.sum())
        )
    else:
        details["no_inference"] = "the fit is penalised" if fits.l2 else "there are no more rows than terms"
    if len(candidates) > 1:
        details["penalties"] = [
            {"l2": fit.l2, "gcv": fit.cross_validation_error(), "kept": fit is fits} for fit in candidates
        ]
    details |= {"notices": host.notices, "settings": settings.changed()}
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

"""Linear regression on all terms, by least squares or ridge.

The objective is  weighted mean squared error / 2  +  (l2 / 2) * sum(b^2),  with b scaled as for logistic fits.
"""

from functools import partial
from typing import Any

import numpy as np

from lrcore import limits
from lrcore.columns.names import listed
from lrcore.encode.design import Design, Designer
from lrcore.encode.encoding import Encoding
from lrcore.encode.learn import Scaling, learn_encoding, typical_effects
from lrcore.fit.comoments import Comoments
from lrcore.fit.groups import Grouped, in_group_order, pooled, refuse_too_many
from lrcore.fit.inference import (
    ALIASED,
    INTERCEPT,
    independent_terms,
    inference_by_term,
    inference_rows,
    inverse_among,
)
from lrcore.host import Host
from lrcore.model.model import LINEAR, Model
from lrcore.profile.drift import training_bins
from lrcore.profile.labelled import RowCounts, labelled
from lrcore.profile.moments import ratio
from lrcore.profile.numbers import clip_limits
from lrcore.profile.roles import assign_roles
from lrcore.profile.stage import Profile, Stager
from lrcore.seam import Data, Rows
from lrcore.settings import Settings

_MOST_TERMS_AT_ONCE = 2000  # wider data may turn out to have constant columns, or to be refused


def summarise(stager: Stager, designer: Designer | None, rows: Rows) -> tuple[Profile | None, Any]:
    """A block's profile and statistics, in which the target is term 0.

    With no designer, only a block of complete numbers has statistics: the others need fill values and levels.
    """
    block = labelled(stager.roles, rows)
    if not block.counts.used:
        return Profile(block.counts), None
    block, keys, runs = in_group_order(block, stager.roles.by)
    staged, profile = stager.stage(block)
    assert staged is not None
    if not designer and (staged.has_missing or staged.parsed or len(staged.dense) > _MOST_TERMS_AT_ONCE):
        return profile, None
    design = designer(staged) if designer else Design(staged.dense, staged.shift, staged.scale, None)
    target = block.target if block.offsets is None else block.target - block.offsets
    parts = [target[None] - target[0], design.dense]
    if design.sparse is None or stager.roles.by:
        refuse_too_many(design.width**2 * len(keys))
        values = np.vstack(parts if design.sparse is None else [*parts, design.sparse.T.toarray()])
        statistics = Comoments.of(values, block.weights, runs)
    else:
        statistics = Comoments.with_sparse(np.vstack(parts), design.sparse, block.weights)
    padding = design.width - design.first_sparse
    shift = np.concatenate([target[:1], design.shift, np.zeros(padding)])
    scale = np.concatenate([[1], design.scale, np.ones(padding)])
    return None if designer else profile, Grouped(keys, statistics.in_units(shift, scale))


class _Fits:
    """The solution in every group. Arrays are (groups, terms)."""

    def __init__(self, statistics: Comoments, l2: float, is_scaled: np.ndarray) -> None:
        products = np.moveaxis(statistics.products, 2, 0)
        grams, across, self.total = products[:, 1:, 1:], products[:, 1:, 0], products[:, 0, 0]
        self.rows, self.weight, self.l2 = statistics.rows[0], statistics.moments.weight[0], l2
        self.means = statistics.moments.mean.T[:, 1:]
        squares = np.einsum("gii->gi", grams)
        self.varies = squares > 1e-28 * self.weight[:, None] * self.means**2
        penalised = grams * (self.varies[:, :, None] & self.varies[:, None, :])
        np.einsum("gii->gi", penalised)[:] += (
            l2 * np.where(is_scaled, squares, self.weight[:, None]) * self.varies
        )
        self.usable = independent_terms(penalised)
        self.inverse = inverse_among(penalised, self.usable)
        self.slopes = _times(self.inverse, across)
        # One round of refinement recovers the digits that an explicit inverse loses.
        self.slopes += _times(self.inverse, across - _times(penalised, self.slopes))
        self.intercepts = statistics.moments.mean[0] - (self.means * self.slopes).sum(axis=1)
        explained = (self.slopes * (2 * across - _times(grams, self.slopes))).sum(axis=1)
        self.error = np.maximum(self.total - explained, 0)
        self.freedom = (
            self.rows - 1 - (np.einsum("gij,gij->g", self.inverse, grams) if l2 else self.usable.sum(axis=1))
        )

    def cross_validation_error(self) -> float:
        """Generalised cross-validation: the mean squared error to expect on new rows."""
        return float(self.error[0] / self.weight[0] * (self.rows[0] / max(self.freedom[0], 1e-9)) ** 2)

    def _tests(self) -> list[dict[str, Any]]:
        variance = np.where(self.freedom > 0, ratio(self.error, self.freedom), np.nan)
        at_zero = 1 / self.weight + (self.means * _times(self.inverse, self.means)).sum(axis=1)
        unit = np.column_stack([at_zero, np.where(self.usable, np.einsum("gii->gi", self.inverse), np.nan)])
        estimates = np.column_stack([self.intercepts, self.slopes])
        errors = np.sqrt(variance[:, None] * unit)
        return inference_rows(estimates.ravel(), errors.ravel(), self.freedom.repeat(unit.shape[1]))

    def records(self, terms: list[str]) -> list[dict[str, Any]]:
        tests, width = [] if self.l2 else self._tests(), 1 + len(terms)
        is_aliased = (self.varies & ~self.usable).any(axis=1)
        columns = {
            "status": np.where(self.freedom <= 0, "too few rows", np.where(is_aliased, "collinear", "ok")),
            "rows": self.rows,
            "intercept": self.intercepts,
            "r2": ratio(self.total - self.error, self.total),
            "rmse": np.sqrt(self.error / self.weight),
        }
        records = [
            dict(zip(columns, row, strict=True))
            for row in zip(*(part.tolist() for part in columns.values()), strict=True)
        ]
        for group, (record, slopes) in enumerate(zip(records, self.slopes.tolist(), strict=True)):
            record["coefficients"] = dict(zip(terms, slopes, strict=True))
            if tests:
                record["inference"] = inference_by_term(
                    [INTERCEPT, *terms], tests[group * width : (group + 1) * width]
                )
        return records


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _gather(
    data: Data, stager: Stager, settings: Settings, host: Host
) -> tuple[Profile, Encoding, Scaling, Grouped[Comoments]]:
    """One pass for a table of complete numbers, otherwise two."""
    roles = stager.roles
    host.progress("Profiling the columns")
    profile, found = roles.rows(data).fold(partial(summarise, stager, None)) or (None, None)
    profile = profile or Profile(RowCounts())
    profile.counts.check(roles.target, host)
    encoding, scaling = learn_encoding(
        roles, profile, settings, stager.limits, host, with_references=not any(settings.l2)
    )
    limits.refuse_above(
        limits.LINEAR_TERMS, encoding.width, "terms", "Lower --max-levels, or exclude columns."
    )
    is_complete = found is not None and found.state.rows.sum() == profile.counts.used
    if not is_complete or len(encoding.dense) < len(roles.dense):
        host.progress("Summing the products of the terms")
        in_own_units = Scaling.unscaled(scaling.mean, scaling.mass, scaling.rows)
        _, found = roles.rows(data).fold(
            partial(summarise, stager, Designer(roles.dense, encoding, in_own_units))
        ) or (None, None)
    return profile, encoding, scaling, found


def train_linear(data: Data, settings: Settings, host: Host) -> Model:
    settings.check_for(LINEAR)
    roles = assign_roles(data, settings, host, has_classes=False)
    clip = clip_limits(data, roles) if settings.clip else None
    stager = Stager(roles, settings.max_levels, settings.seed, clip, exact=True)
    profile, encoding, scaling, found = _gather(data, stager, settings, host)

    terms, statistics = encoding.terms(), pooled(found.state, len(found.keys))
    candidates = [_Fits(statistics, l2, scaling.is_scaled) for l2 in settings.l2 or [0.0]]
    fits = min(candidates, key=_Fits.cross_validation_error)
    [overall], groups = fits.records(terms), []
    if roles.by:
        found = found.sorted()
        records = _Fits(found.state, fits.l2, scaling.is_scaled).records(terms)
        groups = [
            {"key": key} | record for key, record in zip(found.key_parts(len(roles.by)), records, strict=True)
        ]
    if len(aliased := np.flatnonzero(fits.varies[0] & ~fits.usable[0])):
        host.notice(ALIASED.format(listed(terms[term] for term in aliased)))

    baseline = {"rmse": float(np.sqrt(fits.total[0] / fits.weight[0]))}
    details = {"rows": overall["rows"], "r2": overall["r2"], "l2": fits.l2}
    details["training"] = {"rmse": overall["rmse"], "r2": overall["r2"], "baseline": baseline}
    if overall.get("inference"):
        details["inference"] = overall["inference"]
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

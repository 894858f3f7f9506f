"""Linear regression on all terms, by least squares or ridge.

The objective is  weighted mean squared error / 2 + (l2 / 2) * sum(b^2),  with b scaled as in logistic fits.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from lrcore import limits
from lrcore.columns.column import tiles
from lrcore.columns.names import listed
from lrcore.encode.design import Design, Designer
from lrcore.encode.encoding import Encoding
from lrcore.encode.learn import Scaling, learn_encoding, typical_effects
from lrcore.fit.comoments import Comoments
from lrcore.fit.groups import Grouped, in_group_order, pooled, refuse_too_many
from lrcore.fit.inference import (
    ALIASED,
    INTERCEPT,
    as_records,
    independent_terms,
    inference_by_term,
    inference_rows,
    inverse_among,
    training_metrics,
    variance_analysis,
)
from lrcore.host import Host
from lrcore.model.model import LINEAR, Model
from lrcore.profile.drift import training_bins
from lrcore.profile.labelled import RowCounts, labelled
from lrcore.profile.moments import Runs, ratio
from lrcore.profile.numbers import clip_limits
from lrcore.profile.roles import assign_roles
from lrcore.profile.stage import Profile, Stager
from lrcore.seam import Data, Rows
from lrcore.settings import Settings

_ROUNDING = 1e-28  # squares below this share of the squared mean are those of a constant
_MOST_TERMS_AT_ONCE = 2000  # wider data may turn out to have constant columns, or to be refused


def _exact_dense(stager: Stager, encoding: Encoding | None, rows: Rows) -> Iterator[np.ndarray]:
    """The terms as read. Staging centres them on the block's mean, which costs a small group its digits."""
    known = encoding or Encoding()
    clip = known.limits if encoding else stager.limits
    for span, tile in tiles(rows.table, known.dense_columns if encoding else stager.roles.dense):
        values = np.clip(tile, clip[0][span, None], clip[1][span, None]) if clip else tile.copy()
        yield np.where(np.isnan(values), known.fill[span, None], values) if encoding else values


def summarise(
    stager: Stager, encoding: Encoding | None, designer: Designer | None, rows: Rows
) -> tuple[Profile | None, Any]:
    """A block's profile and statistics, in which the target is term 0.

    Before the encoding is known, only a block of complete numbers has statistics.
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
    if stager.roles.by:
        refuse_too_many(design.width**2 * len(keys))
        sparse = [] if design.sparse is None else [design.sparse.T.toarray()]
        values = np.vstack([target, *_exact_dense(stager, encoding, block.rows), *sparse])
        statistics = Comoments.of(values, block.weights, runs)
    else:
        statistics = _of_all_rows(design, target, block.weights)
    return None if designer else profile, Grouped(keys, statistics)


def _of_all_rows(design: Design, target: np.ndarray, weights: np.ndarray | None) -> Comoments:
    values = np.vstack([target - target[0], design.dense])
    if design.sparse is None:
        statistics = Comoments.of(values, weights, Runs.whole(design.rows))
    else:
        statistics = Comoments.with_sparse(values, design.sparse, weights)
    padding = design.width - design.first_sparse
    shift = np.concatenate([target[:1], design.shift, np.zeros(padding)])
    return statistics.in_units(shift, np.concatenate([[1], design.scale, np.ones(padding)]))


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
        records = as_records({name: values.tolist() for name, values in columns.items()})
        for group, (record, slopes) in enumerate(zip(records, self.slopes.tolist(), strict=True)):
            record["coefficients"] = dict(zip(terms, slopes, strict=True))
            if tests:
                own = tests[group * width : (group + 1) * width]
                record["inference"] = inference_by_term([INTERCEPT, *terms], own)
        return records


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _gather(
    data: Data, stager: Stager, settings: Settings, host: Host
) -> tuple[Profile, Encoding, Scaling, Grouped[Comoments]]:
    """One pass for a table of complete numbers, otherwise two."""
    roles = stager.roles
    host.progress("Profiling the columns")
    profile, found = roles.rows(data).fold(partial(summarise, stager, None, None)) or (None, None)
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
        designer = Designer(roles.dense, encoding, in_own_units)
        _, found = roles.rows(data).fold(partial(summarise, stager, encoding, designer)) or (None, None)
    assert found is not None
    return profile, encoding, scaling, found


def train_linear(data: Data, settings: Settings, host: Host) -> Model:
    settings.check_for(LINEAR)
    roles = assign_roles(data, settings, host, has_classes=False)
    clip = clip_limits(data, roles) if settings.clip else None
    stager = Stager(roles, settings.max_levels, settings.seed, clip, exact=True)
    profile, encoding, scaling, found = _gather(data, stager, settings, host)

    found = found.sorted() if roles.by else found
    terms, statistics = encoding.terms(), pooled(found.state, len(found.keys))
    candidates = [_Fits(statistics, l2, scaling) for l2 in settings.l2 or [0.0]]
    fits = min(candidates, key=_Fits.cross_validation_error)
    each = _Fits(found.state, fits.l2, scaling) if roles.by else fits
    [overall] = fits.records(terms)
    groups = found.keyed(each.records(terms), len(roles.by)) if roles.by else []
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

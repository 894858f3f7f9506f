"""What an unpenalised optimum says beyond its coefficients: its deviance and AIC, and their covariance."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lrcore.columns.labels import class_names
from lrcore.context import RunContext
from lrcore.fit.ensemble import Ensemble
from lrcore.fit.inference import (
    EXACT_FIT,
    NO_FREEDOM,
    NO_SPREAD,
    SEPARATED,
    coefficient_tests,
    least_squares_aic,
)
from lrcore.fit.sandwich import Fitted, Spread, every_term, measure_spread, signed_gram
from lrcore.model.covariance import Covariance
from lrcore.model.fit import CLASSICAL
from lrcore.solvers.examples import Examples
from lrcore.solvers.linear_algebra import inverse_among
from lrcore.solvers.newton import EXACT
from lrcore.solvers.state import SolverState

_OVERDISPERSED = 1.2  # from here, classical standard errors are a tenth too small


def _log_likelihood(fitted: Fitted, dispersion: float, rows: Examples) -> float:
    if (block := fitted.trained_on(rows)) is None:
        return 0.0
    means = fitted.family.mean(block.margins(fitted.point[None])[0].T)[:, 0]
    with np.errstate(all="ignore"):
        return float(
            fitted.family.log_likelihoods(means, block.targets, dispersion / block.row_weights).sum()
        )


def _quantity_sums(fitted: Fitted, with_hessian: bool, is_observed: bool, rows: Examples) -> tuple | None:
    """The deviance, Pearson's statistic, the Hessian, and the log likelihood if it needs no dispersion."""
    if (block := fitted.trained_on(rows)) is None:
        return None
    family, weights, margins = fitted.family, block.row_weights, block.margins(fitted.point[None])
    at_point, curvature = (
        family.derivatives(margins.copy(), block.targets),
        family.expected_curvature(margins),
    )
    pearson = weights @ (at_point.slope**2 / curvature)[0, 0]
    if is_observed:
        curvature = family.observed_curvature(margins, block.targets)
    return (
        2 * weights @ at_point.loss[0],
        pearson,
        signed_gram(every_term(block.design), weights * curvature[0, 0]) if with_hessian else None,
        _log_likelihood(fitted, 1.0, block) if family.has_fixed_dispersion else None,
    )


@dataclass
class Optimum:
    """As statsmodels has it. Weights are numbers of rows for classes, and precisions for a quantity."""

    ensemble: Ensemble
    final: SolverState
    point: np.ndarray
    separated: np.ndarray
    context: RunContext

    def __post_init__(self) -> None:
        problem, table = self.ensemble.problem, self.ensemble.encoded.table
        self._family, self._profile = problem.family, table.profile
        self._fitted = Fitted(problem.family, self.point, table.plan.final_fold)
        self._outputs = max(problem.family.outputs - 1, 1)
        self._terms = int(problem.is_free.sum()) * self._outputs
        self._freedom = table.profile.counts.used - self._terms

    def findings(self, with_tests: bool) -> dict[str, Any]:
        """Fields of the `Fit`."""
        ensemble, family, at = self.ensemble, self._family, self.final.at
        assert at is not None
        is_sandwich, spread = with_tests and ensemble.settings.wants_sandwich, None
        job = None if family.classes else partial(_quantity_sums, self._fitted, with_tests, is_sandwich)
        if is_sandwich:
            cluster = ensemble.encoded.table.roles.cluster
            spread, sums = measure_spread(ensemble.passes, self._fitted, cluster, self.context, job)
        elif job:
            [sums] = ensemble.passes.run(job)
        if family.classes:
            deviance = 2 * at.loss * self._profile.weight
            found: dict[str, Any] = {"deviance": float(deviance), "aic": float(deviance + 2 * self._terms)}
            hessian = ensemble.newton.hessian.at(self.final) * self._profile.weight if with_tests else None
        else:
            deviance, pearson, hessian, log_likelihood = sums
            found = {"deviance": max(float(deviance), 0.0)}
            if (
                not family.has_fixed_dispersion
                and deviance <= EXACT * ensemble.null_loss * self._profile.weight
            ):
                return found | {"no_inference": EXACT_FIT if self._freedom > 0 else NO_FREEDOM}
            found["dispersion"] = dispersion = float(pearson / self._freedom) if self._freedom > 0 else None
            found["aic"] = self._aic(deviance, dispersion, log_likelihood)
        if hessian is None:
            return found
        is_fixed = bool(family.classes) or family.has_fixed_dispersion
        if self._freedom <= 0 and (is_sandwich or not is_fixed):
            return found | {"no_inference": NO_FREEDOM}
        if family.has_fixed_dispersion and not is_sandwich:
            self._notice_overdispersion(found.get("dispersion"))
        return found | self._tests(hessian, spread, 1.0 if is_fixed else found["dispersion"])

    def _aic(self, deviance: float, dispersion: float | None, log_likelihood: float | None) -> float | None:
        if self._family.is_least_squares:
            return least_squares_aic(deviance, self._profile, self._terms)
        if log_likelihood is None:
            if not dispersion:
                return None
            [log_likelihood] = self.ensemble.passes.run(partial(_log_likelihood, self._fitted, dispersion))
        aic = 2 * self._terms - 2 * log_likelihood
        return aic if math.isfinite(aic) else None

    def _notice_overdispersion(self, dispersion: float | None) -> None:
        if dispersion and dispersion > max(_OVERDISPERSED, 1 + 3 * (2 / self._freedom) ** 0.5):
            self.context.notice(
                f"The target is overdispersed: it varies {dispersion:.3g} times as much as this family "
                "allows, so the standard errors are too small. --robust corrects them."
            )

    def _tests(self, hessian: np.ndarray, spread: Spread | None, dispersion: float) -> dict[str, Any]:
        encoded, family, (width, outputs) = self.ensemble.encoded, self._family, self.point.shape
        is_free, scaling = self.ensemble.problem.is_free[:, 0], encoded.scaling
        own = np.flatnonzero(np.tile(np.arange(outputs) >= (outputs > 1), width))
        hessian = hessian[np.ix_(own, own)]
        usable = is_free.repeat(self._outputs) & (hessian.diagonal() > 0)
        # Along a separating direction the Hessian is singular but for rounding.
        hessian += np.diag(hessian.diagonal() * 1e-12 * bool(len(self.separated)))
        inverse = inverse_among(hessian[None], usable[None])[0]
        units = np.r_[1, scaling.scale].repeat(self._outputs)

        def in_own_units(matrix: np.ndarray, freedom: int | None) -> Covariance:
            return Covariance(
                scaling.centre[: len(encoded.encoding.fill)],
                (matrix / units / units[:, None]).reshape((width, self._outputs) * 2),
                *((dispersion, freedom) if family.is_least_squares else ()),
            )

        covariance = classical = in_own_units(inverse * dispersion, self._freedom)
        if spread:
            rows = self._profile.counts.used
            covariance = in_own_units(spread.covariance(inverse, family, rows, self._terms), None)
        is_void = ~is_free
        is_void[self.separated] = True
        is_void[0] |= np.r_[1, scaling.centre][self.separated].any()
        estimates = np.vstack(scaling.in_original_units(self.point))[:, outputs > 1 :]
        tests = coefficient_tests(
            covariance, classical, encoded.encoding.names(), estimates, is_void, bool(family.classes)
        )
        if not any(tests):
            return {"no_inference": SEPARATED if len(self.separated) else NO_SPREAD}
        by_class = dict(zip(class_names(family.classes)[1:], tests, strict=True)) if outputs > 1 else None
        return {
            "inference": by_class or tests[0],
            "standard_errors": spread.kind if spread else CLASSICAL,
            "clusters": spread and spread.clusters,
            # Separated rows have no residuals, so a sandwich would be sure of their scores.
            "covariance": None if spread and len(self.separated) else covariance.if_small(),
        }

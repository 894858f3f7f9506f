"""The covariance of an exact least-squares fit: classical, robust or clustered."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lrcore.context import RunContext
from lrcore.dataset import Blocks
from lrcore.families import Gaussian
from lrcore.fit.inference import NO_SPREAD, coefficient_tests, variance_analysis
from lrcore.fit.sandwich import Fitted, measure_spread
from lrcore.model.covariance import MOST_COEFFICIENTS, Covariance
from lrcore.model.fit import CLASSICAL
from lrcore.profile.roles import Roles
from lrcore.profile.staged import Staged
from lrcore.solvers.examples import Examples, Passes
from lrcore.solvers.least_squares import LeastSquares
from lrcore.solvers.linear_algebra import independent_terms, inverse_among
from lrcore.terms.designer import Designer
from lrcore.terms.encoding import Encoding
from lrcore.terms.scaling import Scaling


def _analysis(fit: LeastSquares) -> dict[str, Any]:
    tested = int(fit.usable.sum()) + fit.has_intercept - int(fit.has_constant[0])
    return variance_analysis(fit.null_error[0], fit.error[0], int(fit.freedom[0]), tested)


def _unit_covariance(fit: LeastSquares, lines: int) -> Covariance:
    """For noise of variance 1."""
    matrix = np.pad(fit.inverse[0], (1, 0))
    matrix[0, 0] = fit.has_intercept / fit.weight[0]
    return Covariance.about_means(fit.means[0] * fit.has_intercept, lines, matrix)


def classical_errors(fit: LeastSquares, encoding: Encoding) -> dict[str, Any]:
    """Fields of the `Fit`, for one group. Its tests are among its records."""
    covariance, noise = None, float(fit.error[0] / fit.freedom[0])
    if encoding.width < MOST_COEFFICIENTS:
        unit = _unit_covariance(fit, len(encoding.fill))
        covariance = Covariance(unit.centre, unit.matrix * noise, noise, float(fit.freedom[0])).if_small()
    return {"standard_errors": CLASSICAL, "analysis": _analysis(fit), "covariance": covariance}


def _examples(designer: Designer, staged: Staged | None) -> Examples | None:
    if staged is None:
        return None
    folds = np.zeros(staged.rows, np.int8)
    return Examples(
        designer(staged), staged.target, folds, staged.weights, staged.offsets, clusters=staged.clusters
    )


def _wald_f(fit: LeastSquares, covariance: Covariance, clusters: int | None) -> float | None:
    """That every slope is 0. None if a mix of them is the constant, or their covariance is singular."""
    matrix, slopes, tested = covariance.matrix[None, 1:, 0, 1:, 0], fit.slopes[0], int(fit.usable.sum())
    if not 0 < tested < (clusters or np.inf) or fit.has_constant[0] != fit.has_intercept:
        return None
    if (independent_terms(matrix) != fit.usable).any():
        return None
    return float(slopes @ inverse_among(matrix, fit.usable)[0] @ slopes / tested)


def sandwich_errors(
    fit: LeastSquares,
    blocks: Blocks[Staged | None],
    roles: Roles,
    encoding: Encoding,
    scaling: Scaling,
    context: RunContext,
) -> dict[str, Any]:
    """The same, and the tests, from a pass over the residuals."""
    lines, slopes, means = len(encoding.fill), fit.slopes[0], fit.means[0] * fit.has_intercept
    centred = replace(scaling, centre=means, scale=np.ones(len(means)))
    examples = partial(_examples, Designer(roles.dense, encoding, centred))
    at_centre = fit.target_mean[0] * fit.has_intercept - means[lines:] @ slopes[lines:]
    fitted = Fitted(Gaussian(), np.r_[at_centre, slopes][:, None])
    passes = Passes([blocks.map(examples)])
    spread, _ = measure_spread(passes, fitted, roles.cluster, context)
    unit, rows, freedom = _unit_covariance(fit, lines), int(fit.rows[0]), int(fit.freedom[0])
    matrix = spread.covariance(unit.matrix[:, 0, :, 0], fitted.family, rows, rows - freedom)
    covariance = Covariance(unit.centre, matrix[:, None, :, None], float(fit.error[0] / freedom))
    estimates, is_void = np.r_[fit.intercepts, slopes][:, None], ~np.r_[fit.has_intercept, fit.usable[0]]
    classical = replace(unit, matrix=unit.matrix * fit.error[0] / freedom)
    [tests] = coefficient_tests(covariance, classical, encoding.names(), estimates, is_void, has_odds=False)
    if not tests:
        return {"no_inference": NO_SPREAD}
    return {
        "inference": tests,
        "standard_errors": spread.kind,
        "clusters": spread.clusters,
        "analysis": _analysis(fit) | {"f": _wald_f(fit, covariance, spread.clusters)},
        "covariance": covariance.if_small(),
    }

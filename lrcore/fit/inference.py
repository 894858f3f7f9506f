"""Standard errors and what follows from them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lrcore.model.covariance import Covariance
from lrcore.model.listing import INTERCEPT
from lrcore.profile.stage import Profile

ALIASED = "Collinear with earlier terms, and so given a coefficient of 0: {}."
EXACT_FIT = "the terms fit the target exactly, so the residuals are only rounding"
NO_FREEDOM = "there are no more rows than terms"
NO_SPREAD = "the terms fit each cluster or row exactly, which leaves no spread to measure"
SEPARATED = "the classes are separated"
_ONLY_ROUNDING = 1e-12  # a sandwich variance, as a share of the classical one


def plain(values: np.ndarray) -> list[Any]:
    """JSON has no NaN or infinity."""
    return np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]


def as_records(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def inference_rows(
    estimates: np.ndarray, errors: np.ndarray, freedom: np.ndarray | None = None, has_odds: bool = False
) -> list[dict[str, Any]]:
    """Two-sided tests and 95% intervals: Student's t given the freedom, else Wald's z."""
    from scipy import special

    with np.errstate(all="ignore"):
        statistic = estimates / errors
        if freedom is None:
            p, reach = 2 * special.ndtr(-np.abs(statistic)), special.ndtri(0.975) * errors
        else:
            distinct, places = np.unique(freedom, return_inverse=True)
            p = 2 * special.stdtr(freedom, -np.abs(statistic))
            reach = special.stdtrit(distinct, 0.975)[places] * errors
        columns = {"se": errors, "statistic": statistic, "p": p}
        columns |= {"low": estimates - reach, "high": estimates + reach}
        if has_odds:
            columns["odds_ratio"] = np.exp(estimates)
    return as_records({name: plain(values) for name, values in columns.items()})


def variance_analysis(total: float, error: float, freedom: int, terms: int) -> dict[str, Any]:
    """The F test of a least-squares fit against no model, which has `terms` more degrees of freedom."""
    with np.errstate(all="ignore"):
        variance = np.float64(error) / freedom
        adjusted = 1 - variance * (freedom + terms) / total
        figures = [adjusted, (total - error) / variance / terms, np.sqrt(variance)]
    return {"df": freedom} | dict(
        zip(("adjusted_r2", "f", "residual_sd"), plain(np.array(figures)), strict=True)
    )


def training_metrics(total: float, error: float, weight: float) -> dict[str, Any]:
    """As `evaluate` names them, from the squared errors of the mean and of the model."""
    r2 = float(max(1 - error / total, 0)) if total else 0.0
    return {"rmse": math.sqrt(error / weight), "r2": r2, "baseline": {"rmse": math.sqrt(total / weight)}}


def inference_by_name(terms: Sequence[str], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Terms whose standard error is void are left out."""
    return {term: row for term, row in zip(terms, rows, strict=True) if row["se"] is not None}


def _variances(covariance: Covariance) -> np.ndarray:
    """(1 + terms, outputs): of the intercept, where every column is 0, and of the slopes."""
    at_zero = np.zeros(len(covariance.matrix))
    at_zero[: 1 + len(covariance.centre)] = np.r_[1, -covariance.centre]
    own = np.einsum("iojo->oij", covariance.matrix)
    return np.vstack([own @ at_zero @ at_zero, np.einsum("oii->io", own)[1:]])


def coefficient_tests(
    covariance: Covariance,
    classical: Covariance,
    names: Sequence[str],
    estimates: np.ndarray,
    is_void: np.ndarray,
    has_odds: bool,
) -> list[dict[str, Any]]:
    """By name, for each output. Estimates are (1 + terms, outputs), with the intercept first."""
    variances, tests = _variances(covariance), []
    is_known = ~is_void[:, None] & (variances > _ONLY_ROUNDING * np.abs(_variances(classical)))
    freedom = np.full(len(estimates), covariance.freedom) if covariance.freedom else None
    for own, errors in zip(estimates.T, np.sqrt(np.where(is_known, variances, np.nan)).T, strict=True):
        tests.append(inference_by_name([INTERCEPT, *names], inference_rows(own, errors, freedom, has_odds)))
    return tests


def least_squares_aic(error: float, profile: Profile, terms: int) -> float:
    """As in statsmodels, the variance is not counted among the terms. R's is greater by 2."""
    rows = profile.counts.used
    return float(rows * (math.log(2 * math.pi * error / rows) + 1) - profile.log_weights + 2 * terms)

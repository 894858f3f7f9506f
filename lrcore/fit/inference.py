"""Standard errors and what follows from them, and the terms that cannot have any."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

INTERCEPT = "(intercept)"
ALIASED = "Collinear with earlier terms, and so given a coefficient of 0: {}."
EXACT_FIT = "the terms fit the target exactly, so the residuals are only rounding"
ROUNDING = float(np.finfo(float).eps)
_ALIASED_BELOW = 1e-12  # the share of a term's variance that the earlier terms leave unexplained


def plain(values: np.ndarray) -> list[Any]:
    """JSON has no NaN or infinity."""
    return np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]


def as_records(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def inference_rows(
    estimates: np.ndarray, errors: np.ndarray, freedom: np.ndarray | None = None
) -> list[dict[str, Any]]:
    """Two-sided tests and 95% intervals: Student's t given the freedom, else Wald's z with odds ratios."""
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
        if freedom is None:
            columns["odds_ratio"] = np.exp(estimates)
    return as_records({name: plain(values) for name, values in columns.items()})


def is_exact_fit(mean_square: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Whether residuals are too near the rounding of sums of this size to be known to three digits."""
    return np.sqrt(mean_square) <= 16 * ROUNDING * size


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


def inference_by_term(terms: Sequence[str], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Terms whose standard error is void are left out."""
    return {term: row for term, row in zip(terms, rows, strict=True) if row["se"] is not None}


def independent_terms(grams: np.ndarray) -> np.ndarray:
    """For (batch, terms, terms) of Gram matrices: which terms are no combination of those before them."""
    lengths = np.sqrt(np.maximum(np.einsum("bii->bi", grams), 0))
    usable = lengths > 0
    lengths = np.where(usable, lengths, np.inf)
    correlations = grams / lengths[:, :, None] / lengths[:, None, :]
    np.einsum("bii->bi", correlations)[:] = 1
    try:
        if (np.einsum("bii->bi", np.linalg.cholesky(correlations)) ** 2 > _ALIASED_BELOW).all():
            return usable
    except np.linalg.LinAlgError:
        pass
    # Cholesky again, a term at a time, passing over each term that adds nothing.
    factor = np.zeros_like(correlations)
    for term in range(grams.shape[1]):
        explained = factor[:, term:, :term] @ factor[:, term, :term, None]
        left = correlations[:, term:, term] - explained[:, :, 0]
        usable[:, term] &= left[:, 0] > _ALIASED_BELOW
        factor[:, term:, term] = left / np.sqrt(np.where(usable[:, term], left[:, 0], np.inf))[:, None]
    return usable


def inverse_among(grams: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The inverse of each Gram matrix among its usable terms, with zeros for the others."""
    lengths = np.sqrt(np.where(usable, np.einsum("bii->bi", grams), np.inf))
    outer = lengths[:, :, None] * lengths[:, None, :]
    correlations = grams / outer
    np.einsum("bii->bi", correlations)[:] = 1
    return np.linalg.inv(correlations) / outer

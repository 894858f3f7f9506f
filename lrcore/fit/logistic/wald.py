"""Inference for a fit with no penalty, from its exact Hessian. Weights count as numbers of rows."""

from typing import Any

import numpy as np

from lrcore.fit.inference import INTERCEPT, inference_by_term, inference_rows, inverse_among
from lrcore.fit.logistic.prepare import Prepared
from lrcore.fit.logistic.track import Track

_STILL_MOVING = 0.01


def separated_terms(final: Track) -> np.ndarray:
    """Terms on their way to infinity: their Newton step stays long though the loss has stopped falling."""
    if not (final.has_converged and final.at):
        return np.empty(0, int)
    step = np.abs(final.trial - final.at.point).max(axis=1)
    return np.flatnonzero(step > 1e-3 * step.max()) if step.max() > _STILL_MOVING else np.empty(0, int)


def wald_inference(
    prepared: Prepared, point: np.ndarray, hessian: np.ndarray, is_free: np.ndarray, separated: np.ndarray
) -> dict[str, Any]:
    """By term or, with three or more classes, by class and then term, against the first class."""
    terms, outputs = point.shape
    scaling, names = prepared.scaling, [INTERCEPT, *prepared.encoding.terms()]
    usable = np.outer(is_free, np.arange(outputs) >= (outputs > 1)).ravel() & (hessian.diagonal() > 0)
    # Along a separating direction the Hessian is singular but for rounding.
    hessian = hessian + np.diag(hessian.diagonal() * 1e-12 * bool(len(separated)))
    covariance = inverse_among(hessian[None], usable[None])[0].reshape(terms, outputs, terms, outputs)
    at_zero = np.r_[1, -scaling.centre / scaling.scale]  # the scaled terms where every column is 0
    is_void = ~is_free
    is_void[separated] = True
    is_void[0] |= at_zero[separated].any()
    estimates, by_class = np.vstack(scaling.in_original_units(point)), {}
    for output in range(outputs > 1, outputs):
        own = covariance[:, output, :, output]
        variances = np.r_[at_zero @ own @ at_zero, own.diagonal()[1:] / scaling.scale**2]
        errors = np.sqrt(np.where(is_void | (variances <= 0), np.nan, variances))
        tests = inference_by_term(names, inference_rows(estimates[:, output], errors))
        if outputs == 1:
            return tests
        by_class[prepared.class_names[output]] = tests
    return by_class if any(by_class.values()) else {}

"""Gram matrices whose terms may be collinear, many at once."""

import numpy as np

ROUNDING = float(np.finfo(float).eps)
_ALIASED_BELOW = 1e-12  # the share of a term's variance that the earlier terms leave unexplained


def is_exact_fit(mean_square: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Whether residuals are too near the rounding of sums of this size to be known to three digits."""
    return np.sqrt(mean_square) <= 16 * ROUNDING * size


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

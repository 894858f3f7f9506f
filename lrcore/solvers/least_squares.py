"""Least squares and ridge, solved exactly from sums of products, for any number of groups at once."""

import numpy as np

from lrcore.solvers.comoments import Comoments
from lrcore.solvers.linear_algebra import ROUNDING, independent_terms, inverse_among, is_exact_fit
from lrcore.terms.scaling import Scaling

_CONSTANT_BELOW = 1e-28  # squares below this share of the squared mean are those of a constant
_TOLERATED = 1e-5  # the relative error that rounding may leave in a variance


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _diagonals(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("gii->gi", matrices)


def _products(statistics: Comoments, has_intercept: bool) -> np.ndarray:
    """(groups, 1 + terms, 1 + terms), the target first: about the means or, with no intercept, about zero."""
    products, means = np.moveaxis(statistics.products, 2, 0), statistics.moments.mean.T
    if has_intercept:
        return products
    return products + statistics.moments.weight[0, :, None, None] * means[:, :, None] * means[:, None, :]


class LeastSquares:
    """The solution in every group. Arrays are (groups, terms)."""

    def __init__(self, statistics: Comoments, l2: float, scaling: Scaling, has_intercept: bool) -> None:
        products = _products(statistics, has_intercept)
        self.rows, self.weight = statistics.rows[0], statistics.moments.weight[0]
        self.l2, self.has_intercept = l2, has_intercept
        means, squares = statistics.moments.mean.T, _diagonals(products)
        varies = squares > _CONSTANT_BELOW * self.weight[:, None] * means**2
        self.target_mean, self.means = means[:, 0], means[:, 1:]
        self.varies = varies[:, 1:] & np.isfinite(scaling.scale)
        self.total, across = squares[:, 0] * varies[:, 0], products[:, 1:, 0] * varies[:, :1]
        self._centred_total = statistics.products[0, 0]
        self._grams = grams = products[:, 1:, 1:]
        penalised = grams * (self.varies[:, :, None] & self.varies[:, None, :])
        variances = np.einsum("iig->gi", statistics.products)[:, 1:]
        given = self.weight[:, None] * np.where(np.isfinite(scaling.scale), scaling.scale, 1) ** 2
        ridge = l2 * scaling.leniency**2 * np.where(scaling.is_scaled, variances, given)
        _diagonals(penalised)[:] += ridge * self.varies
        self.usable = independent_terms(penalised)
        if not l2:  # rounding can let more terms pass for independent than the rows allow
            self.usable &= self.usable.cumsum(axis=1) <= self.rows[:, None] - has_intercept
        self.inverse = inverse_among(penalised, self.usable)
        self.slopes = _times(self.inverse, across)
        # One round of refinement recovers the digits that an explicit inverse loses.
        self.slopes += _times(self.inverse, across - _times(penalised, self.slopes))
        explained = (self.slopes * (2 * across - _times(grams, self.slopes))).sum(axis=1)
        self.error = np.maximum(self.total - explained, 0)
        fitted = np.einsum("gij,gij->g", self.inverse, grams) if l2 else self.usable.sum(axis=1)
        self.freedom = self.rows - has_intercept - fitted
        self.is_imprecise = self._has_lost_digits()

    def _has_lost_digits(self) -> np.ndarray:
        """Products square the condition number, and the error is a difference of two of them."""
        lengths = np.sqrt(np.maximum(_diagonals(self._grams), 0))
        inflation = (_diagonals(self.inverse) * lengths**2).max(axis=1, initial=1)
        cancelled = self.total + (np.abs(self.slopes) * lengths).sum(axis=1) ** 2
        is_lost = (ROUNDING * cancelled > _TOLERATED * self.error) | (ROUNDING * inflation > _TOLERATED)
        return is_lost & (self.freedom > 0)

    @property
    def intercepts(self) -> np.ndarray:
        return (self.target_mean - (self.means * self.slopes).sum(axis=1)) * self.has_intercept

    @property
    def has_constant(self) -> np.ndarray:
        """Whether the intercept or a mix of terms is constant. If so, R² is measured from the mean."""
        explained = self.weight * (self.means * _times(self.inverse, self.means)).sum(axis=1)
        return self.has_intercept | (explained > 1 - _TOLERATED)

    @property
    def null_error(self) -> np.ndarray:
        """The squared error of no model."""
        return (
            self.total if self.has_intercept else np.where(self.has_constant, self._centred_total, self.total)
        )

    @property
    def is_exact(self) -> np.ndarray:
        sizes = np.sqrt(np.maximum(_diagonals(self._grams), 0) / self.weight[:, None] + self.means**2)
        size = np.abs(self.target_mean) + (np.abs(self.slopes) * sizes).sum(axis=1)
        return is_exact_fit(self.error / self.weight, size)

    def standard_errors(self) -> np.ndarray:
        """Of the intercept and the slopes. NaN where there is none, or where it would be rounding alone."""
        is_known = (self.freedom > 0) & ~self.is_imprecise & ~self.is_exact
        variance = np.where(is_known, self.error / np.maximum(self.freedom, 1), np.nan)
        at_zero = 1 / self.weight + (self.means * _times(self.inverse, self.means)).sum(axis=1)
        at_zero = np.where(self.has_intercept, at_zero, np.nan)
        unit = np.column_stack([at_zero, np.where(self.usable, _diagonals(self.inverse), np.nan)])
        return np.sqrt(variance[:, None] * unit)

    def whitening(self, dense: int) -> np.ndarray:
        """(terms, terms), for one group: mixes of terms in which each of the first `dense` is left
        uncorrelated with all the others. The sparse ones stay as they are.
        """
        from scipy.linalg import solve_triangular

        order = np.flatnonzero(self.usable[0])[::-1]
        gram = self._grams[0][np.ix_(order, order)]
        lengths = np.sqrt(gram.diagonal())
        # The damping only keeps the factor real. Any basis near this one serves.
        correlations = gram / np.outer(lengths, lengths) + len(order) * ROUNDING * np.eye(len(order))
        mixes = solve_triangular(np.linalg.cholesky(correlations).T, np.eye(len(order))) / lengths[:, None]
        basis = np.eye(self.slopes.shape[1])
        basis[np.ix_(order, order[order < dense])] = mixes[:, order < dense]
        return basis

    def refine(self, basis: np.ndarray, statistics: Comoments) -> None:
        """Correct one group's fit, from the statistics of its residuals and of the terms in that basis."""
        products = _products(statistics, self.has_intercept)
        inverse = inverse_among(products[:, 1:, 1:], self.usable)[0]
        correction = inverse @ products[0, 1:, 0]
        self.slopes = self.slopes + basis @ correction
        self.inverse = (basis @ inverse @ basis.T)[None]
        self.error = np.maximum(products[:, 0, 0] - correction @ products[0, 1:, 0], 0)
        self.is_imprecise = np.zeros(1, bool)

"""The sufficient statistics of least squares on all terms: means and centred products, for each group."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lrcore.profile.moments import Extent, Moments, Runs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LONG_RUN = 64  # from here a matrix product for each group beats elementwise products for all


@dataclass(frozen=True)
class Comoments:
    rows: np.ndarray  # (1, groups)
    moments: Moments  # (terms, groups)
    products: np.ndarray  # (terms, terms, groups)

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None, runs: Runs) -> "Comoments":
        """From (terms, rows), which is overwritten."""
        varies = Extent.of(values, runs).varies
        moments = Moments.centring(values, None if weights is None else weights[None], runs)
        if weights is not None:
            values *= np.sqrt(weights)
        products = np.empty((len(values), len(values), len(runs.starts)))
        if runs.rows >= _LONG_RUN * len(runs.starts):
            for group, run in enumerate(np.split(values, runs.starts[1:], axis=1)):
                products[:, :, group] = run @ run.T
        else:
            for term in range(len(values)):
                sums = runs.dot(values[term:], values[term : term + 1])
                products[term, term:] = products[term:, term] = sums
        products -= moments.weight * moments.rest[:, None] * moments.rest
        # Rounding must not make a constant look as if it varied.
        return cls(runs.lengths[None], moments, products * (varies[:, None] & varies))

    @classmethod
    def with_sparse(cls, values: np.ndarray, matrix: "csr_array", weights: np.ndarray | None) -> "Comoments":
        """One group, whose terms are the dense values and then the sparse ones, which are never centred."""
        dense = cls.of(values, weights, Runs.whole(matrix.shape[0]))
        roots = np.ones(matrix.shape[0]) if weights is None else np.sqrt(weights)
        matrix = matrix.astype(np.float64)
        matrix.data *= np.repeat(roots, np.diff(matrix.indptr))
        weight, sums = dense.moments.weight, matrix.T @ roots
        across = matrix.T @ values.T - np.outer(sums, dense.moments.rest)
        among = (matrix.T @ matrix).toarray()
        among -= np.outer(sums, sums / weight[0])
        products = np.block([[dense.products[:, :, 0], across.T], [across, among]])
        added = sums / weight[0], np.zeros(len(sums)), np.diag(among)
        own = dense.moments.centre, dense.moments.rest, dense.moments.squares
        joined = (np.vstack([ours, theirs[:, None]]) for ours, theirs in zip(own, added, strict=True))
        return cls(dense.rows, Moments(weight, *joined), products[:, :, None])

    def in_units(self, shift: np.ndarray, scale: np.ndarray) -> "Comoments":
        """The statistics of value * scale + shift, for each term."""
        old, scale = self.moments, scale[:, None]
        centre = np.broadcast_to(shift[:, None], old.centre.shape)
        moments = Moments(old.weight, centre, old.mean * scale, old.squares * scale**2)
        return Comoments(self.rows, moments, self.products * (scale[:, None] * scale))

    def __add__(self, other: "Comoments") -> "Comoments":
        gap, between = self.moments.gap(other.moments)
        products = self.products + other.products + (between * gap)[:, None] * gap
        return Comoments(self.rows + other.rows, self.moments + other.moments, products)

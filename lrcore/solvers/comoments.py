"""The sufficient statistics of least squares on all terms: means and centred products, for each group."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lrcore.profile.moments import Groups, Moments

if TYPE_CHECKING:
    from lrcore.terms.design import Design

_LONG_RUN = 64  # from here a matrix product for each group beats elementwise products for all
_STRIP_CELLS, _LEAST_STRIP = 1 << 17, 2048


def _gram(*parts: np.ndarray) -> np.ndarray:
    """Of the parts one above another, in strips of rows that are fetched from memory once."""
    width = sum(map(len, parts))
    total, step = np.zeros((width, width)), max(_LEAST_STRIP, _STRIP_CELLS // width)
    for start in range(0, parts[0].shape[1], step):
        strip = np.concatenate([part[:, start : start + step] for part in parts])
        total += np.dot(strip, strip.T)
    return total


@dataclass(frozen=True)
class Comoments:
    rows: np.ndarray  # (1, groups)
    moments: Moments  # (terms, groups)
    products: np.ndarray  # (terms, terms, groups)

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None, groups: Groups) -> "Comoments":
        """From (terms, rows), which is overwritten."""
        moments = Moments.centring(values, None if weights is None else weights[None], groups)
        if weights is not None:
            values *= np.sqrt(weights)
        products = np.empty((len(values), len(values), groups.count))
        if groups.rows >= _LONG_RUN * groups.count:
            for group, run in enumerate(groups.split(values)):
                products[:, :, group] = run @ run.T
        else:
            for term in range(len(values)):
                sums = groups.dot(values[term:], values[term : term + 1])
                products[term, term:] = products[term:, term] = sums
        products -= moments.weight * moments.rest[:, None] * moments.rest
        return cls(groups.sizes, moments, products)

    @classmethod
    def of_design(cls, target: np.ndarray, design: "Design", weights: np.ndarray | None) -> "Comoments":
        """One group: the target, then the terms. Dense ones come centred, and sparse ones never are."""
        weight = np.array([[design.rows if weights is None else weights.sum()]], float)
        roots = np.ones(design.rows) if weights is None else np.sqrt(weights)
        centre = np.average(target, weights=weights)
        leading = np.array([roots, (target - centre) * roots])  # the first of these gives each term's sum
        dense = design.dense if weights is None else design.dense * roots
        products = _gram(leading, dense)
        if design.sparse is not None:
            matrix = design.sparse.astype(np.float64)
            matrix.data *= np.repeat(roots, np.diff(matrix.indptr))
            across = np.hstack([matrix.T @ leading.T, matrix.T @ dense.T])
            products = np.block([[products, across.T], [across, (matrix.T @ matrix).toarray()]])
        sums, products = products[1:, :1], products[1:, 1:]
        products -= sums / weight * sums.T
        padding = np.zeros(design.width - design.first_sparse)
        shift = np.r_[centre, design.shift, padding][:, None]
        scale = np.r_[1, design.scale, padding + 1][:, None]
        products *= scale * scale.T
        moments = Moments(weight, shift, sums / weight * scale, np.maximum(products.diagonal(), 0)[:, None])
        return cls(np.array([[design.rows]]), moments, products[:, :, None])

    def of_terms(self, places: np.ndarray) -> "Comoments":
        parts = (part if len(part) == 1 else part[places] for part in vars(self.moments).values())
        return Comoments(self.rows, Moments(*parts), self.products[np.ix_(places, places)])

    def __add__(self, other: "Comoments") -> "Comoments":
        gap, between = self.moments.gap(other.moments)
        products = self.products + other.products + (between * gap)[:, None] * gap
        return Comoments(self.rows + other.rows, self.moments + other.moments, products)

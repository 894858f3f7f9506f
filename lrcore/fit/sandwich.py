"""Robust and clustered covariances: the inverse Hessian, on each side of the spread of the rows' gradients.

Matrices are by term and then by output. Of three or more classes, the first is the reference, and has none.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csc_array

from lrcore.columns.levels import MISSING
from lrcore.context import RunContext
from lrcore.dataset import total_of
from lrcore.errors import DataError
from lrcore.families import Family
from lrcore.fit.cluster_sums import LAST_KEY, ClusterSums, lowest
from lrcore.model.fit import CLUSTERED, ROBUST
from lrcore.profile.fingerprints import of_names
from lrcore.solvers.examples import Examples, Job, Passes
from lrcore.solvers.preconditioner.coarse_space import CoarseSpace, Projected
from lrcore.terms.design import Design
from lrcore.validation import NO_FOLD

FEW_CLUSTERS = 30
MOST_SUMS_BYTES = 128 << 20  # of clusters' sums in one pass
_COPIES = 8  # of them, while threads merge
_TERMS_AT_ONCE = 8  # whose sums fill a line of the processor's cache


def every_term(design: Design) -> Projected:
    terms = design.width
    return CoarseSpace(np.arange(terms), np.zeros(terms, bool), is_coupled=True).project(design)


def signed_gram(terms: Projected, weights: np.ndarray) -> np.ndarray:
    if weights.min() >= 0:
        return terms.gram(weights)
    return terms.gram(np.maximum(weights, 0)) - terms.gram(np.maximum(-weights, 0))


@dataclass(frozen=True)
class Fitted:
    """A fit as a pass needs it."""

    family: Family
    point: np.ndarray
    skipped_fold: int = NO_FOLD

    def trained_on(self, block: Examples) -> Examples | None:
        kept = block.folds != self.skipped_fold
        return block if kept.all() else block.take(np.flatnonzero(kept)) if kept.any() else None

    def slopes(self, block: Examples) -> np.ndarray:
        """(outputs, rows): the derivatives of each row's unweighted loss."""
        slopes = self.family.derivatives(block.margins(self.point[None]), block.targets).slope[0]
        return slopes[1:] if len(slopes) > 1 else slopes


def _row_spread(fitted: Fitted, rows: Examples) -> np.ndarray | None:
    if (block := fitted.trained_on(rows)) is None:
        return None
    return total_of(_outer_products(fitted, strip) for _, strip in block.strips(fitted.point.size))


def _outer_products(fitted: Fitted, block: Examples) -> np.ndarray:
    slopes, terms = fitted.slopes(block), every_term(block.design)
    # A weight is a number of rows for classes, and one row's precision for a quantity.
    weights = block.row_weights ** (1 if fitted.family.classes else 2)
    spread = np.empty((block.design.width, len(slopes)) * 2)
    for one, other in combinations_with_replacement(range(len(slopes)), 2):
        gram = signed_gram(terms, weights * slopes[one] * slopes[other])
        spread[:, one, :, other] = spread[:, other, :, one] = gram
    return spread.reshape(block.design.width * len(slopes), -1)


def _cluster_sums(fitted: Fitted, most: int, first: int, last: int, rows: Examples) -> ClusterSums | None:
    """The gradient of each cluster whose key lies from first to last."""
    if (block := fitted.trained_on(rows)) is None:
        return None
    assert block.clusters is not None
    keys, places = np.unique(block.clusters, return_inverse=True)
    start = int(keys.searchsorted(np.uint64(first)))
    keys, last = lowest(keys[start:], most, last)
    if not len(keys):
        return None
    if not (is_wanted := (places >= start) & (places < start + len(keys))).all():
        block, places = block.take(np.flatnonzero(is_wanted)), places[is_wanted] - start
    design, slopes = block.design, fitted.slopes(block) * block.row_weights
    sums = np.empty((len(keys), design.width, len(slopes)))
    for output, own in enumerate(slopes):
        adder = csc_array((own, places, np.arange(block.rows + 1)), shape=(len(keys), block.rows))
        sums[:, 0, output] = totals = adder @ np.ones(block.rows)
        for start in range(0, len(design.dense), _TERMS_AT_ONCE):
            span = slice(start, min(start + _TERMS_AT_ONCE, len(design.dense)))
            dense = np.array([adder @ values for values in design.dense[span]])
            dense *= design.scale[span, None]
            dense += design.shift[span, None] * totals
            sums[:, 1:, output][:, span] = dense.T
        if design.sparse is not None:
            sums[:, design.first_sparse :, output] = (adder.tocsr() @ design.sparse).toarray()
    return ClusterSums(most, last, [(keys, sums.reshape(len(keys), -1))])


@dataclass(frozen=True)
class Spread:
    """The summed outer products of the gradients of rows, or of clusters."""

    matrix: np.ndarray
    clusters: int | None = None

    @property
    def kind(self) -> str:
        return CLUSTERED if self.clusters else ROBUST

    def covariance(self, inverse: np.ndarray, family: Family, rows: int, terms: int) -> np.ndarray:
        """With statsmodels' corrections for small samples: HC1 for least squares, and otherwise HC0."""
        if self.clusters:
            correction = self.clusters / (self.clusters - 1) * (rows - 1) / (rows - terms)
        else:
            correction = rows / (rows - terms) if family.is_least_squares else 1
        return correction * (inverse @ self.matrix @ inverse)


def _check_clusters(column: str, count: int, has_missing: bool, context: RunContext) -> None:
    if count < 2:
        raise DataError(f"--cluster needs at least two clusters, but {column!r} has one value. Use --robust.")
    if has_missing:
        context.notice(f"The rows with no value for {column!r} count as one cluster.")
    if count < FEW_CLUSTERS:
        context.notice(
            f"There are only {count} clusters in {column!r}. With fewer than about {FEW_CLUSTERS}, clustered "
            "standard errors tend to be too small."
        )


def measure_spread(
    passes: Passes, fitted: Fitted, cluster: str | None, context: RunContext, also: Job = None
) -> tuple[Spread, Any]:
    """One pass, unless the clusters' sums outgrow their memory. Also gives the other job's result."""
    context.progress("Measuring the standard errors")
    if not cluster:
        matrix, result = passes.run(partial(_row_spread, fitted), also)
        return Spread(matrix), result
    size = len(fitted.point) * max(fitted.family.outputs - 1, 1)
    most = max(1, int(min(MOST_SUMS_BYTES, context.memory.room / _COPIES)) // (8 * (1 + size)))
    spread, count, has_missing = Spread(np.zeros((size, size))), 0, False
    missing_key = of_names(pa.array([MISSING], pa.large_string()))[0]
    first, last, result = 0, LAST_KEY, None
    while first <= LAST_KEY:
        found, other = passes.run(partial(_cluster_sums, fitted, most, first, last), None if first else also)
        result = result if first else other
        if found:
            found = found.joined()
            [(keys, sums)], last = found.parts, found.last
            spread.matrix[:] += sums.T @ sums
            count, has_missing = count + len(keys), has_missing or missing_key in keys
        # Hashes are even, so as wide a range again will hold about as many.
        first, last = last + 1, min(2 * last - first + 1, LAST_KEY)
    _check_clusters(cluster, count, has_missing, context)
    return replace(spread, clusters=count), result

"""From staged blocks to designs, once the whole profile is known."""

from itertools import groupby

import numpy as np
from scipy.sparse import csr_array, hstack

from lrcore.columns.column import Column, spans_of
from lrcore.columns.derived import Product
from lrcore.profile.staged import Staged
from lrcore.terms.design import Design
from lrcore.terms.encoding import Encoding
from lrcore.terms.numbers import Line
from lrcore.terms.scaling import Scaling
from lrcore.terms.term import side_by_side


def _filled_products(line: Line, staged: Staged, rows: np.ndarray) -> np.ndarray | None:
    """Staging could not yet know the means that a product's missing factors take."""
    if not isinstance(line.column, Product):
        return None
    products = line.column.made_from(lambda factor: staged.numbers(factor)[0, rows])
    return products if line.low is None else np.clip(products, line.low, line.high)


class Designer:
    def __init__(
        self, staged_columns: list[Column], encoding: Encoding, scaling: Scaling, clips: bool = False
    ) -> None:
        """Lines need clipping only where their limits lie within the rows' own range."""
        self._limits = encoding.limits if clips else None
        self._encoding, lines = encoding, len(encoding.fill)
        names = {line.name for line in encoding.lines}
        used = np.zeros(sum(column.width for column in staged_columns), bool)
        for column, span in zip(staged_columns, spans_of(staged_columns), strict=True):
            used[span] = column.name in names
        self._used = slice(None) if used.all() else np.flatnonzero(used)
        self._centre, self._scale, self._sparse_scale = (
            scaling.centre[:lines],
            scaling.scale[:lines],
            scaling.scale[lines:],
        )

    def is_free(self, has_missing: bool) -> bool:
        """Whether a design is only a view of its staged block, and so not worth caching."""
        return (
            isinstance(self._used, slice)
            and not has_missing
            and not self._encoding.others
            and not self._limits
        )

    def __call__(self, staged: Staged) -> Design:
        dense, shift, scale = staged.dense[self._used], staged.shift[self._used], staged.scale[self._used]
        if self._limits:
            low, high = (((side - shift) / scale).astype(dense.dtype)[:, None] for side in self._limits)
            dense = np.clip(dense, low, high)
        if staged.has_missing:
            fills = ((self._encoding.fill - shift) / scale).astype(dense.dtype)
            dense = dense if self._limits else dense.copy()
            for line in np.flatnonzero(np.isnan(dense.min(axis=1))).tolist():
                rows, term = np.flatnonzero(np.isnan(dense[line])), self._encoding.owners[line]
                products = _filled_products(self._encoding.lines[term], staged, rows)
                dense[line, rows] = (
                    fills[line] if products is None else (products - shift[line]) / scale[line]
                )
        return Design(dense, (shift - self._centre) / self._scale, scale / self._scale, self._sparse(staged))

    def _sparse(self, staged: Staged) -> csr_array | None:
        if not len(self._sparse_scale):
            return None
        parts, dtype = [], staged.dense.dtype
        for is_ragged, run in groupby(self._encoding.others, lambda term: term.is_ragged):
            terms = list(run)
            parts += (
                [term.matrix(staged) for term in terms] if is_ragged else [side_by_side(terms, staged, dtype)]
            )
        matrix = parts[0] if len(parts) == 1 else csr_array(hstack(parts, format="csr"))
        if matrix.dtype == np.int8:
            return matrix
        values = (
            matrix.data
            if (self._sparse_scale == 1).all()
            else matrix.data / self._sparse_scale[matrix.indices]
        )
        return csr_array(
            (values.astype(dtype, copy=False), matrix.indices, matrix.indptr), shape=matrix.shape
        )

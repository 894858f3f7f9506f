"""A block's scaled terms, behind the products that a learner needs. Term 0 is the intercept."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from lrcore.columns.column import Column
from lrcore.columns.layout import transposed
from lrcore.encode.encoding import Encoding
from lrcore.encode.features import Categorical, indicators
from lrcore.encode.learn import dense_spans
from lrcore.encode.products import for_each_row, over_rows, sparse_product
from lrcore.encode.scaling import Scaling
from lrcore.profile.stage import Staged


@dataclass(frozen=True)
class Design:
    """A dense term's value is dense * scale + shift. The products apply that, so the data stays untouched."""

    dense: np.ndarray  # (dense terms, rows)
    shift: np.ndarray
    scale: np.ndarray
    sparse: csr_array | None  # (rows, sparse terms)

    @property
    def rows(self) -> int:
        return self.dense.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.dense.dtype

    @property
    def first_sparse(self) -> int:
        return 1 + len(self.dense)

    @property
    def width(self) -> int:
        return self.first_sparse + (0 if self.sparse is None else self.sparse.shape[1])

    @cached_property
    def _factor(self) -> csr_array:
        """The sparse terms in the dense ones' precision. SciPy would convert indicators for every product."""
        matrix = self.sparse
        assert matrix is not None
        if matrix.dtype != np.int8:
            return matrix
        ones = _ones(1 << matrix.nnz.bit_length(), self.dtype)[: matrix.nnz]
        return csr_array((ones, matrix.indices, matrix.indptr), shape=matrix.shape)

    def margins(self, coefficients: np.ndarray) -> np.ndarray:
        """From (terms, outputs) to (outputs, rows)."""
        dense = coefficients[1 : self.first_sparse]
        margins = for_each_row((dense.T * self.scale).astype(self.dtype), self.dense)
        margins += (coefficients[0] + self.shift @ dense).astype(self.dtype)[:, None]
        if self.sparse is not None:
            margins += sparse_product(
                self._factor, coefficients[self.first_sparse :].astype(self.dtype, copy=False)
            ).T
        return margins

    def sums(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (outputs, rows) to each term's sum over the rows: (terms, outputs), dense and then sparse."""
        totals = factors.sum(axis=1).astype(np.float64)
        dense = over_rows(factors, self.dense).T * self.scale[:, None] + self.shift[:, None] * totals
        others = dense[:0] if self.sparse is None else sparse_product(self._factor.T, factors.T)
        return np.vstack([totals, dense]), others

    def sparse_square_sums(self, factors: np.ndarray) -> np.ndarray:
        """The same for the squares of the sparse terms alone."""
        if self.sparse is None:
            return np.empty((0, len(factors)))
        squares = self._factor if self.sparse.dtype == np.int8 else self.sparse.power(2)
        return sparse_product(squares.T, factors.T)

    def scaled_dense(self) -> np.ndarray:
        """The values of the intercept and the dense terms."""
        values = np.empty((self.first_sparse, self.rows), self.dtype)
        values[0] = 1
        np.multiply(self.dense, self.scale.astype(self.dtype)[:, None], out=values[1:])
        values[1:] += self.shift.astype(self.dtype)[:, None]
        return values

    def take(self, rows: slice | np.ndarray) -> "Design":
        dense = self.dense[:, rows] if isinstance(rows, slice) else self.dense.take(rows, axis=1)
        return replace(self, dense=dense, sparse=None if self.sparse is None else self.sparse[rows])

    @classmethod
    def stacked(cls, parts: list["Design"]) -> "Design":
        if len(parts) == 1:
            return parts[0]
        dense = np.hstack([part.scaled_dense()[1:] for part in parts])
        matrices = [part.sparse for part in parts if part.sparse is not None]
        joined = csr_array(vstack(matrices, format="csr")) if matrices else None
        return cls(dense, np.zeros(len(dense)), np.ones(len(dense)), joined)


@lru_cache(maxsize=4)
def _ones(size: int, dtype: np.dtype) -> np.ndarray:
    return np.ones(size, dtype)


class Designer:
    """Turns staged blocks into designs, once the whole profile is known."""

    def __init__(self, staged_columns: list[Column], encoding: Encoding, scaling: Scaling) -> None:
        self._encoding = encoding
        used = np.zeros(sum(column.width for column in staged_columns), bool)
        for column, span in zip(staged_columns, dense_spans(staged_columns), strict=True):
            used[span] = column.name in encoding.spans
        self._used = slice(None) if used.all() else np.flatnonzero(used)
        self._centre, self._scale = scaling.centre[: used.sum()], scaling.scale[: used.sum()]
        self._sparse_scale = scaling.scale[used.sum() :]

    def is_free(self, has_missing: bool) -> bool:
        """Whether a design is only a view of its staged block, and so not worth caching."""
        return isinstance(self._used, slice) and not has_missing and not self._encoding.sparse

    def __call__(self, staged: Staged) -> Design:
        dense, shift, scale = staged.dense[self._used], staged.shift[self._used], staged.scale[self._used]
        if staged.has_missing:
            fills = ((self._encoding.fill - shift) / scale).astype(dense.dtype)
            dense = np.where(np.isnan(dense), fills[:, None], dense)
        return Design(dense, (shift - self._centre) / self._scale, scale / self._scale, self._sparse(staged))

    def _sparse(self, staged: Staged) -> csr_array | None:
        features, width = self._encoding.sparse, len(self._sparse_scale)
        if not width:
            return None
        if not all(isinstance(feature, Categorical) for feature in features):
            parts = [feature.matrix(staged.parsed[feature.name]) for feature in features]
            matrix = parts[0] if len(parts) == 1 else csr_array(hstack(parts, format="csr"))
            values = (matrix.data / self._sparse_scale[matrix.indices]).astype(staged.dense.dtype)
            return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)
        terms, start = np.empty((len(features), staged.dense.shape[1]), np.int32), 0
        for feature, out in zip(self._encoding.categorical, terms, strict=True):
            levels = staged.parsed[feature.name]
            lookup = feature.terms_of(levels)
            np.where(lookup < 0, -1, lookup + start).astype(np.int32).take(levels.codes, out=out, mode="clip")
            start += feature.width
        # One byte a value keeps the cache small.
        return indicators(transposed(terms), width, np.int8)

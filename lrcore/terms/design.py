"""A block's design matrix, behind the products that a solver needs. Its column 0 is the intercept."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.sparse import csr_array

from lrcore.terms.products import for_each_row, over_rows, sparse_product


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

    def scaled_dense(self, out: np.ndarray | None = None) -> np.ndarray:
        """The values of the intercept and the dense terms."""
        values = np.empty((self.first_sparse, self.rows), self.dtype) if out is None else out
        values[0] = 1
        np.multiply(self.dense, self.scale.astype(self.dtype)[:, None], out=values[1:])
        values[1:] += self.shift.astype(self.dtype)[:, None]
        return values

    def take(self, rows: slice | np.ndarray) -> "Design":
        dense = self.dense[:, rows] if isinstance(rows, slice) else self.dense.take(rows, axis=1)
        return replace(self, dense=dense, sparse=None if self.sparse is None else _rows_of(self.sparse, rows))


def _rows_of(matrix: csr_array, rows: slice | np.ndarray) -> csr_array:
    """SciPy would test each entry of a run of rows, which is several times slower than copying it."""
    if not isinstance(rows, slice) or rows.step:
        return matrix[rows]
    start, stop, _ = rows.indices(matrix.shape[0])
    starts = matrix.indptr[start : stop + 1]
    own = slice(starts[0], starts[-1])
    return csr_array(
        (matrix.data[own], matrix.indices[own], starts - starts[0]), (stop - start, matrix.shape[1])
    )


@cache
def _ones(size: int, dtype: np.dtype) -> np.ndarray:
    """Sizes are powers of two, so all together take at most twice the memory of the largest."""
    return np.ones(size, dtype)

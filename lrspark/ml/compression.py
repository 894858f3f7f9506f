"""Vectors and matrices in the form that MLlib gives them: whichever takes the JVM fewer bytes."""

import numpy as np
from pyspark.ml.linalg import DenseMatrix, DenseVector, SparseMatrix, SparseVector
from scipy.sparse import csc_array, csr_array


def sparse_vector(values: np.ndarray) -> SparseVector:
    return SparseVector(len(values), np.flatnonzero(values), values[values != 0])


def compressed_vector(values: np.ndarray) -> DenseVector | SparseVector:
    is_sparse = 1.5 * (np.count_nonzero(values) + 1) < len(values)
    return sparse_vector(values) if is_sparse else DenseVector(values.copy())


def is_sparse_matrix(values: np.ndarray) -> bool:
    # Eight bytes a value, four an index, and twelve for each of two more arrays.
    return 12 * np.count_nonzero(values) + 4 * (min(values.shape) + 1) + 24 < 8 * values.size


def compressed_matrix(values: np.ndarray) -> DenseMatrix | SparseMatrix:
    rows, columns = values.shape
    if not is_sparse_matrix(values):
        return DenseMatrix(rows, columns, values.flatten(), isTransposed=True)
    is_by_row = rows < columns
    packed = (csr_array if is_by_row else csc_array)(values)
    return SparseMatrix(rows, columns, packed.indptr, packed.indices, packed.data, is_by_row)

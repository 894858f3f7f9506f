"""scikit-learn's X as an Arrow table. Its columns are known by position, as scikit-learn's are."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas
import pyarrow as pa
from scipy import sparse
from sklearn.utils.validation import validate_data

from lrcore.columns.layout import transposed
from lrspark.sources.memory import column_names, to_arrow

SPARSE_COLUMN = "x"


def _is_table(X: Any) -> bool:
    return hasattr(X, "columns")


def checked(estimator: Any, X: Any, is_fitting: bool) -> Any:
    """A table keeps its own types. Anything else becomes an array or a sparse matrix."""
    if isinstance(X, list | tuple):  # NumPy would turn the numbers and gaps beside a string into strings
        X = np.array(X, object)
    return validate_data(
        estimator,
        X,
        reset=is_fitting,
        skip_check_array=_is_table(X),
        accept_sparse="csr",
        dtype=None,
        ensure_all_finite=False,
    )


def _vectors(matrix: Any) -> pa.Array:
    """As Spark lays out its sparse vectors."""
    matrix = sparse.csr_array(matrix, dtype=float)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    (rows, width), starts = matrix.shape, pa.array(matrix.indptr, pa.int32())
    parts = {
        "type": pa.array(np.zeros(rows, np.int8)),
        "size": pa.array(np.full(rows, width, np.int32)),
        "indices": pa.ListArray.from_arrays(starts, pa.array(matrix.indices, pa.int32())),
        "values": pa.ListArray.from_arrays(starts, pa.array(matrix.data)),
    }
    return pa.StructArray.from_arrays(list(parts.values()), list(parts))


@dataclass(frozen=True)
class Layout:
    """How X was given in training. A sparse matrix is one column of vectors."""

    names: list[str]
    is_sparse: bool = False

    @classmethod
    def of(cls, X: Any) -> "Layout":
        if _is_table(X):
            return cls(column_names(X))
        if sparse.issparse(X):
            return cls([SPARSE_COLUMN], is_sparse=True)
        return cls([f"x{place}" for place in range(X.shape[1])])

    def table(self, X: Any, needed: Collection[str] = ()) -> pa.Table:
        """X in that form, whatever its own. Columns that are not `needed` may be left out."""
        if self.is_sparse:
            return pa.table({SPARSE_COLUMN: _vectors(X if sparse.issparse(X) else np.asarray(X, float))})
        if sparse.issparse(X):
            X = X.toarray()
        if not _is_table(X):
            if X.dtype.kind in "fiub":
                return pa.table(list(map(pa.array, transposed(X))), self.names)
            X = pandas.DataFrame(X, columns=self.names, dtype=object if X.dtype.kind in "OU" else None)
        pairs = zip(self.names, column_names(X), strict=True)
        given = {name: own for name, own in pairs if not needed or name in needed}
        table = to_arrow(X, list(given.values()))
        if table.column_names == list(given):
            return table
        fields = [field.with_name(name) for field, name in zip(table.schema, given, strict=True)]
        return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))

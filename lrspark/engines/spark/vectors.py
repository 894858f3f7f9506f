"""A VectorAssembler's work, on blocks that tasks have read themselves."""

import numpy as np
import pyarrow as pa

from lrcore.columns.layout import transposed
from lrcore.errors import DataError

REFUSAL = (
    "VectorAssembler met a null or NaN, with handleInvalid = error. Remove such rows, or use keep or skip."
)
ARRAYS = pa.list_(pa.field("element", pa.float64()))


def assemble(*columns: pa.ChunkedArray) -> pa.Array:
    width, rows = len(columns), len(columns[0])
    values = np.empty((width, rows))
    for row, column in zip(values, columns, strict=True):
        row[:] = np.nan if column.null_count else column.to_numpy()
        if np.isnan(row).any():
            raise DataError(REFUSAL)
    starts = np.arange(rows + 1, dtype=np.int32) * width
    return pa.ListArray.from_arrays(starts, transposed(values).ravel(), ARRAYS)


def position(place: int, width: int, arrays: pa.ChunkedArray) -> pa.ChunkedArray:
    """Of what `assemble` made."""
    return pa.chunked_array([each.flatten().to_numpy()[place::width] for each in arrays.chunks], pa.float64())

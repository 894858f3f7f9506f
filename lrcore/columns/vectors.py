"""Columns that hold many numbers a row: arrays, and Spark's dense or sparse vectors."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lrcore import limits
from lrcore.columns.cells import Cells, floats
from lrcore.errors import BadValue, DataError


def _lists(cells: Cells) -> pa.Array:
    array = cells.array
    if pa.types.is_null(array.type):
        return array.cast(pa.list_(pa.float64()))
    if not array.type.num_fields:
        raise DataError(f"Column {cells.name!r} should hold vectors, but its type is {array.type}.")
    return pc.struct_field(array, "values") if pa.types.is_struct(array.type) else array


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _sparse_rows(array: pa.Array) -> np.ndarray:
    if not pa.types.is_struct(array.type):
        return np.zeros(len(array), bool)
    return pc.struct_field(array, "type").fill_null(1).to_numpy() == 0


def shapes(array: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: how many numbers it lists, whether it is sparse, and the size that it states or 0."""
    lengths = _lengths(_lists(Cells("", array)))
    is_struct = pa.types.is_struct(array.type)
    sizes = pc.struct_field(array, "size").fill_null(0).to_numpy() if is_struct else lengths
    return lengths, _sparse_rows(array), sizes


def declared_size(cells: Cells) -> int:
    """The size that sparse vectors state for themselves, or 0."""
    array = cells.array
    return (pc.max(pc.struct_field(array, "size")).as_py() or 0) if pa.types.is_struct(array.type) else 0


def to_sparse(cells: Cells) -> sparse.csr_array:
    """As wide as this block needs. A null row is empty, and a null element is NaN."""
    lists = _lists(cells)
    lengths, values = _lengths(lists), floats(lists.flatten())
    starts = np.concatenate([[0], np.cumsum(lengths)])
    indexed = _sparse_rows(cells.array)
    indices = np.empty(0, np.int32)
    if indexed.any():
        indices = pc.struct_field(cells.array, "indices").filter(pa.array(indexed)).flatten().to_numpy()
    if len(indices) != lengths[indexed].sum() or indices.min(initial=0) < 0:
        raise DataError(f"Column {cells.name!r} holds a sparse vector whose indices do not fit its values.")
    if not indexed.all():
        given, indices = indices, np.arange(len(values)) - np.repeat(starts[:-1], lengths)
        indices[np.repeat(indexed, lengths)] = given
    width = max(int(indices.max(initial=-1)) + 1, declared_size(cells))
    limits.refuse_above(limits.FEATURES, width, f"positions in column {cells.name!r}", "Hash them to fewer.")
    index_type = np.int32 if len(values) < 2**31 else np.int64
    entries = values, indices.astype(index_type, copy=False), starts.astype(index_type)
    return sparse.csr_array(entries, shape=(len(lists), width))


def to_dense(cells: Cells, width: int) -> np.ndarray:
    """(rows, width), with NaN across a null row."""
    lists = _lists(cells)
    known, indexed = lists.is_valid().to_numpy(zero_copy_only=False), _sparse_rows(cells.array)
    wrong = np.flatnonzero(known & ~indexed & (_lengths(lists) != width))
    if len(wrong):
        row = int(wrong[0])
        raise BadValue(
            f"Column {cells.name!r} holds a vector of {len(lists[row])} numbers, not {width}.", row
        )
    if known.all() and not indexed.any():
        return floats(lists.flatten()).reshape(-1, width)
    matrix = to_sparse(cells)
    if matrix.shape[1] > width:
        raise BadValue(f"Column {cells.name!r} holds a vector of {matrix.shape[1]} numbers, not {width}.")
    matrix.resize((len(lists), width))
    dense = matrix.toarray()
    dense[~known] = np.nan
    return dense

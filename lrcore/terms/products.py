"""Products of some outputs with a block's many rows, each in the form that is fastest for its shape."""

from functools import reduce
from operator import iadd

import numpy as np
from scipy.sparse import csc_array, csr_array

_FEW_OUTPUTS = 3  # up to here, one matrix-vector product each beats a matrix product
_SLAB_BYTES = 2 << 20
# Below a million multiplications, OpenBLAS with AVX-512 does not repack its operands, and is twice as fast.
_SMALL_PRODUCT = 900_000
_NARROWEST_STRIP, _WIDEST_STRIP = 768, 2048


def _slabs(outputs: int, dense: np.ndarray) -> list[slice]:
    """Runs of terms, on which a few outputs take turns while they are in the cache. Otherwise none."""
    if not 1 < outputs <= _FEW_OUTPUTS:
        return []
    height = max(1, _SLAB_BYTES // max(dense.shape[1] * dense.itemsize, 1))
    return [slice(first, first + height) for first in range(0, len(dense), height)]


def _strip_width(outputs: int, dense: np.ndarray) -> int:
    """0 where strips of rows would not pay."""
    width = min(_WIDEST_STRIP, _SMALL_PRODUCT // max(outputs * len(dense), 1) // 16 * 16)
    return width if outputs > 1 and _NARROWEST_STRIP <= width < dense.shape[1] else 0


def _strips(values: np.ndarray, width: int) -> np.ndarray:
    """A view, (strips, len(values), width), that leaves out the rows after the last whole strip."""
    count = values.shape[1] // width
    return values[:, : count * width].reshape(len(values), count, width).transpose(1, 0, 2)


def _whole(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Unlike `@`, `np.dot` lets other threads run even when its result is small. But it copies a slice."""
    return np.dot(left, right) if right.flags.forc else left @ right


def for_each_row(coefficients: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """From (outputs, terms) and (terms, rows) to (outputs, rows)."""
    coefficients = np.ascontiguousarray(coefficients)
    if slabs := _slabs(len(coefficients), dense):
        return reduce(iadd, (coefficients[:, None, terms] @ dense[terms] for terms in slabs))[:, 0]
    if not (width := _strip_width(len(coefficients), dense)):
        return _whole(coefficients, dense)
    result, done = np.empty((len(coefficients), dense.shape[1]), dense.dtype), dense.shape[1] // width * width
    np.matmul(coefficients, _strips(dense, width), out=_strips(result, width))
    np.matmul(coefficients, dense[:, done:], out=result[:, done:])
    return result


def over_rows(factors: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """From (outputs, rows) and (terms, rows) to (outputs, terms)."""
    if slabs := _slabs(len(factors), dense):
        return np.concatenate([[_whole(own, dense[terms].T) for own in factors] for terms in slabs], axis=1)
    if not (width := _strip_width(len(factors), dense)):
        return _whole(factors, dense.T)
    by_strip = _strips(factors, width) @ _strips(dense, width).transpose(0, 2, 1)
    done = len(by_strip) * width
    return by_strip.sum(axis=0, dtype=float) + factors[:, done:] @ dense[:, done:].T


def sparse_product(matrix: csr_array | csc_array, right: np.ndarray) -> np.ndarray:
    if right.shape[1] > _FEW_OUTPUTS:
        return matrix @ right
    return np.array([matrix @ column for column in right.T]).T

"""Products of a few outputs with a block's many rows, each in the form that is fastest for its shape."""

import numpy as np
from scipy.sparse import csc_array, csr_array

_FEW_OUTPUTS = 3  # up to here, one matrix-vector product each beats a matrix product
# Below a million multiplications, OpenBLAS with AVX-512 does not repack its operands, and is twice as fast.
_SMALL_PRODUCT = 900_000
_NARROWEST_STRIP, _WIDEST_STRIP = 768, 2048


def _strip_width(outputs: int, dense: np.ndarray) -> int:
    """0 where strips would not pay. A few outputs take turns on a strip while it is in the cache."""
    width = min(_WIDEST_STRIP, _SMALL_PRODUCT // max(outputs * len(dense), 1) // 16 * 16)
    width = _WIDEST_STRIP if 1 < outputs <= _FEW_OUTPUTS else width
    return width if outputs > 1 and _NARROWEST_STRIP <= width < dense.shape[1] else 0


def _strips(values: np.ndarray, width: int) -> np.ndarray:
    """A view, (strips, len(values), width), that leaves out the rows after the last whole strip."""
    count = values.shape[1] // width
    return values[:, : count * width].reshape(len(values), count, width).transpose(1, 0, 2)


def _whole(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Unlike `@`, `np.dot` lets other threads run even when its result is small. But it copies a slice."""
    return np.dot(left, right) if right.flags.forc and not _are_few(left) else _product(left, right)


def _are_few(outputs: np.ndarray) -> bool:
    return 1 < outputs.shape[-2] <= _FEW_OUTPUTS


def _product(left: np.ndarray, right: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    if not _are_few(left):
        return np.matmul(left, right, out=out)
    by_output = None if out is None else out[..., None, :]
    return np.matmul(left[..., None, :], right[..., None, :, :], out=by_output)[..., 0, :]


def for_each_row(coefficients: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """From (outputs, terms) and (terms, rows) to (outputs, rows)."""
    coefficients = np.ascontiguousarray(coefficients)
    if not (width := _strip_width(len(coefficients), dense)):
        return _whole(coefficients, dense)
    result, done = np.empty((len(coefficients), dense.shape[1]), dense.dtype), dense.shape[1] // width * width
    _product(coefficients, _strips(dense, width), out=_strips(result, width))
    _product(coefficients, dense[:, done:], out=result[:, done:])
    return result


def over_rows(factors: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """From (outputs, rows) and (terms, rows) to (outputs, terms)."""
    if not (width := _strip_width(len(factors), dense)):
        return _whole(factors, dense.T)
    by_strip = _product(_strips(factors, width), _strips(dense, width).transpose(0, 2, 1))
    done = len(by_strip) * width
    return by_strip.sum(axis=0, dtype=float) + _product(factors[:, done:], dense[:, done:].T)


def sparse_product(matrix: csr_array | csc_array, right: np.ndarray) -> np.ndarray:
    if right.shape[1] > _FEW_OUTPUTS:
        return matrix @ right
    return np.array([matrix @ column for column in right.T]).T

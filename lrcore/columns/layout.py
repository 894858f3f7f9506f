"""Between numbers laid out by row and by column."""

import numpy as np

_STRIP_CELLS = 32_768


def transposed(values: np.ndarray) -> np.ndarray:
    """A copy, made in strips along the longer side, which stay in the processor's cache."""
    result = np.empty(values.shape[::-1], values.dtype)
    source, target = (values, result.T) if len(values) > len(result) else (values.T, result)
    step = max(64, _STRIP_CELLS // max(source.shape[1], 1))
    for start in range(0, len(source), step):
        target[start : start + step] = source[start : start + step]
    return result

"""A hash of each row's values. It is the same in any block, file format or engine."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.levels import Levels

_WORD = 8  # bytes
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(_WORD + 1)], np.uint64)


def mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser: each bit of a value reaches every bit of the result."""
    values = values ^ (values >> np.uint64(30))
    for factor, shift in ((0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31)):
        values *= np.uint64(factor)
        values ^= values >> np.uint64(shift)
    return values


@lru_cache(maxsize=16)
def _odd_factors(count: int) -> np.ndarray:
    return mixed(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)


def _sums(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Of each stretch of values, modulo 2**64."""
    running = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(values, out=running[1:])
    return np.diff(running[starts])


def of_names(names: pa.Array) -> np.ndarray:
    """For large strings with no nulls."""
    _, offsets, content = names.buffers()
    starts = np.frombuffer(offsets, np.int64, len(names) + 1, 8 * names.offset)
    first, last = starts[0], starts[-1]
    padded = np.zeros(last - first + _WORD, np.uint8)
    padded[:-_WORD] = np.frombuffer(content or b"", np.uint8)[first:last]
    word_at = np.ndarray(last - first + 1, "<u8", padded, strides=1)
    starts, lengths = starts[:-1] - first, np.diff(starts)
    hashes = word_at[starts] & _FIRST_BYTES.take(lengths, mode="clip")
    if len(longer := np.flatnonzero(lengths > _WORD)):
        counts = (lengths[longer] - 1) // _WORD
        edges = np.r_[0, counts.cumsum()]
        places = _WORD * (1 + np.arange(edges[-1]) - edges[:-1].repeat(counts))
        words = word_at[starts[longer].repeat(counts) + places]
        words &= _FIRST_BYTES.take(lengths[longer].repeat(counts) - places, mode="clip")
        hashes[longer] += _sums(mixed(words) * (2 * places + 1).view(np.uint64), edges)
    return mixed(hashes + np.uint64(1))  # 0 would stay 0


def of_values(values: Any) -> np.ndarray:
    """For each row of levels, words, a sparse matrix or numbers."""
    if isinstance(values, Levels):
        return of_names(values.names).take(values.codes)
    if isinstance(values, np.ndarray):
        return mixed((values + 0.0).view(np.uint64))
    if hasattr(values, "present"):
        return _sums(of_names(values.names).take(values.present.indices), values.present.indptr)
    entries = mixed(of_values(values.data) + values.indices.astype(np.uint64)) * (values.data != 0)
    return _sums(entries, values.indptr)


class Fingerprints:
    """The sum of a hash of each cell, times a factor for its column."""

    def __init__(self, rows: int, width: int, seed: int) -> None:
        self._sums, self._factors = np.full(rows, seed, np.uint64), _odd_factors(width)

    def add_numbers(self, span: slice, tile: np.ndarray) -> None:
        """(terms, rows), with a fixed value where one is missing."""
        # A product carries bits only upwards, and a round number has only top ones. So bytes are reversed.
        self._sums += np.einsum("t,tr->r", self._factors[span], tile.view(">u8"))

    def add_parsed(self, columns: Sequence[Any]) -> None:
        for factor, parsed in zip(self._factors[::-1], columns, strict=False):
            if isinstance(parsed, Levels):
                self._sums += (factor * of_names(parsed.names)).take(parsed.codes)
            else:
                self._sums += factor * of_values(parsed)

    def finished(self) -> np.ndarray:
        return mixed(self._sums)


def as_lots(hashes: np.ndarray) -> np.ndarray:
    """In [0, 1), from the top 24 bits, which a float32 holds exactly."""
    return (hashes >> np.uint64(40)).astype(np.float32) * np.float32(2.0**-24)

"""Where Mahout puts a name, a word or a text in a vector of `size` slots."""

import math
import string

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

INTERCEPT = "Intercept Term"

_PROBE_SEEDS = (100, 101)
_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)
_TOKEN_BYTES = (string.ascii_letters + string.digits + "_").encode()
_BLANK_ALL_BUT_TOKENS = bytes(byte if byte in _TOKEN_BYTES else ord(" ") for byte in range(256))


def murmur64a(strings: pa.Array, seed: int) -> np.ndarray:
    """MurmurHash64A of each string's UTF-8 bytes, as signed integers. The seed is sign-extended."""
    offsets, data = _layout(strings)
    starts, lengths = offsets[:-1], np.diff(offsets)
    # The eight bytes that begin at each position.
    blocks: np.ndarray = np.ndarray(len(data) + 1, "<u8", data + bytes(8), strides=(1,))
    hashes = np.uint64(seed % 2**64) ^ (lengths.astype(np.uint64) * _MULTIPLIER)
    done, longer = 0, np.flatnonzero(lengths >= 8)
    while len(longer):
        mixed = _fold(blocks[starts[longer] + done] * _MULTIPLIER) * _MULTIPLIER
        hashes[longer] = (hashes[longer] ^ mixed) * _MULTIPLIER
        done += 8
        longer = longer[lengths[longer] >= done + 8]
    left = lengths % 8
    tails = blocks[offsets[1:] - left] & ((1 << 8 * left) - 1).astype(np.uint64)
    hashes = np.where(left > 0, (hashes ^ tails) * _MULTIPLIER, hashes)
    return _fold(_fold(hashes) * _MULTIPLIER).view(np.int64)


def intercept_slot(size: int) -> int:
    return _name_hash(INTERCEPT, 0) % size


def numeric_slot(name: str, size: int) -> int:
    return _name_hash(name, 1) % size


def word_slots(name: str, words: pa.Array, size: int) -> np.ndarray:
    """(words, 2): each word of the named column goes to two slots, which may be the same."""
    return np.column_stack([murmur64a(words, _name_hash(name, seed)) % size for seed in _PROBE_SEEDS])


def hashed_words(name: str, values: pa.Array, size: int) -> sparse.csr_array:
    """(rows, size), for strings with no nulls."""
    distinct = values.dictionary_encode()
    return _probes(name, distinct.dictionary, size)[distinct.indices.to_numpy()]


def hashed_text(name: str, values: pa.Array, size: int) -> sparse.csr_array:
    """(rows, size), for strings with no nulls. A token that occurs n times counts log2(1 + n)."""
    offsets, data = _layout(values)
    blanked = pa.py_buffer(data.translate(_BLANK_ALL_BUT_TOKENS))
    lists = pc.ascii_split_whitespace(
        pa.LargeStringArray.from_buffers(len(values), pa.py_buffer(offsets), blanked)
    )
    tokens = lists.flatten()
    is_token = pc.binary_length(tokens).to_numpy() > 0  # blanks at either end leave empty strings
    distinct = tokens.dictionary_encode()
    counts = sparse.csr_array(
        (is_token.astype(np.float64), distinct.indices.to_numpy(), lists.offsets.to_numpy()),
        shape=(len(values), len(distinct.dictionary)),
        copy=True,
    )
    counts.sum_duplicates()
    counts.data = np.log1p(counts.data) / math.log(2)
    return counts @ _probes(name, distinct.dictionary, size)


def _probes(name: str, words: pa.Array, size: int) -> sparse.csr_array:
    slots = word_slots(name, words, size).ravel()
    ends = np.arange(0, len(slots) + 1, len(_PROBE_SEEDS))
    return sparse.csr_array((np.ones(len(slots)), slots, ends), shape=(len(words), size))


def _name_hash(name: str, seed: int) -> int:
    return int(murmur64a(pa.array([name]), seed).astype(np.int32)[0])


def _fold(values: np.ndarray) -> np.ndarray:
    return values ^ (values >> np.uint64(47))


def _layout(strings: pa.Array) -> tuple[np.ndarray, bytes]:
    """Where each string begins and the last one ends, and their bytes."""
    if not len(strings):
        return np.zeros(1, np.int64), b""
    strings = strings.cast(pa.large_string())
    _, offsets, data = strings.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    return offsets - offsets[0], data[offsets[0] : offsets[-1]].to_pybytes()

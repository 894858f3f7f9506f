"""Texts that differ only in their digits share a layout, so a pattern need be matched only once for each."""

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa

_MOST_LAYOUTS = 512  # each costs about as much as matching 200 texts
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)

Number = Callable[[str, str | None], float]  # from a field's letter and its text


@lru_cache(maxsize=4096)
def _weights(
    expression: str, fields: str, number: Number, layout: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """A field is a constant plus a multiple of each digit: the digits' places, multiples and constants."""
    if not (match := re.fullmatch(expression, layout, re.ASCII)):
        return None
    constants = np.array(list(map(number, fields, match.groups())), float)
    weights = np.zeros((len(fields), len(layout)))
    for index, field in enumerate(fields):
        start, end = match.span(index + 1)
        for place in range(start, end):
            if layout[place] == "0":
                with_one = f"{layout[start:place]}1{layout[place + 1 : end]}"
                weights[index, place] = number(field, with_one) - constants[index]
    places = np.flatnonzero(weights.any(axis=0))
    return places, weights[:, places], constants


def numbers_by_layout(
    texts: pa.Array, expression: str, fields: str, number: Number
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows that match, and their (fields, rows). None where matching each text is the way."""
    names_a_digit = re.search(r"\d", re.sub(r"\[0-9\]|\{[\d,]+\}", "", expression))
    validity, offsets, content = texts.buffers()[:3]
    if names_a_digit or "s" in fields or texts.type not in (pa.string(), pa.large_string()) or not content:
        return None
    masked = content.to_pybytes().translate(_AS_ZEROS).lower()
    if not masked.isascii():
        return None
    buffers = [validity, offsets, pa.py_buffer(masked)]
    coded = pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset).dictionary_encode()
    if len(coded.dictionary) > min(_MOST_LAYOUTS, len(texts) // 8):
        return None
    kind = np.dtype(np.int32 if texts.type == pa.string() else np.int64)
    starts = np.frombuffer(offsets, kind, len(texts), kind.itemsize * texts.offset)
    letters, codes = np.frombuffer(content, np.uint8), coded.indices.fill_null(-1).to_numpy()
    values, is_match = np.empty((len(fields), len(texts))), np.zeros(len(texts), bool)
    for code, layout in enumerate(coded.dictionary.to_pylist()):
        if found := _weights(expression, fields, number, layout):
            (places, weights, constants), rows = found, np.flatnonzero(codes == code)
            digits = letters.take(starts[rows] + places[:, None]) - ord("0")
            values[:, rows], is_match[rows] = weights @ digits + constants[:, None], True
    rows = np.flatnonzero(is_match)
    return rows, values if len(rows) == len(texts) else values[:, rows]

"""Parsing a CSV file's plain numbers straight to doubles, where the caller has no use for their text."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from lrcore.columns.cells import MISSING_TOKENS
from lrspark.sources.grammar import Grammar

# Any other spelling makes the chunk text, where it is still understood.
NULLS = sorted(
    {"NaN", "NaT"} | {spell(token) for token in MISSING_TOKENS for spell in (str, str.upper, str.title)}
)
_TEXT = pa.string()
_PROBED_BYTES = 1 << 14


def worth_parsing(
    numbers: Collection[str], columns: Sequence[str], names: Sequence[str], rules: Grammar, chunk: bytes
) -> frozenset[str]:
    """Those of `numbers` that the first row does not show to be written in a way such as $1,200."""
    cells = rules.cells(next(rules.rows(chunk[:_PROBED_BYTES]), (0, b""))[1])
    written = {name for name, cell in zip(names, cells, strict=False) if name in numbers and not _fits(cell)}
    plain = frozenset(name for name in columns if name in numbers) - written
    return plain if 4 * len(plain) >= len(columns) else frozenset()  # each text column then costs a little


def _fits(cell: bytes) -> bool:
    try:
        float(cell)
    except ValueError:
        return cell.decode(errors="replace") in NULLS
    return True


def with_empty_as_null(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Arrow has one list of nulls for all columns, and among words only an empty cell is one."""
    if column.type != _TEXT or not len(column):
        return column
    texts = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    _, offsets, content = texts.buffers()
    starts = np.frombuffer(offsets, np.int32, len(texts) + 1)
    is_filled = starts[1:] > starts[:-1]
    if is_filled.all():
        return texts
    validity = pa.py_buffer(np.packbits(is_filled, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(texts), [validity, offsets, content])

"""Whether a CSV file doubles its quotes, escapes them as Spark and R do, or quotes nothing.

The usual way is assumed, and each chunk is checked as it is read. Only a doubt costs a survey of the file.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.errors import DataError
from lrspark.sources.file import File
from lrspark.sources.grammar import Grammar
from lrspark.sources.header import Header
from lrspark.sources.lines import NUMBER
from lrspark.sources.options import BACKSLASH, DOUBLE, UNQUOTED
from lrspark.sources.part import Piece
from lrspark.sources.quoting import QuotedText
from lrspark.sources.skipped import shown
from lrspark.sources.text import BadRow

_SPARK_PART = re.compile(r"part-\d+-[^/]*[-.]c\d{3}\.[^/]*$")
_ESCAPED_QUOTE = re.compile(rb'\\"[^,;|\t\r\n]')  # and not the end of a cell, such as "C:\\"
_OFTEN_UNQUOTED = b"\t|"  # text rarely holds these, so many programs write them with no quoting at all
_LINES_BY_CHANCE = 10  # of prose, that may each have as many commas as a row


def assumed_quoting(file: File, head: bytes) -> str:
    has_escape = b'\\"' in head and _ESCAPED_QUOTE.search(head) and b'""' not in head.replace(b'\\"', b"")
    return BACKSLASH if has_escape or _SPARK_PART.search(file.name) else DOUBLE


def is_in_doubt(header: Header, chunk: bytes, is_line_by_line: bool) -> bool:
    rules = header.rules
    if not rules.has_quotes(chunk):
        return False
    if (rules.quoting == BACKSLASH or (b"\\" in chunk and b'\\"' in chunk)) and not rules.is_strict(chunk):
        return True
    if rules.separator in _OFTEN_UNQUOTED and _may_be_unquoted(header) and not rules.is_clean(chunk):
        return True
    return not is_line_by_line and _swallowing_row(rules, chunk, header.width) is not None


def _may_be_unquoted(header: Header) -> bool:
    """A header in quotes shows that the writer knows of quoting."""
    return header.width > 1 and not header.rules.gap and b'"' not in header.row


def surveyed_quoting(text: QuotedText, header: Header) -> str:
    """`text` starts at the header. If nothing fits, reading finds the fault and names its line."""
    width = header.width

    def always(quoting: str, test: Callable[[Grammar, bytes], bool]) -> bool:
        view = replace(text, quoting=quoting)
        try:
            return all(test(view.rules, chunk) for _, chunk in view.chunks(Piece(text.start, None, 0)))
        except DataError:
            return False

    trials = [(way, Grammar.is_strict) for way in dict.fromkeys((text.quoting, DOUBLE, BACKSLASH))]
    trials += [(DOUBLE, Grammar.is_clean), (BACKSLASH, Grammar.is_clean)]
    fitting = next((way for way, test in trials if always(way, test)), None)
    view = replace(text, quoting=fitting or DOUBLE)

    def is_table() -> bool:
        return _may_be_unquoted(header) and always(
            UNQUOTED, lambda rules, chunk: _is_table(rules, chunk, width)
        )

    if not fitting:
        return UNQUOTED if text.separator in _OFTEN_UNQUOTED and is_table() else DOUBLE
    for offset, chunk in view.chunks(Piece(text.start, None, 0)):
        if found := _swallowing_row(view.rules, chunk, width):
            start, lines = found
            if is_table() and (len(lines) > 2 or not always(view.quoting, Grammar.is_strict)):
                return UNQUOTED
            with view.locating(offset):
                raise BadRow(
                    f"opens a quote that closes {len(lines) - 1:,} lines later, yet each of those lines "
                    f"looks like a row: {shown(lines[0])}. If they are rows, give --quoting none, or remove "
                    f"the quote. If they are one cell, give --quoting {view.quoting}.",
                    start,
                )
    return view.quoting


def _is_table(rules: Grammar, chunk: bytes, width: int) -> bool:
    """Whether each line is a whole row."""
    return all(line.count(rules.separator) == width - 1 for line in chunk.splitlines() if line)


def _swallowing_row(rules: Grammar, chunk: bytes, width: int) -> tuple[int, list[bytes]] | None:
    """The offset and lines of the first row of several lines that are each like a row themselves."""
    if width < 2 or rules.gap or not rules.has_quotes(chunk):
        return None
    for start in _suspects(rules, chunk, width).tolist():
        row = chunk[start : rules.row_end(chunk, start, inside=False) or len(chunk)]
        own = [line for line in row.splitlines() if line]
        if len(own) > 1 and _are_rows(rules, own, width) and not rules.in_quotes(chunk, start):
            return start, own
    return None


def _suspects(rules: Grammar, chunk: bytes, width: int) -> np.ndarray:
    """Where a line begins that leaves a quote open, if it and the next may be as wide as a row."""
    codes = np.frombuffer(chunk, np.uint8)
    is_break = codes == ord("\n")
    if b"\r" in chunk:
        is_break |= codes == ord("\r")
    starts = np.append(0, np.flatnonzero(is_break[:-1]) + 1)
    starts = starts[~is_break[starts]]
    # Sums in one byte wrap round, but are several times faster.
    counts = np.add.reduceat((codes == ord(rules.separator)).view(np.uint8), starts, dtype=np.uint8)
    is_whole = counts == (width - 1) % 256
    pairs = np.flatnonzero(is_whole[:-1] & is_whole[1:])
    if not len(pairs):
        return pairs
    pairs = pairs[np.logical_or.reduceat(codes == ord('"'), starts)[pairs]]
    buffers = [None, pa.py_buffer(starts.astype(np.int64)), pa.py_buffer(chunk)]
    lines = pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers).take(pairs)
    left_open = rb'(?:^|[%b]) *"(?:[^"]|""|\\")*$' % rules.ends
    return starts[pairs[pc.match_substring_regex(lines, left_open).to_numpy(zero_copy_only=False)]]


def _are_rows(rules: Grammar, lines: list[bytes], width: int) -> bool:
    rows = [line.split(rules.separator) for line in lines]
    if any(len(cells) != width for cells in rows):
        return False
    has_numbers = any(all(map(NUMBER.fullmatch, cells)) for cells in zip(*rows, strict=True))
    return has_numbers or rules.separator in _OFTEN_UNQUOTED or len(rows) > _LINES_BY_CHANCE

"""Whether a CSV file doubles its quotes, escapes them as Spark and R do, or quotes nothing.

The usual way is assumed, and each chunk is checked as it is read. Only a doubt costs a survey of the file.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from lrcore.errors import DataError
from lrspark.sources.file import File
from lrspark.sources.grammar import Grammar, as_array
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


def is_in_doubt(rules: Grammar, chunk: bytes, width: int, is_line_by_line: bool) -> bool:
    if not rules.has_quotes(chunk):
        return False
    if (rules.quoting == BACKSLASH or (b"\\" in chunk and b'\\"' in chunk)) and not rules.is_strict(chunk):
        return True
    if rules.separator in _OFTEN_UNQUOTED and not rules.is_clean(chunk):
        return True
    return not is_line_by_line and _swallowing_row(rules, chunk, width) is not None


def surveyed_quoting(text: QuotedText, width: int) -> str:
    """`text` starts at the header. If nothing fits, reading finds the fault and names its line."""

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
    # A header in quotes shows that the writer knows of quoting.
    may_be_unquoted = width > 1 and not text.gap and b'"' not in text.head(1 << 16)[0].partition(b"\n")[0]

    def is_table() -> bool:
        return may_be_unquoted and always(UNQUOTED, lambda rules, chunk: _is_table(rules, chunk, width))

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
    lines = pc.split_pattern(as_array(chunk.replace(b"\r", b"\n")), b"\n").flatten()
    lengths = pc.binary_length(lines).to_numpy()
    starts, filled = np.cumsum(lengths + 1) - lengths - 1, np.flatnonzero(lengths)
    is_whole = pc.count_substring(lines, rules.separator).to_numpy()[filled] == width - 1
    pairs = filled[:-1][is_whole[:-1] & is_whole[1:]]
    left_open = rb'(?:^|[%b]) *"(?:[^"]|""|\\")*$' % rules.ends
    opens = pc.match_substring_regex(lines.take(pairs), left_open).to_numpy(zero_copy_only=False)
    for start in starts[pairs[opens]].tolist():
        row = chunk[start : rules.row_end(chunk, start, inside=False) or len(chunk)]
        own = [line for line in row.splitlines() if line]
        if len(own) > 1 and _are_rows(rules, own, width) and not rules.in_quotes(chunk, start):
            return start, own
    return None


def _are_rows(rules: Grammar, lines: list[bytes], width: int) -> bool:
    rows = [line.split(rules.separator) for line in lines]
    if any(len(cells) != width for cells in rows):
        return False
    has_numbers = any(all(map(NUMBER.fullmatch, cells)) for cells in zip(*rows, strict=True))
    return has_numbers or rules.separator in _OFTEN_UNQUOTED or len(rows) > _LINES_BY_CHANCE

"""Where CSV rows begin and end, given that quoted cells may hold line breaks.

Just after a line break, a reader is either between rows or inside a quoted cell. Reading on under both
assumptions nearly always leads to the same state, which proves that state without the text before it.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from lrspark.sources.part import Piece
from lrspark.sources.skipped import shown
from lrspark.sources.text import LINE_END, BadRow, Text, last_line_end

LONGEST_ROW = 4 << 20
_LOOKS_BACK = 4  # in a cell of many lines, one pass forwards is cheaper than more of these
_CLOSING = rb'(?:[^"]++|"")*+"'
_CLOSE = re.compile(_CLOSING)


class Grammar:
    """Arrow's rules for quotes, except that spaces may come before the opening one."""

    def __init__(self, separator: bytes) -> None:
        self.separator = separator
        ends = rb"\x%02x\r\n" % ord(separator)
        spaces = b"" if separator == b" " else b" *+"
        opening = rb'(?<![^%b])%b"' % (ends, spaces)
        self._quoted = re.compile(rb"(?<![^%b])%b(\"%b)" % (ends, spaces, _CLOSING))
        self._closed = re.compile(rb'(?:[^" ]++|%b%b|(?!%b)[ "])*+' % (opening, _CLOSING, opening))
        self._row = re.compile(rb'(?:[^" \r\n]++|%b%b|(?!%b)[ "])*+' % (opening, _CLOSING, opening))
        self._cell = re.compile(rb'(?:%b"(%b))?([^%b]*+)' % (spaces, _CLOSING, ends))
        self._padded_quote = rb'(?:^|[%b]) +"' % ends
        # A quoted cell may span lines only if nothing follows its closing quote.
        cell = rb' *(?:"(?:[^"]|"")*" *|"(?:[^"\r\n]|"")*"[^"%b][^%b]*|[^" %b][^%b]*)?' % ((ends,) * 4)
        self._well_quoted = rb"^(?:%b[%b])*%b$" % (cell, ends, cell)

    def _is_open(self, data: bytes, start: int, stop: int) -> bool:
        return _end(self._closed, data, start, stop) < stop

    def agreed_state(self, data: bytes, start: int, stop: int) -> bool | None:
        """Whether `stop` is inside quotes, if that follows from either state at `start`."""
        closing = _CLOSE.match(data, start, stop)
        from_inside = not closing or self._is_open(data, closing.end(), stop)
        return from_inside if from_inside == self._is_open(data, start, stop) else None

    def in_quotes(self, data: bytes, stop: int) -> bool:
        """Whether `stop` is inside a quoted cell. The data begins with a row."""
        stop = data.rfind(b'"', 0, stop) + 1
        window = 256
        while window < stop and (start := last_line_end(data, stop - window)):
            if (state := self.agreed_state(data, start, stop)) is not None:
                return state
            window *= 16
        return self._is_open(data, 0, stop)

    def row_end(self, data: bytes, position: int, inside: bool) -> int:
        """Just past the break that ends the row at `position`, or 0 if the data ends first."""
        if inside:
            if not (closing := _CLOSE.match(data, position)):
                return 0
            position = closing.end()
        end = _end(self._row, data, position, len(data))
        return end + 1 if LINE_END.match(data, end) else 0

    def rows(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Each row that is not empty, with its offset. A quote that is left open takes all the rest."""
        offset = 0
        if b'"' not in data:
            for line in data.splitlines(keepends=True):
                if row := line.rstrip(b"\r\n"):
                    yield offset, row
                offset += len(line)
        while offset < len(data):
            end = self.row_end(data, offset, inside=False) or len(data)
            if row := data[offset:end].rstrip(b"\r\n"):
                yield offset, row
            offset = end

    def width(self, row: bytes) -> int:
        return (self._quoted.sub(b"", row) if b'"' in row else row).count(self.separator) + 1

    def cells(self, row: bytes) -> list[bytes]:
        if b'"' not in row:
            return row.split(self.separator)
        cells, position = [], 0
        while position <= len(row) and (cell := self._cell.match(row, position)):
            cells.append((cell[1] or b"")[:-1].replace(b'""', b'"') + cell[2])
            position = cell.end() + 1
        return cells

    def without_padding(self, data: bytes) -> bytes:
        """Drop spaces before opening quotes, which Arrow would take as the start of a plain cell."""
        if b'"' in data and b" " in data and _holds(self._padded_quote, data):
            return self._quoted.sub(rb"\1", data)
        return data

    def has_blank_line(self, data: bytes) -> bool:
        """Whether some line has only spaces, separators and quotes."""
        return _holds(rb'(?:^|[\r\n])[ \t"\x%02x]+(?:[\r\n]|$)' % ord(self.separator), data)

    def check_quotes(self, data: bytes, rows: int) -> None:
        """Refuse a quote that is never closed, or that swallows lines up to another cell's opening quote."""
        if b'"' not in data:
            return
        lines = data.count(b"\n") - data.startswith((b"\n", b"\r\n")) + (not data.endswith((b"\n", b"\r")))
        if (rows == lines and not self.in_quotes(data, len(data))) or _holds(self._well_quoted, data):
            return
        for offset, row in self.rows(data):
            may_be_open = LINE_END.search(row) or self.in_quotes(row, len(row))
            if may_be_open and not _holds(self._well_quoted, row):
                raise BadRow(
                    f"has a quote that is never closed: {shown(row.splitlines()[0])}. Close it, and "
                    'write a quote inside a quoted cell as "".',
                    offset,
                )


def _holds(pattern: bytes, data: bytes) -> bool:
    """Search with Arrow's engine, which is several times faster on megabytes, and lets other threads run."""
    offsets = pa.py_buffer(struct.pack("=2q", 0, len(data)))
    array = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
    return pc.match_substring_regex(array, pattern)[0].as_py()


def _end(pattern: re.Pattern[bytes], data: bytes, start: int, stop: int) -> int:
    found = pattern.match(data, start, stop)
    return found.end() if found else start


grammar = cache(Grammar)


@dataclass(frozen=True)
class QuotedText(Text):
    separator: bytes = b","

    def _last_break(self, data: bytes, stop: int) -> int:
        rules = grammar(self.separator)
        end = last_line_end(data, stop)
        for _ in range(_LOOKS_BACK):
            if not (end and rules.in_quotes(data, end)):
                return end
            end = last_line_end(data, data.rfind(b'"', 0, end))  # no row ends after that quote
        return self._last_break_from_start(data[:stop])

    def _last_break_from_start(self, data: bytes) -> int:
        end = 0
        while following := grammar(self.separator).row_end(data, end, inside=False):
            end = following
        return end

    def _next_break(self, data: bytes, position: int) -> int:
        rules = grammar(self.separator)
        found = LINE_END.search(data, position)
        return rules.row_end(data, found.start(), rules.in_quotes(data, found.start())) if found else 0

    def _check_length(self, length: int) -> None:
        if length > LONGEST_ROW:
            raise BadRow(
                f"starts a row that passes the limit of {LONGEST_ROW >> 20} MB. "
                "Look for a quote that is never closed.",
                0,
            )

    def _row_after(self, offset: int) -> int:
        line = super()._row_after(offset)
        if line >= self.file.size:
            return line
        inside = self._state_at(line)
        if inside is None:  # no proof nearby: follow the rows from the top
            for start, chunk in self.chunks(Piece(self.start, offset, 0)):
                line = start + len(chunk)
        elif inside:
            with self.open(line) as stream:
                end = grammar(self.separator).row_end(stream.read(LONGEST_ROW), 0, inside=True)
            # Without an end the row is too long or never closed, which the piece that owns it reports.
            return line + end if end else self.file.size
        return line

    def _state_at(self, line: int) -> bool | None:
        rules = grammar(self.separator)
        for window in (min(1 << 14, LONGEST_ROW), 2 * LONGEST_ROW):
            first = max(self.start, line - window)
            with self.open(first) as stream:
                data = stream.read(line - first)
            if first == self.start:
                return rules.in_quotes(data, len(data))
            start = super()._next_break(data, 0)
            quoted = data.find(b'"', start) >= 0
            if quoted and (state := rules.agreed_state(data, start, len(data))) is not None:
                return state
            if len(data) - start > LONGEST_ROW and not (quoted and _CLOSE.match(data, start)):
                # A cell that was open all this while would be refused by the piece that owns it.
                return rules.in_quotes(data[start:], len(data) - start) if quoted else False
        return None

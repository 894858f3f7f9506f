"""How CSV text divides into rows and cells, given that quoted cells may hold line breaks.

Just after a line break, a reader is either between rows or inside a quoted cell. Reading on under both
assumptions nearly always leads to the same state, which proves that state without the text before it.
"""

import re
import struct
from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrspark.sources.options import BACKSLASH, DOUBLE, UNQUOTED
from lrspark.sources.skipped import shown
from lrspark.sources.text import LINE_END, BadRow, last_line_end

_ESCAPE = re.compile(rb'\\(["\\])')


class Grammar:
    """Arrow's rules for quotes, except that spaces may come before the opening one.

    With a `gap`, columns are aligned: a tab, or a run of at least that many spaces, is a separator.
    """

    def __init__(self, separator: bytes, quoting: str = DOUBLE, gap: int = 0) -> None:
        self.separator, self.quoting, self.gap = separator, quoting, gap
        self.ends = ends = rb"\x%02x\r\n" % ord(separator) + rb"\t" * bool(gap)
        escapes = quoting == BACKSLASH
        closing = rb'(?:[^"\\]++|\\[\s\S])*+"' if escapes else rb'(?:[^"]++|"")*+"'
        spaces = b"" if separator == b" " else b" *+"
        opening = rb"(?!)" if quoting == UNQUOTED else rb'(?<![^%b])%b"' % (ends, spaces)
        self.close = re.compile(closing)
        self._quoted = re.compile(rb"%b(%b)" % (opening, closing))
        self._closed = re.compile(rb'(?:[^" ]++|%b%b|(?!%b)[ "])*+' % (opening, closing, opening))
        self._row = re.compile(rb'(?:[^" \r\n]++|%b%b|(?!%b)[ "])*+' % (opening, closing, opening))
        rest = rb"(?:[^%b]| (?=[^%b]))*+" % (ends, ends) if gap > 1 else rb"[^%b]*+" % ends
        self._cell = re.compile(rb"(?:%b(%b))?(%b)%b" % (opening, closing, rest, rb"[ \t]*+" * bool(gap)))
        inside = rb'(?:[^"\\]|\\.|\\\n)*' if escapes else rb'(?:[^"]|"")*'
        self._strict = self._all_cells(rb'"%b" *|[^" %b][^"%b]*' % (inside, ends, ends))
        clean = rb'"%b" *|[^" %b][^%b]*' % (inside, ends, ends)
        self._clean = self._all_cells(clean)
        # A quoted cell may span lines only if nothing follows its closing quote.
        self._readable = self._all_cells(rb'%b|"(?:[^"\r\n]|"")*"[^"%b][^%b]*' % (clean, ends, ends))

    def _all_cells(self, cell: bytes) -> bytes:
        return rb"^(?: *(?:%b)?[%b])* *(?:%b)?$" % (cell, self.ends, cell)

    def __reduce__(self) -> tuple[object, ...]:
        return grammar, (self.separator, self.quoting, self.gap)

    def has_quotes(self, data: bytes) -> bool:
        return self.quoting != UNQUOTED and b'"' in data

    def is_strict(self, data: bytes) -> bool:
        """Whether quotes are only around whole cells or escaped inside them, as a program writes them."""
        return holds(self._strict, data)

    def is_clean(self, data: bytes) -> bool:
        """Whether every cell that begins with a quote also ends with it."""
        return holds(self._clean, data)

    def _is_open(self, data: bytes, start: int, stop: int) -> bool:
        return _end(self._closed, data, start, stop) < stop

    def agreed_state(self, data: bytes, start: int, stop: int) -> bool | None:
        """Whether `stop` is inside quotes, if that follows from either state at `start`."""
        closing = self.close.match(data, start, stop)
        from_inside = not closing or self._is_open(data, closing.end(), stop)
        return from_inside if from_inside == self._is_open(data, start, stop) else None

    def in_quotes(self, data: bytes, stop: int) -> bool:
        """Whether `stop` is inside a quoted cell. The data begins with a row."""
        stop = 0 if self.quoting == UNQUOTED else data.rfind(b'"', 0, stop) + 1
        window = 256
        while window < stop and (start := last_line_end(data, stop - window)):
            if (state := self.agreed_state(data, start, stop)) is not None:
                return state
            window *= 16
        return self._is_open(data, 0, stop)

    def row_end(self, data: bytes, position: int, inside: bool) -> int:
        """Just past the break that ends the row at `position`, or 0 if the data ends first."""
        if inside:
            if not (closing := self.close.match(data, position)):
                return 0
            position = closing.end()
        end = _end(self._row, data, position, len(data))
        return end + 1 if LINE_END.match(data, end) else 0

    def rows(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Each row that is not empty, with its offset. A quote that is left open takes all the rest."""
        offset, last_quote = 0, -1 if self.quoting == UNQUOTED else data.rfind(b'"')
        while offset <= last_quote:
            end = self.row_end(data, offset, inside=False) or len(data)
            if row := data[offset:end].rstrip(b"\r\n"):
                yield offset, row
            offset = end
        for line in data[offset:].splitlines(keepends=True):
            if row := line.rstrip(b"\r\n"):
                yield offset, row
            offset += len(line)

    def width(self, row: bytes) -> int:
        if self.gap:
            return len(self.cells(row))
        return (self._quoted.sub(b"", row) if self.has_quotes(row) else row).count(self.separator) + 1

    def cells(self, row: bytes) -> list[bytes]:
        if self.gap:
            row = row.strip(b" \t")
        elif not self.has_quotes(row):
            return row.split(self.separator)
        cells, position = [], 0
        while position <= len(row) and (cell := self._cell.match(row, position)):
            cells.append(self._unescaped((cell[1] or b"")[:-1]) + cell[2])
            position = cell.end() + (not self.gap or cell.end() in (position, len(row)))
        return cells

    def _unescaped(self, inside: bytes) -> bytes:
        return _ESCAPE.sub(rb"\1", inside) if self.quoting == BACKSLASH else inside.replace(b'""', b'"')

    def for_arrow(self, data: bytes) -> tuple[bytes, str]:
        """The same cells as Arrow reads them, with doubled quotes and no padding, and their separator."""
        if self.gap:
            if b'"' in data:
                return b"".join(joined(self.cells(row), b"\t") + b"\n" for _, row in self.rows(data)), "\t"
            trimmed = pc.replace_substring_regex(
                as_array(data.replace(b"\r", b"\n").replace(b"\t", b"  ")), rb" *\n *", b"\n"
            )
            divided = pc.replace_substring_regex(trimmed, rb" {%d,}" % self.gap, b"\t")
            return divided[0].as_py().strip(b" \t"), "\t"
        if self.has_quotes(data):
            if self.quoting == BACKSLASH and b"\\\\" in data:  # outside quotes, a backslash escapes nothing
                data = self._quoted.sub(lambda cell: _in_quotes(self._unescaped(cell[1][:-1])), data)
            else:
                if self.separator != b" " and b" " in data and self._may_pad_a_quote(data):
                    data = self._quoted.sub(rb'"\1', data)
                if self.quoting == BACKSLASH:
                    data = data.replace(b'\\"', b'""')
        return data, self.separator.decode()

    def _may_pad_a_quote(self, data: bytes) -> bool:
        codes = np.frombuffer(data, np.uint8)
        spaces = np.flatnonzero((codes[:-1] == ord(" ")) & (codes[1:] == ord('"')))
        before = codes[np.maximum(spaces - 1, 0)]
        return bool(np.isin(before, list(self.separator + b" \r\n")).any())

    def check_quotes(self, data: bytes, is_line_by_line: bool = False) -> None:
        """Refuse a quote that is never closed, or that swallows lines up to another cell's opening quote."""
        if not self.has_quotes(data):
            return
        if (is_line_by_line and not self.in_quotes(data, len(data))) or holds(self._readable, data):
            return
        for offset, row in self.rows(data):
            may_be_open = LINE_END.search(row) or self.in_quotes(row, len(row))
            if may_be_open and not holds(self._readable, row):
                raise BadRow(
                    f"has a quote that is never closed: {shown(row.splitlines()[0])}. Close it, and write a "
                    'quote inside a quoted cell as "". If no cell is quoted, give --quoting none.',
                    offset,
                )


def _in_quotes(cell: bytes) -> bytes:
    return b'"%b"' % cell.replace(b'"', b'""')


def joined(cells: list[bytes], separator: bytes) -> bytes:
    return separator.join(map(_in_quotes, cells))


def as_array(data: bytes) -> pa.Array:
    offsets = pa.py_buffer(struct.pack("=2q", 0, len(data)))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])


def holds(pattern: bytes, data: bytes) -> bool:
    """Search with Arrow's engine, which is several times faster on megabytes, and lets other threads run."""
    return pc.match_substring_regex(as_array(data), pattern)[0].as_py()


def _end(pattern: re.Pattern[bytes], data: bytes, start: int, stop: int) -> int:
    found = pattern.match(data, start, stop)
    return found.end() if found else start


@cache
def grammar(separator: bytes, quoting: str = DOUBLE, gap: int = 0) -> Grammar:
    return Grammar(separator, quoting, gap)

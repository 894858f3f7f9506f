"""Text files as chunks of whole rows, from any byte range."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pyarrow as pa

from lrcore.errors import DataError
from lrspark.sources.file import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import Part, Piece
from lrspark.sources.signatures import SIGNATURE_BYTES, known_binary, unknown_binary

CHUNK_BYTES = 4 << 20
LONGEST_LINE = 256 << 20
_INFLATION = 4  # a typical ratio of compression, to weigh a file that cannot be cut
LINE_END = re.compile(rb"[\r\n]")
FENCE = re.compile(rb"\s*(```|~~~)\w*\s*")  # Markdown's, around pasted data


class BadRow(Exception):
    """A fault at a byte offset within a chunk. The message continues 'FILE, line N'."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


def is_blank(line: bytes) -> bool:
    """Nothing but spaces, or DOS's end mark."""
    return line.strip() in (b"", b"\x1a")


def check_utf8(chunk: bytes) -> None:
    if not chunk.isascii():
        try:
            chunk.decode()
        except UnicodeDecodeError as error:
            raise BadRow(
                "is not UTF-8 text. Name the file's encoding with --encoding, such as cp1252.", error.start
            ) from None


def first_failing(items: list[Any], fails: Callable[[list[Any]], bool]) -> int:
    """By halving, for a list that is known to fail as a whole."""
    low, high = 0, len(items)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fails(items[low:middle]) else (middle, high)
    return low


def last_line_end(data: bytes, stop: int) -> int:
    """The offset just past the last line break before `stop`, or 0."""
    newline = data.rfind(b"\n", 0, stop)
    return max(newline, data.rfind(b"\r", newline + 1, stop)) + 1


@dataclass(frozen=True)
class Text:
    """A file as UTF-8 with one row a line. Offsets count bytes after decompression and transcoding."""

    file: File
    encoding: str | None  # None is UTF-8
    start: int = 0  # where the rows begin

    @property
    def is_seekable(self) -> bool:
        return not (self.file.codec or self.encoding)

    @contextmanager
    def open(self, offset: int = 0) -> Iterator[pa.NativeFile]:
        with self.file.open() as stream:
            if self.file.codec:
                stream = pa.CompressedInputStream(stream, self.file.codec)
            if self.encoding:
                stream = pa.transcoding_input_stream(stream, self.encoding, "utf-8")
            try:
                if self.is_seekable:
                    stream.seek(offset)
                else:
                    stream.read(offset)
                yield stream
            except UnicodeError:
                raise DataError(
                    f"{self.file.name} is not {self.encoding or 'UTF-8'} text. "
                    "Name its encoding with --encoding."
                ) from None

    def head(self, size: int) -> tuple[bytes, bool]:
        """The whole lines among the first bytes, and whether they are all that there is."""
        with self.open(self.start) as stream:
            data = stream.read(size)
        return (data, True) if len(data) < size else (data[: last_line_end(data, size)], False)

    def cut(self, size: int) -> list[Piece]:
        if not self.is_seekable:
            return [Piece(self.start, None, self.file.size * (_INFLATION if self.file.codec else 1))]
        length = self.file.size - self.start
        count = max(1, round(length / size))
        edges = [self.start + length * index // count for index in range(count + 1)]
        return [Piece(a, b if b < self.file.size else None, b - a) for a, b in pairwise(edges)]

    def chunks(self, piece: Piece) -> Iterator[tuple[int, bytes]]:
        """Whole rows, with their offset. A piece runs between the first row breaks at or after its edges."""
        offset = piece.start if piece.start == self.start else self._row_after(piece.start)
        if piece.stop is not None and offset > piece.stop:
            return
        with self.open(offset) as stream:
            data = b""
            while True:
                wanted = max(CHUNK_BYTES, len(data))
                if self.is_seekable:  # a little past the edge, where the last row ends
                    left = (piece.stop or self.file.size) - offset - len(data)
                    wanted = min(wanted, max(left + (1 << 14), len(data)))
                wanted += len(data)
                if self.is_seekable:  # reading a row's start again is cheaper than joining the rest to it
                    stream.seek(offset)
                    data = stream.read(wanted)
                else:
                    data += stream.read(wanted - len(data))
                if piece.stop is not None and (end := self._next_break(data, piece.stop - offset)):
                    with self.locating(offset):
                        self._check_length(end - self._last_break(data, end - 1))
                    yield offset, data[:end]
                    return
                if len(data) < wanted:
                    if data:
                        yield offset, data
                    return
                if end := self._last_break(data, len(data)):
                    yield offset, data[:end]
                    offset, data = offset + end, data[end:]
                with self.locating(offset):
                    self._check_length(len(data))

    def _last_break(self, data: bytes, stop: int) -> int:
        """Where the last row that ends before `stop` ends, or 0. The data begins with a row."""
        return last_line_end(data, stop)

    def _next_break(self, data: bytes, position: int) -> int:
        """Where the row at `position` ends, or 0 if that is beyond the data."""
        found = LINE_END.search(data, position)
        return found.end() if found else 0

    def _check_length(self, length: int) -> None:
        if length > LONGEST_LINE:
            raise BadRow(f"is longer than the limit of {LONGEST_LINE >> 20} MB. Check --format.", 0)

    def _row_after(self, offset: int) -> int:
        with self.open(offset) as stream:
            while data := stream.read(1 << 16):
                if found := LINE_END.search(data):
                    return offset + found.end()
                offset += len(data)
        return offset

    @contextmanager
    def locating(self, offset: int) -> Iterator[None]:
        """Give a fault in the chunk at `offset` its file and line."""
        try:
            yield
        except BadRow as error:
            raise DataError(f"{self.file.name}, line {self._line(offset + error.offset):,} {error}") from None

    def _line(self, offset: int) -> int:
        line, previous = 1, b""
        with self.open() as stream:
            while offset and (data := stream.read(min(offset, CHUNK_BYTES))):
                line += data.count(b"\n") + data.count(b"\r") - (previous + data).count(b"\r\n")
                offset, previous = offset - len(data), data[-1:]
        return line


def open_text(file: File, options: ReadOptions) -> Text:
    """The file's text, past any byte-order mark."""
    text = Text(file, None)
    with text.open() as stream:
        first = stream.read(SIGNATURE_BYTES)
    complaint = known_binary(first)
    if not (complaint or options.is_utf8):
        text = Text(file, options.encoding)
        with text.open() as stream:
            first = stream.read(SIGNATURE_BYTES)
    if complaint := complaint or unknown_binary(first, options.encoding):
        raise DataError(f"{file.name} {complaint}")
    return Text(file, text.encoding, len(codecs.BOM_UTF8) * first.startswith(codecs.BOM_UTF8))


@dataclass(frozen=True)
class TextPart(Part):
    text: Text

    skips_lines = True

    def cut(self, size: int) -> list[Piece]:
        return self.text.cut(size)

"""CSV and TSV files. Cells stay text, exactly as written."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lrcore.columns.numbers import read_numbers
from lrcore.errors import DataError
from lrspark.sources.decimals import decimal_mark
from lrspark.sources.file import File
from lrspark.sources.header import Header, find_header, is_filler, units_length
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import Part, Piece, check_names, untyped
from lrspark.sources.quoting import LONGEST_ROW, QuotedText, grammar
from lrspark.sources.skipped import shown
from lrspark.sources.text import BadRow, Text, TextPart, check_utf8, open_text
from lrspark.sources.totals import without_totals

_HEAD_BYTES = 1 << 16
_SAMPLED_ROWS = 1000
_BOM = "\ufeff".encode()


@dataclass(frozen=True)
class DelimitedPart(TextPart):
    text: QuotedText
    header: Header
    names: tuple[str, ...]  # one for each cell of a row; "" where there is neither a name nor data
    mark: str | None  # None when no number in the head has a decimal mark

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table]:
        mark = self.mark
        schema = pa.schema([self.schema.field(name) for name in columns])
        for offset, chunk, is_last in self._chunks(piece):
            with self.text.locating(offset):
                if is_last:
                    earlier = partial(self._sums_before, offset, mark or ".")
                    chunk = without_totals(chunk, self.text.separator, mark or ".", earlier)
                table = self._table(chunk, columns)
            if mark is None and _may_hold_decimal_commas(chunk, self.text.separator):
                mark = decimal_mark(_marked_cells(table), self.text.separator, self.file.name)
                schema = pa.schema([untyped(name, mark or ".") for name in columns])
            yield pa.Table.from_arrays(table.columns, schema=schema)

    def _chunks(self, piece: Piece) -> Iterator[tuple[int, bytes, bool]]:
        """Each chunk with its offset, and whether it ends the file."""
        held = None
        for offset, chunk in self.text.chunks(piece):
            if held and len(chunk) < _HEAD_BYTES:  # the last row must not be left without those above it
                held = (held[0], held[1] + chunk)
                continue
            if held:
                yield *held, False
            held = (offset, chunk)
        if held:
            yield *held, piece.stop is None

    def _sums_before(self, stop: int, mark: str, cells: list[int]) -> list[float]:
        names = [self.names[cell] if cell < len(self.names) else "" for cell in cells]
        sums = {name: 0.0 for name in names if name}
        if sums and stop > self.text.start:
            for offset, chunk in self.text.chunks(Piece(self.text.start, stop - 1, 0)):
                with self.text.locating(offset):
                    table = self._table(chunk, list(sums))
                for name in sums:
                    sums[name] += float(np.nansum(read_numbers(table[name].combine_chunks(), mark)[0]))
        return [sums.get(name, 0.0) for name in names]

    def _table(self, chunk: bytes, columns: Sequence[str]) -> pa.Table:
        rules = grammar(self.text.separator)
        table = None
        # Arrow would read a repeated header, or a code fence around one column, as data.
        suspects = (self.header.row,) if len(self.names) > 1 else (b"```", b"~~~")
        if not any(suspect and suspect in chunk for suspect in suspects):
            try:
                table = self._parse(chunk, columns)
            except pa.ArrowInvalid:
                check_utf8(chunk)
        rules.check_quotes(chunk, table.num_rows if table is not None else -1)
        if table is None or (_has_blank_row(table) and rules.has_blank_line(chunk)):
            check_utf8(chunk)
            table = self._parse(b"\n".join(self._tidy_rows(chunk)) + b"\n", columns)
        return table

    def _parse(self, chunk: bytes, columns: Sequence[str]) -> pa.Table:
        chunk = grammar(self.text.separator).without_padding(chunk)
        return csv.read_csv(
            pa.BufferReader(chunk),
            csv.ReadOptions(use_threads=False, block_size=len(chunk) + 1, column_names=self.names),
            csv.ParseOptions(delimiter=self.text.separator.decode(), newlines_in_values=b'"' in chunk),
            csv.ConvertOptions(
                check_utf8=not chunk.isascii(),
                column_types=dict.fromkeys(columns, pa.string()),
                include_columns=columns,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _tidy_rows(self, chunk: bytes) -> Iterator[bytes]:
        separator, width = self.text.separator, len(self.names)
        rules = grammar(separator)
        named = max(index for index, name in enumerate(self.names, 1) if name)
        for offset, row in rules.rows(chunk):
            is_header = width > 1 and row.removeprefix(_BOM) == self.header.row
            if is_header or (is_filler(row, separator) and not (width == 1 and row == b'""')):
                continue
            count = rules.width(row)
            if named <= count <= width:
                yield row + separator * (width - count)
            elif count > width and not b"".join(rules.cells(row)[width:]).strip():
                yield row.rsplit(separator, count - width)[0]
            else:
                row_names = " If rows begin with a row name, begin the header with a separator." * (
                    count == width + 1
                )
                raise BadRow(
                    f"has {count:,} cells where the table has {named:,}: {shown(row)}. Quote any cell that "
                    f"holds {separator.decode()!r}, or complete or remove the row.{row_names}",
                    offset,
                )


def _has_blank_row(table: pa.Table) -> bool:
    """Whether some row is blank in every column that was read."""
    filled = None
    for column in table.columns:
        here = pc.binary_length(pc.ascii_trim_whitespace(column)).cast(pa.bool_())
        filled = here if filled is None else pc.or_kleene(filled, here)
        if pc.all(filled, skip_nulls=False, min_count=0).as_py():
            return False
    return True


def _may_hold_decimal_commas(data: bytes, separator: bytes) -> bool:
    return b"," in data and (separator != b"," or b'"' in data)


def _marked_cells(table: pa.Table) -> Iterator[list[str]]:
    for column in table.columns:
        yield column.filter(pc.match_substring_regex(column, "[.,]")).slice(0, _SAMPLED_ROWS).to_pylist()


def describe(file: File, options: ReadOptions, like: Part | None) -> Part | None:
    text = open_text(file, options)
    head, is_whole = text.head(_HEAD_BYTES)
    if not is_whole and head.count(b"\n") < 20:
        head, is_whole = text.head(2 * LONGEST_ROW)
    if not head and not is_whole:
        raise DataError(
            f"{file.name} has no line break in its first {2 * LONGEST_ROW >> 20} MB. Give --format."
        )
    twin = like if isinstance(like, DelimitedPart) and like.header.opens(head) else None
    header = twin.header if twin else find_header(head, options, file.name)
    if header is None:
        return None
    with text.locating(text.start):
        check_utf8(head[: header.end])
        grammar(header.separator).check_quotes(head[: header.end], -1)
    start = header.end + units_length(head[header.end :], header.separator)
    body = head[start:]
    names = header.names if all(header.names) else _name_unnamed(header, body)
    mark = options.decimal or _mark(text, header, body)
    if twin and (twin.names, twin.mark) == (names, mark):
        schema = twin.schema
    else:
        check_names([name for name in names if name], file.name, " If it has no header, give --names.")
        schema = pa.schema([untyped(name, mark or ".") for name in names if name])
    rows = QuotedText(file, text.encoding, text.start + start, header.separator)
    return DelimitedPart(file, schema, rows, header, names, mark)


def _sample(body: bytes, separator: bytes) -> Iterator[tuple[bytes, ...]]:
    """The columns of the first rows."""
    rules = grammar(separator)
    rows = [rules.cells(row) for _, row in islice(rules.rows(body), _SAMPLED_ROWS)]
    return zip_longest(*rows, fillvalue=b"")


def _name_unnamed(header: Header, body: bytes) -> tuple[str, ...]:
    used = {index for index, cells in enumerate(_sample(body, header.separator)) if b"".join(cells).strip()}
    return tuple(name or (f"_c{index}" if index in used else "") for index, name in enumerate(header.names))


def _mark(text: Text, header: Header, body: bytes) -> str | None:
    if header.separator != b";" and not _may_hold_decimal_commas(body, header.separator):
        return "." if header.separator == b"," or b"." in body else None
    columns = ([cell.decode(errors="replace") for cell in cells] for cells in _sample(body, header.separator))
    return decimal_mark(columns, header.separator, text.file.name) or (
        "." if header.separator == b"," else None
    )

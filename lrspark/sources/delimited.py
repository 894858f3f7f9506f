"""CSV and TSV files. Cells stay text, exactly as written, unless the caller wants only their numbers."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lrspark.sources import skipped
from lrspark.sources.csv_numbers import NULLS, with_empty_as_null, worth_parsing
from lrspark.sources.decimals import decimal_mark, may_hold_decimal_commas
from lrspark.sources.dialect import is_in_doubt
from lrspark.sources.grammar import holds
from lrspark.sources.header import Header
from lrspark.sources.lines import closing_lines, is_note, is_subtotal, may_hold_subtotal
from lrspark.sources.options import UNQUOTED
from lrspark.sources.part import Piece, untyped
from lrspark.sources.quoting import QuotedText
from lrspark.sources.skipped import Skipped, shown
from lrspark.sources.text import FENCE, BadRow, TextPart, check_utf8, is_blank

HEAD_BYTES = 1 << 16
SAMPLED_ROWS = 1000
_BLOCK_BYTES = 1 << 14  # for each column
_BOM = "\ufeff".encode()


@dataclass(frozen=True)
class DelimitedPart(TextPart):
    text: QuotedText
    header: Header
    names: tuple[str, ...]  # one for each cell of a row; "" for a cell that is not read
    mark: str | None  # None when no number in the head has a decimal mark
    trained_mark: str | None
    starts_with_number: bool  # whether the first column has no words
    line_end: bytes  # the header's
    above: tuple[Skipped, ...]  # what came before the first row
    numbers: frozenset[str] = frozenset()  # the columns to parse as doubles, where Arrow can

    def parsing(self, numbers: frozenset[str]) -> "DelimitedPart":
        return replace(self, numbers=numbers) if self.mark == "." else self

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table | Skipped]:
        mark, separator = self.mark, self.text.separator
        schema = pa.schema([self.schema.field(name) for name in columns])
        if piece.start == self.text.start:
            yield from self.above
        parser = typed = None
        for offset, chunk, is_last in self._chunks(piece):
            parser = parser or self._for_rows_like(chunk, columns)
            if is_last and len(self.names) > 1:
                for kind, start, row in closing_lines(self.text.rules, chunk, self.starts_with_number):
                    yield Skipped.of(kind, row, self.file)
                    chunk = chunk[:start] + chunk[start + len(row) :]
            with self.text.locating(offset):
                table, passed_over = parser._table(chunk, columns)
            if parser.numbers and table[min(parser.numbers)].type == pa.string():
                parser = replace(self, numbers=frozenset())  # what failed here is likely to fail again
            yield from passed_over
            if mark is None and (self.trained_mark or may_hold_decimal_commas(chunk, separator)):
                mark = decimal_mark(_marked_cells(table), separator, self.file.name, self.trained_mark)
                schema = pa.schema([untyped(name, mark or ".") for name in columns])
            if not parser.numbers:
                yield pa.Table.from_arrays(table.columns, schema=schema)
                continue
            typed = typed or pa.schema(map(pa.Field.with_type, schema, table.schema.types))
            yield pa.Table.from_arrays(table.columns, schema=typed)

    def _for_rows_like(self, chunk: bytes, columns: Sequence[str]) -> "DelimitedPart":
        if not self.numbers:
            return self
        return replace(self, numbers=worth_parsing(self.numbers, columns, self.names, self.text.rules, chunk))

    def _chunks(self, piece: Piece) -> Iterator[tuple[int, bytes, bool]]:
        """Each chunk with its offset, and whether it ends the file."""
        held = None
        for offset, chunk in self.text.chunks(piece):
            if held and len(chunk) < HEAD_BYTES:  # the last row must not be left without those above it
                held = (held[0], held[1] + chunk)
                continue
            if held:
                yield *held, False
            held = (offset, chunk)
        if held:
            yield *held, piece.stop is None

    def _table(self, chunk: bytes, columns: Sequence[str]) -> tuple[pa.Table, list[Skipped]]:
        rules, width = self.text.rules, len(self.names)
        if width == 1:
            return self._one_column(chunk, columns)
        table = None
        has_header = self.header.row and self.header.row in chunk
        # Arrow would read these as data.
        if not (has_header or may_hold_subtotal(chunk, self.starts_with_number)):
            try:
                table = self._parse(chunk, columns)
            except pa.ArrowInvalid:
                check_utf8(chunk)
        self._check_quotes(chunk, table)
        if table is not None and not self._may_hold_padded_note(table, chunk):
            return table, []
        check_utf8(chunk)
        kept, passed_over = [], []
        named = max(index for index, name in enumerate(self.names, 1) if name)
        for offset, row in rules.rows(chunk):
            if row.removeprefix(_BOM) == self.header.row:
                passed_over.append(Skipped.of(skipped.HEADER, row, self.file))
            elif is_blank(row) and (rules.separator == b" " or rules.separator not in row):
                continue
            elif is_subtotal(rules, row, self.starts_with_number):
                passed_over.append(Skipped.of(skipped.TOTALS, row, self.file))
            elif is_note(rules, row, named, self.starts_with_number):
                passed_over.append(Skipped.of(skipped.NOTE, row, self.file))
            else:
                kept.append(self._fitted(row, named, offset))
        return self._parse(b"\n".join(kept) + b"\n", columns), passed_over

    def _one_column(self, chunk: bytes, columns: Sequence[str]) -> tuple[pa.Table, list[Skipped]]:
        """Here an empty line is a row, since that is how a missing value is written."""
        if self.line_end == b"\r\n":
            chunk = chunk.removeprefix(b"\n")  # a chunk can begin within a line's end
        passed_over, rules = [], self.text.rules
        if b"```" in chunk or b"~~~" in chunk or b"\x1a" in chunk:
            for start, row in reversed(list(rules.rows(chunk))):
                if FENCE.fullmatch(row) or row == b"\x1a":
                    passed_over += [Skipped.of(skipped.NOTE, row, self.file)] * (not is_blank(row))
                    chunk = chunk[:start] + chunk[start + len(row) :].lstrip(b"\r\n")
        check_utf8(chunk)
        self._check_quotes(chunk, None)
        try:
            return self._parse(chunk, columns, keeps_empty_lines=bool(chunk and self.line_end)), passed_over
        except pa.ArrowInvalid:
            kept = (self._fitted(row, 1, offset) or b'""' for offset, row in rules.rows(chunk))
            return self._parse(b"\n".join(kept), columns), passed_over

    def _check_quotes(self, chunk: bytes, table: pa.Table | None) -> None:
        rules = self.text.rules
        if not rules.has_quotes(chunk):
            return
        breaks = np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))  # faster than bytes.count
        lines = breaks - chunk.startswith((b"\n", b"\r\n")) + (not chunk.endswith((b"\n", b"\r")))
        is_line_by_line = table is not None and table.num_rows == lines
        if not self.text.is_settled and is_in_doubt(self.header, chunk, is_line_by_line):
            raise self.text.doubt()
        rules.check_quotes(chunk, is_line_by_line)

    def _may_hold_padded_note(self, table: pa.Table, chunk: bytes) -> bool:
        if not all(table[name].null_count for name in table.column_names if name != self.names[0]):
            return False
        ends, separator = self.text.rules.ends, rb"\x%02x" % ord(self.text.separator)
        words = rb"[^%b]*[: ][^%b]*" % (ends, ends)
        return holds(rb'(?:^|[\r\n])(?:%b|"[^"]*")%b+(?:[\r\n]|$)' % (words, separator), chunk)

    def _parse(self, chunk: bytes, columns: Sequence[str], keeps_empty_lines: bool = False) -> pa.Table:
        rules = self.text.rules
        chunk, separator = rules.for_arrow(chunk)
        chunk = chunk or b"\n"
        has_quotes, types = rules.has_quotes(chunk), dict.fromkeys(columns, pa.string())

        def read(block_size: int, **converting: object) -> pa.Table:
            return csv.read_csv(
                pa.BufferReader(chunk),
                csv.ReadOptions(use_threads=False, block_size=block_size, column_names=self.names),
                csv.ParseOptions(
                    delimiter=separator,
                    quote_char='"' if rules.quoting != UNQUOTED or rules.gap else False,
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=not keeps_empty_lines,
                ),
                csv.ConvertOptions(check_utf8=not chunk.isascii(), include_columns=columns, **converting),
            )

        whole = len(chunk) + 1
        if self.numbers:
            # Short blocks stay in the processor's cache, but Arrow must then find where rows end.
            size = whole if has_quotes or keeps_empty_lines else _BLOCK_BYTES * max(16, len(self.names))
            with suppress(pa.ArrowInvalid):
                doubles = dict.fromkeys(self.numbers, pa.float64())
                table = read(size, column_types=types | doubles, null_values=NULLS)
                return pa.Table.from_arrays(list(map(with_empty_as_null, table.columns)), table.column_names)
        return read(whole, column_types=types, null_values=[""], strings_can_be_null=True)

    def _fitted(self, row: bytes, named: int, offset: int) -> bytes:
        """The row with as many cells as the table, if it differs only by empty ones."""
        rules, separator, width = self.text.rules, self.text.separator, len(self.names)
        count = rules.width(row)
        if count == width:
            return row
        if not rules.gap:
            if count < width and (count >= named or not b"".join(rules.cells(row)).strip()):
                return row + separator * (width - count)
            if count > width and not b"".join(rules.cells(row)[width:]).strip():
                return row.rsplit(separator, count - width)[0]
        row_names = " If rows begin with a row name, begin the header with a separator."
        raise BadRow(
            f"has {count:,} cell{'s' * (count != 1)} where the table has {named:,}: {shown(row)}. "
            f"Quote any cell that holds {separator.decode()!r}, or complete or remove the row."
            f"{row_names * (count == width + 1)}",
            offset,
        )


def _marked_cells(table: pa.Table) -> Iterator[list[str]]:
    for column in table.columns:
        yield column.filter(pc.match_substring_regex(column, "[.,]")).slice(0, SAMPLED_ROWS).to_pylist()

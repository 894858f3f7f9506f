"""CSV and TSV files. Cells stay text, exactly as written."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lrspark.sources.decimals import decimal_mark
from lrspark.sources.discover import File
from lrspark.sources.header import find_header, is_filler
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import Part, Piece, untyped
from lrspark.sources.quoting import LONGEST_ROW, QuotedText, grammar
from lrspark.sources.text import BadRow, TextPart, check_utf8, open_text, shown

_SAMPLED_ROWS = 200


@dataclass(frozen=True)
class DelimitedPart(TextPart):
    text: QuotedText
    names: tuple[str, ...]  # one for each cell of a row; "" where there is neither a name nor data

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table]:
        schema = pa.schema([self.schema.field(name) for name in columns])
        for offset, chunk in self.text.chunks(piece):
            with self.text.locating(offset):
                table = self._table(chunk, columns)
            yield pa.Table.from_arrays(table.columns, schema=schema)

    def _table(self, chunk: bytes, columns: Sequence[str]) -> pa.Table:
        try:
            table = self._parse(chunk, columns)
            if len(self.names) > 1 and not _has_blank_row(table):
                return table
        except pa.ArrowInvalid:
            check_utf8(chunk)
        return self._parse(b"\n".join(self._tidy_rows(chunk)) + b"\n", columns)

    def _parse(self, chunk: bytes, columns: Sequence[str]) -> pa.Table:
        chunk = grammar(self.text.separator).without_padding(chunk)
        return csv.read_csv(
            pa.BufferReader(chunk),
            csv.ReadOptions(use_threads=False, block_size=len(chunk) + 1, column_names=self.names),
            csv.ParseOptions(delimiter=self.text.separator.decode(), newlines_in_values=b'"' in chunk),
            csv.ConvertOptions(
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
            if is_filler(row, separator) and not (width == 1 and row == b'""'):
                continue
            count = rules.width(row)
            if named <= count <= width:
                yield row + separator * (width - count)
            elif count > width and not b"".join(rules.cells(row)[width:]).strip():
                yield row.rsplit(separator, count - width)[0]
            else:
                raise BadRow(
                    f"has {count:,} cells where the table has {named:,}: {shown(row)}. Quote any cell that "
                    f"holds {separator.decode()!r}, and complete or remove the row.",
                    offset,
                )


def _has_blank_row(table: pa.Table) -> bool:
    for column in table.columns:
        table = table.filter(pc.fill_null(pc.equal(pc.ascii_trim_whitespace(column), ""), True))
        if not table.num_rows:
            return False
    return True


def describe(file: File, options: ReadOptions) -> Part | None:
    text = open_text(file, options)
    head, is_whole = text.head(1 << 16)
    if not is_whole and head.count(b"\n") < 20:
        head, is_whole = text.head(LONGEST_ROW)
    header = find_header(head, options, file.name)
    if header is None:
        return None
    with text.locating(text.start):
        check_utf8(head[: header.end])
    rules = grammar(header.separator)
    sample = [rules.cells(row) for _, row in islice(rules.rows(head[header.end :]), _SAMPLED_ROWS)]
    names = header.names
    columns = ([cell.decode(errors="replace") for cell in column] for column in zip(*sample))
    mark = options.decimal or decimal_mark(columns, header.separator, file.name) or "."
    rows = QuotedText(file, text.encoding, text.start + header.end, header.separator)
    return DelimitedPart(file, pa.schema([untyped(name, mark) for name in names if name]), rows, names)

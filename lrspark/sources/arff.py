"""Weka's ARFF files, dense or sparse."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv

from lrcore.errors import DataError
from lrspark.sources.arff_header import Attribute, read_declarations, tokens, unquoted
from lrspark.sources.file import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import WEIGHT, WEIGHT_KEY, Part, Piece, refuse_too_wide
from lrspark.sources.skipped import COMMENT, Skipped, shown
from lrspark.sources.text import BadRow, Text, TextPart, check_utf8, first_failing, open_text

_WEIGHTED = re.compile(rb"""\{[ \t,]*+[^\s,{}]++[ \t,]*+\}[ \t,]*+(?:[%\r\n]|\Z)""")
_COMMENT_LINE = re.compile(rb"%(?<![^\r\n]%)[^\r\n]*")
_WORDED_COMMENT = re.compile(rb"[\r\n][ \t]*(%[% \t]*+[^\r\n]+)")
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class ArffPart(TextPart):
    attributes: tuple[Attribute, ...]

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table | Skipped]:
        for offset, chunk in self.text.chunks(piece):
            if b"%" in chunk:  # a comment keeps its length, so that offsets still tell the line
                yield from Skipped.all(COMMENT, _WORDED_COMMENT.findall(b"\n" + chunk), self.file)
                chunk = _COMMENT_LINE.sub(lambda comment: b"\n" * len(comment[0]), chunk)
            table = self._read_plain(chunk, columns)
            if table is not None:
                yield table
                continue
            with self.text.locating(offset):
                check_utf8(chunk)
                parsed = self._rows(chunk)
                while batch := list(islice(parsed, max(1, _CELLS_AT_ONCE // len(self.attributes)))):
                    yield self._table(batch, columns)

    def _read_plain(self, chunk: bytes, columns: Sequence[str]) -> pa.Table | None:
        """Arrow's fast reading of rows that are also CSV, or None."""
        by_name = {attribute.name: attribute for attribute in self.attributes}
        if WEIGHT in columns or any(sign in chunk for sign in (b"{", b"%", b"\\", b'"')):
            return None
        if any(by_name[name].type == pa.string() for name in columns):  # nothing would show a misreading
            return None
        types = {
            name: pa.float64() if by_name[name].type == pa.float64() else pa.string() for name in columns
        }
        with suppress(ValueError):
            table = csv.read_csv(
                pa.BufferReader(chunk),
                csv.ReadOptions(use_threads=False, block_size=len(chunk) + 1, column_names=list(by_name)),
                csv.ParseOptions(quote_char="'", double_quote=False),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=columns,
                    null_values=["?"],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
            return pa.table({name: by_name[name].convert(table[name].combine_chunks()) for name in columns})
        return None

    def _rows(self, chunk: bytes) -> Iterator[list[Any]]:
        """Each row's values, then its weight, then its offset."""
        zeros = [attribute.zero for attribute in self.attributes]
        offset = 0
        for line in chunk.splitlines(keepends=True):
            try:
                if words := tokens(line):
                    yield [*_row(words, zeros), offset]
            except ValueError as error:
                raise BadRow(f"{error}: {shown(line)}. Correct or remove that row.", offset) from None
            offset += len(line)

    def _table(self, rows: list[list[Any]], columns: Sequence[str]) -> pa.Table:
        wanted, arrays = set(columns), {}
        for index, attribute in enumerate([*self.attributes, Attribute(WEIGHT, pa.float64())]):
            if attribute.name in wanted:
                cells = [row[index] for row in rows]
                try:
                    arrays[attribute.name] = _convert(attribute, cells)
                except ValueError:
                    bad = first_failing(cells, partial(_misfit, attribute))
                    raise BadRow(
                        f"has {cells[bad]!r} for {attribute.name!r}, which is not {attribute.expectation}. "
                        "Correct it, or write ? for a missing value.",
                        rows[bad][-1],
                    ) from None
        return pa.table(arrays)


def _row(words: list[str], zeros: list[Any]) -> list[Any]:
    weight = "1"
    if _ends_in_weight(words):
        weight, words = words[-2], words[:-3]
    if words[0] != "{":
        if len(words) != len(zeros):
            raise ValueError(f"has {len(words):,} values where {len(zeros):,} attributes are declared")
        return [*(None if word == "?" else unquoted(word) for word in words), weight]
    if words[-1] != "}" or len(words) % 2:
        raise ValueError("is not a sparse row such as {0 1.5, 3 yes}")
    values, previous = [*zeros, weight], -1
    for index, word in zip(words[1:-1:2], words[2:-1:2], strict=True):
        if not (index.isdecimal() and previous < int(index) < len(zeros)):
            raise ValueError(f"has the index {index}, but indices must rise from 0 to {len(zeros) - 1}")
        previous = int(index)
        values[previous] = None if word == "?" else unquoted(word)
    return values


def _convert(attribute: Attribute, cells: list[Any]) -> pa.Array:
    return (
        attribute.dates(cells) if attribute.date_format else attribute.convert(pa.array(cells, pa.string()))
    )


def _misfit(attribute: Attribute, cells: list[Any]) -> bool:
    try:
        _convert(attribute, cells)
    except ValueError:
        return True
    return False


def _header(text: Text) -> tuple[list[Attribute], int]:
    attributes: list[Attribute] = []
    for offset, chunk in text.chunks(Piece(text.start, None, 0)):
        with text.locating(offset):
            end = read_declarations(chunk, attributes)
        refuse_too_wide(len(attributes), text.file.name)
        if end is not None and attributes:
            return attributes, offset + end
    raise DataError(
        f"{text.file.name} lacks ARFF's @attribute lines or its @data line. "
        "If it is cut short, copy it again. If it is in another format, give --format."
    )


def _has_weight(chunk: bytes) -> bool:
    if b"{" not in chunk or not _WEIGHTED.search(chunk):
        return False
    for line in filter(_WEIGHTED.search, chunk.splitlines()):
        with suppress(ValueError):  # reading reports it, with the line
            if _ends_in_weight(tokens(line)):
                return True
    return False


def _ends_in_weight(words: list[str]) -> bool:
    return len(words) > 3 and words[-3] == "{" and words[-1] == "}"


def describe(file: File, options: ReadOptions, like: Part | None) -> Part:
    text = open_text(file, options)
    attributes, start = _header(text)
    text = replace(text, start=start)
    schema = pa.schema([(attribute.name, attribute.type) for attribute in attributes])
    if any(_has_weight(chunk) for _, chunk in text.chunks(Piece(start, None, 0))):
        schema = schema.append(pa.field(WEIGHT, pa.float64())).with_metadata({WEIGHT_KEY: WEIGHT})
    return ArffPart(file, schema, text, tuple(attributes))

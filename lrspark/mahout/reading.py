"""Mahout's input: the project's CSV reader, with Mahout's rules for blanks, surplus cells and numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import pyarrow as pa

from lrcore.columns.names import Names
from lrcore.dataset import total_of
from lrcore.errors import DataError
from lrcore.mahout import cells
from lrcore.mahout.model import Recipe
from lrspark.console import notice
from lrspark.sources.delimited import DelimitedPart
from lrspark.sources.files import open_files
from lrspark.sources.grammar import grammar, holds
from lrspark.sources.options import DOUBLE, ReadOptions
from lrspark.sources.part import Piece
from lrspark.sources.quoting import QuotedText
from lrspark.sources.skipped import Skipped

_QUOTED = rb'"(?:[^"]++|"")*+"'
_CELL = re.compile(rb"[ \t]*+(?:(%b)[ \t]*+|([^,]*+))(?:,|\Z)" % _QUOTED)
_EMPTY_ROW = rb'(?:^|[\r\n])[,"]+(?:[\r\n]|$)'
_EMPTY = "row{s} of empty cells"
_BARE_CELL = rb'(?:%b|(?![ \t"])[^,]*+(?<![ \t]))' % _QUOTED


@dataclass(frozen=True)
class _MahoutText(QuotedText):
    """Drops the blanks around cells, and the cells beyond the header's, before the rows are parsed."""

    width: int = 1
    overfull: set[str] = field(default_factory=set)  # files in which a cell was dropped
    emptied: list[Skipped] = field(default_factory=list)

    def chunks(self, piece: Piece) -> Iterator[tuple[int, bytes]]:
        for offset, chunk in super().chunks(piece):
            lines = chunk.count(b"\n") + (not chunk.endswith(b"\n"))
            is_plain = (
                b" " not in chunk and b"\t" not in chunk and chunk.count(b",") == lines * (self.width - 1)
            )
            yield offset, chunk if is_plain and not holds(_EMPTY_ROW, chunk) else self._tidied(chunk)

    def _tidied(self, chunk: bytes) -> bytes:
        tidy_row = re.compile(rb"%b(?:,%b){0,%d}+" % (_BARE_CELL, _BARE_CELL, self.width - 1))
        tidied = bytearray(chunk)
        for offset, row in grammar(b",").rows(chunk):
            if not row.strip(b' \t,"'):  # no label, so no example
                if row.strip():
                    self.emptied.append(Skipped.of(_EMPTY, row, self.file))
                tidied[offset : offset + len(row)] = b"\n" * len(row)
            elif not tidy_row.fullmatch(row):
                found = [quoted or plain.rstrip(b" \t") for quoted, plain in _CELL.findall(row)]
                if any(found[self.width :]):
                    self.overfull.add(self.file.name)
                # The search ends with an empty match, which is a cell only after a last comma.
                count = min(self.width, len(found) - (not row.endswith(b",")))
                # Blank lines fill the gap, so that an error still names the right line.
                tidied[offset : offset + len(row)] = b",".join(found[:count]).ljust(len(row), b"\n")
        return bytes(tidied)


class Examples:
    """Blocks in file order: the predictors, as doubles or strings, and each row's class number."""

    def __init__(self, path: str, recipe: Recipe, labels: tuple[str, ...] = ()) -> None:
        self.labels = labels
        self._path, self._recipe = path, recipe
        needed = (recipe.target, *recipe.types)
        options = ReadOptions(format="csv", separator=",", quoting=DOUBLE, decimal=".", needed=needed)
        self.files = open_files([path], options)
        names, header = Names(self.files.schema.names, path), self.files.schema
        self._columns = dict(
            sorted(((name, names[name]) for name in needed), key=lambda pair: header.get_field_index(pair[1]))
        )
        self._overfull: set[str] = set()
        self._skipped: list[Skipped] = []  # in the latest pass

    def __iter__(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        target, numeric, is_empty = self._recipe.target, self._recipe.predictors("numeric"), True
        self._skipped = []
        for split in self.files.splits:
            pieces = tuple(
                (self._as_mahout(cast(DelimitedPart, part)), piece) for part, piece in split.pieces
            )
            for rows in replace(split, pieces=pieces).read(list(dict.fromkeys(self._columns.values()))):
                columns = {
                    name: rows.table[found].combine_chunks().fill_null("")
                    for name, found in self._columns.items()
                }
                with rows.naming_origin():
                    classes, self.labels = cells.classes(target, columns.pop(target), self.labels)
                    columns |= {name: cells.numbers(name, columns[name]) for name in numeric}
                is_empty = False
                self._skipped += filter(None, [rows.skipped])
                yield pa.table(columns), classes
        if is_empty:
            raise DataError(f"{self._path} has a header but no rows. Check the file.")

    def report_surplus(self) -> None:
        if self._skipped:
            notice(str(total_of(self._skipped)))
        for name in sorted(self._overfull):
            notice(
                f"{name} has rows with more cells than its header. Like Mahout, this command ignores the "
                "last ones. Quote any cell that holds a comma."
            )

    def _as_mahout(self, part: DelimitedPart) -> DelimitedPart:
        text = part.text
        own = _MahoutText(
            text.file,
            text.encoding,
            text.start,
            text.separator,
            len(part.names),
            self._overfull,
            self._skipped,
        )
        return replace(part, text=own)

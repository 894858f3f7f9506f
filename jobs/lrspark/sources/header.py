"""The separator and header of a CSV file, found from its first lines."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from lrcore.columns.names import folded
from lrcore.errors import DataError
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import refuse_too_wide
from lrspark.sources.quoting import grammar

_SEPARATORS = (b"\t", b";", b",", b"|")  # a tie goes to the one that is rarer inside cells
_DECLARED = re.compile(rb'"?sep=(.)"?[,;\t ]*[\r\n]', re.IGNORECASE)
_FENCE = re.compile(rb"\s*(```|~~~)\w*\s*")
_NUMBER = re.compile(rb"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")
_UNIT = re.compile(r"[(\[][^\d()\[\]]{1,12}[)\]]|[$€£¥%]|°[CF]|EUR|USD|GBP|[kcm]?[gm]|kWh|m[²³]|years|days")
_SEARCHED_ROWS = 100


@dataclass(frozen=True)
class Header:
    separator: bytes
    names: tuple[str, ...]  # "" where a cell is blank
    row: bytes  # as written; empty when the names were given
    end: int  # where the rows begin

    def opens(self, head: bytes) -> bool:
        """Whether another file begins with this same line."""
        return self.end == len(self.row) > 0 and head.startswith((self.row + b"\n", self.row + b"\r"))


def is_filler(row: bytes, separator: bytes) -> bool:
    """A row of nothing but spaces, separators and empty quotes, or a code fence, or DOS's end mark."""
    first = row.lstrip(b' \t"' + separator)[:1]
    if not first:
        return not any(cell.strip() for cell in grammar(separator).cells(row))
    return first in b"`~\x1a" and (row == b"\x1a" or bool(_FENCE.fullmatch(row)))


def find_header(head: bytes, options: ReadOptions, where: str) -> Header | None:
    """None when there is nothing but blank rows."""
    declared = _DECLARED.match(head)
    skipped = declared.end() if declared else 0
    given = options.separator.encode() if options.separator else declared and declared[1]
    separators = [given] if given else [each for each in _SEPARATORS if each in head] or [b","]
    readings = [_Reading(head, skipped, separator, options) for separator in separators]
    if not all(reading.rows for reading in readings):
        return None
    best = max(readings, key=lambda reading: reading.merit)
    if best.widths[best.first] == 1 and not given:  # one column: a comma in it is likelier a decimal mark
        best = _Reading(head, skipped, b"\t", options)
    refuse_too_wide(best.widths[best.first], where)
    offset, row = best.rows[best.first]
    names = best.names(best.first)
    if not options.names:
        return Header(best.separator, names, row, offset + len(row))
    if not best.fits_names(best.first):
        raise DataError(
            f"--names gives {len(options.names):,} names, but the rows of {where} have "
            f"{best.usual_width:,} cells. Give one name for each column."
        )
    if list(map(folded, names)) != list(map(folded, options.names)):
        row = b""
    return Header(best.separator, options.names, row, offset + len(row))


def units_length(body: bytes, separator: bytes) -> int:
    """The length of a first row that has no number, but units above columns of numbers. Otherwise 0."""
    rules = grammar(separator)
    rows = rules.rows(body)
    offset, first = next(rows, (0, b""))
    cells = rules.cells(first)
    if len(cells) < 2 or any(map(_NUMBER.fullmatch, cells)):
        return 0
    filled = {
        index: cell.decode(errors="replace").strip() for index, cell in enumerate(cells) if cell.strip()
    }
    below = [rules.cells(row) for _, row in islice(rows, 3)]
    has_unit = any(
        _UNIT.fullmatch(cell) and all(len(row) > index and _NUMBER.fullmatch(row[index]) for row in below)
        for index, cell in filled.items()
    )
    return offset + len(first) if has_unit and below else 0


class _Reading:
    """The first rows as one separator divides them."""

    def __init__(self, head: bytes, skipped: int, separator: bytes, options: ReadOptions) -> None:
        self.separator = separator
        self._options = options
        self._rules = grammar(separator)
        rows = ((skipped + offset, row) for offset, row in self._rules.rows(head[skipped:]))
        self.rows = list(islice((pair for pair in rows if not is_filler(pair[1], separator)), _SEARCHED_ROWS))
        if not self.rows:
            return
        self.widths = [self._rules.width(row) for _, row in self.rows]
        counts = Counter(self.widths)
        self.usual_width = max(counts, key=lambda width: (counts[width] * min(width, 2), width))
        matched, self.first = self._first_with_names() if options.names else self._header()
        width, below = self.widths[self.first], self.widths[self.first :]
        self.merit = (matched, width > 1, below.count(width) / len(self.widths), width)

    def _cells(self, index: int) -> list[bytes]:
        return self._rules.cells(self.rows[index][1])

    def names(self, index: int) -> tuple[str, ...]:
        return tuple(cell.decode(errors="replace").strip().lstrip("\ufeff") for cell in self._cells(index))

    def fits_names(self, index: int) -> bool:
        count = len(self._options.names)
        return self.widths[index] >= count and not b"".join(self._cells(index)[count:]).strip()

    def _first_with_names(self) -> tuple[int, int]:
        # Only a lone cell can be a title. Any other row of the wrong width is a fault to report.
        alone = len(self._options.names) == 1
        first = next((index for index, width in enumerate(self.widths) if alone or width > 1), 0)
        return self.fits_names(first), first

    def _header(self) -> tuple[int, int]:
        """How many needed columns the best row holds, and which row it is."""
        needed = set(map(folded, self._options.needed))
        best, best_rank, in_table = 0, (-1, False), False
        for index in range(len(self.rows)):
            if in_table and any(map(_NUMBER.fullmatch, self._cells(index))):
                continue  # a row of data, even if one of its values is a needed name
            found = len(needed.intersection(map(folded, self.names(index))))
            # 'Target,price' above the table holds a needed name too, but it is not as wide as the table.
            rank = (found, self._spans_table(index))
            if rank > best_rank:
                best, best_rank = index, rank
            if rank == (len(needed), True):
                break
            in_table = in_table or rank[1]
        return best_rank[0], best

    def _spans_table(self, index: int) -> bool:
        below = range(index + 1, min(index + 10, len(self.rows)))
        table = max(
            (self._extent(each) for each in below if self.widths[each] == self.usual_width), default=0
        )
        own = self._extent(index)
        return own + (own > 2) >= table  # a last column may lack its name

    def _extent(self, index: int) -> int:
        """The number of cells up to the last that is not blank."""
        return self._rules.width(self.rows[index][1].rstrip(self.separator + b" "))

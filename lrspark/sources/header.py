"""The separator and header of a CSV file, found from its first lines."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from lrcore.columns.cells import NULL_TOKENS
from lrcore.columns.names import folded
from lrcore.errors import DataError
from lrspark.sources.grammar import Grammar, grammar
from lrspark.sources.lines import NUMBER, SEPARATORS, texts
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import refuse_too_wide
from lrspark.sources.skipped import shown
from lrspark.sources.text import FENCE, is_blank

_DECLARED = re.compile(rb'"?sep=(.)"?[,;\t ]*[\r\n]', re.IGNORECASE)
_QUOTED = re.compile(rb'"[^"]*"')
_PADDING = re.compile(rb"  |\t|^ ", re.MULTILINE)
_WHOLE = re.compile(rb"\d{1,18}")
_NAMES_ROWS = re.compile(r"(?i)(.*[_ .])?(id|no|nr|row|index|#)")
_UNDIVIDED = b"\x1f"  # stands for the separator of a single column
_SEARCHED_ROWS = 100
_NEARBY_ROWS = 10  # that a possible header is compared with


@dataclass(frozen=True)
class Header:
    rules: Grammar
    names: tuple[str, ...]  # "" where a cell is blank
    row: bytes  # as written; empty when the names were given
    end: int  # where the rows begin
    titles: tuple[bytes, ...] = ()
    has_row_names: bool = False  # whether each row begins with a cell that the header lacks

    @property
    def width(self) -> int:
        return len(self.names) + self.has_row_names

    def opens(self, head: bytes) -> bool:
        """Whether another file begins with this same line, which is enough to know its layout."""
        is_plain = self.end == len(self.row) > 0 and not self.has_row_names and self.rules.separator != b" "
        return is_plain and head.startswith((self.row + b"\n", self.row + b"\r"))


def find_header(head: bytes, options: ReadOptions, quoting: str, where: str) -> Header | None:
    """None when there is nothing but blank rows."""
    best = _best_reading(head, options, quoting)
    if best is None:
        return None
    refuse_too_wide(best.widths[best.first], where)
    offset, row = best.rows[best.first]
    names = best.names(best.first)
    titles = (
        *filter(FENCE.fullmatch, head[:offset].splitlines()),
        *(title for _, title in best.rows[: best.first]),
    )
    if not options.names:
        if best.lacks_header():
            raise DataError(
                f"{where} seems to have no header: its first row, {shown(row)}, is like the rows below it. "
                f"Name its {len(names):,} columns with --names. If that row is the header, repeat it there."
            )
        return Header(best.rules, names, row, offset + len(row), titles, best.has_row_names(best.first))
    if not best.fits_names(best.first):
        raise DataError(
            f"--names gives {len(options.names):,} names, but the rows of {where} have "
            f"{best.usual_width:,} cells. Give one name for each column."
        )
    if list(map(folded, names)) != list(map(folded, options.names)):
        row = b""
    return Header(best.rules, options.names, row, offset + len(row), titles)


def _best_reading(head: bytes, options: ReadOptions, quoting: str) -> "_Reading | None":
    declared = _DECLARED.match(head)
    given = options.separator.encode() if options.separator else declared and declared[1]

    def read(separator: bytes, gap: int = 0) -> _Reading:
        return _Reading(head, declared.end() if declared else 0, grammar(separator, quoting, gap), options)

    separators = [given] if given else [each for each in SEPARATORS if each in head] or [b","]
    readings = list(map(read, separators))
    if not all(reading.rows for reading in readings):
        return None
    best = max(readings, key=lambda reading: reading.merit)
    if best.widths[best.first] == 1 and not given:  # one column: a comma in it is likelier a decimal mark
        best = read(_UNDIVIDED)
    is_ragged = best.rules.separator == b"\t" and best.merit.share_alike < 1
    if given == b" " or (not given and b" " in head and (is_ragged or not all(best.merit.plausibility))):
        gaps = (1, 2, 0) if _PADDING.search(_QUOTED.sub(b"q", head)) else (0,)
        spaced = max((read(b" ", gap) for gap in gaps), key=lambda reading: reading.merit.regularity)
        is_better = spaced.merit.plausibility > best.merit.plausibility or (
            spaced.merit.share_alike == 1 and spaced.merit.regularity > best.merit.regularity
        )
        if given or (is_better and spaced.is_table_of_values()):
            return spaced
    return best


class _Merit(NamedTuple):
    """How well a separator explains the first rows, the weightiest sign first."""

    names_found: int
    has_columns: bool
    share_alike: float  # of the rows, that are as wide as the header
    width: int

    @property
    def plausibility(self) -> tuple[int, bool]:
        return self.names_found, self.has_columns

    @property
    def regularity(self) -> tuple[int, bool, float]:
        return *self.plausibility, self.share_alike


class _Reading:
    """The first rows as one separator divides them."""

    def __init__(self, head: bytes, skipped: int, rules: Grammar, options: ReadOptions) -> None:
        self.rules = rules
        self._options = options
        rows = ((skipped + offset, row) for offset, row in rules.rows(head[skipped:]))
        if rules.separator == b" ":  # NumPy writes the header as a comment
            rows = ((offset + 2, row[2:]) if row.startswith(b"# ") else (offset, row) for offset, row in rows)
        self.rows = list(islice((pair for pair in rows if self._has_content(pair[1])), _SEARCHED_ROWS))
        if not self.rows:
            return
        self.widths = [rules.width(row) for _, row in self.rows]
        counts = Counter(self.widths)
        self.usual_width = max(counts, key=lambda width: (counts[width] * min(width, 2), width))
        matched, self.first = self._first_with_names() if options.names else self._header()
        width = self.widths[self.first] + self.has_row_names(self.first)
        alike = 1 + self.widths[self.first + 1 :].count(width)
        self.merit = _Merit(matched, width > 1, alike / len(self.widths), width)

    def _has_content(self, row: bytes) -> bool:
        first = row.lstrip(b' \t"' + self.rules.separator)[:1]
        if not first:
            return any(cell.strip() for cell in self.rules.cells(row))
        return not (is_blank(row) or FENCE.fullmatch(row))

    def _cells(self, index: int) -> list[bytes]:
        return self.rules.cells(self.rows[index][1])

    def _below(self, index: int, width: int) -> list[list[bytes]]:
        """The rows of that width, but for copies of this one."""
        later = zip(self.rows[index + 1 :], self.widths[index + 1 :], strict=True)
        return [
            self.rules.cells(row) for (_, row), own in later if own == width and row != self.rows[index][1]
        ]

    def names(self, index: int) -> tuple[str, ...]:
        return tuple(name.lstrip("\ufeff") for name in texts(self._cells(index)))

    def fits_names(self, index: int) -> bool:
        count = len(self._options.names)
        return self.widths[index] >= count and not b"".join(self._cells(index)[count:]).strip()

    def has_row_names(self, index: int) -> bool:
        """As R writes a table: every row has one more cell than the header, and those cells all differ."""
        width = self.widths[index] + 1
        if (
            self._options.names
            or width != self.usual_width
            or width - 1 in self.widths[index + 1 :][:_NEARBY_ROWS]
        ):
            return False
        names, below = self.names(index), self._below(index, width)
        labels = [cells[0].strip() for cells in below]
        if not (all(names) and all(labels) and any(cells[-1].strip() for cells in below)):
            return False
        if len(set(labels)) < len(labels) or self.widths[index + 1] != width:
            return False
        if all(row.startswith(b'"') for _, row in self.rows[index : index + 2]):
            return width > 2 or labels[0].isdigit()
        if _NAMES_ROWS.fullmatch(names[0]):  # then it is another name that is lacking
            return False
        if self.rules.separator == b"," or width == 2:  # a stray comma or a title gives the same shape
            return labels[0] in (b"0", b"1") and _steps(labels) == {1}
        return not any(NUMBER.fullmatch(label) and not label.isdigit() for label in labels)

    def is_table_of_values(self) -> bool:
        """Prose has spaces too, but no column of numbers and no quoted names."""
        below = self._below(self.first, self.merit.width)
        has_numbers = any(
            2 * sum(map(bool, map(NUMBER.fullmatch, cells))) > len(cells)
            for cells in zip(*below, strict=True)
        )
        return 2 * len(below) >= len(self.rows) - self.first - 1 and (
            has_numbers or self.merit.names_found > 0 or b'" "' in self.rows[self.first][1]
        )

    def lacks_header(self) -> bool:
        """Whether the row that would be the header is data. Years, or pandas' 0, 1, 2, can be names."""
        cells = [cell.strip() for cell in self._cells(self.first)]
        numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
        if not numbers:
            return False
        columns = zip(*self._below(self.first, len(cells)), strict=True)
        recurs = [cell in map(bytes.strip, column) for cell, column in zip(cells, columns, strict=False)]
        recurs = recurs or [False] * len(cells)
        names = self.names(self.first)
        words = [
            again
            for cell, name, again in zip(cells, names, recurs, strict=True)
            if not NUMBER.fullmatch(cell) and name.lower() not in NULL_TOKENS
        ]
        steps = _steps(numbers)
        is_series = steps == {1} or (len(numbers) > 2 and len(steps) == 1 and steps != {0})
        if is_series or cells == [b"0"]:
            return len(cells) > 1 and all(recurs)
        needed = set(map(folded, self._options.needed))
        is_matched_by_value = any(
            again and cell in numbers and folded(name) in needed
            for cell, name, again in zip(cells, names, recurs, strict=True)
        )
        return all(words) or (is_matched_by_value and 2 * len(numbers) > len(cells))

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
            if in_table and any(map(NUMBER.fullmatch, self._cells(index))):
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
        below = range(index + 1, min(index + _NEARBY_ROWS, len(self.rows)))
        table = max(
            (self._extent(each) for each in below if self.widths[each] == self.usual_width), default=0
        )
        own = self._extent(index)
        return own + (own > 2) >= table or self.has_row_names(index)  # a last column may lack its name

    def _extent(self, index: int) -> int:
        """The number of cells up to the last that is not blank."""
        return self.rules.width(self.rows[index][1].rstrip(self.rules.separator + b" "))


def _steps(cells: list[bytes]) -> set[int]:
    """The differences between neighbours, if all are whole numbers."""
    return {int(b) - int(a) for a, b in pairwise(cells)} if all(map(_WHOLE.fullmatch, cells)) else set()

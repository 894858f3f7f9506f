"""The lines of a CSV file that are not rows of data: notes, units and totals."""

import re
from collections.abc import Sequence
from itertools import islice

from lrcore.columns.cells import NULL_TOKENS
from lrcore.columns.numbers import written_number
from lrspark.sources import skipped
from lrspark.sources.grammar import Grammar, holds
from lrspark.sources.text import last_line_end

SEPARATORS = (b"\t", b";", b",", b"|")  # a tie goes to the one that is rarer inside cells
NUMBER = re.compile(rb"\s*[-+]?(?=[.,]?\d)[\d.,]+([eE][-+]?\d+)?\s*")
_MARKED_NOTE = re.compile(rb'\s*"?(?:source|note)s? ?:', re.IGNORECASE)
_LETTER = re.compile(rb"[A-Za-z\x80-\xff]{2}")
_UNIT = re.compile(r"[(\[][^\d()\[\]]{1,12}[)\]]|[$€£¥%]|°[CF]|EUR|USD|GBP|[kcm]?[gm]|kWh|m[²³]|years|days")
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|total g[eé]n[eé]ral|totale|totaal|sum|summe|summa|somme|suma"
    r"|gesamt(summe|ergebnis)?|razem|итого|всего|合计|总计|合計|総計|합계)\s*(\([^()]*\))?:?",
    re.IGNORECASE,
)
_STATISTIC = re.compile(r"(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count|mittelwert|moyenne)\s*:?")
_SUBTOTALS = {
    False: rb'(?i)(?:^|[\r\n]) *"?(?:grand |sub-?)total',
    True: rb'(?i)(?:^|[\r\n]) *"?(?:grand |sub-?)?total',
}
_BESIDE_TOTALS = NULL_TOKENS | {"all", "–", "—"}
_LONGEST_FIGURE = 60
_NEIGHBOURS_BYTES = 1 << 16


def texts(cells: Sequence[bytes]) -> list[str]:
    return [cell.decode(errors="replace").strip() for cell in cells]


def is_note(rules: Grammar, row: bytes, width: int, starts_with_number: bool) -> bool:
    """Words on a line of their own, in a table whose rows need `width` cells."""
    if width == 1:
        return False
    cells = rules.cells(row)
    is_marked = bool(_MARKED_NOTE.match(row))
    if len(cells) == 1:
        is_cut_short = not _LETTER.search(row) and re.search(rb"\d", row)
        has_other_separator = any(row.count(other) == width - 1 for other in (b"\t", b";", b"|"))
        return is_marked or row.startswith(b"#") or not (is_cut_short or has_other_separator)
    if b"".join(cells[1:]).strip():
        fills_row = len(cells) >= width and not b"".join(cells[width:]).strip()
        is_divided_prose = rules.separator == b" " and not re.search(rb'[\d"]', row)
        return not fills_row and (is_marked or is_divided_prose or row.startswith(b"# "))
    # A spreadsheet pads a note to the table's width, which makes it like a row with one value.
    is_prose = width > 2 and b" " in cells[0].strip() and bool(_LETTER.search(cells[0]))
    return is_marked or (starts_with_number and is_prose)


def may_hold_subtotal(chunk: bytes, starts_with_number: bool) -> bool:
    # Each test is far cheaper than the next.
    has_word = (b"l" in chunk or b"L" in chunk) and holds(b"(?i)total", chunk)
    return has_word and holds(_SUBTOTALS[starts_with_number], chunk)


def is_subtotal(rules: Grammar, row: bytes, starts_with_number: bool) -> bool:
    """Between rows, a plain Total can be a level, unless its column holds numbers."""
    if not re.match(_SUBTOTALS[starts_with_number], row):
        return False
    label, *rest = texts(rules.cells(row))
    rest = [cell for cell in rest if cell.lower() not in _BESIDE_TOTALS]
    return bool(_TOTAL.fullmatch(label) and rest) and all(map(_is_figure, rest))


def units_row(rules: Grammar, body: bytes) -> tuple[int, bytes] | None:
    """A first row that has no number, but units above columns of numbers."""
    rows = rules.rows(body)
    offset, first = next(rows, (0, b""))
    cells = rules.cells(first)
    if len(cells) < 2 or any(map(NUMBER.fullmatch, cells)):
        return None
    below = [rules.cells(row) for _, row in islice(rows, 3)]
    has_unit = any(
        _UNIT.fullmatch(cell) and all(len(row) > index and NUMBER.fullmatch(row[index]) for row in below)
        for index, cell in enumerate(texts(cells))
    )
    return (offset, first) if has_unit and below else None


def closing_lines(rules: Grammar, chunk: bytes, starts_with_number: bool) -> list[tuple[str, int, bytes]]:
    """The rows at the end of a file's last chunk that say they are totals or notes: kind, offset and text."""
    found: list[tuple[str, int, bytes]] = []
    stop, has_total = len(chunk), False
    while (start := last_line_end(chunk, stop)) and not rules.in_quotes(chunk, start):
        row = chunk[start:stop]
        cells = texts(rules.cells(row))
        if sum(map(bool, cells)) > 1:
            index = next(index for index, cell in enumerate(cells) if cell)
            if _MARKED_NOTE.match(row) or row.startswith(b"# "):
                if starts_with_number:  # among words, one that fills a row can be a value
                    found.append((skipped.NOTE, start, row))
            elif _is_summary(rules, cells, index, chunk, start):
                found.append((skipped.TOTALS, start, row))
                has_total = has_total or bool(_TOTAL.fullmatch(cells[index]))
            else:
                break
        elif len(chunk) - start > _NEIGHBOURS_BYTES // 2:
            break
        stop = start - 1
    # With no total beside it, Average can be a grade.
    return [line for line in found if has_total or line[0] == skipped.NOTE]


def _is_summary(rules: Grammar, cells: list[str], index: int, chunk: bytes, start: int) -> bool:
    label, rest = cells[index], [cell for cell in cells[index + 1 :] if cell.lower() not in _BESIDE_TOTALS]
    if not (_TOTAL.fullmatch(label) or _STATISTIC.fullmatch(label)) or not any(map(_is_figure, rest)):
        return False
    near = (row for offset, row in rules.rows(chunk[:start]) if offset >= start - _NEIGHBOURS_BYTES)
    above = [each[index] for each in (texts(rules.cells(row)) for row in near) if len(each) > max(index, 1)]
    if label in above:  # an ordinary value of that column
        return False
    # With words beside it, Total can be a name. It cannot in a column of numbers.
    return all(map(_is_figure, rest)) or (any(above) and all(map(_is_figure, filter(None, above))))


def _is_figure(cell: str) -> bool:
    is_short = len(cell) <= _LONGEST_FIGURE and not cell.isalpha()  # true and false are no figures here
    return is_short and any(written_number(cell, mark) is not None for mark in ".,")

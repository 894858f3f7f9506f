"""The row of totals that closes a spreadsheet's table, and is not an observation."""

import math
import re

from lrspark.sources.decimals import read_number
from lrspark.sources.header import is_filler
from lrspark.sources.quoting import grammar
from lrspark.sources.text import BadRow, last_line_end, shown

_LABEL = re.compile(
    r"((grand |sub-?)?totals?|total g[eé]n[eé]ral|totale|totaal|sum|summe|summa|somme|suma"
    r"|gesamt(summe|ergebnis)?|razem|итого|всего|合计|总计|合計|総計|합계)\s*:?",
    re.IGNORECASE,
)
_ROWS_FOR_UNLABELLED = 4


def without_totals(chunk: bytes, separator: bytes, mark: str, is_whole: bool) -> bytes:
    """The last chunk of a file, less its last row if that holds totals. `is_whole`: it is the only chunk."""
    rules = grammar(separator)
    start, row = _last_row(chunk, separator)
    cells = [cell.decode(errors="replace").strip() for cell in rules.cells(row)]
    if cells[0] and not any(map(_LABEL.fullmatch, cells)):
        return chunk
    numbers = {index: read_number(cell, mark) for index, cell in enumerate(cells) if cell}
    words = [index for index, number in numbers.items() if number is None]
    is_labelled = len(words) == 1 and bool(_LABEL.fullmatch(cells[words[0]]))
    may_be_unlabelled = is_whole and not words and not cells[0]
    totals = {index: number for index, number in numbers.items() if number}
    if not (start and totals and (is_labelled or may_be_unlabelled)):
        return chunk
    above = [rules.cells(row) for _, row in rules.rows(chunk[:start])]
    if is_labelled and cells[words[0]] in _column(above, words[0]):
        return chunk  # an ordinary value of that column
    adds_up = (_is_total(total, _column(above, index), mark, is_whole) for index, total in totals.items())
    if not is_labelled:
        return chunk[:start] if len(above) >= _ROWS_FOR_UNLABELLED and all(adds_up) else chunk
    if any(adds_up):
        return chunk[:start]
    raise BadRow(
        f"looks like a row of totals: {shown(row)}. Remove it or, if it is data, move it up from the end.",
        start,
    )


def _last_row(chunk: bytes, separator: bytes) -> tuple[int, bytes]:
    stop = len(chunk)
    while stop > 0:
        start = last_line_end(chunk, stop)
        if not is_filler(chunk[start:stop], separator):
            return (0, b"") if grammar(separator).in_quotes(chunk, start) else (start, chunk[start:stop])
        stop = start - 1
    return 0, b""


def _column(rows: list[list[bytes]], index: int) -> list[str]:
    return [row[index].decode(errors="replace").strip() for row in rows if index < len(row)]


def _is_total(total: float, cells: list[str], mark: str, is_whole: bool) -> bool:
    values = [value for cell in cells if (value := read_number(cell, mark))]
    if len(values) < 2:
        return False
    if is_whole:  # cells are often rounded for display
        return math.isclose(total, sum(values), rel_tol=1e-3) and total not in values
    return abs(total) >= sum(map(abs, values)) * (1 - 1e-3)

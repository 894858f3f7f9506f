"""The row of totals that closes a spreadsheet's table, and is not an observation."""

import math
import re
from collections.abc import Callable, Sequence

from lrcore.columns.cells import MISSING_TOKENS
from lrcore.columns.numbers import written_number
from lrspark.sources.header import is_filler
from lrspark.sources.quoting import grammar
from lrspark.sources.skipped import shown
from lrspark.sources.text import BadRow, last_line_end

_LABEL = re.compile(
    r"((grand |sub-?)?totals?|total g[eé]n[eé]ral|totale|totaal|sum|summe|summa|somme|suma"
    r"|gesamt(summe|ergebnis)?|razem|итого|всего|合计|总计|合計|総計|합계)\s*:?",
    re.IGNORECASE,
)
_ROWS_FOR_UNLABELLED = 4
_NEIGHBOURS = 200
_LONGEST_FIGURE = 60


def without_totals(
    chunk: bytes, separator: bytes, mark: str, earlier_sums: Callable[[list[int]], Sequence[float]]
) -> bytes:
    """The last chunk of a file, less its last row if that holds totals.

    `earlier_sums` adds up some columns over the chunks before this one, which means reading them again.
    """
    rules = grammar(separator)
    start, row = _last_row(chunk, separator)
    cells = [cell.decode(errors="replace").strip() for cell in rules.cells(row)]
    label = next((index for index, cell in enumerate(cells) if _LABEL.fullmatch(cell)), None)
    if not start or (label is None and cells[0]):
        return chunk
    numbers = {index: _number(cell, mark) for index, cell in enumerate(cells) if cell}
    words = [index for index, number in numbers.items() if number is None and index != label]
    has_words = any(cells[index].lower() not in MISSING_TOKENS for index in words)
    totals = {index: number for index, number in numbers.items() if number}
    if not totals or (label is None and has_words):
        return chunk
    above = [rules.cells(row) for _, row in rules.rows(chunk[:start])]
    if label is None and not _stands_out(totals, above, mark):
        return chunk
    if label is not None and cells[label] in _column(above, label):
        return chunk  # an ordinary value of that column
    adds_up = (
        _is_total(total, _numbers(above, index, mark), earlier)
        for (index, total), earlier in zip(totals.items(), earlier_sums(list(totals)), strict=True)
    )
    if all(adds_up) if label is None or has_words else any(adds_up):
        return chunk[:start]
    if label is None or has_words:
        return chunk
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


def _number(cell: str, mark: str) -> float | None:
    is_figure = len(cell) <= _LONGEST_FIGURE and not cell.isalpha()  # true and false are no figures here
    return written_number(cell, mark) if is_figure else None


def _numbers(rows: list[list[bytes]], index: int, mark: str) -> list[float]:
    return [value for cell in _column(rows, index) if (value := _number(cell, mark))]


def _stands_out(totals: dict[int, float], above: list[list[bytes]], mark: str) -> bool:
    """Whether a row with no label is worth checking: in a long file, most totals exceed their neighbours."""
    if len(above) <= _NEIGHBOURS:
        return len(above) >= _ROWS_FOR_UNLABELLED
    larger = [
        abs(total) > max(map(abs, _numbers(above[-_NEIGHBOURS:], index, mark)), default=0)
        for index, total in totals.items()
    ]
    return 2 * sum(larger) >= len(larger)


def _is_total(total: float, values: list[float], earlier: float) -> bool:
    is_sum_of_several = bool(earlier) or (len(values) >= 2 and total not in values)
    # Cells are often rounded for display.
    return is_sum_of_several and math.isclose(total, earlier + sum(values), rel_tol=1e-3)

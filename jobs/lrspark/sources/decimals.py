"""Whether the numbers in a CSV file have a decimal point or a decimal comma."""

import re
from collections.abc import Iterable, Sequence

from lrcore.errors import DataError

_FIGURE = re.compile(r"[-+−(]?\s*[$€£¥]?\s*[-+−]?([\d.,'’ \xa0\u202f]*\d)(?:[eE][-+]?\d+)?\s*[$€£¥%)-]?")
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}'’ \xa0\u202f]\d{{3}})+"
_READS_WITH = {
    mark: re.compile(rf"(?:\d*|{_GROUPED.format(other)})(?:[{mark}]\d+)?")
    for mark, other in {".": ",", ",": "."}.items()
}
_CELLS_PER_COLUMN = 50
_ENOUGH_VOTES = 200
_LONGEST_FIGURE = 60


def decimal_mark(columns: Iterable[Sequence[str]], separator: bytes, where: str) -> str | None:
    """The mark that the numeric columns prove, or None if no number has one."""
    votes = {".": 0, ",": 0}
    doubtful: dict[str, str] = {}
    for column in columns:
        cells = [cell.strip()[:_LONGEST_FIGURE] for cell in column if "." in cell or "," in cell]
        figures = [found[1] for found in map(_FIGURE.fullmatch, cells) if found]
        if 2 * len(figures) < len(cells):
            continue
        proofs = 0
        for figure in figures:
            marks = [mark for mark, pattern in _READS_WITH.items() if pattern.fullmatch(figure)]
            if len(marks) == 1:
                votes[marks[0]] += 1
                proofs += 1
            elif marks:
                doubtful.setdefault("," if "," in figure else ".", figure)
            if proofs == _CELLS_PER_COLUMN:
                break
        if max(votes.values()) >= _ENOUGH_VOTES:
            break
    if any(votes.values()):
        # Beside commas, a quoted "1,2" is more often a list than a number.
        return "." if votes["."] >= (1 if separator == b"," else votes[","]) else ","
    # Beside commas, "1,234" has thousands. A plain 1.234 is in doubt only beside semicolons.
    example = doubtful.get(",") or (doubtful.get(".") if separator == b";" else None)
    if example and separator != b",":
        raise DataError(
            f"{where}: {example!r} could have decimals or thousands, and no number near it tells which. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )
    return "." if doubtful else None

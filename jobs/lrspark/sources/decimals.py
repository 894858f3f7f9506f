"""Whether the numbers in a CSV file have a decimal point or a decimal comma."""

import re
from collections.abc import Iterable

from lrcore.errors import DataError

_FIGURE = re.compile(r"[-+−(]?\s*[$€£¥]?\s*[-+−]?([\d.,'’ \xa0\u202f]*\d)(?:[eE][-+]?\d+)?\s*[$€£¥%)]?")
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}'’ \xa0\u202f]\d{{3}})+"
_READS_WITH = {
    mark: re.compile(rf"(?:\d*|{_GROUPED.format(other)})(?:[{mark}]\d+)?") for mark, other in (".,", ",.")
}


def decimal_mark(columns: Iterable[Iterable[str]], separator: bytes, where: str) -> str | None:
    """The mark that the numeric columns prove, or None if no number has one."""
    votes = {".": 0, ",": 0}
    doubtful: dict[str, str] = {}
    for column in columns:
        cells = [cell.strip() for cell in column if cell]
        figures = [found[1] for found in map(_FIGURE.fullmatch, cells) if found]
        if 2 * len(figures) < sum(any(map(str.isdigit, cell)) for cell in cells):
            continue
        for figure in figures:
            marks = [mark for mark, pattern in _READS_WITH.items() if pattern.fullmatch(figure)]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and (mark := "," if "," in figure else "." if "." in figure else ""):
                doubtful.setdefault(mark, figure)
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # Where commas separate cells, 1,234 has thousands. A plain 1.234 is in doubt only beside semicolons.
    example = doubtful.get(",") or (doubtful.get(".") if separator == b";" else None)
    if example and separator != b",":
        raise DataError(
            f"{where}: {example!r} could have decimals or thousands, and no other number tells. "
            "Give --decimal , or --decimal . to name the decimal mark."
        )
    return "." if doubtful else None

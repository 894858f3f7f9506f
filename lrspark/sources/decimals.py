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


def may_hold_decimal_commas(data: bytes, separator: bytes) -> bool:
    return b"," in data and (separator != b"," or b'"' in data)


def _evidence(columns: Iterable[Sequence[str]], separator: bytes) -> tuple[str | None, dict[str, str]]:
    """The mark that the numeric columns prove, and for each mark a figure that reads both ways."""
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
    if not any(votes.values()):
        return None, doubtful
    # Beside commas, a quoted "1,2" is more often a list than a number.
    return "." if votes["."] >= (1 if separator == b"," else votes[","]) else ",", doubtful


def decimal_mark(
    columns: Iterable[Sequence[str]],
    separator: bytes,
    where: str,
    trained: str | None = None,
    neighbours: Iterable[Sequence[str]] = (),
) -> str | None:
    """None if no number has a mark. A doubt goes to that of training, unless the file speaks against it."""
    proved, doubtful = _evidence(columns, separator)
    if proved or not doubtful:
        return proved
    if trained:
        # Outside semicolons, 1.234 is too common as a plain number to be taken for thousands unasked.
        is_likely = trained == "." or "," in doubtful or separator == b";"
        shown = _evidence(neighbours, separator)[0]
        if shown == trained or (is_likely and shown is None):
            return trained
        example = doubtful.get(",") or doubtful["."]
    elif separator == b";" or ("," in doubtful and separator != b","):
        example = doubtful.get(",") or doubtful["."]
    else:
        return "."  # beside commas, "1,234" has thousands
    cause = f"the model was trained with the mark {trained!r}" if trained else "no number near it tells which"
    raise DataError(
        f"{where}: {example!r} could have decimals or thousands, and {cause}. "
        "Name the decimal mark with --decimal . or --decimal ,"
    )

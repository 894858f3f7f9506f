"""Plain-text tables."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from lrspark.console import printable

MOST_ROWS = 15


class Figure(str):
    """A number that is already written out."""


def shown(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.5g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return printable(str(value)).replace("\n", "\\n")


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and not isinstance(value, Figure)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], total: int = 0) -> str:
    """Text is set left and numbers right. `total` is how many rows there would be if all were shown."""
    rows = list(rows)
    lines = [list(map(shown, line)) for line in (header, *rows)]
    is_left = [any(_is_text(row[place]) for row in rows) for place in range(len(header))]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    laid_out = [title]
    for line in lines:
        pads = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            cell + pad if left else pad + cell for cell, pad, left in zip(line, pads, is_left, strict=True)
        ]
        laid_out.append(("  " + "  ".join(cells)).rstrip())
    if total > len(rows):
        laid_out.append(f"  ... and {total - len(rows):,} more (--json has all)")
    return "\n".join(laid_out)

"""Python's values that mean something beyond doubt, read without Arrow. Any other gives None.

`lrcore.columns` decides what every cell means, and these readers must agree with it.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone
from functools import partial
from math import isnan, nan
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from lrcore.columns.booleans import TRUTHS
from lrcore.columns.cells import MISSING_TOKENS
from lrcore.columns.column import BOOLEAN, CATEGORICAL, DATETIME, NUMERIC, Column
from lrcore.columns.date_patterns import DatePattern, compiled
from lrcore.columns.dates import ISO
from lrcore.columns.levels import MISSING, spelt, spelt_float
from lrcore.columns.numbers import is_plain_number
from lrcore.columns.zones import NO_ZONE, to_instants

Reader = Callable[[Any], Any]

_FLOATS, _INTEGERS, _BOOLEANS = {float, np.float64}, {int, np.int64, np.int32}, {bool, np.bool_}
_LARGEST = 2**63 - 1
_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND, _MINUTE = timedelta(microseconds=1), timedelta(minutes=1)
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_ISO_TIME = re.compile(
    rf"\d{{4}}-\d\d-\d\d([T ]{_CLOCK}(:[0-5]\d(\.\d{{1,6}})?)?(Z|[-+]{_CLOCK})?)?", re.ASCII
)


def _number(cell: Any) -> float | None:
    kind = type(cell)
    if kind in _FLOATS or kind in _BOOLEANS or (kind in _INTEGERS and -_LARGEST <= cell <= _LARGEST):
        return float(cell)
    if kind is str:
        return float(cell) if is_plain_number(cell) else nan if cell.lower() in MISSING_TOKENS else None
    return nan if cell is None else None


def _boolean(cell: Any) -> float | None:
    return float(TRUTHS[cell.lower()]) if type(cell) is str and cell.lower() in TRUTHS else _number(cell)


def _level(cell: Any) -> str | None:
    kind = type(cell)
    if kind is str:
        return spelt(cell) if cell.isascii() or cell.isprintable() else None  # half a character is an error
    if kind in _BOOLEANS or (kind in _INTEGERS and -_LARGEST <= cell <= _LARGEST):
        return str(cell).lower()
    if kind in _FLOATS:
        return spelt_float(cell)
    return MISSING if cell is None else None


def _as_datetime(cell: Any) -> datetime | None:
    kind = type(cell)
    if kind is str and _ISO_TIME.fullmatch(cell):
        try:
            return datetime.fromisoformat(cell)
        except ValueError:
            return None
    if kind is date:
        return datetime(cell.year, cell.month, cell.day)
    if isinstance(cell, datetime) and getattr(cell, "nanosecond", None) == 0:  # pandas' Timestamp
        return cell.to_pydatetime() if date.min.year <= cell.year <= date.max.year else None  # type: ignore[attr-defined]
    return cell if kind is datetime else None


def _in_pattern(pattern: DatePattern, column: Column, cell: Any) -> float | None:
    """The pattern of training is tried first."""
    if type(cell) in _INTEGERS and -_LARGEST <= cell <= _LARGEST:
        cell = str(cell)
    is_bare_text = type(cell) is str and cell.isascii() and cell == cell.strip()
    if is_bare_text and not isnan(value := pattern.read_one(cell, column.zone)):
        return value
    return _milliseconds(column, cell)


def _in_rare_pattern(column: Column, cell: Any) -> float | None:
    return None if type(cell) is str else _milliseconds(column, cell)


def _milliseconds(column: Column, cell: Any) -> float | None:
    kind = type(cell)
    if cell is None or (kind is float and cell != cell) or (kind is str and cell.lower() in MISSING_TOKENS):
        return nan
    if (time := _as_datetime(cell)) is None:
        return None
    if (zone := time.tzinfo) is None:
        clock = (time - _EPOCH) // _MICROSECOND / 1e3
        return clock if column.zone in (None, NO_ZONE) else to_instants(np.array([clock]), column.zone).item()
    if (type(zone) is timezone and not zone.utcoffset(None) % _MINUTE) or (
        type(zone) is ZoneInfo and zone.key
    ):
        return (time - _UTC_EPOCH) // _MICROSECOND / 1e3
    return None


def reader(column: Column) -> Reader | None:
    """None for the kinds of which no cell is plain, such as vectors."""
    if column.kind != DATETIME:
        return {NUMERIC: _number, BOOLEAN: _boolean, CATEGORICAL: _level}.get(column.kind)
    if column.date_format in (None, ISO):
        return partial(_milliseconds, column)
    pattern = compiled(column.date_format)
    return partial(_in_pattern, pattern, column) if pattern else partial(_in_rare_pattern, column)

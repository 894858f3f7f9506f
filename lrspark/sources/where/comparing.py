"""A column against a literal or another column, as in Spark: null where a side is null, and NaN above all."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from math import floor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.booleans import TRUTHS
from lrcore.columns.cells import Cells, blank_missing, is_number, is_text
from lrcore.columns.column import BOOLEAN, DATETIME, NUMERIC, TEXT, Column
from lrcore.columns.date_forms import has_date_shape
from lrcore.columns.dates import to_milliseconds
from lrcore.columns.numbers import to_booleans, to_numbers
from lrcore.errors import BadValue, DataError

Literal = bool | int | float | Decimal | str | date | None  # a datetime with no zone is in UTC
OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
MIRRORED = {"=": "=", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
NOUNS = {NUMERIC: "a number", DATETIME: "a date", BOOLEAN: "true or false", TEXT: "text"}

_KERNELS = {
    "=": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal",
}  # fmt: skip
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_DAY = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)((?:[T ].*)?)", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}


class Quoted(str):
    """A string that a user typed. Beside text of unknown type, it may stand for a date or a number."""


def number_in(text: str) -> int | Decimal | None:
    if not NUMBER.fullmatch(text := text.strip()):
        return None
    return int(text) if text.lstrip("+-").isdigit() else Decimal(text)


def time_in(text: str) -> datetime | None:
    if not (parts := _DAY.fullmatch(text.strip())):
        return None
    clock = re.sub(r" ?(UTC|GMT)$", "Z", parts[4])
    try:
        return datetime.fromisoformat(f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}{clock}")
    except ValueError:
        return None


def kind_of_type(kind: pa.DataType) -> str | None:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return DATETIME
    return TEXT if is_text(kind) else NUMERIC if is_number(kind) else BOOLEAN if kind == pa.bool_() else None


def kind_of_literal(value: Literal) -> str:
    if isinstance(value, bool | str):
        return BOOLEAN if isinstance(value, bool) else TEXT
    return DATETIME if isinstance(value, date) else NUMERIC


def _is_date_out_of_order(text: str) -> bool:
    """Only dates that run from the year down, in digits, sort as text does."""
    return bool(has_date_shape(text)) and not re.match(r"\d{4}[-/.]?\d", text)


def meant(cells: Cells, op: str, value: Literal) -> Literal:
    """What a literal stands for beside this column. Beside text, it says how that text is to be read."""
    own, found = kind_of_type(cells.array.type), value
    if own == TEXT:
        if isinstance(value, Quoted) and op not in ("=", "!=") and _is_date_out_of_order(value):
            raise DataError(
                f"--where would put {str(value)!r} in alphabetical order beside column {cells.name!r}. "
                "To compare dates, write one as DATE '2027-01-31'."
            )
        if isinstance(value, Quoted) and cells.decimal:
            # Codes such as '007' are equal only as written, but '10' is not to come before '9'.
            found = time_in(value) or (None if op in ("=", "!=") else number_in(value))
        return value if found is None else found
    if isinstance(value, str):
        text = value.strip().lower()
        found = time_in(value) if own == DATETIME else TRUTHS.get(text) if own == BOOLEAN else number_in(text)
        if own == NUMERIC and text.lstrip("+-") in ("nan", "inf", "infinity"):
            found = float(text)
    elif {own, kind_of_literal(value)} == {BOOLEAN, NUMERIC} and value in (0, 1):
        found = bool(value) if own == BOOLEAN else int(value == 1)
    if found is None or kind_of_literal(found) != own:
        shown = repr(value) if isinstance(value, str) else value
        raise DataError(
            f"--where cannot compare column {cells.name!r}, whose type is {cells.array.type}, with {shown}."
            + " Write a date as '2027-01-31'." * (own == DATETIME)
        )
    return found


def _read(cells: Cells, kind: str, seen: Column | None) -> pa.Array:
    """Doubles, null where the cell has no value."""
    try:
        if kind == DATETIME:
            values = to_milliseconds(cells, seen.date_format if seen else None)
        else:
            values = (to_booleans if kind == BOOLEAN else to_numbers)(cells)
    except BadValue as error:
        remedy = "write dates as 2027-01-31" if kind == DATETIME else "use = or IN with quoted text"
        raise DataError(
            f"--where reads column {cells.name!r} as {NOUNS[kind]}, but it holds "
            f"{str(cells.array[error.row].as_py())[:60]!r}. Correct that cell, or {remedy}."
        ) from None
    if pa.types.is_floating(cells.decoded().type):
        return cells.decoded().cast(pa.float64())
    return pa.array(values, from_pandas=True)


def _comparable(cells: Cells, value: Any, seen: Column | None) -> pa.Array:
    array, kind = cells.decoded(), kind_of_literal(value)
    if kind == TEXT:
        return pc.utf8_trim_whitespace(array) if isinstance(value, Quoted) and cells.decimal else array
    if is_text(array.type) and isinstance(value, int) and abs(value) >= 2**53:
        try:
            return blank_missing(array).cast(pa.int64())  # neighbouring ids would be one double
        except pa.ArrowInvalid:
            pass
    if is_text(array.type) or isinstance(value, float) or pa.types.is_floating(array.type):
        return _read(cells, kind, seen)
    return array


def nearest_of(kind: pa.DataType, value: Any) -> tuple[Any, int]:
    """A value of this type with no other between it and the literal, and the literal's side of it."""
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        micros = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
        tick = 86_400 * 10**9 if pa.types.is_date32(kind) else _NANOSECONDS[getattr(kind, "unit", "ms")]
        value = Fraction(1000 * micros, tick)
    if pa.types.is_floating(kind):
        return float(value), 0
    if is_text(kind) or pa.types.is_boolean(kind):
        return value, 0
    if pa.types.is_decimal(kind):
        exact, most = Fraction(value) * Fraction(10) ** kind.scale, 10**kind.precision - 1
        whole = max(-most, min(most, floor(exact)))
        return Decimal(f"{whole}e{-kind.scale}"), (exact > whole) - (exact < whole)
    limits = np.iinfo(f"{'u' * pa.types.is_unsigned_integer(kind)}int{kind.bit_width}")
    whole = max(int(limits.min), min(int(limits.max), floor(value)))
    return whole, (value > whole) - (value < whole)


def _ordered(left: pa.Array, op: str, right: Any) -> pa.Array:
    result = pc.call_function(_KERNELS[op], [left, right])
    if not pa.types.is_floating(left.type):
        return result
    odd = pc.is_nan(left), pc.is_nan(right)
    return pc.if_else(pc.or_(*odd), pc.call_function(_KERNELS[op], list(odd)), result)


def _is_blank(cells: Cells) -> bool:
    return pa.types.is_null(cells.array.type)


def with_literal(cells: Cells, op: str, value: Literal, seen: Column | None = None) -> pa.Array:
    """`seen` is what the first rows showed text of unknown type to hold."""
    if value is None or _is_blank(cells):
        return pa.nulls(len(cells.array), pa.bool_())
    value = meant(cells, op, value)
    array = _comparable(cells, value, seen)
    nearest, side = nearest_of(array.type, value)
    if side and op in ("=", "!="):
        return _ordered(array, OPPOSITES[op], array)
    if side:
        op = ("<=" if side > 0 else "<") if "<" in op else (">" if side > 0 else ">=")
    return _ordered(array, op, pa.scalar(nearest, array.type))


def is_among(cells: Cells, values: Sequence[Literal], seen: Column | None = None) -> pa.Array:
    if _is_blank(cells):
        return pa.nulls(len(cells.array), pa.bool_())
    by_type: dict[type, list[Any]] = {}
    for value in (meant(cells, "=", value) for value in values if value is not None):
        by_type.setdefault(type(value), []).append(value)
    found = pa.repeat(pa.scalar(None if None in values else False, pa.bool_()), len(cells.array))
    for alike in by_type.values():
        array = _comparable(cells, max(alike, key=abs) if isinstance(alike[0], int) else alike[0], seen)
        wanted = [nearest for nearest, side in (nearest_of(array.type, value) for value in alike) if not side]
        if pa.types.is_floating(array.type) and 0 in wanted:
            wanted += [0.0, -0.0]  # which hash apart
        among = pc.is_in(array, pa.array(wanted, array.type))
        found = pc.or_kleene(found, pc.if_else(array.is_valid(), among, pa.scalar(None, pa.bool_())))
    return found


def shared_kind(left: Cells, right: Cells, seen: Sequence[Column | None]) -> str:
    """How two columns are compared. Text is read as what the other side holds."""
    kinds = {
        column.kind if column else kind_of_type(cells.array.type)
        for cells, column in zip((left, right), seen, strict=True)
    }
    kind, *others = kinds - {TEXT} or {TEXT}
    if kind is None or others:
        raise DataError(
            f"--where cannot compare column {left.name!r} with column {right.name!r}: they hold different "
            "kinds of value, or values that have no order."
        )
    return kind


def with_column(left: Cells, op: str, right: Cells, seen: Sequence[Column | None]) -> pa.Array:
    if _is_blank(left) or _is_blank(right):
        return pa.nulls(len(left.array), pa.bool_())
    kind, arrays = shared_kind(left, right, seen), [left.decoded(), right.decoded()]
    if kind == TEXT:
        arrays = [array.cast(pa.large_string()) for array in arrays]
    elif kind == DATETIME or any(is_text(each.type) or pa.types.is_floating(each.type) for each in arrays):
        arrays = [_read(cells, kind, column) for cells, column in zip((left, right), seen, strict=True)]
    elif kind == NUMERIC and arrays[0].type != arrays[1].type:
        arrays = [array.cast(pa.decimal256(76, 38)) for array in arrays]  # holds every integer and decimal
    return _ordered(arrays[0], op, arrays[1])

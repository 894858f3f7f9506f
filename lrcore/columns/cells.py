"""One column of one block, as every parser receives it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.zones import SESSION_ZONE
from lrcore.dataset import UNTYPED
from lrcore.errors import BadValue, DataError

# What programs write for "no value". Among levels, these are levels like any other.
NULL_TOKENS = frozenset({"", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"})
# In place of a number or a date, so is what people write, and a spreadsheet's formula that failed.
MISSING_TOKENS = (
    NULL_TOKENS
    | {"unknown", "missing", "n.a.", "not available", "not applicable", "--", ".."}
    | {"#div/0!", "#value!", "#num!", "#null!", "#ref!"}
)


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT_IDS


_TEXT_IDS = {
    getattr(pa, name)().id for name in ("string", "large_string", "string_view") if hasattr(pa, name)
}


_DOUBLE_ID, _STRING_ID = pa.float64().id, pa.string().id


_LONG_CAST, _TRIED_CELLS = 1024, 16
_TO_DOUBLES = pc.CastOptions.unsafe(pa.float64())  # made once, since that costs as much as a short cast


def is_double(kind: pa.DataType) -> bool:
    return kind.id == _DOUBLE_ID


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_bytes(kind: pa.DataType) -> bool:
    """Impala, Hive and older writers store strings so."""
    return kind.id in _BYTES_IDS


_BYTES_IDS = {
    getattr(pa, name)().id for name in ("binary", "large_binary", "binary_view") if hasattr(pa, name)
}


def _decimal_mark(field: pa.Field) -> str | None:
    return (field.metadata or {}).get(UNTYPED, b"").decode() or None


@dataclass(frozen=True)
class Cells:
    name: str
    array: pa.Array
    decimal: str | None = None  # the decimal mark of a column cut from a text file
    session_zone: str | None = None  # of Spark's timestamps
    period: str | None = None  # the frequency of pandas' periods, which are numbered from 1970

    @classmethod
    def of(cls, table: pa.Table, name: str) -> "Cells":
        column = table.column(name)
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if is_double(array.type):
            return cls(name, array)
        if array.type.id == _STRING_ID:
            return cls(name, array, _decimal_mark(table.field(name)))
        if isinstance(array, pa.ExtensionArray):
            if array.type.extension_name == "pandas.period":
                return cls(name, array.storage, period=array.type.freq)
            array = array.storage
        if pa.types.is_timestamp(array.type):
            zone = (table.field(name).metadata or {}).get(SESSION_ZONE)
            return cls(name, array, session_zone=zone.decode() if zone else None)
        if is_bytes(getattr(array, "dictionary", array).type):
            with suppress(pa.ArrowInvalid):
                array = cls(name, array).decoded().cast(pa.large_string())
        if not (is_text(array.type) or pa.types.is_dictionary(array.type)):
            return cls(name, array)
        if is_text(array.type) and array.type.id not in (pa.string().id, pa.large_string().id):
            array = array.cast(pa.large_string())
        return cls(name, array, _decimal_mark(table.field(name)))

    def decoded(self) -> pa.Array:
        array = self.array
        if not pa.types.is_dictionary(array.type):
            return array
        values = array.dictionary
        return (values.cast(pa.large_string()) if is_text(values.type) else values).take(array.indices)

    def texts(self) -> pa.Array:
        return as_text(self.decoded(), self.name)

    def refuse(self, row: int, complaint: str) -> BadValue:
        value = str(self.array[row].as_py())
        shown = value if len(value) <= 60 else value[:60] + "..."
        return BadValue(f"Column {self.name!r} holds {shown!r}, {complaint}", row)


def as_text(array: pa.Array, name: str) -> pa.Array:
    try:
        return array.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        held = "bytes that are not UTF-8" if is_bytes(array.type) else str(array.type)
        raise DataError(
            f"Column {name!r} should hold text, but holds {held}. Convert or exclude it."
        ) from None


@cache
def _missing_tokens(kind: pa.DataType) -> pa.Array:
    return pa.array(sorted(MISSING_TOKENS), kind)


def blank_missing(texts: pa.Array) -> pa.Array:
    """Trimmed, with null for each token that means "no value"."""
    trimmed = pc.utf8_trim_whitespace(texts)
    missing = pc.is_in(pc.ascii_lower(trimmed), _missing_tokens(trimmed.type))
    if not pc.any(missing).as_py():
        return trimmed
    return pc.if_else(missing, pa.scalar(None, trimmed.type), trimmed)


def try_first_cells(array: pa.Array, kind: pa.DataType) -> None:
    """Before a long cast. Arrow reports a failure only after trying every cell, slowly."""
    if len(array) > _LONG_CAST:
        array[:_TRIED_CELLS].cast(kind, safe=False)


def floats(array: pa.Array) -> np.ndarray:
    """Float64 with NaN for null. A read-only view of the Arrow memory where that is possible."""
    if not is_double(array.type):
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
            return array.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
        try_first_cells(array, pa.float64())
        array = pc.call_function("cast", [array], _TO_DOUBLES)
    return (array.fill_null(np.nan) if array.null_count else array).to_numpy()

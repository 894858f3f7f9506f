"""One column of one block, as every parser receives it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.errors import BadValue
from lrcore.seam import UNTYPED

# What people and spreadsheets write for "no value". Among levels, these are levels like any other.
MISSING_TOKENS = frozenset(
    {"", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"}
)


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT_IDS


_TEXT_IDS = {
    getattr(pa, name)().id for name in ("string", "large_string", "string_view") if hasattr(pa, name)
}


_DOUBLE_ID = pa.float64().id


def is_double(kind: pa.DataType) -> bool:
    return kind.id == _DOUBLE_ID


@dataclass(frozen=True)
class Cells:
    name: str
    array: pa.Array
    decimal: str | None = None  # the decimal mark of a column cut from a text file

    @classmethod
    def of(cls, table: pa.Table, name: str) -> "Cells":
        column = table.column(name)
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if is_double(array.type):
            return cls(name, array)
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        if not (is_text(array.type) or pa.types.is_dictionary(array.type)):
            return cls(name, array)
        if is_text(array.type) and array.type.id not in (pa.string().id, pa.large_string().id):
            array = array.cast(pa.large_string())
        mark = (table.field(name).metadata or {}).get(UNTYPED)
        return cls(name, array, mark.decode() if mark else None)

    def decoded(self) -> pa.Array:
        array = self.array
        if not pa.types.is_dictionary(array.type):
            return array
        values = array.dictionary
        return (values.cast(pa.large_string()) if is_text(values.type) else values).take(array.indices)

    def texts(self) -> pa.Array:
        return self.decoded().cast(pa.large_string())

    def refuse(self, row: int, complaint: str) -> BadValue:
        value = str(self.array[row].as_py())
        shown = value if len(value) <= 60 else value[:60] + "..."
        return BadValue(f"Column {self.name!r} holds {shown!r}, {complaint}", row)


def blank_missing(texts: pa.Array) -> pa.Array:
    """Trimmed, with null for each token that means "no value"."""
    trimmed = pc.utf8_trim_whitespace(texts)
    missing = pc.is_in(pc.ascii_lower(trimmed), pa.array(sorted(MISSING_TOKENS), trimmed.type))
    return pc.if_else(missing, pa.scalar(None, trimmed.type), trimmed)


def floats(array: pa.Array) -> np.ndarray:
    """Float64 with NaN for null. A read-only view of the Arrow memory where that is possible."""
    if not is_double(array.type):
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
            return array.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
        array = array.cast(pa.float64(), safe=False)
    return (array.fill_null(np.nan) if array.null_count else array).to_numpy()

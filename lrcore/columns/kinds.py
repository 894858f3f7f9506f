"""What a column's type says about its kind."""

from datetime import timedelta

import pyarrow as pa

from lrcore.columns.cells import is_bytes, is_number, is_text
from lrcore.columns.column import BOOLEAN, DATETIME, NUMERIC, Column
from lrcore.columns.dates import is_clock_time
from lrcore.columns.zones import NO_ZONE, SESSION_ZONE, fixed_offset

# Verdicts on columns that are not fitted as they stand.
EMPTY, IDENTIFIER, UNSUPPORTED = "empty", "identifier", "unsupported"
SERIAL, CODE = "serial", "code"  # whole numbers named as an id, which nearly all differ, or repeat


def _is_vector(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return {field.name for field in kind} == {"type", "size", "indices", "values"}
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and is_number(kind.value_type)


def kind_of_type(kind: pa.DataType) -> str | None:
    """None when only the values can tell."""
    kind = getattr(kind, "storage_type", kind)
    if is_text(kind) or is_bytes(kind) or _is_vector(kind) or pa.types.is_null(kind):
        return None
    if is_number(kind):
        return NUMERIC
    if pa.types.is_boolean(kind):
        return BOOLEAN
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return DATETIME
    return None if pa.types.is_dictionary(kind) else UNSUPPORTED


def column_of_type(field: pa.Field, date_format: str | None) -> Column | None:
    """None when only the values can tell, as with numbers that may be dates in the pattern given."""
    kind = kind_of_type(field.type)
    if kind is None or (kind == NUMERIC and date_format):
        return None
    if is_clock_time(field.type):
        return Column(field.name, kind, zone=NO_ZONE)
    zone = (field.metadata or {}).get(SESSION_ZONE, b"UTC").decode() if kind == DATETIME else "UTC"
    return Column(field.name, kind, zone=None if fixed_offset(zone) == timedelta(0) else zone)

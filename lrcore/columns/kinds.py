"""Inferring a column's kind from its type and its first rows."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.booleans import TRUTHS, are_booleans
from lrcore.columns.cells import Cells, blank_missing, floats, is_bytes, is_number, is_text
from lrcore.columns.column import BOOLEAN, CATEGORICAL, DATETIME, NUMERIC, SPARSE, TEXT, VECTOR, Column
from lrcore.columns.date_forms import date_evidence, decide_pattern, decide_zone
from lrcore.columns.dates import is_clock_time
from lrcore.columns.numbers import read_numbers
from lrcore.columns.zones import NO_ZONE, SESSION_ZONE, fixed_offset

# Verdicts on columns that cannot be used.
EMPTY, IDENTIFIER, UNSUPPORTED = "empty", "identifier", "unsupported"

FEWEST_IDENTIFIERS = 20  # fewer distinct values than this prove nothing
_WIDEST_DENSE_VECTOR = 4096
_NAMED_ROWS = 500  # enough to tell names from numbers, and cheap to try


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
    return CATEGORICAL if pa.types.is_dictionary(kind) else UNSUPPORTED


def column_of_type(field: pa.Field, date_format: str | None) -> Column | None:
    """None when only the values can tell, as with numbers that may be dates in the pattern given."""
    kind = kind_of_type(field.type)
    if kind is None or (kind == NUMERIC and date_format):
        return None
    if is_clock_time(field.type):
        return Column(field.name, kind, zone=NO_ZONE)
    zone = (field.metadata or {}).get(SESSION_ZONE, b"UTC").decode() if kind == DATETIME else "UTC"
    return Column(field.name, kind, zone=None if fixed_offset(zone) == timedelta(0) else zone)


def _as_dates(cells: Cells, date_format: str | None) -> Column | None:
    evidence = date_evidence(cells, date_format)
    pattern = decide_pattern(evidence, cells.name, date_format)
    return Column(cells.name, DATETIME, pattern, zone=decide_zone(evidence, pattern)) if pattern else None


def _share(texts: pa.Array, pattern: str) -> float:
    return pc.sum(pc.match_substring_regex(texts, pattern)).as_py() / len(texts)


def _holds_numbers(known: pa.Array, decimal: str) -> bool:
    """True as well for numbers with a few typing errors, which must be reported, not taken as categories."""
    if _share(known[:_NAMED_ROWS], r"^\P{L}*\pN\P{L}*([eE][-+]?\d+)?$") < 0.3 or _share(known, r"^0\d+$") > 0:
        return False
    values, unreadable = read_numbers(known, decimal)
    if len(unreadable) * 2 > len(known):
        return False
    readable = np.unique(values[np.isfinite(values)])
    is_measurement = (readable % 1 != 0).any() and len(unreadable) * 4 <= len(known)
    # A few codes beside a frequent word, as in 1, 2, 3, "4+", are categories.
    return bool(is_measurement or len(unreadable) <= max(2, 0.02 * len(known)))


def _has_fractions(cells: Cells) -> bool:
    """The commonest case, settled at a glance: plain numbers, some of which are not whole."""
    try:
        values = floats(cells.array[:8]) if cells.decimal != "," else np.zeros(0)
        return bool((values[np.isfinite(values)] % 1).any()) and len(floats(cells.array)) > 0
    except pa.ArrowInvalid:
        return False


def are_phrases(texts: pa.Array) -> bool:
    return _share(texts, r"\S\s+\S+\s+\S|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{5}") > 0.5


def _kind_of_text(cells: Cells, date_format: str | None) -> Column:
    if not date_format and _has_fractions(cells):
        return Column(cells.name, NUMERIC)
    known = blank_missing(cells.array).drop_null()
    if not len(known):
        is_blank = not pc.max(pc.utf8_length(pc.utf8_trim_whitespace(cells.array))).as_py()
        return Column(cells.name, EMPTY if is_blank or cells.decimal else CATEGORICAL)
    distinct = known.unique()
    if len(distinct) <= len(TRUTHS) and are_booleans(distinct.to_pylist()):
        return Column(cells.name, BOOLEAN)
    if dates := _as_dates(cells, date_format):
        return dates
    if _holds_numbers(known, cells.decimal or "."):
        return Column(cells.name, NUMERIC)
    is_varied = len(distinct) >= FEWEST_IDENTIFIERS and len(distinct) > 0.3 * len(known)
    if is_varied and are_phrases(distinct):
        return Column(cells.name, TEXT)
    is_unique = len(distinct) >= FEWEST_IDENTIFIERS and len(distinct) == len(known)
    return Column(cells.name, IDENTIFIER if is_unique else CATEGORICAL)


def measurement_in(cells: Cells) -> str | None:
    """One of the values, if they are many different numbers that share a unit, such as "9.8 GB"."""
    if not is_text(cells.array.type):
        return None
    distinct = blank_missing(cells.array[:_NAMED_ROWS]).drop_null().unique()
    units = pc.extract_regex(distinct, r"^[-+]?\d[\d.,]*\s?(?P<unit>[\pL°][\pL/²³]*)$")
    is_measured = len(distinct) >= FEWEST_IDENTIFIERS and not units.null_count
    return distinct[0].as_py() if is_measured and len(units.field("unit").unique()) == 1 else None


def _kind_of_vector(cells: Cells) -> Column:
    from lrcore.columns.vectors import declared_size, is_ragged, to_sparse

    known = Cells(cells.name, cells.array.drop_null())
    if is_ragged(known):
        return Column(cells.name, UNSUPPORTED)
    matrix = to_sparse(known)
    rows, width = matrix.shape
    is_dense = matrix.nnz == rows * width or (width <= _WIDEST_DENSE_VECTOR and matrix.nnz * 4 > rows * width)
    has_fixed_width = declared_size(known) or not pa.types.is_struct(known.array.type) or _all_dense(known)
    if width and has_fixed_width and is_dense:
        return Column(cells.name, VECTOR, width=width)
    return Column(cells.name, SPARSE if pa.types.is_struct(known.array.type) else UNSUPPORTED)


def _all_dense(cells: Cells) -> bool:
    return pc.min(pc.struct_field(cells.array, "type")).as_py() == 1


def infer_column(cells: Cells, date_format: str | None = None) -> Column:
    if column := column_of_type(pa.field(cells.name, cells.array.type), date_format):
        return column
    if is_bytes(cells.array.type):
        return Column(cells.name, UNSUPPORTED)
    if cells.array.null_count == len(cells.array):
        return Column(cells.name, EMPTY)
    if is_number(cells.array.type):
        dates = None if _has_fractions(cells) else _as_dates(cells, date_format)
        return dates or Column(cells.name, NUMERIC)
    return _kind_of_text(cells, date_format) if is_text(cells.array.type) else _kind_of_vector(cells)

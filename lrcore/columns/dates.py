"""Dates and times, as milliseconds since 1970. The machine's own time zone never matters."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.cells import Cells, blank_missing, floats, is_number, is_text, try_first_cells
from lrcore.columns.date_patterns import DAY, compiled
from lrcore.columns.levels import to_levels
from lrcore.columns.zones import NO_ZONE, to_clock, to_instants
from lrcore.errors import DataError

ISO = "iso"
# These cannot be taken for one another, so any model reads them.
PLAIN_DAYS = (
    "%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%b %d, %Y",
    "%b %d %Y", "%Y-%b-%d", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%z", "%Y%m%dT%H%M",
)  # fmt: skip
PLAIN_MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%b-%Y", "%b %Y", "%Y-%b", "%Y %b")
ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
_ISO_SHAPE = rf"^\d{{4}}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?{ZONE}?)?$"
_PER_MILLISECOND = {"s": 1e-3, "ms": 1.0, "us": 1e3, "ns": 1e6}


def _milliseconds(array: pa.Array) -> np.ndarray:
    kind = array.type
    ticks = floats(array.view(pa.int32() if kind.bit_width == 32 else pa.int64()))
    if pa.types.is_date(kind):
        return ticks * DAY if kind.bit_width == 32 else ticks
    return ticks * 1000 if kind.unit == "s" else ticks / _PER_MILLISECOND[kind.unit]


def plain_times(texts: pa.Array) -> pa.Array:
    """Raises ArrowInvalid unless all are ISO times with no zone."""
    try_first_cells(texts, pa.timestamp("us"))
    return texts.cast(pa.timestamp("us"))


def is_clock_time(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz)


def _read_iso(texts: pa.Array, zone: str | None) -> np.ndarray:
    nothing = pa.scalar(None, texts.type)
    # Databases put a space before the zone.
    texts = pc.replace_substring_regex(texts, rf" (?:UTC|GMT|{ZONE})$", r"Z\1")
    texts = pc.replace_substring_regex(texts, r"Z([-+Z])|(\.\d{6})\d+", r"\1\2")
    texts = pc.if_else(pc.match_substring_regex(texts, _ISO_SHAPE), texts, nothing)
    zoned = pc.match_substring_regex(texts, rf"[T ].*{ZONE}$")
    try:
        local = pc.if_else(zoned, nothing, texts).cast(pa.timestamp("us"))
        universal = pc.if_else(zoned, texts, nothing).cast(pa.timestamp("us", "UTC"))
    except pa.ArrowInvalid:
        # Something like the 31st of February. Halving finds it, so that the error can name it.
        if len(texts) == 1:
            return np.array([np.nan])
        halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
        return np.concatenate([_read_iso(half, zone) for half in halves])
    return np.fmax(to_instants(_milliseconds(local), zone), _milliseconds(universal))


def read_dates(texts: pa.Array, pattern: str, zone: str | None = None) -> np.ndarray:
    """NaN where the pattern does not fit."""
    if pattern == ISO:
        return _read_iso(texts, zone)
    if own := compiled(pattern):
        return own.read(texts, zone)
    return _milliseconds(pc.strptime(texts, pattern, "s", error_is_null=True))


def date_texts(cells: Cells) -> pa.Array:
    """Null where missing. Most readers take a date such as 20240301 for a number."""
    array = cells.decoded()
    if is_number(array.type):
        levels = to_levels(cells)
        array = levels.names.take(levels.codes)
    return blank_missing(array)


def to_milliseconds(cells: Cells, pattern: str | None, zone: str | None = None) -> np.ndarray:
    """Float64, NaN where missing. Dates that leave no doubt are read beside the pattern of training.

    `zone` is that of training: NO_ZONE, a Spark session's, or None for UTC.
    """
    array = cells.decoded()
    if pa.types.is_temporal(array.type):
        values = _milliseconds(array)
        if cells.session_zone and zone == NO_ZONE:
            return to_clock(values, cells.session_zone)
        return to_instants(values, zone) if zone and is_clock_time(array.type) else values
    if cells.period in ("M", "D"):
        starts = array.fill_null(0).to_numpy().astype(f"M8[{cells.period}]").astype("M8[ms]")
        return to_instants(np.where(np.isnan(floats(array)), np.nan, starts.astype(np.int64)), zone)
    if array.null_count == len(array):
        return np.full(len(array), np.nan)
    if not (is_text(array.type) or is_number(array.type)):
        raise DataError(f"Column {cells.name!r} should hold dates, but its type is {array.type}.")
    if pattern in (None, ISO) and is_text(array.type):
        try:
            return to_instants(_milliseconds(plain_times(array)), zone)
        except pa.ArrowInvalid:
            pass
    coded = date_texts(cells).dictionary_encode()
    texts, codes = coded.dictionary, coded.indices.fill_null(len(coded.dictionary)).to_numpy()
    values, unread = np.full(len(texts) + 1, np.nan), np.arange(len(texts))
    for each in dict.fromkeys([pattern or ISO, ISO, *PLAIN_DAYS, *PLAIN_MONTHS]):
        values[unread] = read_dates(texts if len(unread) == len(texts) else texts.take(unread), each, zone)
        unread = unread[np.isnan(values[unread])]
        if not len(unread):
            return values[codes]
    form = "2024-01-31" if pattern in (None, ISO) else f"2024-01-31 or {pattern}"
    raise cells.refuse(
        int(np.argmax(codes == unread[0])),
        f"which is not a date in the form {form}. Write it so, or train with --date-format.",
    )

"""Dates and times, as milliseconds since 1970. A time with no zone counts as UTC on every machine."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.cells import Cells, blank_missing, floats, is_text
from lrcore.errors import DataError

ISO = "iso"
# These cannot be taken for one another, so any model reads them.
_PLAIN_DAYS = (
    "%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y",
)  # fmt: skip
_DAYS = (
    *_PLAIN_DAYS, "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y",
    "%d-%b-%y",
)  # fmt: skip
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
_ISO_SHAPE = rf"^\d{{4}}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?{_ZONE}?)?$"
_MONTH = r"[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]"
_DATE_SHAPE = rf"^(\d{{4}}{_MONTH}\d\d?|\d\d?{_MONTH}\d{{2,4}}|[A-Za-z]{{3,9}} \d\d?,? \d{{4}})([T ]\d.*)?$"
_FIELD_SHAPES = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%b": r"\pL+", "%B": r"\pL+"}
_PER_MILLISECOND = {"s": 1e-3, "ms": 1.0, "us": 1e3, "ns": 1e6}
_FOURTH_CENTURY = -5e13


def _milliseconds(array: pa.Array) -> np.ndarray:
    kind = array.type
    ticks = floats(array.view(pa.int32() if kind.bit_width == 32 else pa.int64()))
    if pa.types.is_date(kind):
        return ticks * 86_400_000 if kind.bit_width == 32 else ticks
    return ticks * 1000 if kind.unit == "s" else ticks / _PER_MILLISECOND[kind.unit]


def _only(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, pattern), texts, pa.scalar(None, texts.type))


def _read_iso(texts: pa.Array) -> np.ndarray:
    # Databases put a space before the zone.
    texts = pc.replace_substring_regex(texts, rf" (?:UTC|GMT|{_ZONE})$", r"\1")
    texts = pc.replace_substring_regex(_only(texts, _ISO_SHAPE), r"(\.\d{6})\d+", r"\1")
    zoned = pc.match_substring_regex(texts, rf"[T ].*{_ZONE}$")
    nothing = pa.scalar(None, texts.type)
    try:
        local = pc.if_else(zoned, nothing, texts).cast(pa.timestamp("us"))
        universal = pc.if_else(zoned, texts, nothing).cast(pa.timestamp("us", "UTC"))
    except pa.ArrowInvalid:
        # Something like the 31st of February. Halving finds it, so that the error can name it.
        if len(texts) == 1:
            return np.array([np.nan])
        return np.concatenate([_read_iso(texts[: len(texts) // 2]), _read_iso(texts[len(texts) // 2 :])])
    return np.fmax(_milliseconds(local), _milliseconds(universal))


def _read_exactly(texts: pa.Array, pattern: str) -> np.ndarray:
    times = pc.strptime(texts, pattern, "s", error_is_null=True)
    values = _milliseconds(times)
    # %Y would take a two-digit year as one in antiquity.
    is_real = values > _FOURTH_CENTURY
    if is_real.any() and "%d" in pattern and "%z" not in pattern:
        # Arrow takes the 31st of February for a day in March.
        before_day = re.escape(pattern.partition("%d")[0])
        before_day = re.sub("%.", lambda field: _FIELD_SHAPES.get(field[0], field[0]), before_day)
        is_late = pc.match_substring_regex(texts, f"^{before_day}(29|30|31)")
        is_real &= floats(pc.and_(is_late, pc.less(pc.day(times), 29))) == 0
    return np.where(is_real, values, np.nan)


def _read(texts: pa.Array, *patterns: str) -> np.ndarray:
    """By the first pattern that fits, or NaN. Spreadsheets drop a time of midnight, so times are optional."""
    values, unread = np.full(len(texts), np.nan), np.arange(len(texts))
    for pattern in patterns:
        for time in _TIMES if pattern in _DAYS else ("",):
            if not len(unread):
                return values
            rest = texts.take(unread)
            values[unread] = _read_iso(rest) if pattern == ISO else _read_exactly(rest, pattern + time)
            unread = unread[np.isnan(values[unread])]
    return values


def infer_date_format(cells: Cells, given: str | None) -> str | None:
    """The pattern that reads most of these cells, or None when they are not dates."""
    texts = blank_missing(cells.decoded()).drop_null().unique()
    if given and len(texts) and np.isfinite(_read(texts, given)).mean() > 0.5:
        return given
    if _only(texts, _DATE_SHAPE).null_count * 2 >= len(texts):
        return None
    if np.isfinite(_read_iso(texts)).mean() > 0.5:
        return ISO
    readings = {pattern: _read(texts, pattern) for pattern in _DAYS}
    fits = {pattern: np.isfinite(values).mean() for pattern, values in readings.items()}
    best, *rivals = [pattern for pattern in _DAYS if fits[pattern] == max(fits.values())]
    if fits[best] <= 0.5:
        return None
    for rival in rivals:
        differ = np.flatnonzero(np.abs(readings[rival] - readings[best]) > 0)
        if len(differ):
            raise DataError(
                f"Column {cells.name!r} holds dates such as {texts[int(differ[0])].as_py()!r}, which could "
                f"be day first or month first. Give --date-format '{best}' or --date-format '{rival}'."
            )
    return best


def to_milliseconds(cells: Cells, pattern: str | None) -> np.ndarray:
    """Float64, NaN where missing. Dates that leave no doubt are read beside the pattern of training."""
    array = cells.decoded()
    if pa.types.is_temporal(array.type):
        return _milliseconds(array)
    if array.null_count == len(array):
        return np.full(len(array), np.nan)
    if not is_text(array.type):
        raise DataError(f"Column {cells.name!r} should hold dates, but its type is {array.type}.")
    if pattern in (None, ISO):
        try:
            return _milliseconds(array.cast(pa.timestamp("us")))
        except pa.ArrowInvalid:
            pass
    coded = blank_missing(array).dictionary_encode()
    distinct = _read(coded.dictionary, *dict.fromkeys([pattern or ISO, ISO, *_PLAIN_DAYS]))
    codes = coded.indices.fill_null(len(distinct)).to_numpy()
    unreadable = np.flatnonzero(np.isnan(distinct))
    if len(unreadable):
        form = "2024-01-31" if pattern in (None, ISO) else f"2024-01-31 or {pattern}"
        raise cells.refuse(
            int(np.argmax(codes == unreadable[0])),
            f"which is not a date in the form {form}. Write it so, or train with --date-format.",
        )
    return np.append(distinct, np.nan)[codes]

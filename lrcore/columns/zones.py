"""Between instants and what a clock shows. Both are milliseconds, the clock's counted as if in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa

from lrcore.errors import DataError

NO_ZONE = "none"  # the zone of a column whose times had none in training
# Field metadata on Spark's timestamps. Spark makes instants of times with no zone, by this one.
SESSION_ZONE = b"lrspark.session_zone"

_EPOCH = datetime(1970, 1, 1)
_STEPS = (86_400_000, 900_000, 1000)
_EARLIEST, _LATEST = -6.2e13, 2.5e14  # within Python's years


def session_fields(schema: pa.Schema) -> dict[str, pa.Field]:
    """The timestamps of a DataFrame. Its schema says that there are some, since a search takes a while."""
    if SESSION_ZONE not in (schema.metadata or ()):
        return {}
    return {field.name: field for field in schema if SESSION_ZONE in (field.metadata or ())}


def fixed_offset(zone: str) -> timedelta | None:
    """Of a zone such as UTC or GMT+05:30."""
    parts = re.fullmatch(r"(?:Etc/)?(?:UTC?|GMT|Z)|(?:UTC?|GMT)?([-+])(\d\d?)(?::?(\d\d?))?", zone)
    if not parts:
        return None
    sign, hours, minutes = parts.groups("0")
    return timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1)


def _rules(zone: str) -> tzinfo:
    try:
        return ZoneInfo(zone) if (offset := fixed_offset(zone)) is None else timezone(offset)
    except (ZoneInfoNotFoundError, ValueError):
        raise DataError(
            f"The time zone {zone!r} is unknown here. Install the tzdata package, on the executors too."
        ) from None


def _offsets(
    times: np.ndarray, offset_at: Callable[[datetime], timedelta | None], steps: tuple[int, ...] = _STEPS
) -> np.ndarray:
    """Looked up once a day, and more closely only where the clocks changed."""
    step, periods = steps[0], pa.array(times // steps[0]).dictionary_encode()
    starts, codes = periods.dictionary.to_numpy() * step, periods.indices.to_numpy()
    first, last = (
        np.array([offset_at(_EPOCH + timedelta(milliseconds=time)) for time in ends.tolist()], "m8[ms]")
        for ends in (starts, starts + step - 1)
    )
    offsets, changing = first.astype(np.float64)[codes], (first != last)[codes]
    if steps[1:] and changing.any():
        offsets[changing] = _offsets(times[changing], offset_at, steps[1:])
    return offsets


def _in_range(times: np.ndarray) -> np.ndarray:
    return np.nan_to_num(times).clip(_EARLIEST, _LATEST)


def to_clock(instants: np.ndarray, zone: str) -> np.ndarray:
    if fixed_offset(zone) == timedelta(0):
        return instants
    rules = _rules(zone)
    return instants + _offsets(
        _in_range(instants), lambda time: time.replace(tzinfo=UTC).astimezone(rules).utcoffset()
    )


def to_instants(clock: np.ndarray, zone: str | None) -> np.ndarray:
    """UTC unless a zone is named. As in Spark, a skipped or repeated time has the earlier offset."""
    if zone is None or zone == NO_ZONE:
        return clock
    return clock - _offsets(_in_range(clock), _rules(zone).utcoffset)

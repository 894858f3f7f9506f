"""Dates and times in Parquet, as Spark means them: INT96 is an instant, and old days may be Julian."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_VERSION_KEY = b"org.apache.spark.version"
# Without a version of 3.1 or later, Spark does not know a file's calendar: 3.5 then refuses old dates.
GREGORIAN_FOOTER = {_VERSION_KEY: b"3.1.0"}

_FIRST_GREGORIAN_DAY = -141_427  # 1582-10-15
_JULIAN_MARCH_OF_YEAR_0 = -719_470
_DAY = 86_400_000_000
_YEAR_1900 = -25_567 * _DAY
_WINTER_AND_SUMMER = (datetime(2025, 1, 15), datetime(2025, 7, 15))


def as_instants(kind: pa.DataType, leaves: Iterator[int], int96: Collection[int]) -> pa.DataType:
    """The type with its INT96 times in UTC. `leaves` numbers Parquet's columns within it, in order."""

    def member(field: pa.Field) -> pa.Field:
        return field.with_type(as_instants(field.type, leaves, int96))

    if pa.types.is_struct(kind):
        return pa.struct([member(field) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(member(kind.key_field), member(kind.item_field))
    if kind.num_fields:
        return (pa.large_list if pa.types.is_large_list(kind) else pa.list_)(member(kind.field(0)))
    is_int96 = next(leaves) in int96 and pa.types.is_timestamp(kind)
    return pa.timestamp(kind.unit, kind.tz or "UTC") if is_int96 else kind


@dataclass(frozen=True)
class Calendar:
    """Spark 2, and later ones in LEGACY mode, count days as java.sql does: Julian until October 1582."""

    has_julian_dates: bool  # and instants, other than INT96
    has_julian_int96: bool
    zone: str

    @classmethod
    def of(cls, footer: dict[bytes, bytes]) -> "Calendar | None":
        """None if the file is Gregorian throughout."""
        if (version := footer.get(_VERSION_KEY)) is None:
            return None
        dates = version < b"3.0.0" or b"org.apache.spark.legacyDateTime" in footer
        int96 = version < b"3.1.0" or b"org.apache.spark.legacyINT96" in footer
        zone = footer.get(b"org.apache.spark.timeZone", b"UTC").decode()
        return cls(dates, int96, zone) if dates or int96 else None

    def gregorian(self, array: pa.Array, leaves: Iterator[int], int96: Collection[int]) -> pa.Array:
        """`array` comes straight from the reader, and is no slice."""
        kind = array.type
        if kind.num_fields:
            members = map(array.field, range(kind.num_fields)) if pa.types.is_struct(kind) else [array.values]
            children = [self.gregorian(member, leaves, int96) for member in members]
            return pa.Array.from_buffers(
                kind, len(array), array.buffers()[: kind.num_buffers], children=children
            )
        is_int96 = next(leaves) in int96
        if pa.types.is_date32(kind) and self.has_julian_dates:
            days = array.view(pa.int32())
            return pc.add(days, pa.array(_days_gained(days.fill_null(0).to_numpy()), pa.int32())).view(kind)
        if pa.types.is_timestamp(kind) and (
            self.has_julian_int96 if is_int96 else self.has_julian_dates and kind.tz
        ):
            micros = array.cast(pa.timestamp("us", kind.tz))
            gained = self._micros_gained(micros.view(pa.int64()).fill_null(0).to_numpy())
            return pc.add(micros, pa.array(gained, pa.duration("us"))).cast(kind)
        return array

    def _micros_gained(self, micros: np.ndarray) -> np.ndarray:
        """Before 1900, java.sql gives a zone its present standard offset, and not its local mean time."""
        gained, is_old = np.zeros_like(micros), micros < _YEAR_1900
        if is_old.any():
            standard = self._offsets(np.array(_WINTER_AND_SUMMER, "datetime64[us]").view(np.int64)).min()
            clocks = micros[is_old] + standard
            clocks += _days_gained(clocks // _DAY) * _DAY
            gained[is_old] = clocks - self._offsets(clocks) - micros[is_old]
        return gained

    def _offsets(self, clocks: np.ndarray) -> np.ndarray:
        # Java spells a fixed offset as +08:00, GMT+08:00 or UTC+08:00, and Arrow knows only the first.
        zone = self.zone[3:] if self.zone[3:4] in ("+", "-") and self.zone[:3].isalpha() else self.zone
        local = pa.array(clocks, pa.timestamp("us"))
        instants = pc.assume_timezone(local, zone, ambiguous="latest", nonexistent="latest")
        return clocks - instants.view(pa.int64()).to_numpy()


def _days_gained(days: np.ndarray) -> np.ndarray:
    """From a Julian date to the Gregorian one of the same year, month and day. Years start in March."""
    years = (4 * (days.astype(np.int64) - _JULIAN_MARCH_OF_YEAR_0) + 3) // 1461
    return np.where(days < _FIRST_GREGORIAN_DAY, 2 - years // 100 + years // 400, 0)

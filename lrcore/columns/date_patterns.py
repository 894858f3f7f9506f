"""A strptime pattern as a regular expression, which reads the same on every platform and in SQL."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.cells import floats
from lrcore.columns.date_layouts import numbers_by_layout
from lrcore.columns.zones import to_instants

USUAL_FIRST_YEAR = 1969  # of the hundred that two digits can mean, as in POSIX
DAY = 86_400_000
MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october",
    "november", "december",
)  # fmt: skip

_SHORTHANDS = {
    "%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%X": "%H:%M:%S", "%R": "%H:%M", "%r": "%I:%M:%S %p",
    "%D": "%m/%d/%y", "%x": "%m/%d/%y", "%c": "%a %b %d %H:%M:%S %Y", "%e": "%d", "%k": "%H", "%l": "%I",
    "%B": "%b", "%h": "%b", "%A": "%a", "%n": " ", "%t": " ",
}  # fmt: skip
_DIGITS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "I": 2, "M": 2, "S": 2}
_OTHERS = {
    "b": "|".join(f"{name}|{name[:3]}" for name in MONTHS) + "|sept",
    "f": "[0-9]+",
    "p": "[ap]m",
    "z": "z|[-+][0-9]{2}(?::?[0-9]{2})?",
    "s": "[0-9]+",
}
_IGNORED = {"%a": "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", "%Z": "[a-z]*"}
# Spreadsheets drop a time of midnight, so any day may have a time or lack one.
_ANY_TIME = (
    "(?:(?:[t:]|,? +)([0-9]{1,2}):([0-9]{1,2})(?::([0-9]{1,2})(?:[.]([0-9]+))?)?"
    f" *({_OTHERS['p']})? *(?:utc|gmt)?({_OTHERS['z']})?)?"
)
_ANY_TIME_FIELDS = "HMSfpz"
_FEW_TEXTS = 16  # for which Python's expressions, compiled once, are quicker than Arrow's

Fields = dict[str, Any]  # an array for each, or for one text, a NumPy number


@dataclass(frozen=True)
class DatePattern:
    expression: str  # for text in lower case, with one group for each field
    fields: str  # their strptime letters
    first_year: int

    def numbers(self, texts: pa.Array) -> tuple[np.ndarray, Fields]:
        """The rows that match, and each field there as a number, NaN where it is left out."""
        if len(texts) <= _FEW_TEXTS:
            matches = [re.match(self.expression, text.lower()) for text in texts.to_pylist()]
            found = [list(map(_number, self.fields, match.groups())) for match in matches if match]
            columns = np.array(found, float).reshape(len(found), len(self.fields)).T
            return np.flatnonzero([*map(bool, matches)]), dict(zip(self.fields, columns, strict=True))
        if by_layout := numbers_by_layout(texts, self.expression, self.fields, _number):
            return by_layout[0], dict(zip(self.fields, by_layout[1], strict=True))
        letters = iter(self.fields)
        named = re.sub(r"(?<!\\)\((?!\?)", lambda _: f"(?P<{next(letters)}>", self.expression)
        parts = pc.extract_regex(pc.utf8_lower(texts), named)
        rows = np.flatnonzero(parts.is_valid().to_numpy(zero_copy_only=False))
        parts = parts.take(rows) if parts.null_count else parts
        return rows, {field: _numbers(field, parts.field(field)) for field in self.fields}

    def read(self, texts: pa.Array, zone: str | None) -> np.ndarray:
        """Milliseconds, or NaN. `zone` is that of the times that state none."""
        values = np.full(len(texts), np.nan)
        rows, fields = self.numbers(texts)
        if len(rows):
            values[rows] = self._milliseconds(fields, zone)
        return values

    def read_one(self, text: str, zone: str | None) -> float:
        """As `read`, with no Arrow and no arrays."""
        if not (match := re.match(self.expression, text.lower())):
            return np.nan
        numbers = map(np.float64, map(_number, self.fields, match.groups()))
        return self._milliseconds(dict(zip(self.fields, numbers, strict=True)), zone).item()

    def _milliseconds(self, fields: Fields, zone: str | None) -> np.ndarray:
        if "s" in fields:
            return fields["s"] * 1000
        clock = np.atleast_1d(_days(fields, self.first_year) * DAY + _time_of_day(fields))
        offsets = fields.get("z", np.nan)
        return np.where(np.isnan(offsets), to_instants(clock, zone), clock - offsets)


def _number(field: str, text: str | None) -> float:
    if not text:
        return np.nan
    if field == "b":
        return [name[:3] for name in MONTHS].index(text[:3]) + 1
    if field == "p":
        return 12 * (text == "pm")
    if field == "z":
        minutes = int(text[1:3] or 0) * 60 + int(text[3:].lstrip(":") or 0)
        return minutes * (-60_000 if text[0] == "-" else 60_000)
    return float(text[:6].ljust(6, "0") if field == "f" else text)


def _numbers(field: str, texts: pa.Array) -> np.ndarray:
    if field in "fs":
        return floats(texts if field == "s" else pc.utf8_rpad(pc.utf8_slice_codeunits(texts, 0, 6), 6, "0"))
    coded = texts.dictionary_encode()
    distinct = np.array([_number(field, text) for text in coded.dictionary.to_pylist()], float)
    return distinct[coded.indices.to_numpy()]


def _first_days(months: np.ndarray) -> np.ndarray:
    return months.astype(np.int64).astype("M8[M]").astype("M8[D]").astype(np.int64)


def _days(fields: Fields, first_year: int) -> np.ndarray:
    """Since 1970, or NaN for a day that does not exist."""
    year = fields.get("Y", np.float64(1900))
    if "y" in fields:
        year = first_year + (fields["y"] - first_year) % 100
    month, day, span = fields["m"] if "m" in fields else fields.get("b", 1), fields.get("d", 1), 1
    if "j" in fields and "d" not in fields:
        month, day, span = 1, fields["j"], 12
    months = (year - 1970) * 12 + month - 1
    days = _first_days(months) + day - 1
    is_real = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (days < _first_days(months + span))
    return np.where(is_real, days, np.nan)


def _time_of_day(fields: Fields) -> np.ndarray:
    hour, minute, second, micros = (
        np.fmax(fields.get(field, 0), 0) for field in ("I" if "I" in fields else "H", "M", "S", "f")
    )
    is_real = (hour < 24) & (minute < 60) & (second < 62)
    if "p" in fields or "I" in fields:
        half = fields.get("p", 0)
        hour = np.where(np.isnan(half) | (hour > 12), hour, hour % 12 + half)
    return np.where(is_real, ((hour * 60 + minute) * 60 + second) * 1000 + micros / 1000, np.nan)


def split_first_year(pattern: str) -> tuple[str, int | None]:
    """'%d-%b-%y from 1930' reads two digits as a year from 1930 to 2029."""
    parts = re.fullmatch(r"(.*) from (\d{4})", pattern)
    return (parts[1], int(parts[2])) if parts else (pattern, None)


@lru_cache(maxsize=256)
def compiled(pattern: str) -> DatePattern | None:
    """None if it has a field twice, or a rare one such as the week, which is left to the platform."""
    pattern, first_year = split_first_year(pattern)
    pattern = re.sub("%[-_0]?(.)", lambda field: _SHORTHANDS.get(f"%{field[1]}", f"%{field[1]}"), pattern)
    tokens = re.findall(r"%.|\s+|.", pattern.strip())
    is_number = [token[1:] in _DIGITS for token in tokens]
    expression = fields = ""
    for place, token in enumerate(tokens):
        if token.isspace():
            expression += r"\s*"
        elif token in _IGNORED:
            expression += _IGNORED[token]
        elif len(token) == 1 or token == "%%":
            expression += re.escape(token[-1].lower())
        elif (field := token[1]) in fields or field not in _DIGITS | _OTHERS:
            return None
        elif field in _OTHERS:
            expression, fields = f"{expression}({_OTHERS[field]})", fields + field
        else:
            # In a run of digits, only the first field can do without its leading zero.
            is_padded = field == "Y" or (place and is_number[place - 1])
            expression += f"([0-9]{{{_DIGITS[field]}}})" if is_padded else f" ?([0-9]{{1,{_DIGITS[field]}}})"
            fields += field
    if "d" in fields and not set(fields) & {"I", *_ANY_TIME_FIELDS}:
        expression, fields = expression + _ANY_TIME, fields + _ANY_TIME_FIELDS
    return DatePattern(f"^{expression}$", fields, first_year or USUAL_FIRST_YEAR) if fields else None

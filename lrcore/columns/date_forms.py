"""Whether a column holds dates, and in which form: evidence that merges over blocks, then one decision."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.date_patterns import USUAL_FIRST_YEAR, compiled, split_first_year
from lrcore.columns.dates import ISO, PLAIN_DAYS, PLAIN_MONTHS, ZONE, read_dates
from lrcore.columns.zones import NO_ZONE
from lrcore.errors import DataError, UsageError

_MONTHS = (*PLAIN_MONTHS, "%b-%y")
PATTERNS = (
    ISO, *PLAIN_DAYS, "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y",
    "%d-%b-%y", "%d %b %y", *_MONTHS,
)  # fmt: skip
_GIVEN = "given"  # among the counts, the pattern of --date-format
_YEAR, _NAME = r"(1[6-9]|2[01])\d\d", "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_MONTH = rf"([-/.]\d\d?[-/.]|[-/ ]?{_NAME}[-/ ]?)"
_DAY_SHAPE = rf"(\d{{4}}{_MONTH}\d\d?|\d\d?{_MONTH}\d\d(\d\d)?|{_NAME} \d\d?,? \d{{4}})([T :,]+\d.*)?"
_MONTH_SHAPE = rf"{_YEAR}([-/]\d\d|[- ]{_NAME})|(\d\d?[-/]|{_NAME}[- ]?){_YEAR}|{_NAME}-\d\d"
_SHAPE = rf"^({_DAY_SHAPE}|{_MONTH_SHAPE}|\d{{8}}T\d{{4}}.*)$"
has_date_shape = re.compile(_SHAPE, re.ASCII).match
_STATES_ZONE = rf"(?i)(:\d\d|\dT\d+)(\.\d+)?( ?[ap]m)? ?(UTC|GMT|{ZONE})( \d{{4}})?$"

_LATEST_MIDDLE = 2035  # a run of two-digit years is centred in the hundred years up to this one
_SPARE_YEARS = 10  # kept at each end of the run, for the rows to be scored
_NARROWEST_BREAK, _WIDE_BREAK = 4, 20  # from one year to the next that occurs


@dataclass(frozen=True)
class DateEvidence:
    """Counts are of rows. Any model reads ISO dates, so no other usual pattern is tried on them."""

    read: Counter[str] = field(default_factory=Counter)  # by each pattern
    short_years: frozenset[tuple[str, int]] = frozenset()  # each pattern with its two-digit years
    disputed: dict[tuple[str, str], str] = field(default_factory=dict)  # a text that two patterns read apart
    with_zone: int = 0

    def __add__(self, other: "DateEvidence") -> "DateEvidence":
        return DateEvidence(
            self.read + other.read,
            self.short_years | other.short_years,
            other.disputed | self.disputed,
            self.with_zone + other.with_zone,
        )


def date_evidence(texts: pa.Array, rows: np.ndarray, given: str | None) -> DateEvidence:
    """Of trimmed texts, each with its number of rows."""
    shaped = np.flatnonzero(pc.match_substring_regex(texts, _SHAPE).to_numpy(zero_copy_only=False))
    if not (len(shaped) or given):
        return DateEvidence()
    # Minutes and seconds tell no patterns apart, and without them few texts are left to try.
    coded = pc.replace_substring_regex(texts.take(shaped), r":\d\d(\.\d+)?", ":00").dictionary_encode()
    hours, codes = coded.dictionary, coded.indices.to_numpy()
    counts = np.bincount(codes, rows[shaped], len(hours))
    is_iso = np.isfinite(read_dates(hours, ISO))
    others = np.flatnonzero(~is_iso)
    readings = {pattern: read_dates(hours.take(others), pattern) for pattern in PATTERNS[1:] if len(others)}
    readings = {pattern: values for pattern, values in readings.items() if np.isfinite(values).any()}
    disputed = {
        (one, other): texts[int(shaped[np.argmax(codes == others[differ[0]])])].as_py()
        for one, other in combinations(readings, 2)
        if len(differ := np.flatnonzero(np.abs(readings[one] - readings[other]) > 0))
    }
    read = Counter({pattern: int(counts[others] @ np.isfinite(own)) for pattern, own in readings.items()})
    read[ISO] = int(counts @ is_iso)
    with_zone = _rows_with_zone(texts, rows) if given else _rows_with_zone(hours, counts)
    if given:
        readings[given] = read_dates(texts, given)
        read[_GIVEN] = int(rows @ np.isfinite(readings[given]))
    known = {pattern: values[np.isfinite(values)] for pattern, values in readings.items()}
    short_years = frozenset(
        (pattern, (year + 1970) % 100)
        for pattern, values in known.items()
        if (own := compiled(pattern)) and "y" in own.fields
        for year in np.unique(values.astype("M8[ms]").astype("M8[Y]").astype(int)).tolist()
    )
    return DateEvidence(read, short_years, disputed, with_zone)


def _rows_with_zone(texts: pa.Array, rows: np.ndarray) -> int:
    return int(rows @ pc.match_substring_regex(texts, _STATES_ZONE).to_numpy(zero_copy_only=False))


def decide_pattern(evidence: DateEvidence, rows: int, name: str, given: str | None) -> str | None:
    """The pattern that reads most of the rows that have a value, or None when they are not dates."""
    if given and evidence.read[_GIVEN] * 2 > rows:
        _check_fields(given)
        return _with_first_year(given, evidence, name)
    most = max(evidence.read[pattern] for pattern in PATTERNS[1:])
    best, *rivals = [pattern for pattern in PATTERNS[1:] if evidence.read[pattern] == most] if most else [ISO]
    # Seasons, ranges and codes can pass for months, so nearly all must fit.
    if most + evidence.read[ISO] <= rows * (0.9 if best in _MONTHS else 0.5):
        return None
    for rival in rivals:
        if text := evidence.disputed.get((best, rival)):
            raise DataError(
                f"Column {name!r} holds dates such as {text!r}, which could be day first or month first. "
                f"Give --date-format '{best}' or --date-format '{rival}'."
            )
    return _with_first_year(best, evidence, name)


def decide_zone(evidence: DateEvidence, rows: int, pattern: str) -> str | None:
    own = compiled(pattern)
    return None if evidence.with_zone * 2 > rows or (own and "s" in own.fields) else NO_ZONE


def _check_fields(pattern: str) -> None:
    if pattern != ISO and not compiled(pattern):
        raise UsageError(
            f"--date-format {pattern!r} has a field twice, or one that is not supported. "
            "Use %Y %y %m %b %B %d %j %a %A %H %I %p %M %S %f %z or %s."
        )


def _with_first_year(pattern: str, evidence: DateEvidence, name: str) -> str:
    years = sorted(year for reader, year in evidence.short_years if reader == pattern)
    if not years or split_first_year(pattern)[1]:
        return pattern
    run = _unbroken_run(years)
    if run is None:
        raise DataError(
            f"Column {name!r} holds two-digit years that are ambiguous, since they do not show where the run "
            f"of years begins. Give the earliest year, as in --date-format '{pattern} from 1925'."
        )
    start, end = run
    spare = min(_SPARE_YEARS, (99 - (end - start)) // 2)
    first = min(max(USUAL_FIRST_YEAR, end + spare - 99), start - spare)
    return pattern if first == USUAL_FIRST_YEAR else f"{pattern} from {first}"


def _unbroken_run(years: list[int]) -> tuple[int, int] | None:
    """The first and last year in full. On a circle of 100, the run is what the clearest break leaves."""
    breaks = {
        after: (after - before - 1) % 100 + 1
        for before, after in zip([years[-1], *years], years, strict=False)
    }
    widest = max(breaks.values())
    starts = [start for start, width in breaks.items() if width * 2 > widest]
    if len(starts) > 1:
        # Few years leave several wide breaks, and the one where the future begins is taken.
        starts = [start for start in starts if (start - _LATEST_MIDDLE - 1) % 100 < breaks[start]]
        starts = [start for start in starts if breaks[start] >= _WIDE_BREAK]
    if not starts or widest < _NARROWEST_BREAK:
        return None
    length = 100 - breaks[starts[0]]
    start = _LATEST_MIDDLE - (_LATEST_MIDDLE - starts[0] - length // 2) % 100 - length // 2
    return start, start + length

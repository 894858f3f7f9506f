"""Reading dates and times in SQL, by the rules of lrcore.columns.dates."""

from collections.abc import Sequence

from lrcore.columns.date_patterns import MONTHS, DatePattern, compiled
from lrcore.columns.zones import NO_ZONE
from lrcore.export.dialects import Dialect

DAY_SHAPE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ZONE = "(Z|[-+][0-9]{2}(:?[0-9]{2})?)$"
_MONTH_NAMES = " ".join(name[:3] for name in MONTHS)


def readable_pattern(date_format: str | None) -> DatePattern | None:
    pattern = compiled(date_format) if date_format else None
    return None if pattern is None or set(pattern.fields) & set("js") else pattern


def as_iso(sql: Dialect, cell: str, text: str, date_format: str | None) -> str:
    """The cell's text, rewritten in ISO 8601 if it is in the pattern of training."""
    if not (pattern := readable_pattern(date_format)):
        return text
    # A pattern of digits alone may arrive as a number, which an engine could write as 2.0240301E7.
    whole = f"CAST(try_cast(try_cast({text} AS DOUBLE) AS BIGINT) AS {sql.string})"
    written = f"CASE WHEN typeof({cell}) IN ({sql.floats}) THEN {whole} ELSE lower({text}) END"
    is_typed = f"lower(typeof({cell})) LIKE 'date%' OR lower(typeof({cell})) LIKE 'timestamp%'"
    fits = f"NOT ({is_typed}) AND {sql.matches}({written}, {sql.text(pattern.expression)})"
    groups = [
        f"regexp_extract({written}, {sql.text(pattern.expression)}, {place + 1})"
        for place in range(len(pattern.fields))
    ]
    return f"CASE WHEN {fits} THEN {rewritten(sql, groups, pattern)} ELSE {text} END"


def rewritten(sql: Dialect, groups: Sequence[str], pattern: DatePattern) -> str:
    """In ISO 8601, from the text of each field, which is empty if it was left out."""
    parts = dict(zip(pattern.fields, groups, strict=True))

    def number(field: str, default: int) -> str:
        return f"coalesce({sql.whole(parts[field])}, {default})" if field in parts else str(default)

    def padded(value: str, digits: int = 2) -> str:
        return f"lpad(CAST(CAST({value} AS INT) AS {sql.string}), {digits}, '0')"

    year, month, hour = number("Y", 1900), number("m", 1), number("I" if "I" in parts else "H", 0)
    if "y" in parts:
        year = f"{pattern.first_year} + ({number('y', 0)} + {-pattern.first_year % 100}) % 100"
    if "b" in parts:
        month = f"({sql.find}('{_MONTH_NAMES}', substr({parts['b']}, 1, 3)) + 3) / 4"
    if "p" in parts or "I" in parts:
        half = parts.get("p", "'am'")
        afternoon = f"CASE WHEN {half} = 'pm' THEN 12 ELSE 0 END"
        hour = f"CASE WHEN {half} = '' OR {hour} > 12 THEN {hour} ELSE {hour} % 12 + {afternoon} END"
    pieces = [padded(year, 4), "'-'", padded(month), "'-'", padded(number("d", 1)), "' '", padded(hour)]
    pieces += ["':'", padded(number("M", 0)), "':'", padded(number("S", 0))]
    if "f" in parts:
        pieces += ["'.'", f"rpad({parts['f']}, 6, '0')"]
    if "z" in parts:
        pieces.append(f"upper({parts['z']})")
    return " || ".join(pieces)


def milliseconds(sql: Dialect, cell: str, iso: str, zone: str | None) -> str:
    """NULL where unreadable. A time with no zone is given UTC as text: a cast would give it the session's."""
    in_utc = (
        f"CASE WHEN {sql.matches}({iso}, '{DAY_SHAPE}$') THEN {iso} || ' 00:00:00Z' "
        f"WHEN {sql.matches}({iso}, '{DAY_SHAPE}[T ][0-9]{{2}}:[0-9]{{2}}$') THEN {iso} || ':00Z' "
        f"WHEN {sql.matches}({iso}, '{DAY_SHAPE}[T ][0-9:.]+$') THEN {iso} || 'Z' END"
    )
    clock = f"try_cast({in_utc} AS {sql.instant})"
    # As text, such an instant is what the session's clock shows.
    is_shown = zone == NO_ZONE and sql.guesses_zones
    typed = f"WHEN typeof({cell}) = '{sql.instant}' THEN try_cast({cell} AS {sql.instant}) "
    instant = (
        f"CASE {'' if is_shown else typed}"
        f"WHEN {sql.matches}({iso}, '{DAY_SHAPE}[T ][0-9:.]+{_ZONE}') THEN try_cast({iso} AS {sql.instant}) "
        f"ELSE {clock if zone is None or zone == NO_ZONE else sql.in_zone(clock, zone)} END"
    )
    return f"{sql.micros}({instant}) / {sql.number(1000)}"

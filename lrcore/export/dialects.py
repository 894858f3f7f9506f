"""What the engines spell differently. Users' text reaches a query only through `text` and `name`."""

import math
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from lrcore.columns.cells import MISSING_TOKENS
from lrcore.columns.labels import Label
from lrcore.columns.zones import fixed_offset

# All that str.strip removes.
WHITESPACE = "".join(letter for letter in map(chr, range(0x3001)) if letter.isspace())
_WHOLE_WITH_ZEROS = "'^(-?(0|[1-9][0-9]*))[.]0+$'"


def earliest_instant(clock: str, zone: str, day: str) -> str:
    """All three are SQL. Of a time that comes twice, `timezone` alone would take the second."""
    shown = f"timezone('UTC', {clock})"
    earlier = f"timezone({zone}, {shown} - {day}) + {day}"
    is_right = f"timezone({zone}, {earlier}) = {shown}"
    return f"CASE WHEN {is_right} THEN {earlier} ELSE timezone({zone}, {shown}) END"


class Dialect(ABC):
    string: str
    double, find = "DOUBLE", "instr"
    trim: str
    matches: str
    fail: str
    length: str
    position: str
    micros: str
    instant: str  # the type of a timestamp with a zone, as `typeof` gives it
    floats: str
    first_group: str
    guesses_zones: bool  # whether times that have no zone become instants, by the session's

    @abstractmethod
    def _finite(self, digits: str) -> str: ...

    @abstractmethod
    def text(self, value: str) -> str: ...

    def name(self, *parts: str) -> str:
        """A reference to a column or table."""
        return ".".join('"' + part.replace('"', '""') + '"' for part in parts)

    @abstractmethod
    def array(self, items: Iterable[str]) -> str: ...

    @abstractmethod
    def item(self, array: str, index: str) -> str:
        """Counted from 0."""

    @abstractmethod
    def lookup(self, places: Mapping[str, int], key: str) -> str:
        """NULL for an unknown key."""

    @abstractmethod
    def composed(self, text: str) -> str:
        """In Unicode's composed form, as far as `lookup` needs it."""

    @abstractmethod
    def as_text(self, cell: str) -> str:
        """A cell of any type. Bytes are UTF-8."""

    @abstractmethod
    def in_zone(self, clock: str, zone: str) -> str:
        """The instant at which the zone's clocks show what UTC's do at `clock`."""

    def number(self, value: float) -> str:
        if math.isfinite(value):
            return self._finite(repr(float(value)))
        return f"CAST('{value}' AS {self.double})"

    def whole(self, digits: str) -> str:
        """NULL where there are none."""
        return f"try_cast({digits} AS INT)"

    def label(self, value: Label) -> str:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bool):
            return str(value).upper()
        return f"CAST({value} AS BIGINT)" if isinstance(value, int) else self.number(value)

    def pick(self, values: Sequence[float], index: str | None) -> str:
        """The number at an index. With no index there is only one."""
        if index is None:
            return self.number(values[0])
        return self.item(self.numbers(values), index)

    def numbers(self, values: Sequence[float]) -> str:
        return self.array(map(self.number, values))

    def trimmed(self, text: str) -> str:
        return f"{self.trim}({text}, {self.text(WHITESPACE)})"

    def is_missing(self, text: str) -> str:
        """In place of a number or a date. The text is trimmed."""
        return f"lower({text}) IN ({', '.join(map(self.text, sorted(MISSING_TOKENS)))})"

    def without_unit(self, text: str, unit: str | None) -> str:
        """9.8 GB as 9.8. The text is trimmed."""
        if not unit:
            return text
        bare = self.trimmed(f"left({text}, length({text}) - {len(unit)})")
        has_unit = f"right({text}, {len(unit)}) = {self.text(unit)} AND NOT {self.is_missing(text)}"
        return f"CASE WHEN {has_unit} THEN {bare} ELSE {text} END"

    def without_zeros(self, text: str) -> str:
        """3.0 as 3."""
        return f"regexp_replace({text}, {_WHOLE_WITH_ZEROS}, {self.first_group})"

    def error(self, message: str) -> str:
        return f"{self.fail}({self.text(message)})"


class Spark(Dialect):
    string, trim, matches, fail = "STRING", "btrim", "regexp_like", "raise_error"
    length, position, micros = "array_size", "array_position", "unix_micros"
    instant, floats, first_group = "timestamp", "'double', 'float'", "'$1'"
    guesses_zones = True

    def _finite(self, digits: str) -> str:
        return digits + "D"

    def text(self, value: str) -> str:
        # Settings decide what a backslash or a doubled quote means, and ${...} is replaced before parsing.
        if value.isprintable() and not any(special in value for special in ("'", "\\", "${")):
            return f"'{value}'"
        return f"CAST(X'{value.encode().hex()}' AS STRING)"

    def name(self, *parts: str) -> str:
        quoted = ".".join("`" + part.replace("`", "``") + "`" for part in parts)
        return f"IDENTIFIER({self.text(quoted)})" if "${" in quoted else quoted

    def array(self, items: Iterable[str]) -> str:
        return f"array({', '.join(items)})"

    def numbers(self, values: Sequence[float]) -> str:
        # One string is far quicker to parse than a literal for each, and is folded to the same constant.
        return f"CAST(split('{' '.join(repr(float(value)) for value in values)}', ' ') AS ARRAY<DOUBLE>)"

    def item(self, array: str, index: str) -> str:
        return f"{array}[{index}]"

    def lookup(self, places: Mapping[str, int], key: str) -> str:
        # Spark cannot compose text, so each key is also listed in its decomposed form.
        decomposed = {unicodedata.normalize("NFD", text): place for text, place in places.items()}
        pairs = ", ".join(f"{self.text(text)}, {place}" for text, place in {**decomposed, **places}.items())
        return f"try_element_at(map({pairs}), {key})"

    def composed(self, text: str) -> str:
        # The only characters whose composed form is ASCII, though they are not.
        signs = "\u212a\u037e\u1fef".encode().hex()
        return f"translate({text}, CAST(X'{signs}' AS STRING), CAST(X'4b3b60' AS STRING))"

    def as_text(self, cell: str) -> str:
        return f"CAST({cell} AS STRING)"

    def in_zone(self, clock: str, zone: str) -> str:
        return f"to_utc_timestamp({clock}, {self.text(zone)})"


class DuckDB(Dialect):
    string, trim, matches, fail = "VARCHAR", "trim", "regexp_matches", "error"
    length, position, micros = "len", "list_position", "epoch_us"
    instant, floats, first_group = "TIMESTAMP WITH TIME ZONE", "'DOUBLE', 'FLOAT'", r"'\1'"
    guesses_zones = False

    def _finite(self, digits: str) -> str:
        # Without an exponent, a literal is a decimal.
        return digits if "e" in digits else digits + "e0"

    def text(self, value: str) -> str:
        if value.isprintable():
            return "'" + value.replace("'", "''") + "'"
        return f"decode(from_hex('{value.encode().hex()}'))"

    def array(self, items: Iterable[str]) -> str:
        return f"[{', '.join(items)}]"

    def item(self, array: str, index: str) -> str:
        return f"{array}[{index} + 1]"

    def lookup(self, places: Mapping[str, int], key: str) -> str:
        keys = self.array(map(self.text, places))
        return f"{self.array(map(str, places.values()))}[list_position({keys}, {key})]"

    def composed(self, text: str) -> str:
        return f"nfc_normalize({text})"

    def as_text(self, cell: str) -> str:
        text = f"CAST({cell} AS VARCHAR)"
        return f"CASE WHEN typeof({cell}) = 'BLOB' THEN decode(CAST({text} AS BLOB)) ELSE {text} END"

    def in_zone(self, clock: str, zone: str) -> str:
        if (offset := fixed_offset(zone)) is not None:
            return f"({clock} - to_seconds({int(offset.total_seconds())}))"
        return earliest_instant(clock, self.text(zone), "to_hours(24)")


SPARK, DUCKDB = Spark(), DuckDB()

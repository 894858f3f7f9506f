"""How PostgreSQL spells things, whatever the session's settings and the columns' collations."""

import json
from collections.abc import Iterable, Mapping, Sequence

from lrcore.columns.zones import fixed_offset
from lrcore.export.dialects import Dialect, earliest_instant

NUL = "\0"  # which no text in PostgreSQL can hold


def _escaped(letter: str) -> str:
    if letter.isprintable():
        return letter * 2 if letter in "'\\" else letter
    return f"\\u{ord(letter):04x}" if ord(letter) <= 0xFFFF else f"\\U{ord(letter):08x}"


class Postgres(Dialect):
    string, double, trim, find, position = "text", "float8", "btrim", "strpos", "array_position"
    first_group = r"E'\\1'"

    def _finite(self, digits: str) -> str:
        return f"'{digits}'::float8"

    def text(self, value: str) -> str:
        # A setting decides what a backslash means, except after an E.
        escaped = "".join(map(_escaped, value))
        return f"E'{escaped}'" if "\\" in escaped else f"'{escaped}'"

    def array(self, items: Iterable[str]) -> str:
        return f"ARRAY[{', '.join(items)}]"

    def numbers(self, values: Sequence[float]) -> str:
        return f"'{{{','.join(repr(float(value)) for value in values)}}}'::float8[]"

    def item(self, array: str, index: str) -> str:
        return f"({array})[{index} + 1]"

    def lookup(self, places: Mapping[str, int], key: str) -> str:
        return f"CAST({self.mapped(places, key)} AS INT)"

    def mapped(self, values: Mapping[str, int | str], key: str) -> str:
        """As text. The keys of a JSON object are found by a binary search, and compared as bytes."""
        possible = {text: value for text, value in values.items() if NUL not in text}
        return f"{self.text(json.dumps(possible, ensure_ascii=False))}::jsonb ->> ({key})"

    def composed(self, text: str) -> str:
        return f"normalize({text}, NFC)"

    def as_text(self, cell: str) -> str:
        return f'CAST({cell} AS text) COLLATE "C"'

    def whole(self, digits: str) -> str:
        return f"CAST(nullif({digits}, '') AS INT)"

    def in_zone(self, clock: str, zone: str) -> str:
        if (offset := fixed_offset(zone)) is not None:
            return f"({clock} - make_interval(secs => {int(offset.total_seconds())}))"
        # Without the colon, a name such as CET is an abbreviation, which has no summer time.
        name = self.text(zone if "/" in zone else f":{zone}")
        return earliest_instant(clock, name, "make_interval(hours => 24)")

    def stop(self, message: str, cell: str) -> str:
        """A number that cannot be cast, as plain SQL cannot raise. Without the cell, planning would fail."""
        return f"CAST({self.text(f'{message} Found: ')} || CAST({cell} AS text) AS numeric)"


POSTGRES = Postgres()

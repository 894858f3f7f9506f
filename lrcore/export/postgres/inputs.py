"""Reading columns of any type in PostgreSQL, by the rules of lrcore.columns.

A cast must exist for the column's type even in a branch that is never taken, and only text has one from
every type. So the first step makes text of each cell, or bits of a float, whose text a setting may round.
Casts that can fail come later, where the planner cannot try them on a table of constants.
"""

import sys
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from lrcore.columns.booleans import PAIRS
from lrcore.columns.column import BOOLEAN, DATETIME, VECTOR, Column
from lrcore.columns.levels import spelt_float
from lrcore.columns.zones import NO_ZONE
from lrcore.export.dates import DAY_SHAPE, readable_pattern, rewritten
from lrcore.export.inputs import THOUSANDS, OfAnyType, complaint
from lrcore.export.postgres.dialect import POSTGRES as SQL

_FLOATS, _EXACT = ("float8", "float4"), ("int4", "int8", "int2", "numeric")
_CLOCKS = ("date", "timestamp")
_PLAIN = "^[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)$"
_TIME = "[T ][0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?"
_ZONE = " ?(Z|UTC|GMT|[-+][0-9]{2}(:?[0-9]{2})?)"


def _has_type(cell: str, *types: str) -> str:
    """COALESCE takes a domain for the type that it is made from."""
    names = ", ".join(f"'{name}'::regtype" for name in types)
    return f"pg_typeof(coalesce({cell}, NULL)) IN ({names})"


def _among(text: str, words: Iterable[str]) -> str:
    return f"{text} IN ({', '.join(map(SQL.text, words))})"


def _hexadecimal(cell: str) -> str:
    """Of the cell's binary form, which follows 12 bytes about the record."""
    return f"nullif(encode(substr(record_send(ROW({cell})), 13), 'hex'), '')"


def _from_bits(bits: str, exponent_bits: int) -> str:
    """IEEE 754, from the left of a bigint. NaN comes out as NULL."""
    places, top = 63 - exponent_bits, 2**exponent_bits - 1
    sign, exponent = f"(({bits} >> 63) | 1)", f"(({bits} >> {places}) & {top})"
    fraction = f"({bits} & {2**places - 1})"
    scale = f"power(2::float8, greatest({exponent}, 1) - {top // 2 + places})"
    return (
        f"CASE WHEN {exponent} < {top} THEN {sign} * ({fraction} + (least({exponent}, 1) << {places})) "
        f"* {scale} WHEN {fraction} = 0 THEN {sign} * 'Infinity'::float8 END"
    )


def _float_levels(levels: Iterable[str]) -> dict[str, str]:
    """The binary form of each float, of either width, that the scorer would spell as one of these."""
    found: dict[str, str] = {}
    for level in levels:
        for kind in ">f8", ">f4":
            with suppress(ValueError), np.errstate(over="ignore"):
                values = np.array([float(level)], kind)
                if level == spelt_float(values[0]):
                    forms = [values] if values[0] else [values, (-values).astype(kind)]
                    found |= {form.tobytes().hex(): level for form in forms}
    return found


class PostgresInputs(OfAnyType):
    def __init__(self, table: str) -> None:
        super().__init__(SQL)
        self._table = table
        self._stages: list[dict[str, str]] = [{} for _ in range(4)]  # each expression's name

    @property
    def steps(self) -> list[dict[str, str]]:
        return [*({name: text for text, name in stage.items()} for stage in self._stages), self.named]

    def _staged(self, stage: int, expression: str) -> str:
        names = self._stages[stage]
        return names.setdefault(expression, f"_lrspark_cell_{stage}_{len(names)}")

    def number(self, column: Column, position: int = 0) -> str:
        cell = f"{self._table}.{SQL.name(column.name)}"
        if column.kind == VECTOR:
            return self._once(self._element(cell, column, position))
        return self._once(self._time(cell, column) if column.kind == DATETIME else self._plain(cell, column))

    def _element(self, cell: str, column: Column, position: int) -> str:
        array = self._staged(0, f"CAST({cell} AS float8[])")
        is_wrong = f"cardinality({array}) <> {column.width} OR array_ndims({array}) > 1"
        stop = SQL.stop(complaint(column), f"coalesce(array_dims({array}), 'none')")
        first = self._staged(
            1, f"CASE WHEN {is_wrong} THEN CAST({stop} AS INT) ELSE array_lower({array}, 1) END"
        )
        return f"{array}[{first} + {position}]"

    def _plain(self, cell: str, column: Column) -> str:
        is_float, is_exact, own = _has_type(cell, *_FLOATS), _has_type(cell, *_EXACT), SQL.as_text(cell)
        bits = self._staged(0, f"CASE WHEN {is_float} THEN ('x' || {_hexadecimal(cell)})::bit(64)::int8 END")
        bare = SQL.without_unit(SQL.trimmed(own), column.unit)
        text = self._staged(
            0, f"CASE WHEN {is_float} THEN NULL WHEN {is_exact} THEN {own} ELSE lower({bare}) END"
        )
        true, false = zip(*(PAIRS if column.kind == BOOLEAN else PAIRS[:1]), strict=True)
        exact = self._staged(
            1,
            f"CASE WHEN {text} IS NULL OR {SQL.is_missing(text)} THEN NULL "
            f"WHEN {_among(text, true)} THEN 1 WHEN {_among(text, false)} THEN 0 "
            f"WHEN {is_exact} OR {text} ~ '{_PLAIN}' OR {text} ~ '{THOUSANDS}' "
            f"THEN CAST(replace({text}, ',', '') AS numeric) ELSE {SQL.stop(complaint(column), text)} END",
        )
        return (
            f"CASE WHEN {_has_type(cell, 'float8')} THEN {_from_bits(bits, 11)} "
            f"WHEN {is_float} THEN {_from_bits(bits, 8)} WHEN abs({exact}) < 3e-324 THEN 0 "
            f"WHEN abs({exact}) > {sys.float_info.max} THEN sign({exact}) * 'Infinity'::float8 "
            f"ELSE CAST({exact} AS float8) END"
        )

    def _text(self, cell: str) -> str:
        """JSON writes times in ISO 8601, whatever the session's DateStyle."""
        is_time = _has_type(cell, *_CLOCKS, "timestamptz")
        either = f"CASE WHEN {is_time} THEN to_jsonb({cell}) #>> '{{}}' ELSE CAST({cell} AS text) END"
        return self._staged(0, SQL.as_text(either))

    def _time(self, cell: str, column: Column) -> str:
        own, is_instant, is_clock = (
            self._text(cell),
            _has_type(cell, "timestamptz"),
            _has_type(cell, *_CLOCKS),
        )
        is_typed = f"{is_instant} OR {is_clock}"
        text = self._staged(1, f"CASE WHEN {is_typed} THEN {own} ELSE {SQL.trimmed(own)} END")
        iso = text
        if pattern := readable_pattern(column.date_format):
            written = f"CASE WHEN {_has_type(cell, 'numeric')} THEN {SQL.without_zeros(text)} ELSE {text} END"
            match = f"regexp_match(lower({written}), {SQL.text(pattern.expression)})"
            groups = self._staged(2, f"CASE WHEN NOT ({is_typed}) THEN {match} END")
            parts = [f"coalesce({groups}[{place + 1}], '')" for place in range(len(pattern.fields))]
            iso = f"CASE WHEN {groups} IS NULL THEN {text} ELSE {rewritten(SQL, parts, pattern)} END"
        # A cast would round what is finer than a microsecond, which the scorer drops.
        cut = f"regexp_replace({iso}, '([.][0-9]{{6}})[0-9]+', {SQL.first_group})"
        iso = self._staged(3, f"CASE WHEN {is_typed} THEN {text} ELSE {cut} END")
        clock = f"timezone('UTC', CAST({iso} AS timestamp))"
        if column.zone is not None and column.zone != NO_ZONE:
            clock = SQL.in_zone(clock, column.zone)
        is_zoned = f"{is_instant} OR NOT {is_clock} AND {iso} ~ '{DAY_SHAPE}{_TIME}{_ZONE}$'"
        seconds = (
            f"CASE WHEN {is_zoned} THEN extract(epoch FROM CAST({iso} AS timestamptz)) "
            f"WHEN {is_clock} OR {iso} ~ '{DAY_SHAPE}({_TIME})?$' THEN extract(epoch FROM {clock}) "
            f"WHEN NOT {SQL.is_missing(text)} "
            f"THEN {SQL.stop(complaint(column), text)} END"
        )
        return f"CAST({seconds} * 1000000 AS float8) / 1000"

    def _level(self, column: str, levels: set[str]) -> str:
        """NULL for a float that is none of the levels."""
        cell = f"{self._table}.{SQL.name(column)}"
        own, second = self._text(cell), "'YYYY-MM-DD HH24:MI:SS'"
        text = self._staged(
            1,
            f"CASE WHEN {_has_type(cell, 'bytea')} THEN convert_from(CAST({own} AS bytea), 'UTF8') "
            f"WHEN {_has_type(cell, 'timestamp')} THEN to_char(CAST({own} AS timestamp), {second}) "
            f"WHEN {_has_type(cell, 'timestamptz')} "
            f"THEN to_char(timezone('UTC', CAST({own} AS timestamptz)), {second}) ELSE {own} END",
        )
        spelt = self._staged(2, self._spelt(text))
        by_value = SQL.mapped(_float_levels(sorted(levels)), _hexadecimal(cell))
        return (
            f"CASE WHEN {own} IS NULL OR {own} = 'NaN' AND {_has_type(cell, *_FLOATS, 'numeric')} THEN '' "
            f"WHEN {_has_type(cell, *_FLOATS)} THEN {by_value} ELSE {spelt} END"
        )

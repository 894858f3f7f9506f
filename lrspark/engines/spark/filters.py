"""A condition as Spark's Column objects, which Spark can push down to whatever it reads."""

import operator
from datetime import UTC, date, datetime, time
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import functions as F

from lrcore.columns.booleans import TRUTHS
from lrcore.columns.cells import MISSING_TOKENS, Cells
from lrcore.columns.column import DATETIME, NUMERIC, TEXT
from lrspark.engines.spark.plans import quoted
from lrspark.sources.where import comparing
from lrspark.sources.where.comparing import Literal, Quoted, kind_of_literal, kind_of_type
from lrspark.sources.where.condition import And, Compare, CompareColumns, Condition, Head, In, IsNull, Not, Or

_OPERATORS = {
    "=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge,
}  # fmt: skip


def kept_rows(frame: Any, schema: pa.Schema, where: Condition, head: Head | None = None) -> Any:
    """`head` is given for a frame that was read from paths, whose times mean the same in every session."""
    blank = schema.empty_table()
    bound = where.bound(schema, head or blank.select)
    return frame.where(_Translation(blank, is_in_utc=head is not None).column(bound))


def _named(cells: Cells) -> Any:
    return F.col(quoted(cells.name))


def _is_missing(cells: Cells) -> Any:
    return _named(cells).isNull() | F.lower(F.trim(_named(cells))).isin(sorted(MISSING_TOKENS))


def _read(cells: Cells, kind: str) -> Any:
    """The column, or what its text holds. A cast alone would give null for bad text, and drop the row."""
    if kind_of_type(cells.array.type) != TEXT or kind == TEXT:
        return _named(cells)
    text = F.trim(_named(cells))
    if kind == DATETIME:
        value = F.when(text.rlike(r"^\d{4}-"), F.try_to_timestamp(text))
    elif kind == NUMERIC:
        value = F.when(text.rlike(f"^{comparing.NUMBER.pattern}$"), text.cast("double"))
    else:
        true, false = ([word for word in TRUTHS if TRUTHS[word] == truth] for truth in (True, False))
        value = F.when(F.lower(text).isin(true), True).when(F.lower(text).isin(false), False)
    complaint = f"--where reads column {cells.name!r} as {comparing.NOUNS[kind]}, but it holds: "
    refusal = F.raise_error(F.concat(F.lit(complaint), F.substring(text, 1, 60)))
    return F.when(_is_missing(cells), None).when(value.isNotNull(), value).otherwise(refusal)


class _Translation:
    def __init__(self, blank: pa.Table, is_in_utc: bool) -> None:
        self._blank, self._is_in_utc = blank, is_in_utc

    def column(self, where: Condition) -> Any:
        if isinstance(where, And | Or):
            return reduce(
                operator.and_ if isinstance(where, And) else operator.or_, map(self.column, where.parts)
            )
        if isinstance(where, Not):
            return ~self.column(where.parts[0])
        cells, *others = (Cells.of(self._blank, name) for name in where.columns)
        if isinstance(where, IsNull):
            return _is_missing(cells) if where.counts_words else _named(cells).isNull()
        if any(pa.types.is_null(each.array.type) for each in (cells, *others)):
            return F.lit(None).cast("boolean")
        if isinstance(where, CompareColumns):
            kind = comparing.shared_kind(cells, others[0], [where.seen.get(name) for name in where.columns])
            return _OPERATORS[where.op](_read(cells, kind), _read(others[0], kind))
        if isinstance(where, In):
            return self._is_among(cells, where.values)
        assert isinstance(where, Compare)
        if where.value is None:
            return F.lit(None).cast("boolean")
        return _OPERATORS[where.op](*self._sides(cells, comparing.meant(cells, where.op, where.value)))

    def _is_among(self, cells: Cells, values: tuple[Literal, ...]) -> Any:
        by_type: dict[type, list[tuple[Any, Any]]] = {}
        for value in (comparing.meant(cells, "=", value) for value in values if value is not None):
            by_type.setdefault(type(value), []).append(self._sides(cells, value))
        tests = [sides[0][0].isin([literal for _, literal in sides]) for sides in by_type.values()]
        return reduce(operator.or_, tests + [F.lit(None).cast("boolean")] * (None in values))

    def _sides(self, cells: Cells, value: Any) -> tuple[Any, Any]:
        kind, stored = kind_of_literal(value), cells.array.type
        column = _read(cells, kind)
        if isinstance(value, str):
            is_trimmed = isinstance(value, Quoted) and cells.decimal
            return F.trim(column) if is_trimmed else column, F.lit(str(value))
        if isinstance(value, date):
            return column, self._time(stored, value)
        if kind != NUMERIC:
            return column, F.lit(value)
        if kind_of_type(stored) == TEXT or pa.types.is_floating(stored):
            return column, F.lit(float(value))
        nearest, side = comparing.nearest_of(stored, value)
        return column, F.lit(float(value) if side else nearest)

    def _time(self, stored: pa.DataType, value: date) -> Any:
        """From text, since Spark would read a Python time by the driver's own zone and calendar."""
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        if kind_of_type(stored) == TEXT or getattr(stored, "tz", None):
            has_zone = moment.tzinfo or not self._is_in_utc or kind_of_type(stored) == TEXT
            return F.lit((moment if has_zone else moment.replace(tzinfo=UTC)).isoformat()).cast("timestamp")
        clock = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        if pa.types.is_date(stored) and clock.time() == time():
            return F.lit(clock.date().isoformat()).cast("date")
        return F.lit(clock.isoformat()).cast("timestamp_ntz")

"""A condition as Spark's Column objects, which Spark can push down to whatever it reads."""

import operator
from datetime import UTC, date, datetime, time
from functools import reduce
from typing import Any

import pyarrow as pa

from lrcore.columns.booleans import TRUTHS
from lrcore.columns.cells import MISSING_TOKENS, Cells
from lrcore.columns.column import DATETIME, NUMERIC, TEXT
from lrspark.engines.spark.backends import backend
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
    translation = _Translation(backend(frame.sparkSession).functions, blank, is_in_utc=head is not None)
    return frame.where(translation.column(bound))


class _Translation:
    def __init__(self, functions: Any, blank: pa.Table, is_in_utc: bool) -> None:
        self._sql, self._blank, self._is_in_utc = functions, blank, is_in_utc

    def column(self, where: Condition) -> Any:
        if isinstance(where, And | Or):
            return reduce(
                operator.and_ if isinstance(where, And) else operator.or_, map(self.column, where.parts)
            )
        if isinstance(where, Not):
            return ~self.column(where.parts[0])
        cells, *others = (Cells.of(self._blank, name) for name in where.columns)
        if isinstance(where, IsNull):
            return self._is_missing(cells) if where.counts_words else self._named(cells).isNull()
        if any(pa.types.is_null(each.array.type) for each in (cells, *others)):
            return self._sql.lit(None).cast("boolean")
        if isinstance(where, CompareColumns):
            kind = comparing.shared_kind(cells, others[0], [where.seen.get(name) for name in where.columns])
            return _OPERATORS[where.op](self._read(cells, kind), self._read(others[0], kind))
        if isinstance(where, In):
            return self._is_among(cells, where.values)
        assert isinstance(where, Compare)
        if where.value is None:
            return self._sql.lit(None).cast("boolean")
        return _OPERATORS[where.op](*self._sides(cells, comparing.meant(cells, where.op, where.value)))

    def _is_among(self, cells: Cells, values: tuple[Literal, ...]) -> Any:
        by_type: dict[type, list[tuple[Any, Any]]] = {}
        for value in (comparing.meant(cells, "=", value) for value in values if value is not None):
            by_type.setdefault(type(value), []).append(self._sides(cells, value))
        tests = [sides[0][0].isin([literal for _, literal in sides]) for sides in by_type.values()]
        return reduce(operator.or_, tests + [self._sql.lit(None).cast("boolean")] * (None in values))

    def _sides(self, cells: Cells, value: Any) -> tuple[Any, Any]:
        kind, stored = kind_of_literal(value), cells.array.type
        column = self._read(cells, kind)
        if isinstance(value, str):
            is_trimmed = isinstance(value, Quoted) and cells.decimal
            return self._sql.trim(column) if is_trimmed else column, self._sql.lit(str(value))
        if isinstance(value, date):
            return column, self._time(stored, value)
        if kind != NUMERIC:
            return column, self._sql.lit(value)
        if kind_of_type(stored) == TEXT or pa.types.is_floating(stored):
            return column, self._sql.lit(float(value))
        nearest, side = comparing.nearest_of(stored, value)
        return column, self._sql.lit(float(value) if side else nearest)

    def _time(self, stored: pa.DataType, value: date) -> Any:
        """From text, since Spark would read a Python time by the driver's own zone and calendar."""
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        if kind_of_type(stored) == TEXT or getattr(stored, "tz", None):
            has_zone = moment.tzinfo or not self._is_in_utc or kind_of_type(stored) == TEXT
            return self._sql.lit((moment if has_zone else moment.replace(tzinfo=UTC)).isoformat()).cast(
                "timestamp"
            )
        clock = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        if pa.types.is_date(stored) and clock.time() == time():
            return self._sql.lit(clock.date().isoformat()).cast("date")
        return self._sql.lit(clock.isoformat()).cast("timestamp_ntz")

    def _named(self, cells: Cells) -> Any:
        return self._sql.col(quoted(cells.name))

    def _is_missing(self, cells: Cells) -> Any:
        return self._named(cells).isNull() | self._sql.lower(self._sql.trim(self._named(cells))).isin(
            sorted(MISSING_TOKENS)
        )

    def _read(self, cells: Cells, kind: str) -> Any:
        """The column, or what its text holds. A cast alone would give null for bad text, and drop the row."""
        if kind_of_type(cells.array.type) != TEXT or kind == TEXT:
            return self._named(cells)
        text = self._sql.trim(self._named(cells))
        if kind == DATETIME:
            value = self._sql.when(text.rlike(r"^\d{4}-"), self._sql.try_to_timestamp(text))
        elif kind == NUMERIC:
            value = self._sql.when(text.rlike(f"^{comparing.NUMBER.pattern}$"), text.cast("double"))
        else:
            true, false = ([word for word in TRUTHS if TRUTHS[word] == truth] for truth in (True, False))
            value = self._sql.when(self._sql.lower(text).isin(true), True).when(
                self._sql.lower(text).isin(false), False
            )
        complaint = f"--where reads column {cells.name!r} as {comparing.NOUNS[kind]}, but it holds: "
        refusal = self._sql.raise_error(
            self._sql.concat(self._sql.lit(complaint), self._sql.substring(text, 1, 60))
        )
        return self._sql.when(self._is_missing(cells), None).when(value.isNotNull(), value).otherwise(refusal)

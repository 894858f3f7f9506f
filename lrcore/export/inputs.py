"""Reading a model's columns in SQL, by the rules of lrcore.columns."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress

from lrcore.columns.booleans import PAIRS
from lrcore.columns.column import BOOLEAN, DATETIME, VECTOR, Column
from lrcore.columns.levels import KEY_SEPARATOR
from lrcore.columns.zones import NO_ZONE
from lrcore.export.dates import as_iso, milliseconds
from lrcore.export.dialects import SPARK, Dialect
from lrcore.expression import Inexpressible

THOUSANDS = "^-?[1-9][0-9]{0,2}(,[0-9]{3})+([.][0-9]+)?$"
_WHOLE = ("tinyint", "smallint", "int", "bigint")
_NUMBER = re.compile(rf"{'|'.join(_WHOLE)}|float|double|boolean|decimal\(\d+,\d+\)")


def complaint(column: Column) -> str:
    """About a cell that SQL cannot read as this column's."""
    if column.kind == VECTOR:
        return f"Column {column.name!r} should hold vectors of {column.width} numbers."
    is_date = column.kind == DATETIME
    form, kind = ("a date like 2024-01-31", "a date") if is_date else ("a plain number", "a number")
    return f"Column {column.name!r} holds text that is not {form}. Cast it to {kind}."


class Inputs(ABC):
    """Each method gives an expression that is cheap to repeat. Costly ones are computed once, in `named`."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.prepared: dict[str, str] = {}  # computed before those, which may use them
        self.named: dict[str, str] = {}

    @property
    def steps(self) -> list[dict[str, str]]:
        return [self.prepared, self.named]

    def _once(self, expression: str) -> str:
        name = f"_lrspark_0_{len(self.named)}"
        self.named[name] = expression
        return name

    @abstractmethod
    def number(self, column: Column, position: int = 0) -> str:
        """A double, which is NULL or not finite where it is missing."""

    @abstractmethod
    def _find(self, columns: Sequence[str], places: Mapping[str, int]) -> str: ...

    def place(self, columns: Sequence[str], places: Mapping[str, int], unknown: int) -> str:
        """The number of a row's level or, with several columns, of its group."""
        return self._once(f"coalesce({self._find(columns, places)}, {unknown})") if places else str(unknown)

    def _element(self, cell: str, column: Column, position: int) -> str:
        sql = self.dialect
        error = sql.error(complaint(column))
        element = f"CAST({sql.item(cell, str(position))} AS DOUBLE)"
        return f"CASE WHEN {sql.length}({cell}) <> {column.width} THEN {error} ELSE {element} END"

    def _spelt(self, cell: str) -> str:
        sql = self.dialect
        text = sql.trimmed(sql.as_text(cell))
        return (
            f"CASE WHEN {cell} IS NULL THEN '' WHEN {text} IN ('True', 'TRUE', 'False', 'FALSE') "
            f"THEN lower({text}) ELSE {sql.without_zeros(sql.composed(text))} END"
        )

    def _joined(self, parts: Sequence[str]) -> str:
        return f" || {self.dialect.text(KEY_SEPARATOR)} || ".join(parts)


class OfAnyType(Inputs):
    """A value that SQL cannot read as the scorer does stops the query."""

    @abstractmethod
    def _level(self, column: str, levels: set[str]) -> str:
        """A cell as the scorer would spell it, at least if it is one of these."""

    def _find(self, columns: Sequence[str], places: Mapping[str, int]) -> str:
        keys = [key.split(KEY_SEPARATOR, len(columns) - 1) for key in places]
        levels = [self._level(name, {key[part] for key in keys}) for part, name in enumerate(columns)]
        return self.dialect.lookup(places, self._joined(levels))


class Untyped(OfAnyType):
    """In Spark and DuckDB."""

    def __init__(self, dialect: Dialect, table: str, is_brief: bool) -> None:
        """A brief query reads numbers by a cast alone."""
        super().__init__(dialect)
        self._table, self._is_brief = table, is_brief
        self._truths = {
            is_boolean: [", ".join(map(dialect.text, words)) for words in zip(*pairs, strict=True)]
            for is_boolean, pairs in ((True, PAIRS), (False, PAIRS[:1]))
        }

    def number(self, column: Column, position: int = 0) -> str:
        sql, cell = self.dialect, self.dialect.name(self._table, column.name)
        if column.kind == VECTOR:
            return self._once(self._element(cell, column, position))
        text = f"trim(CAST({cell} AS {sql.string}))"
        if column.unit:
            bare = f"_lrspark_bare_{len(self.prepared)}"
            self.prepared[bare], text = sql.without_unit(sql.trimmed(text), column.unit), bare
        is_missing = f"{cell} IS NULL OR {sql.is_missing(text)}"
        is_date = column.kind == DATETIME
        error = sql.error(complaint(column))
        if self._is_brief and not (is_date or column.unit):
            return self._once(f"coalesce(try_cast({cell} AS DOUBLE), nvl2({cell}, {error}, NULL))")
        if is_date:
            iso = f"_lrspark_iso_{len(self.prepared)}"
            self.prepared[iso] = as_iso(sql, cell, text, column.date_format)
            read, written = milliseconds(sql, cell, iso, column.zone), ""
        else:
            read = f"try_cast({cell} AS DOUBLE)"
            read = f"coalesce({read}, try_cast({text} AS DOUBLE))" if column.unit else read
            true, false = self._truths[column.kind == BOOLEAN]
            written = (
                f"WHEN lower({text}) IN ({true}) THEN 1 WHEN lower({text}) IN ({false}) THEN 0 "
                f"WHEN {sql.matches}({text}, '{THOUSANDS}') "
                f"THEN try_cast(replace({text}, ',', '') AS DOUBLE) "
            )
        otherwise = f"CASE WHEN {is_missing} THEN CAST(NULL AS DOUBLE) {written}ELSE {error} END"
        if is_date:
            return self._once(f"coalesce({read}, {otherwise})")
        # The test of the type is settled in planning, so a column of doubles pays nothing for the rest.
        return self._once(
            f"CASE WHEN typeof({cell}) IN ({sql.floats}) THEN {read} ELSE coalesce({read}, {otherwise}) END"
        )

    def _level(self, column: str, levels: set[str]) -> str:
        sql, cell = self.dialect, self.dialect.name(self._table, column)
        text = f"CAST({cell} AS {sql.string})"
        value = f"try_cast({text} AS DOUBLE)"
        # Each engine has its own way to write very small and very large numbers, so those match by value.
        by_value = "".join(
            f"WHEN {value} = {sql.number(float(level))} THEN {sql.text(level)} "
            for level in sorted(filter(_is_extreme_fraction, levels))
        )
        floating = (
            f"CASE WHEN {cell} IS NULL OR isnan({value}) THEN '' {by_value}"
            f"WHEN {value} % 1 = 0 THEN CAST(try_cast({value} AS DECIMAL(38, 0)) AS {sql.string}) "
            f"ELSE {text} END"
        )
        error = sql.error(f"Column {column!r} holds times with a zone as categories. Cast it to text in UTC.")
        return (
            f"CASE WHEN typeof({cell}) IN ({sql.floats}) THEN {floating} "
            f"WHEN typeof({cell}) = '{sql.instant}' AND {cell} IS NOT NULL THEN {error} "
            f"WHEN lower(typeof({cell})) LIKE 'timestamp%' THEN coalesce(substr({text}, 1, 19), '') "
            f"ELSE {self._spelt(cell)} END"
        )


def _is_extreme_fraction(level: str) -> bool:
    with suppress(ValueError):
        value = float(level)
        is_extreme = abs(value) < 1e-3 or abs(value) >= 1e7
        return is_extreme and str(value) == level and not value.is_integer()
    return False


class SparkTyped(Inputs):
    """Columns of known Spark types. Anything whose result could differ from the scorer's is refused."""

    def __init__(self, columns: Mapping[str, tuple[str, str]]) -> None:
        """For each of the model's columns, its reference in SQL and its type."""
        super().__init__(SPARK)
        self._columns = columns

    def number(self, column: Column, position: int = 0) -> str:
        cell, kind = self._columns[column.name]
        if column.kind == VECTOR:
            if kind in (f"array<{element}>" for element in (*_WHOLE, "float", "double")):
                return self._element(cell, column, position)
        elif column.kind == DATETIME:
            if kind == "date" and column.zone in (None, NO_ZONE):
                return f"(unix_date({cell}) * 86400000D)"
            if kind == "timestamp":
                shown = f"from_utc_timestamp({cell}, current_timezone())"
                return f"(unix_micros({shown if column.zone == NO_ZONE else cell}) / 1000D)"
        elif _NUMBER.fullmatch(kind):
            return cell if kind == "double" else f"CAST({cell} AS DOUBLE)"
        raise Inexpressible(f"Column {column.name!r} is {kind}.")

    def _find(self, columns: Sequence[str], places: Mapping[str, int]) -> str:
        cells, kinds = zip(*(self._columns[name] for name in columns), strict=True)
        if not set(kinds) <= {"string", "boolean", *_WHOLE} or not all(map(str.isascii, places)):
            raise Inexpressible("Spark could spell these levels in another way.")
        plain = SPARK.lookup(
            places, self._joined([f"coalesce(CAST({cell} AS STRING), '')" for cell in cells])
        )
        if "string" not in kinds:
            return plain
        # Most cells are already spelt in the standard way.
        return f"{plain}, {SPARK.lookup(places, self._joined(list(map(self._spelt, cells))))}"

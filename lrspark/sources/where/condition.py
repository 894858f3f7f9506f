"""Which rows to keep: a tree that tasks test with PyArrow alone, with SQL's meaning for nulls."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.cells import Cells, blank_missing
from lrcore.columns.column import TEXT, Column
from lrcore.columns.names import Names
from lrcore.errors import DataError
from lrspark.sources.where import comparing
from lrspark.sources.where.comparing import Literal, kind_of_literal, kind_of_type

Head = Callable[[list[str]], pa.Table]  # the first rows of some columns, unfiltered
Outcomes = tuple[np.ndarray, np.ndarray]  # for each group of rows: may one be true, and may one be false?


@dataclass(frozen=True)
class Range:
    """Statistics of one column in several groups of rows. Each is null where it is not known."""

    low: pa.Array
    high: pa.Array
    nulls: pa.Array
    rows: pa.Array


@dataclass(frozen=True)
class Groups:
    """What is known of files or row groups without reading them."""

    count: int
    values: Mapping[str, Cells] = field(default_factory=dict)  # that all of a group's rows share
    ranges: Mapping[str, Range] = field(default_factory=dict)


def _flags(mask: pa.Array, if_null: bool) -> np.ndarray:
    return mask.fill_null(if_null).to_numpy(zero_copy_only=False)


class Condition:
    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for test in self.tests() for name in test.columns))

    def tests(self) -> "Iterator[Test]":
        raise NotImplementedError

    def with_tests(self, change: "Callable[[Test], Test]") -> "Condition":
        raise NotImplementedError

    def mask(self, table: pa.Table) -> pa.Array:
        """True, false or null for each row. Only true keeps it."""
        raise NotImplementedError

    def outcomes(self, groups: Groups) -> Outcomes:
        raise NotImplementedError

    def may_hold(self, groups: Groups) -> np.ndarray:
        """False for each group that is sure to have no row to keep."""
        return self.outcomes(groups)[0]

    def bound(self, schema: pa.Schema, head: Head) -> "Condition":
        """With the table's own spelling of each column. Fails now if a column or its type does not suit."""
        names = Names(schema.names)
        bound = self.with_tests(lambda test: test.renamed(names.__getitem__))
        bound.mask(pa.schema(map(schema.field, bound.columns)).empty_table())
        return bound


@dataclass(frozen=True, init=False)
class _Junction(Condition):
    parts: tuple[Condition, ...]

    def __init__(self, *parts: Condition) -> None:
        object.__setattr__(self, "parts", parts)

    def tests(self) -> "Iterator[Test]":
        return (test for part in self.parts for test in part.tests())

    def with_tests(self, change: "Callable[[Test], Test]") -> Condition:
        return type(self)(*(part.with_tests(change) for part in self.parts))


class And(_Junction):
    def mask(self, table: pa.Table) -> pa.Array:
        return reduce(pc.and_kleene, (part.mask(table) for part in self.parts))

    def outcomes(self, groups: Groups) -> Outcomes:
        true, false = zip(*(part.outcomes(groups) for part in self.parts), strict=True)
        return reduce(np.logical_and, true), reduce(np.logical_or, false)


class Or(_Junction):
    def mask(self, table: pa.Table) -> pa.Array:
        return reduce(pc.or_kleene, (part.mask(table) for part in self.parts))

    def outcomes(self, groups: Groups) -> Outcomes:
        true, false = zip(*(part.outcomes(groups) for part in self.parts), strict=True)
        return reduce(np.logical_or, true), reduce(np.logical_and, false)


class Not(_Junction):
    """Of one part."""

    def mask(self, table: pa.Table) -> pa.Array:
        return pc.invert(self.parts[0].mask(table))

    def outcomes(self, groups: Groups) -> Outcomes:
        return self.parts[0].outcomes(groups)[::-1]


@dataclass(frozen=True)
class Test(Condition):
    """A leaf of the tree."""

    column: str
    # What the first rows showed columns of unknown type to hold.
    seen: Mapping[str, Column] = field(default_factory=dict, kw_only=True, compare=False, repr=False)

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def tests(self) -> "Iterator[Test]":
        yield self

    def with_tests(self, change: "Callable[[Test], Test]") -> Condition:
        return change(self)

    def renamed(self, name_of: Callable[[str], str]) -> "Test":
        return replace(self, column=name_of(self.column))

    def mask(self, table: pa.Table) -> pa.Array:
        return self._mask(Cells.of(table, self.column))

    def outcomes(self, groups: Groups) -> Outcomes:
        try:
            if len(self.columns) == 1 and self.column in groups.values:
                return self._of_values(groups.values[self.column])
            if len(self.columns) == 1 and self.column in groups.ranges:
                return self._of_range(groups.ranges[self.column])
        except DataError:  # for whatever reads those rows to report
            pass
        return np.ones(groups.count, bool), np.ones(groups.count, bool)

    def _mask(self, cells: Cells) -> pa.Array:
        raise NotImplementedError

    def _of_values(self, cells: Cells) -> Outcomes:
        mask = self._mask(cells)
        return _flags(mask, False), ~_flags(mask, True)

    def _of_range(self, span: Range) -> Outcomes:
        raise NotImplementedError


@dataclass(frozen=True)
class Compare(Test):
    """`op` is one of = != < <= > >=."""

    op: str
    value: Literal

    def _mask(self, cells: Cells) -> pa.Array:
        return comparing.with_literal(cells, self.op, self.value, self.seen.get(self.column))

    def _of_range(self, span: Range) -> Outcomes:
        return _may_be(span, self.op, self.value), _may_be(span, comparing.OPPOSITES[self.op], self.value)


@dataclass(frozen=True)
class CompareColumns(Test):
    op: str
    other: str

    @property
    def columns(self) -> list[str]:
        return [self.column, self.other]

    def renamed(self, name_of: Callable[[str], str]) -> Test:
        return replace(self, column=name_of(self.column), other=name_of(self.other))

    def mask(self, table: pa.Table) -> pa.Array:
        left, right = (Cells.of(table, name) for name in self.columns)
        return comparing.with_column(left, self.op, right, [self.seen.get(name) for name in self.columns])


@dataclass(frozen=True)
class In(Test):
    values: tuple[Literal, ...]

    def _mask(self, cells: Cells) -> pa.Array:
        return comparing.is_among(cells, self.values, self.seen.get(self.column))

    def _of_range(self, span: Range) -> Outcomes:
        true = (_may_be(span, "=", value) for value in self.values)
        return reduce(np.logical_or, true, np.zeros(len(span.low), bool)), np.ones(len(span.low), bool)


@dataclass(frozen=True)
class IsNull(Test):
    """Among numbers and dates that are written as text, NA and its like are null too."""

    @property
    def counts_words(self) -> bool:
        return self.column in self.seen and self.seen[self.column].kind != TEXT

    def _mask(self, cells: Cells) -> pa.Array:
        return (blank_missing(cells.decoded()) if self.counts_words else cells.decoded()).is_null()

    def _of_values(self, cells: Cells) -> Outcomes:
        array = cells.decoded()
        blank = blank_missing(array) if cells.decimal else array
        return _flags(blank.is_null(), True), _flags(array.is_valid(), True)

    def _of_range(self, span: Range) -> Outcomes:
        return _flags(pc.greater(span.nulls, 0), True), _flags(pc.less(span.nulls, span.rows), True)


def _may_be(span: Range, op: str, value: Literal) -> np.ndarray:
    has_values = _flags(pc.less(span.nulls, span.rows), True) & (value is not None)
    low, high = span.low, span.high
    if kind_of_type(low.type) == TEXT != kind_of_literal(value):  # '10' comes before '9'
        return has_values
    if pa.types.is_floating(low.type):  # statistics leave out NaN, which is above every number
        low, high = pc.if_else(pc.is_nan(low), pa.scalar(None, low.type), low), pa.nulls(len(high), high.type)

    def may(bound: pa.Array, op: str) -> np.ndarray:
        return _flags(comparing.with_literal(Cells("", bound), op, value), True)

    if op == "=":
        return has_values & may(low, "<=") & may(high, ">=")
    if op == "!=":
        return has_values & (may(low, "<") | may(high, ">"))
    return has_values & may(low if "<" in op else high, op)

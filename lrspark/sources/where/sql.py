"""`--where`: SQL to a condition. sqlglot parses it, on the driver, and it is never run as a query."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.cells import Cells, blank_missing
from lrcore.columns.column import DATETIME, NUMERIC, TEXT, Column
from lrcore.columns.date_forms import date_evidence, decide_pattern
from lrcore.columns.names import Names
from lrcore.columns.numbers import read_numbers
from lrcore.errors import DataError, UsageError
from lrspark.sources.where.comparing import MIRRORED, Literal, Quoted, kind_of_type, meant, number_in, time_in
from lrspark.sources.where.condition import (
    And,
    Compare,
    CompareColumns,
    Condition,
    Groups,
    Head,
    In,
    IsNull,
    Not,
    Or,
    Outcomes,
    Test,
)

_OPERATORS = {"eq": "=", "neq": "!=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_GRAMMAR = (
    "It takes columns and literals, with = != < <= > >=, IN, BETWEEN, IS NULL, AND, OR and NOT. Put text and "
    "dates in single quotes, as in day >= '2027-01-31', and an unusual column name in backticks."
)


@dataclass(frozen=True)
class Where(Condition):
    """As typed. Until it is bound to a table, a name in double quotes is taken for a column."""

    text: str
    tree: Condition
    date_format: str | None = None
    trained: Mapping[str, Column] = field(default_factory=dict, compare=False)  # a model's columns

    @classmethod
    def parse(cls, text: Any) -> "Where":
        if not isinstance(text, str) or not text.strip():
            raise UsageError(f'--where must be a condition in SQL, such as "age >= 18", not {text!r}.')
        return cls(text, _Translation(text, lambda _: True).condition())

    def __str__(self) -> str:
        return self.text

    def tests(self) -> Iterator[Test]:
        return self.tree.tests()

    def outcomes(self, groups: Groups) -> Outcomes:
        return self.tree.outcomes(groups)

    def bound(self, schema: pa.Schema, head: Head) -> Condition:
        names = Names(schema.names, "the data that --where tests")
        tree = _Translation(self.text, lambda name: names.get(name) is not None).condition()
        # A junction lists each column once, where `x = x` alone would list it twice.
        tree = And(tree).with_tests(lambda test: test.renamed(names.__getitem__))
        blank = pa.schema(field for field in schema if field.name in tree.columns)
        if len(blank) > len(tree.columns):
            raise DataError("--where names a column that the data has twice. Rename or drop one.")
        cells = {name: Cells.of(blank.empty_table(), name) for name in tree.columns}
        doubts = list(dict.fromkeys(name for test in tree.tests() for name in _in_doubt(test, cells)))
        first = head(doubts) if doubts else None

        def informed(test: Test) -> Test:
            seen = {name: self._held(Cells.of(first, name), test) for name in _in_doubt(test, cells)}
            return replace(test, seen=seen)

        return tree.with_tests(informed).bound(schema, head)

    def _held(self, cells: Cells, test: Test) -> Column:
        """Whether the first rows of a column of text are dates, numbers or neither."""
        if (trained := self.trained.get(cells.name)) and trained.kind == DATETIME:
            return trained
        texts = blank_missing(cells.decoded()).drop_null()
        evidence = date_evidence(texts, np.ones(len(texts), np.int64), self.date_format)
        if isinstance(test, IsNull) and max(evidence.read.values(), default=0) * 2 > len(texts):
            return Column(cells.name, DATETIME)  # whether day or month comes first does not matter
        if pattern := decide_pattern(evidence, len(texts), cells.name, self.date_format):
            return Column(cells.name, DATETIME, pattern)
        if not cells.decimal:
            return Column(cells.name, TEXT)
        unreadable = read_numbers(texts, cells.decimal)[1]
        return Column(cells.name, TEXT if len(unreadable) * 2 > len(texts) else NUMERIC)


def _in_doubt(test: Test, cells: Mapping[str, Cells]) -> list[str]:
    """The columns of text whose reading the test itself leaves open."""
    texts = [name for name in test.columns if kind_of_type(cells[name].array.type) == TEXT]
    if isinstance(test, Compare | In):
        values = test.values if isinstance(test, In) else [test.value]
        return [name for name in texts if any(isinstance(meant(cells[name], "=", v), date) for v in values)]
    has_dates = any(kind_of_type(cells[name].array.type) == DATETIME for name in test.columns)
    return [name for name in texts if cells[name].decimal or has_dates]


@cache
def _dialect() -> Any:
    try:
        from sqlglot import Dialect, tokens
    except ImportError:
        raise UsageError(
            "--where needs the package sqlglot on the driver, though not on the executors: "
            "pip install sqlglot."
        ) from None

    class StandardWithBackticks(Dialect):
        class Tokenizer(tokens.Tokenizer):
            IDENTIFIERS = ['"', "`"]  # noqa: RUF012

    return StandardWithBackticks()


@dataclass(frozen=True)
class _Name:
    text: str
    may_be_string: bool


class _Translation:
    def __init__(self, text: str, is_column: Callable[[str], bool]) -> None:
        self._text, self._is_column = text, is_column

    def condition(self) -> Condition:
        dialect = _dialect()
        from sqlglot import errors, exp

        try:
            node, *others = dialect.parse_into(exp.Condition, self._text)
            if node is not None and not any(others):
                return self._condition(node)
        except (errors.SqlglotError, RecursionError):
            pass
        raise UsageError(f"--where {self._text!r} is not one condition in SQL. {_GRAMMAR}")

    def _refusal(self, node: Any) -> UsageError:
        return UsageError(f"--where cannot use {node.sql()[:80]!r}. {_GRAMMAR}")

    def _condition(self, node: Any) -> Condition:
        given = {name for name, value in node.args.items() if value}
        if node.key in ("and", "or"):
            return (And if node.key == "and" else Or)(*map(self._condition, node.flatten()))
        if node.key in ("not", "paren"):
            return Not(self._condition(node.this)) if node.key == "not" else self._condition(node.this)
        if node.key in _OPERATORS:
            return self._comparison(node, node.this, _OPERATORS[node.key], node.expression)
        if node.key == "between" and given == {"this", "low", "high"}:
            low = self._comparison(node, node.this, ">=", node.args["low"])
            return And(low, self._comparison(node, node.this, "<=", node.args["high"]))
        if node.key == "in" and given == {"this", "expressions"}:
            return _one_of([self._comparison(node, node.this, "=", each) for each in node.expressions])
        is_null = node.key == "is" and node.expression.key == "null"
        if is_null and isinstance(name := self._operand(node.this), _Name):
            return Not(IsNull(name.text)) if "negate" in given else IsNull(name.text)
        if node.key == "column" and isinstance(name := self._operand(node), _Name):
            return Compare(name.text, "=", True)
        raise self._refusal(node)

    def _comparison(self, node: Any, first: Any, op: str, second: Any) -> Test:
        left, right = self._operand(first), self._operand(second)
        if isinstance(left, _Name) and isinstance(right, _Name):
            if right.may_be_string and not self._is_column(right.text):
                return Compare(left.text, op, Quoted(right.text))
            if left.may_be_string and not self._is_column(left.text):
                return Compare(right.text, MIRRORED[op], Quoted(left.text))
            return CompareColumns(left.text, op, right.text)
        if isinstance(left, _Name) and not isinstance(right, _Name):
            return Compare(left.text, op, right)
        if isinstance(right, _Name) and not isinstance(left, _Name):
            return Compare(right.text, MIRRORED[op], left)
        raise self._refusal(node)

    def _operand(self, node: Any) -> _Name | Literal:
        node = node.unnest() if node.key == "paren" else node
        if node.key == "column" and all(part.key == "identifier" for part in node.parts):
            # JSON's nested keys are columns with dots in their names.
            is_in_quotes = len(node.parts) == 1 and self._text[node.this.meta["start"]] == '"'
            return _Name(".".join(part.name for part in node.parts), is_in_quotes)
        if node.key in ("null", "boolean"):
            return node.this
        if node.is_string:
            return Quoted(node.name)
        sign, digits = ("-", node.this) if node.key == "neg" else ("", node)
        if digits.key == "literal" and (number := number_in(sign + digits.name)) is not None:
            return number
        if node.key == "cast" and node.this.is_string and (moment := time_in(node.this.name)):
            if node.to.is_type("date"):
                return moment.date()
            if node.to.is_type("timestamp", "timestamptz", "timestampntz", "datetime"):
                return moment
        raise self._refusal(node)


def _one_of(tests: list[Test]) -> Condition:
    values = tuple(test.value for test in tests if isinstance(test, Compare))
    is_plain = len(values) == len(tests) and len({test.column for test in tests}) == 1
    return In(tests[0].column, values) if is_plain else Or(*tests)

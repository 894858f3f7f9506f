"""Formulas over a row's columns. Each is written once, then evaluated with NumPy or compiled for export."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from lrcore.columns.column import DAY, Column, Gap
from lrcore.columns.derived import Derived, Product, Transformed, logarithm, power
from lrcore.errors import DataError


class Inexpressible(DataError):
    """An export could not give the scorer's result."""


@dataclass(eq=False, slots=True)
class Expr:
    """An operation on other expressions and on a constant. One that is used twice is computed once."""

    operation: str
    operands: tuple["Expr", ...] = ()
    constant: Any = None
    equals: Derived | None = None  # a column that a block can give, so that NumPy need not work it out

    def __add__(self, other: "Operand") -> "Expr":
        return other if self is ZERO and isinstance(other, Expr) else apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Expr":
        return apply("subtract", self, other)

    def __mul__(self, other: "Operand") -> "Expr":
        if other is ONE:
            return self
        return other if self is ONE and isinstance(other, Expr) else apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Expr":
        return apply("divide", self, other)


Operand = Expr | float


def literal(value: float) -> Expr:
    return Expr("literal", constant=float(value))


ZERO, ONE = literal(0), literal(1)


def apply(operation: str, *operands: Operand, constant: Any = None) -> Expr:
    """For an operation in `_IN_NUMPY`."""
    return Expr(
        operation, tuple([each if isinstance(each, Expr) else literal(each) for each in operands]), constant
    )


def number(column: Column, position: int = 0) -> Expr:
    """A dense column's value, which is not finite where it is missing."""
    if isinstance(column, Gap):
        start, end = map(number, column.between)
        return (end - start) / DAY
    if isinstance(column, Transformed):
        operation = "log" if column.exponent is None else "power"
        return Expr(operation, (number(column.operands[0]),), column.exponent, column)
    if isinstance(column, Product):
        factors = zip(map(number, column.operands), column.fills, strict=True)
        *first, last = (if_known(value, value, fill) for value, fill in factors)
        return Expr("multiply", (reduce(Expr.__mul__, first), last), equals=column)
    return Expr("number", constant=(column, position))


def level(columns: Sequence[str], places: Mapping[str, int], otherwise: int) -> Expr:
    """The place of a row's level or, with several columns, of its group."""
    return Expr("level", constant=(tuple(columns), places, otherwise))


def if_known(value: Expr, then: Operand, otherwise: Operand) -> Expr:
    return apply("if_known", value, then, otherwise)


def clip(value: Expr, low: float, high: float) -> Expr:
    """A missing value stays missing."""
    return apply("clip", value, low, high)


def item(table: Sequence[float], index: Expr) -> Expr:
    if index.operation == "literal":
        return literal(table[int(index.constant)])
    return apply("item", index, constant=table)


def _if_known(values: np.ndarray, then: Any, otherwise: Any) -> Any:
    is_known = np.isfinite(values)
    return then if np.ndim(then) and is_known.all() else np.where(is_known, then, otherwise)


def _position(values: np.ndarray, knots: Sequence[float]) -> np.ndarray:
    """As np.interp onto 0, 1, 2 and so on, whose binary search is several times slower than counting."""
    points = np.array(knots)
    values = np.minimum(np.maximum(values, points[0]), points[-1])
    passed = values >= points[1:-1, None]
    pieces = passed.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(points))).astype(np.intp)
    return pieces + (values - points.take(pieces)) / np.diff(points).take(pieces)


# What each operation means. The constant, if it has one, comes last.
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "literal": float,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "exp": np.exp,
    "log": logarithm,
    "power": power,
    "floor": np.floor,
    "sum": lambda *values: reduce(np.add, values),
    "greatest": lambda *values: reduce(np.maximum, values),
    "clip": lambda value, low, high: np.minimum(np.maximum(value, low), high),
    "if_known": _if_known,
    "position": _position,
    "item": lambda index, table: np.take(table, np.asarray(index, np.intp)),
}


class Evaluation:
    """The values of expressions on some rows. `read` gives those of the leaves, such as columns."""

    def __init__(self, read: Callable[[Expr], np.ndarray]) -> None:
        self._read = read
        self._known: dict[Expr, Any] = {}

    def __getitem__(self, expression: Expr) -> Any:
        if (value := self._known.get(expression)) is None:
            if not expression.equals and (function := _IN_NUMPY.get(expression.operation)):
                constants = () if expression.constant is None else (expression.constant,)
                value = function(*map(self.__getitem__, expression.operands), *constants)
            else:
                value = self._read(expression)
            self._known[expression] = value
        return value

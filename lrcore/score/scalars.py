"""Expressions on one row, as a flat list of steps on Python's floats. A call of NumPy costs ten of them."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from lrcore.columns.column import CATEGORICAL, Column
from lrcore.columns.levels import KEY_SEPARATOR
from lrcore.expression import Evaluation, Expr


def _position(value: float, knots: Sequence[float]) -> float:
    value = knots[0] if value < knots[0] else knots[-1] if value > knots[-1] else value
    piece = bisect_right(knots, value, 1, len(knots) - 1) - 1
    return piece + (value - knots[piece]) / (knots[piece + 1] - knots[piece])


def _level(places: Mapping[str, int], otherwise: int, *levels: str) -> int:
    return places.get(KEY_SEPARATOR.join(levels), otherwise)


def _in_numpy(operation: str, constant: Any, *values: float) -> float:
    leaves = {Expr("operand"): np.asarray(value, float) for value in values}
    return float(Evaluation(leaves.__getitem__)[Expr(operation, tuple(leaves), constant)])


# The common operations. The constant, if there is one, comes last. NumPy does the rest.
_ON_FLOATS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": lambda value, by: value / by if by else _in_numpy("divide", None, value, by),
    "floor": lambda value: value // 1 if isfinite(value) else value,
    "clip": lambda value, low, high: low if value < low else high if value > high else value,
    "if_known": lambda value, then, otherwise: then if isfinite(value) else otherwise,
    "position": _position,
    "item": lambda index, table: float(table[int(index)]),
}


class Program:
    """Every cell, constant and result has a slot in one list. Equal expressions share theirs."""

    def __init__(self) -> None:
        self.cells: dict[Column, int] = {}  # the slots that the caller fills
        self._start: list[Any] = []
        self._steps: list[tuple[int, Callable[..., Any], Callable[[list[Any]], Any]]] = []
        self._slots: dict[Hashable, int] = {}

    def _new(self, value: Any = None) -> int:
        self._start.append(value)
        return len(self._start) - 1

    def _constant(self, value: Any) -> int:
        if (key := value.hex() if isinstance(value, float) else id(value)) not in self._slots:
            self._slots[key] = self._new(value)
        return self._slots[key]

    def _step(self, key: Hashable, function: Callable[..., Any], operands: list[int]) -> int:
        if (key := (key, *operands)) not in self._slots:
            first, *others = operands
            # With one index, the getter would not give a sequence.
            pick = operator.itemgetter(*operands) if others else operator.itemgetter(slice(first, first + 1))
            self._slots[key] = self._new()
            self._steps.append((self._slots[key], function, pick))
        return self._slots[key]

    def cell(self, column: Column) -> int:
        if column not in self.cells:
            self.cells[column] = self._new()
        return self.cells[column]

    def slot(self, expression: Expr) -> int:
        """Where `run` will leave its value."""
        if expression not in self._slots:
            self._slots[expression] = self._added(expression)
        return self._slots[expression]

    def _added(self, expression: Expr) -> int:
        operation, constant = expression.operation, expression.constant
        if operation == "literal":
            return self._constant(constant)
        if operation == "number":
            return self.cell(constant[0])
        if operation == "level":
            names, places, otherwise = constant
            levels = [self.cell(Column(name, CATEGORICAL)) for name in names]
            return self._step(operation, _level, [self._constant(places), self._constant(otherwise), *levels])
        operands = list(map(self.slot, expression.operands))
        constants = [] if constant is None else [self._constant(constant)]
        if operation in _ON_FLOATS:
            return self._step(operation, _ON_FLOATS[operation], operands + constants)
        return self._step((operation, *constants), partial(_in_numpy, operation, constant), operands)

    def blank(self) -> list[Any]:
        return self._start.copy()

    def run(self, slots: list[Any]) -> None:
        """On a blank list whose `cells` have been filled."""
        for slot, function, operands in self._steps:
            slots[slot] = function(*operands(slots))

"""Expressions as steps of named SQL, each using the names before it, and then the score columns."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat

from lrcore.columns.derived import power_domain
from lrcore.export.formula import mean_expressions
from lrcore.export.inputs import Inputs
from lrcore.expression import Expr, Inexpressible
from lrcore.model.model import Model

Add = Callable[[Sequence[str]], str]

TEMPLATES = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "exp": "exp({0})",
    "log": "CASE WHEN {0} > 0 THEN ln({0}) END",
    "floor": "CAST(floor({0}) AS DOUBLE)",
    # Both engines put NaN above every number, and `least` would pass over a NULL.
    "clip": "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} AND NOT isnan({0}) THEN {2} ELSE {0} END",
    "if_known": "CASE WHEN abs({0}) <= {largest} THEN {1} ELSE {2} END",
}
_WAYS = 4


@dataclass(frozen=True)
class Program:
    steps: list[dict[str, str]]
    scores: list[str]  # in the order of the scorer's added columns


def balanced_sum(terms: Sequence[str]) -> str:
    """A long chain of additions would overflow a planner's stack."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return f"({balanced_sum(terms[:half])} + {balanced_sum(terms[half:])})"


class Compiler:
    """An expression whose text would be written twice gets a name, in the first step that can hold it."""

    templates = TEMPLATES

    def __init__(self, roots: Sequence[Expr], inputs: Inputs, add: Add) -> None:
        self._inputs, self._sql, self._add = inputs, inputs.dialect, add
        # How often each operand's text is written.
        self._repeats = {"position": [2], "power": [2]} | {
            name: [text.count(f"{{{place}}}") for place in range(3)] for name, text in self.templates.items()
        }
        self._uses: dict[Expr, int] = {}
        self._known: dict[Expr, tuple[str, int]] = {}
        self._numbers: dict[object, str] = {}
        self._largest = self._sql.number(sys.float_info.max)
        self.steps: list[dict[str, str]] = []
        for root in roots:
            self._count(root, 1)

    def _count(self, expression: Expr, uses: int) -> None:
        if not (before := self._uses.get(expression, 0)):
            repeats = self._repeats.get(expression.operation) or repeat(1)
            for operand, times in zip(expression.operands, repeats, strict=False):
                if operand.operands:
                    self._count(operand, times)
        self._uses[expression] = before + uses

    def text(self, expression: Expr) -> tuple[str, int]:
        """With the number of steps that it needs before it."""
        if expression.operation == "literal":
            return self._sql.number(expression.constant), 0
        if known := self._known.get(expression):
            return known
        texts, depth = [], 0
        for text, own_depth in map(self.text, expression.operands):
            texts.append(text)
            depth = own_depth if own_depth > depth else depth
        text, depth = self._combined(expression, texts, depth)
        is_named = texts and self._uses[expression] > 1  # a leaf is cheap to repeat
        known = self._known[expression] = self._named(text, depth) if is_named else (text, depth)
        return known

    def _combined(self, expression: Expr, operands: list[str], depth: int) -> tuple[str, int]:
        if expression.operation == "position":
            return self._position(operands[0], depth, expression.constant)
        return self._operation(expression, operands), depth

    def _named(self, text: str, depth: int) -> tuple[str, int]:
        if depth == len(self.steps):
            self.steps.append({})
        name = f"_lrspark_{depth + 1}_{len(self.steps[depth])}"
        self.steps[depth][name] = text
        return name, depth + 1

    def _operation(self, expression: Expr, operands: list[str]) -> str:
        sql, constant = self._sql, expression.constant
        if template := self.templates.get(expression.operation):
            return template.format(*operands, largest=self._largest)
        match expression.operation:
            case "number":
                if constant not in self._numbers:
                    self._numbers[constant] = self._inputs.number(*constant)
                return self._numbers[constant]
            case "level":
                return self._inputs.place(*constant)
            case "power":
                raised, domain = self._power(operands[0], constant), power_domain(constant)
                return f"CASE WHEN {operands[0]} {domain} 0 THEN {raised} END" if domain else raised
            case "sum":
                return self._add(operands)
            case "greatest":
                return f"greatest({', '.join(operands)})"
            case "item":
                return sql.pick(constant, f"CAST({operands[0]} AS INT)")
        raise Inexpressible(f"SQL has no operation {expression.operation!r}.")

    def _power(self, value: str, exponent: float) -> str:
        return f"power({value}, {self._sql.number(exponent)})"

    def _flushed(self, value: str, divisors: Iterable[float]) -> str:
        """Safe to divide by any of these."""
        return f"({value})"

    def _position(self, value: str, depth: int, knots: Sequence[float]) -> tuple[str, int]:
        """A search among the pieces, a few ways in each step. Spark is slow to plan a tree of CASEs."""
        sql, pieces, stride, piece = self._sql, len(knots) - 1, 1, None
        while stride < pieces:
            stride *= _WAYS
        starts = [*knots[:-1], *[math.inf] * (stride - pieces)]
        while stride > 1:
            # `piece` counts strides of pieces, until a stride is one.
            firsts, stride = range(0, pieces, stride), stride // _WAYS
            bounds = ([starts[first + way * stride] for first in firsts] for way in range(1, _WAYS))
            passed = [
                f"CAST({value} >= {sql.pick(own, piece)} AS INT)" for own in bounds if own[0] < math.inf
            ]
            piece, depth = self._named(
                " + ".join([f"{piece} * {_WAYS}", *passed] if piece else passed), depth
            )
        within = f"least(greatest({value}, {sql.number(knots[0])}), {sql.number(knots[-1])})"
        widths = [end - start for start, end in pairwise(knots)]
        beyond = self._flushed(f"{within} - {sql.pick(knots[:-1], piece)}", widths)
        share = f"{beyond} / {sql.pick(widths, piece)}"
        return f"({piece or 0} + {share})", depth


def compile_model(
    model: Model, inputs: Inputs, add: Add = balanced_sum, kind: type[Compiler] = Compiler
) -> Program:
    sql, means = inputs.dialect, mean_expressions(model)
    labels = list(map(sql.label, model.classes))
    compiler = kind(means * (2 if labels else 1), inputs, add)  # the predicted class reads them too
    scores = [compiler.text(mean)[0] for mean in means]
    if len(labels) == 2:
        scores.insert(
            0, f"CASE WHEN {scores[0]} > {sql.number(model.threshold)} THEN {labels[1]} ELSE {labels[0]} END"
        )
    elif labels:
        likeliest = f"{sql.position}({sql.array(scores)}, greatest({', '.join(scores)})) - 1"
        scores.insert(0, sql.item(sql.array(labels), likeliest))
    return Program([step for step in (*inputs.steps, *compiler.steps) if step], scores)

"""Expressions as steps of named SQL, each using the names before it, and then the score columns."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from lrcore.export.formula import mean_expressions
from lrcore.export.inputs import Inputs
from lrcore.expression import Expr
from lrcore.model.model import Model

Add = Callable[[Sequence[str]], str]

_TEMPLATES = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "exp": "exp({0})",
    "floor": "CAST(floor({0}) AS DOUBLE)",
    # Both engines put NaN above every number, and `least` would pass over a NULL.
    "clip": "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} AND NOT isnan({0}) THEN {2} ELSE {0} END",
    "if_known": "CASE WHEN abs({0}) <= {largest} THEN {1} ELSE {2} END",
}
_LEAVES = ("literal", "number", "level")  # cheap to repeat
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


class _Compiler:
    """An expression whose text would be written twice gets a name, in the first step that can hold it."""

    def __init__(self, roots: Sequence[Expr], inputs: Inputs, add: Add) -> None:
        self._inputs, self._sql, self._add = inputs, inputs.dialect, add
        self._uses: Counter[Expr] = Counter()
        self._known: dict[Expr, tuple[str, int]] = {}
        self._numbers: dict[object, str] = {}
        self.steps: list[dict[str, str]] = []
        for root in roots:
            self._count(root, 1)

    def _count(self, expression: Expr, uses: int) -> None:
        if expression not in self._uses:
            template = _TEMPLATES.get(expression.operation, "")
            for place, operand in enumerate(expression.operands):
                self._count(
                    operand, template.count(f"{{{place}}}") or 1 + (expression.operation == "position")
                )
        self._uses[expression] += uses

    def text(self, expression: Expr) -> tuple[str, int]:
        """With the number of steps that it needs before it."""
        if expression not in self._known:
            operands = [self.text(operand) for operand in expression.operands]
            depth = max((depth for _, depth in operands), default=0)
            if expression.operation == "position":
                text, depth = self._position(operands[0][0], depth, expression.constant)
            else:
                text = self._operation(expression, [text for text, _ in operands])
            if self._uses[expression] > 1 and expression.operation not in _LEAVES:
                text, depth = self._named(text, depth)
            self._known[expression] = text, depth
        return self._known[expression]

    def _named(self, text: str, depth: int) -> tuple[str, int]:
        if depth == len(self.steps):
            self.steps.append({})
        name = f"_lrspark_{depth + 1}_{len(self.steps[depth])}"
        self.steps[depth][name] = text
        return name, depth + 1

    def _operation(self, expression: Expr, operands: list[str]) -> str:
        sql, constant = self._sql, expression.constant
        match expression.operation:
            case "literal":
                return sql.number(constant)
            case "number":
                if constant not in self._numbers:
                    self._numbers[constant] = self._inputs.number(*constant)
                return self._numbers[constant]
            case "level":
                return self._inputs.place(*constant)
            case "sum":
                return self._add(operands)
            case "greatest":
                return f"greatest({', '.join(operands)})"
            case "item":
                return sql.pick(constant, f"CAST({operands[0]} AS INT)")
        return _TEMPLATES[expression.operation].format(*operands, largest=sql.number(sys.float_info.max))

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
        share = f"({within} - {sql.pick(knots[:-1], piece)}) / {sql.pick(widths, piece)}"
        return f"({piece or 0} + {share})", depth


def compile_model(model: Model, inputs: Inputs, add: Add = balanced_sum) -> Program:
    sql, means = inputs.dialect, mean_expressions(model)
    labels = list(map(sql.label, model.classes))
    compiler = _Compiler(means * (2 if labels else 1), inputs, add)  # the predicted class reads them too
    scores = [compiler.text(mean)[0] for mean in means]
    if len(labels) == 2:
        scores.insert(
            0, f"CASE WHEN {scores[0]} > {sql.number(model.threshold)} THEN {labels[1]} ELSE {labels[0]} END"
        )
    elif labels:
        likeliest = f"{sql.position}({sql.array(scores)}, greatest({', '.join(scores)})) - 1"
        scores.insert(0, sql.item(sql.array(labels), likeliest))
    return Program([step for step in (inputs.prepared, inputs.named, *compiler.steps) if step], scores)

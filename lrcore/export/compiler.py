"""Expressions as steps of named SQL, each using the names before it, and then the score columns."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
            text = self._operation(expression, [text for text, _ in operands])
            depth = max((depth for _, depth in operands), default=0)
            if self._uses[expression] > 1 and expression.operation not in _LEAVES:
                if depth == len(self.steps):
                    self.steps.append({})
                name = f"_lrspark_{depth + 1}_{len(self.steps[depth])}"
                self.steps[depth][name] = text
                text, depth = name, depth + 1
            self._known[expression] = text, depth
        return self._known[expression]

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
            case "position":
                return self._position(operands[0], constant, 0, len(constant) + 1)
            case "item":
                return sql.item(sql.array(map(sql.number, constant)), f"CAST({operands[0]} AS INT)")
        return _TEMPLATES[expression.operation].format(*operands, largest=sql.number(sys.float_info.max))

    def _position(self, value: str, knots: Sequence[float], first: int, stop: int) -> str:
        """A binary search among the pieces from `first` to `stop`. Piece 0 lies before the first knot."""
        number = self._sql.number
        if stop - first > 1:
            half = (first + stop) // 2
            below, above = self._position(value, knots, first, half), self._position(value, knots, half, stop)
            return f"CASE WHEN {value} < {number(knots[half - 1])} THEN {below} ELSE {above} END"
        if first in (0, len(knots)):
            return number(max(first - 1, 0))
        start, end = knots[first - 1 : first + 1]
        return f"({number(first - 1)} + ({value} - {number(start)}) / {number(end - start)})"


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

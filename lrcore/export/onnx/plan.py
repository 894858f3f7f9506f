"""Expressions sorted into batches, each of which is one operation on a tensor of (members, rows).

A runtime pays for each node, so a thousand columns that are treated alike must share theirs.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lrcore.columns.column import VECTOR
from lrcore.export.onnx.graph import halvings
from lrcore.expression import Expr


@dataclass(eq=False)
class Batch:
    operation: str
    members: list["Member"] = field(default_factory=list)


class Slot(NamedTuple):
    batch: Batch
    place: int


Value = Slot | float


class Member(NamedTuple):
    """In a batch, operands at the same position are all literals, or all from one earlier batch."""

    operands: tuple[Value, ...]
    constant: Any


class Parts(NamedTuple):
    """The operands of a `sum` or a `greatest`, by the batch that they come from."""

    literals: list[float]
    plain: dict[Batch, list[int]]
    weighted: dict[Batch, dict[int, float]]  # those of a sum that are multiplied by a literal


class Plan:
    def __init__(self) -> None:
        self.batches: dict[Hashable, Batch] = {}  # each comes after those that it reads
        self.tables: list[np.ndarray] = []  # of every `item`, to be laid end to end
        self._starts: dict[bytes, int] = {}
        self._end = 0
        self._slots: dict[Hashable, Slot] = {}
        self._known: dict[Expr, Value] = {}

    def __getitem__(self, expression: Expr) -> Value:
        if expression not in self._known:
            self._known[expression] = self._planned(expression)
        return self._known[expression]

    def _planned(self, expression: Expr) -> Value:
        operation, constant = expression.operation, expression.constant
        if operation == "literal":
            return constant
        if operation in ("sum", "greatest"):
            parts = self._parts(expression)
            counts = frozenset((batch, len(places)) for batch, places in parts.plain.items())
            form = bool(parts.literals), counts, frozenset(parts.weighted)
            return self._slot(operation, form, expression, Member((), parts))
        if operation == "number":
            column, position = constant
            vector = column.name if column.kind == VECTOR else None
            return self._slot(operation, vector, (column.name, position), Member((), constant))
        if operation == "level":
            columns, places, otherwise = constant
            identity = columns, id(places), otherwise
            return self._slot(operation, None, identity, Member((), constant)) if places else float(otherwise)
        operands = tuple(self[operand] for operand in expression.operands)
        sources = tuple(operand.batch if isinstance(operand, Slot) else None for operand in operands)
        if operation == "item":
            constant, variant = self._start_of(constant), None
        elif operation == "position":
            constant, variant = tuple(constant), halvings(len(constant) - 1)
        else:
            variant = constant
        return self._slot(operation, (sources, variant), (operands, constant), Member(operands, constant))

    def _slot(self, operation: str, form: Hashable, identity: Hashable, member: Member) -> Slot:
        """Members of one form share a batch, and those of one identity a place in it."""
        if (operation, identity) not in self._slots:
            batch = self.batches.setdefault((operation, form), Batch(operation))
            self._slots[operation, identity] = Slot(batch, len(batch.members))
            batch.members.append(member)
        return self._slots[operation, identity]

    def _start_of(self, table: Any) -> int:
        values = np.asarray(table, np.float64)
        if (content := values.tobytes()) not in self._starts:
            self._starts[content], self._end = self._end, self._end + len(values)
            self.tables.append(values)
        return self._starts[content]

    def _parts(self, expression: Expr) -> Parts:
        parts = Parts([], defaultdict(list), defaultdict(lambda: defaultdict(float)))
        for operand in expression.operands:
            is_product = (expression.operation, operand.operation) == ("sum", "multiply")
            factors = [self[factor] for factor in operand.operands] if is_product else [0.0, 0.0]
            if isinstance(factors[0], Slot) and not isinstance(factors[1], Slot):
                parts.weighted[factors[0].batch][factors[0].place] += factors[1]
            elif isinstance(value := self[operand], Slot):
                parts.plain[value.batch].append(value.place)
            else:
                parts.literals.append(value)
        return parts

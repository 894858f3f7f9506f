"""A formula's interaction with categorical columns: a coefficient for each combination of their levels."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from lrcore.columns.column import Column
from lrcore.expression import ONE, apply, clip, item
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Line
from lrcore.terms.term import Entry, Term


@dataclass(frozen=True, eq=False)
class Interaction(Term):
    """The product of its factors' matrices. The last runs fastest among the coefficients."""

    kind = "interaction"

    factors: tuple[Line | Categorical, ...]
    labels: tuple[str, ...]  # their names, or C(x) for the levels of a column that is a number too

    @property
    def lines(self) -> list[Line]:
        return [factor for factor in self.factors if isinstance(factor, Line)]

    @property
    def categorical(self) -> list[Categorical]:
        return [factor for factor in self.factors if isinstance(factor, Categorical)]

    @property
    def inputs(self) -> tuple[Column, ...]:
        return tuple(dict.fromkeys(column for factor in self.factors for column in factor.inputs))

    @property
    def name(self) -> str:
        return ":".join(self.labels)

    @property
    def width(self) -> int:
        return math.prod(factor.width for factor in self.factors)

    def names(self) -> list[str]:
        sides = (
            [label + name.removeprefix(factor.name) for name in factor.names()]
            for factor, label in zip(self.factors, self.labels, strict=True)
        )
        return list(map(":".join, product(*sides)))

    def expression(self) -> list[Entry]:
        value = math.prod((line.entries[0].value for line in self.lines), start=ONE)
        if len(self.categorical) == 1:
            return [Entry(self.categorical[0].entries[0].place, value)]
        steps, stride = [], self.width
        for factor in self.categorical:
            stride //= factor.width
            # A level that is nowhere takes the whole row there.
            table = np.append(np.arange(factor.width) * float(stride), self.width)
            steps.append(item(table, factor.entries[0].place))  # type: ignore[arg-type]
        return [Entry(clip(apply("sum", *steps), 0, self.width), value)]

    def to_json(self) -> dict[str, Any]:
        factors = [{"kind": factor.kind, **factor.to_json()} for factor in self.factors]
        return {"factors": factors, "labels": list(self.labels)}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        kinds: dict[str, type[Line | Categorical]] = {Line.kind: Line, Categorical.kind: Categorical}
        factors = tuple(kinds[factor["kind"]].from_json(factor) for factor in entry["factors"])
        term = cls(factors, tuple(map(str, entry["labels"])))
        are_numbers = all(line.column.is_scalar for line in term.lines)
        if not (term.categorical and term.width and are_numbers and len(term.labels) == len(factors)):
            raise ValueError("an interaction's factors are not as written")
        return term

"""All the terms of a model. Their coefficients run in order: those of the lines, then the others'."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from lrcore.columns.column import DATETIME, Column
from lrcore.columns.derived import Product
from lrcore.terms.interaction import Interaction
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Line
from lrcore.terms.term import Term


@dataclass(frozen=True)
class Encoding:
    lines: tuple[Line, ...] = ()
    others: tuple[Term, ...] = ()

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.lines + self.others

    @cached_property
    def spans(self) -> list[slice]:
        """Where each term's coefficients lie."""
        ends = np.cumsum([term.width for term in self.terms], dtype=int).tolist()
        return list(map(slice, [0, *ends], ends))

    def __iter__(self) -> Iterator[tuple[Term, slice]]:
        return zip(self.terms, self.spans, strict=True)

    @property
    def width(self) -> int:
        return self.spans[-1].stop if self.spans else 0

    @cached_property
    def owners(self) -> np.ndarray:
        """For each coefficient, the number of its term."""
        return np.repeat(np.arange(len(self.terms)), [term.width for term in self.terms])

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The inputs, by name."""
        return {column.name: column for term in self.terms for column in term.inputs}

    @cached_property
    def line_columns(self) -> list[Column]:
        return [line.column for line in self.lines]

    @cached_property
    def fill(self) -> np.ndarray:
        """For each coefficient of a line."""
        return np.concatenate([np.empty(0), *(line.fill for line in self.lines)])

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Likewise, if any line has them."""
        if all(line.low is None for line in self.lines):
            return None
        lows = [line.fill - np.inf if line.low is None else line.low for line in self.lines]
        highs = [line.fill + np.inf if line.high is None else line.high for line in self.lines]
        return np.concatenate(lows), np.concatenate(highs)

    @cached_property
    def seen(self) -> np.ndarray:
        """(2, coefficients of lines): the range of each in training, where it is known."""
        ranges = [
            np.add.outer([-np.inf, np.inf], line.fill) if line.seen is None else line.seen
            for line in self.lines
        ]
        return np.hstack([np.empty((2, 0)), *ranges])

    @cached_property
    def dates(self) -> frozenset[str]:
        return frozenset(name for name, column in self.columns.items() if column.kind == DATETIME)

    @cached_property
    def categorical(self) -> list[tuple[Categorical, slice]]:
        return [(term, span) for term, span in self if isinstance(term, Categorical)]

    @cached_property
    def interactions(self) -> list[Interaction]:
        return [term for term in self.others if isinstance(term, Interaction)]

    @cached_property
    def inner_numbers(self) -> list[Column]:
        """The factors of products and interactions that have no line of their own."""
        products = (column for column in self.line_columns if isinstance(column, Product))
        factors = [factor for product in products for factor in product.operands]
        factors += [line.column for term in self.interactions for line in term.lines]
        return [factor for factor in dict.fromkeys(factors) if factor not in self.line_columns]

    @cached_property
    def inner_levels(self) -> list[Categorical]:
        """Likewise, for categorical columns."""
        taken = {term.name for term, _ in self.categorical}
        factors = {factor.name: factor for term in self.interactions for factor in term.categorical}
        return [factor for name, factor in factors.items() if name not in taken]

    @property
    def references(self) -> dict[str, str]:
        terms = [term for term, _ in self.categorical]
        terms += [factor for term in self.interactions for factor in term.categorical]
        return {term.name: term.shown(term.reference) for term in terms if term.reference is not None}

    def names(self) -> list[str]:
        """One for each coefficient. Where two would agree, as for a column named `a=b`, a number is added."""
        names = [name for term in self.terms for name in term.names()]
        if len(set(names)) < len(names):
            seen: Counter[str] = Counter()
            for place, name in enumerate(names):
                seen[name] += 1
                names[place] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        return names

    def only(self, is_kept: np.ndarray) -> "Encoding":
        """Given a flag for each term."""
        of_lines, of_others = np.split(is_kept, [len(self.lines)])
        return Encoding(tuple(compress(self.lines, of_lines)), tuple(compress(self.others, of_others)))

    def columns_of(self, coefficients: np.ndarray) -> list[str]:
        terms = map(self.terms.__getitem__, np.unique(self.owners[coefficients]))
        return list(dict.fromkeys(column.name for term in terms for column in term.inputs))

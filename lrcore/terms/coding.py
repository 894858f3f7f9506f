"""From each column's own straight term to the terms of a formula."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow.compute as pc

from lrcore import limits
from lrcore.columns.column import CATEGORICAL, Column
from lrcore.columns.derived import Product
from lrcore.columns.levels import KEY_SEPARATOR
from lrcore.profile.formula import FormulaColumns, line_column
from lrcore.profile.stage import Profile
from lrcore.settings import Settings
from lrcore.terms.encoding import Encoding
from lrcore.terms.interaction import Interaction
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Line, Missing
from lrcore.terms.references import against
from lrcore.terms.scaling import Scaling
from lrcore.terms.term import OfOneColumn, Term

Factors = tuple[Column, ...]
Coded = dict[Column, bool]  # each factor, and whether it goes without its reference level


def _widened(pieces: list[dict[Column, bool]]) -> bool:
    """Joins two pieces that differ by one factor, which then keeps all its levels. False if none do."""
    for (place, short), (_, long) in combinations(enumerate(pieces), 2):
        if len(long) == len(short) + 1 and short.items() <= long.items():
            long[(long.keys() - short.keys()).pop()] = False
            del pieces[place]
            return True
    return False


def full_rank(terms: Sequence[Factors], has_intercept: bool) -> Iterator[Coded]:
    """Each term brings whichever of its margins no earlier term has, and nothing twice."""
    covered: set[frozenset[Column]] = {frozenset()} if has_intercept else set()
    for term in terms:
        levels = [column for column in term if column.kind == CATEGORICAL]
        numbers, pieces = frozenset(term).difference(levels), []
        for size in range(len(levels) + 1):
            for margin in combinations(levels, size):
                if numbers.union(margin) not in covered:
                    covered.add(numbers.union(margin))
                    pieces.append(dict.fromkeys(margin, True))
        while _widened(pieces):
            pass
        for piece in pieces:
            yield {
                column: piece.get(column, False) for column in term if column in numbers or column in piece
            }


def as_written(terms: Sequence[Factors], has_intercept: bool) -> Iterator[Coded]:
    """A penalty needs no full rank. A reference that was asked for goes where the margin is there."""
    present = {*map(frozenset, terms), *[frozenset[Column]()] * has_intercept}
    for term in terms:
        yield {column: frozenset(term) - {column} in present for column in term}


class _Coder:
    def __init__(
        self, encoding: Encoding, scaling: Scaling, profile: Profile, references: Mapping[str, str]
    ) -> None:
        self.profile, self.references = profile, references
        self.own = {
            term.column: (term, scaling.take(span))
            for term, span in encoding
            if isinstance(term, OfOneColumn) and not isinstance(term, Missing)
        }

    def factor(self, column: Column, is_reduced: bool) -> tuple[Term, Scaling]:
        term, scaling = self.own[column]
        if isinstance(term, Categorical) and is_reduced and term.name in self.references:
            term, place = against(term, self.references[term.name])
            return term, scaling.without([place])
        return term, scaling

    def line(self, line: Line) -> Line:
        if not isinstance(line.column, Product):
            return line
        fills = [float(self.own[factor][1].mean[0]) for factor in line.column.operands]
        return replace(line, column=replace(line.column, fills=tuple(fills)))

    def _cells(self, term: Interaction, crossing: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The share of the weight, and the rows, in each combination of levels."""
        counts = (self.profile.cells or {})[crossing].tidy()
        levels, places = pc.split_pattern(counts.names, KEY_SEPARATOR), []
        for factor in term.categorical:
            places.append(factor.places_of(pc.list_element(levels, crossing.index(factor.name))))
        shape = [factor.width + 1 for factor in term.categorical]
        cells, somewhere = np.ravel_multi_index(places, shape), (slice(-1),) * len(shape)
        weights, rows = (
            np.bincount(cells, totals, math.prod(shape)).reshape(shape)[somewhere].ravel()
            for totals in (counts.weights, counts.rows)
        )
        return weights / self.profile.weight, rows

    def interaction(self, coded: Coded, formula: FormulaColumns) -> tuple[Interaction, Scaling]:
        """Its numbers are scaled as their own lines are, and taken to be unrelated to its levels."""
        parts = [self.factor(*factor) for factor in coded.items()]
        factors = tuple(term for term, _ in parts if isinstance(term, Line | Categorical))
        labels = (f"C({column.name})" if column in formula.also_levels else column.name for column in coded)
        term = Interaction(factors, tuple(labels))
        remedy = "Lower --max-levels, or cross fewer columns."
        limits.refuse_above(limits.FEATURES, term.width, f"combinations in {term.name}", remedy)
        if len(names := {factor.name for factor in term.categorical}) > 1:
            shares, rows = self._cells(term, next(own for own in formula.crossings if names <= set(own)))
        else:
            [(shares, rows)] = [(own.mean, own.rows) for part, own in parts if isinstance(part, Categorical)]
        scaling = Scaling.unscaled(shares, shares, rows)
        for own in (own for part, own in parts if isinstance(part, Line)):
            mean_square = own.mean_square + (2 * own.mean - own.centre) * own.centre / own.scale**2
            scaling = replace(
                scaling,
                scale=scaling.scale * own.scale,
                mean=scaling.mean * own.mean,
                mean_square=scaling.mean_square * mean_square,
            )
        return term, scaling

    def eased(self, scaling: Scaling, term: Collection[Column], terms: Sequence[Factors]) -> Scaling:
        """The slope of year:g moves g's own coefficients 2,000 times as far, which a search must allow.

        So the margins of a product bear less of the penalty, the further its numbers lie from 0.
        """
        wholes = [whole for whole in terms if set(term) <= set(whole)]
        own = {column: self.own[column][1] for whole in wholes for column in whole if column.is_dense}
        reach = {column: math.hypot(1, each.mean[0] / each.scale[0]) for column, each in own.items()}
        rests = (set(whole).difference(term) for whole in wholes)
        leniency = 1 / max(math.prod(map(reach.__getitem__, rest)) for rest in rests if rest <= reach.keys())
        if len(term) > 1 and all(column.is_dense for column in term):
            leniency *= math.prod(own[column].scale[0] for column in term) / scaling.scale[0]
        return replace(scaling, leniency=scaling.leniency * leniency)


def formula_terms(
    formula: FormulaColumns,
    encoding: Encoding,
    scaling: Scaling,
    profile: Profile,
    references: Mapping[str, str],
    settings: Settings,
) -> tuple[Encoding, Scaling]:
    """A number that has missing values gets one indicator, however many terms it is in."""
    coder = _Coder(encoding, scaling, profile, references)
    terms = [term for term in formula.terms if coder.own.keys() >= {*term, line_column(term) or term[0]}]
    is_searched = not (settings.l2 or settings.l1 or settings.by)
    interactions = [term for term in terms if len(term) > 1]
    straight, others = dict[Column, Scaling](), list[tuple[Term, Scaling]]()
    for coded in (full_rank if settings.is_unpenalised else as_written)(terms, settings.intercept):
        first, *rest = coded
        term: Term
        if column := line_column(list(coded)):
            term, own = coder.own[column]
        elif rest or first in formula.also_levels:
            term, own = coder.interaction(coded, formula)
        else:
            term, own = coder.factor(first, coded[first])
        own = coder.eased(own, coded, [*interactions, tuple(coded)]) if is_searched else own
        if column:
            straight[column] = own
        elif term.width:
            others.append((term, own))
    factors = {column for term in terms for column in term}
    marks: dict[Factors, tuple[Term, Scaling]] = {}
    for term, span in encoding:
        if isinstance(term, Missing) and term.column in factors:
            marks.setdefault(term.inputs, (term, scaling.take(span)))
    lines, others = [line for line in encoding.lines if line.column in straight], [*marks.values(), *others]
    return (
        Encoding(tuple(map(coder.line, lines)), tuple(term for term, _ in others)),
        Scaling.joined([*(straight[line.column] for line in lines), *(own for _, own in others)]),
    )

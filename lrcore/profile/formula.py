"""A formula's terms as columns, once their kinds are known, and what the first pass gathers for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.column import BOOLEAN, CATEGORICAL, NUMERIC, Column
from lrcore.columns.derived import Derived, Product, Transformed
from lrcore.columns.levels import KEY_SEPARATOR, Levels
from lrcore.errors import UsageError
from lrcore.formula import CURVE, LEVELS, Factor, Formula


def line_column(term: Sequence[Column]) -> Column | None:
    """The one column that a term of numbers alone comes to."""
    if not all(column.is_dense for column in term):
        return None
    return Product.of(term) if len(term) > 1 else term[0]


@dataclass(frozen=True)
class FormulaColumns:
    terms: tuple[tuple[Column, ...], ...]
    curves: tuple[Column, ...]
    also_levels: tuple[Column, ...]  # columns of numbers, read a second time as categories

    @cached_property
    def derived(self) -> list[Derived]:
        """Each comes after what it is made from."""
        found: dict[Derived, None] = {}

        def add(column: Column) -> None:
            if isinstance(column, Derived):
                for operand in column.operands:
                    add(operand)
                found[column] = None

        for term in self.terms:
            for column in (*term, line_column(term) or term[0]):
                add(column)
        return list(found)

    @cached_property
    def crossings(self) -> list[tuple[str, ...]]:
        """The sets of categorical columns that meet in a term."""
        sets = (tuple(column.name for column in term if not column.is_dense) for term in self.terms)
        return list(dict.fromkeys(names for names in sets if len(names) > 1))


def implied_kinds(formula: Formula) -> dict[str, str]:
    """What a column must be, from the way in which it is used."""
    factors = formula.factors
    unwrapped = {factor.column for factor in factors if factor.form != LEVELS}
    kinds = {factor.column: CATEGORICAL for factor in factors if factor.column not in unwrapped}
    return kinds | {factor.column: NUMERIC for factor in factors if factor.steps or factor.form == CURVE}


def _column(factor: Factor, features: Mapping[str, Column]) -> Column:
    if factor.form == LEVELS:
        return Column(factor.column, CATEGORICAL)
    return reduce(Transformed.of, factor.steps, features[factor.column])


def _complaint(term: Sequence[Factor], features: Mapping[str, Column]) -> str | None:
    for factor in term:
        column = features[factor.column]
        if factor.form == LEVELS and column.kind not in (CATEGORICAL, NUMERIC, BOOLEAN):
            return f"Column {column.name!r} cannot be both {column.kind} and categorical in --formula."
        if len(term) > 1 and not (column.is_scalar or column.kind == CATEGORICAL):
            return (
                f"Column {column.name!r} is {column.kind}, so it cannot be part of an interaction. "
                f"If it holds categories, write C({column.name})."
            )
    return None


def columns_of(formula: Formula, columns: Sequence[Column], is_final: bool = False) -> FormulaColumns:
    """A term goes with any column that is left out and, until kinds are final, if it makes no sense."""
    features = {column.name: column for column in columns}
    terms: dict[frozenset[Column], tuple[Column, ...]] = {}
    curves: dict[Column, None] = {}
    for term in formula.terms:
        if not all(factor.column in features for factor in term):
            continue
        if complaint := _complaint(term, features):
            if is_final:
                raise UsageError(complaint)
            continue
        factors = tuple(dict.fromkeys(_column(factor, features) for factor in term))
        terms.setdefault(frozenset(factors), factors)
        if term[0].form == CURVE:
            curves[factors[0]] = None
    levels = dict.fromkeys(column for term in terms.values() for column in term if column.kind == CATEGORICAL)
    twice = tuple(column for column in levels if features[column.name].is_dense)
    found = FormulaColumns(tuple(terms.values()), tuple(curves), twice)
    if clashes := [column.name for column in found.derived if column.name in features]:
        raise UsageError(f"In --formula, {clashes[0]} is both a column and a term. Leave one of them out.")
    return found


def crossed(parts: Sequence[Levels]) -> Levels:
    """Each row's levels, joined."""
    cells, *others = parts
    for other in others:
        size = len(other.names)
        pairs = pa.array(cells.codes.astype(np.int64) * size + other.codes).dictionary_encode()
        left, right = np.divmod(pairs.dictionary.to_numpy(), size)
        separator = pa.scalar(KEY_SEPARATOR, pa.large_string())
        names = pc.binary_join_element_wise(cells.names.take(left), other.names.take(right), separator)
        cells = Levels(pairs.indices.to_numpy(), names)
    return cells

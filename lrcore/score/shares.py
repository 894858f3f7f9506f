"""How a term's part of a margin is shared among its columns."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from lrcore.columns.block import Block
from lrcore.columns.derived import Product
from lrcore.terms.interaction import Interaction
from lrcore.terms.numbers import Line
from lrcore.terms.term import Term, evaluation


def number_factors(term: Term) -> list[Line]:
    if isinstance(term, Line) and isinstance(term.column, Product):
        pairs = zip(term.column.operands, term.column.fills, strict=True)
        return [Line(factor, np.array([mean])) for factor, mean in pairs]
    return term.lines if isinstance(term, Interaction) else []


def own_parts(
    term: Term, block: Block, slopes: np.ndarray, groups: np.ndarray, outputs: np.ndarray
) -> dict[str, np.ndarray]:
    """For each number in a product: what its distance from its mean does, with the others at theirs.

    An equal share would depend on where each number has its zero. `slopes` are (width, groups, outputs).
    """
    if not (factors := number_factors(term)):
        return {}
    values = evaluation(block)
    places = np.asarray(values[term.entries[0].place], np.intp)
    slope = slopes[np.minimum(places, term.width - 1), groups, outputs] * (places < term.width)
    parts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(block.rows))
    for factor in factors:
        others = math.prod(other.fill[0] for other in factors if other is not factor)
        parts[factor.inputs[0].name] += slope * others * (values[factor.entries[0].value] - factor.fill[0])
    return parts


def shares(
    term: Term, amount: np.ndarray, own: dict[str, np.ndarray], rows: slice
) -> Iterator[tuple[str, np.ndarray]]:
    """What is left goes in equal parts to an interaction's levels, or to all of another term's columns."""
    for name, part in own.items():
        amount = amount - part[rows]
        yield name, part[rows]
    columns = [factor.column for factor in term.categorical] if isinstance(term, Interaction) else term.inputs
    for column in columns:
        yield column.name, amount if len(columns) == 1 else amount / len(columns)

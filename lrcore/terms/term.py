"""A term: some input columns, turned into a few columns of the model's matrix.

A coefficient is a term and a place within it. A new kind of term is one subclass of `Term`. From its
`expression` come its matrix for training, its effect in scoring, and every export.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from lrcore.columns.block import Block
from lrcore.columns.column import CATEGORICAL, Column
from lrcore.expression import ONE, Evaluation, Expr
from lrcore.terms.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import coo_array, csr_array

_STRIP_ROWS = 8192

TERMS: dict[str, type["Term"]] = {}


class Entry(NamedTuple):
    """One cell of a row of a term's matrix, as expressions. Place `width` is nowhere."""

    place: Expr
    value: Expr


def _read(block: Block, leaf: Expr) -> np.ndarray:
    if leaf.equals:
        return block.numbers(leaf.equals)[0]
    if leaf.operation == "number":
        column, position = leaf.constant
        return block.numbers(column)[position]
    [name], places, otherwise = leaf.constant
    levels = block.parsed(Column(name, CATEGORICAL))
    vocabulary = places if isinstance(places, Vocabulary) else Vocabulary(list(places), list(places.values()))
    return vocabulary.places_of(levels.names, otherwise).take(levels.codes, mode="clip")


def evaluation(block: Block) -> Evaluation:
    """For the terms that read one block to share."""
    return Evaluation(partial(_read, block))


def in_strips(block: Block) -> Iterator[tuple[slice, Evaluation]]:
    """The same for a few rows at a time, whose intermediate values stay in the processor's cache."""
    whole = evaluation(block)
    for start in range(0, block.rows, _STRIP_ROWS):
        rows = slice(start, min(start + _STRIP_ROWS, block.rows))
        yield rows, Evaluation(lambda leaf, rows=rows: whole[leaf][rows])  # type: ignore[misc]


def side_by_side(terms: Sequence["Term"], block: Block, dtype: Any = np.float64) -> "csr_array":
    """The matrix of these terms. Indicators alone take one byte a value, which keeps caches small."""
    from scipy.sparse import csr_array  # slow to import, and most scoring does without

    ends = np.cumsum([term.width for term in terms]).tolist()
    entries = [
        (entry, end - term.width, term.width)
        for term, end in zip(terms, ends, strict=True)
        for entry in term.entries
    ]
    firsts, widths = (np.array(part, np.int32)[:, None] for part in list(zip(*entries, strict=True))[1:])
    are_ones, has_zeros = all(entry.value is ONE for entry, _, _ in entries), False
    places = np.empty((block.rows, len(entries)), np.int32)
    cells = np.ones(places.shape, np.int8) if are_ones else np.empty(places.shape, dtype)
    for rows, values in in_strips(block):
        own_places, own_cells = (np.empty(part[rows].shape[::-1], part.dtype) for part in (places, cells))
        for number, ((place, value), _, _) in enumerate(entries):
            own_places[number], own_cells[number] = values[place], values[value]
        for number in np.flatnonzero(own_places.max(axis=1) == widths[:, 0]).tolist():
            own_cells[number] *= own_places[number] < widths[number]
            np.minimum(own_places[number], widths[number] - 1, out=own_places[number])
        has_zeros |= not own_cells.all()
        own_places += firsts
        places[rows] = own_places.T
        if has_zeros or not are_ones:
            cells[rows] = own_cells.T
    starts = np.arange(0, places.size + 1, len(entries), dtype=np.int32)
    matrix = csr_array((cells.ravel(), places.ravel(), starts), shape=(block.rows, ends[-1]))
    if has_zeros:
        matrix.eliminate_zeros()
    return matrix


class Term(ABC):
    kind: ClassVar[str]  # in the model file
    is_ragged: ClassVar[bool] = False  # whether rows differ in their number of entries
    is_fine: bool = False  # whether it has a penalty of its own, and too many coefficients for the Hessian

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            TERMS[cls.kind] = cls

    @property
    @abstractmethod
    def inputs(self) -> tuple[Column, ...]: ...

    @abstractmethod
    def names(self) -> list[str]:
        """One for each coefficient, for people to read."""

    @property
    def width(self) -> int:
        return len(self.names())

    @abstractmethod
    def expression(self) -> list[Entry]:
        """A row of the matrix. No value may be missing."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_json(cls, entry: dict[str, Any]) -> Self: ...

    def penalty(self) -> "coo_array | None":
        """P, for a penalty of b' P b on its coefficients. None for the L2 and L1 that other terms share."""
        return None

    def gaps(self, block: Block) -> tuple[int, int]:
        """If it is its column's main term: the rows that are missing, and those that training never saw."""
        return 0, 0

    @cached_property
    def entries(self) -> list[Entry]:
        """Its expression, made once."""
        return self.expression()

    def matrix(self, block: Block) -> "csr_array":
        """(rows, width)."""
        return side_by_side([self], block)

    def effect(
        self, block: Block, values: Evaluation, slopes: np.ndarray, groups: np.ndarray | int
    ) -> np.ndarray:
        """Its part of the margins, (rows, outputs), from slopes of (width, groups, outputs)."""
        flat, effect = slopes.reshape(-1, slopes.shape[2]), np.zeros((1, 1))
        for place, value in self.entries:
            cells = np.asarray(values[place], np.intp) * slopes.shape[1] + groups
            effect = (
                effect
                + flat.take(cells, axis=0, mode="clip") * (values[value] * (cells < len(flat)))[..., None]
            )
        return effect


class OfOneColumn(Term):
    column: Column

    @property
    def inputs(self) -> tuple[Column, ...]:
        return self.column.sources

    @property
    def name(self) -> str:
        return self.column.name

"""A term: some input columns, turned into a few columns of the model's matrix.

A coefficient is a term and a place within it. A new kind of term is one subclass of `Term`. From its
`expression` come its matrix for training, its effect in scoring, and every export.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from lrcore.columns.block import Block
from lrcore.columns.column import CATEGORICAL, Column
from lrcore.columns.layout import transposed
from lrcore.columns.levels import positions
from lrcore.expression import Evaluation, Expr

if TYPE_CHECKING:
    from scipy.sparse import coo_array, csr_array

TERMS: dict[str, type["Term"]] = {}


class Entry(NamedTuple):
    """One cell of a row of a term's matrix, as expressions or as their values. Place `width` is nowhere."""

    place: Any
    value: Any


def _read(block: Block, leaf: Expr) -> np.ndarray:
    if leaf.operation == "number":
        column, position = leaf.constant
        return block.numbers(column)[position]
    [name], places, otherwise = leaf.constant
    levels = block.parsed(Column(name, CATEGORICAL))
    return positions(levels.names, places, otherwise).take(levels.codes)


def evaluation(block: Block) -> Evaluation:
    """For the terms that read one block to share."""
    return Evaluation(partial(_read, block))


def side_by_side(terms: Sequence["Term"], block: Block, dtype: Any = np.float64) -> "csr_array":
    """The matrix of these terms. Indicators alone take one byte a value, which keeps caches small."""
    from scipy.sparse import csr_array  # slow to import, and most scoring does without

    values, start, entries = evaluation(block), 0, []
    for term in terms:
        entries += [(entry, start, term.width) for entry in term.entries(block, values)]
        start += term.width
    are_ones = all(np.ndim(entry.value) == 0 and entry.value == 1 for entry, _, _ in entries)
    places = np.empty((len(entries), block.rows), np.int32)
    cells = np.empty(places.shape, np.int8 if are_ones else dtype)
    for (entry, first, width), own_places, own_cells in zip(entries, places, cells, strict=True):
        own_places[:], own_cells[:] = entry
        if own_places.max(initial=0) == width:
            own_cells *= own_places < width
            np.minimum(own_places, width - 1, out=own_places)
        own_places += first
    starts = np.arange(0, places.size + 1, len(entries), dtype=np.int32)
    matrix = csr_array(
        (transposed(cells).ravel(), transposed(places).ravel(), starts), shape=(block.rows, start)
    )
    if not cells.all():
        matrix.eliminate_zeros()
    return matrix


class Term(ABC):
    kind: ClassVar[str]  # in the model file
    is_ragged: ClassVar[bool] = False  # whether rows differ in their number of entries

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
    def _expression(self) -> list[Entry]:
        return self.expression()

    def entries(self, block: Block, values: Evaluation) -> list[Entry]:
        return [Entry(values[place], values[value]) for place, value in self._expression]

    def matrix(self, block: Block) -> "csr_array":
        """(rows, width)."""
        return side_by_side([self], block)

    def effect(
        self, block: Block, values: Evaluation, slopes: np.ndarray, groups: np.ndarray | int
    ) -> np.ndarray:
        """Its part of the margins, (rows, outputs), from slopes of (width, groups, outputs)."""
        flat, effect = slopes.reshape(-1, slopes.shape[2]), np.zeros((block.rows, slopes.shape[2]))
        for place, value in self.entries(block, values):
            cells = np.asarray(place, np.intp) * slopes.shape[1] + groups
            effect += flat.take(cells, axis=0, mode="clip") * (value * (cells < len(flat)))[..., None]
        return effect


class OfOneColumn(Term):
    column: Column

    @property
    def inputs(self) -> tuple[Column, ...]:
        return self.column.sources

    @property
    def name(self) -> str:
        return self.column.name

"""Terms whose rows have any number of entries: words, and the positions of a sparse vector."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lrcore.columns.block import Block
from lrcore.columns.column import SPARSE, TEXT, Column
from lrcore.expression import Evaluation, Inexpressible
from lrcore.terms.term import Entry, OfOneColumn
from lrcore.terms.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A text has this Euclidean length, about that of one standardised column per word of a short sentence.
TEXT_LENGTH = 3.0


def _kept_entries(values: np.ndarray, places: np.ndarray, starts: np.ndarray, width: int) -> "csr_array":
    """A matrix without the entries whose place is negative."""
    from scipy.sparse import csr_array  # slow to import, and most scoring does without

    if not (kept := places >= 0).all():
        starts = np.concatenate([[0], np.cumsum(kept)])[starts].astype(starts.dtype)
        values, places = values[kept], places[kept]
    return csr_array((values, places, starts), shape=(len(starts) - 1, width))


class Ragged(OfOneColumn):
    """No expression can give such a row, so these terms give their matrix, and cannot be exported."""

    is_ragged = True

    def expression(self) -> list[Entry]:
        raise Inexpressible(
            f"ONNX and SQL cannot express {self.kind} features: {self.name!r}. "
            "Use `lrspark score`, or train without them."
        )

    @abstractmethod
    def matrix(self, block: Block) -> "csr_array": ...

    def effect(
        self, block: Block, values: Evaluation, slopes: np.ndarray, groups: np.ndarray | int
    ) -> np.ndarray:
        if isinstance(groups, int):
            return self.matrix(block) @ slopes[:, groups]
        entries = self.matrix(block).tocoo()
        parts = entries.data * slopes[entries.col, groups[entries.row], 0]
        return np.bincount(entries.row, parts, block.rows)[:, None]


@dataclass(frozen=True, eq=False)
class Text(Ragged):
    """The words present, weighted by inverse document frequency and scaled to one length."""

    kind = TEXT

    column: Column
    words: tuple[str, ...]
    idf: np.ndarray

    @property
    def width(self) -> int:
        return len(self.words)

    def names(self) -> list[str]:
        return [f"{self.name}={word}" for word in self.words]

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words)

    def matrix(self, block: Block) -> "csr_array":
        words = block.parsed(self.column)
        places = self._vocabulary.find(words.names)[words.present.indices]
        matrix = _kept_entries(self.idf[places], places, words.present.indptr, self.width)
        counts = np.diff(matrix.indptr)
        rows = np.repeat(np.arange(len(counts)), counts)
        matrix.data *= TEXT_LENGTH / np.sqrt(np.bincount(rows, matrix.data**2))[rows]
        return matrix

    def gaps(self, block: Block) -> tuple[int, int]:
        words = block.parsed(self.column)
        is_known = self._vocabulary.find(words.names) >= 0
        missing = int((np.diff(words.present.indptr) == 0).sum())
        return missing, int((~(words.present @ is_known)).sum()) - missing

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column.to_json(), "words": list(self.words), "idf": self.idf.tolist()}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        words = tuple(map(str, entry["words"]))
        idf = np.asarray_chkfinite(entry["idf"], float).reshape(len(words))
        return cls(Column.from_json(entry["column"], cls.kind), words, idf)


@dataclass(frozen=True)
class SparseVector(Ragged):
    """Numbers by position. An absent or missing one is zero, and a position past the size is unseen."""

    kind = SPARSE

    column: Column
    size: int

    @property
    def width(self) -> int:
        return self.size

    def names(self) -> list[str]:
        return [f"{self.name}[{position}]" for position in range(self.size)]

    def matrix(self, block: Block) -> "csr_array":
        given = block.parsed(self.column)
        usable = (given.indices < self.size) & np.isfinite(given.data)
        return _kept_entries(given.data, np.where(usable, given.indices, -1), given.indptr, self.size)

    def gaps(self, block: Block) -> tuple[int, int]:
        given = block.parsed(self.column)
        missing, unseen = (
            len(np.unique(np.searchsorted(given.indptr, np.flatnonzero(entries), side="right")))
            for entries in (~np.isfinite(given.data), given.indices >= self.size)
        )
        return missing, unseen

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column.to_json(), "size": self.size}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        return cls(Column.from_json(entry["column"], cls.kind), int(entry["size"]))

"""Word and text columns of a model imported from Mahout. It kept no vocabulary, only hashed slots."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow.compute as pc

from lrcore import limits
from lrcore.columns.block import Block
from lrcore.columns.column import Column
from lrcore.terms.ragged import Ragged

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class HashedWord(Ragged):
    kind = "mahout word"

    column: Column
    size: int
    slots: np.ndarray  # those whose coefficient is not zero

    @property
    def width(self) -> int:
        return len(self.slots)

    def names(self) -> list[str]:
        return [f"{self.name}[{slot}]" for slot in self.slots.tolist()]

    def matrix(self, block: Block) -> "csr_array":
        from lrcore.terms import hashing  # loading a model of another kind must not import SciPy

        hashed = hashing.hashed_text if isinstance(self, HashedText) else hashing.hashed_words
        return hashed(self.name, block.parsed(self.column), self.size)[:, self.slots]

    def gaps(self, block: Block) -> tuple[int, int]:
        return int((pc.binary_length(block.parsed(self.column)).to_numpy() == 0).sum()), 0

    def to_json(self) -> dict[str, Any]:
        return {"column": self.column.to_json(), "size": self.size, "slots": self.slots.tolist()}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        size, slots = int(entry["size"]), np.array(entry["slots"], np.int64).reshape(-1)
        if not 0 < size <= limits.FEATURES or ((slots < 0) | (slots >= size)).any():
            raise ValueError("a hashed column's size and slots do not fit")
        return cls(Column.from_json(entry["column"], cls.kind), size, slots)


class HashedText(HashedWord):
    kind = "mahout text"

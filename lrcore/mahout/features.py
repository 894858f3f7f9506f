"""Word and text columns of an imported model. Mahout kept no vocabulary, so their terms are slots."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore import limits
from lrcore.columns.cells import Cells
from lrcore.encode.features import SparseFeature
from lrcore.errors import DataError

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class HashedWord(SparseFeature):
    kind: ClassVar[str] = "mahout word"
    name: str
    size: int
    slots: np.ndarray  # those whose coefficient is not zero

    @property
    def width(self) -> int:
        return len(self.slots)

    def terms(self) -> list[str]:
        return [f"{self.name}[{slot}]" for slot in self.slots.tolist()]

    @staticmethod
    def parse(cells: Cells) -> pa.Array:
        """The exact spelling, since any other hashes elsewhere. Like Mahout, it trims a text file's cells."""
        if cells.array.type.num_fields:
            raise DataError(f"Column {cells.name!r} should hold words, but its type is {cells.array.type}.")
        values = cells.texts().fill_null("")
        return pc.ascii_trim_whitespace(values) if cells.decimal else values

    def matrix(self, parsed: pa.Array) -> "csr_array":
        from lrcore.mahout import hashing  # loading a model of another kind must not import SciPy

        hashed = hashing.hashed_text if isinstance(self, HashedText) else hashing.hashed_words
        return hashed(self.name, parsed, self.size)[:, self.slots]

    def gaps(self, parsed: pa.Array) -> tuple[int, int]:
        return int((pc.binary_length(parsed).to_numpy() == 0).sum()), 0

    def to_json(self) -> dict[str, Any]:
        return {"size": self.size, "slots": self.slots.tolist()}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        size, slots = int(entry["size"]), np.array(entry["slots"], np.int64).reshape(-1)
        if not 0 < size <= limits.FEATURES or ((slots < 0) | (slots >= size)).any():
            raise ValueError("a hashed column's size and slots do not fit")
        return cls(entry["name"], size, slots)


class HashedText(HashedWord):
    kind: ClassVar[str] = "mahout text"

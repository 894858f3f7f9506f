"""Features: columns together with what training learnt about encoding them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from lrcore.columns.booleans import synonyms
from lrcore.columns.cells import Cells
from lrcore.columns.column import CATEGORICAL, SPARSE, TEXT, Column
from lrcore.columns.levels import Levels, band_spellings, to_levels
from lrcore.encode.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from lrcore.columns.words import Words

# A text has this Euclidean length, about that of one standardised column per word of a short sentence.
TEXT_LENGTH = 3.0


def _csr(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int) -> "csr_array":
    from scipy.sparse import csr_array

    return csr_array((values, columns, starts), shape=(len(starts) - 1, width))


def _kept_entries(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int) -> "csr_array":
    """A matrix without the entries whose column is negative."""
    kept = columns >= 0
    if kept.all():
        return _csr(values, columns, starts, width)
    starts = np.concatenate([[0], np.cumsum(kept)])[starts].astype(starts.dtype)
    return _csr(values[kept], columns[kept], starts, width)


def indicators(columns: np.ndarray, width: int, dtype: type = np.float64) -> "csr_array":
    """Ones at (rows, k) positions. A negative position sets nothing."""
    starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    return _kept_entries(np.ones(columns.size, dtype), columns.ravel(), starts, width)


class SparseFeature(ABC):
    """A column that becomes many terms, few of them in any row.

    `parse` needs nothing from training, so its result can be cached during the pass that profiles the data.
    """

    kind: ClassVar[str]
    name: str

    @property
    def width(self) -> int:
        return len(self.terms())

    @abstractmethod
    def terms(self) -> list[str]: ...

    @staticmethod
    @abstractmethod
    def parse(cells: Cells) -> Any: ...

    @abstractmethod
    def matrix(self, parsed: Any) -> "csr_array":
        """(rows, width)."""

    @abstractmethod
    def gaps(self, parsed: Any) -> tuple[int, int]:
        """How many rows are missing, and how many hold only what training never saw."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_json(cls, entry: dict[str, Any]) -> Self: ...

    def score(self, parsed: Any, slopes: np.ndarray) -> tuple[np.ndarray, int, int]:
        """The column's part of the margins, (rows, outputs), then its gaps."""
        return self.matrix(parsed) @ slopes, *self.gaps(parsed)


@dataclass(frozen=True)
class DenseFeature:
    """A column of numbers. Each array has one value for each of its terms."""

    column: Column
    fill: np.ndarray  # stands in for a missing value: the training mean
    low: np.ndarray | None = None  # limits set by --clip
    high: np.ndarray | None = None

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def kind(self) -> str:
        return self.column.kind

    @property
    def width(self) -> int:
        return self.column.width

    def terms(self) -> list[str]:
        return self.column.terms()

    def to_json(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"fill": self.fill.tolist()}
        if self.column.date_format:
            entry["date_format"] = self.column.date_format
        if self.column.zone:
            entry["zone"] = self.column.zone
        if self.low is not None and self.high is not None:
            entry |= {"low": self.low.tolist(), "high": self.high.tolist()}
        return entry

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        fill = np.array(entry["fill"], float).reshape(-1)
        low, high = (
            np.array(entry[key], float).reshape(fill.shape) if key in entry else None
            for key in ("low", "high")
        )
        zone = str(entry["zone"]) if "zone" in entry else None
        column = Column(entry["name"], entry["kind"], entry.get("date_format"), len(fill), zone)
        return cls(column, fill, low, high)


@dataclass(frozen=True)
class Categorical(SparseFeature):
    """One indicator for each level. The missing value is a level too."""

    kind: ClassVar[str] = CATEGORICAL
    name: str
    levels: tuple[str, ...]
    pooled: bool = False  # whether one last term stands for every other level
    reference: str | None = None  # the level with no term, in a fit without a penalty
    # Whether `true` counts as `yes`, and (0, 3] as (0.0, 3.0]. Model files that do not say so match exactly.
    matches_spellings: bool = field(default=True, compare=False)

    parse = staticmethod(to_levels)

    @property
    def width(self) -> int:
        return len(self.levels) + self.pooled

    def terms(self) -> list[str]:
        names = [level or "(missing)" for level in self.levels] + ["(other)"] * self.pooled
        return [f"{self.name}={name}" for name in names]

    @cached_property
    def _known(self) -> tuple[str, ...]:
        return self.levels if self.reference is None else (*self.levels, self.reference)

    @cached_property
    def other_spellings(self) -> dict[str, str]:
        return synonyms(self._known) | band_spellings(self._known) if self.matches_spellings else {}

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary((*self._known, *self.other_spellings))

    @cached_property
    def _places(self) -> np.ndarray:
        """Among the known levels, for each name in the vocabulary. The last is for no name."""
        return np.array(
            [*range(len(self._known)), *map(self._known.index, self.other_spellings.values()), -1]
        )

    def _lookup(self, parsed: Levels) -> tuple[np.ndarray, np.ndarray]:
        """Each name's term, or -1 for none, and whether the name is unknown."""
        terms = self._vocabulary.find(parsed.names)
        if self.other_spellings:
            terms = self._places[terms].astype(terms.dtype)
        unknown = terms < 0
        terms[terms == len(self.levels)] = -1
        terms[unknown] = len(self.levels) if self.pooled else -1
        return terms, unknown

    def terms_of(self, parsed: Levels) -> np.ndarray:
        return self._lookup(parsed)[0]

    def matrix(self, parsed: Levels) -> "csr_array":
        return indicators(self.terms_of(parsed)[parsed.codes, None], self.width)

    def _gaps(self, parsed: Levels, unknown: np.ndarray) -> tuple[int, int]:
        if not unknown.any() and not self._vocabulary.has_missing:
            return 0, 0
        rows, missing = parsed.totals(), parsed.is_missing()
        return int(rows[missing].sum()), int(rows[unknown & ~missing].sum())

    def gaps(self, parsed: Levels) -> tuple[int, int]:
        return self._gaps(parsed, self._lookup(parsed)[1])

    def score(self, parsed: Levels, slopes: np.ndarray) -> tuple[np.ndarray, int, int]:
        terms, unknown = self._lookup(parsed)
        effects = slopes[terms] * (terms >= 0)[:, None]
        return effects.take(parsed.codes, axis=0), *self._gaps(parsed, unknown)

    def to_json(self) -> dict[str, Any]:
        entry = {"pooled": self.pooled, "reference": self.reference, "levels": list(self.levels)}
        return entry | {"matches_spellings": True} if self.other_spellings else entry

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        levels, is_loose = tuple(map(str, entry["levels"])), bool(entry.get("matches_spellings"))
        return cls(entry["name"], levels, bool(entry["pooled"]), entry["reference"], is_loose)


@dataclass(frozen=True)
class Text(SparseFeature):
    """The words present, weighted by inverse document frequency and scaled to one length."""

    kind: ClassVar[str] = TEXT
    name: str
    words: tuple[str, ...]
    idf: np.ndarray

    @property
    def width(self) -> int:
        return len(self.words)

    def terms(self) -> list[str]:
        return [f"{self.name}={word}" for word in self.words]

    @staticmethod
    def parse(cells: Cells) -> "Words":
        from lrcore.columns.words import to_words

        return to_words(cells)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words)

    def matrix(self, parsed: "Words") -> "csr_array":
        columns = self._vocabulary.find(parsed.names)[parsed.present.indices]
        matrix = _kept_entries(self.idf[columns], columns, parsed.present.indptr, self.width)
        counts = np.diff(matrix.indptr)
        rows = np.repeat(np.arange(len(counts)), counts)
        matrix.data *= TEXT_LENGTH / np.sqrt(np.bincount(rows, matrix.data**2))[rows]
        return matrix

    def gaps(self, parsed: "Words") -> tuple[int, int]:
        is_known = self._vocabulary.find(parsed.names) >= 0
        missing = int((np.diff(parsed.present.indptr) == 0).sum())
        return missing, int((~(parsed.present @ is_known)).sum()) - missing

    def to_json(self) -> dict[str, Any]:
        return {"words": list(self.words), "idf": self.idf.tolist()}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        words = tuple(map(str, entry["words"]))
        return cls(entry["name"], words, np.array(entry["idf"], float).reshape(len(words)))


@dataclass(frozen=True)
class SparseVector(SparseFeature):
    """Numbers by position. An absent or missing one is zero, and a position past the size is unseen."""

    kind: ClassVar[str] = SPARSE
    name: str
    size: int

    @property
    def width(self) -> int:
        return self.size

    def terms(self) -> list[str]:
        return [f"{self.name}[{position}]" for position in range(self.size)]

    @staticmethod
    def parse(cells: Cells) -> "csr_array":
        from lrcore.columns.vectors import to_sparse

        return to_sparse(cells)

    def matrix(self, parsed: "csr_array") -> "csr_array":
        usable = (parsed.indices < self.size) & np.isfinite(parsed.data)
        return _kept_entries(parsed.data, np.where(usable, parsed.indices, -1), parsed.indptr, self.size)

    def gaps(self, parsed: "csr_array") -> tuple[int, int]:
        missing, unseen = (
            len(np.unique(np.searchsorted(parsed.indptr, np.flatnonzero(entries), side="right")))
            for entries in (~np.isfinite(parsed.data), parsed.indices >= self.size)
        )
        return missing, unseen

    def to_json(self) -> dict[str, Any]:
        return {"size": self.size}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        return cls(entry["name"], int(entry["size"]))


Feature = DenseFeature | SparseFeature
SPARSE_FEATURES: dict[str, type[SparseFeature]] = {
    kind.kind: kind for kind in (Categorical, Text, SparseVector)
}

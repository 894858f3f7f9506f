"""The term of a categorical column."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from lrcore.columns.block import Block
from lrcore.columns.booleans import synonyms
from lrcore.columns.column import CATEGORICAL, Column
from lrcore.columns.labels import missing_spellings
from lrcore.columns.levels import MISSING, band_spellings
from lrcore.expression import ONE, level
from lrcore.terms.term import Entry, OfOneColumn
from lrcore.terms.vocabulary import Vocabulary

_MOST_RESPELT = 1000  # more levels than this are neither booleans nor bands


@dataclass(frozen=True)
class Categorical(OfOneColumn):
    """One indicator for each level. The missing value is a level too."""

    kind = CATEGORICAL

    column: Column
    levels: tuple[str, ...]
    pooled: bool = False  # whether one last indicator stands for every other level
    reference: str | None = None  # the level with no indicator
    # Whether `true` counts as `yes`, and (0, 3] as (0.0, 3.0]. Model files that do not say so match exactly.
    matches_spellings: bool = field(default=True, compare=False)

    @property
    def width(self) -> int:
        return len(self.levels) + self.pooled

    def shown(self, level: str) -> str:
        """A level that is spelt like one of our own names is quoted."""
        is_taken = (level == "(missing)" and self._vocabulary.has_missing) or (
            level == "(other)" and self.pooled
        )
        return "(missing)" if level == MISSING else repr(level) if is_taken else level

    def names(self) -> list[str]:
        shown = [self.shown(level) if level[:1] in "(" else level for level in self.levels]
        return list(map(f"{self.name}=".__add__, [*shown, *["(other)"] * self.pooled]))

    @property
    def _known(self) -> tuple[str, ...]:
        return self.levels if self.reference is None else (*self.levels, self.reference)

    @cached_property
    def other_spellings(self) -> dict[str, str]:
        if not self.matches_spellings:
            return {}
        few = self._known if len(self.levels) <= _MOST_RESPELT else ()
        return synonyms(few) | band_spellings(few) | missing_spellings(self._known)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        """Every known spelling, with its place."""
        places = [*range(len(self.levels)), *[self.width] * (self.reference is not None)]
        places += [places[self._known.index(level)] for level in self.other_spellings.values()]
        return Vocabulary((*self._known, *self.other_spellings), places)

    def places_of(self, names: pa.Array) -> np.ndarray:
        return self._vocabulary.places_of(names, len(self.levels))

    def expression(self) -> list[Entry]:
        return [Entry(level([self.name], self._vocabulary, len(self.levels)), ONE)]

    def gaps(self, block: Block) -> tuple[int, int]:
        levels = block.parsed(self.column)
        is_unknown = self._vocabulary.find(levels.names) < 0
        if not is_unknown.any() and not self._vocabulary.has_missing:
            return 0, 0
        rows, is_missing = levels.totals(), levels.is_missing()
        return int(rows[is_missing].sum()), int(rows[is_unknown & ~is_missing].sum())

    def to_json(self) -> dict[str, Any]:
        settings = {
            "pooled": self.pooled,
            "reference": self.reference,
            "matches_spellings": self.matches_spellings,
        }
        return {"column": self.column.to_json(), **settings, "levels": list(self.levels)}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        if not isinstance(entry["reference"], str | None):
            raise ValueError("a reference level is not text")
        levels, is_loose = tuple(map(str, entry["levels"])), bool(entry.get("matches_spellings"))
        return cls(
            Column.from_json(entry["column"], cls.kind),
            levels,
            bool(entry["pooled"]),
            entry["reference"],
            is_loose,
        )

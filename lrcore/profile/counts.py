"""Totals for each level, word or vector position, in bounded memory."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lrcore.columns.levels import Levels

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from lrcore.columns.words import Words


def entry_weights(matrix: "csr_array", weights: np.ndarray | None) -> np.ndarray | None:
    return None if weights is None else np.repeat(weights, np.diff(matrix.indptr))


@dataclass(frozen=True)
class Counts:
    """Exact up to `capacity` names. Past it the rarest are forgotten, and other totals may fall short."""

    names: pa.Array
    rows: np.ndarray
    weights: np.ndarray
    capacity: int
    overflowed: bool = False
    is_tidy: bool = False

    @classmethod
    def of_levels(cls, levels: Levels, weights: np.ndarray | None, capacity: int) -> "Counts":
        rows = levels.totals()
        return cls(levels.names, rows, rows if weights is None else levels.totals(weights), capacity)

    @classmethod
    def of_words(cls, words: "Words", weights: np.ndarray | None, capacity: int) -> "Counts":
        entries = Levels(words.present.indices, words.names)
        return cls.of_levels(entries, entry_weights(words.present, weights), capacity)

    def __add__(self, other: "Counts") -> "Counts":
        """Blocks in a row often share a dictionary, so the last one is tidied only when another comes."""
        overflowed, start = self.overflowed or other.overflowed, len(self.names) - len(other.names)
        if start >= 0 and self.names[start:].equals(other.names):
            rows, weights = self.rows.astype(float), self.weights.astype(float)
            rows[start:] += other.rows
            weights[start:] += other.weights
            return replace(self, rows=rows, weights=weights, overflowed=overflowed)
        own = self.tidy()
        both = Counts(
            pa.concat_arrays([own.names, other.names]),
            np.concatenate([own.rows, other.rows]),
            np.concatenate([own.weights, other.weights]),
            self.capacity,
            own.overflowed or overflowed,
        )
        return both.tidy() if other.is_tidy or len(other.names) > self.capacity else both

    def tidy(self) -> "Counts":
        """Each name once, and only those in use. Counts that are tidy stay so when added."""
        if self.is_tidy:
            return self
        coded = self.names.dictionary_encode()
        places = Levels(coded.indices.to_numpy(), coded.dictionary)
        totals = places.totals(self.rows), places.totals(self.weights)
        merged = Counts(coded.dictionary, *totals, self.capacity, self.overflowed)
        if not merged.rows.all():
            merged = merged.take(np.flatnonzero(merged.rows))
        return replace(merged.heaviest(self.capacity), is_tidy=True)

    def take(self, places: np.ndarray) -> "Counts":
        return Counts(
            self.names.take(places), self.rows[places], self.weights[places], self.capacity, self.overflowed
        )

    def heaviest(self, count: int) -> "Counts":
        if len(self.names) <= count:
            return self
        kept = self.take(np.sort(np.argsort(-self.weights, kind="stable")[:count]))
        return Counts(kept.names, kept.rows, kept.weights, self.capacity, True)


@dataclass(frozen=True)
class PositionSums:
    """For each position of a sparse vector: its non-zero rows, and weighted sums of 1, x and x squared."""

    sums: np.ndarray  # (4, positions)

    @classmethod
    def of(cls, matrix: "csr_array", weights: np.ndarray | None) -> "PositionSums":
        values = np.where(np.isfinite(matrix.data), matrix.data, 0)
        present = (values != 0).astype(float)
        weight = present if weights is None else present * entry_weights(matrix, weights)
        parts = present, weight, weight * values, weight * values**2
        return cls(np.array([np.bincount(matrix.indices, part, matrix.shape[1]) for part in parts], float))

    def __add__(self, other: "PositionSums") -> "PositionSums":
        narrow, wide = sorted((self.sums, other.sums), key=lambda sums: sums.shape[1])
        total = wide.copy()
        total[:, : narrow.shape[1]] += narrow
        return PositionSums(total)

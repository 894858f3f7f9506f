"""Rows as Mahout's hashed vectors, and the record of which name went to which slots."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
from scipy import sparse

from lrcore.mahout.model import Recipe
from lrcore.terms.hashing import (
    INTERCEPT,
    hashed_text,
    hashed_words,
    intercept_slot,
    numeric_slot,
    word_slots,
)


class Encoder:
    """Tables have doubles for numeric predictors and strings for the rest, with no nulls."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._numeric = {name: numeric_slot(name, recipe.size) for name in recipe.predictors("numeric")}
        self._intercept = intercept_slot(recipe.size) if recipe.has_intercept else None
        self._named = list(self._numeric.items())
        if self._intercept is not None:
            self._named.insert(0, (INTERCEPT, self._intercept))
        # The slots of each printed term. Text columns are not printed.
        self.trace: dict[str, set[int]] = defaultdict(set)
        for name, slot in self._named:
            self.trace[name].add(slot)

    def collisions(self) -> list[list[str]]:
        """Each group of numeric columns, or the intercept, that shares one coefficient."""
        sharing = defaultdict(list)
        for name, slot in self._named:
            sharing[slot].append(name)
        return [names for names in sharing.values() if len(names) > 1]

    def encode(self, table: pa.Table) -> sparse.csr_array:
        size, rows = self._recipe.size, self._numeric_part(table)
        for name in self._recipe.predictors("word"):
            values = table[name].combine_chunks()
            rows += hashed_words(name, values, size)
            words = values.unique()
            for word, slots in zip(words.to_pylist(), word_slots(name, words, size).tolist(), strict=True):
                self.trace[f"{name}={word}"].update(slots)
        for name in self._recipe.predictors("text"):
            rows += hashed_text(name, table[name].combine_chunks(), size)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        return rows

    def _numeric_part(self, table: pa.Table) -> sparse.csr_array:
        slots = np.unique(np.array([slot for _, slot in self._named], np.int32))
        sums = np.zeros((len(slots), table.num_rows))
        if self._intercept is not None:
            sums[slots.searchsorted(self._intercept)] = 1.0
        for name in table.column_names:  # columns that collide add up in the file's order
            if name in self._numeric:
                sums[slots.searchsorted(self._numeric[name])] += table[name].to_numpy()
        return sparse.csr_array(
            (sums.T.ravel(), np.tile(slots, table.num_rows), np.arange(table.num_rows + 1) * len(slots)),
            shape=(table.num_rows, self._recipe.size),
        )

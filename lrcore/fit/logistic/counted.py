"""Tables of counts: one row for each class of each combination of values, weighted by its cases.

Holding out whole rows would put a combination's classes on opposite sides, and favour strong penalties.
"""

from dataclasses import dataclass, replace

import numpy as np

from lrcore.fit.logistic.examples import Examples
from lrcore.fit.logistic.validation import Split
from lrcore.profile.sample import COUNTING, block_random

_SAMPLED_ROWS = 20_000


@dataclass(frozen=True)
class Combinations:
    """The rows with the lowest lots. Equal rows have equal lots, so they are sampled together."""

    lots: np.ndarray
    marks: np.ndarray  # equal for equal rows, and almost never for others
    labels: np.ndarray
    counts: np.ndarray

    def lowest(self) -> "Combinations":
        rows = np.argsort(self.lots, kind="stable")[:_SAMPLED_ROWS]
        return Combinations(*(values[rows] for values in vars(self).values()))

    def __add__(self, other: "Combinations") -> "Combinations":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Combinations(*map(np.concatenate, pairs)).lowest()

    @property
    def are_counted(self) -> bool:
        """Whole weights alone could as well be sampling weights, and such a row is one observation."""
        cells = np.unique(self.marks, return_inverse=True)[1]
        is_aggregated = len(np.unique(cells + len(cells) * self.labels.astype(int))) > 0.9 * len(cells)
        is_shared = np.bincount(cells)[cells] > 1
        return is_aggregated and self.counts[is_shared].sum() > self.counts.sum() / 4


@dataclass(frozen=True)
class Counter:
    class_weights: np.ndarray  # by which the counts have been multiplied
    split: Split
    seed: int
    directions: np.ndarray  # (terms, 2), at random

    @classmethod
    def of(cls, class_weights: np.ndarray, split: Split, seed: int, terms: int) -> "Counter":
        return cls(
            class_weights,
            split,
            seed,
            block_random(seed, (), COUNTING).standard_normal((terms, 2), np.float32),
        )

    def _counts(self, block: Examples) -> np.ndarray:
        assert block.weights is not None
        return np.rint(block.weights / self.class_weights[block.labels]).astype(int)

    def combinations(self, block: Examples | None) -> Combinations | None:
        if block is None:
            return None
        lots, marks = block.design.margins(self.directions)
        # Blocks round their values differently.
        marks = marks.round(4 if marks.dtype == np.float32 else 9)
        return Combinations(lots % 1, marks, block.labels, self._counts(block)).lowest()

    def dealt(self, block: Examples | None) -> tuple[Examples | None, int]:
        """Each case draws its own fold, so a row becomes one for each fold. With the number of rows."""
        if block is None:
            return None, 0
        split, counts = self.split, self._counts(block)
        edges = np.linspace(0, 1, split.folds + 1) if split.folds > 1 else np.array([0, split.cutoff, 1])
        parts = block_random(self.seed, block.key, COUNTING).multinomial(counts, np.diff(edges))
        rows, places = np.nonzero(parts)
        taken, folds = block.take(rows), split.fold_of((edges[1:] + edges[:-1]) / 2)[places]
        return replace(
            taken, folds=folds, weights=taken.weights_where(parts[rows, places] / counts[rows])
        ), len(rows)

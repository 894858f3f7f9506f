"""Rows with equal values that are not independent observations, and so cannot be held out one by one.

A table of counts has a row for each class of a combination. Held out apart, they contradict each other, and
the strongest penalty wins. Copies of a row agree with each other, and the weakest wins.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrcore.fit.logistic.examples import Examples, class_rows
from lrcore.fit.logistic.validation import Split, stratified_lots
from lrcore.profile.numbers import each_array
from lrcore.profile.sample import COUNTING, block_random

_SAMPLED_ROWS = 20_000
_MANY_CELLS = 100  # enough combinations to fill the folds


@dataclass(frozen=True)
class Combinations:
    """The rows with the lowest lots. Equal rows have equal lots, so they are sampled together."""

    lots: np.ndarray
    marks: np.ndarray  # equal for equal rows, and almost never for others
    labels: np.ndarray
    weights: np.ndarray

    def lowest(self) -> "Combinations":
        rows = np.argpartition(self.lots, min(_SAMPLED_ROWS, len(self.lots)) - 1)[:_SAMPLED_ROWS]
        return each_array(lambda values: values[rows], self)

    def __add__(self, other: "Combinations") -> "Combinations":
        return each_array(lambda *parts: np.concatenate(parts), self, other).lowest()

    def are_counts(self) -> bool:
        """Whether a combination's rows spread over the classes more evenly than observations could."""
        cells = np.unique(self.marks, return_inverse=True)[1]
        sizes = np.bincount(cells)
        is_shared = sizes[cells] > 1
        if self.weights[is_shared].sum() <= self.weights.sum() / 4:
            return False
        from scipy.special import chdtr  # slow to import, and most fits never get here

        cell, label, rows = class_rows(cells[is_shared], self.labels[is_shared], int(self.labels.max()) + 1)
        by_class = np.bincount(label, rows)
        pearson = rows.sum() * max((rows**2 / (sizes[cell] * by_class[label])).sum() - 1, 0)
        freedom = (np.count_nonzero(sizes > 1) - 1) * (np.count_nonzero(by_class) - 1)
        is_too_even = freedom >= 10 and pearson < 0.8 * freedom and chdtr(freedom, pearson) < 1e-4
        return bool(is_too_even or len(rows) > 0.9 * rows.sum())

    def weight_of_a_case(self) -> float | None:
        """None if the weights count nothing, as when they are the chances of each class."""
        gaps = np.diff(np.unique(self.weights), prepend=0)
        least = float(self.weights.min())
        for unit in 1.0, float(gaps[gaps > 1e-6 * least].min()):
            counts = self.weights / unit
            if counts.min() > 0.5 and np.abs(counts - counts.round()).max() < 1e-4:
                return unit
        return None if len(np.unique(self.marks)) >= _MANY_CELLS else least


@dataclass(frozen=True)
class Dealer:
    class_weights: np.ndarray  # by which the given weights have been multiplied
    split: Split
    seed: int
    terms: int

    @cached_property
    def _directions(self) -> np.ndarray:
        return block_random(self.seed, (), COUNTING).standard_normal((self.terms, 3), np.float32)

    def _lots_and_marks(self, block: Examples) -> tuple[np.ndarray, np.ndarray]:
        lots, *others = block.design.margins(self._directions)
        real, imaginary = np.rint(np.multiply(others, 1000, dtype=float))  # blocks round differently
        return lots % 1, real + 1j * imaginary

    def _given_weights(self, block: Examples) -> np.ndarray:
        assert block.weights is not None
        return block.weights / self.class_weights[block.labels]

    def combinations(self, block: Examples | None) -> Combinations | None:
        if block is None:
            return None
        return Combinations(*self._lots_and_marks(block), block.labels, self._given_weights(block)).lowest()

    def deal(self, case: float | None, block: Examples | None) -> tuple[Examples | None, int]:
        """Each case of this weight draws its own fold or, with none, each combination. With the new rows."""
        if block is None:
            return None, 0
        split = self.split
        if case is None:
            return replace(block, folds=split.fold_of(self._lots_and_marks(block)[0])), block.rows
        counts = np.clip(np.rint(self._given_weights(block) / case), 1, 2**53).astype(int)
        edges = np.linspace(0, 1, split.folds + 1) if split.folds > 1 else np.array([0, split.cutoff, 1])
        parts = block_random(self.seed, block.key, COUNTING).multinomial(counts, np.diff(edges))
        rows, places = np.nonzero(parts)
        taken, folds = block.take(rows), split.fold_of((edges[1:] + edges[:-1]) / 2)[places]
        weights = taken.weights_where(parts[rows, places] / counts[rows])
        return replace(taken, folds=folds, weights=weights), len(rows)

    def with_copies_together(self, whole: Examples) -> Examples:
        """If many rows are copies, as after oversampling, each shares its fold with its copies.

        Rows that levels alone tell apart are no copies: those levels must be seen in training.
        """
        fewest, most = (
            max(_MANY_CELLS, 2 * (whole.design.width - whole.design.first_sparse)),
            0.9 * whole.rows,
        )
        if fewest >= most:
            return whole
        _, firsts, cells = np.unique(self._lots_and_marks(whole)[1], return_index=True, return_inverse=True)
        labels, are_many = whole.labels[firsts], fewest <= len(firsts) < most
        if not are_many or np.bincount(labels, minlength=len(self.class_weights)).min() < 10:
            return whole
        if np.count_nonzero(labels[cells] != whole.labels) > 0.01 * (whole.rows - len(firsts)):
            return whole
        lots = stratified_lots(labels, block_random(self.seed, (), COUNTING))
        return replace(whole, folds=self.split.fold_of(lots[cells]))

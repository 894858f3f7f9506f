"""Evidence on rows with equal values: are they copies, separate observations, or a table of counts?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lrcore.columns.levels import Levels
from lrcore.profile import fingerprints

_KEPT = 2048  # distinct rows of each class
# A key packs a hash of the row's class, the top of its fingerprint, and a hash of a numeric target.
_PRINT_BITS, _QUANTITY_BITS = np.uint64(36), np.uint64(8)
_CLASS_SHIFT = _PRINT_BITS + _QUANTITY_BITS
_LOT_BITS = np.uint64(24)

_FEW_REPEATS = 0.1  # the share of rows below which it does not matter what they are
_COPIES_DISAGREE = 0.1  # as often as unrelated rows do, at most
_FEWEST_TO_DEAL = 10  # distinct rows of a class, to fill the folds
_MANY_COMBINATIONS = 100  # enough to fill the folds
_SHARED_IN_COUNTS = 0.25  # of the weight, in rows that share their values. Less could not mislead a search


def _class_keys(names: Any) -> np.ndarray:
    return fingerprints.of_names(names) >> _CLASS_SHIFT << _CLASS_SHIFT


def _ranks(ordered: np.ndarray) -> np.ndarray:
    """Each key's place among those of its class."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered >> _CLASS_SHIFT << _CLASS_SHIFT)


def _distinct(ordered: np.ndarray) -> np.ndarray:
    return ordered[np.r_[True, ordered[1:] != ordered[:-1]]]


def _first_runs(ordered: np.ndarray) -> Iterator[np.ndarray]:
    """For each class: where the runs of its lowest keys start, and where they end."""
    first = 0
    while first < len(ordered):
        end = int(ordered.searchsorted(ordered[first] | ~(~np.uint64(0) << _CLASS_SHIFT), "right"))
        for stop in min(end, first + 2 * _KEPT), end:  # most rows differ, so a look at the first will do
            own = ordered[first:stop]
            edges = np.concatenate([[0], 1 + np.flatnonzero(own[1:] != own[:-1]), [len(own)]])
            if stop == end or len(edges) > _KEPT + 1:
                break
        edges = first + edges[: _KEPT + 1]
        yield np.array([edges[:-1], edges[1:]])
        first = end


def _disagreement(cells: np.ndarray, rows: np.ndarray) -> float:
    """The chance that two rows of one cell differ in outcome, given the rows of each cell and outcome."""
    sizes = np.bincount(cells, rows)
    return float((sizes @ sizes - rows @ rows) / max(sizes @ (sizes - 1), 1))


@dataclass(frozen=True)
class Repeats:
    """The distinct rows with the lowest fingerprints in each class. Equal rows are sampled together."""

    keys: np.ndarray  # ascending
    rows: np.ndarray
    weights: np.ndarray | None  # as given, for a target of classes

    @classmethod
    def of(cls, prints: np.ndarray, target: Levels | np.ndarray, weights: np.ndarray | None) -> "Repeats":
        keys = prints >> (np.uint64(64) - _PRINT_BITS) << _QUANTITY_BITS
        if isinstance(target, Levels):
            return cls._lowest(keys | _class_keys(target.names).take(target.codes), None, weights)
        return cls._lowest(
            keys | fingerprints.of_values(target) >> (np.uint64(64) - _QUANTITY_BITS), None, None
        )

    @classmethod
    def _lowest(cls, keys: np.ndarray, rows: np.ndarray | None, weights: np.ndarray | None) -> "Repeats":
        order = None if rows is None and weights is None else np.argsort(keys)
        ordered = np.sort(keys) if order is None else keys[order]
        runs = np.hstack(list(_first_runs(ordered)))

        def summed(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(np.append(values[order], 0), runs.T.ravel())[::2]

        counted = runs[1] - runs[0] if rows is None else summed(rows)
        return cls(ordered[runs[0]], counted, None if weights is None else summed(weights))

    def __add__(self, other: "Repeats") -> "Repeats":
        weights = (
            None if self.weights is None or other.weights is None else np.append(self.weights, other.weights)
        )
        return self._lowest(np.append(self.keys, other.keys), np.append(self.rows, other.rows), weights)

    @cached_property
    def _classes(self) -> np.ndarray:
        return np.unique(self.keys >> _CLASS_SHIFT, return_inverse=True)[1]

    @cached_property
    def _prints(self) -> np.ndarray:
        return (self.keys >> _QUANTITY_BITS) & ~(~np.uint64(0) << _PRINT_BITS)

    @cached_property
    def _is_complete(self) -> np.ndarray:
        """For each key: whether all of its class is here."""
        return np.bincount(self._classes)[self._classes] < _KEPT

    @cached_property
    def _coverage(self) -> float:
        """The share of all combinations of values that no class has cut off."""
        cut_off = self._prints[_ranks(self.keys) == _KEPT - 1]
        return float(cut_off.min() + 1) / 2 ** int(_PRINT_BITS) if len(cut_off) else 1.0

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For those combinations: which keys they are, their combinations, their outcomes and their rows."""
        chosen = np.flatnonzero(self._prints < self._coverage * 2 ** int(_PRINT_BITS))
        outcomes = self.keys[chosen] ^ self._prints[chosen] << _QUANTITY_BITS
        cells, outcomes = (
            np.unique(part, return_inverse=True)[1] for part in (self._prints[chosen], outcomes)
        )
        return chosen, cells, outcomes, self.rows[chosen].astype(float)

    @property
    def copies(self) -> float:
        """How many equal rows the average row has, itself included."""
        rows = self._sample[3]
        return float(rows @ rows / rows.sum())

    def are_observations(self, levels_alone: int) -> bool:
        """Whether equal rows are separate observations, from which the same rows must be predicted.

        `levels_alone` is the number of levels, if only they tell rows apart. Each must be seen in training.
        """
        _, cells, outcomes, rows = self._sample
        combinations = cells.max() + 1
        if combinations > (1 - _FEW_REPEATS) * rows.sum():
            return False
        are_few = (
            np.bincount(self._classes).min() < _FEWEST_TO_DEAL
            or combinations / self._coverage < 2 * levels_alone
        )
        by_chance = _disagreement(np.zeros(outcomes.max() + 1, int), np.bincount(outcomes, rows))
        return bool(are_few or _disagreement(cells, rows) > _COPIES_DISAGREE * by_chance)

    @cached_property
    def are_counts(self) -> bool:
        """Whether equal weighted rows spread over the classes more evenly than observations could."""
        if self.weights is None:
            return False
        chosen, cells, outcomes, rows = self._sample
        sizes, weights = np.bincount(cells, rows), self.weights[chosen]
        is_shared = sizes[cells] > 1
        if weights[is_shared].sum() <= _SHARED_IN_COUNTS * weights.sum():
            return False
        from scipy.special import chdtr  # slow to import, and most fits never get here

        cells, outcomes, rows = cells[is_shared], outcomes[is_shared], rows[is_shared]
        by_class = np.bincount(outcomes, rows)
        pearson = rows.sum() * max((rows**2 / (sizes[cells] * by_class[outcomes])).sum() - 1, 0)
        freedom = (np.count_nonzero(sizes > 1) - 1) * (np.count_nonzero(by_class) - 1)
        # Clearly and significantly so. With few cells, the sign is that each class has one row in each.
        is_too_even = freedom >= 10 and pearson < 0.8 * freedom and chdtr(freedom, pearson) < 1e-4
        return bool(is_too_even or len(rows) > 0.9 * rows.sum())

    @cached_property
    def case_weight(self) -> float | None:
        """In a table of counts. None if the weights count nothing, as when they are each class's chance."""
        assert self.weights is not None
        gaps, least = np.diff(np.unique(self.weights), prepend=0), float(self.weights.min())
        for unit in 1.0, float(gaps[gaps > 1e-6 * least].min()):
            counts = self.weights / unit
            if counts.min() > 0.5 and np.abs(counts - counts.round()).max() < 1e-4:
                return unit
        return None if self._sample[1].max() >= _MANY_COMBINATIONS else least

    def of_small_classes(self) -> "Repeats | None":
        kept = self._is_complete
        return replace(self, keys=self.keys[kept], rows=self.rows[kept], weights=None) if kept.any() else None

    def spread_evenly(self, lots: np.ndarray, target: Levels | np.ndarray) -> np.ndarray:
        """The lots of these classes' rows in the same order, but evenly spaced within each class."""
        shift = _CLASS_SHIFT - _LOT_BITS
        known = _distinct(self.keys >> shift)
        if isinstance(target, Levels):
            classes, codes = _class_keys(target.names) >> shift, target.codes
        else:
            classes, codes = np.zeros(1, np.uint64), np.zeros(len(lots), np.int8)
        firsts = np.searchsorted(known, classes)
        sizes = np.searchsorted(known, classes + (np.uint64(1) << _LOT_BITS)) - firsts
        rows = np.flatnonzero((sizes > 0)[codes])
        own, lots = codes[rows], lots.copy()
        ranks = np.searchsorted(known, classes[own] | (lots[rows] * 2.0**24).astype(np.uint64)) - firsts[own]
        # Each class starts at its own point, or tiny ones would all fall in the same fold.
        starts = fingerprints.as_lots(fingerprints.mixed(known[firsts[own]]))
        lots[rows] = (ranks + starts) / sizes[own]
        return lots

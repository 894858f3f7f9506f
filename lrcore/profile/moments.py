"""Weighted moments that merge without losing digits. Arrays are (columns, groups), and broadcast."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csc_array

_PROBES = 256
_LONG_ROW = 16_384


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where the bottom is not positive."""
    return top / (bottom if bottom.min(initial=1) > 0 else np.where(bottom > 0, bottom, np.inf))


@dataclass(frozen=True)
class Groups:
    """Reductions within each group of rows: from (columns, rows) to (columns, groups)."""

    sizes: np.ndarray  # (1, groups)
    codes: np.ndarray | None = None  # each row's group, if there are several

    @classmethod
    def whole(cls, rows: int) -> "Groups":
        return cls(np.array([[rows]]))

    @property
    def count(self) -> int:
        return self.sizes.shape[1]

    @cached_property
    def rows(self) -> int:
        return int(self.sizes.sum())

    @cached_property
    def weights(self) -> np.ndarray:
        """Where each row weighs 1."""
        return self.sizes.astype(float)

    @cached_property
    def _ones(self) -> np.ndarray:
        return np.ones((1, self.rows))

    @cached_property
    def _adder(self) -> "csc_array":
        """Its products let other threads run, where `np.bincount` often does not."""
        from scipy.sparse import csc_array

        places = np.asarray(self.codes, np.int32), np.arange(self.rows + 1, dtype=np.int32)
        return csc_array((self._ones[0], *places), (self.count, self.rows))

    def dot(self, values: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """Sums of products. None stands for ones."""
        if self.codes is not None:
            products = values if factors is None else values * factors
            sums = [self._adder @ row for row in products]
            return sums[0][None] if len(sums) == 1 else np.array(sums)
        factors = self._ones if factors is None else factors
        # Unlike `@`, `np.dot` lets other threads run even when its result is small.
        if len(factors) == 1:
            return np.dot(values, factors[0])[:, None]
        if self.rows < _LONG_ROW:
            return np.einsum("tr,tr->t", values, factors)[:, None]
        return np.array([[np.dot(*pair)] for pair in zip(values, factors, strict=True)])

    def spread(self, by_group: np.ndarray) -> np.ndarray:
        """Back to one value a row."""
        return by_group if self.codes is None else by_group.take(self.codes, axis=1, mode="wrap")

    def among(self, is_chosen: np.ndarray) -> "tuple[slice | np.ndarray, Groups]":
        """The rows of some groups, and the same groups with those rows alone."""
        if self.codes is None:
            return slice(None), self
        rows = np.flatnonzero(is_chosen.take(self.codes, mode="wrap"))
        return rows, Groups(self.sizes * is_chosen, self.codes[rows])

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        if self.codes is None:
            return [values]
        together = values.take(np.argsort(self.codes, kind="stable"), axis=1)
        return np.split(together, np.cumsum(self.sizes)[:-1], axis=1)


def _about_zero(
    values: np.ndarray, weights: np.ndarray | None, weight: np.ndarray, groups: Groups
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of values that lie around 0, and their squares about it."""
    mean = ratio(groups.dot(values, weights), weight)
    squares = groups.dot(values, values if weights is None else values * weights) - weight * mean**2
    return mean, np.maximum(squares, 0)


@dataclass(frozen=True)
class Moments:
    """The mean is held as centre + rest: near 1e9, one double would round away the gap between two blocks."""

    weight: np.ndarray
    centre: np.ndarray
    rest: np.ndarray
    squares: np.ndarray  # about the mean

    @classmethod
    def empty(cls, columns: int, groups: int) -> "Moments":
        return cls(*np.zeros((4, columns, groups)))

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> "Moments":
        """Of one column, (rows,), in one group."""
        return cls.centring(
            values[None].copy(), None if weights is None else weights[None], Groups.whole(len(values))
        )

    @classmethod
    def centring(cls, values: np.ndarray, weights: np.ndarray | None, groups: Groups) -> "Moments":
        """Summarise finite values, and subtract `centre` in place. Weights are (1 or columns, rows).

        A constant is its own centre, so its squares are exactly 0, and stay so in merges.
        """
        weight = groups.weights if weights is None else groups.dot(weights)
        if weights is None and groups.codes is None and groups.rows > 16 * _PROBES:
            # A centre need only be near the mean, since `rest` makes up the difference.
            centre = values[:, :: groups.rows // _PROBES].mean(axis=1, keepdims=True)
        else:
            centre = ratio(groups.dot(values, weights), weight)
        values -= groups.spread(centre)
        rest, squares = _about_zero(values, weights, weight, groups)
        if (is_off := weight * rest**2 > squares).any():
            rows, off = groups.among(is_off.any(axis=0))
            moved = centre + rest * is_off
            values[:, rows] -= off.spread(moved - centre)
            again = _about_zero(values[:, rows], None if weights is None else weights[:, rows], weight, off)
            centre, (rest, squares) = moved, np.where(is_off, again, (rest, squares))
        return cls(weight, centre, rest, squares)

    @property
    def mean(self) -> np.ndarray:
        return self.centre + self.rest

    @property
    def varies(self) -> np.ndarray:
        return self.squares > 0

    def gap(self, other: "Moments") -> tuple[np.ndarray, np.ndarray]:
        """How far the other mean lies from this one, and the weight that this distance carries."""
        distance = (other.centre - self.centre) + (other.rest - self.rest)
        return distance, self.weight * ratio(other.weight, self.weight + other.weight)

    def __add__(self, other: "Moments") -> "Moments":
        return self.joined(other, *self.gap(other))

    def joined(self, other: "Moments", distance: np.ndarray, between: np.ndarray) -> "Moments":
        """Given their `gap`."""
        weight = self.weight + other.weight
        centre, rest = self.centre, self.rest + distance * ratio(other.weight, weight)
        if not self.weight.all():
            is_empty = self.weight == 0
            centre, rest = np.where(is_empty, other.centre, centre), np.where(is_empty, other.rest, rest)
        return Moments(weight, centre, rest, self.squares + other.squares + between * distance**2)


def _extreme(operation: np.ufunc, values: np.ndarray, start: float) -> np.ndarray:
    return operation.reduce(values, axis=1, keepdims=True, initial=start)


@dataclass(frozen=True)
class Extent:
    """Least and greatest values, over all groups: (columns, 1). Empty is (inf, -inf)."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Extent":
        """NaN where a value is missing."""
        return cls(_extreme(np.minimum, values, np.inf), _extreme(np.maximum, values, -np.inf))

    @classmethod
    def of_known(cls, values: np.ndarray) -> "Extent":
        return cls(_extreme(np.fmin, values, np.inf), _extreme(np.fmax, values, -np.inf))

    @property
    def varies(self) -> np.ndarray:
        return self.high > self.low

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

"""Weighted moments that merge without losing digits. Arrays are (columns, groups), and broadcast."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_PROBES = 256
_LONG_ROW = 16_384


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where the bottom is not positive."""
    return top / np.where(bottom > 0, bottom, np.inf)


@dataclass(frozen=True)
class Runs:
    """Reductions over runs of neighbouring rows: from (columns, rows) to (columns, groups)."""

    starts: np.ndarray
    rows: int

    @classmethod
    def whole(cls, rows: int) -> "Runs":
        return cls(np.zeros(1, np.intp), rows)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts, append=self.rows)

    @cached_property
    def _ones(self) -> np.ndarray:
        return np.ones((1, self.rows))

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        if len(self.starts) == 1:
            return operation.reduce(values, axis=1, keepdims=True)
        return operation.reduceat(values, self.starts, axis=1)

    def dot(self, values: np.ndarray, factors: np.ndarray | None) -> np.ndarray:
        """Sums of products. None stands for ones."""
        if len(self.starts) > 1:
            return self.reduce(np.add, values if factors is None else values * factors)
        factors = self._ones if factors is None else factors
        # Unlike `@`, `np.dot` lets other threads run even when its result is small.
        if len(factors) == 1:
            return np.dot(values, factors[0])[:, None]
        if self.rows < _LONG_ROW:
            return np.einsum("tr,tr->t", values, factors)[:, None]
        return np.array([[np.dot(*pair)] for pair in zip(values, factors, strict=True)])

    def spread(self, by_group: np.ndarray) -> np.ndarray:
        """Back to one value a row."""
        return by_group if len(self.starts) == 1 else np.repeat(by_group, self.lengths, axis=1)


@dataclass(frozen=True)
class Moments:
    """The mean is held as centre + rest: near 1e9, one double would round away the gap between two blocks."""

    weight: np.ndarray
    centre: np.ndarray
    rest: np.ndarray
    squares: np.ndarray  # about the mean

    @classmethod
    def centring(cls, values: np.ndarray, weights: np.ndarray | None, runs: Runs) -> "Moments":
        """Summarise finite values, and subtract `centre` in place. Weights are (1 or columns, rows)."""
        weight = runs.lengths[None].astype(float) if weights is None else runs.reduce(np.add, weights)
        if weights is None and len(runs.starts) == 1 and runs.rows > 16 * _PROBES:
            # A centre need only be near the mean, since `rest` makes up the difference.
            centre = values[:, :: runs.rows // _PROBES].mean(axis=1, keepdims=True)
        else:
            centre = ratio(runs.dot(values, weights), weight)
        values -= runs.spread(centre)
        rest = ratio(runs.dot(values, weights), weight)
        squares = runs.dot(values, values if weights is None else values * weights) - weight * rest**2
        return cls(weight, centre, rest, np.maximum(squares, 0))

    @property
    def mean(self) -> np.ndarray:
        return self.centre + self.rest

    def gap(self, other: "Moments") -> tuple[np.ndarray, np.ndarray]:
        """How far the other mean lies from this one, and the weight that this distance carries."""
        distance = (other.centre - self.centre) + (other.rest - self.rest)
        return distance, self.weight * ratio(other.weight, self.weight + other.weight)

    def __add__(self, other: "Moments") -> "Moments":
        distance, between = self.gap(other)
        weight, is_empty = self.weight + other.weight, self.weight == 0
        return Moments(
            weight,
            np.where(is_empty, other.centre, self.centre),
            np.where(is_empty, other.rest, self.rest + distance * ratio(other.weight, weight)),
            self.squares + other.squares + between * distance**2,
        )


@dataclass(frozen=True)
class Extent:
    """Least and greatest values, which tell a constant column exactly. Empty is (inf, -inf)."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, runs: Runs) -> "Extent":
        """NaN where a value is missing."""
        return cls(runs.reduce(np.minimum, values), runs.reduce(np.maximum, values))

    @classmethod
    def of_known(cls, values: np.ndarray, runs: Runs) -> "Extent":
        low, high = runs.reduce(np.fmin, values), runs.reduce(np.fmax, values)
        return cls(np.fmin(low, np.inf), np.fmax(high, -np.inf))

    @property
    def varies(self) -> np.ndarray:
        return self.high > self.low

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

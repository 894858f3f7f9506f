"""Blocks ready for learning, and the passes over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lrcore.dataset import Blocks, merge
from lrcore.encode.design import Design

ALWAYS_TRAINED = -1  # the fold of a row that no member holds out
NO_FOLD = -2  # what a member holds out when it trains on every row


@dataclass(frozen=True)
class Examples:
    design: Design
    labels: np.ndarray
    folds: np.ndarray
    weights: np.ndarray | None
    offsets: np.ndarray | None
    key: tuple[int, int] = (0, 0)

    @property
    def rows(self) -> int:
        return len(self.labels)

    @property
    def _row_arrays(self) -> tuple[Any, ...]:
        return self.labels, self.folds, self.weights, self.offsets

    def take(self, rows: slice | np.ndarray) -> "Examples":
        labels, folds, weights, offsets = (None if part is None else part[rows] for part in self._row_arrays)
        assert labels is not None and folds is not None
        return Examples(self.design.take(rows), labels, folds, weights, offsets, self.key)

    @classmethod
    def stacked(cls, blocks: Sequence["Examples"]) -> "Examples":
        columns = zip(*(block._row_arrays for block in blocks), strict=True)
        arrays: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in columns]
        return cls(Design.stacked([block.design for block in blocks]), *arrays)

    def margins(self, coefficients: np.ndarray) -> np.ndarray:
        """From (members, terms, outputs) to (members, outputs, rows)."""
        members, terms, outputs = coefficients.shape
        margins = self.design.margins(coefficients.transpose(1, 0, 2).reshape(terms, -1))
        if self.offsets is not None:
            margins += self.offsets
        return margins.reshape(members, outputs, -1)

    def sums(self, factors: np.ndarray, out: np.ndarray) -> np.ndarray:
        """From (members, outputs, rows) to each term's sum over the rows: (members, terms, outputs)."""
        dense, sparse = self.design.sums(factors.reshape(-1, self.rows))
        out[:, : len(dense)] = by_member(dense, len(factors))
        out[:, len(dense) :] = by_member(sparse, len(factors))
        return out

    def weights_where(self, chosen: np.ndarray) -> np.ndarray:
        weights = chosen.astype(self.design.dtype)
        return weights if self.weights is None else np.multiply(weights, self.weights, out=weights)

    @property
    def row_weights(self) -> np.ndarray:
        return self.weights_where(np.ones(self.rows, bool))


def class_rows(
    cells: np.ndarray, labels: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell and class that occur together, in order, and how often they do."""
    pairs, rows = np.unique(cells.astype(np.int64) * classes + labels, return_counts=True)
    return pairs // classes, pairs % classes, rows


def by_member(columns: np.ndarray, members: int) -> np.ndarray:
    """From (terms, members * outputs) to (members, terms, outputs)."""
    return columns.reshape(len(columns), members, columns.shape[1] // members).transpose(1, 0, 2)


def _apply_all(functions: Sequence[Callable[[Examples], Any]], block: Examples | None) -> Any:
    return None if block is None else tuple(function(block) for function in functions)


class Passes:
    """Counts the passes, which are what a fit costs, and lets small jobs ride along on the next one."""

    def __init__(self, parts: Sequence[Blocks[Examples | None]], made: int) -> None:
        self._parts = parts
        self.made = made
        self._riders: list[tuple[Callable[[Examples], Any], Callable[[Any], None]]] = []

    def ride(self, function: Callable[[Examples], Any], deliver: Callable[[Any], None]) -> None:
        self._riders.append((function, deliver))

    def fold(self, function: Callable[[Examples], Any]) -> Any:
        riders, self._riders = self._riders, []
        together, totals = partial(_apply_all, [function, *(rider for rider, _ in riders)]), None
        for blocks in self._parts:
            totals = merge(totals, blocks.fold(together))
        assert totals is not None
        self.made += 1
        for (_, deliver), total in zip(riders, totals[1:], strict=True):
            deliver(total)
        return totals[0]

    def finish(self) -> None:
        """Make a pass for any job that is still waiting for one."""
        if self._riders:
            function, deliver = self._riders.pop()
            deliver(self.fold(function))

"""Blocks of rows ready for learning, and the passes over them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lrcore.dataset import Blocks, total_of
from lrcore.profile.staged import Staged
from lrcore.terms.design import Design

_PIECE_ROWS = 8192  # few enough to share among the driver's threads
_STRIP_CELLS = 1 << 19
_ROWS_A_COLUMN = 64  # so that adding the strips' matrices costs little beside making them


@dataclass(frozen=True)
class Examples:
    design: Design
    targets: np.ndarray  # numbers, or places among the classes
    folds: np.ndarray  # the fold that holds each row out
    weights: np.ndarray | None
    offsets: np.ndarray | None
    key: tuple[int, int] = (0, 0)  # seeds the block's random numbers
    source: Staged | None = None  # the block behind them, where keeping it costs nothing
    clusters: np.ndarray | None = None  # a hash of each row's

    @property
    def rows(self) -> int:
        return len(self.targets)

    def take(self, rows: slice | np.ndarray) -> "Examples":
        weights, offsets, clusters = (
            None if part is None else part[rows] for part in (self.weights, self.offsets, self.clusters)
        )
        return Examples(
            self.design.take(rows),
            self.targets[rows],
            self.folds[rows],
            weights,
            offsets,
            self.key,
            None,
            clusters,
        )

    def pieces(self) -> list["Examples"]:
        pieces = np.array_split(np.arange(self.rows), -(-self.rows // _PIECE_ROWS))
        return [replace(self.take(rows), key=(0, int(rows[0]))) for rows in pieces] if pieces[1:] else [self]

    def strips(self, size: int) -> Iterator[tuple[slice, "Examples"]]:
        """For summing a matrix of this size that needs a copy of the rows. A strip's stays in the cache."""
        height = max(_STRIP_CELLS // size, _ROWS_A_COLUMN * size)
        for first in range(0, self.rows, height):
            rows = slice(first, first + height)
            yield rows, self if self.rows <= height else self.take(rows)

    def margins(self, coefficients: np.ndarray) -> np.ndarray:
        """From (members, coefficients, outputs) to (members, outputs, rows)."""
        members, width, outputs = coefficients.shape
        margins = self.design.margins(coefficients.transpose(1, 0, 2).reshape(width, -1))
        if self.offsets is not None:
            margins += self.offsets
        return margins.reshape(members, outputs, -1)

    def sums(self, factors: np.ndarray, out: np.ndarray) -> np.ndarray:
        """The transposed product: from (members, outputs, rows) to (members, coefficients, outputs)."""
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


def by_member(columns: np.ndarray, members: int) -> np.ndarray:
    """From (coefficients, members * outputs) to (members, coefficients, outputs)."""
    return columns.reshape(len(columns), members, columns.shape[1] // members).transpose(1, 0, 2)


Job = Callable[[Examples], Any] | None


def _apply_all(jobs: Sequence[Job], block: Examples | None) -> Any:
    return None if block is None else tuple(job and job(block) for job in jobs)


class Passes:
    """Passes are what a fit costs, so each does all the jobs that it can, and they are counted."""

    def __init__(self, parts: Sequence[Blocks[Examples | None]], made: int = 0) -> None:
        self._parts = parts
        self.made = made

    def run(self, *jobs: Job) -> tuple[Any, ...]:
        """One pass, giving each job's merged results. A job that is None gives None."""
        self.made += 1
        return total_of(blocks.fold(partial(_apply_all, jobs)) for blocks in self._parts)

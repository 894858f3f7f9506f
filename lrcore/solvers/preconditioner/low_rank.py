"""Curvature among more dense terms than a full matrix can hold: their main directions, and a flat remainder.

Wide numeric data, such as an embedding, varies hundreds of times more along a few directions than along most.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, qr

from lrcore.solvers.examples import Examples
from lrcore.solvers.preconditioner.coarse_space import LEAST_CURVATURE

_MOST_DIRECTIONS = 400  # finding more costs more than the passes that they save
_LEAST_REST = 1e-4  # of a column's variance: the directions never explain quite all of it


@dataclass(frozen=True)
class Spectrum:
    """The dense terms' correlations, as  rest * I + directions @ diag(excess) @ directions.T."""

    directions: np.ndarray  # (dense terms, count), orthonormal
    excess: np.ndarray
    rest: float

    @classmethod
    def of(cls, sample: Examples, mean_square: np.ndarray, has_all_rows: bool) -> "Spectrum":
        """`mean_square` is each dense term's mean square on all rows."""
        weights = sample.row_weights
        values = sample.design.scaled_dense()[1:].astype(np.float32, copy=False)
        values /= np.sqrt(np.where(mean_square > 0, mean_square, 1), dtype=np.float32)[:, None]
        values *= np.sqrt(weights / weights.mean(), dtype=np.float32)
        # A sample overstates the directions that it chose, so other rows measure them.
        judges = np.arange(sample.rows) % 4 == 0
        finding = values if has_all_rows else values.compress(~judges, axis=1)
        judging = values if has_all_rows else values.compress(judges, axis=1)
        varying = int(np.count_nonzero(mean_square))
        count = max(1, min(_MOST_DIRECTIONS, varying // 2, finding.shape[1]))
        start = np.random.default_rng(0).standard_normal((len(mean_square), count), np.float32)
        basis = qr(finding @ (finding.T @ start), mode="economic", check_finite=False)[0]
        along = basis.T @ finding
        directions = basis @ eigh(along @ along.T, check_finite=False)[1]
        variances = np.square(directions.T @ judging).mean(axis=1, dtype=float)
        unexplained = (varying - variances.sum()) / max(varying - count, 1)
        rest = max(unexplained, variances.min() / 4, _LEAST_REST)
        return cls(directions.astype(float), np.maximum(variances - rest, 0), rest)

    def split(self, unpenalised: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, "LowRankCorrection"]:
        """From the loss's diagonal and the penalty's, to the remainder's diagonal and what is added to it."""
        diagonal = self.rest * unpenalised + ridge + LEAST_CURVATURE
        typical = (unpenalised / diagonal).sum(axis=0) / np.maximum(np.count_nonzero(unpenalised, axis=0), 1)
        sizes = self.excess[:, None] * typical
        return diagonal, LowRankCorrection(self.directions, np.sqrt(diagonal), sizes)


@dataclass(frozen=True)
class LowRankCorrection:
    """What a spectrum's directions add to a diagonal curvature. Vectors are (dense terms, outputs)."""

    directions: np.ndarray
    roots: np.ndarray  # of the diagonal
    sizes: np.ndarray  # (count, outputs), in units of the diagonal

    def relief(self, vector: np.ndarray) -> np.ndarray:
        """What they take from the diagonal's inverse, times the vector."""
        along = self.directions.T @ (vector / self.roots)
        return self.directions @ (along * self.sizes / (1 + self.sizes)) / self.roots

    def among(
        self, places: np.ndarray, terms: np.ndarray, outputs: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each output: the places of its coefficients, and F, such that F @ F.T is added among them."""
        parts = []
        for output in np.unique(outputs):
            own = terms[outputs == output]
            factor = self.directions[own] * self.roots[own, output, None] * np.sqrt(self.sizes[:, output])
            parts.append((places[outputs == output], factor))
        return parts

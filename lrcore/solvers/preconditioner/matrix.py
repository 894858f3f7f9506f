"""A model of the objective's Hessian that is cheap to invert: full among slots, diagonal within tails.

A vector's coordinate in a shared slot is the curvature-weighted mean of its tail, and only what differs from
that mean meets the diagonal. The two parts are then orthogonal, so each can be inverted on its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from lrcore.solvers.preconditioner.coarse_space import LEAST_CURVATURE, CoarseSpace
from lrcore.solvers.preconditioner.low_rank import LowRankCorrection
from lrcore.solvers.problem import Ridge

_LEAST_TAIL_SCALE = 0.3  # one odd secant must not stall the tails


def damped_cholesky(matrix: np.ndarray, damping: float) -> np.ndarray:
    """Collinear terms and rounding can leave a Gram matrix short of positive definite."""
    while True:
        damped = matrix.copy()
        damped.flat[:: len(matrix) + 1] += damping * np.abs(matrix.diagonal()) + damping**2 * 1e-6
        factor, failed = lapack.dpotrf(damped.T, overwrite_a=True, clean=False)
        if not failed or damping > 1e6:
            return factor
        damping *= 30


def cholesky_solve(factor: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return lapack.dpotrs(factor, vector)[0]


def _blocks(by_slot: np.ndarray, grams: np.ndarray) -> np.ndarray:
    """(slots, outputs) as one vector for each matrix."""
    return by_slot.reshape(1, -1) if len(grams) == 1 else by_slot.T


def _by_slot(blocks: np.ndarray, slots: int) -> np.ndarray:
    return blocks.reshape(slots, -1) if len(blocks) == 1 else blocks.T


@dataclass(frozen=True)
class CoarseMatrix:
    """The Hessian among slots at one penalty. Members that differ only by fold share it."""

    grams: np.ndarray  # (1 or outputs, size, size)
    damping: float

    @classmethod
    def penalised(
        cls, space: CoarseSpace, grams: np.ndarray, ridge: Ridge, is_free: np.ndarray, damping: float
    ) -> "CoarseMatrix":
        shape = space.size, len(grams) * grams.shape[1] // space.size
        free, added = (
            _blocks(np.broadcast_to(space.adder @ part, shape), grams)
            for part in (1.0 * is_free, ridge.diagonal)
        )
        free = free > 0
        grams = grams.copy() if free.all() else grams * (free[:, :, None] & free[:, None, :])
        np.einsum("bii->bi", grams)[:] += added + ~free
        if ridge.off_diagonal is not None:
            ties, outputs = ridge.off_diagonal.tocoo(), grams.shape[1] // space.size
            for output in range(outputs):
                grams[
                    :, space.slots[ties.row] * outputs + output, space.slots[ties.col] * outputs + output
                ] += ties.data
        return cls(grams, damping)

    @cached_property
    def factors(self) -> list[np.ndarray]:
        return [damped_cholesky(gram, self.damping) for gram in self.grams]

    def solve(self, by_slot: np.ndarray) -> np.ndarray:
        if self.grams.shape[:2] == (1, len(by_slot)):  # one output, so any columns are solved together
            return cholesky_solve(self.factors[0], by_slot)
        parts = zip(self.factors, _blocks(by_slot, self.grams), strict=True)
        return _by_slot(np.array([cholesky_solve(*part) for part in parts]), len(by_slot))

    def times(self, by_slot: np.ndarray) -> np.ndarray:
        vectors = _blocks(by_slot, self.grams)
        product = (self.grams @ vectors[:, :, None])[:, :, 0]
        product += self.damping * np.einsum("bii->bi", self.grams) * vectors
        return _by_slot(product, len(by_slot))


class Preconditioner:
    def __init__(
        self,
        space: CoarseSpace,
        coarse: CoarseMatrix,
        diagonal: np.ndarray,
        correction: LowRankCorrection | None = None,
    ) -> None:
        """`diagonal` is the penalised Hessian's, (terms, outputs). Only the tails' part is used."""
        self.space, self.coarse, self._correction = space, coarse, correction
        if space.has_tail:
            diagonal = diagonal + LEAST_CURVATURE
            self.tail = diagonal * space.is_tail[:, None]
            self._inverse = space.is_tail[:, None] / diagonal
            self._totals = space.adder @ diagonal
            self._is_shared = (space.adder @ space.is_tail > 0)[:, None]

    @cached_property
    def shares(self) -> np.ndarray:
        """Each term's weight in its slot's coordinate."""
        shares = np.where(self.space.is_tail[:, None], self.tail / self._totals[self.space.slots], 1)
        shares[self.space.unslotted] = 0
        return shares

    def _solve_tails(self, vector: np.ndarray) -> np.ndarray:
        result, wide = vector * self._inverse, self.space.unslotted
        if self._correction:
            result[wide] -= self._correction.relief(vector[wide])
        return result

    def solve(self, vector: np.ndarray, tail_scale: float = 1.0) -> np.ndarray:
        if not self.space.has_tail:
            return self.coarse.solve(vector)
        sums = self.space.adder @ vector
        by_slot = self.coarse.solve(sums) - tail_scale * self._is_shared * sums / self._totals
        result = self._solve_tails(vector)
        result *= tail_scale
        by_term = by_slot.astype(result.dtype).take(self.space.slots, axis=0)
        by_term[self.space.unslotted] = 0
        result += by_term
        return result

    def tail_scale(self, change: np.ndarray) -> float:
        """From a secant: how far to shorten the tails' steps, which overshoot if levels occur together."""
        sums = self.space.adder @ change
        coarse = np.vdot(sums, self.coarse.solve(sums))
        tails = np.vdot(change, self._solve_tails(change)) - np.vdot(
            sums, self._is_shared * sums / self._totals
        )
        return float(np.clip((1 - coarse) / max(tails, 1e-300), _LEAST_TAIL_SCALE, 1))

    def inverse_from(self, first: int) -> list[np.ndarray]:
        """The inverse among the coefficients from this one on, which must have slots of their own.

        There is one for each output or, if they are coupled, one by coefficient and output.
        """
        start = self.space.slots[first] * len(self.coarse.factors[0]) // self.space.size
        # The last corner of an inverse depends only on that of the factor.
        halves = (lapack.dpotri(factor[start:, start:])[0] for factor in self.coarse.factors)
        return [np.where(np.tri(len(half), dtype=bool), half.T, half) for half in halves]

    def among(self, chosen: np.ndarray) -> "Restricted":
        """For these positions of the flattened coefficients."""
        outputs = len(self.coarse.grams) * self.coarse.grams.shape[1] // self.space.size
        slots = self.space.slots[chosen // outputs] * outputs + chosen % outputs
        if not self.space.has_tail:
            return Restricted(self.coarse, outputs, slots, np.ones(len(chosen)), np.zeros(len(chosen)))
        shares, tail = self.shares.ravel()[chosen], self.tail.ravel()[chosen]
        places = np.flatnonzero((chosen >= outputs) & (chosen < (1 + self.space.wide) * outputs))
        correction = (
            self._correction.among(places, *np.divmod(chosen[places] - outputs, outputs))
            if self._correction
            else []
        )
        return Restricted(self.coarse, outputs, slots, shares, tail, correction)


@dataclass(frozen=True)
class Restricted:
    """The curvature among some coefficients, the others being held still."""

    coarse: CoarseMatrix
    outputs: int
    slots: np.ndarray  # positions in the flattened (slots, outputs)
    shares: np.ndarray
    tail: np.ndarray
    correction: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # places, and F, where F @ F.T is added there

    def times(self, vector: np.ndarray) -> np.ndarray:
        grams = self.coarse.grams
        means = np.bincount(self.slots, self.shares * vector, len(grams) * grams.shape[1])
        product = self.coarse.times(means.reshape(-1, self.outputs)).ravel()
        product = self.shares * product[self.slots] + self.tail * (
            vector - self._is_slotted * means[self.slots]
        )
        for places, factor in self.correction:
            product[places] += factor @ (vector[places] @ factor)
        return product

    @cached_property
    def _is_slotted(self) -> np.ndarray:
        return self.shares > 0

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each coefficient's matrix, and its place there."""
        if len(self.coarse.grams) == 1:
            return np.zeros_like(self.slots), self.slots
        return self.slots % self.outputs, self.slots // self.outputs

    def diagonal(self) -> np.ndarray:
        matrices, places = self._places()
        coarse = self.coarse.grams[matrices, places, places] * (1 + self.coarse.damping)
        diagonal = self.shares**2 * coarse + self.tail * (1 - self.shares) + LEAST_CURVATURE
        for places, factor in self.correction:
            diagonal[places] += np.einsum("td,td->t", factor, factor)
        return diagonal

    def matrix(self) -> np.ndarray:
        matrices, places = self._places()
        coarse = self.coarse.grams[matrices[:, None], places[:, None], places] * (
            matrices[:, None] == matrices
        )
        matrix = (
            self.shares[:, None] * coarse
            - (self.tail * self._is_slotted)[:, None] * (self.slots[:, None] == self.slots)
        ) * self.shares
        for places, factor in self.correction:
            matrix[np.ix_(places, places)] += factor @ factor.T
        np.fill_diagonal(matrix, self.diagonal())
        return matrix

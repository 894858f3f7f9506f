"""A model of the objective's Hessian that is cheap to invert: full among slots, diagonal within tails.

The two parts are orthogonal, as `tails.py` explains, so each can be inverted on its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse import csr_array

from lrcore.solvers.preconditioner.coarse_space import LEAST_CURVATURE, CoarseSpace
from lrcore.solvers.preconditioner.low_rank import LowRankCorrection
from lrcore.solvers.preconditioner.tails import Tails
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
    if vector.size > len(vector):
        return lapack.dpotrs(factor, vector)[0]
    # For one column, BLAS's vector routine takes a third of the time.
    return blas.dtrsv(factor, blas.dtrsv(factor, vector.ravel(), trans=1)).reshape(vector.shape)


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
        """Within a tail, `ridge` is weighted by the slot's direction."""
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


@dataclass(frozen=True, eq=False)
class Preconditioner:
    space: CoarseSpace
    coarse: CoarseMatrix
    tails: Tails | None = None
    correction: LowRankCorrection | None = None
    moves: csr_array | None = None  # of `Links`, if the other parts are in their coordinates

    def _solve_tails(self, vector: np.ndarray) -> np.ndarray:
        assert self.tails
        result, wide = vector * self.tails.inverse, self.space.unslotted
        if self.correction:
            result[wide] -= self.correction.relief(vector[wide])
        return result

    def _linked(self, gradient: np.ndarray) -> np.ndarray:
        return gradient if self.moves is None else gradient - self.moves.T @ gradient

    def solve(self, vector: np.ndarray, tail_scale: float = 1.0) -> np.ndarray:
        if not self.tails:
            return self.coarse.solve(vector)
        vector = self._linked(vector)
        sums = self.space.adder @ (self.tails.shape * vector)
        by_slot = self.coarse.solve(sums) - tail_scale * self.tails.yields * sums
        result = self._solve_tails(vector)
        result *= tail_scale
        result += self.tails.shape * by_slot.take(self.space.slots, axis=0)
        return result if self.moves is None else result - self.moves @ result

    def tail_scale(self, change: np.ndarray) -> float:
        """From a secant: how far to shorten the tails' steps, which overshoot if levels occur together."""
        assert self.tails
        change = self._linked(change)
        sums = self.space.adder @ (self.tails.shape * change)
        coarse = np.vdot(sums, self.coarse.solve(sums))
        tails = np.vdot(change, self._solve_tails(change)) - np.vdot(sums, self.tails.yields * sums)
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
        assert self.moves is None
        outputs = len(self.coarse.grams) * self.coarse.grams.shape[1] // self.space.size
        slots = self.space.slots[chosen // outputs] * outputs + chosen % outputs
        if not (tails := self.tails):
            return Restricted(self.coarse, outputs, slots, np.ones(len(chosen)), *np.zeros((2, len(chosen))))
        shares, tail, shape = (part.ravel()[chosen] for part in (tails.shares, tails.diagonal, tails.shape))
        places = np.flatnonzero((chosen >= outputs) & (chosen < (1 + self.space.wide) * outputs))
        correction = (
            self.correction.among(places, *np.divmod(chosen[places] - outputs, outputs))
            if self.correction
            else []
        )
        return Restricted(self.coarse, outputs, slots, shares, tail, tail * shape, correction)


@dataclass(frozen=True)
class Restricted:
    """The curvature among some coefficients, the others being held still."""

    coarse: CoarseMatrix
    outputs: int
    slots: np.ndarray  # positions in the flattened (slots, outputs)
    shares: np.ndarray
    tail: np.ndarray
    overlap: np.ndarray  # the tail's diagonal times its slot's direction, which the coarse matrix has already
    correction: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # places, and F, where F @ F.T is added there

    def times(self, vector: np.ndarray) -> np.ndarray:
        grams = self.coarse.grams
        means = np.bincount(self.slots, self.shares * vector, len(grams) * grams.shape[1])
        product = self.coarse.times(means.reshape(-1, self.outputs)).ravel()
        product = self.shares * product[self.slots] + self.tail * vector - self.overlap * means[self.slots]
        for places, factor in self.correction:
            product[places] += factor @ (vector[places] @ factor)
        return product

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each coefficient's matrix, and its place there."""
        if len(self.coarse.grams) == 1:
            return np.zeros_like(self.slots), self.slots
        return self.slots % self.outputs, self.slots // self.outputs

    def diagonal(self) -> np.ndarray:
        matrices, places = self._places()
        coarse = self.coarse.grams[matrices, places, places] * (1 + self.coarse.damping)
        diagonal = self.shares**2 * coarse + self.tail - self.overlap * self.shares + LEAST_CURVATURE
        for places, factor in self.correction:
            diagonal[places] += np.einsum("td,td->t", factor, factor)
        return diagonal

    def matrix(self) -> np.ndarray:
        matrices, places = self._places()
        coarse = self.coarse.grams[matrices[:, None], places[:, None], places] * (
            matrices[:, None] == matrices
        )
        matrix = (
            self.shares[:, None] * coarse - self.overlap[:, None] * (self.slots[:, None] == self.slots)
        ) * self.shares
        for places, factor in self.correction:
            matrix[np.ix_(places, places)] += factor @ factor.T
        np.fill_diagonal(matrix, self.diagonal())
        return matrix

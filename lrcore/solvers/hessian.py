"""The one estimate of the Hessian that all states share: where it comes from, and when it is made again.

It comes from the driver's sample of rows, or from a pass where the sample will not do.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from lrcore.context import Hold
from lrcore.dataset import InMemory
from lrcore.families import Derivatives
from lrcore.penalties import Penalty
from lrcore.solvers.examples import Examples
from lrcore.solvers.preconditioner.coarse_space import LEAST_CURVATURE, CoarseSpace, Projected
from lrcore.solvers.preconditioner.low_rank import Spectrum
from lrcore.solvers.preconditioner.matrix import CoarseMatrix, Preconditioner
from lrcore.solvers.problem import Problem
from lrcore.solvers.state import SolverState

STALE = 2e-3  # the fall of the objective after which the Hessian is estimated again
_STALE_IF_DEAR = 5e-2
_CHEAP_SIZE = 300  # slots times outputs for which an estimate costs about as much as a pass
# Curves and pairs make an estimate dear, so it takes only so many multiplications, or rows for each of them.
_MOST_PRODUCTS, _ROWS_A_TIED_COEFFICIENT = 4 * 10**9, 3
_PASS_ROWS_A_ROW = 20  # unless passes are dearer still
_MOST_PIECES, _PIECE_ROWS, _ROWS_A_SLOT = 4, 4096, 4  # each piece gives a whole matrix, to be added
_MISLEADING = 3  # the factor by which a wild value puts the sample's mean square off
_LEAST_SEEN = 0.3  # of a sparse slot's known curvature, which the sample may have missed by chance


class HessianEstimator:
    def __init__(
        self, problem: Problem, sample: Examples, rows: int, wants_exact: bool, hold: Hold = InMemory
    ) -> None:
        """The sample stands for this many rows. An exact Hessian gives standard errors."""
        self.problem, self._sample, self._has_all_rows = problem, sample, sample.rows >= rows
        self.space = space = CoarseSpace.choose(problem, sample.design, self._has_all_rows, wants_exact)
        self.is_exact = wants_exact and space.is_complete
        self._hold = hold
        tied = int(problem.is_tied.sum())
        self._most_rows = max(
            _ROWS_A_TIED_COEFFICIENT * tied, _MOST_PRODUCTS // max(tied, 1) ** 2, rows // _PASS_ROWS_A_ROW
        )
        self._damping = 1e-6 if sample.design.dtype == np.float32 else 1e-13 if self.is_exact else 1e-10
        self._distrusts_sample = self._misses_dense_mass()
        self._spectrum = None
        if space.wide:
            self._spectrum = Spectrum.of(sample, problem.mean_square[space.unslotted, 0], self._has_all_rows)
        self._hessian: np.ndarray | None = None
        self._estimated_at: Penalty | None = None
        self._penalised: dict[Penalty, CoarseMatrix] = {}

    @property
    def uses_diagonals(self) -> bool:
        return self._hessian is not None and self.space.has_tail and self._sample.design.sparse is not None

    def turns_to_pass(self, reference: SolverState) -> bool:
        """Whether the next pass should measure it. Once steps stall, the sample is not trusted again."""
        if self._has_all_rows or not self.is_stale(reference):
            return False
        is_stalling = reference.is_slow and reference.decrement < STALE
        self._distrusts_sample |= is_stalling and self._is_cheap
        return self.is_exact or self._distrusts_sample

    def is_stale(self, reference: SolverState) -> bool:
        if self.problem.family.is_quadratic and self._hessian is not None and not reference.is_slow:
            return False
        if self.is_exact or self._estimated_at != reference.penalty:
            return True
        if not self._is_cheap:
            return reference.moved > _STALE_IF_DEAR
        return reference.moved > STALE or self._has_all_rows or reference.is_slow

    def keep_for(self, states: Sequence[SolverState]) -> None:
        """These states, of one penalty, start where the last estimate was made, if there is one."""
        if self._hessian is not None:
            if self._estimated_at != states[0].penalty:
                self._estimated_at, self._penalised = states[0].penalty, {}
            for state in states:
                state.moved = 0.0

    def estimate(self, reference: SolverState, from_pass: np.ndarray | None) -> None:
        """At the point where the reference now is."""
        self._hessian, self._penalised, reference.preconditioner = None, {}, None  # to make room
        hessian = self._sampled(reference) if from_pass is None else from_pass
        if from_pass is None and not self._has_all_rows:
            self._top_up(hessian, reference)
        elif self.space.is_complete and self._most_rows >= self._sample.rows:
            reference.secants = []  # the Hessian is exact, and old steps could only spoil it
        self._hessian, self._estimated_at = hessian, reference.penalty
        reference.moved = 0.0

    def preconditioner(self, state: SolverState) -> Preconditioner:
        hessian, space, ridge = self._hessian, self.space, self.problem.ridge(state.penalty)
        assert hessian is not None
        if (smooth := state.penalty._replace(l1=0.0)) not in self._penalised:
            self._penalised[smooth] = CoarseMatrix.penalised(
                space, hessian, ridge, self.problem.is_free, self._damping
            )
        coarse = self._penalised[smooth]
        if state.preconditioner and state.preconditioner.coarse is coarse:
            return state.preconditioner
        if not space.has_tail:
            return Preconditioner(space, coarse, ridge.diagonal)
        unpenalised, wide, correction = self._diagonal(hessian, state), space.unslotted, None
        diagonal = unpenalised + ridge.diagonal
        if self._spectrum:
            diagonal[wide], correction = self._spectrum.split(unpenalised[wide], ridge.diagonal[wide])
        return Preconditioner(space, coarse, diagonal, correction)

    def at(self, state: SolverState) -> np.ndarray:
        """With `is_exact`, the Hessian at a state's point, if it was the reference on getting there."""
        hessian = self._sampled(state) if self._has_all_rows else state.hessian
        assert hessian is not None
        return hessian[0]

    @cached_property
    def _projected(self) -> list[tuple[np.ndarray, Projected]]:
        return self._in_pieces(np.arange(self._sample.rows))

    def _in_pieces(self, rows: np.ndarray) -> list[tuple[np.ndarray, Projected]]:
        """Some of the sample's rows, shared out for the driver's threads."""
        design, count = self._sample.design, len(rows) // max(_PIECE_ROWS, _ROWS_A_SLOT * self.space.size)
        if count < 2 and len(rows) == design.rows:
            return [(rows, self.space.project(design))]
        pieces = np.array_split(rows, _MOST_PIECES if count >= _MOST_PIECES else 2 if count > 1 else 1)
        return self._hold(pieces).fold(lambda own: [(own, self.space.project(design.take(own)))]) or []

    @property
    def _is_cheap(self) -> bool:
        return self.space.size * self.problem.family.outputs <= _CHEAP_SIZE

    def _misses_dense_mass(self) -> bool:
        """A wild value, in the sample or out of it, makes its curvature wrong."""
        if self.space.wide or self._has_all_rows:
            return False
        values, weights = self._sample.design.scaled_dense(), self._sample.row_weights
        seen = np.einsum("tr,tr,r->t", values, values, weights) / weights.sum()
        known = self.problem.mean_square[: len(values), 0]
        return bool(((seen > _MISLEADING * known) | (seen < known / _MISLEADING)).any())

    def _sampled(self, state: SolverState) -> np.ndarray:
        sample = self._sample
        at_point = self.problem.family.derivatives(sample.margins(state.point[None]), sample.targets, True)
        # Folds share the estimate. One fold's would leave the others no curvature in a shape's rare cells.
        is_shared = bool(self.problem.own_penalties) and sample.folds.min() >= 0
        weights = sample.weights_where(is_shared | (sample.folds != state.fold))
        total = float(weights.sum()) or 1
        if sample.rows <= self._most_rows:
            pieces = self._projected
        else:
            rows, chances = self._by_leverage(
                at_point, weights, total * self.problem.ridge(state.penalty).diagonal
            )
            weights[rows] /= chances
            pieces = self._in_pieces(rows)

        def summed(piece: tuple[np.ndarray, Projected]) -> np.ndarray:
            own, projected = piece
            return projected.hessian(at_point.of_rows(own), weights[own] / total)

        return self._hold(pieces).fold(summed)  # type: ignore[return-value]

    @cached_property
    def _squares(self) -> tuple[np.ndarray, csr_array]:
        design = self._sample.design
        assert design.sparse is not None
        return design.scaled_dense() ** 2, design.sparse.power(2)

    def _by_leverage(
        self, at_point: Derivatives, weights: np.ndarray, ridge: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fewer rows, and the chance that each had. One that few others resemble is sure to be among them."""
        assert at_point.curvature is not None
        curvatures = at_point.curvature[0].mean(axis=0) * weights
        dense, sparse = self._squares
        inverse = 1 / (np.r_[dense @ curvatures, curvatures @ sparse] + ridge[:, 0] + LEAST_CURVATURE)
        leverages = curvatures * (inverse[: len(dense)] @ dense + sparse @ inverse[len(dense) :])
        chances = np.minimum(leverages * (self._most_rows / leverages.sum()), 1)
        rows = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0))
        return rows, chances[rows].astype(weights.dtype)

    def _diagonal(self, hessian: np.ndarray, state: SolverState) -> np.ndarray:
        """Measured for sparse terms once a pass has done so. Otherwise from the intercept's curvature."""
        of_intercept = (
            hessian[0].diagonal()[: state.trial.shape[1]] if len(hessian) == 1 else hessian[:, 0, 0]
        )
        diagonal = self.problem.mean_square * of_intercept
        if state.diagonal is not None:
            diagonal[self._sample.design.first_sparse :] = state.diagonal
        return diagonal

    def _top_up(self, hessian: np.ndarray, reference: SolverState) -> None:
        """A slot that the sample happened to miss must not look flat."""
        known = self.space.adder @ self._diagonal(hessian, reference)
        known[: self.space.slots[self._sample.design.first_sparse - 1] + 1] = 0
        seen = np.einsum("bii->bi", hessian)
        np.maximum(seen, _LEAST_SEEN * (known.reshape(1, -1) if len(seen) == 1 else known.T), out=seen)

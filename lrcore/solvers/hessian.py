"""The one estimate of the Hessian that all states share: where it comes from, and when it is made again.

It comes from the driver's sample of rows, or from a pass where the sample will not do.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array, csr_array

from lrcore.context import Hold
from lrcore.families import Derivatives
from lrcore.penalties import Penalty
from lrcore.solvers.examples import Examples
from lrcore.solvers.preconditioner.coarse_space import LEAST_CURVATURE, CoarseSpace, Projected
from lrcore.solvers.preconditioner.links import Leaders, Links, PairCounter
from lrcore.solvers.preconditioner.low_rank import Spectrum
from lrcore.solvers.preconditioner.matrix import CoarseMatrix, Preconditioner
from lrcore.solvers.preconditioner.tails import Tails
from lrcore.solvers.problem import Problem, Ridge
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


def _effective_rows(sample: Examples, drawn: float) -> int:
    """Kish's, of the rows that were drawn: a row of counts stands in the sample once for each fold."""
    weights = sample.row_weights.astype(float)
    return max(1, round(drawn * weights.mean() ** 2 / np.mean(weights**2)))


class HessianEstimator:
    def __init__(
        self,
        problem: Problem,
        sample: Examples,
        rows: int,
        share: float | None,
        wants_exact: bool,
        hold: Hold,
    ) -> None:
        """The sample is this share of the rows or, with None, all. An exact Hessian gives standard errors."""
        self.problem, self._sample, self._has_all_rows = problem, sample, share is None
        worth = None if share is None else _effective_rows(sample, share * rows)
        self.space = space = CoarseSpace.choose(problem, sample.design, worth, wants_exact)
        self.is_exact = wants_exact and space.is_complete
        self._rows, self._hold = rows, hold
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
        self._pair_shares: coo_array | None = None
        self._links: Links | None = None  # in whose coordinates the estimate is. It then serves one penalty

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
        if self.problem.own_penalties and (self._has_all_rows or self.problem.fine):
            return reference.moved > STALE  # a pass costs far less, or the slow part is outside the estimate
        return reference.moved > STALE or self._has_all_rows or reference.is_slow

    def keep_for(self, states: Sequence[SolverState]) -> None:
        """These states, of one penalty, start where the last estimate was made, if there is one."""
        if self._hessian is not None and self._serves(states[0]):
            if self._estimated_at != states[0].penalty:
                self._estimated_at, self._penalised = states[0].penalty, {}
            for state in states:
                state.moved = 0.0

    def pair_counter(self, states: Sequence[SolverState]) -> PairCounter | None:
        """A job for their next pass, if links would serve them and have yet to be counted."""
        if self._pair_shares is not None or not self.can_link(states) or not self._leaders:
            return None
        problem, state = self.problem, states[0]
        diagonal = self._diagonal(self._mean_curvature(state), state)
        return self._leaders.counter(
            problem.density * self._rows, diagonal, problem.ridge(state.penalty).diagonal
        )

    def take_pairs(self, counts: csr_array) -> None:
        assert self._leaders
        self._pair_shares, self._estimated_at = self._leaders.shares(counts), None

    def can_link(self, states: Sequence[SolverState]) -> bool:
        """Links need an estimate for each penalty, and a step that moves every coefficient."""
        problem, penalty = self.problem, states[0].penalty
        is_smooth = not (penalty.l1 or problem.constraints) and problem.family.outputs == 1
        return is_smooth and not self._has_all_rows and all(state.penalty == penalty for state in states)

    def estimate(self, reference: SolverState, from_pass: np.ndarray | None, can_link: bool = False) -> None:
        """At the point where the reference now is."""
        self._hessian, self._penalised, self._links = None, {}, None  # to make room
        reference.preconditioner = None
        if from_pass is not None:
            hessian = from_pass
        elif can_link and self._pair_shares is not None:
            hessian, self._links = self._linked(reference, self._pair_shares)
        else:
            hessian = self._sampled(reference)
            if not self._has_all_rows:
                self._top_up(hessian, self._diagonal(self._of_intercept(hessian), reference))
        is_on_all_rows = from_pass is not None or self._has_all_rows
        if is_on_all_rows and self.space.is_complete and self._most_rows >= self._sample.rows:
            reference.secants = []  # the Hessian is exact, and old steps could only spoil it
        self._hessian, self._estimated_at = hessian, reference.penalty
        reference.moved = 0.0

    def preconditioner(self, state: SolverState) -> Preconditioner:
        if not self._serves(state):
            self.estimate(state, None)
        hessian, space, links = self._hessian, self.space, self._links
        assert hessian is not None
        ridge, smooth = self.problem.ridge(state.penalty), state.penalty._replace(l1=0.0)
        if state.preconditioner and state.preconditioner.coarse is self._penalised.get(smooth):
            return state.preconditioner
        tails, correction = None, None
        if space.has_tail:
            unpenalised, wide = self._diagonal(self._of_intercept(hessian), state), space.unslotted
            diagonal = (unpenalised * links.remaining if links else unpenalised) + ridge.diagonal
            if self._spectrum:
                diagonal[wide], correction = self._spectrum.split(unpenalised[wide], ridge.diagonal[wide])
            tails = Tails.of(space, diagonal, ridge.diagonal)
            # A linked estimate has that part of the penalty in it.
            ridge = Ridge(ridge.diagonal * (0 if links else tails.shape), ridge.off_diagonal)
        if smooth not in self._penalised:
            self._penalised[smooth] = CoarseMatrix.penalised(
                space, hessian, ridge, self.problem.is_free, self._damping
            )
        return Preconditioner(space, self._penalised[smooth], tails, correction, links and links.moves)

    def _serves(self, state: SolverState) -> bool:
        return not self._links or state.penalty == self._estimated_at

    @cached_property
    def _leaders(self) -> Leaders | None:
        return Leaders.find(self.problem, self.space, self._sample) if self.space.has_tail else None

    def _linked(self, state: SolverState, shares: coo_array) -> tuple[np.ndarray, Links]:
        diagonal = self._diagonal(self._mean_curvature(state), state)
        ridge = self.problem.ridge(state.penalty).diagonal
        links = Links.of(shares, diagonal, ridge)
        diagonal *= links.remaining
        shape = Tails.of(self.space, diagonal + ridge, ridge).shape
        basis = links.basis(self.space, shape)
        hessian = self._sampled(state, basis)
        hessian += (csr_array(basis.T) @ csr_array(basis * ridge)).toarray()
        self._top_up(hessian, diagonal * shape**2)
        return hessian, links

    def at(self, state: SolverState) -> np.ndarray:
        """With `is_exact`: after a state's last step or, if only a pass could tell that, before it."""
        hessian = self._sampled(replace(state, at=None)) if self._has_all_rows else state.hessian
        assert hessian is not None
        return hessian[0]

    @cached_property
    def _projected(self) -> list[tuple[np.ndarray, Projected]]:
        return self._in_pieces(np.arange(self._sample.rows))

    def _in_pieces(
        self, rows: np.ndarray, basis: csr_array | None = None
    ) -> list[tuple[np.ndarray, Projected]]:
        """Some of the sample's rows, shared out for the driver's threads."""
        design, count = self._sample.design, len(rows) // max(_PIECE_ROWS, _ROWS_A_SLOT * self.space.size)
        if count < 2 and len(rows) == design.rows:
            return [(rows, self.space.project(design, basis))]
        pieces = np.array_split(rows, _MOST_PIECES if count >= _MOST_PIECES else 2 if count > 1 else 1)
        return self._hold(pieces).fold(lambda own: [(own, self.space.project(design.take(own), basis))]) or []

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

    def _at_point(self, state: SolverState) -> Derivatives:
        sample = self._sample
        return self.problem.family.derivatives(sample.margins(state.point[None]), sample.targets, True)

    def _mean_curvature(self, state: SolverState) -> np.ndarray:
        curvature = self._at_point(state).curvature
        assert curvature is not None
        return np.average(curvature[0], axis=1, weights=self._sample.row_weights)

    def _sampled(self, state: SolverState, basis: csr_array | None = None) -> np.ndarray:
        sample, at_point = self._sample, self._at_point(state)
        # Folds share the estimate. One fold's would leave the others no curvature in a shape's rare cells.
        is_shared = bool(self.problem.own_penalties) and sample.folds.min() >= 0
        weights = sample.weights_where(is_shared | (sample.folds != state.fold))
        total = float(weights.sum()) or 1
        if sample.rows <= self._most_rows:
            pieces = self._projected if basis is None else self._in_pieces(np.arange(sample.rows), basis)
        else:
            rows, chances = self._by_leverage(
                at_point, weights, total * self.problem.ridge(state.penalty).diagonal
            )
            weights[rows] /= chances
            pieces = self._in_pieces(rows, basis)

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

    def _of_intercept(self, hessian: np.ndarray) -> np.ndarray:
        return hessian[0].diagonal()[: self.problem.family.outputs] if len(hessian) == 1 else hessian[:, 0, 0]

    def _diagonal(self, of_intercept: np.ndarray, state: SolverState) -> np.ndarray:
        """Measured for sparse terms once a pass has done so. Otherwise from the intercept's curvature."""
        diagonal = self.problem.mean_square * of_intercept
        if state.diagonal is not None:
            diagonal[self._sample.design.first_sparse :] = state.diagonal
        return diagonal

    def _top_up(self, hessian: np.ndarray, diagonal: np.ndarray) -> None:
        """A slot that the sample happened to miss must not look flat."""
        known = self.space.adder @ diagonal
        known[: self.space.slots[self._sample.design.first_sparse - 1] + 1] = 0
        seen = np.einsum("bii->bi", hessian)
        np.maximum(seen, _LEAST_SEEN * (known.reshape(1, -1) if len(seen) == 1 else known.T), out=seen)

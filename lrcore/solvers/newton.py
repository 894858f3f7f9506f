"""Polishing: a quasi-Newton method that takes many states to their optima, all in the same passes.

Each round is one pass that visits every state's trial point, and then a step for each, on the driver.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrcore.solvers.examples import Job, Passes
from lrcore.solvers.hessian import STALE, HessianEstimator
from lrcore.solvers.objective import Objective
from lrcore.solvers.state import SolverState

_MOST_ROUNDS = 500

# Tolerances are for the Newton decrement. The step that it promises is taken too, and gains several digits.
EXACT = 1e-12  # where the Hessian gives standard errors


def tolerance(rows: int, coefficients: int) -> float:
    """It loosens smoothly as passes get dearer, and stays far below the coefficients' sampling error.

    It reaches 1e-8 at 500,000 rows, or 1e-7 at 20,000 coefficients. With very many of both it reaches 5e-6,
    unless that would leave more than about 1% of the sampling error, whose decrement is coefficients / rows.
    """
    of_both = min(5e-6, 2e-17 * rows * coefficients, 1e-4 * coefficients / rows)
    return max(1e-10, min(1e-8, 2e-14 * rows), min(1e-7, 5e-12 * coefficients), of_both)


def judging_tolerance(rows: int, coefficients: int) -> float:
    """Held-out losses need fewer digits."""
    return min(1e-5, 1000 * tolerance(rows, coefficients))


def _reference(states: Sequence[SolverState]) -> SolverState:
    """Whose Hessian all share: of those that need most accuracy, the one with the middle penalty."""
    least = min(state.tolerance for state in states)
    keenest = [state for state in states if state.tolerance == least]
    return sorted(keenest, key=lambda state: state.penalty.l2 + state.penalty.l1)[len(keenest) // 2]


@dataclass(frozen=True)
class Newton:
    passes: Passes
    hessian: HessianEstimator
    null_loss: float  # with no terms
    progress: Callable[[str], None]

    def minimise(
        self,
        states: Sequence[SolverState],
        stage: str,
        is_settled: Callable[[], bool] = lambda: False,
        rounds: int | None = None,
    ) -> None:
        for _ in range(rounds or _MOST_ROUNDS):
            if all(state.is_done for state in states) or is_settled():
                return
            self.round(states, stage)

    def round(self, states: Sequence[SolverState], stage: str, also: Job = None) -> Any:
        """One pass, and a step for each state that is not done. Returns the result of the other job."""
        self.progress(f"{stage}: pass {self.passes.made + 1}")
        if not (active := [state for state in states if not state.is_done]):
            return self.passes.run(also)[0]
        reference = _reference(active)
        is_measured = self.hessian.turns_to_pass(reference)
        moved, result = self.visit(active, also, reference if is_measured else None)
        self._advance(moved, reference, reference.hessian if is_measured else None)
        return result

    def visit(
        self, states: Sequence[SolverState], also: Job = None, measured: SolverState | None = None
    ) -> tuple[list[SolverState], Any]:
        """One pass, at every trial point. Returns the states that moved there, and the other job's result."""
        problem = self.hessian.problem
        for state in states:
            if problem.constraints and not state.at:  # a start. Steps keep to the constraints themselves
                state.trial = problem.constraints.feasible(state.trial)
        with_diagonals = self.hessian.uses_diagonals and any(
            min(state.moved, state.decrement) > STALE for state in states
        )
        hessian_of = (states.index(measured), self.hessian.space) if measured else None
        points, folds = np.array([state.trial for state in states]), [state.fold for state in states]
        objective = Objective(problem.family, points, np.array(folds, np.int8), with_diagonals, hessian_of)
        sums, result, pairs = self.passes.run(objective, also, self.hessian.pair_counter(states))
        if pairs is not None:
            self.hessian.take_pairs(pairs)
        moved = []
        for number, state in enumerate(states):
            if state.observe(problem, sums.totals[number], sums.gradients[number]):
                moved.append(state)
                weight = sums.totals[number, 0] or 1
                if with_diagonals:
                    state.diagonal, state.preconditioner = sums.diagonals[number] / weight, None
                if state is measured:
                    state.hessian = sums.hessian / weight
        return moved, result

    def first_steps(self, states: Sequence[SolverState]) -> None:
        """For states that `visit` has seen, so that their first gradient costs no other pass."""
        if visited := [state for state in states if state.at]:
            self._advance(visited, _reference(visited), None)
        if self.hessian.is_exact:
            for state in visited:
                # So far the Hessian is the sample's, which cannot vouch for an exact fit.
                state.decrement = max(state.decrement, 2 * state.tolerance)

    def _advance(
        self, moved: Sequence[SolverState], reference: SolverState, from_pass: np.ndarray | None
    ) -> None:
        if reference in moved and (from_pass is not None or self.hessian.is_stale(reference)):
            self.hessian.estimate(reference, from_pass, self.hessian.can_link(moved))
        for state in moved:
            state.preconditioner = self.hessian.preconditioner(state)
            state.moved = state.moved if state is reference else 0.0
            # As the loss nears zero, a share of it would ask for ever more digits.
            state.advance(self.hessian.problem, least_value=self.null_loss / 100 or 1)

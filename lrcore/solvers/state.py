"""One descent to an optimum, for one penalty and fold. It proposes a point, and a pass measures it."""

from dataclasses import dataclass, field

import numpy as np

from lrcore.penalties import Penalty
from lrcore.solvers.constrained_steps import constrained_step
from lrcore.solvers.preconditioner.matrix import Preconditioner
from lrcore.solvers.problem import Problem
from lrcore.solvers.steps import Secant, proximal_step, smooth_step

_SECANTS = 10  # that L-BFGS remembers
_MOST_REJECTIONS = 12  # of one step, which by then is shorter than rounding
_ROUNDING = 1e-5  # of a loss summed in float32
_FLOAT32_SECANTS_FROM = 100_000  # coefficients, whose secants would fill the memory
_FAST_FALL = 0.01  # of the decrement in one step, which shows that the curvature is right


@dataclass(frozen=True)
class Visit:
    """A point, and what a pass found there."""

    point: np.ndarray
    loss: float  # the mean on the training rows
    value: float  # with the penalty
    gradient: np.ndarray  # of its smooth part
    held_weight: float
    held_loss: float  # summed


@dataclass(eq=False)
class SolverState:
    penalty: Penalty
    fold: int  # that it does not train on
    trial: np.ndarray  # where the next pass should look
    tolerance: float  # for the decrement
    foresees: bool = True  # whether a fast fall of the decrement may stand in for one more pass
    owes_a_step: bool = False  # however near it starts, since its loss will be reported as polished
    at: Visit | None = None
    # The Newton decrement: twice the fall that the next full step promises, as a share of the objective.
    decrement: float = np.inf
    previous_decrement: float = np.inf
    moved: float = np.inf  # the decrements since the Hessian was last estimated
    diagonal: np.ndarray | None = None  # of the sparse coefficients' Hessian
    hessian: np.ndarray | None = None  # in the coarse space, if a pass measured it for this state
    preconditioner: Preconditioner | None = None
    secants: list[Secant] = field(default_factory=list)
    multipliers: np.ndarray | None = None  # of the constraints, in the last step
    rejections: int = 0
    values: list[float] = field(default_factory=list)  # of the objective, at each point accepted
    _promised: float = 0.0

    @property
    def point(self) -> np.ndarray:
        """The last one accepted."""
        return self.at.point if self.at else self.trial

    @property
    def has_converged(self) -> bool:
        fall = self.decrement / self.previous_decrement if self.previous_decrement else 1
        is_foreseen = self.foresees and 0 < fall < _FAST_FALL and self.decrement * fall <= self.tolerance / 10
        return is_foreseen or self.decrement <= self.tolerance

    @property
    def is_slow(self) -> bool:
        return self.decrement > self.previous_decrement / 10

    @property
    def is_done(self) -> bool:
        return (self.has_converged and not self.owes_a_step) or self.rejections > _MOST_REJECTIONS

    def history(self, null_loss: float) -> tuple[float, ...]:
        """From the model with no terms, where SGD began, to the last step, whose fall no pass measures."""
        first = [null_loss] if self.values and null_loss > self.values[0] * (1 + _ROUNDING) else []
        last = [max(0.0, self.values[-1] - abs(self._promised) / 2)] if self.has_converged else []
        return tuple(map(float, first + self.values + last))

    def observe(self, problem: Problem, totals: np.ndarray, gradient: np.ndarray) -> bool:
        """The line search: move to the trial point if it is better, or else shorten the step. Says which."""
        weight, loss, held_weight, held_loss = totals.tolist()
        point, before = self.trial, self.at
        pull = problem.ridge(self.penalty).times(point)
        value = loss / (weight or 1) + np.vdot(pull, point) / 2 + self._lasso_value(problem, point)
        gradient = (problem.identified(gradient) / (weight or 1) + pull) * problem.is_free
        if before is not None:
            self.owes_a_step = False
            step, change = (point - before.point).ravel(), (gradient - before.gradient).ravel()
            curvature, rise = float(step @ change), value - before.value
            if abs(rise) < _ROUNDING * before.value:
                # Rounding hides so small a change, but the gradients at both ends still show it.
                rise = -self._promised + curvature / 2
            if not rise <= -1e-4 * self._promised:
                parabola = self._promised / (2 * (rise + self._promised)) if rise > -self._promised else 0
                self._propose(before, (point - before.point) * np.clip(parabola, 0.05, 0.5), problem)
                self.rejections += 1
                return False
            if curvature > 0:
                kind = np.float32 if point.size > _FLOAT32_SECANTS_FROM else np.float64
                pair = ((part / np.sqrt(curvature)).astype(kind, copy=False) for part in (step, change))
                self.secants = [*self.secants[1 - _SECANTS :], Secant(*pair)]
        self.values = [value] if before is None else [*self.values, self.values[-1] + rise]
        self.at, self.rejections = (
            Visit(point, loss / (weight or 1), value, gradient, held_weight, held_loss),
            0,
        )
        return True

    def advance(self, problem: Problem, least_value: float) -> None:
        """Propose the full step from the point just accepted."""
        at, preconditioner = self.at, self.preconditioner
        assert at is not None and preconditioner is not None
        lasso = problem.lasso(self.penalty)
        if constraints := problem.constraints:
            step, self.multipliers = constrained_step(
                at.point, at.gradient, lasso, constraints, preconditioner, self.secants, self.multipliers
            )
        elif self.penalty.l1:
            step = proximal_step(at.point, at.gradient, lasso, preconditioner, self.secants)
        else:
            step = problem.identified(
                smooth_step(at.gradient, preconditioner, self.secants) * problem.is_free
            )
        self._propose(at, step, problem)
        self.previous_decrement = self.decrement
        self.decrement = abs(self._promised) / max(at.value, least_value)
        self.moved += self.decrement
        if self._promised > 4 * at.value:
            # The objective cannot fall below zero, so the quadratic model is wrong this far out.
            self._propose(at, step * 4 * at.value / self._promised, problem)

    def _propose(self, at: Visit, step: np.ndarray, problem: Problem) -> None:
        self.trial = at.point + step
        lasso_rise = self._lasso_value(problem, self.trial) - self._lasso_value(problem, at.point)
        self._promised = -float(np.vdot(at.gradient, step) + lasso_rise)

    def _lasso_value(self, problem: Problem, point: np.ndarray) -> float:
        return float((problem.lasso(self.penalty) * np.abs(point)).sum()) if self.penalty.l1 else 0.0

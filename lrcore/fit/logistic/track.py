"""One member's descent to its optimum, on one fold. It proposes a point, and a pass tells what is there."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lrcore.fit.logistic.curvature import Curvature
from lrcore.fit.logistic.directions import Secant, proximal_step, smooth_step

_REMEMBERED = 10
_MOST_REJECTIONS = 12
_ROUNDING = 1e-5  # of a loss summed in float32
_MANY_COEFFICIENTS = 100_000  # from here, secants are held in float32


class Penalty(NamedTuple):
    l2: float
    l1: float


@dataclass(frozen=True)
class Terms:
    """What the optimisers know of each term. Arrays are (terms, 1), with the intercept first."""

    factors: np.ndarray  # by which a coefficient is multiplied before it is penalised; 0 for the intercept
    is_free: np.ndarray
    mean: np.ndarray
    mass: np.ndarray  # mean square

    def ridge(self, penalty: Penalty) -> np.ndarray:
        return penalty.l2 * self.factors**2

    def lasso(self, penalty: Penalty) -> np.ndarray:
        return penalty.l1 * self.factors


@dataclass(frozen=True)
class Visit:
    """A point, and what a pass found there."""

    point: np.ndarray
    value: float  # the penalised objective on the training rows
    gradient: np.ndarray  # of its smooth part
    held_weight: float
    held_loss: float  # summed


@dataclass(eq=False)
class Track:
    penalty: Penalty
    fold: int
    trial: np.ndarray  # where the next pass should look
    tolerance: float
    looks_ahead: bool = False  # whether a fast fall of the decrement may stand in for one more pass
    at: Visit | None = None
    # Twice the fall that the next full step promises, as a share of the objective.
    decrement: float = np.inf
    previous_decrement: float = np.inf
    moved: float = np.inf  # the decrements since the curvature was last measured
    diagonal: np.ndarray | None = None  # of the sparse terms' Hessian
    grams: np.ndarray | None = None  # the Hessian among slots, if a pass measured it for this track
    curvature: Curvature | None = None
    secants: list[Secant] = field(default_factory=list)
    rejections: int = 0
    owes_a_step: bool = False  # its loss will be reported as polished, however near it starts
    _promised: float = 0.0

    @property
    def has_converged(self) -> bool:
        shrinkage = self.decrement / self.previous_decrement if self.previous_decrement else 1
        is_foreseen = (
            self.looks_ahead and 0 < shrinkage < 0.01 and self.decrement * shrinkage <= self.tolerance / 10
        )
        return is_foreseen or self.decrement <= self.tolerance

    @property
    def is_slow(self) -> bool:
        return self.decrement > self.previous_decrement / 10

    @property
    def is_done(self) -> bool:
        return (self.has_converged and not self.owes_a_step) or self.rejections > _MOST_REJECTIONS

    def observe(self, terms: Terms, totals: np.ndarray, gradient: np.ndarray) -> bool:
        """Move to the trial point if it is better, or else shorten the step. Says which."""
        weight, loss, held_weight, held_loss = totals.tolist()
        if gradient.shape[1] > 1:
            # It sums to zero over the classes. Rounding there would meet no curvature, and be magnified.
            gradient = gradient - gradient.mean(axis=1, keepdims=True)
        point, before = self.trial, self.at
        pull = terms.ridge(self.penalty) * point
        value = loss / (weight or 1) + np.vdot(pull, point) / 2 + self._lasso_value(terms, point)
        visit = Visit(point, value, (gradient / (weight or 1) + pull) * terms.is_free, held_weight, held_loss)
        if before is not None:
            self.owes_a_step = False
            step, change = (point - before.point).ravel(), (visit.gradient - before.gradient).ravel()
            curvature, rise = float(step @ change), value - before.value
            if abs(rise) < _ROUNDING * before.value:
                # Rounding hides so small a change, but the gradients at both ends still show it.
                rise = -self._promised + curvature / 2
            if not rise <= -1e-4 * self._promised:
                parabola = self._promised / (2 * (rise + self._promised)) if rise > -self._promised else 0
                self._propose(before, (point - before.point) * np.clip(parabola, 0.05, 0.5), terms)
                self.rejections += 1
                return False
            if curvature > 0:
                kind = np.float32 if point.size > _MANY_COEFFICIENTS else np.float64
                scale = 1 / np.sqrt(curvature)
                secant = Secant(
                    (step * scale).astype(kind, copy=False), (change * scale).astype(kind, copy=False)
                )
                self.secants = [*self.secants[1 - _REMEMBERED :], secant]
        self.at, self.rejections = visit, 0
        return True

    def advance(self, terms: Terms, least_value: float) -> None:
        """Propose the full step from the point just accepted."""
        at = self.at
        assert at is not None and self.curvature is not None
        if self.penalty.l1:
            step = proximal_step(
                at.point, at.gradient, terms.lasso(self.penalty), self.curvature, self.secants
            )
        else:
            step = smooth_step(at.gradient, self.curvature, self.secants) * terms.is_free
            if step.shape[1] > 1:
                # Adding one amount to every class changes no probability, and the optimum has none of it.
                step -= step.mean(axis=1, keepdims=True)
        self._propose(at, step, terms)
        self.previous_decrement = self.decrement
        self.decrement = abs(self._promised) / max(at.value, least_value)
        self.moved += self.decrement
        if self._promised > 4 * at.value:
            # The objective cannot fall below zero, so the model is wrong this far out.
            self._propose(at, step * 4 * at.value / self._promised, terms)

    def _propose(self, at: Visit, step: np.ndarray, terms: Terms) -> None:
        self.trial = at.point + step
        lasso_rise = self._lasso_value(terms, self.trial) - self._lasso_value(terms, at.point)
        self._promised = -float(np.vdot(at.gradient, step) + lasso_rise)

    def _lasso_value(self, terms: Terms, point: np.ndarray) -> float:
        return float((terms.lasso(self.penalty) * np.abs(point)).sum()) if self.penalty.l1 else 0.0

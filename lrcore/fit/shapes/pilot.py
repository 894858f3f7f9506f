"""A shape fitted to the driver's sample. It tunes its penalties, and shows what the next one needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrcore.columns.column import Column
from lrcore.fit.ensemble import Ensemble
from lrcore.fit.shapes.evidence import Residuals
from lrcore.fit.shapes.grids import CycleGrid, Grid
from lrcore.fit.shapes.posterior import Posterior
from lrcore.penalties import Penalty
from lrcore.profile.staged import Staged
from lrcore.solvers.examples import Examples
from lrcore.solvers.state import SolverState
from lrcore.terms.axes import Cycle
from lrcore.terms.smooth import Smooth

_SCREENED_OUTPUTS = 10  # of many classes, those with the most curvature speak for all
_LEAST_FREEDOM = 1e-3  # so that a term that the fit has flattened keeps a finite strength
_POOLING = 4.0  # degrees of freedom with which the other curves, or pairs, pull on each one's strength
_ROUGH = 1e-4  # a Newton decrement that is near enough for tuning
_MOST_ROUNDS = 8  # between tunings


@dataclass(frozen=True)
class Pilot:
    ensemble: Ensemble  # whose terms these are
    sample: Examples
    penalty: Penalty  # for all the rows
    point: np.ndarray
    freedom: float = 0.0  # the effective number of coefficients in its smooth terms

    @property
    def staged(self) -> Staged:
        """The sample's columns."""
        assert self.sample.source
        return self.sample.source

    @cached_property
    def fold(self) -> int:
        """With one hold-out, the pilot never sees it, so its choices cannot flatter the contest."""
        plan = self.ensemble.plan
        return 0 if plan.folds == 1 else plan.final_fold

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.sample.weights_where(self.sample.folds != self.fold).astype(float)

    @cached_property
    def _derivatives(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The summed loss, and each row's weighted slopes and curvatures."""
        margins = self.sample.margins(self.point[None]).astype(float)
        loss, slope, curvature, _ = self.ensemble.problem.family.derivatives(
            margins, self.sample.targets, True
        )
        assert curvature is not None
        return float(loss[0] @ self._weights), slope[0] * self._weights, curvature[0] * self._weights

    @property
    def _optimism(self) -> float:
        """The factor by which a fit shrinks its own residuals."""
        return max(1 - self.freedom / np.count_nonzero(self._weights), 0.1)

    @property
    def expected_loss(self) -> float:
        """On new rows, by generalised cross-validation."""
        return self._derivatives[0] / self._optimism**2

    @property
    def estimation_error(self) -> float:
        """At most about this share of its loss is due to the sample's size: half a nat a coefficient."""
        return self.point.size / 2 / self.residuals.nats

    @cached_property
    def _dispersion(self) -> float:
        """The summed loss that counts as one nat of log likelihood."""
        table, (_, slopes, curvatures) = self.ensemble.encoded.table, self._derivatives
        if table.plan.case_weight:
            return table.plan.case_weight
        if table.family.classes:
            return table.copies * (self._weights @ self._weights) / self._weights.sum()
        return table.copies * float((slopes**2).sum() / curvatures.sum()) / self._optimism

    @cached_property
    def residuals(self) -> Residuals:
        (loss, slopes, curvatures), unit = self._derivatives, self.ensemble.problem.margin_unit
        outputs, dispersion = np.argsort(-curvatures.sum(axis=1))[:_SCREENED_OUTPUTS], self._dispersion
        # Each of several classes is screened against the rest, which counts one of them twice.
        share = 1 - 1 / len(slopes) if len(slopes) > 1 else 1
        return Residuals(
            slopes[outputs] * (share**0.5 * unit / dispersion),
            curvatures[outputs] * (unit**2 / dispersion),
            dispersion / unit**2 / self.ensemble.encoded.table.profile.weight,
            loss / dispersion,
            len(slopes),
        )

    def effect_sizes(self, grids: Sequence[Grid]) -> np.ndarray:
        """About how far each grid's own terms move the margins."""
        encoded, sizes = self.ensemble.encoded, dict[tuple[Column, str | None], float]()
        squares = encoded.problem.mean_square[1:, 0] * (self.point[1:] ** 2).sum(axis=1)
        for term, span in encoded.encoding:
            own = term.axes[0] if isinstance(term, Smooth) else term
            key = getattr(own, "column", term.inputs[0]), own.part if isinstance(own, Cycle) else None
            sizes[key] = sizes.get(key, 0) + squares[span].sum()
        return np.array(
            [
                sizes.get((grid.column, grid.part if isinstance(grid, CycleGrid) else None), 0)
                for grid in grids
            ]
        )

    def fitted(self) -> tuple["Pilot", SolverState]:
        l2, l1, strengths = self.penalty
        factor = (
            self.ensemble.encoded.table.profile.weight / self._weights.sum()
        )  # a prior weighs more on fewer rows
        penalty = Penalty(l2 * factor, l1 * factor, tuple(strength * factor for strength in strengths))
        state = SolverState(penalty, self.fold, self.point, _ROUGH)
        self.ensemble.newton.hessian.keep_for([state])
        self.ensemble.newton.minimise([state], "Tuning the shape on a sample", rounds=_MOST_ROUNDS)
        return replace(self, point=state.trial if state.has_converged else state.point), state

    def forget_curvature(self) -> None:
        """It takes far more memory than the sample, and only a fit on the same rows could use it again."""
        if self.sample.rows < self.ensemble.encoded.table.profile.counts.used:
            self.ensemble.ready(self.ensemble.null_loss, self.sample)

    def posterior(self, state: SolverState) -> Posterior:
        """For a fitted pilot."""
        return Posterior(self.ensemble.problem, state, self.point, self._weights.sum() / self._dispersion)

    def retuned(self, posterior: Posterior) -> "Pilot":
        """Fellner and Schall's update: each strength becomes its term's freedom over its squared size.

        It is pooled with those of the other curves, or of the other pairs.
        """
        freedoms, before = np.maximum(posterior.freedoms(), _LEAST_FREEDOM), np.array(self.penalty.strengths)
        sizes = (posterior.roughnesses() + _LEAST_FREEDOM) / before
        sides = np.array([len(term.axes) for term in self.smooth_terms])
        shared = np.exp([np.log(freedoms / sizes)[sides == own].mean() for own in sides])
        strengths = (freedoms + _POOLING) / (sizes + _POOLING / shared)
        penalty = self.penalty._replace(strengths=tuple(strengths.tolist()))
        return replace(self, penalty=penalty, freedom=float(freedoms.sum()))

    @property
    def smooth_terms(self) -> list[Smooth]:
        return [term for term in self.ensemble.encoded.encoding.others if isinstance(term, Smooth)]

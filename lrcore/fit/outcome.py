"""From the winner of the contest to a model, with what can and cannot be said of it."""

from dataclasses import replace
from typing import Any

import numpy as np

from lrcore.columns.names import listed
from lrcore.context import RunContext
from lrcore.fit.constrain import BINDING, FLAT, HELD, flattened_columns, held_slopes
from lrcore.fit.contest import Result
from lrcore.fit.ensemble import Ensemble
from lrcore.fit.inference import ALIASED, training_metrics
from lrcore.fit.members import Member
from lrcore.fit.training_scores import bins_of_examples
from lrcore.fit.wald import Optimum
from lrcore.model.fit import Fit, Selection
from lrcore.model.listing import INTERCEPT
from lrcore.model.model import Model, kind_of
from lrcore.score.drift import training_bins
from lrcore.solvers.state import SolverState
from lrcore.terms.scaling import typical_effects

_WORSE = 1.1  # than no model, by more than chance usually explains
_STILL_MOVING = 0.01  # a Newton step this long, where the loss has stopped falling, leads to infinity
_MOVING_ALONG = 1e-3  # the share of that step from which a coefficient goes there too


def _separated(final: SolverState | None) -> np.ndarray:
    if not (final and final.has_converged and final.at) or any(final.penalty):
        return np.empty(0, int)
    step = np.abs(final.trial - final.at.point).max(axis=1)
    return (
        np.flatnonzero(step > _MOVING_ALONG * step.max()) if step.max() > _STILL_MOVING else np.empty(0, int)
    )


def _why_no_inference(ensemble: Ensemble, winner: Member) -> str | None:
    if winner.penalty.strengths:
        return "curves and pairs are penalised (--l2 0 alone gives lines with standard errors)"
    if any(winner.penalty):
        return "the fit is penalised (--l2 0 gives standard errors)"
    if not (winner.refit and winner.refit.has_converged):
        return "the fit is not at its optimum"
    if ensemble.settings.class_weight:
        return "class weights are not counts of rows"
    if ensemble.settings.bounds:
        return "the coefficients are bounded"
    if not ensemble.is_plain:
        return "the penalty was validated (--l2 0 alone gives standard errors)"
    return None


def _findings(
    ensemble: Ensemble, winner: Member, point: np.ndarray, separated: np.ndarray, context: RunContext
) -> dict[str, Any]:
    """The fields of the `Fit` that only an unpenalised optimum has."""
    findings: dict[str, Any] = {"no_inference": _why_no_inference(ensemble, winner)}
    held, settings = held_slopes(ensemble.problem, point), ensemble.settings
    if settings.is_unpenalised and len(held):
        context.notice(HELD.format(listed(_names(ensemble, 1 + held))))
        findings["no_inference"] = findings["no_inference"] or BINDING
    elif not settings.bounds and (flat := flattened_columns(ensemble.encoded.encoding, held)):
        context.notice(FLAT.format(listed(flat)))
    if winner.refit and not findings["no_inference"]:
        is_exact = ensemble.newton.hessian.is_exact
        findings = {} if is_exact else {"no_inference": "there are too many terms"}
        findings |= Optimum(ensemble, winner.refit, point, separated, context).findings(with_tests=is_exact)
    if ensemble.settings.wants_sandwich and "inference" not in findings:
        context.notice(f"There are no standard errors, robust or otherwise: {findings['no_inference']}.")
    return findings


def _point(ensemble: Ensemble, winner: Member) -> np.ndarray:
    final = winner.refit
    point = winner.points.mean(axis=0) if not final else final.trial if final.has_converged else final.point
    if ensemble.is_plain and point.shape[1] > 1:
        return point - point[:, :1]  # without a penalty, the first class is the reference
    return np.vstack([ensemble.problem.identified(point[:1]), point[1:]])


def _names(ensemble: Ensemble, places: np.ndarray) -> list[str]:
    """Of these coefficients of a point. Naming them all can be slow."""
    names = [INTERCEPT, *ensemble.encoded.encoding.names()] if len(places) else []
    return [names[place] for place in places]


def _does_worse_than_none(metrics: dict[str, Any]) -> bool:
    if supports := [own["support"] for own in metrics.get("per_class", {}).values() if own["support"]]:
        shares = np.array(supports) / sum(supports)  # with no offset, which may itself be the cause
        return metrics["log_loss"] > _WORSE * (-shares @ np.log(shares)) > 0
    if "deviance_explained" in metrics:
        return (metrics["deviance_explained"] or 0) < 1 - _WORSE
    return (metrics["r2"] or 0) < 1 - _WORSE**2


def _notice_trouble(ensemble: Ensemble, winner: Member, separated: np.ndarray, context: RunContext) -> None:
    if len(ensemble.aliased) and winner.refit:
        context.notice(ALIASED.format(listed(_names(ensemble, ensemble.aliased))))
    if len(separated):
        sides = "The classes are" if ensemble.problem.family.classes else "Rows whose target is 0 are"
        context.notice(
            f"{sides} separated along {listed(_names(ensemble, separated))}, so the "
            "likelihood has no maximum. Those coefficients are arbitrary, and have no p-value. "
            "A penalty (leave out --l2 0) settles them."
        )
    elif winner.refit and not winner.refit.has_converged:
        context.notice(
            "The fit stopped short of its optimum, as it can when outcomes are nearly separated or values "
            "are wild. A stronger --l2, or --clip, usually cures that."
        )
    if _does_worse_than_none(winner.held_out):
        has_log_odds = ensemble.problem.family.classes and ensemble.encoded.table.roles.offset
        cause = " Check that the offset is in log-odds." if has_log_odds else ""
        context.notice(f"On held-out rows this model does worse than no model at all.{cause}")


def to_model(result: Result, context: RunContext) -> Model:
    ensemble, winner = result.ensemble, result.winner
    table, encoding, scaling = ensemble.encoded.table, ensemble.encoded.encoding, ensemble.encoded.scaling
    family, final, point = ensemble.problem.family, winner.refit, _point(ensemble, winner)
    separated = _separated(final) if family.can_separate else np.empty(0, int)
    _notice_trouble(ensemble, winner, separated, context)
    passes_before = ensemble.passes.made
    findings = _findings(ensemble, winner, point, separated, context)
    training = None
    if final and final.at and family.is_least_squares:
        training = training_metrics(2 * ensemble.null_loss, 2 * final.at.loss, 1)
    board = sorted(result.board, key=lambda member: (member.polished_loss is None, member.demerit))
    selection = Selection(
        result.passes + ensemble.passes.made - passes_before,
        bool(final and final.has_converged and not len(separated)),
        table.plan.describe(bool(family.classes)),
        [member.standing(family, member is winner) for member in board],
        winner.held_out,
    )
    fit = Fit(
        rows=table.profile.counts.used,
        pooled_labels=table.roles.label_spellings if table.roles.pooled_positive else None,
        shape=winner.shape,
        l1=winner.penalty.l1,
        l2=winner.penalty.l2,
        selection=selection,
        history=final.history(ensemble.null_loss) if final else None,
        separated=_names(ensemble, separated) or None,
        r2=training["r2"] if training else None,
        training=training,
        **findings,
        notices=context.notices,
        settings=ensemble.settings.changed(),
        profile=training_bins(table.roles.dense, table.profile, encoding, scaling.rows),
        scores=bins_of_examples(family, ensemble.sample, table.plan, point),
    )
    intercepts, slopes = scaling.in_original_units(point)
    return Model(
        kind_of(family),
        table.roles.target,
        encoding,
        intercepts,
        slopes,
        replace(family, threshold=result.threshold),
        weight=table.roles.weight,
        offset=table.roles.offset,
        exposure=table.roles.exposure,
        typical=typical_effects(encoding, scaling, slopes),
        spreads=scaling.spreads(),
        fit=fit,
    )

"""From the winner of the contest to a model, with what can and cannot be said of it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lrcore.columns.names import listed
from lrcore.context import RunContext
from lrcore.encode.scaling import typical_effects
from lrcore.fit.inference import ALIASED, INTERCEPT
from lrcore.fit.logistic.ensemble import Ensemble
from lrcore.fit.logistic.member import Member
from lrcore.fit.logistic.track import Track
from lrcore.fit.logistic.wald import separated_terms, wald_inference
from lrcore.model.model import LOGISTIC, Model
from lrcore.profile.drift import training_bins

_WORSE = 1.1  # than the baseline, by more than chance usually explains


@dataclass
class Winner:
    member: Member
    rivals: list[Member]  # all the members it was chosen from
    final: Track | None = None
    held_out: dict[str, Any] = field(default_factory=dict)


def _why_no_inference(ensemble: Ensemble, winner: Winner) -> str | None:
    if any(winner.member.penalty):
        return "the fit is penalised (--l2 0 gives standard errors)"
    if not (winner.final and winner.final.has_converged):
        return "the fit is not at its optimum"
    if ensemble.settings.class_weight:
        return "class weights are not counts of rows"
    if not ensemble.is_plain:
        return "the penalty was searched (--l2 0 alone gives standard errors)"
    return None if ensemble.gauge.needs_exact else "there are too many terms"


def _conclude(ensemble: Ensemble, winner: Winner, context: RunContext) -> tuple[np.ndarray, dict[str, Any]]:
    """The coefficients, and whether and how far they can be trusted."""
    final, prepared = winner.final, ensemble.prepared
    point = winner.member.points.mean(axis=0)
    if final and final.at:
        point = final.trial if final.has_converged else final.at.point
    if ensemble.is_plain and point.shape[1] > 1:
        point = point - point[:, :1]  # without a penalty, the first class is the reference
    elif point.shape[1] > 1:
        point = np.vstack([point[0] - point[0].mean(), point[1:]])
    separated = separated_terms(final) if final and not any(final.penalty) else np.empty(0, int)
    terms = [INTERCEPT, *prepared.encoding.terms()] if len(separated) or len(ensemble.aliased) else []
    if len(ensemble.aliased) and final:
        context.notice(ALIASED.format(listed(terms[term] for term in ensemble.aliased)))
    if len(separated):
        context.notice(
            f"The classes are separated along {listed(terms[term] for term in separated)}, so the likelihood "
            "has no maximum. Those coefficients are arbitrary, and have no p-value. "
            "A penalty (leave out --l2 0) settles them."
        )
    elif final and not final.has_converged:
        context.notice(
            "The fit stopped short of its optimum, as it can when the classes are nearly separated or values "
            "are wild. A stronger --l2, or --clip, usually cures that."
        )
    verdict: dict[str, Any] = {"converged": bool(final and final.has_converged and not len(separated))}
    if reason := _why_no_inference(ensemble, winner):
        return point, verdict | {"no_inference": reason}
    assert final is not None
    hessian = ensemble.gauge.exact_grams(final)[0] * prepared.profile.weight
    inference = wald_inference(prepared, point, hessian, ensemble.terms.is_free[:, 0], separated)
    verdict |= {"inference": inference} if inference else {"no_inference": "the classes are separated"}
    return point, verdict


def to_model(ensemble: Ensemble, winner: Winner, threshold: float, context: RunContext) -> Model:
    prepared, penalty = ensemble.prepared, winner.member.penalty
    roles, encoding, scaling = prepared.roles, prepared.encoding, prepared.scaling
    point, verdict = _conclude(ensemble, winner, context)
    intercepts, slopes = scaling.in_original_units(point)
    details: dict[str, Any] = {
        "rows": prepared.profile.counts.used,
        "l1": penalty.l1,
        "l2": penalty.l2,
        "passes": ensemble.passes.made,
    }
    details |= verdict | {"validation": prepared.split.describe()}
    details["leaderboard"] = [
        member.entry(member is winner.member) for member in sorted(winner.rivals, key=_standing)
    ]
    metrics = details["held_out"] = winner.held_out
    shares = np.array([own["support"] for own in metrics["per_class"].values() if own["support"]])
    shares /= shares.sum()
    if metrics["log_loss"] > _WORSE * (-shares @ np.log(shares)) > 0:
        cause = " Check that the offset is in log-odds." if roles.offset else ""
        context.notice(f"On held-out rows this model does worse than no model at all.{cause}")
    details |= {"notices": context.notices, "settings": ensemble.settings.changed()}
    details["profile"] = training_bins(roles.dense, prepared.profile, encoding, scaling.rows)
    return Model(
        LOGISTIC,
        roles.target,
        encoding,
        intercepts,
        slopes,
        classes=prepared.classes,
        threshold=threshold,
        weight=roles.weight,
        offset=roles.offset,
        typical=typical_effects(encoding, scaling, slopes),
        spreads=scaling.spreads(),
        details=details,
    )


def _standing(member: Member) -> tuple:
    return member.polished_loss is None, member.demerit

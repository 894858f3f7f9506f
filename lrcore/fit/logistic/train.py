"""From data to a logistic model: prepare, hold the contest, refit the winner on all rows, and describe it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from lrcore.columns.names import listed
from lrcore.encode.learn import typical_effects
from lrcore.fit.inference import ALIASED, INTERCEPT
from lrcore.fit.logistic.diagnose import level_classes, notice_columns, notice_pure_levels
from lrcore.fit.logistic.ensemble import Ensemble
from lrcore.fit.logistic.member import Member, held_out_auc, held_out_totals
from lrcore.fit.logistic.prepare import prepare
from lrcore.fit.logistic.track import Penalty, Track
from lrcore.fit.logistic.wald import separated_terms, wald_inference
from lrcore.host import Host
from lrcore.metrics.classification import ClassTotals
from lrcore.model.model import LOGISTIC, Model
from lrcore.profile.drift import training_bins
from lrcore.seam import Data
from lrcore.settings import THRESHOLD_RULES, Settings

_WORSE = 1.1  # than the baseline, by more than chance usually explains


@dataclass
class _Winner:
    member: Member
    rivals: list[Member]  # all the members it was chosen from
    final: Track | None = None
    held_out: dict[str, Any] = field(default_factory=dict)


def _default_penalties(rows: int) -> list[Penalty]:
    """Ten values of L2, half a decade apart. Even the weakest keeps separated coefficients finite."""
    return [Penalty(float(f"{10 ** (power / 2) / rows:.3g}"), 0.0) for power in range(-3, 7)]


def _search(ensemble: Ensemble, penalties: Sequence[Penalty], may_interpolate: bool) -> _Winner:
    settings, rivals = ensemble.settings, []
    for wave in ensemble.waves(penalties):
        members = ensemble.train_by_sgd(wave, is_search=True)
        ensemble.judge(members)
        members = ensemble.polish(members) if settings.polish else members
        if settings.select == "auc":
            ensemble.measure_auc(members)
        rivals += members
        for beaten in sorted(rivals, key=lambda member: member.demerit)[1:]:
            beaten.tracks = []
    if may_interpolate and settings.polish and settings.select == "log_loss":
        rivals += ensemble.interpolate(rivals)
    best = min(rivals, key=lambda member: member.demerit)
    final = ensemble.final_track(best.penalty, best.points.mean(axis=0)) if settings.polish else None
    return _Winner(best, ensemble.members, final)


def _fit_each(ensemble: Ensemble, penalties: Sequence[Penalty]) -> list[_Winner]:
    """With the penalty fixed, the fit on all rows need not wait for the contest."""
    winners, settings = [], ensemble.settings
    for wave in ensemble.waves(penalties):
        members = ensemble.train_by_sgd(wave, is_search=False)
        boldest = {member.penalty: member.points[0] for member in members} if settings.polish else {}
        finals = [ensemble.final_track(*start) for start in boldest.items()]
        ensemble.judge(members, finals)
        polished = ensemble.polish(members, finals) if finals else []
        for member in polished:
            member.step_on()  # the refit's first pass measures it
        if settings.select == "auc":
            ensemble.measure_auc(polished or members)
        for place, penalty in enumerate(wave):
            rivals = [member for member in members if member.penalty == penalty]
            best = polished[place] if polished else min(rivals, key=lambda member: member.demerit)
            winners.append(_Winner(best, rivals, finals[place] if finals else None))
    return winners


def _refit(ensemble: Ensemble, winners: list[_Winner]) -> float:
    """Refit the winners on all rows, measuring them on held-out rows meanwhile. Returns the threshold."""
    passes, rule = ensemble.passes, ensemble.settings.threshold
    threshold = 0.5 if rule is None or rule in THRESHOLD_RULES else float(rule)

    def deliver(totals: tuple[ClassTotals, ...]) -> None:
        for winner, own in zip(winners, totals, strict=True):
            winner.held_out = own.present(ensemble.prepared.class_names)
            if winner.final and winner.member.polished_loss is None:
                winner.member.polished_loss = winner.held_out["log_loss"]

    points = [winner.member.points for winner in winners]
    if rule in THRESHOLD_RULES:
        [totals] = passes.fold(partial(held_out_totals, points[:1], threshold))
        held_out_auc(totals.present(ensemble.prepared.class_names), f"--threshold {rule}")
        threshold = totals.best_threshold(rule)
    passes.ride(partial(held_out_totals, points, threshold), deliver)
    ensemble.polisher.run([winner.final for winner in winners if winner.final], "Refitting on all rows")
    passes.finish()
    return threshold


def _why_no_inference(ensemble: Ensemble, winner: _Winner) -> str | None:
    if any(winner.member.penalty):
        return "the fit is penalised (--l2 0 gives standard errors)"
    if not (winner.final and winner.final.has_converged):
        return "the fit is not at its optimum"
    if ensemble.settings.class_weight:
        return "class weights are not counts of rows"
    if not ensemble.is_plain:
        return "the penalty was searched (--l2 0 alone gives standard errors)"
    return None if ensemble.polisher.needs_exact else "there are too many terms"


def _conclude(ensemble: Ensemble, winner: _Winner, host: Host) -> tuple[np.ndarray, dict[str, Any]]:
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
        host.notice(ALIASED.format(listed(terms[term] for term in ensemble.aliased)))
    if len(separated):
        host.notice(
            f"The classes are separated along {listed(terms[term] for term in separated)}, so the likelihood "
            "has no maximum. Those coefficients are arbitrary, and have no p-value. "
            "A penalty (leave out --l2 0) settles them."
        )
    elif final and not final.has_converged:
        host.notice(
            "The fit stopped short of its optimum, as it can when the classes are nearly separated or values "
            "are wild. A stronger --l2, or --clip, usually cures that."
        )
    verdict: dict[str, Any] = {"converged": bool(final and final.has_converged and not len(separated))}
    if reason := _why_no_inference(ensemble, winner):
        return point, verdict | {"no_inference": reason}
    assert final is not None
    hessian = ensemble.polisher.exact_grams(final)[0] * prepared.profile.weight
    inference = wald_inference(prepared, point, hessian, ensemble.terms.is_free[:, 0], separated)
    return point, verdict | (
        {"inference": inference} if inference else {"no_inference": "the classes are separated"}
    )


def _model(ensemble: Ensemble, winner: _Winner, threshold: float, host: Host) -> Model:
    prepared, penalty = ensemble.prepared, winner.member.penalty
    roles, encoding, scaling = prepared.roles, prepared.encoding, prepared.scaling
    point, verdict = _conclude(ensemble, winner, host)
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
    model = Model(
        LOGISTIC,
        roles.target,
        encoding,
        intercepts,
        slopes,
        prepared.classes,
        threshold,
        roles.weight,
        roles.offset,
    )
    metrics = details["held_out"] = winner.held_out
    if metrics["log_loss"] > _WORSE * metrics["baseline"]["log_loss"] > 0:
        cause = " Check that the offset is in log-odds." if roles.offset else ""
        host.notice(f"On held-out rows this model does worse than no model at all.{cause}")
    details |= {"notices": host.notices, "settings": ensemble.settings.changed()}
    details["profile"] = training_bins(roles.dense, prepared.profile, encoding, scaling.rows)
    return replace(
        model, typical=typical_effects(encoding, scaling, slopes), spreads=scaling.spreads(), details=details
    )


def _standing(member: Member) -> tuple:
    return member.polished_loss is None, member.demerit


def _train(
    data: Data,
    settings: Settings,
    penalties: list[Penalty],
    is_search: bool,
    host: Host,
    validation: Data | None,
) -> list[Model]:
    settings.check_for(LOGISTIC)
    with ExitStack() as caches:
        prepared = prepare(data, settings, list(penalties), is_search, host, caches, validation)
        ensemble = Ensemble(prepared, settings, penalties, host)
        if prepared.encoding.categorical and len(prepared.classes) == 2 and not ensemble.is_plain:
            notice = partial(notice_pure_levels, host, prepared.encoding)
            prepared.passes.ride(partial(level_classes, ensemble.final_fold), notice)
        if is_search:
            winners = [_search(ensemble, penalties or _default_penalties(prepared.cases), not penalties)]
        else:
            winners = _fit_each(ensemble, penalties)
        threshold = _refit(ensemble, winners)
    if is_search and len(prepared.classes) == 2:
        held_out_auc(winners[0].held_out, "Choosing a penalty")
    assert ensemble.sample is not None
    notice_columns(
        host, prepared.encoding, ensemble.sample, prepared.whole is not None, not ensemble.is_plain
    )
    return [
        _model(ensemble, winner, threshold, replace(host, notices=list(host.notices))) for winner in winners
    ]


def train_logistic(data: Data, settings: Settings, host: Host, validation: Data | None = None) -> Model:
    given = product(settings.l2 or [0.0], settings.l1 or [0.0]) if settings.l2 or settings.l1 else ()
    penalties = [Penalty(*pair) for pair in given]
    return _train(data, settings, penalties, len(penalties) != 1, host, validation)[0]


def train_each(
    data: Data, settings: Settings, penalties: Sequence[tuple[float, float]], host: Host
) -> list[Model]:
    """One model for each (l2, l1), all from the same passes."""
    distinct = sorted({Penalty(*pair) for pair in penalties})
    models = dict(zip(distinct, _train(data, settings, distinct, False, host, None), strict=True))
    return [models[Penalty(*pair)] for pair in penalties]

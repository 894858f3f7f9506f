"""From data to a logistic model: prepare, hold the contest, and refit the winner on all rows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from lrcore.context import RunContext
from lrcore.dataset import Data
from lrcore.fit.logistic.diagnose import hidden_variance, level_classes, notice_columns, notice_pure_levels
from lrcore.fit.logistic.ensemble import Ensemble
from lrcore.fit.logistic.member import Member, held_out_auc, held_out_totals, is_near, is_ranked
from lrcore.fit.logistic.outcome import Winner, to_model
from lrcore.fit.logistic.prepare import prepare
from lrcore.fit.logistic.track import Penalty
from lrcore.metrics.classification import ClassTotals
from lrcore.model.model import LOGISTIC, Model
from lrcore.settings import THRESHOLD_RULES, Settings

# Differences in held-out loss, as shares of it.
_CLEAR_GAIN = 2e-4
_OVERFITTED = 0.1


def _ladder(powers: range, cases: float) -> list[Penalty]:
    """Values of L2, half a decade apart."""
    return [Penalty(float(f"{10 ** (power / 2) / cases:.3g}"), 0.0) for power in powers]


def _default_waves(ensemble: Ensemble, rivals: list[Member]) -> Iterator[Sequence[Penalty]]:
    """Ten penalties, of which even the weakest keeps separated coefficients finite.

    Stronger ones follow while the strongest is clearly the best of the rivals so far, as on wide data.
    Weaker ones follow if they all suppress a difference between columns that predicts the class.
    """
    powers, cases = range(-3, 7), ensemble.prepared.cases
    while True:
        penalties = _ladder(powers, cases)
        yield from ensemble.waves(penalties)
        best = min(rivals, key=lambda member: member.demerit)
        others = min(member.loss for member in rivals if member.penalty != best.penalty)
        if best.penalty != penalties[-1] or others <= best.loss * (1 + _CLEAR_GAIN):
            break
        powers = range(powers.stop, powers.stop + 4)
    weakest = min(rivals, key=lambda member: (member.penalty, member.loss))
    if weakest.loss > best.loss * (1 + _OVERFITTED):
        return
    assert ensemble.sample is not None
    if variance := hidden_variance(ensemble.sample, best.proposal, below=min(0.01, 10 / cases)):
        yield from ensemble.waves(_ladder(range(-2, 1), cases / variance))


def _search(ensemble: Ensemble, penalties: Sequence[Penalty]) -> Winner:
    """With no penalties, it chooses its own."""
    settings, rivals, pull = ensemble.settings, list[Member](), np.zeros(1)
    for wave in ensemble.waves(penalties) if penalties else _default_waves(ensemble, rivals):
        members = ensemble.train_by_sgd(wave, is_search=True)
        scouts = ensemble.scouts(members) if settings.polish else []
        ensemble.judge(members, scouts)
        members = ensemble.polish(members, scouts, is_ranked) if settings.polish else members
        for scout in scouts:
            [twin] = [member for member in members if member.penalty == scout.penalty]
            pull = scout.trial - twin.proposal
        if settings.select == "auc":
            ensemble.measure_auc(members)
        rivals += members
        for beaten in sorted(rivals, key=lambda member: member.demerit)[1:]:
            beaten.tracks = []
    if not penalties and settings.polish and settings.select == "log_loss":
        rivals += ensemble.interpolate(sorted(rivals, key=lambda member: member.penalty))
    best = min(rivals, key=lambda member: member.demerit)
    final = ensemble.final_track(best.penalty, best.proposal + pull) if settings.polish else None
    return Winner(best, ensemble.members, final)


def _fit_each(ensemble: Ensemble, penalties: Sequence[Penalty]) -> list[Winner]:
    """With the penalty fixed, the fit on all rows need not wait for the contest."""
    winners, settings = [], ensemble.settings
    for wave in ensemble.waves(penalties):
        members = ensemble.train_by_sgd(wave, is_search=False)
        boldest = {member.penalty: member.points[0] for member in members} if settings.polish else {}
        finals = [ensemble.final_track(*start) for start in boldest.items()]
        ensemble.judge(members, finals)
        polished = ensemble.polish(members, finals, is_near) if finals else []
        for member in polished:
            member.step_on()  # the refit's first pass measures it
        if settings.select == "auc":
            ensemble.measure_auc(polished or members)
        for place, penalty in enumerate(wave):
            rivals = [member for member in members if member.penalty == penalty]
            best = polished[place] if polished else min(rivals, key=lambda member: member.demerit)
            winners.append(Winner(best, rivals, finals[place] if finals else None))
    return winners


def _refit(ensemble: Ensemble, winners: list[Winner]) -> float:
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


def _train(
    data: Data,
    settings: Settings,
    penalties: list[Penalty],
    is_search: bool,
    context: RunContext,
    validation: Data | None,
) -> list[Model]:
    settings.check_for(LOGISTIC)
    with ExitStack() as caches:
        prepared = prepare(data, settings, list(penalties), is_search, context, caches, validation)
        ensemble = Ensemble(prepared, settings, penalties, context)
        if prepared.encoding.categorical and len(prepared.classes) == 2 and not ensemble.is_plain:
            notice = partial(notice_pure_levels, context, prepared.encoding)
            prepared.passes.ride(partial(level_classes, ensemble.final_fold), notice)
        winners = [_search(ensemble, penalties)] if is_search else _fit_each(ensemble, penalties)
        threshold = _refit(ensemble, winners)
    if is_search and len(prepared.classes) == 2:
        held_out_auc(winners[0].held_out, "Choosing a penalty")
    assert ensemble.sample is not None
    notice_columns(
        context, prepared.encoding, ensemble.sample, prepared.whole is not None, not ensemble.is_plain
    )
    return [
        to_model(ensemble, winner, threshold, replace(context, notices=list(context.notices)))
        for winner in winners
    ]


def train_logistic(
    data: Data, settings: Settings, context: RunContext, validation: Data | None = None
) -> Model:
    given = product(settings.l2 or [0.0], settings.l1 or [0.0]) if settings.l2 or settings.l1 else ()
    penalties = [Penalty(*pair) for pair in given]
    return _train(data, settings, penalties, len(penalties) != 1, context, validation)[0]


def train_each(
    data: Data, settings: Settings, penalties: Sequence[tuple[float, float]], context: RunContext
) -> list[Model]:
    """One model for each (l2, l1), all from the same passes."""
    distinct = sorted({Penalty(*pair) for pair in penalties})
    models = dict(zip(distinct, _train(data, settings, distinct, False, context, None), strict=True))
    return [models[Penalty(*pair)] for pair in penalties]

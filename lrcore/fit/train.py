"""A fit from start to finish: read the table, hold the contest, refit the winner, and make it a model."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product

from lrcore import penalties
from lrcore.context import RunContext
from lrcore.dataset import Data
from lrcore.families import Family, Gaussian
from lrcore.fit.diagnose import hidden_variance, notice_columns
from lrcore.fit.ensemble import Ensemble
from lrcore.fit.exact import fit_exactly
from lrcore.fit.members import Member, best, require_auc
from lrcore.fit.outcome import to_model
from lrcore.fit.prepare import encode, read_table
from lrcore.fit.shapes.proposals import propose_shapes
from lrcore.fit.shapes.screening import CLEAR_WIN
from lrcore.model.model import LINEAR, LOGISTIC, Model
from lrcore.penalties import NO_PENALTY, Penalty
from lrcore.settings import LINES, Settings

_OVERFITTED = 0.1  # the share by which the weakest penalty's loss exceeds the best, if weaker ones are futile


def compete(ensemble: Ensemble, entrants: Sequence[Penalty], is_search: bool) -> list[Member]:
    """The rivals among these penalties: the best member of each or, with --no-polish, all of them."""
    rivals: list[Member] = []
    for wave in ensemble.waves(entrants):
        members = ensemble.train_by_sgd(wave, is_search)
        ensemble.judge(members, is_search)
        if ensemble.settings.polish:
            members = ensemble.polish(members, is_search)
        if ensemble.settings.select == "auc":
            ensemble.measure_auc(members)
        rivals += members
        for beaten in set(rivals) - {best(rivals)} if is_search else ():
            beaten.states = []
    return rivals


def _losses(rivals: Sequence[Member]) -> dict[Penalty, float]:
    return {member.penalty: member.loss for member in sorted(rivals, key=lambda member: -member.loss)}


def search(ensemble: Ensemble) -> Member:
    """The default choice of a penalty: a ladder of them, extended where its results point."""
    table = ensemble.encoded.table
    rivals = compete(ensemble, penalties.first_ladder(table.cases, table.family.can_separate), True)
    while stronger := penalties.stronger(_losses(rivals)):
        rivals += compete(ensemble, stronger, True)
    losses, leader = _losses(rivals), best(rivals)
    if losses[min(losses)] <= leader.loss * (1 + _OVERFITTED):
        below = min(0.01, 10 / table.cases)
        if variance := hidden_variance(table.family, ensemble.sample, leader.proposal, below):
            rivals += compete(ensemble, penalties.ladder_around(variance / table.cases), True)
    can_interpolate = ensemble.settings.polish and ensemble.settings.select == "log_loss"
    if can_interpolate and (penalty := penalties.in_between(_losses(rivals))):
        rivals += ensemble.polish_from(best(rivals).points, [penalty], "Trying a penalty in between")
        rivals[-1].is_interpolated = True
    return best(rivals)


def compete_in_shape(lines: Ensemble, leader: Member) -> list[tuple[Ensemble, Member]]:
    """The best member of each shape that is worth trying, the simplest first."""
    entrants, table, settings = [(lines, leader)], lines.encoded.table, lines.settings
    for pilot in (
        propose_shapes(lines, leader, settings.richest_shape) if settings.richest_shape != LINES else ()
    ):
        ensemble, terms = pilot.ensemble, pilot.ensemble.encoded
        if not table.is_whole:
            full = replace(table, family=terms.table.family)
            ensemble = lines.with_terms(
                encode(full, terms.encoding, terms.scaling, settings, 0, lines.context), ensemble.shape
            )
        entrants.append((ensemble, ensemble.enter(pilot.penalty, pilot.point)))
        if settings.select == "auc":
            ensemble.measure_auc(ensemble.members)
    return entrants


def select(entrants: Sequence[tuple[Ensemble, Member]]) -> tuple[Ensemble, Member]:
    """The simplest shape that no other clearly beats."""
    shortfalls = [member.loss if member.auc is None else 1 - member.auc for _, member in entrants]
    return next(
        entrant
        for entrant, own in zip(entrants, shortfalls, strict=True)
        if own * (1 - CLEAR_WIN) <= min(shortfalls)
    )


def fit_ensemble(
    data: Data,
    family: Family | None,
    settings: Settings,
    given: Sequence[Penalty],
    context: RunContext,
    validation: Data | None = None,
    keeps_each: bool = False,
) -> list[Model]:
    """The best model, or one for each penalty given. With no family, the target is of classes."""
    has_shapes = settings.richest_shape != LINES and not keeps_each
    is_search = not keeps_each and (len(given) != 1 or has_shapes)
    is_plain, is_exact = (
        list(given) == [NO_PENALTY] and not is_search,
        NO_PENALTY in given or family is not None,
    )
    with ExitStack() as caches:
        table = read_table(data, validation, family, settings, is_search, is_exact, context, caches)
        encoded = encode(
            table, *table.straight_terms(settings, is_plain, context), settings, table.passes, context
        )
        if not (encoded.is_lazy or has_shapes):
            table.blocks.release()
        ensemble = lines = Ensemble(encoded, settings, is_plain, context)
        if is_search:
            entrants = compete_in_shape(lines, best(compete(lines, given, True)) if given else search(lines))
            ensemble, *winners = select(entrants)
        else:
            rivals, entrants = compete(lines, given, False), []
            winners = [best([member for member in rivals if member.penalty == own]) for own in given]
        threshold = ensemble.refit(winners)
    if is_search and len(table.family.classes) == 2:
        require_auc(winners[0].held_out, "Choosing a penalty")
    notice_columns(
        context,
        encoded.encoding,
        table.family,
        lines.sample,
        lines.level_classes,
        table.is_whole,
        not is_plain,
    )
    ensembles = [lines, *(other for other, _ in entrants[1:])]
    members, passes = (
        [member for each in ensembles for member in each.members],
        sum(each.passes.made for each in ensembles),
    )
    boards = [[member for member in members if is_search or member.penalty == own.penalty] for own in winners]
    return [
        to_model(ensemble, winner, board, threshold, passes, replace(context, notices=list(context.notices)))
        for winner, board in zip(winners, boards, strict=True)
    ]


def _given_penalties(settings: Settings) -> list[Penalty]:
    pairs = product(settings.l2 or [0.0], settings.l1 or [0.0]) if settings.l2 or settings.l1 else ()
    return [Penalty(*pair) for pair in pairs]


def train_logistic(
    data: Data, settings: Settings, context: RunContext, validation: Data | None = None
) -> Model:
    settings.check_for(LOGISTIC)
    return fit_ensemble(data, None, settings, _given_penalties(settings), context, validation)[0]


def train_each(
    data: Data, settings: Settings, given: Sequence[tuple[float, float]], context: RunContext
) -> list[Model]:
    """One logistic model for each (l2, l1), all from the same passes."""
    settings.check_for(LOGISTIC)
    distinct = sorted({Penalty(*pair) for pair in given})
    settings = replace(settings, l2=(0.0,)) if distinct == [NO_PENALTY] else settings
    models = dict(
        zip(distinct, fit_ensemble(data, None, settings, distinct, context, keeps_each=True), strict=True)
    )
    return [models[Penalty(*pair)] for pair in given]


def train_linear(
    data: Data, settings: Settings, context: RunContext, validation: Data | None = None
) -> Model:
    """With nothing to choose or to hold out, least squares is solved exactly from sums of products."""
    settings.check_for(LINEAR)
    has_choice = settings.holds_out or validation or settings.richest_shape != LINES
    if settings.by or (len(settings.l2) == 1 and not has_choice):
        return fit_exactly(data, settings, context)
    return fit_ensemble(data, Gaussian(), settings, _given_penalties(settings), context, validation)[0]

"""The contest: which members compete, in what order, and which of them is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from lrcore import penalties
from lrcore.fit.diagnose import hidden_variance
from lrcore.fit.ensemble import Ensemble
from lrcore.fit.members import Member, best, require_auc
from lrcore.fit.shapes.pilot import Pilot
from lrcore.fit.shapes.proposals import propose_shapes
from lrcore.fit.shapes.screening import CLEAR_WIN
from lrcore.fit.table import TrainingTable
from lrcore.penalties import Penalty
from lrcore.solvers.examples import Passes
from lrcore.solvers.objective import summed_loss

# A mix of columns is hidden if it varies this little, and the weakest penalty would still shrink it.
_SLIGHT_VARIANCE, _SUPPRESSED_CASES = 0.01, 10
_OVERFITTED = 0.1  # the share by which the weakest penalty's loss exceeds the best, if weaker ones are futile
_MARGIN_OF_SAFETY = 2  # on what a pilot is expected to gain from all rows
_WORTH_A_RACE = 0.05  # one that could gain a larger share of its loss is seldom outrun


@dataclass(frozen=True)
class Result:
    ensemble: Ensemble  # the winner's
    winner: Member
    board: list[Member]  # all that it was chosen from
    threshold: float
    passes: int


def compete(ensemble: Ensemble, entrants: Sequence[Penalty]) -> list[Member]:
    """The rivals among these penalties: the best member of each, polished. With --no-polish, all members."""
    rivals: list[Member] = []
    for wave in ensemble.waves(entrants):
        members = ensemble.train_by_sgd(wave)
        if ensemble.settings.polish:
            # The held-out rows pull every optimum much the same way, so one probe shows where to refit.
            probe = ensemble.start_on_all_rows(members, wave[len(wave) // 2], is_final=False)
            ensemble.judge(members, [probe])
            members = ensemble.best_starts(members, [probe])
            ensemble.polish(members, [probe])
            pull = probe.trial - members[len(wave) // 2].proposal
            for member in members:
                member.held_out_pull = pull
        else:
            ensemble.judge(members, [])
        if ensemble.settings.select == "auc":
            ensemble.measure_auc(members)
        rivals += members
        for beaten in set(rivals) - {best(rivals)}:
            beaten.states, beaten.held_out_pull = [], 0.0
    return rivals


def _losses(rivals: Sequence[Member]) -> dict[Penalty, float]:
    return {member.penalty: member.loss for member in sorted(rivals, key=lambda member: -member.loss)}


def search(ensemble: Ensemble) -> Member:
    """The default choice of a penalty: a ladder of them, extended where its results point."""
    table = ensemble.encoded.table
    rivals = compete(ensemble, penalties.first_ladder(table.cases / table.penalty_unit))
    while stronger := penalties.stronger(_losses(rivals)):
        rivals += compete(ensemble, stronger)
    # Under a log link the ladder rests on the target's variance, most of which the terms may explain.
    while table.family.link == "log" and (weaker := penalties.weaker(_losses(rivals))):
        rivals += compete(ensemble, weaker)
    if not table.family.can_separate:
        rivals += compete(ensemble, penalties.negligible(_losses(rivals)))
    losses, leader = _losses(rivals), best(rivals)
    if losses[min(losses)] <= leader.loss * (1 + _OVERFITTED):
        below = min(_SLIGHT_VARIANCE, _SUPPRESSED_CASES / table.cases)
        if variance := hidden_variance(table.family, ensemble.sample, leader.proposal, below):
            rivals += compete(ensemble, penalties.ladder_around(variance * table.penalty_unit / table.cases))
    can_interpolate = ensemble.settings.polish and ensemble.settings.select == "log_loss"
    if can_interpolate and (penalty := penalties.in_between(_losses(rivals))):
        rivals.append(ensemble.enter_between(penalty, best(rivals)))
    return best(rivals)


def _outrun(pilot: Pilot, table: TrainingTable, rival: Member) -> Member | None:
    """The pilot as it stands, if it is so far behind on held-out rows that more rows could not save it."""
    passes = Passes([table.blocks.map(pilot.ensemble.encoded.encoder.of_held_out_rows)])
    [(loss, weight)] = passes.run(partial(summed_loss, pilot.ensemble.problem.family, pilot.point))
    if loss / weight * (1 - _MARGIN_OF_SAFETY * pilot.estimation_error) <= rival.loss:
        return None
    return Member(
        pilot.penalty, shape=pilot.ensemble.shape, on_sample=True, polished_loss=float(loss / weight)
    )


def _richer_shapes(lines: Ensemble, leader: Member) -> tuple[list[Ensemble], list[Member], int]:
    """An ensemble for each shape that could win, the simpler first, with its member polished and judged.

    Also the members of the shapes that could not, and the passes that it took to tell.
    """
    ensembles: list[Ensemble] = []
    outrun, passes, table = [], 0, lines.encoded.table
    can_race = not (table.is_whole or table.validation or table.plan.folds > 1 or leader.auc)
    for pilot in reversed(propose_shapes(lines, leader, lines.settings.richest_shape)):
        ensemble, terms = pilot.ensemble, pilot.ensemble.encoded
        if ensembles and can_race and pilot.estimation_error < _WORTH_A_RACE:
            passes += 1
            if member := _outrun(pilot, table, best(ensembles[0].members)):
                outrun.append(member)
                continue
        if not table.is_whole:
            full = replace(table, family=terms.table.family)
            ensemble = lines.of_shape(full, terms.encoding, terms.scaling, ensemble.shape)
        ensemble.enter_shape(pilot.penalty, pilot.point)
        if lines.settings.select == "auc":
            ensemble.measure_auc(ensemble.members)
        ensembles.insert(0, ensemble)
    return ensembles, outrun, passes


def _simplest_good_enough(leaders: Sequence[Member]) -> int:
    """The place of the first that no other clearly beats."""
    shortfalls = [member.loss if member.auc is None else 1 - member.auc for member in leaders]
    return next(place for place, own in enumerate(shortfalls) if own * (1 - CLEAR_WIN) <= min(shortfalls))


def choose(lines: Ensemble, given: Sequence[Penalty]) -> Result:
    """The best penalty, of those given or of any, and then the best shape. The winner is refitted."""
    leader = best(compete(lines, given)) if given else search(lines)
    richer, outrun, passes = _richer_shapes(lines, leader)
    ensembles, leaders = [lines, *richer], [leader, *(best(each.members) for each in richer)]
    first = int(bool(richer) and lines.settings.has_curves)  # lines alone are not what the formula says
    kept = first + _simplest_good_enough(leaders[first:])
    threshold = ensembles[kept].refit([leaders[kept]])
    if len(lines.problem.family.classes) == 2:
        require_auc(leaders[kept].held_out, "Choosing a penalty")
    board = [member for each in ensembles for member in each.members]
    passes += sum(each.passes.made for each in ensembles)
    return Result(ensembles[kept], leaders[kept], board + outrun, threshold, passes)


def fit_each(ensemble: Ensemble, given: Sequence[Penalty]) -> list[Result]:
    """Every penalty is kept, so members compete only for the best start."""
    winners = []
    for wave in ensemble.waves(given):
        members = ensemble.train_by_sgd(wave)
        finals = [
            ensemble.start_on_all_rows(members, penalty, is_final=True)
            for penalty in wave
            if ensemble.settings.polish
        ]
        ensemble.judge(members, finals)
        if finals:
            members = ensemble.best_starts(members, finals)
            ensemble.polish_unranked(members, finals)
            for member, final in zip(members, finals, strict=True):
                member.refit = final
        if ensemble.settings.select == "auc":
            ensemble.measure_auc(members)
        winners += [best([member for member in members if member.penalty == penalty]) for penalty in wave]
    threshold = ensemble.refit(winners)
    boards = ([member for member in ensemble.members if member.penalty == penalty] for penalty in given)
    return [
        Result(ensemble, *own, threshold, ensemble.passes.made) for own in zip(winners, boards, strict=True)
    ]

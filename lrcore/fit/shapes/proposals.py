"""From the best straight model to the curves, and then the pairs, that will compete with it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lrcore.families import Gaussian, LogGaussian
from lrcore.fit.ensemble import Ensemble
from lrcore.fit.members import Member
from lrcore.fit.prepare import TrainingTable, encode
from lrcore.fit.shapes.grids import Grid, NumberGrid, grids_of
from lrcore.fit.shapes.pilot import Pilot
from lrcore.fit.shapes.screening import Candidate, screen_curves, screen_pairs
from lrcore.settings import CURVES, PAIRS
from lrcore.terms.axes import Knots
from lrcore.terms.extend import with_limits, with_terms

_MOST_COEFFICIENTS = 2400  # of curves and pairs, over all outputs: their Hessian is factored whole
_LEAST_ROOM = 64  # for each output, however many there are
_CURVED_COLUMNS, _PAIRED_COLUMNS = 200, 24  # those with the largest effects
_GLANCE_ROWS = 16_000  # enough to see a gain that would be a clear win
_LEAST_NOISE = 1e-12  # of the target's variance. Below it, residuals are the penalty's and rounding's


def _grids(pilot: Pilot) -> list[Grid]:
    encoding = pilot.ensemble.encoded.encoding
    sizes = [np.abs(pilot.point[1:][span]).max() for span in encoding.spans[: len(encoding.lines)]]
    return grids_of(encoding, pilot.rows, np.argsort(sizes)[::-1][:_CURVED_COLUMNS])


def _room(pilot: Pilot) -> int:
    problem = pilot.ensemble.problem
    return max(_LEAST_ROOM, _MOST_COEFFICIENTS // problem.family.outputs) - int(problem.is_tied.sum())


def _curves(pilot: Pilot, grids: Sequence[Grid]) -> list[Candidate]:
    return screen_curves(grids, pilot.rows, pilot.residuals, _room(pilot) * 2 // 3)


def _pairs(pilot: Pilot, grids: Sequence[Grid]) -> list[Candidate]:
    largest = np.argsort(-pilot.effect_sizes(grids), kind="stable")[:_PAIRED_COLUMNS]
    return screen_pairs(
        [grids[place] for place in sorted(largest)], pilot.rows, pilot.residuals, _room(pilot)
    )


def _looks_straight(pilot: Pilot, shape: str) -> bool:
    """A glance at part of a large sample, so that straight data pays little for the search."""
    source = pilot.rows
    if source.rows < 2 * _GLANCE_ROWS:
        return False
    rows = np.arange(0, source.rows, source.rows // _GLANCE_ROWS)
    glance = replace(pilot, sample=pilot.ensemble.encoded.encoder.of_sample([source.take(rows)]))
    grids = _grids(glance)
    return not (_curves(glance, grids) or (shape == PAIRS and _pairs(glance, grids)))


def _bodies(
    grids: Sequence[Grid], curves: Sequence[Candidate] | None = None
) -> dict[str, tuple[float, float]]:
    """The limits for the lines of these curves' columns or, with None, for all lines."""
    curved = {axis.column for curve in curves or () for axis in curve.term.axes if isinstance(axis, Knots)}
    numbers = (grid for grid in grids if isinstance(grid, NumberGrid))
    return {grid.column.name: grid.body for grid in numbers if curves is None or grid.column in curved}


def _extended(
    pilot: Pilot,
    table: TrainingTable,
    candidates: Sequence[Candidate],
    limits: dict[str, tuple[float, float]],
    shape: str,
) -> Pilot:
    """The pilot with more terms, or another family, fitted and tuned."""
    before, sample = pilot.ensemble, pilot.rows
    encoding, scaling = with_limits(before.encoded.encoding, before.encoded.scaling, limits, sample)
    encoding, scaling = with_terms(
        encoding, scaling, [each.term for each in candidates], sample, table.profile.counts.used
    )
    ensemble = before.with_terms(encode(table, encoding, scaling, before.settings, 0, before.context), shape)
    penalty, point = pilot.penalty, ensemble.problem.start.copy()
    if table.family == before.problem.family:
        point[: len(pilot.point)] = pilot.point
    else:
        # A margin's unit was the target's, and is now a share of it.
        mean = float(np.exp(point[0, 0]))
        penalty = penalty._replace(l2=penalty.l2 * mean**2)
    penalty = penalty._replace(strengths=(*penalty.strengths, *(each.strength for each in candidates)))
    return Pilot(ensemble, ensemble.sample, penalty, point).tuned()


def _richer(pilot: Pilot, table: TrainingTable, grids: Sequence[Grid], shape: str) -> list[Pilot]:
    pilots = []
    if curves := _curves(pilot, grids):
        pilots.append(pilot := _extended(pilot, table, curves, _bodies(grids, curves), CURVES))
    elif pilot.ensemble.shape == CURVES:
        pilots.append(pilot)
    if shape == PAIRS and (pairs := _pairs(pilot, grids)):
        pilots.append(_extended(pilot, table, pairs, {}, PAIRS))
    return pilots


def propose_shapes(lines: Ensemble, leader: Member, shape: str) -> list[Pilot]:
    """Up to this shape, the simpler first. None is proposed unless the residuals ask for it."""
    table, pilot = lines.encoded.table, Pilot(lines, lines.sample, leader.penalty, leader.proposal)
    if leader.loss <= _LEAST_NOISE * lines.null_loss or _looks_straight(pilot, shape):
        return []
    table, grids = table if table.is_whole else table.of_sample(pilot.rows), _grids(pilot)
    pilots = _richer(pilot, table, grids, shape)
    is_positive = isinstance(table.family, Gaussian) and lines.sample.targets.min() >= 0
    if is_positive and lines.settings.intercept and not table.roles.offset and pilot.is_multiplicative:
        table = replace(table, family=LogGaussian())
        straight = _extended(
            pilot, table, [], _bodies(grids), CURVES
        )  # exp would magnify a line that ran off
        rivals = _richer(straight, table, grids, shape)
        if rivals[-1].expected_loss < [pilot, *pilots][-1].expected_loss:
            return rivals
    return pilots

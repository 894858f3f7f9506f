"""From the best straight model to the curves, and then the pairs, that will compete with it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lrcore.columns.column import Column
from lrcore.columns.derived import Product
from lrcore.families import Gaussian, LogGaussian
from lrcore.fit.ensemble import Ensemble
from lrcore.fit.members import Member
from lrcore.fit.shapes.evidence import PRECISIONS
from lrcore.fit.shapes.fine import screen_fine
from lrcore.fit.shapes.grids import Grid, NumberGrid, grids_of
from lrcore.fit.shapes.pilot import Pilot
from lrcore.fit.shapes.screening import CLEAR_WIN, Candidate, screen_curves, screen_pairs
from lrcore.fit.table import TrainingTable
from lrcore.settings import CURVES, LINES, PAIRS
from lrcore.terms.axes import Knots
from lrcore.terms.directions import directions_among
from lrcore.terms.extend import with_limits, with_terms, without_terms
from lrcore.terms.smooth import Smooth
from lrcore.validation import DATA, GROUP, TIME

_MOST_COEFFICIENTS = 2400  # of curves and pairs, over all outputs: their Hessian is factored whole
_CURVES_SHARE = 2 / 3  # of those, so that many curves leave room for pairs
_LEAST_ROOM = 64  # for each output, however many there are
_CURVED_COLUMNS, _PAIRED_COLUMNS = 200, 24  # those with the largest effects
_GLANCE_ROWS = 16_000  # enough to see a gain that would be a clear win
_FOR_A_PRODUCT = 6.0  # nats by which effects that multiply must beat those that add, which read more simply
_TUNINGS = 2  # a third changed no loss by 0.5%
_WORTH_A_TERM = 1e-4  # the share of the loss that a term must save
_SLIGHT_CURVE_POINTS = 16
_LEAST_NOISE = 1e-12  # of the target's variance. Below it, residuals are the penalty's and rounding's


def _asked(pilot: Pilot) -> tuple[Column, ...]:
    """The columns to which a formula gives a curve."""
    formula = pilot.ensemble.encoded.table.roles.formula
    return formula.curves if formula else ()


def _grids(pilot: Pilot) -> list[Grid]:
    encoding = pilot.ensemble.encoded.encoding
    sizes = [np.abs(pilot.point[1:][span]).max() for span in encoding.spans[: len(encoding.lines)]]
    directed = directions_among(encoding.columns, pilot.ensemble.settings)
    grids = grids_of(encoding, pilot.staged, np.argsort(sizes)[::-1][:_CURVED_COLUMNS], directed)
    return [grid for grid in grids if not isinstance(grid.column, Product)]


def _room(pilot: Pilot) -> int:
    problem = pilot.ensemble.problem
    return max(_LEAST_ROOM, _MOST_COEFFICIENTS // problem.family.outputs) - int(problem.is_tied.sum())


def _curves(pilot: Pilot, grids: Sequence[Grid]) -> list[Candidate]:
    grids = [grid for grid in grids if grid.column not in _asked(pilot)]
    return screen_curves(grids, pilot.staged, pilot.residuals, int(_room(pilot) * _CURVES_SHARE))


def _pairs(pilot: Pilot, grids: Sequence[Grid]) -> list[Candidate]:
    largest = np.argsort(-pilot.effect_sizes(grids), kind="stable")[:_PAIRED_COLUMNS]
    return screen_pairs(
        [grids[place] for place in sorted(largest)], pilot.staged, pilot.residuals, _room(pilot)
    )


def _looks_straight(pilot: Pilot, shape: str) -> bool:
    """A glance at part of a large sample, so that straight data pays little for the search."""
    source = pilot.staged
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
    """The pilot with more terms, or another family, not yet fitted."""
    before, sample = pilot.ensemble, pilot.staged
    encoding, scaling = with_limits(before.encoded.encoding, before.encoded.scaling, limits, sample)
    encoding, scaling = with_terms(
        encoding, scaling, [each.term for each in candidates], sample, table.profile.counts.used
    )
    ensemble = before.of_shape(table, encoding, scaling, shape)
    penalty, point = pilot.penalty, ensemble.problem.start.copy()
    if table.family == before.problem.family:
        point[: len(pilot.point)] = pilot.point
        # A line keeps its slope, though its limits change its scale.
        lines, old = len(encoding.fill), before.encoded.scaling.scale
        point[1 : 1 + lines, :] *= np.divide(
            scaling.scale[:lines], old[:lines], out=np.ones(lines), where=np.isfinite(old[:lines])
        )[:, None]
    else:
        # A margin's unit was the target's, and is now a share of it.
        mean = float(np.exp(point[0, 0]))
        penalty = penalty._replace(l2=penalty.l2 * mean**2)
    penalty = penalty._replace(strengths=(*penalty.strengths, *(each.strength for each in candidates)))
    return Pilot(ensemble, ensemble.sample, penalty, point)


def _pruned(pilot: Pilot, kept: Sequence[int]) -> Pilot:
    before, terms = pilot.ensemble, pilot.smooth_terms
    if not (dropped := [term for number, term in enumerate(terms) if number not in kept]):
        return pilot
    encoding, scaling, remains = without_terms(before.encoded.encoding, before.encoded.scaling, dropped)
    ensemble = before.of_shape(before.encoded.table, encoding, scaling, before.shape)
    penalty = pilot.penalty._replace(strengths=tuple(pilot.penalty.strengths[number] for number in kept))
    return Pilot(ensemble, ensemble.sample, penalty, pilot.point[np.r_[True, remains]], pilot.freedom)


def _retuned(pilot: Pilot, prunes: bool) -> tuple[Pilot, Sequence[int]]:
    """Also the smooth terms to keep. The posterior ends here, since it is as large as the Hessian."""
    pilot, state = pilot.fitted()
    posterior = pilot.posterior(state)
    pilot = pilot.retuned(posterior)
    if not prunes:
        return pilot, range(len(pilot.smooth_terms))
    curves = [term.axes[0].column if len(term.axes) == 1 else None for term in pilot.smooth_terms]
    asked = [number for number, column in enumerate(curves) if column in _asked(pilot)]
    return pilot, sorted({*asked, *posterior.needed(_WORTH_A_TERM * pilot.residuals.nats)})


def _tuned(pilot: Pilot) -> Pilot:
    """Fitted, less the terms that the others make needless, and with the most likely penalty on each."""
    for tuning in range(_TUNINGS):
        if pilot.smooth_terms:
            pilot = _pruned(*_retuned(pilot, prunes=not tuning))
    pilot = pilot.fitted()[0]
    pilot.forget_curvature()
    return pilot


def _tamed(pilot: Pilot, table: TrainingTable, grids: Sequence[Grid]) -> Pilot:
    """With its lines flat before any wild values, if that is clearly better. One can swamp all residuals."""
    wild = {grid.column.name: grid.extent for grid in grids if isinstance(grid, NumberGrid) and grid.is_wild}
    tamed = _tuned(_extended(pilot, table, [], wild, CURVES)) if wild else pilot
    return tamed if tamed.expected_loss < (1 - CLEAR_WIN) * pilot.expected_loss else pilot


def _with_curves(pilot: Pilot, table: TrainingTable, grids: Sequence[Grid]) -> Pilot:
    curves = _curves(pilot, grids)
    curved = _tuned(_extended(pilot, table, curves, _bodies(grids, curves), CURVES)) if curves else pilot
    return curved if curved.smooth_terms else pilot


def _as_product(straight: Pilot, rival: Pilot, table: TrainingTable, grids: Sequence[Grid]) -> Pilot | None:
    """Curves whose effects multiply, as those on a price do, if that beats the rival's, which add."""
    is_positive = isinstance(table.family, Gaussian) and straight.sample.targets.min() >= 0
    if not is_positive or table.roles.offset or not straight.ensemble.settings.intercept:
        return None
    table = replace(table, family=LogGaussian())
    # The exponential would magnify a line that ran off, so all keep to their columns' bodies.
    product = _with_curves(_tuned(_extended(straight, table, [], _bodies(grids), CURVES)), table, grids)
    gain = (1 - product.expected_loss / rival.expected_loss) * rival.residuals.nats
    return product if gain > _FOR_A_PRODUCT else None


def _with_pairs(pilot: Pilot, table: TrainingTable, grids: Sequence[Grid], to_beat: float) -> Pilot | None:
    """None unless its strongest pair alone promises a lower loss than this."""
    pairs = _pairs(pilot, grids)
    if not pairs or pilot.expected_loss * (1 - pairs[0].evidence / pilot.residuals.nats) >= to_beat:
        return None
    paired = _tuned(_extended(pilot, replace(table, family=pilot.ensemble.problem.family), pairs, {}, PAIRS))
    return paired if any(len(term.axes) == 2 for term in paired.smooth_terms) else None


def _with_fine_terms(pilot: Pilot, table: TrainingTable, grids: Sequence[Grid]) -> Pilot | None:
    """They are first fitted on all rows, since the sample has too few for each cell."""
    ensemble = pilot.ensemble
    directed = directions_among(ensemble.encoded.encoding.columns, ensemble.settings)
    largest = (grids[place] for place in np.argsort(-pilot.effect_sizes(grids), kind="stable"))
    free = [grid for grid in largest if all(source.name not in directed for source in grid.column.sources)]
    fine = screen_fine(free, pilot.staged, pilot.residuals, table.profile.counts.used)
    if not fine:
        return None
    terms = [*pilot.smooth_terms, *(each.term for each in fine)]
    shape = PAIRS if any(len(term.axes) == 2 for term in terms) else CURVES
    return _extended(pilot, replace(table, family=ensemble.problem.family), fine, {}, shape)


def _with_asked_curves(pilot: Pilot, table: TrainingTable) -> Pilot:
    """A formula's. One that the residuals do not ask for starts nearly straight."""
    lines = (line for line in pilot.ensemble.encoded.encoding.lines if line.column in _asked(pilot))
    grids = [grid for line in lines if len((grid := NumberGrid.of(line, pilot.staged)).values) > 1]
    curves, stiffest = [], PRECISIONS[-1] * pilot.residuals.strength_unit
    for grid in grids:
        slight = Candidate(Smooth((grid.axis(_SLIGHT_CURVE_POINTS),)), stiffest, 0.0)
        curves += screen_curves([grid], pilot.staged, pilot.residuals, _room(pilot)) or [slight]
    # Each line goes on past its curve's ends, as it would without one.
    return _tuned(_extended(pilot, table, curves, {}, CURVES)) if curves else pilot


def propose_shapes(lines: Ensemble, leader: Member, shape: str) -> list[Pilot]:
    """Up to this shape, the simpler first. None is proposed unless the residuals ask for it."""
    table, straight = lines.encoded.table, Pilot(lines, lines.sample, leader.penalty, leader.proposal)
    if shape == LINES or leader.loss <= _LEAST_NOISE * lines.null_loss:
        return []
    table = table if table.is_whole else table.of_sample(straight.staged)
    simplest = _with_asked_curves(straight, table)
    proposals = [] if simplest is straight else [simplest]
    if (lines.settings.formula and lines.settings.shape in (None, LINES)) or _looks_straight(simplest, shape):
        return proposals
    grids = _grids(simplest)
    additive = _with_curves(_tamed(simplest, table, grids), table, grids)
    product = _as_product(simplest, additive, table, grids)
    curved = product or additive
    proposals += [] if curved is simplest else [curved]
    if shape == PAIRS:
        # What looks like a product of curves may be a single pair, so both go on.
        tried = (
            _with_pairs(each, table, grids, curved.expected_loss) for each in (additive, product) if each
        )
        if paired := [pilot for pilot in tried if pilot]:
            proposals.append(min(paired, key=lambda pilot: pilot.expected_loss))
        if fine := _with_fine_terms(proposals[-1] if proposals else simplest, table, grids):
            # Fine terms serve rows like the sample's. Where others are held out, they must win their place.
            if table.plan.lots_by not in (GROUP, TIME, DATA):
                proposals = [each for each in proposals if each.ensemble.shape != fine.ensemble.shape]
            proposals.append(fine)
    return proposals

"""From the directions and bounds that were asked for to inequalities on the coefficients of some terms."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lrcore.columns.column import Column
from lrcore.columns.derived import Transformed
from lrcore.errors import DataError, UsageError
from lrcore.families import Family
from lrcore.settings import Settings
from lrcore.solvers.constraints import Ascent, Constraints, Surface
from lrcore.solvers.dual import nonnegative_minimum
from lrcore.solvers.least_squares import LeastSquares
from lrcore.solvers.problem import Problem
from lrcore.terms.axes import Knots
from lrcore.terms.directions import FLAGS, directions_among
from lrcore.terms.encoding import Encoding
from lrcore.terms.numbers import Line, Missing
from lrcore.terms.scaling import Scaling
from lrcore.terms.smooth import Smooth

BINDING = "a constraint binds, so the estimates are not normally distributed"
FLAT = "The data would move the other way in {}, so the slope there is held at 0."
HELD = f"{FLAT} The fit then has no standard errors. For those, leave out what is held."


class _Along(NamedTuple):
    """A curve or a pair, along the column."""

    is_pair: bool
    knots: np.ndarray
    places: np.ndarray  # of its coefficients


@dataclass
class _Terms:
    """Those on a column, or on one rising function of it."""

    line: tuple[Line, slice] | None = None
    surfaces: list[_Along] = field(default_factory=list)


def _rises_with_its_source(column: Column) -> bool:
    if type(column) is Transformed:
        keeps_order = column.exponent is None or (column.exponent > 0 and column.exponent % 2 != 0)
        return keeps_order and _rises_with_its_source(column.operands[0])
    return column.sources == (column,)


def _knots_along(term: Smooth, name: str) -> Knots | None:
    """If it reads the column in no other way."""
    axis, *others = (axis for axis in term.axes if any(each.name == name for each in axis.column.sources))
    return axis if type(axis) is Knots and _rises_with_its_source(axis.column) and not others else None


def _terms_on(encoding: Encoding, name: str, sign: int) -> list[_Terms]:
    """A term of any other kind that reads the column is refused, since nothing is known of how it moves."""
    found: dict[str, _Terms] = defaultdict(_Terms)
    for term, span in encoding:
        if type(term) is Missing or all(column.name != name for column in term.inputs):
            continue
        if type(term) is Line and _rises_with_its_source(term.column):
            found[term.name].line = term, span
        elif type(term) is Smooth and (axis := _knots_along(term, name)):
            places = 1 + np.arange(span.start, span.stop).reshape(term.axes[0].size, -1)
            places = places if axis is term.axes[0] else places.T
            found[axis.column.name].surfaces.append(_Along(len(term.axes) > 1, np.array(axis.knots), places))
        else:
            raise UsageError(
                f"{FLAGS[sign]} {name} cannot be guaranteed with the term {term.names()[0]!r}. "
                f"Leave that term out, or write curve({name})."
            )
    return list(found.values())


def _ascent(terms: _Terms, sign: int, scaling: Scaling) -> tuple[Ascent, bool]:
    """Also whether a curve can make up for the line wherever that goes."""
    surfaces = sorted(terms.surfaces, key=lambda surface: surface.is_pair)
    cuts = np.unique(np.concatenate([knots for _, knots, _ in surfaces]))
    place, rises, is_covered = 0, np.zeros(len(cuts) - 1), False
    if terms.line:
        line, span = terms.line
        low, high = (-np.inf, np.inf) if line.low is None or line.high is None else (*line.low, *line.high)
        cuts = np.union1d(cuts, np.clip([low, high], cuts[0], cuts[-1]))
        place, rises = 1 + span.start, np.diff(np.clip(cuts, low, high)) / scaling.scale[span.start]
        is_covered = any(
            knots[0] <= low and high <= knots[-1] for is_pair, knots, _ in surfaces if not is_pair
        )
    seen = []
    for is_pair, knots, places in surfaces:
        overlaps = np.diff(np.clip(cuts[:, None], knots[:-1], knots[1:]), axis=0)
        seen.append(Surface(places, overlaps / np.diff(knots), is_pair))
    return Ascent(sign, place, rises, tuple(seen)), is_covered


def _directed(encoding: Encoding, scaling: Scaling, settings: Settings) -> tuple[np.ndarray, list[Ascent]]:
    """The sign that each slope must have, or 0, and the sums that must rise."""
    signs, ascents = np.zeros(encoding.width), []
    for name, sign in directions_among(encoding.columns, settings).items():
        for terms in _terms_on(encoding, name, sign):
            is_covered = False
            if terms.surfaces:
                ascent, is_covered = _ascent(terms, sign, scaling)
                ascents.append(ascent)
            if terms.line and not is_covered:
                signs[terms.line[1]] = sign
    return signs, ascents


def for_bounds(scaling: Scaling, settings: Settings) -> Scaling:
    """A bound on the intercept is one on a coefficient only if no term is centred."""
    if not (settings.bounds and settings.bounds.limits_intercepts):
        return scaling
    added = (scaling.mean**2 - (scaling.mean - scaling.centre) ** 2) / scaling.scale**2
    return replace(scaling, centre=scaling.centre * 0, mean_square=scaling.mean_square + added)


def constraints_of(
    encoding: Encoding, scaling: Scaling, settings: Settings, family: Family
) -> Constraints | None:
    if not (settings.increasing or settings.decreasing or settings.bounds):
        return None
    signs, ascents = _directed(encoding, scaling, settings)
    low, high = np.full((2, 1 + encoding.width, family.outputs), [[[-np.inf]], [[np.inf]]])
    if settings.bounds:
        scale = np.r_[1, np.where(np.isfinite(scaling.scale), scaling.scale, 1)][:, None]
        low, high = (side * scale for side in _bounds(settings, encoding.width, family))
    low[1:][signs > 0] = np.maximum(low[1:][signs > 0], 0)
    high[1:][signs < 0] = np.minimum(high[1:][signs < 0], 0)
    return Constraints(low.ravel(), high.ravel(), tuple(ascents))


def _bounds(settings: Settings, width: int, family: Family) -> np.ndarray:
    """(2, coefficients, outputs), in the columns' own units."""
    assert settings.bounds
    sides = settings.bounds.sides(width)
    if family.outputs > 1 and list(map(float, family.classes)) != list(range(family.outputs)):
        raise DataError("Bounds need labels numbered from 0, with rows for each of them.")
    if sides.shape[2] != family.outputs or (width and sides.shape[1] != 1 + width):
        raise UsageError(
            f"The bounds must be {family.outputs} by {width}, with a row for each class, or one for two "
            f"classes, and a column for each feature. They are {sides.shape[2]} by {sides.shape[1] - 1}."
        )
    return sides[:, : 1 + width]


def slopes_to_hold(fit: LeastSquares, encoding: Encoding, scaling: Scaling, settings: Settings) -> np.ndarray:
    """For an exact fit of lines: the slopes that are 0 at the optimum under the directions."""
    signs = _directed(encoding, scaling, settings)[0] * fit.usable[0]
    places = np.flatnonzero(signs)
    if not (signs * fit.slopes[0] < 0).any():
        return places[:0]
    matrix = fit.inverse[0][np.ix_(places, places)] * np.outer(signs[places], signs[places])
    return places[nonnegative_minimum(matrix, (signs * fit.slopes[0])[places], np.zeros(len(places))) > 0]


def flattened_columns(encoding: Encoding, held: np.ndarray) -> list[str]:
    """Those whose slope is held, and that no curve or pair moves."""
    bent = {column.name for term in encoding.others if type(term) is Smooth for column in term.inputs}
    return [name for name in encoding.columns_of(held) if name not in bent]


def held_slopes(problem: Problem, point: np.ndarray) -> np.ndarray:
    """The places among the terms of those that stand at a bound."""
    if not (constraints := problem.constraints):
        return np.empty(0, int)
    is_held = (point.ravel() == constraints.low) ^ (point.ravel() == constraints.high)
    return np.flatnonzero(is_held.reshape(point.shape)[1:].any(axis=1))

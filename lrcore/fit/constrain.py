"""From the directions and bounds that were asked for to inequalities on the coefficients of some terms."""

from dataclasses import replace

import numpy as np

from lrcore.columns.column import Column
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
from lrcore.terms.term import Term

BINDING = "a constraint binds, so the estimates are not normally distributed"
HELD = (
    "The data would move the other way in {}, so the slope there is held at 0. "
    "The fit then has no standard errors. For those, leave out what is held."
)


def _is_itself(column: Column, name: str) -> bool:
    return column.name == name and column.sources == (column,)


def _along(term: Term, name: str) -> int | None:
    """The axis on which a curve or pair has knots in this column, if it reads it in no other way."""
    if type(term) is not Smooth:
        return None
    reads = [any(source.name == name for source in axis.column.sources) for axis in term.axes]
    axis = term.axes[reads.index(True)]
    is_plain = sum(reads) == 1 and type(axis) is Knots and _is_itself(axis.column, name)
    return reads.index(True) if is_plain else None


def _terms_of(
    encoding: Encoding, name: str, sign: int
) -> tuple[list[tuple[Line, slice]], list[tuple[np.ndarray, np.ndarray, bool]]]:
    """The column's lines and, for each curve and pair, its knots, its places and whether it is a pair.

    Any other term that reads the column is refused, since nothing is known of how it moves.
    """
    lines, surfaces = [], []
    for term, span in encoding:
        if type(term) is Missing or all(column.name != name for column in term.inputs):
            continue
        if type(term) is Line and _is_itself(term.column, name):
            lines.append((term, span))
        elif isinstance(term, Smooth) and (side := _along(term, name)) is not None:
            axis = term.axes[side]
            assert isinstance(axis, Knots)
            places = 1 + np.arange(span.start, span.stop).reshape(term.axes[0].size, -1)
            surfaces.append((np.array(axis.knots), places.T if side else places, len(term.axes) > 1))
        else:
            raise UsageError(
                f"{FLAGS[sign]} {name} cannot be guaranteed with the term {term.names()[0]!r}. "
                f"Leave that term out, or write curve({name})."
            )
    return lines, sorted(surfaces, key=lambda surface: surface[2])


def _directed(encoding: Encoding, scaling: Scaling, settings: Settings) -> tuple[np.ndarray, list[Ascent]]:
    """The sign that each slope must have, or 0, and the sums that must rise."""
    signs, ascents = np.zeros(encoding.width), []
    for name, sign in directions_among(encoding.columns, settings).items():
        lines, surfaces = _terms_of(encoding, name, sign)
        for _, span in lines:
            signs[span] = sign
        if not surfaces:
            continue
        cuts = np.unique(np.concatenate([knots for knots, _, _ in surfaces]))
        place, rises = 0, np.zeros(len(cuts) - 1)
        for line, span in lines[:1]:
            low, high = (
                (-np.inf, np.inf) if line.low is None or line.high is None else (*line.low, *line.high)
            )
            cuts = np.union1d(cuts, np.clip([low, high], cuts[0], cuts[-1]))
            place, rises = 1 + span.start, np.diff(np.clip(cuts, low, high)) / scaling.scale[span.start]
            if any(knots[0] <= low and high <= knots[-1] for knots, _, is_pair in surfaces if not is_pair):
                signs[span] = 0  # wherever the line goes, the curve can make up for it
        own = (
            Surface(
                places, np.diff(np.clip(cuts[:, None], knots[:-1], knots[1:]), axis=0) / np.diff(knots), pair
            )
            for knots, places, pair in surfaces
        )
        ascents.append(Ascent(sign, place, rises, tuple(own)))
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


def held_slopes(problem: Problem, point: np.ndarray) -> np.ndarray:
    """The places among the terms of those that stand at a bound."""
    if not (constraints := problem.constraints):
        return np.empty(0, int)
    is_held = (point.ravel() == constraints.low) ^ (point.ravel() == constraints.high)
    return np.flatnonzero(is_held.reshape(point.shape)[1:].any(axis=1))

"""Effects in words and in a reader's units, the same for the terminal and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lrcore.columns.column import DATETIME, DAY, LONGEST_DURATION, Gap
from lrcore.columns.zones import NO_ZONE
from lrcore.model.effects import ColumnEffect, Effect, ItemEffect, PairEffect
from lrcore.model.model import GLM, Model
from lrcore.model.scales import Scale
from lrcore.settings import CURVES, LINES, PAIRS
from lrcore.terms.axes import PERIODS
from lrcore.terms.numbers import Line
from lrcore.terms.smooth import Smooth

_SHAPES = {
    LINES: "a straight line for each number",
    CURVES: "numbers may bend, and each column acts alone",
    PAIRS: "numbers may bend, and some columns act together",
}
_YEAR = PERIODS["season"][0] * DAY
_MOST_TURNS = 5
_SLIGHT_BEND = 0.08  # of a curve's height
_LONGEST_LEVEL = 28
_MOST_COMPARED = 32  # points on each side of a pair
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class Unit(NamedTuple):
    name: str = "unit"
    size: float = 1.0  # in what the coefficient counts


def _unit(line: Line, model: Model) -> Unit:
    edges = (model.fit.profile or {}).get(line.name, {}).get("edges") or line.fill
    span = np.ptp(edges if line.seen is None else line.seen)
    return Unit("year", _YEAR) if span > 2 * _YEAR else Unit("day", DAY)


def _figure(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 and abs(value) < 1e12 else f"{value:.{digits}g}"


def _signed(value: float) -> str:
    return ("-" if value < 0 else "+") + _figure(abs(value))


def time_label(value: float, low: float, high: float) -> str:
    """As finely as the range from `low` to `high` needs."""
    if (longest := max(abs(low), abs(high))) <= LONGEST_DURATION:
        return f"{_figure(value / DAY)} days" if longest > 2 * DAY else f"{_figure(value * 24 / DAY)} h"
    moment = np.datetime64(int(np.clip(value, -9e18, 9e18)), "ms")
    return str(np.datetime_as_string(moment, "D" if high - low > 5 * DAY else "m")).replace("T", " ")


def label(scale: Scale, place: int) -> str:
    if scale.labels is not None:
        text = scale.labels[place]
        if scale.is_cycle and text[2:3] == "-":
            return f"{int(text[3:])} {_MONTHS[int(text[:2]) - 1]}"
        if scale.is_cycle and text[2:3] == ":" and scale.column.zone != NO_ZONE:
            return f"{text} UTC"
        return text if len(text) <= _LONGEST_LEVEL else text[: _LONGEST_LEVEL - 3] + "..."
    low, high = scale.points[:-1][scale.in_body[:-1]][[0, -1]]
    if scale.column.kind == DATETIME:
        return time_label(scale.points[place], low, high)
    # Values far from 0, such as latitudes, differ only in their later digits.
    offset = max(abs(low), abs(high)) / (high - low) if high > low else 1
    return _figure(scale.points[place] + 0.0, 4 + int(np.log10(max(offset, 1))))


def _turns(points: np.ndarray, values: np.ndarray) -> list[int]:
    """The ends, and the few points between which the curve is nearest to straight."""
    kept = sorted({0, len(points) - 1})
    while len(kept) < _MOST_TURNS:
        errors = np.abs(values - np.interp(points, points[kept], values[kept]))
        if errors.max() <= _SLIGHT_BEND * np.ptp(values):
            break
        # A peak says more than a point on the way to it.
        peaks = [int(peak) for peak in (values.argmax(), values.argmin()) if errors[peak] > errors.max() / 2]
        kept = sorted([*kept, peaks[0] if peaks else int(errors.argmax())])
    return kept


def _sharpest_contrast(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two rows, and the two columns between which the step from one row to the other differs most."""
    rows, columns = (
        np.unique(np.linspace(0, size - 1, _MOST_COMPARED).round().astype(int)) for size in values.shape
    )
    values = values[np.ix_(rows, columns)]
    steps = values[None] - values[:, None]
    contrasts = np.triu(np.nan_to_num(np.fmax.reduce(steps, axis=2) - np.fmin.reduce(steps, axis=2), nan=-1))
    start, end = np.unravel_index(contrasts.argmax(), contrasts.shape)
    order = np.argsort(-steps[start, end])[: np.isfinite(steps[start, end]).sum()]
    return rows[[start, end]], columns[np.concatenate([order[:1], order[1:][-1:]])]


@dataclass(frozen=True)
class Wording:
    model: Model

    @property
    def kind(self) -> str:
        model = self.model
        return f"{(model.family.name if model.kind == GLM else model.kind).capitalize()} regression"

    @property
    def shape(self) -> str:
        fit = self.model.fit
        if formula := (fit.settings or {}).get("formula"):
            return f"Formula: {formula}" + f" (shape: {fit.shape})" * (fit.shape != LINES)
        has_curves = any(isinstance(term, Smooth) for term in self.model.encoding.others)
        if fit.shape == CURVES and not has_curves:
            why = (
                "effects multiply"
                if self.multiplies and self.model.kind != GLM
                else "lines stop short of wild values"
            )
            return f"Shape: curves (only in that {why}: no number has a curve of its own)"
        return f"Shape: {fit.shape} ({_SHAPES[fit.shape]})" if fit.shape in _SHAPES else ""

    @property
    def multiplies(self) -> bool:
        return self.model.family.link == "log"

    @property
    def outcome(self) -> str:
        """What effects change."""
        model = self.model
        if len(model.classes) == 2:
            return f"the log-odds that {model.target} is {model.class_names[1]}"
        if model.exposure:
            return f"{model.target} per unit of {model.exposure}"
        return "a class's score" if model.classes else model.target

    @cached_property
    def time_units(self) -> dict[str, Unit]:
        """By column. Their coefficients count milliseconds, which nobody can read."""
        lines = self.model.encoding.lines
        return {line.name: _unit(line, self.model) for line in lines if line.column.kind == DATETIME}

    def unit(self, term: str | None) -> Unit:
        return self.time_units.get(term or "", Unit())

    def per_unit(self, term: str | None, slope: float | None) -> float | None:
        return None if slope is None else slope * self.unit(term).size

    def with_unit(self, term: str | None) -> str | None:
        return f"{term} (per {self.unit(term).name})" if term in self.time_units else term

    def in_units(self, line: dict[str, Any]) -> dict[str, Any]:
        """A record of simple regression, for a group or in the ranking."""
        attribute, slope = line.get("attribute"), line.get("slope")
        return line | {"attribute": self.with_unit(attribute), "slope": self.per_unit(attribute, slope)}

    def changes(self, margins: np.ndarray) -> list[str]:
        """All to the same decimal place."""
        largest = np.abs(margins).max(initial=0) or 1
        places = int(np.clip(2 - np.floor(np.log10(largest) + 0.4), 0, 300))
        if self.multiplies:
            return [
                f"x{factor:,.{min(max(places - 1, 2), 4)}f}" for factor in np.exp(np.minimum(margins, 700))
            ]
        if not 1e-4 < largest < 1e12:
            return list(map(_signed, margins))
        return [f"{round(margin, places) + 0.0:+,.{places}f}" for margin in margins]

    def size(self, effect: Effect) -> str:
        return f"{np.expm1(min(effect.size, 700)):.1%}" if self.multiplies else _figure(effect.size)

    def _rate(self, slope: float) -> str:
        return f"{_signed(100 * np.expm1(min(slope, 700)))}%" if self.multiplies else _signed(slope)

    def at(self, scale: Scale, places: Sequence[int] | np.ndarray, values: np.ndarray) -> list[str]:
        word = "at" if scale.labels is None else "for"
        wheres = (
            "if missing" if scale.is_missing(place) else f"{word} {label(scale, place)}" for place in places
        )
        return [f"{change} {where}" for change, where in zip(self.changes(values), wheres, strict=True)]

    def _levels(self, effect: ColumnEffect) -> str:
        """The highest and the lowest."""
        scale, each = effect.scale, 1 if effect.scale.is_cycle else 2
        seen = np.flatnonzero(scale.in_body)
        order = seen[np.argsort(-effect.values[seen], kind="stable")]
        shown = order if len(order) <= 2 * each else np.concatenate([order[:each], order[-each:]])
        parts = self.at(scale, shown, effect.values[shown])
        return (" ... " if len(shown) < len(order) else ", ").join(
            filter(None, map(", ".join, (parts[:each], parts[each:])))
        )

    def _number(self, effect: ColumnEffect) -> str:
        scale, unit, rate = effect.scale, self.unit(effect.name), ""
        if effect.slope is None:
            places = _turns(scale.points[:-1], effect.values[:-1])
        else:
            per = "day" if isinstance(scale.column, Gap) else unit.name
            rate = f"{self._rate(effect.slope * unit.size)} per {per}"
            body = np.flatnonzero(scale.in_body).tolist()
            places = [body[0], body[-1]] if len(body) > 1 else []
        places += [scale.rows - 1] * effect.has_missing
        return ": ".join(filter(None, [rate, ", ".join(self.at(scale, places, effect.values[places]))]))

    def _pair(self, effect: PairEffect) -> str:
        (first, second), (rows, columns) = effect.scales, _sharpest_contrast(effect.values)
        start, end = (label(first, place) for place in effect.places[0][rows])
        steps = np.diff(effect.values[np.ix_(rows, columns)], axis=0)[0]
        return f"{end} against {start}: {', but '.join(self.at(second, effect.places[1][columns], steps))}"

    def _items(self, effect: ItemEffect) -> str:
        slopes = self.model.slopes[:, effect.output]
        named = [place for place in effect.coefficients[:3].tolist() if slopes[place]]
        return ", ".join(f"{self._rate(slopes[place])} per {self.term_names[place]}" for place in named)

    @cached_property
    def term_names(self) -> list[str]:
        return self.model.encoding.names()

    def sentence(self, effect: ColumnEffect | ItemEffect | PairEffect) -> str:
        if isinstance(effect, PairEffect):
            return self._pair(effect)
        if isinstance(effect, ItemEffect):
            return self._items(effect)
        return self._number(effect) if effect.scale.labels is None else self._levels(effect)

"""The plots of curves and pairs."""

from typing import Any

import numpy as np

from lrcore.columns.column import DATETIME
from lrcore.model.effects import ColumnEffect, Effects, PairEffect
from lrcore.model.scales import Scale
from lrcore.model.wording import Wording, label
from lrspark.reporting.canvas import BLUE, GREY, ORANGE, plot, printable, time_axis
from lrspark.reporting.markup import Html, figure, note, plots, section, shortened

_MOST_CURVES = 12
_MOST_PAIRS = 4
_MOST_TICKS = 7
_SMALL = 3.6, 2.5
_COLOURS = (BLUE, ORANGE, "#2e8b57", "#8250b5")
_QUANTILES = (0.1, 0.5, 0.9)


def _across(axes: Any, scale: Scale, places: np.ndarray) -> np.ndarray:
    """Labels the horizontal axis, and gives where these points lie along it."""
    if scale.labels is None:
        points = scale.points[places]
        if scale.column.kind == DATETIME:
            time_axis(axes, points[0], points[-1])
        else:
            axes.locator_params(axis="x", nbins=5, integer=bool((points == points.round()).all()))
        return points
    across = places if scale.is_cycle else np.arange(len(places))
    step = 1 if len(places) <= _MOST_TICKS else -(-len(places) // 4)
    longest = 60 // len(across[::step])
    axes.set_xticks(across[::step], [printable(label(scale, place), longest) for place in places[::step]])
    return across


def _up(axes: Any, words: Wording, values: np.ndarray) -> np.ndarray:
    axes.axhline(float(words.multiplies), color=GREY, linewidth=0.8)
    if words.multiplies:
        axes.yaxis.set_major_formatter("×{x:g}")
    return np.exp(values) if words.multiplies else values


def _unit(words: Wording, output: int) -> str:
    model = words.model
    if len(model.classes) > 2:
        return printable(f"Score of {model.class_names[output]}", 30)
    return "Log-odds" if model.classes else printable(model.target, 30)


def _curve(words: Wording, effect: ColumnEffect) -> Html:
    scale, places = effect.scale, np.flatnonzero(effect.scale.in_body)

    def draw(axes: Any) -> None:
        axes.plot(
            _across(axes, scale, places), _up(axes, words, effect.values[places]), color=BLUE, linewidth=2
        )

    ends = [] if scale.is_cycle else [end for end in (0, scale.rows - 2) if end not in places]
    ends += [scale.rows - 1] * effect.has_missing
    caption = (
        f"Not drawn: {', '.join(words.at(scale, ends, effect.values[ends]))}."
        if ends
        else "\N{NO-BREAK SPACE}"
    )
    return figure(
        shortened(effect.name), caption, plot(effect.name, _unit(words, effect.output), draw, _SMALL)
    )


def curves(words: Wording, effects: Effects) -> Html:
    bent = [effect for effect in effects.columns if isinstance(effect, ColumnEffect) and effect.is_curve]
    if not bent:
        return Html()
    text = "Each column's whole effect, against an average row, without its farthest values. Scales differ."
    text += f" The strongest {_MOST_CURVES} are drawn." if len(bent) > _MOST_CURVES else ""
    figures = (_curve(words, effect) for effect in bent[:_MOST_CURVES])
    return section("Curves", note(text), plots(*figures, are_small=True))


def _commonest(scale: Scale, places: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scale.shares[places], kind="stable")[:count]


def _telling(scale: Scale, places: np.ndarray) -> np.ndarray:
    """Among these points, the few that each get a line."""
    if scale.labels is not None and not scale.is_cycle:
        return _commonest(scale, places, len(_COLOURS))
    shares = scale.shares[places].cumsum()
    middling = np.unique(np.searchsorted(shares, np.multiply(_QUANTILES, shares[-1])))
    return middling if len(middling) > 1 else np.unique([0, len(places) - 1])


def _pair(words: Wording, effect: PairEffect) -> Html:
    (first, second), (rows, columns) = effect.scales, effect.places
    is_ordered = first.labels is None or first.is_cycle
    shown = np.arange(len(rows)) if is_ordered else _commonest(first, rows, 5)
    drawn = _telling(second, columns)

    def draw(axes: Any) -> None:
        across, values = _across(axes, first, rows[shown]), _up(axes, words, effect.values[shown])
        lines = [
            axes.plot(across, values[:, column], "-" if is_ordered else "o:", color=colour, linewidth=2)[0]
            for column, colour in zip(drawn, _COLOURS, strict=False)
        ]
        names = [printable(label(second, place)) for place in columns[drawn]]
        axes.legend(lines, names, title=printable(second.name, 30), fontsize=8, alignment="left")

    caption = words.sentence(effect)
    drawing = plot(first.name, _unit(words, effect.output), draw)
    return figure(shortened(effect.name), f"{caption[0].upper()}{caption[1:]}.", drawing)


def pairs(words: Wording, effects: Effects) -> Html:
    if not effects.pairs:
        return Html()
    text = "The effect of both columns together. If each acted alone, the lines would "
    text += "keep their ratio." if words.multiplies else "be parallel."
    text += f" The strongest {_MOST_PAIRS} are drawn." if len(effects.pairs) > _MOST_PAIRS else ""
    return section("Pairs", note(text), plots(*(_pair(words, pair) for pair in effects.pairs[:_MOST_PAIRS])))

"""Plots as inline SVG. Text stays text, so the browser's fonts show every script."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from lrcore.errors import LrsparkError
from lrcore.model.wording import time_label
from lrspark.reporting.markup import Html, shortened

BLUE, ORANGE, GREY = "#1f66b0", "#dd7420", "#8b97a5"
_BELOW = 0.48  # inches
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b6c0cb",
    "axes.labelcolor": "#3b4856",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ecf1",
    "xtick.color": "#566473",
    "ytick.color": "#566473",
    "legend.frameon": False,
}


def plot(
    across: str,
    up: str,
    draw: Callable[[Any], object],
    size: tuple[float, float] = (5, 3.2),
    left: float = 0.75,
) -> Html:
    """`draw` gets the axes; `left` is in inches. The user's matplotlib settings neither apply nor change."""
    try:
        from matplotlib import rc_context, rcParamsDefault
        from matplotlib.figure import Figure
    except ImportError:
        raise LrsparkError("The report needs matplotlib. Install it with `pip install matplotlib`.") from None
    defaults: Any = {name: rcParamsDefault[name] for name in rcParamsDefault if name != "backend"}
    # The salt keeps ids the same from run to run.
    with rc_context(defaults | _STYLE | {"svg.hashsalt": "lrspark"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=size)
        left, bottom = left / size[0], _BELOW / size[1]
        axes = figure.add_axes((left, bottom, 0.97 - left, 0.94 - bottom))
        axes.set(xlabel=printable(across), ylabel=printable(up))
        draw(axes)
        if axes.get_legend_handles_labels()[1] and not axes.get_legend():
            axes.legend()
        drawing = io.StringIO()
        figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = drawing.getvalue()
    # Groups are numbered from 1 in every plot, and a page's ids must be unique.
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    return Html(re.sub(r'<path d="[^"]*"', _compact, svg))


def time_axis(axes: Any, low: float, high: float) -> None:
    ticks = np.linspace(low, high, 7)[1::2]
    axes.set_xticks(ticks, [time_label(tick, low, high) for tick in ticks])


def _compact(path: re.Match[str]) -> str:
    """A tenth of a point is finer than a screen shows."""
    return re.sub(r"(?<=\.\d)\d+| \n", "", path[0])


def printable(text: str, longest: int = 44) -> str:
    return shortened("".join(letter if letter.isprintable() else " " for letter in text), longest)

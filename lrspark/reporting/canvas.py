"""Plots as inline SVG. Text stays text, so the browser's fonts show every script."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any

from lrcore.errors import LrsparkError
from lrspark.reporting.markup import Html, shortened

BLUE, ORANGE, GREY = "#1f66b0", "#dd7420", "#8b97a5"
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


def plot(across: str, up: str, draw: Callable[[Any], object]) -> Html:
    """`draw` is given the axes. The user's own matplotlib settings neither apply nor change."""
    try:
        from matplotlib import rc_context, rcParamsDefault
        from matplotlib.figure import Figure
    except ImportError:
        raise LrsparkError("The report needs matplotlib. Install it with `pip install matplotlib`.") from None
    defaults: Any = {name: rcParamsDefault[name] for name in rcParamsDefault if name != "backend"}
    # The salt keeps ids the same from run to run.
    with rc_context(defaults | _STYLE | {"svg.hashsalt": "lrspark"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(5, 3.2))
        axes = figure.add_axes((0.15, 0.15, 0.82, 0.79))
        axes.set(xlabel=_label(across), ylabel=_label(up))
        draw(axes)
        if axes.get_legend_handles_labels()[1]:
            axes.legend()
        drawing = io.StringIO()
        figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = drawing.getvalue()
    # Groups are numbered from 1 in every plot, and a page's ids must be unique.
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    return Html(re.sub(r'<path d="[^"]*"', _compact, svg))


def _compact(path: re.Match[str]) -> str:
    """A tenth of a point is finer than a screen shows."""
    return re.sub(r"(?<=\.\d)\d+| \n", "", path[0])


def _label(text: str) -> str:
    return shortened("".join(letter if letter.isprintable() else " " for letter in text), 44)

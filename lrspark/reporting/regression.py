"""The sections about a regression: its fit and residuals, the ranking of attributes, and groups."""

import heapq
from collections import Counter
from typing import Any

import numpy as np

from lrcore.columns.column import DATETIME
from lrcore.columns.levels import group_name
from lrcore.model.listing import Listing
from lrcore.model.model import GLM, SIMPLE, Model
from lrcore.model.wording import Wording
from lrcore.score.residuals import Density, line_attribute
from lrspark.reporting.canvas import BLUE, GREY, ORANGE, plot, time_axis
from lrspark.reporting.markup import Html, badge, bar, figure, note, percent, plots, section, table

_MOST_ATTRIBUTES = 20
_MOST_GROUPS = 30
_MOST_SLOPES = 5
_BANDS = 12
_SHADES = ("#b4d0ec", "#86b2de", "#5590cb", "#2a6cb0", "#123f73")


def _shade(axes: Any, density: Density) -> None:
    """A square for each cell. One path for each shade keeps the page small."""
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    sides = np.ldexp(1.0, density.powers)
    corners = np.floor(density.points.T / sides) * sides
    # Whole numbers, such as counts, fall in the corners of their cells.
    corners += np.average(density.points.T - corners, axis=0, weights=density.weights) - sides / 2
    squares = corners[:, None] + sides * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    depth = np.log(density.weights / density.weights.min())
    shades = np.minimum(depth / max(depth.max(), 1) * len(_SHADES), len(_SHADES) - 1).astype(int)
    for shade in np.unique(shades):
        path = Path.make_compound_path_from_polys(squares[shades == shade])
        axes.add_artist(PathPatch(path, facecolor=_SHADES[shade], linewidth=0, snap=False))
    axes.update_datalim(squares.reshape(-1, 2))
    axes.autoscale_view()


def _fit(model: Model, density: Density) -> Html:
    line = line_attribute(model)
    across = predicted = np.linspace(density.points[0].min(), density.points[0].max(), 200)
    if line:
        term, limits = int(np.abs(model.slopes).argmax()), model.encoding.limits
        clipped = np.clip(across, limits[0][term], limits[1][term]) if limits else across
        predicted = model.intercepts[0] + model.slopes[term, 0] * clipped

    def draw(axes: Any) -> None:
        _shade(axes, density)
        axes.plot(
            across, predicted, color=ORANGE, linewidth=2, label="Fitted line" if line else "Exact prediction"
        )
        if line and line[0].kind == DATETIME:
            time_axis(axes, across[0], across[-1])

    drawing = plot(line[0].names()[line[1]] if line else "Predicted", model.target, draw)
    return figure(
        "Fitted line" if line else "Actual against predicted", "Darker cells hold more rows.", drawing
    )


def _residuals(density: Density) -> Html:
    def draw(axes: Any) -> None:
        _shade(axes, density)
        axes.axhline(0, color="#1c2733", linewidth=0.8)
        axes.plot(*density.bands(_BANDS), "o-", color=ORANGE, markersize=4, label="Mean error")

    caption = "A bend in the mean error is a pattern that the model misses."
    return figure("Residuals", caption, plot("Predicted", "Actual less predicted", draw))


def _calibration(model: Model, density: Density) -> Html:
    """Single counts and costs are too noisy to read, but their means are not."""
    predicted, observed = density.bands(_BANDS)

    def draw(axes: Any) -> None:
        ends = 0, max(predicted.max(), observed.max())
        axes.plot(ends, ends, "--", color=GREY, linewidth=1, label="Perfect")
        axes.plot(predicted, observed, "o-", color=BLUE, linewidth=2, markersize=4, label="This model")

    caption = "Means in bands of the prediction. On the diagonal, it can be taken at face value."
    return figure("Calibration", caption, plot("Predicted", f"Mean {model.target}", draw))


def fit(model: Model, targets: Density | None, residuals: Density | None) -> Html:
    if model.classes:
        return Html()
    figures = ([_fit(model, targets)] if targets else []) + ([_residuals(residuals)] if residuals else [])
    if targets and model.kind == GLM:
        figures.insert(0, _calibration(model, targets))
    hint = "Give the report data that holds the target to see the fit and its residuals."
    return section("How well it predicts", plots(*figures) or note(hint))


def ranking(words: Wording) -> Html:
    model, best = words.model, words.model.fit.best_line
    if not best or not (entries := best.ranking):
        return Html()
    rows = (
        [
            words.with_unit(entry["attribute"]),
            badge("chosen", "good") if entry["attribute"] == best.attribute else "",
            bar(entry["r2"]),
            percent(entry["r2"]),
            words.per_unit(entry["attribute"], entry["slope"]),
            entry["missing"],
        ]
        for entry in entries[:_MOST_ATTRIBUTES]
    )
    return section(
        "Attribute ranking",
        note(f"The share of the variation in {model.target} that each column explains alone, in training."),
        table(("Column", "", "", ">R²", ">Slope", ">Missing"), rows, len(entries)),
    )


def groups(words: Wording) -> Html:
    model = words.model
    if not model.groups:
        return Html()
    terms = [] if model.kind == SIMPLE else Listing(model).group_slopes(_MOST_SLOPES)
    own = ("attribute", "slope") if model.kind == SIMPLE else ()
    rows = (
        [
            group_name(group["key"]),
            badge(group["status"], "good" if group["status"] == "ok" else "fair"),
            *(words.in_units(group).get(name) for name in own),
            *(words.per_unit(term, group["coefficients"].get(term)) for term in terms),
            *(group.get(name) for name in ("intercept", "rows", "rmse", "r2")),
        ]
        for group in heapq.nlargest(_MOST_GROUPS, model.groups, key=lambda group: group["rows"])
    )
    statuses = Counter(group["status"] for group in model.groups).most_common()
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses)
    slopes = [">Slope of " + (words.with_unit(term) or "") for term in terms]
    header = ("Group", "Status", *("Attribute", ">Slope")[: len(own)], *slopes)
    return section(
        "Groups",
        note(
            f"Training figures, largest group first: {counts}. A new group is scored by the overall model. "
            "`export --format csv` gives every group's terms."
        ),
        table((*header, ">Intercept", ">Rows", ">RMSE", ">R²"), rows, len(model.groups)),
    )

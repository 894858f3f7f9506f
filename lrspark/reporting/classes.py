"""The sections about a classifier: its curves and its classes."""

from typing import Any

import numpy as np

from lrcore.model import caveats
from lrcore.model.model import Model
from lrspark.reporting.canvas import BLUE, GREY, ORANGE, plot, printable
from lrspark.reporting.markup import Html, bar, figure, note, percent, plots, section, table

MOST_CLASSES = 200
_MOST_DRAWN = 10


def _series(points: list[dict[str, Any]], *names: str) -> list[list[float]]:
    return [[point[name] for point in points if point[names[0]] is not None] for name in names]


def _curve(across: str, up: str, line: list[list[float]], guide: tuple[float, float]) -> Html:
    def draw(axes: Any) -> None:
        axes.plot((0, 1), guide, "--", color=GREY, linewidth=1, label="Guessing")
        axes.plot(*line, color=BLUE, linewidth=2, label="This model")
        axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:.0%}")

    return plot(across, up, draw)


def _calibration(model: Model, bins: list[dict[str, Any]]) -> Html:
    """The axes reach only as far as the bins do, so that a rare outcome fills the plot."""
    line = _series(bins, "predicted", "observed")
    top = min(1.08 * max(map(max, line)), 1.02) or 1

    def draw(axes: Any) -> None:
        axes.plot((0, top), (0, top), "--", color=GREY, linewidth=1, label="Perfect")
        axes.plot(*line, "o-", color=BLUE, linewidth=2, markersize=4, label="This model")
        axes.set(xlim=(-top / 50, top), ylim=(-top / 50, top))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%")

    caption = caveats.uncalibrated(model) or "On the diagonal, the probabilities can be taken at face value."
    across = "Predicted probability" if len(model.classes) == 2 else "Probability of the predicted class"
    return figure("Calibration", caption, plot(across, "Observed rate", draw))


def _bins(metrics: dict[str, Any]) -> Html:
    def rate(share: float) -> str:
        return f"{100 * share:.3g}%"

    rows = (
        [
            f"{rate(own['low'])} to {rate(own['high'])}",
            own["weight"],
            rate(own["predicted"]),
            rate(own["observed"]),
        ]
        for own in metrics["calibration"]
        if own["weight"]
    )
    return table(("Calibration bin", _size(metrics), ">Predicted", ">Observed"), rows)


def _size(metrics: dict[str, Any]) -> str:
    return ">Rows" if metrics["weight"] == metrics["rows"] else ">Weight"


def _confusion(names: list[str], shares: np.ndarray) -> Html:
    def draw(axes: Any) -> None:
        places = np.arange(len(names))
        axes.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1, shading="nearest")
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.55 else "#1c2733"
            axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour, fontsize=8)
        axes.set_xticks(places, [printable(name, 56 // len(names)) for name in names])
        axes.set_yticks(places, [printable(name, 16) for name in names])
        axes.invert_yaxis()
        axes.grid(False)

    return plot("Predicted class", "True class", draw, left=1.6)


def _precision_and_recall(names: list[str], figures: list[dict[str, Any]]) -> Html:
    def draw(axes: Any) -> None:
        places = np.arange(len(names))
        for shift, key, colour in ((-0.2, "precision", BLUE), (0.2, "recall", ORANGE)):
            shares = [own[key] or 0 for own in figures]
            axes.barh(places + shift, shares, 0.38, color=colour, label=key.capitalize())
        axes.set_yticks(places, [printable(name, 16) for name in names])
        axes.set(xlim=(0, 1.03), ylim=(len(names) - 0.5, -0.5 - len(names) / 8))
        axes.xaxis.set_major_formatter("{x:.0%}")
        axes.legend(ncols=2, loc="upper left")
        axes.grid(False, axis="y")

    return plot("Share of rows", "Class", draw, left=1.6)


def _of_several(model: Model, metrics: dict[str, Any]) -> Html:
    confusion, names, figures = np.array(metrics["confusion"]), model.class_names, metrics["per_class"]
    support = confusion.sum(axis=1)
    drawn = np.sort(np.argsort(-support, kind="stable")[:_MOST_DRAWN])
    shares = confusion[np.ix_(drawn, drawn)] / np.where(support > 0, support, 1)[drawn, None]
    shown = [names[place] for place in drawn]
    bins = metrics.get("calibration")  # a file of format 1 has none
    return section(
        "How well it predicts",
        note(f"The {len(drawn)} commonest of {len(names):,} classes are drawn.")
        if len(drawn) < len(names)
        else "",
        plots(
            figure(
                "Confusion", "Where each class's rows go. The diagonal is right.", _confusion(shown, shares)
            ),
            figure(
                "Precision and recall",
                "How often a prediction is right, and how much of the class is found.",
                _precision_and_recall(shown, [figures[name] for name in shown]),
            ),
            _calibration(model, bins) if bins else Html(),
        ),
        _bins(metrics) if bins else "",
    )


def _lift(deciles: list[dict[str, Any]]) -> Html:
    def draw(axes: Any) -> None:
        bars = axes.bar(*_series(deciles, "decile", "lift"), color=BLUE, width=0.7)
        axes.bar_label(bars, fmt="%.1f×", fontsize=8, padding=2)
        axes.axhline(1, linestyle="--", color=GREY, linewidth=1, label="Guessing")
        axes.set(xticks=range(1, len(deciles) + 1), ymargin=0.1)
        axes.grid(False, axis="x")

    return plot("Tenth of the rows, highest scores first", "Times the average rate", draw)


def curves(model: Model, metrics: dict[str, Any]) -> Html:
    if len(model.classes) > 2 and metrics.get("confusion"):
        return _of_several(model, metrics)
    if not metrics.get("roc"):
        return Html()
    positive = model.class_names[1]
    rate = metrics["per_class"][positive]["support"] / metrics["weight"]
    roc = _series(metrics["roc"], "false_positive_rate", "true_positive_rate")
    precision = _series(metrics["precision_recall"], "recall", "precision")
    return section(
        "How well it predicts",
        note(f"A positive is a row where {model.target} is “{positive}”."),
        plots(
            figure(
                "Lift",
                "How much more often positives occur among the highest scores.",
                _lift(metrics["lift"]),
            ),
            _calibration(model, metrics["calibration"]),
            figure(
                "ROC",
                "Positives found against false alarms. Nearer the top left is better.",
                _curve("Negatives flagged", "Positives found", roc, (0, 1)),
            ),
            figure(
                "Precision and recall",
                "How often a flag is right, as more of the positives are found.",
                _curve(
                    "Positives found (recall)",
                    "Flags that are right (precision)",
                    precision,
                    (rate, rate),
                ),
            ),
        ),
        _bins(metrics),
    )


def per_class(model: Model, metrics: dict[str, Any]) -> Html:
    if not metrics.get("per_class"):
        return Html()
    names, rows = list(metrics["per_class"]), []
    by_size = sorted(enumerate(metrics["per_class"].values()), key=lambda pair: -pair[1]["support"])
    for place, own in by_size[:MOST_CLASSES]:
        errors = [0 if other == place else weight for other, weight in enumerate(metrics["confusion"][place])]
        mistaken = names[errors.index(max(errors))] if any(errors) else "–"
        shares = map(percent, (own["precision"], own["recall"], own["f1"]))
        rows.append([names[place], own["support"], *shares, bar(own["f1"]), mistaken])
    rule = (
        f" “{names[1]}” is predicted above a probability of {model.threshold:.1%}." if len(names) == 2 else ""
    )
    size = _size(metrics)
    return section(
        "Results by class",
        note("Precision: how often this prediction is right. Recall: how much of the class is found." + rule),
        table(("Class", size, ">Precision", ">Recall", ">F1", "", "Most often taken for"), rows, len(names)),
    )

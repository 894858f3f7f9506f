"""The sections about a classifier: its curves and its classes."""

from typing import Any

from lrcore.model.model import Model
from lrspark.reporting.canvas import BLUE, GREY, plot
from lrspark.reporting.markup import Html, bar, figure, note, percent, plots, section, table

MOST_CLASSES = 200


def _series(points: list[dict[str, Any]], *names: str) -> list[list[float]]:
    return [[point[name] for point in points if point[names[0]] is not None] for name in names]


def _curve(
    across: str, up: str, line: list[list[float]], guide: tuple[float, float], label: str, marker: str = ""
) -> Html:
    def draw(axes: Any) -> None:
        axes.plot((0, 1), guide, "--", color=GREY, linewidth=1, label=label)
        axes.plot(*line, color=BLUE, linewidth=2, marker=marker, markersize=4, label="This model")
        axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:.0%}")

    return plot(across, up, draw)


def _lift(deciles: list[dict[str, Any]]) -> Html:
    def draw(axes: Any) -> None:
        bars = axes.bar(*_series(deciles, "decile", "lift"), color=BLUE, width=0.7)
        axes.bar_label(bars, fmt="%.1f×", fontsize=8, padding=2)
        axes.axhline(1, linestyle="--", color=GREY, linewidth=1, label="Guessing")
        axes.set(xticks=range(1, len(deciles) + 1), ymargin=0.1)
        axes.grid(False, axis="x")

    return plot("Tenth of the rows, highest scores first", "Times the average rate", draw)


def curves(model: Model, metrics: dict[str, Any]) -> Html:
    if not metrics.get("roc"):
        return Html()
    positive = model.class_names[1]
    rate = metrics["per_class"][positive]["support"] / metrics["weight"]
    roc = _series(metrics["roc"], "false_positive_rate", "true_positive_rate")
    precision = _series(metrics["precision_recall"], "recall", "precision")
    calibration = _series(metrics["calibration"], "predicted", "observed")
    return section(
        "How well it predicts",
        note(f"A positive is a row where {model.target} is “{positive}”."),
        plots(
            figure(
                "Lift",
                "How much more often positives occur among the highest scores.",
                _lift(metrics["lift"]),
            ),
            figure(
                "Calibration",
                "On the diagonal, the probabilities can be taken at face value.",
                _curve("Predicted probability", "Observed rate", calibration, (0, 1), "Perfect", "o"),
            ),
            figure(
                "ROC",
                "Positives found against false alarms. Nearer the top left is better.",
                _curve("Negatives flagged", "Positives found", roc, (0, 1), "Guessing"),
            ),
            figure(
                "Precision and recall",
                "How often a flag is right, as more of the positives are found.",
                _curve(
                    "Positives found (recall)",
                    "Flags that are right (precision)",
                    precision,
                    (rate, rate),
                    "Guessing",
                ),
            ),
        ),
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
    size = ">Rows" if metrics["weight"] == metrics["rows"] else ">Weight"
    return section(
        "Results by class",
        note("Precision: how often this prediction is right. Recall: how much of the class is found." + rule),
        table(("Class", size, ">Precision", ">Recall", ">F1", "", "Most often taken for"), rows, len(names)),
    )

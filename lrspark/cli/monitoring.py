"""Evaluations and comparisons as text for a person."""

from collections.abc import Iterator, Sequence
from typing import Any

from lrcore.columns.names import listed
from lrcore.model import caveats
from lrcore.model.model import Model
from lrcore.score.drift import MAJOR, MODERATE
from lrspark.cli.metrics import METRICS, metric_table, picked, record_table
from lrspark.cli.tables import MOST_ROWS, table

_MOST_SEGMENTS = 50
_WIDEST_CONFUSION = 10  # classes, beyond which its lines would wrap
_WIDEST_HEADS = 70  # letters in all its classes' names
_GAPS = ("missing", "unseen", "outside")
_LOSSES = {"log_loss": "log loss", "squared_error": "squared error", "deviance": "deviance"}


def _title(metrics: dict[str, Any]) -> str:
    weighted = f", weighted by {metrics['weight_column']!r}" if "weight_column" in metrics else ""
    return f"{metrics['rows']:,} rows{weighted}"


def _score_drift(metrics: dict[str, Any]) -> str:
    if metrics["score_drift"] is None:
        return "Drift of the score: unknown"
    bins = metrics["score_distribution"]
    whose = f", in the probability of {bins['class']!r}" if "class" in bins else ""
    return f"Drift of the score: PSI {metrics['score_drift']:.3f} ({bins['shift']}){whose}"


def _moved_dates(model: Model, drift: dict[str, Any]) -> str:
    moved = [name for name, own in drift.items() if name in model.encoding.dates and own["shift"] != "stable"]
    note = f"Dates move on by their nature, so --max-drift counts only the missing values of {listed(moved)}."
    return f"\n  {note}" if moved else ""


def _segment_rates(metrics: dict[str, Any]) -> str:
    """With three or more classes, a segment has a row for each."""
    segments, by = metrics["segments"], ", ".join(metrics["by"])
    if isinstance(metrics["predicted"], dict):
        header = [by, "class", "predicted", "observed"]
        rows = [
            [name, label, rate, own["observed"][label]]
            for name, own in segments.items()
            for label, rate in own["predicted"].items()
        ]
    else:
        header = [by, "rows", "predicted", "observed"]
        rows = [[name, own["rows"], own["predicted"], own["observed"]] for name, own in segments.items()]
    title = f"Predicted against observed {'rate' if 'confusion' in metrics else 'mean'}"
    return table(title, header, rows[:_MOST_SEGMENTS], len(rows))


def _confusion(names: Sequence[str], counts: list[list[float]]) -> str:
    """Names too long to head the columns are numbered instead."""
    title, heads = "Confusion (truth down, prediction across)", list(names)
    if sum(map(len, names)) > _WIDEST_HEADS:
        heads = [f"({number})" for number in range(1, len(names) + 1)]
        names = [f"{head} {name}" for head, name in zip(heads, names, strict=True)]
    return table(title, ["", *heads], ([name, *row] for name, row in zip(names, counts, strict=True)))


def _evaluation_sections(model: Model, metrics: dict[str, Any]) -> Iterator[str]:
    title = _title(metrics)
    yield metric_table(title, metrics) if "baseline" in metrics else title
    if remark := caveats.uncalibrated(model):
        yield remark
    if "confusion" in metrics:
        names = model.class_names
        if len(names) <= _WIDEST_CONFUSION:
            yield _confusion(names, metrics["confusion"])
        classes = [{"class": name} | figures for name, figures in metrics["per_class"].items()]
        yield record_table("Classes", classes[:MOST_ROWS], len(classes))
    for key, title in (
        ("calibration", "Calibration" + " of the predicted class" * (len(model.classes) > 2)),
        ("lift", "Lift, best scores first"),
    ):
        if bands := [band for band in metrics.get(key) or () if band["weight"]]:
            count = {} if "weight_column" in metrics else {"weight": "rows"}
            yield record_table(
                title, [{count.get(name, name): band[name] for name in band} for band in bands]
            )
    if segments := metrics.get("segments"):
        keys = [key for key in ("rows", *METRICS) if key in metrics]
        records = [{"key": name} | picked(segments[name], keys) for name in list(segments)[:_MOST_SEGMENTS]]
        yield record_table("Segments", records, len(segments), ", ".join(metrics["by"]))
        yield _segment_rates(metrics)
    if gaps := list(dict.fromkeys(name for gap in _GAPS for name in metrics[gap])):
        rows = [[name, *(metrics[gap].get(name, 0) for gap in _GAPS)] for name in gaps[:MOST_ROWS]]
        title = "Rows whose value is missing, unseen in training, or outside its range"
        yield table(title, ["column", *_GAPS], rows, len(gaps))
    if drift := metrics["drift"]:
        rows = [
            [name, round(drift[name]["psi"], 3), drift[name]["shift"]] for name in list(drift)[:MOST_ROWS]
        ]
        title = f"Drift since training (a PSI from {MODERATE} is moderate, and from {MAJOR} major)"
        yield table(title, ["column", "PSI", "shift"], rows, len(drift)) + _moved_dates(model, drift)
    yield _score_drift(metrics)


def evaluation_text(model: Model, metrics: dict[str, Any]) -> str:
    return "\n\n".join(_evaluation_sections(model, metrics))


def _verdict(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "These rows give no interval."
    winner = "The new model is better." if high < 0 else "The old model is better." if low > 0 else None
    return f"95% interval: {low:.4g} to {high:.4g}. {winner or 'Neither model is clearly better.'}"


def comparison_text(result: dict[str, Any]) -> str:
    old, new = result["old"], result["new"]
    headings = METRICS | {"predicted": "predicted", "observed": "observed", "score_drift": "score's PSI"}
    rows = [
        [heading, old.get(key), new[key]]
        for key, heading in headings.items()
        if key in new and not isinstance(new[key], dict)
    ]
    change = "too large to measure" if result["difference"] is None else f"{result['difference']:.4g}"
    return (
        table(_title(new), ["", "old", "new"], rows)
        + f"\n\nNew less old, in mean {_LOSSES[result['loss']]}: {change}\n"
        + _verdict(result["low"], result["high"])
    )

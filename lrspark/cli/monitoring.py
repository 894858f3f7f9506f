"""Drift of the score, segments and comparisons as text for a person."""

from collections.abc import Mapping
from typing import Any

from lrspark.cli.tables import table

_MOST_SEGMENTS = 50
_LOSSES = {"log_loss": "log loss", "squared_error": "squared error", "deviance": "deviance"}


def score_drift(metrics: dict[str, Any]) -> str:
    if metrics["score_drift"] is None:
        return "Drift of the score: unknown"
    bins = metrics["score_distribution"]
    whose = f", in the probability of {bins['class']!r}" if "class" in bins else ""
    return f"Drift of the score: PSI {metrics['score_drift']:.3f} ({bins['shift']}){whose}"


def segment_rates(metrics: dict[str, Any]) -> str:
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


def _verdict(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "These rows give no interval."
    winner = "The new model is better." if high < 0 else "The old model is better." if low > 0 else None
    return f"95% interval: {low:.4g} to {high:.4g}. {winner or 'Neither model is clearly better.'}"


def comparison_text(result: dict[str, Any], headings: Mapping[str, str]) -> str:
    old, new = result["old"], result["new"]
    weighted = f", weighted by {new['weight_column']!r}" if "weight_column" in new else ""
    headings = {**headings, "predicted": "predicted", "observed": "observed", "score_drift": "score's PSI"}
    rows = [
        [heading, old.get(key), new[key]]
        for key, heading in headings.items()
        if key in new and not isinstance(new[key], dict)
    ]
    change = "too large to measure" if result["difference"] is None else f"{result['difference']:.4g}"
    return (
        table(f"{new['rows']:,} rows{weighted}", ["", "old", "new"], rows)
        + f"\n\nNew less old, in mean {_LOSSES[result['loss']]}: {change}\n"
        + _verdict(result["low"], result["high"])
    )

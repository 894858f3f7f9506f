"""Metrics under their printed names, for a model's text and an evaluation's alike."""

from collections.abc import Iterable, Mapping
from typing import Any

from lrcore.metrics.baselines import baselines
from lrcore.model import caveats
from lrspark.cli.tables import table

METRICS = {
    "log_loss": "log loss", "auc": "AUC", "gini": "Gini", "ks": "KS",
    "average_precision": "average precision", "accuracy": "accuracy",
    "deviance": "mean deviance", "deviance_explained": "deviance explained",
    "brier": "Brier score", "rmse": "RMSE", "mae": "MAE", "r2": "R2",
}  # fmt: skip
_HEADINGS = METRICS | {"sgd_loss": "after SGD", "f1": "F1", "gcv": "expected MSE"}


def record_table(title: str, records: list[dict[str, Any]], total: int = 0, first: str | None = None) -> str:
    """`first` heads the first column, as it is."""
    header = [_HEADINGS.get(key, key.replace("_", " ")) for key in records[0]]
    rows = [list(record.values()) for record in records]
    return table(title, header if first is None else [first, *header[1:]], rows, total)


def picked(record: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: record.get(key) for key in keys}


def metric_table(title: str, metrics: dict[str, Any]) -> str:
    columns = {"model": metrics, "no model": baselines(metrics)}
    if means := caveats.by_group_means(metrics):
        columns["groups' means"] = means
    rows = [
        [name, *(own.get(key) for own in columns.values())] for key, name in METRICS.items() if key in metrics
    ]
    return "\n  ".join(filter(None, [table(title, ["", *columns], rows), caveats.worse_than_none(metrics)]))

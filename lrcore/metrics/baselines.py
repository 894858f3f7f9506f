"""What each metric would be with no model."""

from typing import Any


def baselines(metrics: dict[str, Any]) -> dict[str, float]:
    known = {"auc": 0.5, "gini": 0.0, "ks": 0.0, "r2": 0.0} | metrics.get("baseline", {})
    if metrics.get("lift"):
        known["average_precision"] = list(metrics["per_class"].values())[1]["support"] / metrics["weight"]
    return known

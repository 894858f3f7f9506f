"""What a reader must be told beside a model's figures, the same in the terminal and the report."""

from typing import Any

from lrcore.columns.names import listed
from lrcore.model.model import Model

_ROUNDING = 1e-9
_LOSSES = {"log_loss": "log loss", "deviance": "deviance", "rmse": "RMSE"}
_DEALT = {
    "hash": "by a hash of each row's values",
    "combination": "by a hash of each row's features",
    "case": "at random, for each case that a row counts",
    "stratified": "at random",
    "group": "as whole groups of {holdout_group}",
    "time": "as the latest by {holdout_time}",
}


def dealing(model: Model) -> str:
    """How rows came to be held out."""
    assert model.fit.selection
    method, given = model.fit.selection.validation["method"], model.fit.settings or {}
    text = _DEALT.get(method, method).format(
        **{name: given.get(name, "a column") for name in ("holdout_group", "holdout_time")}
    )
    return text + " within each class" * (method == "stratified" and bool(model.classes))


def holding_out(model: Model) -> str:
    fit = model.fit
    if not fit.selection:
        return "No rows were held out. The model was fitted once, on all of them." if fit.rows else ""
    plan, rows = fit.selection.validation, fit.selection.held_out["rows"]
    if plan["method"] == "data":
        return f"Candidates were judged on {rows:,} rows of separate validation data, never trained on."
    if plan["folds"] > 1:
        text = f"Rows were dealt into {plan['folds']} folds {dealing(model)}. Each fold was held out in turn."
    else:
        text = f"{rows:,} rows were held out {dealing(model)}."
    if not (fit.settings or {}).get("polish", True):
        return f"{text} The final model was not refitted (--no-polish): it is what SGD reached without them."
    return (
        f"{text} The final model was then refitted on all rows, the held-out ones included, "
        "so held-out figures describe the fit before that."
    )


def has_class_weights(model: Model) -> bool:
    return bool((model.fit.settings or {}).get("class_weight"))


def uncalibrated(model: Model) -> str:
    if not has_class_weights(model):
        return ""
    return (
        "It was trained with class weights, so its probabilities are not calibrated: "
        "they overstate the rarer classes."
    )


def separation(model: Model) -> str:
    if not model.fit.separated:
        return ""
    return f"Separated terms have arbitrary coefficients, and are not ranked: {listed(model.fit.separated)}."


def worse_than_none(metrics: dict[str, Any]) -> str:
    """By the loss that the model minimises. Groups' models must also beat the groups' means."""
    for rival, name in (("baseline", "no model"), ("group_means", "no model but each group's mean")):
        others = metrics.get(rival) or {}
        key = next((key for key in _LOSSES if metrics.get(key) is not None and key in others), None)
        if key and others[key] and metrics[key] > others[key] * (1 + _ROUNDING):
            figures = f"its {_LOSSES[key]} is {metrics[key]:.5g}, against {others[key]:.5g}"
            return f"On these rows it does worse than {name}: {figures}."
    return ""


def within_groups(metrics: dict[str, Any]) -> float | None:
    """The share of the squared error of the groups' means that the model removes."""
    rival = metrics.get("group_means", {}).get("rmse")
    return 1 - (metrics["rmse"] / rival) ** 2 if rival else None

"""What a reader must be told beside a model's figures, the same in the terminal and the report."""

from typing import Any

from lrcore.columns.derived import Product
from lrcore.columns.names import listed
from lrcore.metrics.baselines import baselines
from lrcore.model.fit import CLUSTERED
from lrcore.model.model import Model

_ROUNDING = 1e-9
_LOSSES = {"log_loss": "log loss", "deviance": "mean deviance", "rmse": "RMSE"}
_DEALT = {
    "hash": "by a hash of each row's values",
    "combination": "by a hash of each row's features",
    "case": "at random, for each case that a row counts",
    "random": "at random",
    "stratified": "at random within each class",
    "group": "as whole groups of {holdout_group}",
    "time": "as the latest by {holdout_time}",
}


def dealing(model: Model) -> str:
    """How rows came to be held out."""
    assert model.fit.selection
    method, given = model.fit.selection.validation["method"], model.fit.settings or {}
    return _DEALT.get(method, method).format(
        **{name: given.get(name, "a column") for name in ("holdout_group", "holdout_time")}
    )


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
        "The model was trained with class weights, so its probabilities are not calibrated: "
        "they overstate the rarer classes."
    )


def separation(model: Model) -> str:
    if not model.fit.separated:
        return ""
    return f"Separated terms have arbitrary coefficients, and are not ranked: {listed(model.fit.separated)}."


def interactions(model: Model) -> str:
    encoding = model.encoding
    if not (encoding.interactions or any(isinstance(column, Product) for column in encoding.line_columns)):
        return ""
    return "An interaction (a:b) adds to its columns' own effects, so read them together."


def worse_than_none(metrics: dict[str, Any]) -> str:
    """By the loss that the model minimises. Groups' models must also beat the groups' means."""
    for rival, name in (("baseline", "no model"), ("group_means", "no model but each group's mean")):
        others = metrics.get(rival) or {}
        key = next((key for key in _LOSSES if metrics.get(key) is not None and key in others), None)
        if key and others[key] and metrics[key] > others[key] * (1 + _ROUNDING):
            figures = f"its {_LOSSES[key]} is {metrics[key]:.5g}, against {others[key]:.5g}"
            return f"On these rows it does worse than {name}: {figures}."
    return ""


def by_group_means(metrics: dict[str, Any]) -> dict[str, float]:
    """The metrics of predicting each row by its group's mean, where they are known."""
    if "group_means" not in metrics:
        return {}
    rmse, baseline = metrics["group_means"]["rmse"], baselines(metrics)
    if not baseline["rmse"]:
        return {"rmse": rmse}
    return {"rmse": rmse, "r2": 1 - (rmse / baseline["rmse"]) ** 2 * (1 - baseline["r2"])}


def inference_summary(model: Model) -> str:
    """Which standard errors these are, and the figures of the fit as a whole."""
    fit, facts = model.fit, []
    if fit.analysis:
        facts += [("adjusted R2", fit.analysis["adjusted_r2"]), ("F", fit.analysis["f"])]
        facts += [("residual degrees of freedom", fit.analysis["df"])]
    facts += [("AIC", fit.aic), ("deviance", fit.deviance), ("dispersion", fit.dispersion)]
    figures = "; ".join(f"{name} {_figure(value)}" for name, value in facts if value is not None)
    errors = ""
    if fit.inference and fit.standard_errors == CLUSTERED:
        column = (fit.settings or {}).get("cluster")
        errors = f"Standard errors are clustered by {column} ({fit.clusters:,} clusters)."
    elif fit.inference and fit.standard_errors:
        errors = f"Standard errors are {fit.standard_errors}."
    return " ".join(filter(None, [errors, figures and f"{figures[0].upper()}{figures[1:]}."]))


def _figure(value: float) -> str:
    """Fits are compared by the difference of their AICs, so large figures keep their units."""
    return f"{value:,.1f}".removesuffix(".0") if 1e3 <= abs(value) < 1e12 else f"{value:.5g}"


def directions(model: Model) -> str:
    given = model.fit.settings or {}
    return " ".join(
        f"The prediction never {verb} with a rise in {listed(given[name])}."
        for name, verb in (("increasing", "falls"), ("decreasing", "rises"))
        if given.get(name)
    )

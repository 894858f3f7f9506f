"""The head of the page: what the model does and how well, in plain words, beside the baseline."""

from typing import Any

import numpy as np

from lrcore.metrics.baselines import baselines
from lrcore.model.model import SIMPLE, Model
from lrspark.reporting.effects import strongest
from lrspark.reporting.markup import Html, note, number, percent, shortened, tag, tile

_NAMED = 3
_WORTH_NAMING = 0.1  # of the strongest term's effect


def title(model: Model) -> str:
    return f"Predicting {shortened(model.target)}"


def _in_words(names: list[str]) -> str:
    *first, last = (shortened(name, 60) for name in names)
    return f"{', '.join(first)} and {last}" if first else last


def _purpose(model: Model) -> str:
    count = len(model.encoding.columns)
    columns = f"{count:,} column{'' if count == 1 else 's'}"
    if len(model.classes) == 2:
        return f"The model gives the chance that {model.target} is “{model.class_names[1]}”, from {columns}."
    if model.classes:
        return f"The model chooses among {len(model.classes):,} classes of {model.target}, from {columns}."
    if model.by:
        groups = f"{len(model.groups):,} groups by {_in_words(list(model.by))}"
        return f"The model estimates {model.target} separately in each of {groups}."
    if model.kind != SIMPLE:
        return f"The model estimates {model.target} from {columns}."
    attribute, slope = model.details["attribute"], model.details["slope"]
    if attribute is None:
        return f"No column helps to predict {model.target}, so the model gives its average."
    unit = "millisecond" if model.encoding.terms[0].inputs[0].kind == "datetime" else "unit"
    change = f"{number(abs(slope))} {'higher' if slope > 0 else 'lower'}"
    return (
        f"The best single predictor is {attribute}: for each {unit} more of it, {model.target} is {change}."
    )


def _quality(model: Model, metrics: dict[str, Any]) -> str:
    baseline = metrics.get("baseline", {})
    if metrics.get("roc"):
        top = metrics["lift"][0]
        return (
            f"The tenth of rows that it scores highest holds {top['captured']:.0%} of all "
            f"“{model.class_names[1]}” cases, {top['lift']:.1f} times as many as a random tenth."
        )
    if metrics.get("accuracy") is not None:
        return (
            f"It is right for {percent(metrics['accuracy'])} of rows, against "
            f"{percent(baseline['accuracy'])} for always choosing the commonest class."
        )
    if metrics.get("r2") is None:
        return ""
    if metrics["r2"] <= 0:
        return f"It does no better than the average of {model.target}."
    share, error = percent(metrics["r2"]), number(metrics["rmse"])
    return f"It explains {share} of the variation, with a typical error of {error}."


def _drivers(model: Model) -> str:
    if model.kind == SIMPLE or not len(model.spreads):
        return ""
    encoding, impacts = model.encoding, model.impacts()
    least = _WORTH_NAMING * impacts.max()
    terms = [term for term, output in strongest(model, 50) if impacts[term, output] >= least]
    names = list(dict.fromkeys(name for term in terms for name in encoding.columns_of(np.array([term]))))
    return (
        f"It relies most on {_in_words(names[:_NAMED])}." if names and len(encoding.columns) > _NAMED else ""
    )


def _shifts(result: dict[str, Any]) -> str:
    if not result.get("drift"):
        return ""
    moved = [name for name, own in result["drift"].items() if own["shift"] != "stable"]
    if not moved:
        return "No column has shifted since training."
    others = [f"{len(moved) - _NAMED:,} more"] if len(moved) > _NAMED else []
    return f"Since training, the data has shifted in {_in_words(moved[:_NAMED] + others)}."


def _tiles(metrics: dict[str, Any]) -> list[Html]:
    baseline = baselines(metrics)
    shown = (
        ("auc", "AUC", "{:.3f}".format, "Higher"),
        ("accuracy", "Accuracy", percent, "Higher"),
        ("average_precision", "Average precision", "{:.3f}".format, "Higher"),
        ("log_loss", "Log loss", "{:.3f}".format, "Lower"),
        ("r2", "Variation explained (R²)", percent, "Higher"),
        ("rmse", "Typical error (RMSE)", number, "Lower"),
        ("mae", "Mean absolute error", number, "Lower"),
    )
    tiles = []
    for key, label, show, better in shown:
        if metrics.get(key) is not None:
            beside = "" if baseline.get(key) is None else f"Baseline {show(baseline[key])}"
            tiles.append(tile(label, show(metrics[key]), beside, f"{better} is better"))
    return tiles


def header(model: Model, metrics: dict[str, Any], basis: str, result: dict[str, Any]) -> Html:
    details, tiles = model.details, _tiles(metrics)
    kind = f"{model.kind.title()} regression"
    kind += f", trained on {details['rows']:,} rows" if details.get("rows") else ""
    kind += f", imported from {details['imported_from']}" if "imported_from" in details else ""
    sentences = _purpose(model), _quality(model, metrics), _drivers(model), _shifts(result)
    guess = "each class's overall share" if model.classes else "the average"
    return tag(
        "header",
        tag("div", kind, kind="kind"),
        tag("h1", title(model)),
        tag("p", " ".join(filter(None, sentences)), kind="lead"),
        tag("div", *tiles, kind="tiles") if tiles else "",
        note(f"{basis} The baseline always predicts {guess}." if tiles else basis),
    )

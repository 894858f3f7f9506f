"""The head of the page: what the model does and how well, in plain words, beside the baseline."""

from typing import Any

from lrcore.metrics.baselines import baselines
from lrcore.model import caveats
from lrcore.model.effects import Effects
from lrcore.model.model import Model
from lrcore.model.wording import Wording
from lrspark.reporting.markup import Html, note, number, percent, shortened, tag, tile

_NAMED = 3
_WORTH_NAMING = 0.1  # of the strongest column's effect


def title(model: Model) -> str:
    return f"Predicting {shortened(model.target)}"


def _in_words(names: list[str]) -> str:
    *first, last = (shortened(name, 60) for name in names)
    return f"{', '.join(first)} and {last}" if first else last


def _purpose(words: Wording) -> str:
    model, count = words.model, len(words.model.encoding.columns)
    columns = f"{count:,} column{'' if count == 1 else 's'}"
    if len(model.classes) == 2:
        return f"The model gives the chance that {model.target} is “{model.class_names[1]}”, from {columns}."
    if model.classes:
        return f"The model chooses among {len(model.classes):,} classes of {model.target}, from {columns}."
    if model.by:
        groups = f"{len(model.groups):,} groups by {_in_words(list(model.by))}"
        return f"The model estimates {model.target} separately in each of {groups}."
    if not (line := model.fit.best_line):
        multiply = ", whose effects multiply" if words.multiplies else ""
        return f"The model estimates {words.outcome} from {columns}{multiply}."
    attribute, unit = line.attribute, words.unit(line.attribute)
    if attribute is None:
        return f"No column helps to predict {model.target}, so the model gives its average."
    change = f"{number(abs(line.slope) * unit.size)} {'higher' if line.slope > 0 else 'lower'}"
    step = f"{unit.name} later" if attribute in words.time_units else "unit more of it"
    return f"The best single predictor is {attribute}: for each {step}, {model.target} is {change}."


def _quality(model: Model, metrics: dict[str, Any]) -> str:
    baseline = metrics.get("baseline", {})
    if worse := caveats.worse_than_none(metrics):
        return worse
    if metrics.get("deviance_explained") is not None:
        return f"It explains {percent(max(metrics['deviance_explained'], 0))} of the deviance."
    if rival := caveats.by_group_means(metrics).get("rmse"):
        share = percent(max(1 - (metrics["rmse"] / rival) ** 2, 0))
        return (
            f"It explains {share} of the variation that the groups' means leave. Its typical error is "
            f"{number(metrics['rmse'])}, against {number(rival)} for those means."
        )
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
    between = ", that between groups included" * bool(model.by)
    return f"It explains {share} of the variation{between}, with a typical error of {error}."


def _drivers(model: Model, effects: Effects) -> str:
    if len(effects.columns) <= _NAMED or not len(model.spreads) or model.by:
        return ""
    least = _WORTH_NAMING * effects.columns[0].size
    names = [effect.name for effect in effects.columns[:_NAMED] if effect.size >= least]
    return f"It relies most on {_in_words(names)}."


def _shifts(model: Model, result: dict[str, Any]) -> str:
    """Dates move on by their nature, so they are named only if nothing else has moved."""
    if not result.get("drift"):
        return ""
    moved = [name for name, own in result["drift"].items() if own["shift"] != "stable"]
    shift = (result.get("score_distribution") or {}).get("shift", "stable")
    score = "" if shift == "stable" else f" The scores show a {shift} shift."
    if not moved:
        return f"No column has shifted since training.{score}"
    shifted = [name for name in moved if name not in model.encoding.dates]
    names = shifted or moved
    named = _in_words(names[:_NAMED] + [f"{len(names) - _NAMED:,} more"] * (len(names) > _NAMED))
    if shifted:
        return f"Since training, the data has shifted in {named}.{score}"
    return f"Apart from dates ({named}), no column has shifted since training.{score}"


def _tiles(metrics: dict[str, Any]) -> list[Html]:
    baseline = baselines(metrics) | caveats.by_group_means(metrics)
    shown = (
        ("auc", "AUC", "{:.3f}".format, "Higher"),
        ("gini", "Gini", "{:.3f}".format, "Higher"),
        ("ks", "KS", "{:.3f}".format, "Higher"),
        ("accuracy", "Accuracy", percent, "Higher"),
        ("average_precision", "Average precision", "{:.3f}".format, "Higher"),
        ("log_loss", "Log loss", "{:.4f}".format, "Lower"),
        ("deviance", "Mean deviance", number, "Lower"),
        ("deviance_explained", "Deviance explained", percent, "Higher"),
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


def _guess(model: Model, metrics: dict[str, Any]) -> str:
    if "group_means" in metrics:
        return "predicts each group's mean in training" + ", with the offset" * bool(model.offset)
    if model.offset_columns:
        return f"knows only {_in_words(model.offset_columns)}"
    return "always predicts " + ("each class's overall share" if model.classes else "the average")


def header(
    words: Wording, effects: Effects, metrics: dict[str, Any], basis: str, result: dict[str, Any]
) -> Html:
    model, fit, tiles = words.model, words.model.fit, _tiles(metrics)
    kind = words.kind + "".join(f", {name} {value:g}" for name, value in model.family.parameters.items())
    kind += f", trained on {fit.rows:,} rows" if fit.rows else ""
    kind += f", imported from {fit.imported_from}" if fit.imported_from else ""
    kind += f". {shortened(words.shape, 300)}" if words.shape else ""
    sentences = _purpose(words), _quality(model, metrics), _drivers(model, effects), _shifts(model, result)
    warnings = caveats.uncalibrated(model), caveats.separation(model)
    return tag(
        "header",
        tag("div", kind, kind="kind"),
        tag("h1", title(model)),
        tag("p", " ".join(filter(None, sentences)), kind="lead"),
        *(tag("p", text, kind="warning") for text in warnings if text),
        tag("div", *tiles, kind="tiles") if tiles else "",
        note(f"{basis} The baseline {_guess(model, metrics)}." if tiles else basis),
    )

"""Models and metrics as text for a person."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from lrcore.columns.names import listed
from lrcore.model.model import LOGISTIC, SIMPLE, Model
from lrspark.cli.tables import shown, table

_TOP = 15
_FORMULA_TERMS = 6
_METRICS = {
    "log_loss": "log loss", "auc": "AUC", "average_precision": "average precision", "accuracy": "accuracy",
    "brier": "Brier score", "rmse": "RMSE", "mae": "MAE", "r2": "R2",
}  # fmt: skip


def _leading_terms(model: Model) -> list[tuple[str, int, float]]:
    """Name, output and coefficient of the terms that move the margin most."""
    terms, impacts = model.encoding.terms(), model.impacts()
    order = np.argsort(-impacts, axis=None, kind="stable")[:_TOP]
    places = zip(*np.unravel_index(order, impacts.shape), strict=True)
    return [
        (terms[term], int(output), float(model.slopes[term, output]))
        for term, output in places
        if model.slopes[term, output]
    ]


def _formula(model: Model) -> str:
    leading = _leading_terms(model)[:_FORMULA_TERMS]
    parts = [f"{'-' if slope < 0 else '+'} {abs(slope):.6g} * {term}" for term, _, slope in leading]
    if others := int(np.count_nonzero(model.slopes)) - len(leading):
        parts.append(f"+ {others:,} more terms")
    left = f"log-odds({model.target} = {model.class_names[1]})" if model.classes else model.target
    return " ".join(
        [f"{left} = {model.intercepts[0]:.6g}", *parts, *([f"+ {model.offset}"] if model.offset else [])]
    )


def _columns(model: Model) -> str:
    by_kind = defaultdict(list)
    for feature in model.encoding.features:
        by_kind[feature.kind].append(feature.name)
    lines = [f"  {kind}: {listed(names, 12)}" for kind, names in by_kind.items()]
    if references := model.encoding.references:
        lines.append(f"  reference levels: {listed(f'{name}={level}' for name, level in references.items())}")
    return "\n".join(["Columns", *lines])


def _terms(model: Model) -> str:
    inference, is_multiclass = model.details.get("inference"), len(model.intercepts) > 1
    tests = (
        ["se", "statistic", "p", "low", "high", *(["odds_ratio"] if model.classes else [])]
        if inference
        else []
    )
    leading, rows = _leading_terms(model), []
    for term, output, slope in leading if is_multiclass else [("(intercept)", 0, model.intercept), *leading]:
        label = [model.class_names[output]] if is_multiclass else []
        own = ((inference.get(label[0], {}) if label else inference) if inference else {}).get(term, {})
        rows.append([*label, term, slope, *map(own.get, tests)])
    header = [
        *(["class"] if is_multiclass else []),
        "term",
        "coefficient",
        *(test.replace("_", " ") for test in tests),
    ]
    text = table(
        "Terms, by their effect", header, rows, int(np.count_nonzero(model.slopes)) + (not is_multiclass)
    )
    reason = model.details.get("no_inference")
    return text + (f"\n  No standard errors: {reason}." if reason else "")


def _ranking(ranking: list[dict[str, Any]]) -> str:
    keys = ["attribute", "r2", "squared_error", "slope", "intercept", "missing"]
    rows = [[entry[key] for key in keys] for entry in ranking[:_TOP]]
    return table(
        "Ranking", ["attribute", "R2", "squared error", "slope", "intercept", "missing"], rows, len(ranking)
    )


def _leaderboard(details: dict[str, Any]) -> str:
    board, validation = details["leaderboard"], details["validation"]
    keys = ["l2", "l1", "learning_rate", "resample", "sgd_loss", "polished_loss", "auc"]
    keys = [key for key in keys if key == "l2" or any(entry.get(key) for entry in board)]
    notes = [" ".join(note for note in ("kept", "interpolated") if entry.get(note)) for entry in board]
    rows = [[*map(entry.get, keys), note] for entry, note in zip(board, notes, strict=True)]
    method = f"{validation['folds']} folds" if validation["folds"] > 1 else "hold-out"
    method = "validation data" if validation["method"] == "data" else f"{validation['method']} {method}"
    return table(f"Leaderboard ({method})", [*(key.replace("_", " ") for key in keys), ""], rows)


def _metrics(title: str, metrics: dict[str, Any]) -> str:
    baseline = {"auc": 0.5, "r2": 0.0} | metrics.get("baseline", {})
    rows = [[name, metrics[key], baseline.get(key)] for key, name in _METRICS.items() if key in metrics]
    return table(title, ["", "model", "no model"], rows)


def _groups(model: Model) -> str:
    keys = ["rows", *(["attribute", "slope"] if model.kind == SIMPLE else []), "intercept", "r2", "status"]
    rows = [[", ".join(group["key"]), *map(group.get, keys)] for group in model.groups[:_TOP]]
    statuses = ", ".join(
        f"{count:,} {status}" for status, count in Counter(group["status"] for group in model.groups).items()
    )
    return table(f"Groups ({statuses})", [", ".join(model.by), *keys], rows, len(model.groups))


def _model_sections(model: Model, with_notices: bool) -> Iterator[str]:
    details = model.details
    heading = f"{model.kind.capitalize()} regression of {model.target!r}"
    heading += f" on {details['rows']:,} rows" if details.get("rows") else ""
    if "passes" in details:
        state = "converged" if details["converged"] else "not at an optimum"
        heading += f"\nl2 {shown(details['l2'])}, l1 {shown(details['l1'])}; {state} after {details['passes']} passes"
    if model.kind == LOGISTIC and model.threshold != 0.5:
        heading += f"; threshold {shown(model.threshold)}"
    yield heading
    if len(model.intercepts) == 1:
        yield ("All groups together, and any unseen group:\n" if model.by else "") + _formula(model)
    if model.kind != SIMPLE and model.encoding.features:
        yield _columns(model)
    yield _terms(model)
    if details.get("ranking"):
        yield _ranking(details["ranking"])
    if model.groups:
        yield _groups(model)
    if "leaderboard" in details:
        yield _leaderboard(details)
    if "held_out" in details:
        yield _metrics(f"On {details['held_out']['rows']:,} held-out rows", details["held_out"])
    if "training" in details:
        yield _metrics("On the training rows", details["training"])
    if with_notices and details.get("notices"):
        yield "\n".join(["Notices", *(f"  {notice}" for notice in details["notices"])])


def model_text(model: Model, with_notices: bool) -> str:
    return "\n\n".join(_model_sections(model, with_notices)) + "\n" * (not with_notices)


def _records(title: str, records: list[dict[str, Any]], total: int = 0) -> str:
    return table(
        title,
        [key.replace("_", " ") for key in records[0]],
        [list(record.values()) for record in records],
        total,
    )


def _evaluation_sections(model: Model, metrics: dict[str, Any]) -> Iterator[str]:
    weighted = f", weighted by {metrics['weight_column']!r}" if "weight_column" in metrics else ""
    title = f"{metrics['rows']:,} rows{weighted}"
    yield _metrics(title, metrics) if "baseline" in metrics else title
    if "confusion" in metrics:
        names = model.class_names
        if len(names) <= 10:
            rows = [[name, *row] for name, row in zip(names, metrics["confusion"], strict=True)]
            yield table("Confusion (truth down, prediction across)", ["", *names], rows)
        classes = [{"class": name} | figures for name, figures in metrics["per_class"].items()]
        yield _records("Classes", classes[:_TOP], len(classes))
    for key in ("calibration", "lift"):
        if metrics.get(key):
            yield _records(key.capitalize(), metrics[key])
    if segments := metrics.get("segments"):
        records = [
            {", ".join(metrics["by"]): name}
            | {key: figures[key] for key in ("rows", *_METRICS) if key in figures}
            for name, figures in list(segments.items())[:50]
        ]
        yield _records("Segments", records, len(segments))
    if drift := metrics["drift"]:
        rows = [
            [
                name,
                entry["psi"],
                entry["shift"],
                metrics["missing"].get(name, 0),
                metrics["unseen"].get(name, 0),
            ]
            for name, entry in list(drift.items())[:_TOP]
        ]
        yield table("Drift since training", ["column", "PSI", "shift", "missing", "unseen"], rows, len(drift))


def evaluation_text(model: Model, metrics: dict[str, Any]) -> str:
    return "\n\n".join(_evaluation_sections(model, metrics))

"""Models and metrics as text for a person."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lrcore.columns.column import DATETIME
from lrcore.columns.levels import group_name
from lrcore.columns.names import listed
from lrcore.metrics.baselines import baselines
from lrcore.model.model import SIMPLE, Model
from lrcore.score.drift import MAJOR, MODERATE
from lrspark.cli.tables import shown, table

_TOP = 15
_FORMULA_TERMS = 6
_METRICS = {
    "log_loss": "log loss", "auc": "AUC", "average_precision": "average precision", "accuracy": "accuracy",
    "brier": "Brier score", "rmse": "RMSE", "mae": "MAE", "r2": "R2",
}  # fmt: skip
_HEADINGS = _METRICS | {
    "sgd_loss": "loss after SGD", "polished_loss": "loss after polish", "f1": "F1", "gcv": "expected MSE",
}  # fmt: skip


def _records(title: str, records: list[dict[str, Any]], total: int = 0, first: str | None = None) -> str:
    """`first` heads the first column, as it is."""
    header = [_HEADINGS.get(key, key.replace("_", " ")) for key in records[0]]
    rows = [list(record.values()) for record in records]
    return table(title, header if first is None else [first, *header[1:]], rows, total)


def _picked(record: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: record.get(key) for key in keys}


def _leading_terms(model: Model) -> list[tuple[str, int, float]]:
    """Name, output and coefficient of the terms that move the margin most."""
    terms, impacts = model.encoding.names(), model.impacts()
    order = np.argsort(-impacts, axis=None, kind="stable")[:_TOP]
    places = zip(*np.unravel_index(order, impacts.shape), strict=True)
    leading = [(terms[term], int(output), float(model.slopes[term, output])) for term, output in places]
    return [entry for entry in leading if entry[2]]


def _formula(model: Model) -> str:
    leading = _leading_terms(model)[:_FORMULA_TERMS]
    parts = [f"{'-' if slope < 0 else '+'} {abs(slope):.6g} * {term}" for term, _, slope in leading]
    if others := int(np.count_nonzero(model.slopes)) - len(leading):
        parts.append(f"+ {others:,} more term{'s' * (others > 1)}")
    offset = f" + {model.offset}" if model.offset else ""
    left = f"log-odds({model.target} = {model.class_names[1]})" if model.classes else model.target
    lines = [" ".join([f"{left} = {model.intercepts[0]:.6g}", *parts]) + offset]
    if model.kind == SIMPLE and leading:
        lines.append(f"Where {leading[0][0]} is missing: {left} = {model.if_missing:.6g}{offset}")
    if model.by:
        lines.insert(0, "All groups together, and any unseen group:")
    return "\n".join(map(shown, lines))


def _columns(model: Model) -> str:
    by_kind = defaultdict(list)
    for name, column in model.encoding.columns.items():
        by_kind[column.kind].append(name)
    lines = [f"  {kind}: {listed(names, 12)}" for kind, names in by_kind.items()]
    if references := model.encoding.references:
        lines.append(f"  reference levels: {listed(f'{name}={level}' for name, level in references.items())}")
    return "\n".join(["Columns", *lines])


def _terms(model: Model) -> str:
    details, inference = model.details, model.details.get("inference", {})
    tests = ["se", "statistic", "p", "low", "high", *(["odds_ratio"] if model.classes else [])]
    is_multiclass, records = len(model.intercepts) > 1, []
    intercept = [] if is_multiclass else [("(intercept)", 0, model.intercept)]
    for term, output, slope in intercept + _leading_terms(model):
        label = {"class": model.class_names[output]} if is_multiclass else {}
        own = model.test_of(term, output)
        records.append(
            label | {"term": term, "coefficient": slope} | _picked(own, tests if inference else ())
        )
    if not records:
        return "No term has any effect."
    title = "Terms" if model.kind == SIMPLE else "Terms, largest effect first"
    title += " (low to high is a 95% interval)" if inference else ""
    lines = [_records(title, records, int(np.count_nonzero(model.slopes)) + len(intercept))]
    if analysis := details.get("analysis"):
        df, adjusted, f = (shown(analysis[key]) for key in ("df", "adjusted_r2", "f"))
        lines.append(f"  Adjusted R2 {adjusted}; F {f}; {df} residual degrees of freedom.")
    if reason := details.get("no_inference"):
        lines.append(f"  No standard errors: {reason}.")
    if dates := [column.name for column in model.encoding.line_columns if column.kind == DATETIME]:
        lines.append(f"  Counted in milliseconds since 1970: {listed(dates)}.")
    return "\n".join(lines)


def _ranking(ranking: list[dict[str, Any]]) -> str:
    keys = ["attribute", "r2", "squared_error", "slope", "intercept", "missing"]
    return _records("Ranking", [_picked(entry, keys) for entry in ranking[:_TOP]], len(ranking))


def _contest(title: str, entries: list[dict[str, Any]], keys: list[str]) -> str:
    keys = ["l2", *(key for key in keys if any(entry.get(key) for entry in entries))]
    notes = [", ".join(note for note in ("kept", "interpolated") if entry.get(note)) for entry in entries]
    return _records(
        title, [_picked(entry, keys) | {"": note} for entry, note in zip(entries, notes, strict=True)]
    )


def _leaderboard(details: dict[str, Any]) -> str:
    validation = details["validation"]
    method = f"{validation['folds']} folds" if validation["folds"] > 1 else "hold-out"
    method = "validation data" if validation["method"] == "data" else f"{method}, {validation['method']}"
    keys = ["l1", "learning_rate", "resample", "sgd_loss", "polished_loss", "auc"]
    return _contest(f"Leaderboard on held-out rows ({method})", details["leaderboard"], keys)


def _metrics(title: str, metrics: dict[str, Any]) -> str:
    baseline = baselines(metrics)
    rows = [[name, metrics[key], baseline.get(key)] for key, name in _METRICS.items() if key in metrics]
    return table(title, ["", "model", "no model"], rows)


def _groups(model: Model) -> str:
    keys = ["rows", *(["attribute", "slope"] if model.kind == SIMPLE else []), "intercept", "r2", "status"]
    records = [{"key": group_name(group["key"])} | _picked(group, keys) for group in model.groups[:_TOP]]
    counts = Counter(group["status"] for group in model.groups)
    statuses = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    return _records(f"Groups ({statuses})", records, len(model.groups), ", ".join(model.by))


def _heading(model: Model) -> str:
    details = model.details
    heading = f"{model.kind.capitalize()} regression of {model.target!r}"
    heading += f" on {details['rows']:,} rows" if details.get("rows") else ""
    heading += f", weighted by {model.weight!r}" if model.weight else ""
    facts = [f"{name.upper()} penalty {shown(details[name])}" for name in ("l2", "l1") if details.get(name)]
    if "passes" in details:
        state = "converged" if details["converged"] else "not at an optimum"
        facts.append(f"{state} after {details['passes']} passes over the data")
    if model.threshold != 0.5:
        facts.append(f"threshold {shown(model.threshold)}")
    return "\n".join(filter(None, [heading, "; ".join(facts)]))


def _model_sections(model: Model, with_notices: bool) -> Iterator[str]:
    details = model.details
    yield _heading(model)
    if len(model.intercepts) == 1:
        yield _formula(model)
    if model.kind != SIMPLE and model.encoding.terms:
        yield _columns(model)
    yield _terms(model)
    if details.get("ranking"):
        yield _ranking(details["ranking"])
    if model.groups:
        yield _groups(model)
    if "leaderboard" in details:
        yield _leaderboard(details)
    if "penalties" in details:
        yield _contest("Penalties, by generalised cross-validation", details["penalties"], ["gcv"])
    if "held_out" in details:
        yield _metrics(f"On {details['held_out']['rows']:,} held-out rows", details["held_out"])
    if "training" in details:
        yield _metrics(
            "On the training rows" + ", each by its group's model" * bool(model.by), details["training"]
        )
    if with_notices and details.get("notices"):
        yield "\n".join(["Notices", *(f"  {notice}" for notice in details["notices"])])


def model_text(model: Model, with_notices: bool) -> str:
    return "\n\n".join(_model_sections(model, with_notices)) + "\n" * (not with_notices)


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
    for key, title in (
        ("calibration", "Calibration, by predicted probability"),
        ("lift", "Lift, best scores first"),
    ):
        if bands := [band for band in metrics.get(key) or () if band["weight"]]:
            count = {} if weighted else {"weight": "rows"}
            yield _records(title, [{count.get(name, name): band[name] for name in band} for band in bands])
    if segments := metrics.get("segments"):
        keys = [key for key in ("rows", *_METRICS) if key in metrics]
        records = [{"key": name} | _picked(segments[name], keys) for name in list(segments)[:50]]
        yield _records("Segments", records, len(segments), ", ".join(metrics["by"]))
    if gaps := list(metrics["missing"] | metrics["unseen"]):
        rows = [[name, *(metrics[gap].get(name, 0) for gap in ("missing", "unseen"))] for name in gaps[:_TOP]]
        yield table("Rows with gaps", ["column", "missing", "unseen"], rows, len(gaps))
    if drift := metrics["drift"]:
        rows = [[name, round(drift[name]["psi"], 3), drift[name]["shift"]] for name in list(drift)[:_TOP]]
        title = f"Drift since training (a PSI from {MODERATE} is moderate, and from {MAJOR} major)"
        yield table(title, ["column", "PSI", "shift"], rows, len(drift))


def evaluation_text(model: Model, metrics: dict[str, Any]) -> str:
    return "\n\n".join(_evaluation_sections(model, metrics))

"""Models and metrics as text for a person."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lrcore.columns.levels import group_name
from lrcore.columns.names import listed
from lrcore.metrics.baselines import baselines
from lrcore.model import caveats, standings
from lrcore.model.fit import Selection
from lrcore.model.listing import Listing
from lrcore.model.model import SIMPLE, Model
from lrcore.model.wording import Wording
from lrcore.score.drift import MAJOR, MODERATE
from lrspark.cli import monitoring
from lrspark.cli.tables import MOST_ROWS, Figure, shown, table
from lrspark.cli.terms import term_sections

_MOST_MEMBERS = 6
_MOST_SLOPES = 4
_GAPS = ("missing", "unseen", "outside")
_METRICS = {
    "log_loss": "log loss", "auc": "AUC", "gini": "Gini", "ks": "KS",
    "average_precision": "average precision", "accuracy": "accuracy",
    "deviance": "mean deviance", "deviance_explained": "deviance explained",
    "brier": "Brier score", "rmse": "RMSE", "mae": "MAE", "r2": "R2",
}  # fmt: skip
_HEADINGS = _METRICS | {"sgd_loss": "after SGD", "f1": "F1", "gcv": "expected MSE"}


def _records(title: str, records: list[dict[str, Any]], total: int = 0, first: str | None = None) -> str:
    """`first` heads the first column, as it is."""
    header = [_HEADINGS.get(key, key.replace("_", " ")) for key in records[0]]
    rows = [list(record.values()) for record in records]
    return table(title, header if first is None else [first, *header[1:]], rows, total)


def _picked(record: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: record.get(key) for key in keys}


def _columns(model: Model) -> str:
    by_kind = defaultdict(list)
    for name, column in model.encoding.columns.items():
        by_kind[column.kind].append(name)
    lines = [f"  {kind}: {listed(names, 12)}" for kind, names in by_kind.items()]
    if references := model.encoding.references:
        lines.append(f"  reference levels: {listed(f'{name}={level}' for name, level in references.items())}")
    return "\n".join(["Columns", *lines])


def _ranking(words: Wording, ranking: list[dict[str, Any]]) -> str:
    keys = ["attribute", "r2", "squared_error", "slope", "intercept", "missing"]
    records = [_picked(words.in_units(entry), keys) for entry in ranking[:MOST_ROWS]]
    return _records("Ranking", records, len(ranking))


def _remark(entry: Mapping[str, Any]) -> dict[str, str]:
    return {"": ", ".join(note for note in ("kept", "interpolated", "sampled") if entry.get(note))}


def _leaderboard(model: Model, selection: Selection) -> str:
    folds, board = selection.validation["folds"], selection.leaderboard
    method = f"{f'{folds} folds' if folds > 1 else 'hold-out'}, {shown(caveats.dealing(model))}"
    method = "validation data" if selection.validation["method"] == "data" else method
    members = standings.shortlist(board, _MOST_MEMBERS)
    optional = "l1", "learning_rate", "resample", "auc", "sgd_loss"
    keys = ["l2", *(key for key in optional if any(member.get(key) for member in members))]
    records = [
        {"shape": standings.shape_of(member)}
        | _picked(member, keys)
        | {standings.loss_name(model): standings.loss_of(member)}
        | ({"cost": Figure(standings.cost(member, board) or "-")} if len(board) > 1 else {})
        | _remark(member)
        for member in members
    ]
    title = f"Leaderboard on held-out rows ({method})"
    title += "; cost is the loss beyond the kept member's" if len(board) > 1 else ""
    return _records(title, records, len(board))


def _metrics(title: str, metrics: dict[str, Any]) -> str:
    columns = {"model": metrics, "no model": baselines(metrics)}
    if means := caveats.by_group_means(metrics):
        columns["groups' means"] = means
    rows = [
        [name, *(own.get(key) for own in columns.values())]
        for key, name in _METRICS.items()
        if key in metrics
    ]
    return "\n  ".join(filter(None, [table(title, ["", *columns], rows), caveats.worse_than_none(metrics)]))


def _groups(words: Wording) -> str:
    model = words.model
    own = ["attribute", "slope"] if model.kind == SIMPLE else []
    terms = [] if own else Listing(model).group_slopes(_MOST_SLOPES)
    rows = [
        [
            group_name(group["key"]),
            *(words.in_units(group).get(key) for key in ("rows", *own)),
            *(words.per_unit(term, group["coefficients"].get(term)) for term in terms),
            *(group.get(key) for key in ("intercept", "r2", "status")),
        ]
        for group in model.groups[:MOST_ROWS]
    ]
    slopes = [f"slope of {words.with_unit(term)}" for term in terms]
    header = [", ".join(model.by), "rows", *own, *slopes, "intercept", "R2", "status"]
    counts = Counter(group["status"] for group in model.groups)
    title = f"Groups ({', '.join(f'{count:,} {status}' for status, count in counts.items())})"
    if not own and len(terms) < model.encoding.width:
        title += f", with {len(terms)} of {model.encoding.width:,} slopes (`export --format csv` has all)"
    return table(title, list(map(shown, header)), rows, len(model.groups))


def _heading(words: Wording) -> str:
    model, fit = words.model, words.model.fit
    heading = f"{words.kind} of {model.target!r}"
    heading += f" on {fit.rows:,} rows" if fit.rows else ""
    heading += f", weighted by {model.weight!r}" if model.weight else ""
    facts = [f"{name} penalty {shown(value)}" for name, value in (("L2", fit.l2), ("L1", fit.l1)) if value]
    if fit.selection:
        state = "converged" if fit.selection.converged else "not at an optimum"
        facts.append(f"{state} after {fit.selection.passes} passes over the data")
    facts += [f"{name} {shown(value)}" for name, value in model.family.parameters.items()]
    if model.exposure:
        facts.append(f"exposure {model.exposure!r}")
    if model.offset:
        facts.append(f"offset {model.offset!r}")
    if model.threshold != 0.5:
        facts.append(f"threshold {shown(model.threshold)}")
    remarks = shown(caveats.directions(model)), caveats.uncalibrated(model)
    return "\n".join(filter(None, [heading, shown(words.shape), "; ".join(facts), *remarks]))


def _model_sections(model: Model, with_notices: bool) -> Iterator[str]:
    fit, words = model.fit, Wording(model)
    yield _heading(words)
    yield from term_sections(words)
    if model.kind != SIMPLE and model.encoding.terms:
        yield _columns(model)
    if fit.best_line and fit.best_line.ranking:
        yield _ranking(words, fit.best_line.ranking)
    if model.groups:
        yield _groups(words)
    if fit.penalties:
        records = [_picked(entry, ["l2", "gcv"]) | _remark(entry) for entry in fit.penalties]
        yield _records("Penalties, by generalised cross-validation", records)
    if fit.selection:
        yield _leaderboard(model, fit.selection)
        yield _metrics(f"On {fit.selection.held_out['rows']:,} held-out rows", fit.selection.held_out)
    if fit.training:
        yield _metrics("On the training rows" + ", each by its group's model" * bool(model.by), fit.training)
    if with_notices and fit.notices:
        yield "\n".join(["Notices", *(f"  {notice}" for notice in fit.notices)])


def model_text(model: Model, with_notices: bool) -> str:
    return "\n\n".join(_model_sections(model, with_notices)) + "\n" * (not with_notices)


def _evaluation_sections(model: Model, metrics: dict[str, Any]) -> Iterator[str]:
    weighted = f", weighted by {metrics['weight_column']!r}" if "weight_column" in metrics else ""
    title = f"{metrics['rows']:,} rows{weighted}"
    yield _metrics(title, metrics) if "baseline" in metrics else title
    if remark := caveats.uncalibrated(model):
        yield remark
    if "confusion" in metrics:
        names = model.class_names
        if len(names) <= 10:
            rows = [[name, *row] for name, row in zip(names, metrics["confusion"], strict=True)]
            yield table("Confusion (truth down, prediction across)", ["", *names], rows)
        classes = [{"class": name} | figures for name, figures in metrics["per_class"].items()]
        yield _records("Classes", classes[:MOST_ROWS], len(classes))
    for key, title in (
        ("calibration", "Calibration" + " of the predicted class" * (len(model.classes) > 2)),
        ("lift", "Lift, best scores first"),
    ):
        if bands := [band for band in metrics.get(key) or () if band["weight"]]:
            count = {} if weighted else {"weight": "rows"}
            yield _records(title, [{count.get(name, name): band[name] for name in band} for band in bands])
    if segments := metrics.get("segments"):
        keys = [key for key in ("rows", *_METRICS) if key in metrics]
        records = [{"key": name} | _picked(segments[name], keys) for name in list(segments)[:50]]
        yield _records("Segments", records, len(segments), ", ".join(metrics["by"]))
        yield monitoring.segment_rates(metrics)
    if gaps := list(dict.fromkeys(name for gap in _GAPS for name in metrics[gap])):
        rows = [[name, *(metrics[gap].get(name, 0) for gap in _GAPS)] for name in gaps[:MOST_ROWS]]
        title = "Rows whose value is missing, unseen in training, or outside its range"
        yield table(title, ["column", *_GAPS], rows, len(gaps))
    if drift := metrics["drift"]:
        rows = [
            [name, round(drift[name]["psi"], 3), drift[name]["shift"]] for name in list(drift)[:MOST_ROWS]
        ]
        title = f"Drift since training (a PSI from {MODERATE} is moderate, and from {MAJOR} major)"
        yield table(title, ["column", "PSI", "shift"], rows, len(drift))
    yield monitoring.score_drift(metrics)


def evaluation_text(model: Model, metrics: dict[str, Any]) -> str:
    return "\n\n".join(_evaluation_sections(model, metrics))


def comparison_text(result: dict[str, Any]) -> str:
    return monitoring.comparison_text(result, _METRICS)

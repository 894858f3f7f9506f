"""A model as text for a person."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from lrcore.columns.levels import group_name
from lrcore.columns.names import listed
from lrcore.model import caveats, standings
from lrcore.model.fit import Selection
from lrcore.model.listing import Listing
from lrcore.model.model import SIMPLE, Model
from lrcore.model.wording import Wording
from lrspark.cli.metrics import metric_table, picked, record_table
from lrspark.cli.tables import MOST_ROWS, Figure, shown, table
from lrspark.cli.terms import term_sections

_MOST_MEMBERS = 6
_MOST_SLOPES = 4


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
    records = [picked(words.in_units(entry), keys) for entry in ranking[:MOST_ROWS]]
    return record_table("Ranking", records, len(ranking))


def _remark(entry: Mapping[str, Any]) -> dict[str, str]:
    return {"": ", ".join(note for note in ("kept", "interpolated", "sampled") if entry.get(note))}


def _leaderboard(model: Model, selection: Selection) -> str:
    folds, board = selection.validation["folds"], selection.leaderboard
    method = f"{f'{folds} folds' if folds > 1 else 'hold-out'}, {shown(caveats.dealing(model))}"
    method = "validation data" if selection.validation["method"] == "data" else method
    members = standings.shortlist(board, _MOST_MEMBERS)
    optional = "l1", "learning_rate", "resample", "auc", "sgd_loss"
    keys = ["l2", *(key for key in optional if any(member.get(key) for member in members))]
    is_polished = any(member["polished_loss"] is not None for member in board)
    records = [
        {"shape": standings.shape_label(member)}
        | picked(member, keys)
        | {standings.loss_name(model): member["polished_loss" if is_polished else "sgd_loss"]}
        | ({"cost": Figure(standings.cost(member, board) or "-")} if len(board) > 1 else {})
        | _remark(member)
        for member in members
    ]
    title = f"Leaderboard on held-out rows ({method})"
    title += "; cost is the loss beyond the kept member's" if len(board) > 1 else ""
    return record_table(title, records, len(board))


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
    return table(title, header, rows, len(model.groups))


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
        records = [picked(entry, ["l2", "gcv"]) | _remark(entry) for entry in fit.penalties]
        yield record_table("Penalties, by generalised cross-validation", records)
    if fit.selection:
        yield _leaderboard(model, fit.selection)
        yield metric_table(f"On {fit.selection.held_out['rows']:,} held-out rows", fit.selection.held_out)
    if fit.training:
        yield metric_table(
            "On the training rows" + ", each by its group's model" * bool(model.by), fit.training
        )
    if with_notices and fit.notices:
        yield "\n".join(["Notices", *(f"  {notice}" for notice in fit.notices)])


def model_text(model: Model, with_notices: bool) -> str:
    return "\n\n".join(_model_sections(model, with_notices))

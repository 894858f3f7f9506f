"""The sections that list every term, with its coefficient and its inference."""

from typing import Any

import numpy as np

from lrcore.model import caveats
from lrcore.model.effects import lone_coefficients
from lrcore.model.listing import (
    SEPARATED,
    Listing,
    TermRow,
    has_reference_class,
    ratio_name,
    settled_impacts,
)
from lrcore.model.model import SIMPLE, Model
from lrcore.model.wording import Wording, time_label
from lrspark.reporting.markup import Html, joined, note, number, section, shortened, signed_bar, table, tag

MOST_TERMS = 2000  # in each table; with several classes, a term counts once for each
_MOST_BARS = 200
_LONGEST_NAME = 1000


def _outputs(model: Model) -> range:
    return range(has_reference_class(model), len(model.intercepts))


def _rows(listing: Listing, among: np.ndarray, with_intercepts: bool) -> tuple[list[TermRow], str]:
    """In the model's order. If they are too many, the strongest, and a sentence that says so."""
    outputs = _outputs(listing.model)
    places = np.flatnonzero(among)
    impacts = settled_impacts(listing.model)[places, outputs.start :]
    is_shown = np.zeros(impacts.shape, bool)
    is_shown.flat[np.argsort(-impacts, axis=None, kind="stable")[:MOST_TERMS]] = True
    rows = []
    for output, own in zip(outputs, is_shown.T, strict=True):
        rows += [listing.row(None, output)] * with_intercepts
        rows += listing.rows(places[own].tolist(), output)
    cut = f"The strongest {MOST_TERMS:,} of {impacts.size:,} are shown. `export --format csv` gives them all."
    return rows, cut * (impacts.size > MOST_TERMS)


def _interval(ends: list[float | None]) -> str:
    return "–" if None in ends else " to ".join(map(number, ends))


def _p(value: float | None) -> str:
    return "–" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def _bars(model: Model, rows: list[TermRow]) -> list[str]:
    def moves(row: TermRow) -> np.ndarray:
        if row.place is None or row.remark == SEPARATED:
            return np.empty(0)
        ends = [row.test.get("low"), row.test.get("high")]
        spread = model.spreads[row.place] if len(model.spreads) else 1
        return np.array([row.coefficient, *([] if None in ends else ends)]) * spread

    found = list(map(moves, rows))
    drawn = [np.abs(own) for own in found if len(own)]
    # One very wide interval must not flatten the bars.
    scale = min(max(map(max, drawn)), 2 * max(own[0] for own in drawn)) if drawn else 0
    return [signed_bar(own[0] / scale, own[1:] / scale) if len(own) and scale else "" for own in found]


def _limits(words: Wording) -> dict[str, str]:
    """By term: the stretch over which a line's slope holds, where it has one."""
    limits = {}
    for line in words.model.encoding.lines:
        if line.low is None or line.high is None:
            continue
        for name, *ends in zip(line.names(), line.low.tolist(), line.high.tolist(), strict=True):
            is_time = name in words.time_units
            low, high = (time_label(end, *ends) if is_time else f"{end + 0.0:,.7g}" for end in ends)
            limits[name] = f"flat outside {low} to {high}"
    return limits


def _table(words: Wording, rows: list[TermRow], are_lone: bool) -> Html:
    """A lone term can be read by itself, so it gets a bar and a ratio."""
    model, has_tests = words.model, any(row.test for row in rows)
    units = [words.unit(row.term).size for row in rows]
    names = (shortened(words.with_unit(row.term) or "", _LONGEST_NAME) for row in rows)
    columns: dict[str, list[Any]] = {"Term": [joined([name]) for name in names]}
    if len(model.intercepts) > 1:
        classes = model.class_names
        columns["Class"] = [classes[row.output] for row in rows]
    if are_lone and len(rows) <= _MOST_BARS:
        columns["^Lowers ← → raises"] = _bars(model, rows)
    columns[">Coefficient"] = [row.coefficient * unit for row, unit in zip(rows, units, strict=True)]
    if has_tests:
        tests = [
            [words.per_unit(row.term, row.test.get(key)) for key in ("se", "low", "high")] for row in rows
        ]
        columns[">Std. error"] = [error for error, *_ in tests]
        columns[">95% interval"] = [_interval(ends) for _, *ends in tests]
        columns[">p"] = [_p(row.test.get("p")) for row in rows]
    if are_lone and (name := ratio_name(model)):
        ratios = [row.ratios(unit) for row, unit in zip(rows, units, strict=True)]
        columns[f">{name.capitalize()}"] = [ratio for ratio, *_ in ratios]
        if has_tests:
            columns[">Its 95% interval"] = [_interval(ends) for _, *ends in ratios]
    limits = _limits(words)
    notes = ["; ".join(filter(None, [row.remark, limits.get(row.term)])) for row in rows]
    if any(notes):
        columns["Note"] = notes
    return tag("div", table(list(columns), zip(*columns.values(), strict=True)), kind="terms")


def _explanation(words: Wording, has_all: bool) -> str:
    model, outcome = words.model, "the logarithm of " * words.multiplies + words.outcome
    text = f"A coefficient is the change in {outcome} for one unit of the term, with the others held fixed."
    if name := ratio_name(model):
        text += f" The {name} is its exponential."
        if len(model.encoding.references) < len(model.encoding.categorical):
            text += " With no reference level, divide one level's ratio by another's to compare them."
    if has_reference_class(model):
        text += f" Each class is measured against “{model.class_names[0]}”."
    if not has_all:
        text += " Terms that no one coefficient describes, such as curves and pairs, are at the page's end."
    if len(model.spreads):
        text += " Bars show the change for one standard deviation, so terms can be compared."
    if model.by:
        text += " These belong to the overall model; each group has its own."
    reason = model.fit.no_inference
    return f"{text} There are no intervals, because {reason}." if reason else text


def coefficients(words: Wording) -> Html:
    model = words.model
    is_lone = lone_coefficients(model)
    # Simple regression by groups also holds the attributes that won in other groups.
    among = model.slopes[:, 0] != 0 if model.kind == SIMPLE else is_lone
    rows, cut = _rows(Listing(model), among, with_intercepts=True)
    idle = "" if model.slopes.any() or model.by else "No column changes the prediction."
    return section(
        "Coefficients",
        note(_explanation(words, bool(is_lone.all()))),
        _table(words, rows, are_lone=True),
        note(
            " ".join(filter(None, [cut, idle, caveats.interactions(model), caveats.inference_summary(model)]))
        ),
    )


def shared_coefficients(words: Wording) -> Html:
    if (is_lone := lone_coefficients(words.model)).all():
        return Html()
    rows, cut = _rows(Listing(words.model), ~is_lone, with_intercepts=False)
    text = f"For the record. A column's effect is the sum of these, so none can be read alone. {cut}"
    return section("The other terms", note(text.strip()), _table(words, rows, are_lone=False))

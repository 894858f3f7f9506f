"""The sections about columns: their coefficients, and their drift since training."""

from collections import Counter
from typing import Any

import numpy as np

from lrcore.model.model import SIMPLE, Model
from lrcore.score.drift import MAJOR, MODERATE
from lrspark.reporting.markup import Html, badge, bar, note, number, section, signed_bar, table

MOST_TERMS = 20
_MOST_DRIFTING = 30
_TONES = {"stable": "good", "moderate": "fair", "major": "poor"}


def strongest(model: Model, count: int) -> list[tuple[int, int]]:
    """The terms that move the margin most, each with the output where it does so."""
    impacts = model.impacts()
    largest = impacts.max(axis=1)
    order = np.argsort(-largest, kind="stable")[:count]
    return [(term, int(impacts[term].argmax())) for term in order.tolist() if largest[term] > 0]


def _explanation(model: Model, has_intervals: bool) -> str:
    outcome = model.target
    if model.classes:
        outcome = (
            f"the log-odds of “{model.class_names[1]}”" if len(model.classes) == 2 else "the class's score"
        )
    text = f"A coefficient is the change in {outcome} for one unit of the term, with the others held fixed."
    if len(model.spreads):
        text += " Bars show the change for one standard deviation, so terms can be compared."
    if len(model.classes) > 2:
        text += " Each term is shown for the class that it moves most."
    if model.by:
        text += " These belong to the overall model; each group has its own."
    if has_intervals:
        return text + " Thin lines are 95% intervals."
    reason = model.details.get("no_inference")
    return f"{text} There are no intervals, because {reason}." if reason else text


def coefficients(model: Model) -> Html:
    shown, terms = strongest(model, MOST_TERMS), model.encoding.names()
    if not shown:
        return section("What drives it", note("No column changes the prediction."))
    has_several = len(model.classes) > 2
    entries = []
    for term, output in shown:
        test = model.test_of(terms[term], output)
        ends = [] if test.get("low") is None or test.get("high") is None else [test["low"], test["high"]]
        spread = model.spreads[term] if len(model.spreads) else 1
        entries.append((np.array([model.slopes[term, output], *ends]) * spread, ends, test.get("p")))
    # One very wide interval must not flatten the bars.
    scale = min(max(np.abs(moves).max() for moves, _, _ in entries), 2 * abs(entries[0][0][0]))
    has_intervals, rows = any(ends for _, ends, _ in entries), []
    for (term, output), (moves, ends, p) in zip(shown, entries, strict=True):
        row = [terms[term], *([model.class_names[output]] if has_several else [])]
        row += [signed_bar(moves[0] / scale, moves[1:] / scale), number(model.slopes[term, output])]
        if has_intervals:
            row += [
                " to ".join(map(number, ends)) or "–",
                "–" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
            ]
        rows.append(row)
    header = ["Term", *["Class"] * has_several, "^Lowers ← → raises", ">Coefficient"]
    header += [">95% interval", ">p"] * has_intervals
    footnotes = [] if has_several else [f"Intercept: {number(model.intercepts[0])}."]
    if references := list(model.encoding.references.items())[:MOST_TERMS]:
        footnotes.append(f"Levels are measured against {', '.join(map('='.join, references))}.")
    if model.kind != SIMPLE and (idle := int((~model.slopes.any(axis=1)).sum())):
        footnotes.append(f"Terms with no effect: {idle:,}.")
    return section(
        "What drives it",
        note(_explanation(model, has_intervals)),
        table(header, rows, int(model.slopes.any(axis=1).sum())),
        note(" ".join(footnotes)),
    )


def drift(result: dict[str, Any]) -> Html:
    columns = result.get("drift")
    if not columns:
        return Html()
    scale = max(2 * MAJOR, *(own["psi"] for own in columns.values()))
    rows = (
        [name, badge(own["shift"], _TONES[own["shift"]]), bar(own["psi"] / scale), f"{own['psi']:.3f}"]
        + [result[gap].get(name, 0) for gap in ("missing", "unseen")]
        for name, own in list(columns.items())[:_MOST_DRIFTING]
    )
    counts = ", ".join(
        f"{count:,} {shift}" for shift, count in Counter(own["shift"] for own in columns.values()).items()
    )
    return section(
        "Has the data changed?",
        note(
            f"Each column's population stability index against training: {counts}. "
            f"From {MODERATE} a shift is moderate, and from {MAJOR} it is major."
        ),
        table(("Column", "Shift", "", ">Index", ">Missing rows", ">Unseen rows"), rows, len(columns)),
    )

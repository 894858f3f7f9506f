"""The sections about columns: their effects, their coefficients, and their drift since training."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from lrcore.model.effects import ColumnEffect, Effects, ItemEffect, PairEffect, lone_coefficients
from lrcore.model.model import SIMPLE, Model
from lrcore.model.wording import Wording
from lrcore.score.drift import MAJOR, MODERATE
from lrspark.reporting.markup import Html, badge, bar, joined, note, number, section, signed_bar, table

MOST_COLUMNS = 30
_MOST_PAIRS = 10
_MOST_TERMS = 20
_MOST_DRIFTING = 30
_TONES = {"stable": "good", "moderate": "fair", "major": "poor"}


def _effect_table(
    words: Wording,
    first: str,
    effects: Sequence[ColumnEffect | ItemEffect | PairEffect],
    total: int,
    scale: float,
) -> Html:
    names, has_several = words.model.class_names, len(words.model.intercepts) > 1
    rows = (
        [
            effect.name,
            bar(effect.size / scale if scale else 0),
            words.size(effect),
            *([names[effect.output]] if has_several else []),
            joined([words.sentence(effect)]),
        ]
        for effect in effects
    )
    return table([f"<{first}", "", ">Typical", *["Class"] * has_several, "Effect"], rows, total)


def drivers(words: Wording, effects: Effects) -> Html:
    """Without spreads, as in simple regression or from Mahout, only coefficients can be shown."""
    model = words.model
    if not effects.columns or not len(model.spreads):
        return Html()
    text = f"What each column does to {words.outcome}, against an average row."
    text += " Effects multiply: x1.2 is 20% more." if words.multiplies else " Effects add."
    text += " The typical effect is a standard deviation over the training rows, so columns can be compared."
    if len(model.classes) > 2:
        text += " Each is shown for the class that it moves most."
    if model.by:
        text += " These belong to the overall model; each group has its own."
    scale = max(effect.size for effect in [*effects.columns, *effects.pairs])
    parts = [note(text), _effect_table(words, "Column", effects.columns, effects.column_count, scale)]
    if pairs := effects.pairs:
        parts += [
            note(
                "In a pair, one column's effect depends on the other. Above, it is averaged over the other."
            ),
            _effect_table(words, "Pair", pairs[:_MOST_PAIRS], len(pairs), scale),
        ]
    return section("What drives it", *parts)


def _strongest(model: Model, among: np.ndarray) -> list[tuple[int, int]]:
    """The terms that move the margin most, each with the output where it does so."""
    impacts = model.impacts() * among[:, None]
    largest = impacts.max(axis=1)
    order = np.argsort(-largest, kind="stable")[:_MOST_TERMS]
    return [(term, int(impacts[term].argmax())) for term in order.tolist() if largest[term] > 0]


def _explanation(words: Wording, has_intervals: bool, has_all: bool) -> str:
    model, outcome = words.model, "the logarithm of " * words.multiplies + words.outcome
    text = f"A coefficient is the change in {outcome} for one unit of the term, with the others held fixed."
    if not has_all:
        text += " Columns with a curve or in a pair are left out, since no one coefficient describes them."
    if len(model.spreads):
        text += " Bars show the change for one standard deviation, so terms can be compared."
    if len(model.classes) > 2:
        text += " Each term is shown for the class that it moves most."
    if model.by:
        text += " These belong to the overall model; each group has its own."
    if has_intervals:
        return text + " Thin lines are 95% intervals."
    reason = model.fit.no_inference
    return f"{text} There are no intervals, because {reason}." if reason else text


def coefficients(words: Wording) -> Html:
    model, terms = words.model, words.term_names
    is_lone, is_used = lone_coefficients(model), model.slopes.any(axis=1)
    if not (shown := _strongest(model, is_lone)):
        return Html() if is_used.any() else section("Coefficients", note("No column changes the prediction."))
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
        name, unit = words.with_unit(terms[term]), words.unit(terms[term]).size
        row = [name, *([model.class_names[output]] if has_several else [])]
        row += [signed_bar(moves[0] / scale, moves[1:] / scale), number(model.slopes[term, output] * unit)]
        if has_intervals:
            row += [
                " to ".join(number(end * unit) for end in ends) or "–",
                "–" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
            ]
        rows.append(row)
    header = ["Term", *["Class"] * has_several, "^Lowers ← → raises", ">Coefficient"]
    header += [">95% interval", ">p"] * has_intervals
    footnotes = [] if has_several or not is_lone.all() else [f"Intercept: {number(model.intercepts[0])}."]
    if references := list(model.encoding.references.items())[:_MOST_TERMS]:
        footnotes.append(f"Levels are measured against {', '.join(map('='.join, references))}.")
    if model.kind != SIMPLE and (idle := int((is_lone & ~is_used).sum())):
        footnotes.append(f"Terms with no effect: {idle:,}.")
    return section(
        "Coefficients",
        note(_explanation(words, has_intervals, bool(is_lone.all()))),
        table(header, rows, int((is_lone & is_used).sum())),
        note(" ".join(footnotes)),
    )


def drift(result: dict[str, Any]) -> Html:
    columns = result.get("drift")
    if not columns:
        return Html()
    scale = max(2 * MAJOR, *(own["psi"] for own in columns.values()))
    rows = (
        [name, badge(own["shift"], _TONES[own["shift"]]), bar(own["psi"] / scale), f"{own['psi']:.3f}"]
        + [result[gap].get(name, 0) for gap in ("missing", "unseen", "outside")]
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
        table(
            ("Column", "Shift", "", ">Index", ">Missing rows", ">Unseen rows", ">Rows out of range"),
            rows,
            len(columns),
        ),
    )

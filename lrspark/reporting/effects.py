"""The sections about columns: their effects, their coefficients, and their drift since training."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from lrcore.model import caveats
from lrcore.model.effects import ColumnEffect, Effects, ItemEffect, PairEffect
from lrcore.model.wording import Wording
from lrcore.score.drift import MAJOR, MODERATE
from lrspark.reporting.markup import Html, badge, bar, joined, note, section, table, tag

MOST_COLUMNS = 30
_MOST_PAIRS = 10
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
    text = " ".join(filter(None, [text, caveats.interactions(model), caveats.separation(model)]))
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


def _score_drift(result: dict[str, Any]) -> Html:
    if (index := result.get("score_drift")) is None:
        return Html()
    moved = result["score_distribution"]
    subject = f"the probability of “{moved['class']}”, which moved most," if "class" in moved else "it"
    text = f"Drift of the score: {subject} has a population stability index of {index:.3f} against training. "
    return tag("p", text, badge(moved["shift"], _TONES[moved["shift"]]))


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
        _score_drift(result),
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

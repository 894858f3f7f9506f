"""What a model's columns do, as text: its formula, its effects, and its table of terms."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lrcore.model.effects import (
    ColumnEffect,
    ItemEffect,
    PairEffect,
    effects_of,
    lone_coefficients,
)
from lrcore.model.model import SIMPLE
from lrcore.model.wording import Wording
from lrspark.cli.tables import MOST_ROWS, Figure, shown, table

_FORMULA_TERMS = 6
_MOST_COLUMNS = 25
_MOST_PAIRS = 6
_TESTS = ("se", "statistic", "p", "low", "high")


def _leading_terms(words: Wording, among: np.ndarray | bool = True) -> list[tuple[str, int, float]]:
    """Name, output and coefficient of the terms that move the margin most."""
    model = words.model
    impacts = model.impacts() * np.reshape(among, (-1, 1))
    order = np.argsort(-impacts, axis=None, kind="stable")[:MOST_ROWS]
    places = zip(*np.unravel_index(order, impacts.shape), strict=True)
    return [
        (words.term_names[term], int(output), float(model.slopes[term, output]))
        for term, output in places
        if impacts[term, output]
    ]


def _formula(words: Wording) -> str:
    model, leading, parts = words.model, _leading_terms(words)[:_FORMULA_TERMS], []
    for term, _, slope in leading:
        unit = words.unit(term)
        counted = f"{unit.name}s({term})" if term in words.time_units else term
        parts.append(f"{'-' if slope < 0 else '+'} {abs(slope) * unit.size:.6g} * {counted}")
    if others := int(np.count_nonzero(model.slopes)) - len(leading):
        parts.append(f"+ {others:,} more term{'s' * (others > 1)}")
    offset = f" + {model.offset}" if model.offset else ""
    left = f"log-odds({model.target} = {model.class_names[1]})" if model.classes else model.target
    lines = [" ".join([f"{left} = {model.intercepts[0]:.6g}", *parts]) + offset]
    if any(term in words.time_units for term, _, _ in leading):
        lines.append("Dates count from the start of 1970.")
    if model.kind == SIMPLE and leading:
        lines.append(f"Where {leading[0][0]} is missing: {left} = {model.if_missing:.6g}{offset}")
    return "\n".join(map(shown, lines))


def _term_row(words: Wording, term: str, output: int, slope: float) -> list[Any]:
    model, size = words.model, words.unit(term).size
    row: list[Any] = [model.class_names[output]] if len(model.intercepts) > 1 else []
    row += [words.with_unit(term), slope * size]
    if model.fit.inference:
        test = model.test_of(term, output)
        row += [
            test.get(key) if key in ("statistic", "p") else words.per_unit(term, test.get(key))
            for key in _TESTS
        ]
        if model.classes:
            with np.errstate(over="ignore"):
                row.append(None if test.get("odds_ratio") is None else float(np.exp(slope * size)))
    return row


def _terms(words: Wording, title: str, terms: list[tuple[str, int, float]], total: int) -> str:
    model = words.model
    header = [*["class"] * (len(model.intercepts) > 1), "term", "coefficient"]
    if model.fit.inference:
        title += " (low to high is a 95% interval)"
        header += [*_TESTS, *["odds ratio"] * bool(model.classes)]
    return table(title, header, (_term_row(words, *term) for term in terms), total)


def _all_terms(words: Wording) -> str:
    model, fit = words.model, words.model.fit
    intercept = [] if len(model.intercepts) > 1 else [("(intercept)", 0, model.intercept)]
    if not (terms := intercept + _leading_terms(words)):
        return "No term has any effect."
    title = "Terms" if model.kind == SIMPLE else "Terms, largest effect first"
    lines = [_terms(words, title, terms, int(np.count_nonzero(model.slopes)) + len(intercept))]
    if fit.analysis:
        df, adjusted, f = (shown(fit.analysis[key]) for key in ("df", "adjusted_r2", "f"))
        lines.append(f"  Adjusted R2 {adjusted}; F {f}; {df} residual degrees of freedom.")
    return "\n".join(lines)


def _effect_table(
    words: Wording,
    title: str,
    first: str,
    effects: Sequence[ColumnEffect | ItemEffect | PairEffect],
    total: int,
) -> str:
    model = words.model
    has_sizes, has_classes = bool(len(model.spreads)), len(model.intercepts) > 1
    rows = (
        [
            effect.name,
            *[Figure(words.size(effect))] * has_sizes,
            *([model.class_names[effect.output]] if has_classes else []),
            words.sentence(effect),
        ]
        for effect in effects
    )
    header = [first, *["typical"] * has_sizes, *["class moved most"] * has_classes, "effect"]
    return table(title, header, rows, total)


def _effects(words: Wording) -> Iterator[str]:
    model, effects = words.model, effects_of(words.model, _MOST_COLUMNS)
    if not effects.columns:
        yield "No column has any effect."
        return
    basis = ", against an average row" if len(model.spreads) else ""
    title = f"Effects on {shown(words.outcome)}{basis}, largest first"
    title += ". They multiply: x1.2 is 20% more" if words.multiplies else ""
    key = "\n  typical: how far it moves a row (a standard deviation)." if len(model.spreads) else ""
    yield _effect_table(words, title, "column", effects.columns, effects.column_count) + key
    if effects.pairs:
        title = "Pairs: how one column's effect depends on another"
        yield _effect_table(words, title, "columns", effects.pairs[:_MOST_PAIRS], len(effects.pairs))
    is_item = np.zeros(model.encoding.width, bool)
    for effect in effects.columns:
        if isinstance(effect, ItemEffect):
            is_item[effect.coefficients] = True
    if is_item.any():
        total = int(np.count_nonzero(model.slopes[is_item]))
        yield _terms(
            words, "Words and positions, largest effect first", _leading_terms(words, is_item), total
        )


def term_sections(words: Wording) -> Iterator[str]:
    """An unpenalised straight fit is read by its coefficients, and any other by its effects."""
    model, fit = words.model, words.model.fit
    is_straight = lone_coefficients(model).all() and not words.multiplies
    lines = ["All groups together, and any unseen group:"] if model.by else []
    if lines := lines + ([_formula(words)] if is_straight and len(model.intercepts) == 1 else []):
        yield "\n".join(lines)
    if model.kind == SIMPLE or fit.inference or (is_straight and fit.l2 == 0 and not fit.l1):
        sections = [_all_terms(words)]
    else:
        sections = list(_effects(words))
    if fit.no_inference:
        sections[-1] += f"\n  No standard errors: {fit.no_inference}."
    yield from sections

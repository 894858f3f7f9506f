"""What a model's columns do, as text: its formula, its effects, and its table of terms."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lrcore.model import caveats
from lrcore.model.effects import (
    ColumnEffect,
    ItemEffect,
    PairEffect,
    effects_of,
    lone_coefficients,
)
from lrcore.model.listing import Listing, TermRow, has_reference_class, ratio_name, settled_impacts
from lrcore.model.model import GLM, SIMPLE
from lrcore.model.wording import Wording
from lrspark.cli.tables import MOST_ROWS, Figure, shown, table

_FORMULA_TERMS = 6
_MOST_COLUMNS = 25
_MOST_PAIRS = 6


def _leading_terms(words: Wording, among: np.ndarray | bool = True) -> list[TermRow]:
    """Those that move the margin most. Separated ones come last."""
    model = words.model
    impacts = model.impacts() * np.reshape(among, (-1, 1))
    merit = np.where(impacts > 0, settled_impacts(model), -1)
    order = np.argsort(-merit, axis=None, kind="stable")[:MOST_ROWS]
    places, listing = zip(*np.unravel_index(order, impacts.shape), strict=True), Listing(model)
    return [listing.row(int(place), int(output)) for place, output in places if impacts[place, output]]


def _formula(words: Wording) -> str:
    model, leading, parts = words.model, _leading_terms(words)[:_FORMULA_TERMS], []
    for row in leading:
        unit = words.unit(row.term)
        counted = f"{unit.name}s({row.term})" if row.term in words.time_units else row.term
        parts.append(
            f"{'-' if row.coefficient < 0 else '+'} {abs(row.coefficient) * unit.size:.6g} * {counted}"
        )
    if others := int(np.count_nonzero(model.slopes)) - len(leading):
        parts.append(f"+ {others:,} more term{'s' * (others > 1)}")
    offset = f" + {model.offset}" if model.offset else ""
    offset += f" + log({model.exposure})" if model.exposure else ""
    left = f"log(mean {model.target})" if words.multiplies else model.target
    left = f"log-odds({model.target} = {model.class_names[1]})" if model.classes else left
    lines = [" ".join([f"{left} = {model.intercepts[0]:.6g}", *parts]) + offset]
    if any(row.term in words.time_units for row in leading):
        lines.append("Dates count from the start of 1970.")
    if model.kind == SIMPLE and leading:
        lines.append(f"Where {leading[0].term} is missing: {left} = {model.if_missing:.6g}{offset}")
    return "\n".join(map(shown, lines))


def _term_cells(words: Wording, row: TermRow) -> list[Any]:
    model, size = words.model, words.unit(row.term).size
    cells: list[Any] = [model.class_names[row.output]] if len(model.intercepts) > 1 else []
    cells += [words.with_unit(row.term), row.coefficient * size]
    if model.fit.inference:
        error, *ends = (words.per_unit(row.term, row.test.get(key)) for key in ("se", "low", "high"))
        cells += [error, row.test.get("statistic"), row.test.get("p")]
        cells += row.ratios(size) if ratio_name(model) else ends
    return [*cells, row.remark]


def _terms(words: Wording, title: str, rows: list[TermRow], total: int) -> str:
    model, ratio = words.model, ratio_name(words.model)
    header = [*["class"] * (len(model.intercepts) > 1), "term", "coefficient"]
    if has_reference_class(model):
        title += f", against the class {shown(model.class_names[0])}"
    if model.fit.inference:
        title += f" (low to high is the {ratio or 'coefficient'}'s 95% interval)"
        header += ["se", "statistic", "p", *filter(None, [ratio]), "low", "high"]
    return table(title, [*header, ""], (_term_cells(words, row) for row in rows), total)


def _all_terms(words: Wording) -> str:
    model = words.model
    intercept = [] if len(model.intercepts) > 1 else [Listing(model).row(None, 0)]
    if not (rows := intercept + _leading_terms(words)):
        return "No term has any effect."
    title = "Terms" if model.kind == SIMPLE else "Terms, largest effect first"
    return _terms(words, title, rows, int(np.count_nonzero(model.slopes)) + len(intercept))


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
        kinds = (
            "Interactions and other single terms" if model.encoding.interactions else "Words and positions"
        )
        yield _terms(words, f"{kinds}, largest effect first", _leading_terms(words, is_item), total)


def term_sections(words: Wording) -> Iterator[str]:
    """An unpenalised straight fit is read by its coefficients, and any other by its effects."""
    model, fit = words.model, words.model.fit
    is_straight = lone_coefficients(model).all() and (model.kind == GLM or not words.multiplies)
    lines = ["All groups together, and any unseen group:"] if model.by else []
    if lines := lines + ([_formula(words)] if is_straight and len(model.intercepts) == 1 else []):
        yield "\n".join(lines)
    if model.kind == SIMPLE or fit.inference or (is_straight and fit.l2 == 0 and not fit.l1):
        sections = [_all_terms(words)]
    else:
        sections = list(_effects(words))
    for remark in filter(None, [caveats.interactions(model), caveats.inference_summary(model)]):
        sections[-1] += f"\n  {shown(remark)}"
    if fit.no_inference:
        sections[-1] += f"\n  No standard errors: {fit.no_inference}."
    yield from sections

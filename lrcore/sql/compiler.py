"""A model as steps of named SQL expressions, each using the names before it, and then the score columns."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lrcore.columns.column import Column
from lrcore.columns.names import listed
from lrcore.encode.features import Categorical
from lrcore.link import FARTHEST
from lrcore.model.model import SIMPLE, Model
from lrcore.sql.inputs import Inexpressible, Inputs

_LARGEST = sys.float_info.max
_REMEDY = "Use `lrspark score`, or train without"


@dataclass(frozen=True)
class Program:
    steps: list[dict[str, str]]
    scores: list[str]  # in the order of the scorer's added columns


def balanced_sum(terms: Sequence[str]) -> str:
    """A long chain of additions would overflow a planner's stack."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return f"({balanced_sum(terms[:half])} + {balanced_sum(terms[half:])})"


def check_expressible(model: Model, most_levels: int, most_coefficients: int) -> None:
    sparse = model.encoding.sparse
    if others := [feature for feature in sparse if not isinstance(feature, Categorical)]:
        kinds = " or ".join(sorted({feature.kind.replace("_", " ") for feature in others}))
        names = listed(feature.name for feature in others)
        raise Inexpressible(f"SQL cannot express {kinds} features: {names}. {_REMEDY} them.")
    levels = sum(feature.width for feature in sparse) + len(model.groups)
    coefficients = model.slopes.size * (len(model.groups) + 1)
    for count, most, what in (
        (levels, most_levels, "levels and groups"),
        (coefficients, most_coefficients, "coefficients"),
    ):
        if count > most:
            raise Inexpressible(
                f"The model has {count:,} {what}, and SQL is limited to {most:,}. "
                f"{_REMEDY} the widest columns."
            )


def compile_model(
    model: Model, inputs: Inputs, add: Callable[[Sequence[str]], str] = balanced_sum
) -> Program:
    """For a model that passed `check_expressible`."""
    sql, terms = inputs.dialect, _Terms(model, inputs).by_output()
    steps = [inputs.prepared, inputs.named]

    def step(expressions: Iterable[str]) -> list[str]:
        steps.append({f"_lrspark_{len(steps)}_{place}": text for place, text in enumerate(expressions)})
        return list(steps[-1])

    # Values near the largest double can overflow both ways at once.
    far = FARTHEST if model.classes else _LARGEST
    margins = [
        f"CASE WHEN isnan({total}) THEN {sql.number(0)} "
        f"ELSE least(greatest({total}, {sql.number(-far)}), {sql.number(far)}) END"
        for total in step(map(add, terms))
    ]
    labels, one = list(map(sql.label, model.classes)), sql.number(1)
    if not labels:
        scores = margins
    elif len(labels) == 2:
        [chance] = step([f"{one} / ({one} + exp(-{margins[0]}))"])
        is_positive = f"{chance} > {sql.number(model.threshold)}"
        scores = [f"CASE WHEN {is_positive} THEN {labels[1]} ELSE {labels[0]} END", chance]
    else:
        *margins, top = step([*margins, f"greatest({', '.join(margins)})"])
        odds = step(f"exp({margin} - {top})" for margin in margins)
        total, best = step([balanced_sum(odds), f"{sql.position}({sql.array(odds)}, {one}) - 1"])
        scores = [sql.item(sql.array(labels), best), *(f"{own} / {total}" for own in odds)]
    return Program([named for named in steps if named], scores)


class _Terms:
    """What adds up to each margin. Coefficients are (terms, outputs, groups), the overall model last."""

    def __init__(self, model: Model, inputs: Inputs) -> None:
        self._model, self._inputs, self._sql = model, inputs, inputs.dialect
        self._group = inputs.place(model.by, model.group_table.index, len(model.groups)) if model.by else None
        if model.by:
            table = model.group_table
            self._intercepts, self._slopes = table.intercepts[None], table.slopes[:, None]
        else:
            self._intercepts, self._slopes = model.intercepts[:, None], model.slopes[:, :, None]

    def by_output(self) -> list[list[str]]:
        model, encoding, sql = self._model, self._model.encoding, self._sql
        positions = [(feature.column, place) for feature in encoding.dense for place in range(feature.width)]
        parts = [self._dense(term, *position) for term, position in enumerate(positions)]
        parts += map(self._categorical, encoding.categorical)
        if model.offset:
            value = self._inputs.number(Column(model.offset))
            offset = f"CASE WHEN {self._is_finite(value)} THEN {value} ELSE {sql.number(0)} END"
            parts.append([offset] * len(self._intercepts))
        parts.append([sql.pick(own, self._group) for own in self._intercepts.tolist()])
        return [list(terms) for terms in zip(*filter(None, parts), strict=True)]

    def _is_finite(self, value: str) -> str:
        # Both engines put NaN above every number.
        return f"abs({value}) <= {self._sql.number(_LARGEST)}"

    def _dense(self, term: int, column: Column, position: int) -> list[str]:
        sql, encoding, slopes = self._sql, self._model.encoding, self._slopes[term]
        if_missing = slopes * (self._model.group_table.fills[term] if self._group else encoding.fill[term])
        if self._model.kind == SIMPLE:
            table = self._model.group_table
            if_missing = np.where(table.attribute == term, table.if_missing - table.intercepts, if_missing)
        if not (slopes.any() or if_missing.any()):
            return []
        value = self._inputs.number(column, position)
        is_known = self._is_finite(value)
        if encoding.limits:
            low, high = (sql.number(limits[term]) for limits in encoding.limits)
            is_known = f"NOT isnan({value}) AND {value} IS NOT NULL"
            value = f"least(greatest({value}, {low}), {high})"
        return [
            f"CASE WHEN {is_known} THEN {value} * {sql.pick(slope, self._group)} "
            f"ELSE {sql.pick(effect, self._group)} END"
            for slope, effect in zip(slopes.tolist(), if_missing.tolist(), strict=True)
        ]

    def _categorical(self, feature: Categorical) -> list[str]:
        slopes = self._slopes[self._model.encoding.spans[feature.name]]
        if not slopes.any():
            return []
        # After the feature's terms comes a zero, for the levels that have none.
        effects = np.concatenate([slopes, np.zeros_like(slopes[:1])])
        places = {level: place for place, level in enumerate(feature.levels)}
        if feature.reference is not None:
            places[feature.reference] = feature.width
        places |= {other: places[level] for other, level in feature.other_spellings.items()}
        index = self._inputs.place([feature.name], places, len(feature.levels))
        if self._group:
            index = f"{index} * {effects.shape[2]} + {self._group}"
        return [self._sql.pick(own.ravel().tolist(), index) for own in effects.swapaxes(0, 1)]

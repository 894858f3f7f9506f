"""A model's scores as expressions, from those of its terms and its family. Every export starts here."""

import sys

import numpy as np

from lrcore.expression import Expr, Inexpressible, apply, clip, if_known, item, level, literal
from lrcore.link import FARTHEST
from lrcore.model.model import Model
from lrcore.score.margins import offset_expressions


def check_size(model: Model, most_levels: int, most_coefficients: int, form: str = "SQL") -> None:
    crossed = (factor.width for term in model.encoding.interactions for factor in term.categorical)
    levels = sum(term.width for term, _ in model.encoding.categorical) + sum(crossed) + len(model.groups)
    coefficients = model.slopes.size * (len(model.groups) + 1)
    for count, most, what in (
        (levels, most_levels, "levels and groups"),
        (coefficients, most_coefficients, "coefficients"),
    ):
        if count > most:
            raise Inexpressible(
                f"The model has {count:,} {what}, and {form} is limited to {most:,}. "
                "Use `lrspark score`, or train without the widest columns."
            )


def _picked(table: np.ndarray, place: Expr, group: Expr | None) -> Expr | None:
    """From (places, groups). None if it is always 0."""
    if place.operation == "literal" and not group:
        return literal(value) if (value := table[int(place.constant), 0]) else None
    if place.operation == "literal":
        table, place = table[int(place.constant), None], literal(0)
    else:
        table = np.vstack([table, np.zeros_like(table[:1])])  # for the place that is nowhere
    if not table.any():
        return None
    if group:
        place = group if len(table) == 1 else place * table.shape[1] + group
    return item(table.ravel().tolist(), place)


def margin_expressions(model: Model) -> list[Expr]:
    coefficients = model.for_scoring
    group = level(model.by, coefficients.group_places, len(model.groups)) if model.by else None
    entries = [(entry, span) for term, span in coefficients.encoding for entry in term.expression()]
    offsets = offset_expressions(model)
    margins, far = [], FARTHEST if model.classes else sys.float_info.max
    for output in range(len(model.intercepts)):
        parts = [
            entry.value * slope
            for entry, span in entries
            if (slope := _picked(coefficients.slopes[span, :, output], entry.place, group))
        ]
        intercept = item(coefficients.intercepts[:, output].tolist(), group or literal(0))
        # Values near the largest double can overflow both ways at once.
        margin = clip(apply("sum", *parts, *offsets, intercept), -far, far)
        margins.append(if_known(margin, margin, 0))
    return margins


def mean_expressions(model: Model) -> list[Expr]:
    """The prediction, or the probabilities."""
    return model.family.mean_expression(margin_expressions(model))

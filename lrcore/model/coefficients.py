"""A model in the one form that scoring and exports read: terms, and their coefficients in each group."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lrcore.columns.levels import KEY_SEPARATOR
from lrcore.terms.encoding import Encoding
from lrcore.terms.numbers import Missing


@dataclass(frozen=True)
class Coefficients:
    """The last group is the overall model, which scores any group that training never saw."""

    encoding: Encoding
    intercepts: np.ndarray  # (groups, outputs)
    slopes: np.ndarray  # (coefficients, groups, outputs)
    # Reasons are measured from a row that is average in every column.
    line_means: np.ndarray  # (coefficients of lines, groups)
    typical: np.ndarray  # (other terms, outputs): the mean effect of each
    group_places: dict[str, int] = field(default_factory=dict)


def of_records(
    encoding: Encoding, typical: np.ndarray, overall_slopes: np.ndarray, records: Sequence[dict[str, Any]]
) -> Coefficients:
    """For least-squares fits, the overall one last, that each have their own rule for a missing number.

    A group fills it with its own mean, and simple regression predicts `if_missing`. Either is the same as
    filling it with the overall mean, and adding an indicator.
    """
    places: dict[str | None, int] = {name: place for place, name in enumerate(encoding.names())}
    slopes, fill = np.zeros((len(places), len(records))), encoding.fill[:, None]
    slopes[:, -1], means = overall_slopes, fill.repeat(len(records), axis=1)
    for number, record in enumerate(records[:-1]):
        if "fill" in record:
            means[:, number] = record["fill"]
        for name, slope in record["coefficients"].items():
            slopes[places[name], number] = slope
    intercepts = np.array([float(record["intercept"]) for record in records])
    if_missing = slopes[: len(fill)] * (means - fill)
    for number, record in enumerate(records):
        if (place := places.get(record.get("attribute"), len(fill))) < len(fill):
            on_the_line = intercepts[number] + slopes[place, number] * fill[place, 0]
            if_missing[place, number] = record["if_missing"] - on_the_line
    used = np.flatnonzero(if_missing.any(axis=1))
    indicators = [
        Missing(line.column, place - encoding.spans[owner].start, line.low is not None)
        for place, owner in zip(used.tolist(), encoding.owners[used], strict=True)
        for line in [encoding.lines[owner]]
    ]
    return Coefficients(
        Encoding(encoding.lines, (*encoding.others, *indicators)),
        intercepts[:, None],
        np.vstack([slopes, if_missing[used]])[:, :, None],
        means,
        np.vstack([typical, np.zeros((len(used), 1))]),
        {KEY_SEPARATOR.join(record["key"]): number for number, record in enumerate(records[:-1])},
    )

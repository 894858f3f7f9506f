"""The table of terms, the same for the terminal, the report and the CSV export."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from lrcore.model.model import Model
from lrcore.terms.encoding import Encoding
from lrcore.terms.interaction import Interaction
from lrcore.terms.levels import Categorical

INTERCEPT = "(intercept)"
REFERENCE, SEPARATED = "reference level", "separated"
TESTS = ("se", "statistic", "p", "low", "high")
_LARGEST_POWER = 700


@dataclass(frozen=True)
class TermRow:
    term: str
    output: int
    coefficient: float
    test: dict[str, Any] = field(default_factory=dict)
    remark: str = ""
    place: int | None = None  # among the model's slopes

    def ratios(self, unit: float = 1.0) -> list[float | None]:
        """The factor for one unit, and the ends of its interval. A separated term has none."""
        powers = self.coefficient, self.test.get("low"), self.test.get("high")
        return [
            None
            if power is None or self.remark == SEPARATED or power * unit > _LARGEST_POWER
            else math.exp(power * unit)
            for power in powers
        ]


def ratio_name(model: Model) -> str | None:
    """What the exponential of a coefficient is. Among several classes, it takes a reference class."""
    if model.classes:
        return "odds ratio" if len(model.classes) == 2 or has_reference_class(model) else None
    return "rate ratio" if model.family.link == "log" else None


def has_reference_class(model: Model) -> bool:
    return len(model.intercepts) > 1 and not model.intercepts[0] and not model.slopes[:, 0].any()


def is_separated(model: Model) -> np.ndarray:
    """For each slope: whether the likelihood has no maximum along it, so that its size means nothing."""
    if not (separated := set(model.fit.separated or ())):
        return np.zeros(model.encoding.width, bool)
    return np.array([name in separated for name in model.encoding.names()], bool)


def settled_impacts(model: Model) -> np.ndarray:
    return model.impacts() * ~is_separated(model)[:, None]


def _references(encoding: Encoding) -> dict[int, list[str]]:
    """Each reference level, under the last place of the first term that is measured against it."""
    places: dict[str, int] = {}
    for term, span in encoding:
        for factor in term.factors if isinstance(term, Interaction) else [term]:
            if isinstance(factor, Categorical) and factor.reference is not None and term.width:
                places.setdefault(f"{factor.name}={factor.shown(factor.reference)}", span.stop - 1)
    by_place: dict[int, list[str]] = {}
    for name, place in places.items():
        by_place.setdefault(place, []).append(name)
    return by_place


class Listing:
    def __init__(self, model: Model) -> None:
        self.model, self.names = model, model.encoding.names()
        self._separated = set(model.fit.separated or ())
        self._references = _references(model.encoding)

    def row(self, place: int | None, output: int) -> TermRow:
        """With no place, the intercept's."""
        model, name = self.model, INTERCEPT if place is None else self.names[place]
        value = model.intercepts[output] if place is None else model.slopes[place, output]
        remark = SEPARATED if name in self._separated else ""
        return TermRow(name, output, float(value), model.test_of(name, output), remark, place)

    def rows(self, places: list[int], output: int) -> Iterator[TermRow]:
        for place in places:
            yield self.row(place, output)
            for name in self._references.get(place, ()):
                yield TermRow(name, output, 0.0, remark=REFERENCE)

    def every_row(self) -> Iterator[TermRow]:
        for output in range(len(self.model.intercepts)):
            yield self.row(None, output)
            yield from self.rows(list(range(len(self.names))), output)

    def of_group(self, group: dict[str, Any]) -> Iterator[TermRow]:
        tests = group.get("inference") or {}
        for name, value in ({INTERCEPT: group["intercept"]} | group["coefficients"]).items():
            yield TermRow(name, 0, value, tests.get(name) or {})
        for name in chain(*self._references.values()):
            yield TermRow(name, 0, 0.0, remark=REFERENCE)

    def group_slopes(self, most: int) -> list[str]:
        """The terms to show for each group: numbers before levels, and the strongest first."""
        impacts = self.model.impacts()[:, 0]
        order = np.lexsort((-impacts, np.arange(len(impacts)) >= len(self.model.encoding.fill)))
        return [self.names[place] for place in order[:most]]

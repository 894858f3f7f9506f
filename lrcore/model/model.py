"""A fitted model: margins = intercepts + terms @ slopes + offset, in the columns' original units."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lrcore.columns.column import NUMERIC
from lrcore.columns.labels import Label, class_names
from lrcore.columns.names import Names
from lrcore.families import Family, Gaussian
from lrcore.model.coefficients import Coefficients, of_records
from lrcore.model.fit import Fit
from lrcore.terms.encoding import Encoding

SIMPLE, LINEAR, LOGISTIC, GLM = "simple", "linear", "logistic", "glm"
NO_EXPOSURE = -1e4  # stands in for the logarithm of 0, and gives a prediction of 0


def kind_of(family: Family) -> str:
    """A simple model's family is that of a linear one."""
    return LOGISTIC if family.classes else LINEAR if family.is_least_squares else GLM


@dataclass(frozen=True, eq=False)
class Model:
    kind: str
    target: str
    encoding: Encoding
    intercepts: np.ndarray  # (outputs,)
    slopes: np.ndarray  # (coefficients, outputs)
    family: Family = field(default_factory=Gaussian)
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None  # its logarithm is an offset
    if_missing: float | None = None  # a simple model's prediction where its attribute is missing
    by: tuple[str, ...] = ()
    # For each group: key (a level for each of `by`), status, rows, intercept, coefficients, and more.
    groups: Sequence[dict[str, Any]] = ()
    typical: np.ndarray | None = None  # (terms other than lines, outputs): each one's mean effect
    spreads: np.ndarray = field(default_factory=lambda: np.empty(0))  # standard deviations, by coefficient
    fit: Fit = field(default_factory=Fit)

    def __repr__(self) -> str:
        return f"<{self.kind} model of {self.target!r}, {self.encoding.width:,} terms>"

    @property
    def classes(self) -> tuple[Label, ...]:
        """Of two, the positive one is last."""
        return self.family.classes

    @property
    def class_names(self) -> list[str]:
        return class_names(self.classes)

    @property
    def threshold(self) -> float:
        return self.family.threshold

    @property
    def details(self) -> dict[str, Any]:
        return self.fit.details()

    def _by_class(self, values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else dict(zip(self.class_names, values, strict=True))

    @property
    def intercept(self) -> Any:
        """A number or, with three or more classes, one under each class."""
        return self._by_class(self.intercepts.tolist())

    @property
    def coefficients(self) -> dict[str, Any]:
        """By name or, with three or more classes, by class and then name."""
        if line := self.fit.best_line:
            return {} if line.attribute is None else {line.attribute: line.slope}
        names = self.encoding.names()
        return self._by_class([dict(zip(names, slopes, strict=True)) for slopes in self.slopes.T.tolist()])

    def test_of(self, name: str, output: int = 0) -> dict[str, Any]:
        """The coefficient's standard error, p-value and interval. Empty if it has none."""
        inference = self.fit.inference or {}
        own = inference.get(self.class_names[output], {}) if len(self.intercepts) > 1 else inference
        return own.get(name) or {}

    def impacts(self) -> np.ndarray:
        """How far each of the slopes moves the margin over the training rows, for ordering them."""
        return np.abs(self.slopes) * (self.spreads[:, None] if len(self.spreads) else 1)

    def describe(self) -> dict[str, Any]:
        """Everything that `lrspark show --json` prints."""
        described: dict[str, Any] = {"kind": self.kind, "target": self.target, "rows": self.fit.rows}
        described |= {"intercept": self.intercept, "coefficients": self.coefficients}
        described["columns"] = {name: column.kind for name, column in self.encoding.columns.items()}
        if self.classes:
            is_binary = len(self.classes) == 2
            described |= {"classes": list(self.classes), "positive": self.classes[1] if is_binary else None}
            described["threshold"] = self.threshold if is_binary else None
        optional = {name: getattr(self, name) for name in ("offset", "exposure", "weight", "if_missing")}
        optional |= {"family": self.family.name, **self.family.parameters} if self.kind == GLM else {}
        optional |= {"link": "log" if self.family.link == "log" else None}
        optional |= {"reference_levels": self.encoding.references or None}
        optional |= {"by": list(self.by) or None, "groups": list(self.groups) or None}
        described |= {key: value for key, value in optional.items() if value is not None}
        shown = replace(self.fit, profile=None, scores=None, data=None, validation_data=None, date=None)
        return described | shown.details()

    @property
    def offset_columns(self) -> list[str]:
        return [name for name in (self.offset, self.exposure) if name]

    @cached_property
    def needed_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.encoding.columns, *self.by, *self.offset_columns]))

    @cached_property
    def number_columns(self) -> set[str]:
        """Those that are read as numbers, and in no other way."""
        inputs = [column for term in self.encoding.terms for column in term.inputs]
        others = [column.name for column in inputs if column.kind != NUMERIC]
        return {column.name for column in inputs}.difference(others, self.by)

    @cached_property
    def _idle_columns(self) -> set[str]:
        """Those that cannot move a score, as when L1 has set all their coefficients to zero."""
        encoding = self.encoding
        busy = encoding.columns if self.by else encoding.columns_of(np.flatnonzero(self.slopes.any(axis=1)))
        return set(encoding.columns).difference(busy)

    def for_columns(self, available: Sequence[str]) -> "Model":
        """The same model, less the terms of any idle columns that the data lacks."""
        names, encoding = Names(available), self.encoding
        if not (absent := {name for name in self._idle_columns if names.get(name) is None}):
            return self
        kept = np.array([absent.isdisjoint(column.name for column in term.inputs) for term in encoding.terms])
        return replace(
            self,
            encoding=encoding.only(kept),
            slopes=self.slopes[kept[encoding.owners]],
            typical=None if self.typical is None else self.typical[kept[len(encoding.lines) :]],
            spreads=np.empty(0),
        )

    @cached_property
    def for_scoring(self) -> Coefficients:
        encoding, typical = self.encoding, self.typical
        typical = np.zeros((len(encoding.others), len(self.intercepts))) if typical is None else typical
        if not (self.by or self.fit.best_line):
            return Coefficients(
                encoding, self.intercepts[None], self.slopes[:, None], encoding.fill[:, None], typical
            )
        attribute = self.fit.best_line and self.fit.best_line.attribute
        overall = {"intercept": self.intercepts[0], "attribute": attribute, "if_missing": self.if_missing}
        return of_records(encoding, typical, self.slopes[:, 0], [*self.groups, overall])

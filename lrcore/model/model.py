"""A fitted model: margins = intercepts + terms @ slopes + offset, in the columns' original units."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lrcore.columns.labels import Label, class_names
from lrcore.columns.levels import KEY_SEPARATOR
from lrcore.columns.names import Names
from lrcore.encode.encoding import Encoding

SIMPLE, LINEAR, LOGISTIC = KINDS = "simple", "linear", "logistic"


@dataclass(frozen=True)
class GroupTable:
    """The groups' coefficients as arrays. The last row is the overall model, which scores unseen groups."""

    index: dict[str, int]
    intercepts: np.ndarray  # (groups + 1,)
    slopes: np.ndarray  # (terms, groups + 1)
    fills: np.ndarray  # (dense terms, groups + 1), for missing values
    attribute: np.ndarray  # (groups + 1,) the term that a simple model chose, or -1
    if_missing: np.ndarray  # (groups + 1,) its prediction where that term is missing


@dataclass(frozen=True, eq=False)
class Model:
    kind: str
    target: str
    encoding: Encoding
    intercepts: np.ndarray  # (outputs,): one output, or one for each of three or more classes
    slopes: np.ndarray  # (terms, outputs)
    classes: tuple[Label, ...] = ()  # of two, the positive one is last
    threshold: float = 0.5
    weight: str | None = None
    offset: str | None = None
    if_missing: float | None = None  # a simple model's prediction where its attribute is missing
    by: tuple[str, ...] = ()
    # For each group: key (a level for each of `by`), status, rows, intercept, coefficients, and more.
    groups: Sequence[dict[str, Any]] = ()
    # The mean effect of a sparse feature in training, (outputs,), from which its reasons are measured.
    typical: dict[str, np.ndarray] = field(default_factory=dict)
    # Each term's standard deviation, if known.
    spreads: np.ndarray = field(default_factory=lambda: np.empty(0))
    # What scoring does not need: rows, settings, leaderboard, ranking, inference, metrics, notices, profile.
    details: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{self.kind} model of {self.target!r}, {self.encoding.width:,} terms>"

    @property
    def class_names(self) -> list[str]:
        return class_names(self.classes)

    def _by_class(self, values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else dict(zip(self.class_names, values, strict=True))

    @property
    def intercept(self) -> Any:
        """A number or, with three or more classes, one under each class."""
        return self._by_class(self.intercepts.tolist())

    @property
    def coefficients(self) -> dict[str, Any]:
        """By term or, with three or more classes, by class and then term."""
        if self.kind == SIMPLE:
            attribute = self.details["attribute"]
            return {} if attribute is None else {attribute: self.details["slope"]}
        terms = self.encoding.terms()
        return self._by_class([dict(zip(terms, slopes, strict=True)) for slopes in self.slopes.T.tolist()])

    def test_of(self, term: str, output: int = 0) -> dict[str, Any]:
        """The term's standard error, p-value and interval. Empty if it has none."""
        inference = self.details.get("inference") or {}
        own = inference.get(self.class_names[output], {}) if len(self.intercepts) > 1 else inference
        return own.get(term) or {}

    def impacts(self) -> np.ndarray:
        """(terms, outputs): how far each term moves the margin over the training rows, for ordering them."""
        return np.abs(self.slopes) * (self.spreads[:, None] if len(self.spreads) else 1)

    @cached_property
    def idle_columns(self) -> list[str]:
        """Those that cannot move a score, as when L1 has set all their coefficients to zero."""
        spans = {} if self.by else self.encoding.spans
        return [name for name, span in spans.items() if not self.slopes[span].any()]

    def for_columns(self, available: Sequence[str]) -> "Model":
        """The same model, less any idle columns that the data lacks."""
        names, encoding = Names(available), self.encoding
        if not (absent := {name for name in self.idle_columns if names.get(name) is None}):
            return self
        kept = np.array([feature.name not in absent for feature in encoding.features])[encoding.owners]
        parts: Any = (
            tuple(feature for feature in part if feature.name not in absent)
            for part in (encoding.dense, encoding.sparse)
        )
        spreads = self.spreads[kept] if len(self.spreads) else self.spreads
        return replace(self, encoding=Encoding(*parts), slopes=self.slopes[kept], spreads=spreads)

    def describe(self) -> dict[str, Any]:
        """Everything that `lrspark show --json` prints."""
        described: dict[str, Any] = {
            "kind": self.kind,
            "target": self.target,
            "rows": self.details.get("rows"),
        }
        described |= {"intercept": self.intercept, "coefficients": self.coefficients}
        described["columns"] = {feature.name: feature.kind for feature in self.encoding.features}
        if self.classes:
            is_binary = len(self.classes) == 2
            described |= {"classes": list(self.classes), "positive": self.classes[1] if is_binary else None}
            described["threshold"] = self.threshold if is_binary else None
        optional: dict[str, Any] = {
            "offset": self.offset,
            "weight": self.weight,
            "if_missing": self.if_missing,
        }
        optional |= {"reference_levels": self.encoding.references or None}
        optional |= {"by": list(self.by) or None, "groups": list(self.groups) or None}
        described |= {key: value for key, value in optional.items() if value is not None}
        return described | {key: value for key, value in self.details.items() if key != "profile"}

    @cached_property
    def group_table(self) -> GroupTable:
        """With no groups, this holds the overall model alone."""
        position: dict[str | None, int] = {term: number for number, term in enumerate(self.encoding.terms())}
        overall = {"intercept": self.intercepts[0], "if_missing": self.if_missing}
        records = [*self.groups, overall | {"attribute": self.details.get("attribute")}]
        slopes = np.zeros((len(position), len(records)))
        slopes[:, -1] = self.slopes[:, 0]
        fills = self.encoding.fill[:, None].repeat(len(records), axis=1)
        for number, record in enumerate(records[:-1]):
            if "fill" in record:
                fills[:, number] = record["fill"]
            for term, slope in record["coefficients"].items():
                slopes[position[term], number] = slope
        return GroupTable(
            {KEY_SEPARATOR.join(record["key"]): number for number, record in enumerate(records[:-1])},
            np.array([float(record["intercept"]) for record in records]),
            slopes,
            fills,
            np.array([position.get(record.get("attribute"), -1) for record in records]),
            np.array([record.get("if_missing") for record in records], float).reshape(len(records)),
        )

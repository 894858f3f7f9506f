"""What training found out, beyond the coefficients. Scoring needs almost none of it."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NotRequired, Self, TypedDict

from lrcore.model.covariance import Covariance

CLASSICAL, ROBUST, CLUSTERED = "classical", "robust", "clustered"


class Standing(TypedDict):
    """A member's line on the leaderboard. Its losses are on held-out rows, and None where not measured."""

    shape: NotRequired[str]
    l2: float
    l1: float
    learning_rate: float | None
    resample: NotRequired[int]
    interpolated: NotRequired[bool]
    sampled: NotRequired[bool]
    fine_terms: NotRequired[bool]
    auc: NotRequired[float]
    sgd_loss: float | None
    polished_loss: float | None
    kept: bool


@dataclass(frozen=True)
class Selection:
    """How the ensemble chose the model."""

    passes: int
    converged: bool
    validation: dict[str, Any]
    leaderboard: list[Standing]
    held_out: dict[str, Any]  # the kept member's metrics, as `evaluate` names them


@dataclass(frozen=True)
class BestLine:
    """How simple regression chose its attribute."""

    attribute: str | None
    slope: float
    ranking: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Fit:
    """Parts that do not apply are None."""

    rows: int | None = None
    data: str | None = field(default=None, compare=False)  # the paths or table that were trained on
    where: str | None = None  # the filter on their rows
    delta_version: int | None = None
    validation_data: str | None = field(default=None, compare=False)
    date: str | None = field(default=None, compare=False)  # of training, in UTC
    lrspark_version: str | None = None
    pooled_labels: dict[str, str] | None = None  # the class of each, if --positive made two of many
    shape: str | None = None
    l1: float | None = None
    l2: float | None = None
    selection: Selection | None = None
    best_line: BestLine | None = None
    separated: list[str] | None = None  # terms along which the likelihood has no maximum
    r2: float | None = None
    training: dict[str, Any] | None = None  # metrics on the training rows
    inference: dict[str, Any] | None = None  # tests by coefficient or, with several outputs, by class first
    no_inference: str | None = None  # why there are none
    standard_errors: str | None = None  # classical, robust or clustered
    clusters: int | None = None
    covariance: Covariance | None = field(default=None, compare=False, repr=False)  # not among the details
    # The objective after each step of the final fit. Neither among the details nor saved.
    history: tuple[float, ...] | None = field(default=None, compare=False, repr=False)
    aic: float | None = None
    deviance: float | None = None  # summed over the training rows
    dispersion: float | None = None  # Pearson's estimate, even where the family's is fixed at 1
    analysis: dict[str, Any] | None = None  # of variance
    penalties: list[dict[str, Any]] | None = None  # in files of format 1: ridges compared by their GCV
    notices: list[str] | None = None
    settings: dict[str, Any] | None = None
    decimal: str | None = None  # the mark that text files were read with
    imported_from: str | None = None
    profile: dict[str, Any] | None = None  # each column's distribution, from which drift is measured
    scores: list[dict[str, Any]] | None = None  # the same of the score, for each output

    def details(self) -> dict[str, Any]:
        """One flat dictionary, as the model file and `Model.details` hold it."""
        details: dict[str, Any] = {}
        for name, value in vars(self).items():
            if value is not None and name not in ("covariance", "history"):
                details |= vars(value) if name in _PARTS else {name: value}
        return details

    @classmethod
    def from_details(cls, details: dict[str, Any], covariance: Covariance | None = None) -> Self:
        def known(kind: Any) -> dict[str, Any]:
            return {each.name: details[each.name] for each in fields(kind) if each.name in details}

        parts = {name: kind(**known(kind)) for name, kind in _PARTS.items() if known(kind)}
        return replace(cls(**known(cls) | parts), covariance=covariance)


_PARTS = {"selection": Selection, "best_line": BestLine}

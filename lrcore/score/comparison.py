"""`compare`: two models on the same rows, in one pass, with a paired interval for their difference."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lrcore.columns.booleans import synonyms
from lrcore.columns.labels import label_text
from lrcore.columns.names import folded, listed
from lrcore.context import RunContext
from lrcore.dataset import Data, Rows
from lrcore.errors import DataError, UsageError
from lrcore.families import Family
from lrcore.model.model import Model
from lrcore.score.evaluation import Evaluator, Outcomes, Totals, rows_for

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Differences:
    """A weighted mean and its sandwich variance: a row is one observation, whatever the weights' unit."""

    rows: int
    sums: np.ndarray  # of w, w * d, w^2, w^2 * d and w^2 * d^2

    @classmethod
    def of(cls, differences: np.ndarray, weights: np.ndarray | None) -> "Differences":
        weights = np.ones(len(differences)) if weights is None else weights
        weighted = weights * differences
        sums = weights.sum(), weighted.sum(), weights @ weights, weights @ weighted, weighted @ weighted
        return cls(len(differences), np.array(sums))

    def __add__(self, other: "Differences") -> "Differences":
        return Differences(self.rows + other.rows, self.sums + other.sums)

    def present(self) -> dict[str, float | None]:
        """Student's interval, which one row does not have."""
        from scipy.special import stdtrit

        weight, total, squared_weight, cross, squares = self.sums
        reach = np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            mean = total / weight
            if self.rows > 1:
                scatter = np.maximum(squares - mean * (2 * cross - mean * squared_weight), 0)
                error = np.sqrt(scatter * self.rows / (self.rows - 1)) / weight
                reach = stdtrit(self.rows - 1, (1 + CONFIDENCE) / 2) * error
            figures = {"difference": mean, "low": mean - reach, "high": mean + reach}
        return {name: float(value) if np.isfinite(value) else None for name, value in figures.items()}


def _loss_name(family: Family) -> str:
    return "log_loss" if family.classes else "squared_error" if family.is_least_squares else "deviance"


def _losses(family: Family, own: Outcomes) -> np.ndarray:
    """Families minimise half the squared error or the deviance."""
    losses = family.derivatives(own.margins.T[None].copy(), own.targets).loss[0]
    return losses if family.classes else 2 * losses


def _have_the_same_classes(old: Model, new: Model) -> bool:
    before, after = (set(map(label_text, model.classes)) for model in (old, new))
    spellings = synonyms(after)
    return {spellings.get(label, label) for label in before} == after


def check_comparable(old: Model, new: Model) -> None:
    if folded(old.target) != folded(new.target):
        raise DataError(
            f"The old model predicts {old.target!r}, and the new one {new.target!r}. "
            "Compare two models of the same target."
        )
    if old.classes and new.classes:
        if not _have_the_same_classes(old, new):
            raise DataError(
                f"The old model's classes are {listed(old.classes)}, and the new one's "
                f"{listed(new.classes)}, so their losses cannot be compared. Use `evaluate` on each."
            )
    elif old.family != new.family and not (old.family.is_least_squares and new.family.is_least_squares):
        before, after = (_described(model.family) for model in (old, new))
        raise DataError(
            f"The old model is {before} and the new one {after}, so their losses cannot be compared. "
            "Train both in one family, or use `evaluate` on each."
        )


def _described(family: Family) -> str:
    return " ".join([family.name, *(f"with {name} {value:g}" for name, value in family.parameters.items())])


def _shared_weight(old: Evaluator, new: Evaluator, context: RunContext) -> str | None:
    """Losses can be paired only under the same weights."""
    if not (old.roles and new.roles):
        raise DataError(
            f"There is no column {new.model.target!r} in the data. Models are compared on rows whose "
            "target is known."
        )
    before, after = old.roles.weight, new.roles.weight
    if before and after and before != after:
        raise UsageError(
            f"The old model was weighted by {before!r}, and the new one by {after!r}. Choose with --weight."
        )
    if before != after:
        context.notice(f"Both models are weighted by {before or after!r}, as one of them was in training.")
    return before or after


@dataclass(frozen=True)
class Comparer:
    old: Evaluator
    new: Evaluator

    def __call__(self, rows: Rows) -> tuple[Totals, Totals, Differences | None]:
        (old, before), (new, after) = self.old.measure(rows), self.new.measure(rows)
        if before is None or after is None:
            return old, new, None
        if not np.array_equal(before.places, after.places):  # as where only one model has an exposure
            _, *both = np.intersect1d(before.places, after.places, return_indices=True)
            before, after = before.take(both[0]), after.take(both[1])
            if not len(after.places):
                return old, new, None
        with np.errstate(over="ignore", invalid="ignore"):
            changes = _losses(self.new.model.family, after) - _losses(self.old.model.family, before)
            return old, new, Differences.of(changes, after.weights)


def compare(old: Model, new: Model, data: Data, context: RunContext, weight: str | None) -> dict[str, Any]:
    """Of models that `check_comparable` accepts."""
    weight = _shared_weight(Evaluator(old, data, weight), Evaluator(new, data, weight), context)
    comparer = Comparer(Evaluator(old, data, weight), Evaluator(new, data, weight))
    context.progress("Comparing")
    before, after, changes = rows_for(data, comparer.old, comparer.new).fold(comparer) or (None,) * 3
    sides = {"old": comparer.old.present(before, RunContext())}
    sides["new"] = comparer.new.present(after, RunContext())
    if changes is None:
        raise DataError(f"No row has a value for the target {new.target!r}, so nothing can be compared.")
    for notice in dict.fromkeys(sides["old"]["notices"] + sides["new"]["notices"]):
        owners = [name for name, side in sides.items() if notice in side["notices"]]
        context.notice(notice if len(owners) == 2 else f"The {owners[0]} model: {notice}")
    return sides | {"loss": _loss_name(new.family), **changes.present(), "notices": context.notices}

"""Targets that are classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lrcore.columns.labels import Label, class_names
from lrcore.expression import ONE, ZERO, Expr, apply
from lrcore.families.family import EXP_LIMIT, Derivatives, Family
from lrcore.link import probabilities
from lrcore.metrics.classification import ClassTotals


def _odds_of_error(margins: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """In place. Also gives what was cut from their logarithm, if anything."""
    against = np.multiply(margins, signs, out=margins)
    excess = np.maximum(against - EXP_LIMIT, 0) if against.max() > EXP_LIMIT else None
    # The lower limit keeps exp out of the subnormal range, where processors are slow.
    return np.exp(np.clip(against, -EXP_LIMIT / 2, EXP_LIMIT, out=against), out=against), excess


class Classes(Family):
    """The target is each row's place among the classes, and the loss is the log loss."""

    link, loss_name = "logit", "log loss"
    can_separate = has_fixed_dispersion = True

    @property
    def needs_float64(self) -> bool:
        return False

    @staticmethod
    def of(classes: tuple[Label, ...], threshold: float = 0.5) -> "Classes":
        return (Binomial if len(classes) == 2 else Multinomial)(classes, threshold)

    def mean(self, margins: np.ndarray) -> np.ndarray:
        return probabilities(margins)

    def reported(self, mean_loss: float) -> float:
        return mean_loss

    def totals(
        self, margins: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, offsets: np.ndarray | None
    ) -> ClassTotals:
        return ClassTotals.of(margins, targets, weights, self.threshold, offsets)

    def metrics(self, totals: ClassTotals) -> dict[str, Any]:
        return totals.present(class_names(self.classes))


class Binomial(Classes):
    """One margin: the log-odds of the positive class."""

    name = "binomial"

    def derivatives(
        self, margins: np.ndarray, targets: np.ndarray, with_curvature: bool = False
    ) -> Derivatives:
        signs = (1 - 2 * targets).astype(margins.dtype)
        odds, excess = _odds_of_error(margins, signs)
        loss = odds + 1
        wrong = np.divide(odds, loss, out=odds)  # this chance keeps its digits where the other would not
        curvature = wrong / loss if with_curvature else None
        np.log(loss, out=loss)
        return Derivatives(
            (loss if excess is None else loss + excess)[:, 0], np.multiply(wrong, signs, out=wrong), curvature
        )

    def start(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean[1:] / mean[0])

    def mean_expression(self, margins: Sequence[Expr]) -> list[Expr]:
        return [ONE / (ONE + apply("exp", ZERO - margins[0]))]


class Multinomial(Classes):
    """Softmax: a margin for each class. Adding one amount to them all changes nothing."""

    name = "multinomial"

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def derivatives(
        self, margins: np.ndarray, targets: np.ndarray, with_curvature: bool = False
    ) -> Derivatives:
        rows = np.arange(len(targets))
        margins -= margins.max(axis=1, keepdims=True)
        own = margins[:, targets, rows]
        odds = np.exp(np.maximum(margins, -EXP_LIMIT / 2, out=margins), out=margins)
        totals = odds.sum(axis=1)
        chances = np.multiply(odds, 1 / totals[:, None], out=odds)
        slope = chances.copy() if with_curvature else chances
        slope[:, targets, rows] -= 1
        if not with_curvature:
            return Derivatives(np.log(totals) - own, slope)
        return Derivatives(np.log(totals) - own, slope, chances * (1 - chances), chances)

    def start(self, mean: np.ndarray) -> np.ndarray:
        return np.zeros(len(mean))  # from the shares, rare classes take Newton's method far longer

    def mean_expression(self, margins: Sequence[Expr]) -> list[Expr]:
        top = apply("greatest", *margins)
        odds = [apply("exp", margin - top) for margin in margins]
        all_odds = apply("sum", *odds)
        return [own / all_odds for own in odds]

"""Families: how a row's margins give its prediction, and what a wrong prediction costs.

Solvers, the contest, scoring, exports and metrics know the target only through its family. A new family is
one subclass of `Family`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lrcore.columns.labels import Label, class_names
from lrcore.expression import ONE, ZERO, Evaluation, Expr, apply, clip
from lrcore.link import probabilities
from lrcore.metrics.classification import ClassTotals
from lrcore.metrics.regression import RegressionTotals

_EXP_LIMIT = 80.0  # exp stays finite in float32, and log(1 + exp(x)) is x from here on

FAMILIES: dict[str, type["Family"]] = {}


class Derivatives(NamedTuple):
    """Each row's loss, (members, rows), and its derivatives by each margin, (members, outputs, rows)."""

    loss: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray | None = None
    coupling: np.ndarray | None = None  # the curvature across outputs i and j is -coupling[i] * coupling[j]

    def of_rows(self, rows: np.ndarray) -> "Derivatives":
        return Derivatives(*(None if part is None else part.take(rows, axis=-1) for part in self))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Family(ABC):
    """As it stands, for a target that is a quantity."""

    name: ClassVar[str]  # in the model file
    link: ClassVar[str]  # from the prediction to the margin: identity, log or logit
    is_least_squares: ClassVar[bool] = False  # whether the loss is half the squared error
    can_separate: ClassVar[bool] = False  # whether, with no penalty, the loss may have no minimum
    is_quadratic: ClassVar[bool] = False  # whether the Hessian is the same at every point

    classes: tuple[Label, ...] = ()  # of two, the positive one is last
    threshold: float = 0.5

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    @property
    def outputs(self) -> int:
        """How many margins a row has."""
        return 1

    @abstractmethod
    def derivatives(
        self, margins: np.ndarray, targets: np.ndarray, with_curvature: bool = False
    ) -> Derivatives:
        """In the precision of the margins, (members, outputs, rows), which may be overwritten."""

    @abstractmethod
    def start(self, mean: np.ndarray) -> np.ndarray:
        """The intercepts from which fitting starts, given the target's mean or the classes' shares."""

    @abstractmethod
    def mean_expression(self, margins: Sequence[Expr]) -> list[Expr]:
        """The expected target, or the probabilities, that these margins stand for."""

    def mean(self, margins: np.ndarray) -> np.ndarray:
        """The same in NumPy, from and to (rows, outputs)."""
        leaves = [Expr("margin", constant=output) for output in range(margins.shape[1])]
        values = Evaluation(lambda leaf: margins[:, leaf.constant])
        return np.column_stack([values[mean] for mean in self.mean_expression(leaves)])

    def margin_unit(self, variance: float) -> float:
        """A large change in a margin, given the target's variance."""
        return 1.0

    def reported(self, mean_loss: float) -> float:
        """A mean loss as the leaderboard shows it."""
        return mean_loss

    def totals(
        self, margins: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, offsets: np.ndarray | None
    ) -> Any:
        """The mergeable sums behind the metrics of these rows. Margins are (rows, outputs)."""
        return RegressionTotals.of(self.mean(margins)[:, 0], targets, weights, offsets)

    def metrics(self, totals: Any) -> dict[str, Any]:
        return totals.present()


def _odds_of_error(margins: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """In place. Also gives what was cut from their logarithm, if anything."""
    against = np.multiply(margins, signs, out=margins)
    excess = np.maximum(against - _EXP_LIMIT, 0) if against.max() > _EXP_LIMIT else None
    # The lower limit keeps exp out of the subnormal range, where processors are slow.
    return np.exp(np.clip(against, -_EXP_LIMIT / 2, _EXP_LIMIT, out=against), out=against), excess


class Gaussian(Family):
    """Least squares: the loss is half the squared error."""

    name, link = "gaussian", "identity"
    is_least_squares = is_quadratic = True

    def derivatives(
        self, margins: np.ndarray, targets: np.ndarray, with_curvature: bool = False
    ) -> Derivatives:
        errors = np.subtract(margins, targets, out=margins)
        return Derivatives(errors[:, 0] ** 2 / 2, errors, np.ones_like(errors) if with_curvature else None)

    def start(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def mean_expression(self, margins: Sequence[Expr]) -> list[Expr]:
        return list(margins)

    def margin_unit(self, variance: float) -> float:
        return variance**0.5 or 1.0

    def reported(self, mean_loss: float) -> float:
        return (2 * mean_loss) ** 0.5


class LogGaussian(Family):
    """Least squares on exp(margin), for a target such as a price, whose effects multiply."""

    name, link = "log gaussian", "log"
    is_least_squares = True
    reported = Gaussian.reported

    def derivatives(
        self, margins: np.ndarray, targets: np.ndarray, with_curvature: bool = False
    ) -> Derivatives:
        means = np.exp(np.minimum(margins, _EXP_LIMIT, out=margins), out=margins)
        errors = means - targets
        # The curvature is Gauss and Newton's, which is never negative.
        return Derivatives(errors[:, 0] ** 2 / 2, errors * means, means**2 if with_curvature else None)

    def start(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def mean_expression(self, margins: Sequence[Expr]) -> list[Expr]:
        return [apply("exp", clip(margins[0], -_EXP_LIMIT, _EXP_LIMIT))]


class Classes(Family):
    """The target is each row's place among the classes, and the loss is the log loss."""

    link, can_separate = "logit", True

    @staticmethod
    def of(classes: tuple[Label, ...], threshold: float = 0.5) -> "Classes":
        return (Binomial if len(classes) == 2 else Multinomial)(classes, threshold)

    def mean(self, margins: np.ndarray) -> np.ndarray:
        return probabilities(margins)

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
        odds = np.exp(np.maximum(margins, -_EXP_LIMIT / 2, out=margins), out=margins)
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

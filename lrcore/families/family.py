"""What the rest of the program knows of a target."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lrcore.columns.labels import Label
from lrcore.expression import Evaluation, Expr
from lrcore.metrics.regression import RegressionTotals

EXP_LIMIT = 80.0  # exp stays finite in float32, and log(1 + exp(x)) is x from here on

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
    """Its defaults suit a quantity whose loss is half the unit deviance."""

    name: ClassVar[str]  # in the model file
    link: ClassVar[str]  # from the prediction to the margin: identity, log or logit
    loss_name: ClassVar[str] = "deviance"  # of what `reported` gives
    has_fixed_dispersion: ClassVar[bool] = False  # whether the mean alone gives the variance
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

    @property
    def parameters(self) -> dict[str, float]:
        """Any further fields that the model file must hold."""
        return {}

    @property
    def least_target(self) -> float:
        return -math.inf

    @property
    def needs_float64(self) -> bool:
        """Whether its loss would lose too many digits on blocks cached in float32."""
        return True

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

    def observed_curvature(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of one member's loss, in the shape of its margins."""
        return self.derivatives(margins.copy(), targets, True).curvature  # type: ignore[return-value]

    def expected_curvature(self, margins: np.ndarray) -> np.ndarray:
        """Fisher's, for a quantity: the same where each target is its mean."""
        return self.observed_curvature(margins, self.mean(margins[0].T)[:, 0])

    def log_likelihoods(self, means: np.ndarray, targets: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
        """Of each row, whose dispersion is the fit's over its weight. NaN if the density is not known."""
        return np.full(len(targets), np.nan)

    def margin_unit(self, variance: float) -> float:
        """A large change in a margin, given the target's variance."""
        return 1.0

    def penalty_unit(self, mean: float, variance: float) -> float:
        """The factor by which the target's scale makes a good L2 penalty stronger."""
        return 1.0

    def reported(self, mean_loss: float) -> float:
        """A mean loss as the leaderboard shows it."""
        return 2 * mean_loss

    def totals(
        self, margins: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, offsets: np.ndarray | None
    ) -> Any:
        """The mergeable sums behind the metrics of these rows. Margins are (rows, outputs)."""
        return RegressionTotals.of(self.mean(margins)[:, 0], targets, weights, offsets)

    def metrics(self, totals: Any) -> dict[str, Any]:
        return totals.present()

"""Least squares."""

from collections.abc import Sequence

import numpy as np

from lrcore.expression import Expr, apply, clip
from lrcore.families.family import EXP_LIMIT, Derivatives, Family


class Gaussian(Family):
    """Least squares: the loss is half the squared error."""

    name, link, loss_name = "gaussian", "identity", "RMSE"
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

    name, link, loss_name = "log gaussian", "log", "RMSE"
    is_least_squares = True
    reported = Gaussian.reported

    def derivatives(
        self, margins: np.ndarray, targets: np.ndarray, with_curvature: bool = False
    ) -> Derivatives:
        means = np.exp(np.minimum(margins, EXP_LIMIT, out=margins), out=margins)
        errors = means - targets
        # The curvature is Gauss and Newton's, which is never negative.
        return Derivatives(errors[:, 0] ** 2 / 2, errors * means, means**2 if with_curvature else None)

    def start(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def mean_expression(self, margins: Sequence[Expr]) -> list[Expr]:
        return [apply("exp", clip(margins[0], -EXP_LIMIT, EXP_LIMIT))]

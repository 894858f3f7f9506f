"""MLlib's two summaries of a linear regression. Only the chosen feature counts as a fitted one."""

from functools import cached_property
from typing import Any

import numpy as np
from pyspark.ml.evaluation import RegressionEvaluator
from scipy.special import stdtr

from lrcore.errors import UsageError
from lrspark.ml.summaries import Summary, Trained


class RegressionSummary(Summary):
    def _metric(self, name: Any) -> float:
        return RegressionEvaluator(metricName=name, weightCol="weight").evaluate(self._rows())

    @cached_property
    def meanSquaredError(self) -> float:
        return self._metric("mse")

    @property
    def rootMeanSquaredError(self) -> float:
        return self.meanSquaredError**0.5

    @cached_property
    def meanAbsoluteError(self) -> float:
        return self._metric("mae")

    @cached_property
    def explainedVariance(self) -> float:
        return self._metric("var")

    @cached_property
    def r2(self) -> float:
        return self._metric("r2")

    @property
    def r2adj(self) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(1 - np.divide((1 - self.r2) * (self.numInstances - 1), self.degreesOfFreedom))

    @cached_property
    def _totals(self) -> Any:
        deviance = "(label - prediction) * sqrt(weight)"
        return (
            self._rows()
            .selectExpr(
                "count_if(weight > 0) AS instances",
                "sum(weight) AS weight",
                "sum(weight * prediction) AS predicted",
                f"sum(pow({deviance}, 2)) AS squares",
                f"min({deviance}) AS least",
                f"max({deviance}) AS most",
            )
            .first()
        )

    @property
    def numInstances(self) -> int:
        return self._totals.instances

    @property
    def degreesOfFreedom(self) -> int:
        return self.numInstances - 1 - (self._model.attribute is not None)

    @cached_property
    def residuals(self) -> Any:
        residual = self._column(self.labelCol).cast("double") - self._column(self.predictionCol)
        return self.predictions.select(residual.alias("residuals"))

    @property
    def devianceResiduals(self) -> list[float]:
        return [self._totals.least, self._totals.most]

    def _errors(self) -> np.ndarray:
        raise UsageError("As in MLlib, only the training summary has standard errors. Use model.summary.")

    @property
    def _estimates(self) -> np.ndarray:
        return np.r_[self._model.coefficients.toArray(), self._model.intercept]

    @cached_property
    def coefficientStandardErrors(self) -> list[float]:
        """One for each coefficient, NaN unless it is the chosen one, and then the intercept's."""
        return self._errors().tolist()

    @property
    def tValues(self) -> list[float]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self._estimates / self.coefficientStandardErrors).tolist()

    @property
    def pValues(self) -> list[float]:
        return (2 * stdtr(self.degreesOfFreedom, -np.abs(self.tValues))).tolist()


class RegressionTrainingSummary(RegressionSummary, Trained):
    @property
    def objectiveHistory(self) -> list[float]:
        """What MLlib gives when it too solves exactly."""
        return [0.0]

    def _errors(self) -> np.ndarray:
        """MLlib's weights are precisions, and lrspark's are counts, so the model's own errors will not do."""
        totals, estimates, freedom = self._totals, self._estimates, self.degreesOfFreedom
        noise = totals.squares / freedom if freedom > 0 else np.nan
        variances = np.r_[np.full(len(estimates) - 1, np.nan), noise / totals.weight]
        # Predictions are a line in the chosen feature, so they tell its mean and spread.
        for place in np.flatnonzero(estimates[:-1]):
            slope, centre = estimates[place], totals.predicted / totals.weight
            squares = f"sum(weight * pow(prediction - {centre!r}D, 2))"
            variances[place] = noise * slope**2 / self._rows().selectExpr(squares).first()[0]
            variances[-1] += variances[place] * ((centre - estimates[-1]) / slope) ** 2
        return np.sqrt(variances)

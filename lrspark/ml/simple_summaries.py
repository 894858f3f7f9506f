"""MLlib's two summaries of a linear regression. Only the chosen feature counts as a fitted one."""

from functools import cached_property
from typing import Any

import numpy as np
from pyspark.ml.evaluation import RegressionEvaluator

from lrcore.errors import UsageError
from lrcore.model.listing import INTERCEPT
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

    def _tests(self, key: str) -> list[float]:
        raise UsageError("As in MLlib, only the training summary has standard errors. Use model.summary.")

    @property
    def coefficientStandardErrors(self) -> list[float]:
        return self._tests("se")

    @property
    def tValues(self) -> list[float]:
        return self._tests("statistic")

    @property
    def pValues(self) -> list[float]:
        return self._tests("p")


class RegressionTrainingSummary(RegressionSummary, Trained):
    @property
    def objectiveHistory(self) -> list[float]:
        """What MLlib gives when it too solves exactly."""
        return [0.0]

    def _tests(self, key: str) -> list[float]:
        """One for each coefficient, NaN unless it is the chosen one, and then the intercept's."""
        stage = self._model
        figures = np.full(len(stage.coefficients) + 1, np.nan)
        if tests := stage.model.fit.inference:
            figures[np.flatnonzero(stage.coefficients.toArray())] = tests[stage.attribute][key]
            figures[-1] = tests[INTERCEPT][key]
        return figures.tolist()

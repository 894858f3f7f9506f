"""The commonest members of MLlib's summaries. Each is computed when it is read, by MLlib's evaluators."""

from typing import Any

from pyspark.ml.evaluation import (
    BinaryClassificationEvaluator,
    MulticlassClassificationEvaluator,
    RegressionEvaluator,
)


def _metric(evaluator: type, name: str) -> Any:
    def measure(summary: "_Summary") -> float:
        judge = evaluator(metricName=name)
        return judge._set(
            **{key: value for key, value in summary._columns.items() if judge.hasParam(key)}
        ).evaluate(summary.predictions)

    return property(measure)


class _Summary:
    def __init__(self, model: Any, frame: Any) -> None:
        outputs = [
            name for name in ("predictionCol", "rawPredictionCol", "probabilityCol") if model.hasParam(name)
        ]
        self._columns = {name: model.getOrDefault(name) or f"{name}_{model.uid}" for name in outputs}
        named = {model.getParam(name): column for name, column in self._columns.items()}
        self.predictions = model.transform(frame, named)
        self._columns |= {
            name: model._given(name) for name in ("labelCol", "weightCol") if model._given(name)
        }

    @property
    def numInstances(self) -> int:
        return self.predictions.count()


class LogisticSummary(_Summary):
    accuracy = _metric(MulticlassClassificationEvaluator, "accuracy")
    weightedPrecision = _metric(MulticlassClassificationEvaluator, "weightedPrecision")
    weightedRecall = _metric(MulticlassClassificationEvaluator, "weightedRecall")


class BinaryLogisticSummary(LogisticSummary):
    areaUnderROC = _metric(BinaryClassificationEvaluator, "areaUnderROC")


class RegressionSummary(_Summary):
    rootMeanSquaredError = _metric(RegressionEvaluator, "rmse")
    meanSquaredError = _metric(RegressionEvaluator, "mse")
    meanAbsoluteError = _metric(RegressionEvaluator, "mae")
    explainedVariance = _metric(RegressionEvaluator, "var")
    r2 = _metric(RegressionEvaluator, "r2")

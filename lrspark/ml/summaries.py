"""What MLlib's summaries have in common. Nothing is computed until it is read, and then only once."""

from functools import cached_property
from typing import Any

from pyspark.sql import Column, functions

from lrspark.engines.spark.plans import quoted
from lrspark.ml.params import field_of

_OUTPUTS = "predictionCol", "rawPredictionCol", "probabilityCol"


def column_name(param: str) -> Any:
    return property(lambda summary: summary._model.getOrDefault(param))


class Summary:
    featuresCol = column_name("featuresCol")
    labelCol = column_name("labelCol")
    predictionCol = column_name("predictionCol")

    def __init__(self, model: Any, frame: Any) -> None:
        unnamed = [name for name in _OUTPUTS if model.hasParam(name) and not model.getOrDefault(name)]
        # A copy, which later setters cannot reach.
        self._model = model.copy({model.getParam(name): f"{name}_{model.uid}" for name in unnamed})
        self._frame = frame

    @cached_property
    def predictions(self) -> Any:
        return self._model.transform(self._frame)

    def _column(self, name: str) -> Column:
        return functions.col(quoted(field_of(self.predictions, name).name))

    def _weight_name(self) -> str | None:
        return self._model._given("weightCol")

    def _rows(self, **others: Column) -> Any:
        """The label, prediction and weight of the rows that have them all."""
        name = self._weight_name()
        weight = self._column(name).cast("double") if name else functions.lit(1.0)
        complaint = functions.raise_error(f"Weights must be 0 or more, but {name!r} has a negative one.")
        return self.predictions.select(
            self._column(self.labelCol).cast("double").alias("label"),
            self._column(self.predictionCol).alias("prediction"),
            functions.when(weight < 0, complaint).otherwise(weight).alias("weight"),
            *(column.alias(name) for name, column in others.items()),
        ).dropna(subset=["label", "weight"])


class Trained(Summary):
    """A summary of the training rows."""

    @cached_property
    def predictions(self) -> Any:
        """MLlib trains on labels and weights as doubles, and shows them so."""
        scored = self._model.transform(self._frame)
        names = [field_of(scored, name).name for name in (self.labelCol, self._weight_name()) if name]
        return scored.withColumns({name: functions.col(quoted(name)).cast("double") for name in names})

    @property
    def objectiveHistory(self) -> list[float]:
        raise NotImplementedError

    @property
    def totalIterations(self) -> int:
        return len(self.objectiveHistory) - 1

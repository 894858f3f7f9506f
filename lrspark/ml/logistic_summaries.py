"""MLlib's four summaries of a logistic regression."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions

from lrcore.columns.names import Names
from lrcore.errors import DataError
from lrspark.ml.summaries import Summary, Trained, column_name

_BINS = 1000  # MLlib's, for a curve with at least twice as many distinct scores
_PARTITION_SHIFT = 33  # the bits of monotonically_increasing_id that count rows within a partition


def _share(part: np.ndarray, whole: Any, if_none: float) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(part), if_none), where=whole != 0)


def _f_measure(precision: np.ndarray, recall: np.ndarray, beta: float) -> np.ndarray:
    return _share((1 + beta**2) * precision * recall, beta**2 * precision + recall, 0.0)


def _collected(totals: Any) -> np.ndarray:
    """(columns, rows)"""
    if not (rows := totals.collect()):
        raise DataError("There is no row with a label to summarise.")
    return np.array(rows, float).T


class _ByLabel(NamedTuple):
    labels: np.ndarray
    actual: np.ndarray  # this and the rest are sums of weights
    predicted: np.ndarray
    right: np.ndarray


class LogisticSummary(Summary):
    probabilityCol = column_name("probabilityCol")

    @property
    def weightCol(self) -> str:
        return self._model._given("weightCol") or "weightCol"  # MLlib's name for none

    def _weight_name(self) -> str | None:
        """As in MLlib, rows that come without their weights count equally."""
        name = super()._weight_name()
        return name and Names(self._frame.columns).get(name)

    @cached_property
    def numInstances(self) -> int:
        return self._frame.count()

    @cached_property
    def _by_label(self) -> _ByLabel:
        label, prediction, weight = _collected(self._rows().groupBy("label", "prediction").sum("weight"))
        labels = np.unique(label)
        is_actual, is_predicted = label == labels[:, None], prediction == labels[:, None]
        return _ByLabel(
            labels, is_actual @ weight, is_predicted @ weight, (is_actual & is_predicted) @ weight
        )

    def _weighted(self, by_label: list[float]) -> float:
        return float(self._by_label.actual @ by_label / self._by_label.actual.sum())

    @property
    def labels(self) -> list[float]:
        return self._by_label.labels.tolist()

    @property
    def recallByLabel(self) -> list[float]:
        return _share(self._by_label.right, self._by_label.actual, np.nan).tolist()

    @property
    def precisionByLabel(self) -> list[float]:
        return _share(self._by_label.right, self._by_label.predicted, 0.0).tolist()

    @property
    def falsePositiveRateByLabel(self) -> list[float]:
        _, actual, predicted, right = self._by_label
        return _share(predicted - right, actual.sum() - actual, np.nan).tolist()

    def fMeasureByLabel(self, beta: float = 1.0) -> list[float]:
        return _f_measure(np.array(self.precisionByLabel), np.array(self.recallByLabel), beta).tolist()

    @property
    def accuracy(self) -> float:
        return float(self._by_label.right.sum() / self._by_label.actual.sum())

    @property
    def weightedRecall(self) -> float:
        return self._weighted(self.recallByLabel)

    @property
    def weightedPrecision(self) -> float:
        return self._weighted(self.precisionByLabel)

    @property
    def weightedFalsePositiveRate(self) -> float:
        return self._weighted(self.falsePositiveRateByLabel)

    def weightedFMeasure(self, beta: float = 1.0) -> float:
        return self._weighted(self.fMeasureByLabel(beta))

    truePositiveRateByLabel = recallByLabel
    weightedTruePositiveRate = weightedRecall


class _ByThreshold(NamedTuple):
    """Of the rows at or above each threshold, from the highest down."""

    thresholds: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    false_positive_rate: np.ndarray


class BinaryLogisticSummary(LogisticSummary):
    scoreCol = column_name("probabilityCol")

    @cached_property
    def _by_threshold(self) -> _ByThreshold:
        rows = self._rows(score=vector_to_array(self._column(self.scoreCol))[1])
        scores = rows.groupBy("score").agg(
            functions.expr("sum(if(label > 0.5, weight, 0D)) AS positive"),
            functions.expr("sum(if(label > 0.5, 0D, weight)) AS negative"),
        )
        # Runs of neighbouring scores are merged within each sorted partition, so no task holds them all.
        run = max(1, scores.count() // _BINS)
        ranked = scores.orderBy(functions.desc("score")).selectExpr(
            "*", "monotonically_increasing_id() AS id"
        )
        bins = ranked.groupBy(functions.expr(f"id - id % {1 << _PARTITION_SHIFT} % {run}").alias("first"))
        sums = bins.agg(functions.min("score"), functions.sum("positive"), functions.sum("negative"))
        totals = _collected(sums.drop("first"))
        thresholds, positive, negative = totals[:, np.argsort(-totals[0])]
        positive, negative = positive.cumsum(), negative.cumsum()
        return _ByThreshold(
            thresholds,
            _share(positive, positive + negative, 1.0),
            _share(positive, positive[-1], 0.0),
            _share(negative, negative[-1], 0.0),
        )

    def _curve(self, names: tuple[str, str], x: np.ndarray, y: np.ndarray) -> Any:
        schema = ", ".join(f"`{name}` double NOT NULL" for name in names)
        return self._frame.sparkSession.createDataFrame(np.column_stack([x, y]).tolist(), schema)

    def _roc_points(self) -> tuple[np.ndarray, np.ndarray]:
        return np.r_[0, self._by_threshold.false_positive_rate, 1], np.r_[0, self._by_threshold.recall, 1]

    @cached_property
    def roc(self) -> Any:
        return self._curve(("FPR", "TPR"), *self._roc_points())

    @property
    def areaUnderROC(self) -> float:
        x, y = self._roc_points()
        return float(np.diff(x) @ (y[:-1] + y[1:]) / 2)

    @cached_property
    def pr(self) -> Any:
        _, precision, recall, _ = self._by_threshold
        return self._curve(("recall", "precision"), np.r_[0, recall], np.r_[precision[0], precision])

    @cached_property
    def fMeasureByThreshold(self) -> Any:
        thresholds, precision, recall, _ = self._by_threshold
        return self._curve(("threshold", "F-Measure"), thresholds, _f_measure(precision, recall, 1.0))

    @cached_property
    def precisionByThreshold(self) -> Any:
        thresholds, precision, _, _ = self._by_threshold
        return self._curve(("threshold", "precision"), thresholds, precision)

    @cached_property
    def recallByThreshold(self) -> Any:
        thresholds, _, recall, _ = self._by_threshold
        return self._curve(("threshold", "recall"), thresholds, recall)


class LogisticTrainingSummary(LogisticSummary, Trained):
    @property
    def objectiveHistory(self) -> list[float]:
        return list(self._model.model.fit.history)


class BinaryLogisticTrainingSummary(BinaryLogisticSummary, LogisticTrainingSummary):
    pass

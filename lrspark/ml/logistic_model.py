"""A fitted logistic model, laid out as MLlib's LogisticRegressionModel is."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.ml.classification import ProbabilisticClassificationModel, _LogisticRegressionParams
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import DenseVector, Matrix, Vector
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasSeed
from pyspark.sql import functions

from lrcore.errors import UsageError
from lrcore.export.compiler import balanced_sum
from lrcore.families import Multinomial
from lrcore.link import probabilities
from lrcore.model.model import Model
from lrcore.settings import LINES
from lrspark.ml.base import Fitted
from lrspark.ml.compression import compressed_matrix, compressed_vector, is_sparse_matrix, sparse_vector
from lrspark.ml.logistic_summaries import (
    BinaryLogisticSummary,
    BinaryLogisticTrainingSummary,
    LogisticSummary,
    LogisticTrainingSummary,
)
from lrspark.ml.margins import PREFIX, margin_names, number
from lrspark.ml.positions import Positions

_NEVER = -1e9  # the intercept of a class that training did not see


class LogisticParams(_LogisticRegressionParams, HasSeed):
    searchRegParam: Param[bool] = Param(
        Params._dummy(),
        "searchRegParam",
        "whether to choose the L2 penalty on held-out rows, in place of regParam",
        TypeConverters.toBoolean,
    )
    shape: Param[str] = Param(
        Params._dummy(),
        "shape",
        "the richest shape that may compete on held-out rows: lines (MLlib's model), curves or pairs",
        TypeConverters.toString,
    )
    increasing: Param[list[str]] = Param(
        Params._dummy(),
        "increasing",
        "inputCols that never lower the probability",
        TypeConverters.toListString,
    )
    decreasing: Param[list[str]] = Param(
        Params._dummy(),
        "decreasing",
        "inputCols that never raise the probability",
        TypeConverters.toListString,
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(searchRegParam=False, shape=LINES, seed=0, increasing=[], decreasing=[])

    def getShape(self) -> str:
        return self.getOrDefault(self.shape)

    def getIncreasing(self) -> list[str]:
        return self.getOrDefault(self.increasing)

    def getDecreasing(self) -> list[str]:
        return self.getOrDefault(self.decreasing)

    def getSearchRegParam(self) -> bool:
        return self.getOrDefault(self.searchRegParam)


def _as_softmax(model: Model, classes: int) -> Model:
    """One output for each label from 0 up, centred as MLlib centres them: not at all under bounds."""
    terms = np.vstack([model.intercepts, model.slopes])
    if terms.shape[1] == 1:
        terms = terms * [-0.5, 0.5]
    free = 1 if model.fit.l1 or model.fit.l2 else len(terms)
    free *= "bounds" not in (model.fit.settings or {})
    terms[:free] -= terms[:free].mean(axis=1, keepdims=True)
    spread = np.zeros((len(terms), classes))
    spread[0] = _NEVER
    spread[:, np.array(model.classes, int)] = terms
    return replace(model, intercepts=spread[0], slopes=spread[1:], family=Multinomial(tuple(range(classes))))


class LogisticEnsembleModel(Fitted, LogisticParams, ProbabilisticClassificationModel):
    def __init__(
        self, model: Model, features: int, classes: int, is_softmax: bool, vector: str | None = None
    ) -> None:
        """`vector` names the column whose positions the model reads as columns, if it does."""
        super().__init__(model, features)
        self._positions = None if vector is None else Positions(vector, features)
        self._classes, self._is_softmax = classes, is_softmax
        self._scoring = _as_softmax(model, classes) if is_softmax else model

    def _state(self) -> dict[str, Any]:
        state = super()._state() | {"classes": self._classes, "is_softmax": self._is_softmax}
        return state | ({"vector": self._positions.vector} if self._positions else {})

    def _slopes(self) -> np.ndarray:
        if self._positions:
            return self._positions.slopes(self._scoring)
        return super()._slopes()

    def _margins_of(self, value: Any) -> np.ndarray:
        if self._positions:
            return self._positions.margins_of(value, self._scoring)
        return super()._margins_of(value)

    def _with_margins(self, frame: Any) -> Any:
        if self._positions:
            return self._positions.with_margins(frame, self._vector_field(frame), self._scoring)
        return super()._with_margins(frame)

    @property
    def numClasses(self) -> int:
        return self._classes

    @property
    def coefficientMatrix(self) -> Matrix:
        return compressed_matrix(self._slopes().T)

    @property
    def interceptVector(self) -> Vector:
        return compressed_vector(self._scoring.intercepts)

    @property
    def coefficients(self) -> Vector:
        if self._is_softmax:
            raise UsageError("A multinomial model has a matrix of coefficients. Use coefficientMatrix.")
        slopes = self._slopes().T
        return sparse_vector(slopes[0]) if is_sparse_matrix(slopes) else DenseVector(slopes[0].copy())

    @property
    def intercept(self) -> float:
        if self._is_softmax:
            raise UsageError("A multinomial model has a vector of intercepts. Use interceptVector.")
        return self.model.intercept

    def evaluate(self, dataset: Any) -> LogisticSummary:
        return (BinaryLogisticSummary if self._classes == 2 else LogisticSummary)(self, dataset)

    def _training_summary(self, frame: Any) -> LogisticTrainingSummary:
        return (BinaryLogisticTrainingSummary if self._classes == 2 else LogisticTrainingSummary)(self, frame)

    def predictRaw(self, value: Any) -> DenseVector:
        margins = self._margins_of(value)
        return DenseVector(margins if self._is_softmax else margins * [-1, 1])

    def predictProbability(self, value: Any) -> DenseVector:
        raw = self.predictRaw(value).values
        return DenseVector(probabilities(raw[None] if self._is_softmax else raw[:, None]).ravel())

    def predict(self, value: Any) -> float:
        if not self._is_softmax:
            return float(self._margins_of(value)[0] > self._least_margin())
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.nan_to_num(self.predictProbability(value).values / self._thresholds()).argmax())

    def _thresholds(self) -> list[float]:
        thresholds = self._given("thresholds") or [1.0] * self._classes
        is_valid = len(thresholds) == self._classes and min(thresholds) >= 0 and thresholds.count(0) < 2
        self._require("thresholds", is_valid, f"{self._classes} positive numbers, of which one may be 0")
        return thresholds

    def _least_margin(self) -> float:
        """Above which the second of two classes is predicted."""
        self._checkThresholdConsistency()
        threshold = self.getOrDefault(self.threshold)
        self._require("threshold", 0 <= threshold <= 1, "from 0 to 1")
        against, towards = self._thresholds() if self._given("thresholds") else (1 - threshold, threshold)
        with np.errstate(divide="ignore"):
            return float(np.nan_to_num(np.log(towards) - np.log(against)))

    def _transform(self, dataset: Any) -> Any:
        frame, raw = self._with_margins(dataset), margin_names(self._scoring)
        if self._is_softmax:
            odds = [f"{PREFIX}odds{place}" for place in range(len(raw))]
            top, total = f"{PREFIX}top", f"{PREFIX}total"
            frame = frame.selectExpr("*", f"greatest({', '.join(raw)}) AS {top}")
            frame = frame.selectExpr(
                "*", *(f"exp({m} - {top}) AS {o}" for m, o in zip(raw, odds, strict=True))
            )
            frame = frame.selectExpr("*", f"{balanced_sum(odds)} AS {total}")
            chances = [f"{each} / {total}" for each in odds]
            merits = ", ".join(
                f"{each} / {number(threshold)}" if threshold else f"if({each} > 0, double('inf'), 0D)"
                for each, threshold in zip(odds, self._thresholds(), strict=True)
            )
            prediction = f"array_position(array({merits}), greatest({merits})) - 1"
        else:
            (margin,) = raw
            raw, chances = [f"-{margin}", margin], [f"1D / (1D + exp({sign}{margin}))" for sign in ("", "-")]
            prediction = f"{margin} > {number(self._least_margin())}"
        raw_vector, chance_vector = (
            array_to_vector(functions.expr(f"array({', '.join(parts)})")) for parts in (raw, chances)
        )
        each_class, a_class = {"num_attrs": self._classes}, {"type": "nominal", "num_vals": self._classes}
        outputs = [
            (self.getRawPredictionCol(), raw_vector, each_class),
            (self.getProbabilityCol(), chance_vector, each_class),
            (self.getPredictionCol(), functions.expr(f"double({prediction})"), a_class),
        ]
        return self._with_outputs(frame, outputs)

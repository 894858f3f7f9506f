"""Simple regression, with the Params of MLlib's LinearRegression."""

from typing import Any

from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.regression import RegressionModel, Regressor, _LinearRegressionParams
from pyspark.sql import functions

from lrcore.fit.simple import train_simple
from lrcore.settings import Settings
from lrspark.hosting import hosting
from lrspark.ml.base import Fitted
from lrspark.ml.compression import compressed_vector
from lrspark.ml.margins import margin_names
from lrspark.ml.params import Training, setter
from lrspark.ml.saving import Saved
from lrspark.ml.simple_summaries import RegressionSummary, RegressionTrainingSummary

_WIDEST_NORMAL = 4096  # MLlib's normal equations, whose solution it leaves dense


class SimpleLinearRegression(Regressor, Training, _LinearRegressionParams, Saved):
    """A least-squares line on the one feature that predicts the label best."""

    setSolver = setter("solver")
    setLoss = setter("loss")
    setEpsilon = setter("epsilon")

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: Any) -> "SimpleLinearRegressionModel":
        self._require("regParam", self.getRegParam() == 0, "0 (simple regression has no penalty)")
        self._require("fitIntercept", self.getFitIntercept(), "True (simple regression has an intercept)")
        self._require("loss", self.getLoss().lower() == "squarederror", "squaredError")
        settings, source = Settings(**self._roles(dataset)), self._source(dataset)
        with hosting(source) as context:
            model = train_simple(source, settings, context)
        return SimpleLinearRegressionModel(model, self._feature_count(dataset, model))._trained_by(
            self, dataset
        )


class SimpleLinearRegressionModel(Fitted, RegressionModel, _LinearRegressionParams):
    @property
    def coefficients(self) -> Vector:
        """Zero for every feature but the chosen one."""
        slopes = self._slopes()[:, 0]
        is_normal = self.getSolver() != "l-bfgs" and len(slopes) <= _WIDEST_NORMAL
        return DenseVector(slopes.copy()) if is_normal else compressed_vector(slopes)

    @property
    def scale(self) -> float:
        """Huber's, which is 1 under squared error."""
        return 1.0

    @property
    def intercept(self) -> float:
        return self.model.intercept

    @property
    def attribute(self) -> str | None:
        """The chosen column or position, such as `features[3]`. None when no feature is useful."""
        return next(iter(self.model.coefficients), None)

    def predict(self, value: Any) -> float:
        return float(self._margins_of(value)[0])

    def evaluate(self, dataset: Any) -> RegressionSummary:
        return RegressionSummary(self, dataset)

    def _training_summary(self, frame: Any) -> RegressionTrainingSummary:
        return RegressionTrainingSummary(self, frame)

    def _transform(self, dataset: Any) -> Any:
        margin = functions.col(*margin_names(self.model))
        return self._with_outputs(self._with_margins(dataset), [(self.getPredictionCol(), margin, {})])

"""pyspark.ml Estimators, with MLlib's Params and output columns."""

from lrspark.ml.logistic import LogisticEnsemble, LogisticEnsembleModel
from lrspark.ml.simple import SimpleLinearRegression, SimpleLinearRegressionModel

__all__ = [
    "LogisticEnsemble",
    "LogisticEnsembleModel",
    "SimpleLinearRegression",
    "SimpleLinearRegressionModel",
]

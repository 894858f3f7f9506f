"""Every member of MLlib's summaries, found by introspection, beside MLlib's own value."""

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression, LogisticRegressionModel
from pyspark.ml.linalg import Vectors
from pyspark.ml.regression import LinearRegression, LinearRegressionModel
from pyspark.sql import DataFrame
from scipy.stats import linregress

import lrspark
from lrcore.errors import UsageError
from lrspark.ml import (
    LogisticEnsemble,
    LogisticEnsembleModel,
    SimpleLinearRegression,
    SimpleLinearRegressionModel,
)
from lrspark.ml.compression import compressed_matrix, compressed_vector

pytestmark = pytest.mark.spark
slow = pytest.mark.cluster
SOLVERS_OWN = {"objectiveHistory", "totalIterations"}


def table(spark, rows, levels):
    """Features take few values, so that no two distinct scores are within the solvers' tolerance."""
    random = np.random.default_rng(5)
    x = random.integers(0, levels, (rows, 3)) / levels * [4, 20, 1]
    margin = x @ [1, -0.1, 0.7] - 1.5 + random.logistic(size=rows)
    weights = random.exponential(0.5, rows) * (random.random(rows) > 0.05)
    records = [
        (Vectors.dense(own), Vectors.dense(own[:1]), float(y > 0), int(np.digitize(y, [-1, 1])), y, w)
        for own, y, w in zip(x, margin.tolist(), weights.tolist(), strict=True)
    ]
    return spark.createDataFrame(records, ["features", "best", "label", "three", "amount", "w"]).coalesce(1)


@pytest.fixture(scope="module")
def frame(spark):
    cached = table(spark, 200, 3).cache()
    yield cached
    cached.unpersist()


def members(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


def assert_same(ours, theirs, skipped=frozenset(), tolerance=1e-4):
    assert members(type(theirs)) <= members(type(ours))
    for name in sorted(members(type(theirs)) - skipped):
        found, expected = getattr(ours, name), getattr(theirs, name)
        if callable(expected):
            found, expected = [found(), found(0.5)], [expected(), expected(0.5)]
        if isinstance(expected, DataFrame):
            assert found.dtypes == expected.dtypes, name
            if name == "predictions":
                found, expected = (each.select(theirs.predictionCol) for each in (found, expected))
            found, expected = found.collect(), expected.collect()
        assert type(found) is type(expected), name
        if isinstance(expected, str):
            assert found == expected
        else:
            np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    "params",
    [
        pytest.param(
            {"regParam": 0.02, "elasticNetParam": 0.3, "weightCol": "w", "threshold": 0.6}, marks=slow
        ),
        {"regParam": 0.05, "labelCol": "three", "predictionCol": "guess"},
        pytest.param({}, marks=slow),
        pytest.param({"labelCol": "three", "weightCol": "w", "thresholds": [0.1, 9, 0.1]}, marks=slow),
        pytest.param({"regParam": 0.1, "elasticNetParam": 0.2, "family": "multinomial"}, marks=slow),
        pytest.param({"regParam": 0.1, "standardization": False, "fitIntercept": False}, marks=slow),
        pytest.param({"regParam": 0.1, "lowerBoundsOnIntercepts": Vectors.dense(1)}, marks=slow),
    ],
    ids=str,
)
def test_a_logistic_training_summary_is_mllibs_whatever_is_set_later(frame, params):
    ours, theirs = (kind(tol=1e-10, **params).fit(frame) for kind in (LogisticEnsemble, LogisticRegression))
    ours.setThreshold(0.99).setPredictionCol("other").setProbabilityCol("").setFeaturesCol("best")
    assert_same(ours.summary, theirs.summary, SOLVERS_OWN)
    history, expected = ours.summary.objectiveHistory, theirs.summary.objectiveHistory
    assert history[-1] == pytest.approx(expected[-1], rel=1e-6)
    assert history == sorted(history, reverse=True) and history[0] > history[-1]
    assert ours.summary.totalIterations == len(history) - 1
    if ours.numClasses > 2:  # which start equally likely, where MLlib's start at their shares
        assert history[0] == pytest.approx(np.log(ours.numClasses))
    elif "lowerBoundsOnIntercepts" not in params:
        assert history[0] == pytest.approx(expected[0], rel=1e-5)


@slow
def test_evaluate_takes_the_threshold_of_the_moment_and_needs_no_weights(frame):
    models = (kind(tol=1e-10, weightCol="w").fit(frame) for kind in (LogisticEnsemble, LogisticRegression))
    ours, theirs = (model.setThreshold(0.8) for model in models)
    theirs.transform(frame)  # PySpark hands Params to the JVM here, and not in `evaluate`
    for rows in (frame.drop("w"), frame.where("label = 1")):
        assert_same(ours.evaluate(rows), theirs.evaluate(rows))
    assert not hasattr(ours.evaluate(frame), "objectiveHistory")
    unlabelled = frame.unionByName(frame.drop("label"), allowMissingColumns=True)
    assert ours.evaluate(unlabelled).accuracy == pytest.approx(theirs.evaluate(frame).accuracy)


@slow
def test_long_curves_are_thinned_as_mllibs_are(spark):
    rows = table(spark, 3500, 10**6).cache()
    params = {"featuresCol": "best", "tol": 1e-10}
    ours, theirs = (kind(**params).fit(rows).summary for kind in (LogisticEnsemble, LogisticRegression))
    assert ours.roc.count() < 1200
    assert_same(ours, theirs, SOLVERS_OWN)
    rows.unpersist()


@pytest.mark.parametrize("params", [{"weightCol": "w"}, pytest.param({}, marks=slow)], ids=str)
def test_a_linear_summary_is_mllibs_on_the_chosen_feature(frame, params):
    params = params | {"labelCol": "amount"}
    ours = SimpleLinearRegression(**params).fit(frame)
    theirs = LinearRegression(featuresCol="best", **params).fit(frame)
    by_coefficient = {"coefficientStandardErrors", "tValues", "pValues"}
    assert_same(ours.summary, theirs.summary, by_coefficient | {"featuresCol"}, 1e-9)
    for name in by_coefficient:
        slope, intercept = getattr(theirs.summary, name)
        expected = [slope, np.nan, np.nan, intercept]
        np.testing.assert_allclose(getattr(ours.summary, name), expected, rtol=1e-8, atol=1e-15)
        with pytest.raises(UsageError, match="training summary"):
            getattr(ours.evaluate(frame), name)
    assert ours.model.fit.date and ours.model.fit.lrspark_version == lrspark.__version__


def test_a_row_with_no_feature_adds_no_certainty_to_the_slope(spark):
    x, y = [1.0, 2.0, 4.0, 5.0, 9.0], [2.0, 1.0, 6.0, 5.0, 8.0]
    rows = spark.createDataFrame([*zip(x, y, strict=True), *[(None, 4.0)] * 20], "x double, label double")
    summary, line = SimpleLinearRegression(inputCols=["x"]).fit(rows.coalesce(1)).summary, linregress(x, y)
    assert summary.coefficientStandardErrors == pytest.approx([line.stderr, line.intercept_stderr])
    assert summary.pValues[0] == pytest.approx(line.pvalue)


def test_models_have_mllibs_members():
    assert members(LogisticRegressionModel) <= members(LogisticEnsembleModel)
    assert members(LinearRegressionModel) <= members(SimpleLinearRegressionModel)


@pytest.mark.parametrize("shape", [(1, 3), (1, 4), (1, 12), (3, 3), (3, 5), (5, 3)])
def test_storage_is_mllibs_at_every_density(spark, shape):
    from pyspark.ml.common import _java2py, _py2java
    from pyspark.ml.linalg import DenseMatrix

    context, size = spark.sparkContext, shape[0] * shape[1]
    for count in range(size + 1):
        values = np.random.default_rng(count).permutation(
            np.arange(1.0, size + 1) * (np.arange(size) < count)
        )
        for found, dense in (
            (compressed_vector(values), Vectors.dense(values)),
            (compressed_matrix(values.reshape(shape)), DenseMatrix(*shape, values, isTransposed=True)),
        ):
            expected = _java2py(context, _py2java(context, dense).compressed())
            assert type(found) is type(expected)
            np.testing.assert_equal(vars(found), vars(expected))

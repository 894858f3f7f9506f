"""The estimators beside MLlib's own, on the same frames."""

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.linalg import Matrices, Vectors
from pyspark.ml.regression import LinearRegression

from lrcore.errors import DataError, UsageError
from lrspark.ml import LogisticEnsemble, SimpleLinearRegression, margins

pytestmark = pytest.mark.spark
slow = pytest.mark.cluster
ROWS = 300
RAW = ["a", "b", "c"]


@pytest.fixture(scope="module")
def frame(spark):
    random = np.random.default_rng(3)
    x = random.standard_normal((ROWS, 3)) * [1, 10, 0.3] + [0, 5, 1]
    x[random.random((ROWS, 3)) < 0.2] = 0
    scattered = (random.random((ROWS, 60)) < 0.1) * random.integers(1, 3, (ROWS, 60))
    margin = x @ [1, -0.1, 2] + scattered[:, 0] - 1 + random.logistic(size=ROWS)
    rows = [
        {
            "id": n,
            **dict(zip(RAW, x[n].tolist(), strict=True)),
            "features": Vectors.dense(x[n]) if x[n].all() else as_sparse(x[n]),
            "scattered": as_sparse(scattered[n]) if n % 50 else Vectors.dense(scattered[n]),
            "array": x[n].tolist(),
            "label": float(margin[n] > 0),
            "three": int(np.digitize(margin[n], [-1, 1])),
            "from_one": 1.0 + float(margin[n] > 0),
            "amount": float(margin[n]),
            "w": float(random.exponential(0.01)),
        }
        for n in range(ROWS)
    ]
    cached = spark.createDataFrame(rows).coalesce(1).cache()
    yield cached
    cached.unpersist()


def as_sparse(values):
    return Vectors.sparse(len(values), np.flatnonzero(values), values[values != 0])


def outputs(model, frame, names=("rawPrediction", "probability", "prediction")):
    rows = model.transform(frame).select(*names).collect()
    return [np.array([np.asarray(getattr(cell, "values", cell)) for cell in cells]) for cells in zip(*rows)]  # noqa: B905


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"regParam": 0.05, "elasticNetParam": 0.5, "weightCol": "w", "threshold": 0.7},
        {"regParam": 0.1, "featuresCol": "scattered"},
        {"regParam": 0.1, "labelCol": "three", "thresholds": [0.2, 0.5, 0.3]},
        pytest.param({"regParam": 0.1, "standardization": False}, marks=slow),
        pytest.param({"regParam": 0.1, "fitIntercept": False, "thresholds": [3, 1]}, marks=slow),
        pytest.param({"regParam": 0.1, "elasticNetParam": 0.2, "family": "multinomial"}, marks=slow),
        pytest.param({"labelCol": "three"}, marks=slow),
    ],
    ids=str,
)
def test_logistic_equals_mllib(frame, params):
    ours, theirs = (kind(tol=1e-12, **params).fit(frame) for kind in (LogisticEnsemble, LogisticRegression))
    assert (ours.numClasses, ours.numFeatures) == (theirs.numClasses, theirs.numFeatures)
    np.testing.assert_allclose(
        ours.coefficientMatrix.toArray(), theirs.coefficientMatrix.toArray(), atol=2e-4
    )
    np.testing.assert_allclose(ours.interceptVector.toArray(), theirs.interceptVector.toArray(), atol=2e-4)
    assert ours.transform(frame).dtypes == theirs.transform(frame).dtypes
    found = outputs(ours, frame)
    for own, expected in zip(found, outputs(theirs, frame), strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-3)
    vectors = [row[0] for row in frame.select(ours.getFeaturesCol()).collect()]
    np.testing.assert_allclose([ours.predictProbability(each).values for each in vectors], found[1])
    assert [ours.predict(each) for each in vectors] == found[2].tolist()


def test_a_label_that_never_occurs_has_no_chance(frame):
    params = {"regParam": 0.1, "labelCol": "from_one"}
    ours, theirs = (
        outputs(kind(**params).fit(frame), frame) for kind in (LogisticEnsemble, LogisticRegression)
    )
    assert not ours[1][:, 0].any()
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-3)
    assert set(ours[2]) == {1, 2}


@slow
def test_an_indexers_classes_count_though_absent(frame):
    indexed = StringIndexer(inputCol="label", outputCol="y", handleInvalid="keep").fit(frame).transform(frame)
    assert LogisticEnsemble(labelCol="y").fit(indexed).numClasses == 3


@pytest.mark.parametrize("label", ["label", pytest.param("three", marks=slow)])
def test_every_form_of_input_gives_the_same_output(frame, label, monkeypatch):
    params = {"regParam": 0.01, "labelCol": label}
    model = LogisticEnsemble(**params).fit(frame)
    raw = LogisticEnsemble(inputCols=RAW, **params).fit(frame)
    expected = outputs(model, frame)[0]
    np.testing.assert_allclose(outputs(raw, frame)[0], expected, atol=1e-4)
    np.testing.assert_allclose(raw.predictRaw(frame.first()).values, expected[0], atol=1e-4)
    np.testing.assert_allclose(outputs(model.copy().setFeaturesCol("array"), frame)[0], expected)
    monkeypatch.setattr(margins, "_MOST_ITEMS", 0)
    renamed = frame.withColumnRenamed("features", "a.`b")
    np.testing.assert_allclose(outputs(model.setFeaturesCol("a.`b"), renamed)[0], expected)


def test_extreme_missing_and_misshapen_vectors(spark, frame):
    model = LogisticEnsemble(featuresCol="array").fit(frame)
    means = np.mean([row[0] for row in frame.select("array").collect()], axis=0)
    given = [[1e6, 0.0, 0.0], [float("nan"), 1.0, None], [float("inf"), 1.0, 1.0], None]
    filled = np.array([given[0], [means[0], 1, means[2]], [means[0], 1, 1], means])
    raw, chances, _ = outputs(model, spark.createDataFrame([(row,) for row in given], "array array<double>"))
    np.testing.assert_allclose(raw[:, 1], filled @ model.coefficients.values + model.intercept, atol=1e-6)
    assert chances[0].tolist() == [0, 1]
    with pytest.raises(Exception, match=r"takes 3 features.* vector of 4"):
        model.transform(spark.sql("SELECT array(1D, 2D, 3D, id) AS array FROM range(1)")).collect()
    with pytest.raises(DataError, match="'prediction' already exists"):
        model.transform(frame.withColumnRenamed("id", "prediction"))


def test_simple_equals_mllib_on_the_best_feature(frame):
    ours = SimpleLinearRegression(labelCol="amount", weightCol="w").fit(frame)
    rows = np.array(frame.select(*RAW, "amount", "w").collect())
    spread = np.cov(rows[:, :4].T, aweights=rows[:, 4])
    best = int(np.argmax(spread[3, :3] ** 2 / spread.diagonal()[:3]))
    alone = VectorAssembler(inputCols=[RAW[best]], outputCol="one").transform(frame)
    theirs = LinearRegression(featuresCol="one", labelCol="amount", weightCol="w").fit(alone)
    assert (ours.attribute, ours.numFeatures) == (f"features[{best}]", 3)
    np.testing.assert_allclose(ours.coefficients.values, np.eye(3)[best] * theirs.coefficients[0])
    assert ours.intercept == pytest.approx(theirs.intercept)
    assert ours.summary.r2 == pytest.approx(theirs.summary.r2)
    expected = outputs(theirs, alone, ["prediction"])
    np.testing.assert_allclose(outputs(ours, frame, ["prediction"]), expected)
    raw = SimpleLinearRegression(inputCols=RAW, labelCol="amount", weightCol="w").fit(frame)
    np.testing.assert_allclose(outputs(raw, frame, ["prediction"]), expected)


@slow
def test_constant_features_give_the_mean(frame):
    constant = frame.selectExpr("array(1D, 2D) AS features", "label")
    mean = constant.selectExpr("avg(label)").first()[0]
    simple, logistic = SimpleLinearRegression().fit(constant), LogisticEnsemble().fit(constant)
    assert simple.coefficients.values.tolist() == logistic.coefficients.values.tolist() == [0, 0]
    assert simple.transform(constant).first().prediction == pytest.approx(mean)
    assert logistic.transform(constant).first().probability[1] == pytest.approx(mean)


@slow
def test_the_search_reports_its_penalty(frame):
    searched = LogisticEnsemble(searchRegParam=True).fit(frame)
    assert searched.getRegParam() > 0
    theirs = LogisticRegression(regParam=searched.getRegParam()).fit(frame)
    np.testing.assert_allclose(searched.coefficients.values, theirs.coefficients.values, atol=1e-3)
    assert searched.summary.areaUnderROC == pytest.approx(theirs.summary.areaUnderROC, abs=1e-3)


def matrix(*rows):
    return Matrices.dense(len(rows), len(rows[0]), np.ravel(rows, order="F"))


@pytest.mark.parametrize(
    "params",
    [
        {
            "lowerBoundsOnCoefficients": matrix([-np.inf, 0.01, 0]),
            "upperBoundsOnIntercepts": Vectors.dense(-2),
        },
        {
            "regParam": 0.05,
            "labelCol": "three",
            "lowerBoundsOnCoefficients": matrix([0, 0, 0], [0.1, 0, 0], [0, 0, -np.inf]),
            "upperBoundsOnCoefficients": matrix([1, 1, 1], [0.1, 1, 1], [0.5, 1, 0.3]),
            "lowerBoundsOnIntercepts": Vectors.dense(1, -np.inf, 0),
            "upperBoundsOnIntercepts": Vectors.dense(2, 0, np.inf),
        },
        pytest.param(
            {"regParam": 0.1, "featuresCol": "scattered", "upperBoundsOnCoefficients": matrix([0.02] * 60)},
            marks=slow,
        ),
        pytest.param(
            {"regParam": 0.1, "standardization": False, "lowerBoundsOnIntercepts": Vectors.dense(1)},
            marks=slow,
        ),
        pytest.param(
            {"regParam": 0.1, "labelCol": "three", "weightCol": "w", "fitIntercept": False}
            | {"lowerBoundsOnCoefficients": matrix(*[[0, 0, 0]] * 3)},
            marks=slow,
        ),
    ],
)
def test_bounds_equal_mllibs(frame, params, tmp_path):
    ours, theirs = (kind(tol=1e-12, **params).fit(frame) for kind in (LogisticEnsemble, LogisticRegression))
    ours.save(str(tmp_path / "bounded"))
    ours = type(ours).load(str(tmp_path / "bounded"))
    for part, side in ("coefficientMatrix", "Coefficients"), ("interceptVector", "Intercepts"):
        found = getattr(ours, part).toArray()
        np.testing.assert_allclose(found, getattr(theirs, part).toArray(), atol=2e-4)
        for name, holds in (
            (f"lowerBoundsOn{side}", np.greater_equal),
            (f"upperBoundsOn{side}", np.less_equal),
        ):
            assert name not in params or holds(found, ours.getOrDefault(name).toArray()).all()


def test_raw_columns_take_directions(frame):
    model = LogisticEnsemble(inputCols=RAW, increasing=["a", "b"], decreasing=["c"]).fit(frame)
    alone = LogisticEnsemble(inputCols=["a"]).fit(frame)
    assert list(model.coefficients) == pytest.approx([alone.coefficients[0], 0, 0], rel=1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(LogisticEnsemble, LogisticRegression), (SimpleLinearRegression, LinearRegression)]
)
def test_mllibs_params_and_methods_are_all_there(spark, ours, theirs):
    defaults = [
        {param.name: value for param, value in kind().extractParamMap().items()} for kind in (ours, theirs)
    ]
    assert defaults[1].items() <= defaults[0].items()
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(ours))
    with pytest.raises(TypeError, match="regparam"):
        ours(regparam=1)


@pytest.mark.parametrize(
    ("kind", "params", "error", "message"),
    [
        (LogisticEnsemble, {"lowerBoundsOnIntercepts": [0.0, 0.0]}, UsageError, "must be 1 by 3"),
        (
            LogisticEnsemble,
            {"lowerBoundsOnIntercepts": [1], "upperBoundsOnIntercepts": [0]},
            UsageError,
            "at most",
        ),
        (LogisticEnsemble, {"lowerBoundsOnIntercepts": [0], "inputCols": RAW}, UsageError, "by position"),
        (LogisticEnsemble, {"increasing": ["a"]}, UsageError, "without inputCols"),
        (LogisticEnsemble, {"regParam": -1}, UsageError, "regParam must be"),
        (LogisticEnsemble, {"regParam": 1, "searchRegParam": True}, UsageError, "searchRegParam"),
        (LogisticEnsemble, {"featuresCol": "a"}, DataError, "set inputCols"),
        (LogisticEnsemble, {"featuresCol": "array", "inputCols": RAW}, UsageError, "not both"),
        (LogisticEnsemble, {"labelCol": "array"}, DataError, "must be numeric"),
        (LogisticEnsemble, {"labelCol": "signed"}, DataError, "whole numbers from 0"),
        (LogisticEnsemble, {"labelCol": "three", "family": "binomial"}, DataError, "3 classes"),
        (SimpleLinearRegression, {"regParam": 0.1}, UsageError, "no penalty"),
        (SimpleLinearRegression, {"loss": "huber"}, UsageError, "squaredError"),
    ],
)
def test_what_cannot_be_fitted_is_refused(frame, kind, params, error, message):
    with pytest.raises(error, match=message):
        kind(**params).fit(frame.selectExpr("*", "2 * label - 1 AS signed"))

"""The Param `shape`: MLlib's lines by default, and curves and pairs on request."""

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import Imputer, VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions

import lrspark
from lrcore.errors import DataError, LrsparkError, UsageError
from lrspark.ml import LogisticEnsemble, LogisticEnsembleModel
from sql_support import to_frame

pytestmark = pytest.mark.spark
slow = pytest.mark.cluster
ROWS = 1500
NUMBERS = ["a", "same", "b", "c"]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(5)
    a, b, c = random.normal(size=(3, ROWS))
    start = np.datetime64("2024-01-01") + random.integers(300, size=ROWS)
    days = random.integers(40, size=ROWS)
    margin = 2 * np.cos(2 * a) + 2 * b * c + b + (days - 20) / 30 + random.logistic(size=ROWS) / 2
    columns = {"id": np.arange(ROWS), "a": pa.array(a, mask=random.random(ROWS) < 0.05), "b": b, "c": c}
    columns |= {"same": np.zeros(ROWS), "start": start, "end": start + days}
    return pa.table(columns | {"label": (margin > 0) * 1.0, "three": np.digitize(margin, [-1, 1])})


@pytest.fixture(scope="module")
def frame(spark, table, tmp_path_factory):
    assembler = VectorAssembler(inputCols=NUMBERS, outputCol="features", handleInvalid="keep")
    return assembler.transform(to_frame(spark, table, tmp_path_factory.mktemp("shapes")))


def chances(model, frame):
    return np.array([row[0].values for row in model.transform(frame).select("probability").collect()])


def scored(model, table):
    """By lrspark's own scorer, from a table in memory."""
    positions = {f"features[{place}]": table[name] for place, name in enumerate(NUMBERS)}
    scores = lrspark.score(model.model, pa.table(table.to_pydict() | positions), keep=[])
    own = np.column_stack(scores.columns[1:])
    return own if own.shape[1] > 1 else np.column_stack([1 - own, own])


@pytest.mark.parametrize("strength", [0.0, 0.05])
def test_the_default_is_mllibs_with_gaps_and_two_dates(frame, strength):
    def assembled(rows):
        times = {name: functions.unix_date(name) * 86_400_000.0 for name in ("start", "end")}
        return VectorAssembler(inputCols=inputs, outputCol="x").transform(
            filler.transform(rows.withColumns(times))
        )

    inputs, filler = ["a", "b", "start", "end"], Imputer(inputCol="a", outputCol="a").fit(frame)
    ours = LogisticEnsemble(inputCols=inputs, regParam=strength).fit(frame)
    theirs = LogisticRegression(featuresCol="x", regParam=strength, tol=1e-14, maxIter=500).fit(
        assembled(frame)
    )
    later = frame.withColumns({name: functions.date_add(name, 200) for name in ("start", "end")})
    assert ours.getShape() == "lines"
    np.testing.assert_allclose(ours.coefficients, theirs.coefficients, rtol=1e-3)
    np.testing.assert_allclose(chances(ours, later), chances(theirs, assembled(later)), atol=1e-4)


@pytest.mark.parametrize(
    "params",
    [
        {"inputCols": [*NUMBERS, "start", "end"], "searchRegParam": True},
        {"inputCols": NUMBERS, "labelCol": "three", "regParam": 0.001},
        {},
        pytest.param({"family": "multinomial", "regParam": 0.001, "elasticNetParam": 0.5}, marks=slow),
    ],
    ids=str,
)
def test_a_model_with_pairs_scores_alike_in_every_way(frame, table, tmp_path, params):
    model = LogisticEnsemble(shape="pairs", **params).fit(frame)
    expected = scored(model, table)
    assert model.model.describe()["shape"] == "pairs"
    assert np.mean(expected.argmax(axis=1) == table[model.getLabelCol()].to_numpy()) > 0.7
    assert model.transform(frame).columns == [*frame.columns, "rawPrediction", "probability", "prediction"]
    model.save(str(tmp_path / "model"))
    loaded = LogisticEnsembleModel.load(str(tmp_path / "model"))
    assert loaded.getShape() == "pairs"
    assert loaded.coefficientMatrix == model.coefficientMatrix
    assert loaded.coefficientMatrix.numCols == loaded.numFeatures < 12
    np.testing.assert_allclose(chances(loaded, frame), expected, atol=1e-9)
    for row, own in zip(frame.take(40), expected, strict=False):
        value = row if "inputCols" in params else row.features
        np.testing.assert_allclose(model.predictProbability(value), own, atol=1e-9)
        assert loaded.predict(value) == own.argmax()


def test_each_param_map_gets_its_own_shape_and_penalty(frame, table):
    estimator = LogisticEnsemble()
    grid = [("curves", 0.001), ("lines", 0.001), ("curves", 1.0)]
    maps = [{estimator.shape: shape, estimator.regParam: strength} for shape, strength in grid]
    models = [model for _, model in estimator.fitMultiple(frame, maps)]
    assert [(model.model.describe()["shape"], model.model.fit.l2) for model in models] == grid
    curved = models[0]
    slopes = [curved.model.coefficients.get(f"features[{place}]", 0) for place in range(4)]
    assert curved.coefficients.tolist() == slopes
    assert slopes[1] == 0 < slopes[2]
    renamed = frame.select(functions.array(*NUMBERS).alias("x"))
    np.testing.assert_allclose(chances(curved.setFeaturesCol("x"), renamed), scored(curved, table), atol=1e-9)
    assert len(chances(curved, frame.selectExpr("if(id = 0, NULL, features) AS x"))) == ROWS
    with pytest.raises(DataError, match="takes 4 features"):
        curved.predict(Vectors.dense([1.0]))


def test_what_cannot_take_a_shape_is_refused(spark):
    def vectors(*sizes):
        rows = [(Vectors.sparse(size, [0], [place]), place % 2) for place, size in enumerate(sizes)]
        return spark.createDataFrame(rows, ["features", "label"]).coalesce(1)

    with pytest.raises(UsageError, match="shape must be lines, curves or pairs"):
        LogisticEnsemble(shape="trees").fit(vectors(2, 2))
    with pytest.raises(UsageError, match="as inputCols"):
        LogisticEnsemble(shape="curves").fit(vectors(5000, 5000))
    with pytest.raises(LrsparkError, match="holds a vector of 3"):
        LogisticEnsemble(shape="curves").fit(vectors(2, 3))

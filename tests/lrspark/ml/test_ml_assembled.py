"""Reading an assembler's inputs in place of its vectors changes nothing but the plan."""

import numpy as np
import pytest
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions

from lrcore.errors import LrsparkError
from lrspark.engines.spark.plans import assembled
from lrspark.ml import LogisticEnsemble, SimpleLinearRegression

pytestmark = pytest.mark.spark
INPUTS = ["whole", "a b", "flag", "money"]


@pytest.fixture(scope="module")
def raw(spark):
    return spark.range(0, 200, 1, 1).selectExpr(
        "id",
        "int(id % 7 + 1) AS whole",
        "sin(id) AS `a b`",
        "id % 3 = 0 AS flag",
        "cast(id % 11 / 4 + 1 AS decimal(6, 2)) AS money",
        "double(sin(id) + cos(id * id) > 0) AS label",
        "double(abs(hash(id)) % 3) AS three",
    )


def assemble(frame, invalid="error", inputs=INPUTS):
    return VectorAssembler(inputCols=inputs, outputCol="features", handleInvalid=invalid).transform(frame)


def only_vectors(frame):
    return frame.drop(*INPUTS)


def scores(model, frame):
    name = "probability" if model.hasParam("probabilityCol") else "prediction"
    return np.array([np.asarray(row[0]) for row in model.transform(frame).select(name).collect()])


def with_cell(frame, value):
    return frame.withColumn("a b", functions.expr(f"if(id = 5, double({value}), `a b`)"))


@pytest.mark.parametrize(
    "estimator",
    [
        lambda: LogisticEnsemble(regParam=0.01),
        lambda: LogisticEnsemble(labelCol="three"),
        SimpleLinearRegression,
    ],
)
def test_fits_and_scores_are_those_of_the_vectors(raw, estimator):
    frame = assemble(raw).where("id > 0")
    model, reference = estimator().fit(frame), estimator().fit(only_vectors(frame))
    np.testing.assert_allclose(scores(model, frame), scores(reference, only_vectors(frame)), atol=1e-7)
    assert model.transform(frame).columns[: len(frame.columns)] == frame.columns
    plan = model.transform(frame).select("prediction")._jdf.queryExecution().optimizedPlan().toString()
    assert "UDF" not in plan
    for value in "NULL", "'nan'", "'inf'":
        kept = assemble(with_cell(raw, value), "keep")
        np.testing.assert_allclose(scores(model, kept), scores(model, only_vectors(kept)), atol=1e-12)


@pytest.mark.parametrize("value", ["NULL", "'nan'"])
def test_a_strict_assembler_still_refuses_a_missing_value(raw, value):
    model, gappy = SimpleLinearRegression(labelCol="money").fit(assemble(raw)), with_cell(raw, value)
    with pytest.raises(LrsparkError, match="handleInvalid"):
        LogisticEnsemble().fit(assemble(gappy))
    with pytest.raises(Exception, match="handleInvalid"):
        scores(model, assemble(gappy))
    assert len(scores(model, assemble(gappy, "skip"))) == 199


def test_inputs_that_changed_or_left_are_not_read(raw):
    frame = assemble(raw)
    assert assembled(frame.sample(0.5).orderBy("id").limit(9), "features").names == INPUTS
    assert assembled(frame.withColumn("whole", frame.whole + 1), "features") is None
    assert assembled(frame.union(assemble(raw, inputs=INPUTS[::-1])), "features") is None
    assert (
        assembled(frame.withColumn("features", array_to_vector(functions.array("whole"))), "features") is None
    )
    assert assembled(assemble(frame.withColumnRenamed("features", "v"), inputs=["v"]), "features") is None

"""Tuning, saving and streaming, on classic Spark and, in a process of its own, on Connect."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator, RegressionEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import (
    CrossValidator,
    CrossValidatorModel,
    ParamGridBuilder,
    TrainValidationSplit,
    TrainValidationSplitModel,
)
from pyspark.sql import SparkSession

from lrcore.errors import DataError
from lrspark.ml import (
    LogisticEnsemble,
    LogisticEnsembleModel,
    SimpleLinearRegression,
    SimpleLinearRegressionModel,
    logistic,
)

pytestmark = pytest.mark.spark
slow = pytest.mark.cluster


def table(spark):
    random = np.random.default_rng(1)
    a, b, noise = random.standard_normal((3, 400))
    level = random.choice(["x", "y", "z"], 400)
    amount = 2 * a - b + (level == "y") + noise
    columns = a, b, level, amount, (amount > 0) * 1.0
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    return spark.createDataFrame(rows, ["a", "b", "level", "amount", "label"]).coalesce(1)


def assembler():
    return VectorAssembler(inputCols=["a", "b"], outputCol="features")


def saved_twice_and_loaded(stage, kind, path):
    stage.save(str(path))
    stage.write().overwrite().save(str(path))
    return kind.load(str(path))


def test_a_pipeline_is_saved_loaded_and_scores_a_stream(spark, tmp_path):
    frame = table(spark)
    stages = [
        assembler(),
        SimpleLinearRegression(labelCol="amount", predictionCol="line"),
        LogisticEnsemble(inputCols=["line", "b", "level"], regParam=0.01, threshold=0.9),
    ]
    model = Pipeline(stages=stages).fit(frame)
    expected = model.transform(frame).collect()
    assert all(row.prediction == (row.probability[1] > 0.9) for row in expected)
    model.write().overwrite().save(str(tmp_path / "model"))
    loaded = PipelineModel.load(str(tmp_path / "model"))

    frame.write.parquet(str(tmp_path / "in"))
    stream = loaded.transform(spark.readStream.schema(frame.schema).parquet(str(tmp_path / "in")))
    writer = stream.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
    assert spark.read.parquet(str(tmp_path / "out")).collect() == expected


def test_a_stage_is_saved_and_overwritten_on_its_own(spark, tmp_path):
    frame = table(spark)
    estimator = LogisticEnsemble(inputCols=["a", "level"], family="multinomial", thresholds=[0.3, 0.7])
    model = estimator.fit(frame)
    estimator.save(str(tmp_path / "stage"))
    assert LogisticEnsemble.load(str(tmp_path / "stage")).extractParamMap() == estimator.extractParamMap()
    with pytest.raises(Exception, match="already exists"):
        model.save(str(tmp_path / "stage"))
    model.write().overwrite().save(str(tmp_path / "stage"))
    loaded = LogisticEnsembleModel.load(str(tmp_path / "stage"))
    assert loaded.transform(frame).collect() == model.transform(frame).collect()
    assert model.hasSummary and not loaded.hasSummary
    with pytest.raises(DataError, match="not a SimpleLinearRegressionModel"):
        SimpleLinearRegressionModel.load(str(tmp_path / "stage"))


def test_param_maps_share_passes_and_threads_take_each_model_once(spark, monkeypatch):
    frame, estimator = table(spark), LogisticEnsemble(inputCols=["a", "b"])
    grid = (
        ParamGridBuilder()
        .addGrid(estimator.regParam, [0.0, 0.1, 1.0])
        .addGrid(estimator.threshold, [0.2, 0.5])
        .build()
    )
    calls, train_each = [], logistic.train_each
    monkeypatch.setattr(logistic, "train_each", lambda *given: calls.append(given) or train_each(*given))
    iterator = estimator.fitMultiple(frame, grid)
    with ThreadPoolExecutor(3) as pool:
        models = dict(pool.map(lambda _: next(iterator), grid))
    assert (len(calls), sorted(models)) == (1, list(range(6)))
    assert [models[n].getThreshold() for n in range(6)] == [params[estimator.threshold] for params in grid]
    alone = estimator.fit(frame, grid[3])
    np.testing.assert_allclose(models[3].coefficients.values, alone.coefficients.values, atol=1e-5)


@slow
def test_cross_validation_equals_mllibs_and_is_saved(spark, tmp_path):
    frame = assembler().transform(table(spark))

    def tuner(estimator):
        grid = (
            ParamGridBuilder()
            .addGrid(estimator.regParam, [0.01, 0.3])
            .addGrid(estimator.elasticNetParam, [0, 1])
            .build()
        )
        judge = BinaryClassificationEvaluator()
        return CrossValidator(
            estimator=estimator, estimatorParamMaps=grid, evaluator=judge, numFolds=2, parallelism=2, seed=1
        )

    ours = saved_twice_and_loaded(tuner(LogisticEnsemble()), CrossValidator, tmp_path / "tuner").fit(frame)
    np.testing.assert_allclose(ours.avgMetrics, tuner(LogisticRegression()).fit(frame).avgMetrics, atol=1e-3)
    loaded = saved_twice_and_loaded(ours, CrossValidatorModel, tmp_path / "model")
    assert loaded.transform(frame).collect() == ours.transform(frame).collect()


@slow
def test_a_tuned_pipeline_is_saved(spark, tmp_path):
    frame, line = table(spark), SimpleLinearRegression(labelCol="amount")
    tuned = TrainValidationSplit(
        estimator=Pipeline(stages=[line]),
        estimatorParamMaps=ParamGridBuilder().addGrid(line.inputCols, [["b"], ["a", "b"]]).build(),
        evaluator=RegressionEvaluator(labelCol="amount"),
        seed=1,
    ).fit(frame)
    loaded = saved_twice_and_loaded(tuned, TrainValidationSplitModel, tmp_path / "model")
    assert loaded.bestModel.stages[0].attribute == "a"
    assert loaded.transform(frame).collect() == tuned.transform(frame).collect()


ON_CONNECT = [
    test_a_pipeline_is_saved_loaded_and_scores_a_stream,
    test_a_stage_is_saved_and_overwritten_on_its_own,
    test_cross_validation_equals_mllibs_and_is_saved,
    test_a_tuned_pipeline_is_saved,
]


@slow
def test_the_same_on_connect(tmp_path):
    pytest.importorskip("pyspark", minversion="4.0")
    from deployment import (
        LOOPBACK,
        SPARK_HOME,
        environment,
        free_port,
        listens,
        running,
        settings,
        succeeded,
        wait_until,
    )

    port, env = free_port(), environment(PYSPARK_PYTHON=sys.executable)
    values = {
        "connect.grpc.binding.address": LOOPBACK,
        "connect.grpc.binding.port": port,
        "driver.host": LOOPBACK,
    }
    values |= {"ui.enabled": "false", "sql.shuffle.partitions": 2}
    server = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    command = [SPARK_HOME / "bin/spark-submit", "--master", "local[2]", *settings(values), *server]
    with running(command, tmp_path / "server.log", env) as process:
        wait_until(lambda: listens(port), process)
        printed = succeeded([sys.executable, __file__, tmp_path, f"sc://{LOOPBACK}:{port}"], tmp_path, env)
    assert printed.count("passed") == len(ON_CONNECT)


if __name__ == "__main__":
    remote = SparkSession.builder.remote(sys.argv[2]).getOrCreate()
    for test in ON_CONNECT:
        test(remote, Path(sys.argv[1], test.__name__))
        print("passed", test.__name__, flush=True)
    remote.stop()

"""The Spark session, and the peers on it. As a script, `mllib.py TABLE SCALE OUTPUT`, for spark-submit."""

import os
import pickle
import sys
from functools import cache
from pathlib import Path

import numpy as np
from judges import Fit, best_attribute
from measure import Data, scratch
from peers import from_coefficients

SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", "12g"),
    "spark.driver.extraJavaOptions": "--add-modules=jdk.incubator.vector",
    "spark.sql.files.maxPartitionBytes": "1g",
    "spark.sql.shuffle.partitions": "2",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}
ENVIRONMENT = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
COMPARED_ROWS = 10_000


@cache
def session():
    from pyspark.sql import SparkSession

    os.environ.update(ENVIRONMENT)
    return SparkSession.builder.config(map=SETTINGS).getOrCreate()


def scan(path):
    return session().read.parquet(path)


def filtered(path):
    """Every row, but no longer a bare scan that lrspark could read by itself."""
    return scan(path).where("id >= 0")


def assembled(data, frame):
    from pyspark.ml.feature import VectorAssembler

    return VectorAssembler(inputCols=data.features, outputCol="features").transform(frame)


def probabilities(transformed):
    from pyspark.ml.functions import vector_to_array

    return transformed.select("id", vector_to_array("probability")[1].alias("probability"))


def in_order(scored):
    return scored.toArrow().sort_by("id")["probability"].to_numpy()


def first_rows(scored):
    return in_order(scored.where(f"id < {COMPARED_ROWS}").select("id", "probability"))


def computed(scored):
    """Computes every row's probability and stores none. Returns a way to fetch some for comparison."""
    scored.select("id", "probability").write.format("noop").mode("overwrite").save()
    return lambda: first_rows(scored)


def regr_r2(data):
    row = scan(data.path).selectExpr(*(f"regr_r2(amount, {name})" for name in data.features)).first()
    return best_attribute(data.features, list(row))


def correlation(data):
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.stat import Correlation

    vectors = VectorAssembler(inputCols=[*data.features, "amount"], outputCol="all").transform(
        scan(data.path)
    )
    return best_attribute(data.features, Correlation.corr(vectors, "all").first()[0].toArray()[-1, :-1] ** 2)


def regr_groups(data):
    from pyspark.sql.functions import expr

    lines = ", ".join(
        f"struct(regr_r2(amount, {x}) r2, regr_slope(amount, {x}) b, regr_intercept(amount, {x}) a)"
        for x in data.features
    )
    best = scan(data.path).groupBy("group").agg(expr(f"greatest({lines}) best"), expr("count(*) size"))
    table = best.where("size > 2").select("group", "best.*").toArrow()
    return lambda: table.sort_by("group")["r2"]


def estimator(**params):
    from pyspark.ml.classification import LogisticRegression

    session()  # an estimator needs its JVM
    return LogisticRegression(**params)


def fit_of(data, model):
    return from_coefficients(data, model.intercept, np.asarray(model.coefficients.toArray()))


def logistic(data, estimator=estimator):
    return fit_of(data, estimator(labelCol="y", regParam=data.l2).fit(assembled(data, scan(data.path))))


def search(data, estimator=estimator):
    from pyspark.ml.evaluation import MulticlassClassificationEvaluator
    from pyspark.ml.tuning import TrainValidationSplit

    learner = estimator(labelCol="y")
    tuner = TrainValidationSplit(
        estimator=learner,
        estimatorParamMaps=[{learner.regParam: l2} for l2 in data.penalties],
        evaluator=MulticlassClassificationEvaluator(labelCol="y", metricName="logLoss"),
        trainRatio=0.9,
        seed=0,
    )
    return fit_of(data, tuner.fit(assembled(data, scan(data.path)).select("features", "y")).bestModel)


def hashed(data):
    """The numbers of clicks have unit variance, so without standardisation the penalty is lrspark's."""
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import FeatureHasher

    hasher = FeatureHasher(inputCols=data.features, outputCol="features")
    learner = estimator(labelCol="y", regParam=data.l2, standardization=False)
    model = Pipeline(stages=[hasher, learner]).fit(scan(data.path))
    return Fit(lambda path: in_order(probabilities(model.transform(scan(path)))))


def model_with(intercept, slopes):
    """An MLlib model with the given coefficients, so that both sides must give the same probabilities."""
    from pyspark.ml.classification import LogisticRegressionModel
    from pyspark.ml.common import _py2java
    from pyspark.ml.linalg import Vectors

    context = session().sparkContext
    construct = context._jvm.org.apache.spark.ml.classification.LogisticRegressionModel
    return LogisticRegressionModel(construct("given", _py2java(context, Vectors.dense(slopes)), intercept))


def score_files(data, model):
    probabilities(model.transform(assembled(data, scan(data.path)))).write.parquet(
        scratch("mllib"), "overwrite"
    )
    return lambda: first_rows(scan(scratch("mllib")))


def score_frame(data, model):
    return computed(probabilities(model.transform(assembled(data, filtered(data.path)))))


if __name__ == "__main__":
    _table, _scale, _output = sys.argv[1:]
    Path(_output).write_bytes(pickle.dumps(logistic(Data(_table, float(_scale)))))

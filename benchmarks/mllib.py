"""The Spark session and its peers. As a script, `mllib.py TABLE SCALE TOL OUTPUT`, for spark-submit."""

import os
import pickle
import sys
from contextlib import contextmanager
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
# The default of 1e-6 takes three times the iterations for the same loss. The size of blocks changes little.
TOLERANCES = (1e-2, 1e-3, 1e-4)
COLUMNS_TO_A_QUERY = 8  # one query of 20 or more aggregates is several times slower than many small ones


@cache
def session():
    from pyspark.sql import SparkSession

    os.environ.update(ENVIRONMENT)
    return SparkSession.builder.config(map=SETTINGS).getOrCreate()


@contextmanager
def compiled():
    """The JVM interprets a method of over 8,000 bytes, as Spark generates for a stage of many columns."""
    session().conf.set("spark.sql.codegen.hugeMethodLimit", "8000")
    try:
        yield
    finally:
        session().conf.unset("spark.sql.codegen.hugeMethodLimit")


@contextmanager
def cached(frame):
    """MLlib reads its input once for the columns' spreads, and again for its own cache."""
    frame = frame.select("features", "y").cache()
    try:
        yield frame
    finally:
        frame.unpersist(blocking=True)


def scan(path):
    return session().read.parquet(path)


def filtered(path):
    """Every row, but through a filter that only Spark evaluates, so that lrspark cannot read the files."""
    return scan(path).where("abs(id) >= 0")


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


def correlations(data):
    frame, found = scan(data.path), []
    for start in range(0, len(data.features), COLUMNS_TO_A_QUERY):
        names = data.features[start : start + COLUMNS_TO_A_QUERY]
        found += frame.selectExpr(*(f"corr(amount, {name})" for name in names)).first()
    return best_attribute(data.features, np.square(found))


def grouped_sums(data):
    """Plain sums take a third of the time of regr_r2, regr_slope and regr_intercept."""
    from pyspark.sql.functions import expr

    def centred(a, b):
        return f"(sum({a} * {b}) - sum({a}) * sum({b}) / count(*))"

    def line(x):
        slope = f"try_divide({centred(x, 'amount')}, {centred(x, x)})"
        r2 = f"try_divide({slope} * {centred(x, 'amount')}, {centred('amount', 'amount')})"
        return f"struct({r2} r2, {slope} b, (sum(amount) - {slope} * sum({x})) / count(*) a)"

    lines = ", ".join(map(line, data.features))
    best = scan(data.path).groupBy("group").agg(expr(f"greatest({lines}) best"), expr("count(*) size"))
    table = best.where("size > 2").select("group", "best.*").toArrow()
    return lambda: table.sort_by("group")["r2"]


def estimator(**params):
    from pyspark.ml.classification import LogisticRegression

    session()  # an estimator needs its JVM
    return LogisticRegression(**params)


def fit_of(data, model):
    return from_coefficients(data, model.intercept, np.asarray(model.coefficients.toArray()))


@compiled()
def logistic(data, tol):
    with cached(assembled(data, scan(data.path))) as rows:
        return fit_of(data, estimator(labelCol="y", regParam=data.l2, tol=tol).fit(rows))


@compiled()
def search(data, estimator=estimator, **params):
    from pyspark.ml.evaluation import MulticlassClassificationEvaluator
    from pyspark.ml.tuning import TrainValidationSplit

    learner = estimator(labelCol="y", **params)
    tuner = TrainValidationSplit(
        estimator=learner,
        estimatorParamMaps=[{learner.regParam: l2} for l2 in data.penalties],
        evaluator=MulticlassClassificationEvaluator(labelCol="y", metricName="logLoss"),
        trainRatio=0.9,
        seed=0,
        parallelism=2,
    )
    with cached(assembled(data, scan(data.path))) as rows:
        return fit_of(data, tuner.fit(rows).bestModel)


def hashed(data, tol):
    """The numbers of clicks have unit variance, so without standardisation the penalty is lrspark's."""
    from pyspark.ml.feature import FeatureHasher

    hasher = FeatureHasher(inputCols=data.features, outputCol="features")
    learner = estimator(labelCol="y", regParam=data.l2, standardization=False, tol=tol)
    with cached(hasher.transform(scan(data.path))) as rows:
        model = learner.fit(rows)
    return Fit(lambda path: in_order(probabilities(model.transform(hasher.transform(scan(path))))))


def boosted(data):
    """Trees take no missing value, so a gap is a number below all others. Larger steps suit so few trees."""
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.ml.classification import GBTClassifier
    from pyspark.ml.feature import StringIndexer, VectorAssembler

    def filled(path):
        return scan(path).fillna(-1e30)

    frame, levels = filled(data.path), [name for name in data.features if name.startswith("c")]
    codes = {name: f"{name}_code" for name in levels}
    indexer = StringIndexer(inputCols=levels, outputCols=list(codes.values()), handleInvalid="keep")
    inputs = [codes.get(name, name) for name in data.features]
    encoder = Pipeline(stages=[indexer, VectorAssembler(inputCols=inputs, outputCol="features")]).fit(frame)
    bins = max(map(len, encoder.stages[0].labelsArray)) + 1  # the fewest that it accepts
    with cached(encoder.transform(frame)) as rows:
        trees = GBTClassifier(labelCol="y", stepSize=0.3, maxBins=bins, seed=0).fit(rows)
    model = PipelineModel([encoder, trees])
    return Fit(lambda path: in_order(probabilities(model.transform(filled(path)))))


def model_with(intercept, slopes):
    """An MLlib model with the given coefficients, so that both sides must give the same probabilities."""
    from pyspark.ml.classification import LogisticRegressionModel
    from pyspark.ml.common import _py2java
    from pyspark.ml.linalg import Vectors

    context = session().sparkContext
    construct = context._jvm.org.apache.spark.ml.classification.LogisticRegressionModel
    return LogisticRegressionModel(construct("given", _py2java(context, Vectors.dense(slopes)), intercept))


@compiled()
def score_files(data, model):
    probabilities(model.transform(assembled(data, scan(data.path)))).write.parquet(
        scratch("mllib"), "overwrite"
    )
    return lambda: first_rows(scan(scratch("mllib")))


@compiled()
def score_frame(data, model):
    return computed(probabilities(model.transform(assembled(data, filtered(data.path)))))


if __name__ == "__main__":
    _table, _scale, _tol, _output = sys.argv[1:]
    Path(_output).write_bytes(pickle.dumps(logistic(Data(_table, float(_scale)), float(_tol))))

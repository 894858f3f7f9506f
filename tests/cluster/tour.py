"""`tour.py FOLDER [MASTER]` prints the figures of the main features, in whichever Python runs it.

FOLDER holds the example customers. Every environment and engine must print the same figures.
"""

import json
import sys
import tempfile
from contextlib import nullcontext

import pyarrow.parquet as pq
from pyarrow import csv

import lrspark
from lrspark.engines.spark.session import spark_session

LEFT_OUT = ["customer_id", "next_year_spend"]
NUMBERS = ["monthly_charge", "data_gb", "support_calls"]


def files(folder, spark):
    data, new = f"{folder}/customers.csv", f"{folder}/new_customers.csv"
    scratch = tempfile.mkdtemp(dir=folder)
    churn = {"target": "churned", "exclude": LEFT_OUT, "spark": spark}
    spend = {"target": "next_year_spend", "exclude": ["customer_id"], "spark": spark}
    models = {
        "default": lrspark.train_logistic(data, **churn),
        "passes": lrspark.train_logistic(data, l2=0.001, sample_rows=1000, text=["internet"], **churn),
        "where": lrspark.train_logistic(data, l2=0, where="signed_up >= '2022-01-01' AND age > 20", **churn),
        "linear": lrspark.train_linear(data, l2=0, **spend),
        "simple": lrspark.train_simple(data, **spend),
    }
    for name, model in models.items():
        lrspark.save(model, f"{scratch}/{name}.json")
        scored = lrspark.score(lrspark.load(f"{scratch}/{name}.json"), new)
        yield name, scored["prediction" if name in ("linear", "simple") else "probability"].to_pylist()
    lrspark.score(models["passes"], new, output=f"{scratch}/out", reasons=2, spark=spark)
    yield "written", pq.read_table(f"{scratch}/out").sort_by("customer_id")["probability"].to_pylist()
    yield "auc", [lrspark.evaluate(models["passes"], new, spark=spark)["auc"]]
    lrspark.report(models["default"], output=f"{scratch}/report.html")


def frames(folder, spark):
    table = csv.read_csv(f"{folder}/customers.csv").select(["customer_id", "churned", *NUMBERS])
    pq.write_table(table, path := f"{tempfile.mkdtemp(dir=folder)}/customers.parquet")
    model = lrspark.train_logistic(table, "churned", features=NUMBERS, l2=0)
    if spark is None:
        expected = lrspark.score(model, table)["probability"].to_pylist()
        yield from dict.fromkeys(["scan", "frame", "table", "pipeline"], expected).items()
        return
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.ml.feature import VectorAssembler

    from lrspark.ml import LogisticEnsemble

    def probabilities(scored):
        return [row[0] for row in scored.orderBy("customer_id").select("probability").collect()]

    scan = spark.read.parquet(path)
    for name, frame in ("scan", scan), ("frame", scan.repartition(2)):
        own = lrspark.train_logistic(frame, "churned", features=NUMBERS, l2=0)
        yield name, probabilities(lrspark.score(own, frame, reasons=1))
    lrspark.score(model, scan, output="table:toured")
    yield "table", probabilities(spark.table("toured"))
    spark.sql("DROP TABLE toured")
    labelled = scan.selectExpr("*", "double(churned = 'yes') AS label")
    stages = [VectorAssembler(inputCols=NUMBERS, outputCol="features"), LogisticEnsemble(regParam=0.0)]
    Pipeline(stages=stages).fit(labelled).save(f"{path}.pipeline")
    yield (
        "pipeline",
        [both[1] for both in probabilities(PipelineModel.load(f"{path}.pipeline").transform(scan))],
    )


if __name__ == "__main__":
    place, *master = sys.argv[1:]
    with spark_session(*master) if master else nullcontext() as session:
        print(json.dumps(dict([*files(place, session), *frames(place, session)])))

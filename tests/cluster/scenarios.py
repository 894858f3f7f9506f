"""Checks with a driver of their own: `scenarios.py MASTER NAME...`. A master of `-` is spark-submit's."""

import logging
import os
import resource
import sys
import tempfile
import time
import uuid
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from pyspark import TaskContext
from pyspark.errors import PySparkException
from pyspark.ml.linalg import Vectors

import lrspark
from lrcore.errors import DataError
from lrcore.score.scorer import Scorer
from lrspark.engines.spark.frames import frame_schema
from lrspark.engines.spark.readers import open_source
from lrspark.engines.spark.scoring import score_frame
from lrspark.engines.spark.session import spark_session
from lrspark.opening import open_data
from lrspark.sources.options import ReadOptions


def table(spark, rows, partitions, width=2):
    columns = [f"randn({n}) AS x{n}" for n in range(width)]
    frame = spark.range(0, rows, 1, partitions).selectExpr(*columns, "rand(99) AS u")
    return frame.selectExpr("*", "u < 1 / (1 + exp(x1 - 2 * x0)) AS y").drop("u")


def assert_near_the_truth(frame, rows):
    """The labels were drawn with a margin of 2 x0 - x1."""
    probe = {name: [0.0, 0.0, 0.0] for name in frame.columns} | {"x0": [0.0, 1.0, 0.0], "x1": [0.0, 0.0, 1.0]}
    found = scores(lrspark.train_logistic(frame, target="y", l2=0), probe)
    np.testing.assert_allclose(np.log(found / (1 - found)), [0, 2, -1], atol=20 / rows**0.5)


def scores(model, columns):
    return lrspark.score(model, pa.table(columns))["probability"].to_numpy()


def assert_equal_to_local(frame):
    here = frame.toPandas()
    models = [lrspark.train_logistic(data, target="y", l2=0.001) for data in (frame, here)]
    np.testing.assert_allclose(scores(models[0], here), scores(models[1], here), atol=1e-4)


def unstable_frames(spark):
    assert_equal_to_local(table(spark, 30_000, 3).repartition(7))
    # No two scans of this one agree.
    fresh = "reflect('java.lang.Math', 'random')"
    frame = spark.range(0, 100_000, 1, 3).selectExpr(
        *(f"4 * cast({fresh} AS double) - 2 AS {name}" for name in ("x0", "x1")),
        f"cast({fresh} AS double) AS u",
    )
    frame = frame.selectExpr("x0", "x1", "u < 1 / (1 + exp(x1 - 2 * x0)) AS y")
    assert_near_the_truth(frame.repartition(5), 100_000)


def many_partitions(spark):
    def peak_mb():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    assert_near_the_truth(table(spark, 20_000, 2), 20_000)
    before = peak_mb()
    blocks = open_source(spark, table(spark, 20_000, 2000), ReadOptions()).rows(["x0"])
    kept, total = blocks.keep(lambda rows: (rows, np.full(25_000, len(rows.table))))  # 400 MB in all
    assert set(total) == {20_000}
    assert kept.fold(lambda rows: [rows.key]) == [(partition, 0) for partition in range(2000)]
    kept.release()
    assert peak_mb() - before < 30


def training_on_many_partitions(spark):
    assert_equal_to_local(table(spark, 20_000, 2000))


def late_executors(spark):
    """The test adds a worker of four cores once the file `cached` appears."""

    def tasks_of(blocks):
        def place(x):
            return {(TaskContext.get().partitionId(), os.environ["SPARK_LOCAL_DIRS"]): x.sum()}

        sums = blocks.fold(place)
        assert sum(sums.values()) == 2 * 600_000 * 599_999 // 2
        return len(sums), len({executor for _, executor in sums})

    rows = open_data("data", spark, {}, ["id"]).rows(["id"])
    first, _ = rows.keep(lambda block: (block.table["id"].to_numpy(), None))
    second, _ = first.map(lambda ids: 2 * ids).keep(lambda doubled: (doubled, None))
    first.release()
    assert tasks_of(second) == (2, 1)
    Path("cached").touch()
    while spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() < 3:
        time.sleep(0.1)
    assert tasks_of(second) == tasks_of(second) == (5, 2)
    second.release()


def larger_than_memory(spark):
    frame = table(spark, 3_000_000, 2, width=50)  # 1.2 GB
    assert_near_the_truth(frame, 3_000_000)
    peaks = open_source(spark, frame.limit(9).repartition(4), ReadOptions()).rows(["x0"])
    assert max(peaks.fold(lambda rows: [resource.getrusage(resource.RUSAGE_SELF).ru_maxrss])) < 2**20


def cache_is_used_and_released(spark):
    calls = tempfile.mkdtemp(dir=os.getcwd())

    def noted(rows):
        open(os.path.join(calls, uuid.uuid4().hex), "w").close()
        return rows.table["x0"].to_numpy(), len(rows.table)

    def fail(_):
        raise DataError("Clean.")

    before = spark.sql("SET").collect()
    first, count = open_source(spark, table(spark, 90_000, 3), ReadOptions()).rows(["x0"]).keep(noted)
    second, _ = first.keep(lambda x: (x, None))
    first.release()
    assert count == second.fold(len) == second.fold(len) == 90_000
    assert len(os.listdir(calls)) == 3
    try:
        second.fold(fail)
    except DataError as error:
        assert str(error) == "Clean."
    else:
        raise AssertionError("the error was lost")
    second.release()
    assert not second.feed.frame.storageLevel.useDisk
    assert spark.sql("SET").collect() == before


def refused_caching(spark):
    """As on a serverless endpoint."""
    refusals = []

    def refuse(*_):
        refusals.append(1)
        raise PySparkException("PERSIST TABLE is not supported")

    frame = table(spark, 20_000, 3)
    persist, type(frame).persist = type(frame).persist, refuse
    assert_equal_to_local(frame)
    type(frame).persist = persist
    assert refusals


def batches_stay_large(spark):
    """Results are merged in the same query as the pass, on Connect."""
    source = open_source(spark, table(spark, 20_000, 1), ReadOptions())
    blocks = replace(source.rows(["x0"]), origin=lambda batches: iter([(0, batches)]))
    assert max(blocks.fold(lambda batch: [batch.num_rows])) >= 1000


def a_part_lacks_a_column(spark):
    folder = tempfile.mkdtemp(" 100%", dir=os.getcwd())
    pq.write_table(pa.table({"x": [1], "a.`b": pa.nulls(1, "int64"), "z": [1]}), f"{folder}/a.parquet")
    pq.write_table(pa.table({"x": [2], "a.`b": [2]}), f"{folder}/b.parquet")
    source = open_source(spark, [folder], ReadOptions(), "spark")
    assert source.rows(["x", "a.`b"]).fold(lambda rows: len(rows.table)) == 2
    with pytest.raises(DataError, match=r"b\.parquet has no column 'z'"):
        source.rows(["z"])


def streaming(spark):
    frame, folder = table(spark, 2000, 2), tempfile.mkdtemp(dir=os.getcwd())
    model = lrspark.train_logistic(frame.toPandas(), target="y", l2=0.001)  # so no worker has the code yet
    frame.write.parquet(f"{folder}/in")
    stream = spark.readStream.schema(frame.schema).option("maxFilesPerTrigger", 1).parquet(f"{folder}/in")
    query = score_frame(stream, Scorer(model, frame_schema(stream))).writeStream.trigger(availableNow=True)
    query.start(f"{folder}/out", checkpointLocation=f"{folder}/state").awaitTermination()
    scored = spark.read.parquet(f"{folder}/out").toPandas()
    assert len(scored) == 2000
    np.testing.assert_allclose(scored["probability"], scores(model, scored[["x0", "x1"]]), atol=1e-12)


def arrow_map(spark):
    frame = table(spark, 500, 2)
    model = lrspark.train_logistic(frame, target="y", l2=0.001)
    odd = spark.createDataFrame([(1.0, 0.5, Vectors.dense([1, 2]))], ["x0", "x1", "a.`b"])
    (row,) = score_frame(odd, Scorer(model, frame_schema(odd))).collect()
    assert row["a.`b"] == Vectors.dense([1, 2])
    assert abs(row.probability - scores(model, {"x0": [1.0], "x1": [0.5]})[0]) < 1e-12


def rows_are_filtered(spark):
    frame = table(spark, 500, 2)
    model = lrspark.train_logistic(frame, target="y", l2=0.001, where="x0 > 0 AND x1 IS NOT NULL")
    assert model.details["rows"] == frame.where("x0 > 0 AND x1 IS NOT NULL").count() < 500


def a_cached_input_is_not_replaced(spark):
    path = f"{tempfile.mkdtemp(dir=os.getcwd())}/{'long' * 30}.parquet"  # longer than a plan shows by default
    pq.write_table(pa.Table.from_pylist([row.asDict() for row in table(spark, 500, 2).collect()]), path)
    model, cached = lrspark.train_logistic(path, "y", l2=0.001), spark.read.parquet(path).cache()
    cached.createOrReplaceTempView("held")
    for frame in cached, spark.table("held").where("x0 > 0"):
        with pytest.raises(lrspark.UsageError, match="is, or holds, the input"):
            lrspark.score(model, frame, output=path, overwrite=True)
    assert lrspark.score(model, cached, output=f"{path}-scores")["rows"] == 500


def changed_files_are_named(spark):
    def count(blocks):
        return blocks.fold(lambda rows: len(rows.table))

    folder = Path(tempfile.mkdtemp(dir=os.getcwd()))
    for reader in "arrow", "spark":
        (folder / "a.csv").write_text("x,y\n1,2\n")
        blocks = open_data(folder, spark, {"reader": reader}, ["x"]).rows(["x"])
        assert count(blocks) == 1
        (folder / "a.csv").write_text("x,y\n3,4\n")
        with pytest.raises(DataError, match=r"a\.csv changed while"):
            count(blocks)
    # Connect looks for a DataFrame's files again in each pass, so a new one would be read.
    for name, save in ("csv", pyarrow.csv.write_csv), ("parquet", pq.write_table):
        (folder / name).mkdir()
        save(pa.table({"x": [1], "y": [2]}), folder / name / f"a.{name}")
        blocks = open_data(folder / name, spark, {"reader": "spark"}, ["x"]).rows(["x"])
        save(pa.table({"x": [3], "y": [4]}), folder / name / f"b.{name}")
        with pytest.raises(DataError, match=rf"b\.{name} changed while"):
            blocks.keep(lambda rows: (rows, None))


def skipped_lines_are_told_once(spark):
    path = Path(tempfile.mkdtemp(dir=os.getcwd()), "t.csv")
    path.write_text("x,y\n" + "".join(f"{x},{2 * x + x % 2}\n" for x in range(50)) + "x,y\n50,100\n")
    handler = BufferingHandler(100)
    logging.getLogger("lrspark").addHandler(handler)
    for reader in "arrow", "spark":
        model = lrspark.train_linear(path, "y", spark=spark, reader=reader)
        scored = lrspark.score(model, path, output=path.with_name(reader), spark=spark, reader=reader)
        assert scored["rows"] == 51
        assert sum("Skipped 1 repeated header" in each.getMessage() for each in handler.buffer) == 2
        handler.flush()


def times_follow_the_session(spark):
    """Times with no zone score as they do from their file, in a session that is not in UTC."""
    path = Path(tempfile.mkdtemp(dir=os.getcwd()), "t.csv")
    rows = (f"{n},2024-06-01 {n // 4:02}:{n % 4 * 15:02}:00,{int(n + n * 37 % 50 > 70)}\n" for n in range(96))
    path.write_text("id,at,y\n" + "".join(rows))
    spark.conf.set("spark.sql.session.timeZone", "PST")
    frame = spark.read.csv(str(path), header=True, inferSchema=True)
    expected = lrspark.score(lrspark.train_logistic(path, "y", features=["at"], l2=0), path)["probability"]
    for data in path, frame:
        model = lrspark.train_logistic(data, "y", features=["at"], l2=0)
        for reasons in 0, 1:  # as column expressions, and as the Arrow map
            scored = lrspark.score(model, frame, reasons=reasons).orderBy("id").select("probability")
            np.testing.assert_allclose([row[0] for row in scored.collect()], expected, atol=1e-5)


if __name__ == "__main__":
    master, *names = sys.argv[1:]
    with spark_session(None if master == "-" else master) as session:
        for name in names:
            globals()[name](session)

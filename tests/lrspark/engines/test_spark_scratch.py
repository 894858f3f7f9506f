"""Blocks from files, cached on the executors' own disks."""

import os
import shutil
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lrspark
from engine_support import values
from lrcore.errors import DataError
from lrspark.engines.spark import file_blocks, merging, scratch
from lrspark.engines.spark.blocks import on_executor
from lrspark.engines.spark.readers import open_source
from lrspark.sources import files
from lrspark.sources.options import ReadOptions

pytestmark = pytest.mark.spark


@pytest.fixture
def folders(spark, monkeypatch):
    """Lists the caches on disk. None may be left, there or in Spark."""
    monkeypatch.setattr(file_blocks, "LEAST_BYTES", 0)
    monkeypatch.setattr(files, "SMALLEST_SPLIT", 1)
    disks = on_executor(spark, lambda: os.environ["SPARK_LOCAL_DIRS"]).split(",")

    def listed():
        return [folder for disk in disks for folder in Path(disk).glob("lrspark-*")]

    persisted = len(spark.sparkContext._jsc.getPersistentRDDs())
    yield listed
    assert not listed()
    assert len(spark.sparkContext._jsc.getPersistentRDDs()) == persisted


@pytest.fixture
def blocks(spark, folders, tmp_path):
    (tmp_path / "data").mkdir()
    for part in range(4):
        pq.write_table(pa.table({"x": [part]}), tmp_path / f"data/{part}.parquet")
    return open_source(spark, [str(tmp_path / "data")], ReadOptions()).rows(["x"])


@pytest.mark.parametrize("driver_bytes", [merging._DRIVER_BYTES, 1])
def test_blocks_are_made_once_and_again_when_lost(blocks, folders, tmp_path, monkeypatch, driver_bytes):
    monkeypatch.setattr(merging, "_DRIVER_BYTES", driver_bytes)
    calls, ballast = tmp_path / "calls", np.ones(100_000)  # large enough to be broadcast
    calls.mkdir()

    def noted(rows):
        (calls / uuid.uuid4().hex).touch()
        return rows, ballast[0]

    first, total = blocks.keep(noted)
    made = len(os.listdir(calls))
    second, _ = first.keep(lambda rows: (rows, ballast[1]))
    first.release()
    [folder] = folders()
    assert folder.stat().st_mode & 0o077 == 0
    assert (total, values(second), len(os.listdir(calls))) == (4, [0, 1, 2, 3], made)
    shutil.rmtree(folder)
    assert values(second) == values(second) == [0, 1, 2, 3]
    assert len(os.listdir(calls)) == made + 4
    second.release()


def test_a_data_error_leaves_no_blocks(blocks):
    def fail(rows):
        if rows.table["x"][0].as_py() == 3:
            raise DataError("Three.")
        return rows, 1

    with pytest.raises(DataError, match="Three"):
        blocks.keep(fail)


def test_a_disk_that_takes_nothing_loses_no_blocks(tmp_path):
    (tmp_path / "file").touch()
    pairs = [("a", 1), ("b", 2)]
    assert list(scratch._writing(tmp_path / "file/0", iter(pairs))) == pairs


def test_the_model_is_the_local_engines(spark, folders, tmp_path):
    random = np.random.default_rng(0)
    x, level = random.normal(size=3000), random.choice(list("abc"), 3000)
    table = pa.table({"x": x, "level": level, "y": x + (level == "a") > random.logistic(size=3000)})
    pq.write_table(table, tmp_path / "data.parquet", row_group_size=500)
    local, on_spark = (
        lrspark.train_logistic(tmp_path / "data.parquet", "y", l2=0.01, sample_rows=500, spark=session)
        for session in (None, spark)
    )
    np.testing.assert_allclose(on_spark.slopes, local.slopes, atol=1e-6)


def test_a_table_of_counts_is_dealt_on_the_executors(spark, folders, tmp_path):
    random = np.random.default_rng(0)
    ads, x = np.arange(4000) // 4, random.normal(size=4000)
    clicks = random.binomial(100, 1 / (1 + np.exp(random.normal(2, 1, 1000)[ads] - x / 5)))
    cells = {"ad": [f"ad{ad}" for ad in ads] * 2, "x": np.tile(x, 2), "y": np.repeat([1, 0], 4000)}
    table = pa.table(cells | {"n": np.r_[clicks, 100 - clicks]})
    pq.write_table(table, tmp_path / "data.parquet", row_group_size=1000)
    whole = lrspark.train_logistic(table, "y", weight="n")
    on_spark = lrspark.train_logistic(
        tmp_path / "data.parquet", "y", weight="n", sample_rows=2000, spark=spark
    )
    assert on_spark.details["l2"] == pytest.approx(whole.details["l2"], rel=0.5)


def test_releasing_a_cache_keeps_the_workers(blocks):
    def workers():
        return set(blocks.fold(lambda _: [os.getpid()]))

    for _ in range(3):
        before = workers() | workers() | workers()
        blocks.keep(lambda rows: (rows, None))[0].release()
    workers()  # by now, any that Spark ended are gone
    for worker in before:
        os.kill(worker, 0)  # raises if there is no such process

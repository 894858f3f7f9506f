import os
import signal
import sys
from contextlib import ExitStack

import pyarrow.parquet as pq
import pytest
from pyarrow import concat_tables, csv

from deployment import (
    SCENARIOS,
    SPARK_HOME,
    TRAIN,
    Standalone,
    assert_same_model,
    assert_same_scores,
    bare_python,
    environment,
    finished,
    lrspark,
    running,
    site_settings,
    succeeded,
    wait_until,
    write_table,
)
from support import ROOT

pytestmark = pytest.mark.spark
slow = pytest.mark.cluster
reads_proc = pytest.mark.skipif(sys.platform != "linux", reason="finds the executor through /proc")


def train(data, script=ROOT / "jobs/train.py"):
    return [script, "logistic", data, *TRAIN, "--model", "model.json"]


def score(model, data, output, *flags):
    return [ROOT / "jobs/score.py", model, data, "--output", output, *flags]


@slow
def test_spark_submit_trains_and_scores_like_the_local_engine(cluster, small, tmp_path):
    lines = (ROOT / "conf/cluster.properties").read_text().splitlines()
    suggested = [f"--conf={'='.join(line.split())}" for line in lines if line.startswith("spark.")]
    properties = [flag for flag in suggested if "executor.cores" not in flag]  # each worker has one
    assert_same_model(succeeded(cluster.submit(*properties, *train(small.data)), tmp_path), small.printed)
    succeeded(cluster.submit(*score("model.json", small.data, "out")), tmp_path)
    assert_same_scores(pq.read_table(tmp_path / "out"), small.scores)


@slow
def test_the_local_properties(small, tmp_path):
    command = [SPARK_HOME / "bin/spark-submit", "--properties-file", ROOT / "conf/local.properties"]
    printed = succeeded([*command, *train(small.data)], tmp_path, environment(PYSPARK_PYTHON=sys.executable))
    assert_same_model(printed, small.printed)


@slow
def test_a_driver_with_only_the_zip(cluster, small, tmp_path):
    succeeded(lrspark("bundle", "."), tmp_path)
    python = bare_python(tmp_path / "python", without=["threadpoolctl", "matplotlib"])
    arguments = ["--py-files", "lrspark.zip", *train(small.data, "train.py")]
    command = cluster.submit(*arguments, **{"pyspark.driver.python": python})
    assert_same_model(succeeded(command, tmp_path, environment(PYTHONPATH="")), small.printed)


@slow
@reads_proc
def test_losing_an_executor_while_training(cluster, large, tmp_path):
    with running(cluster.submit(*train(large.data)), tmp_path / "log", environment()) as driver:
        wait_until(lambda: any((cluster.folder / "worker0").rglob("blockmgr-*/lrspark-*/[0-9]")), driver)
        cluster.kill_an_executor()
        assert driver.wait(600) == 0
    assert "Lost executor" in (tmp_path / "log").read_text()
    shown = succeeded([sys.executable, "-m", "lrspark", "show", "model.json", "--json"], tmp_path)
    assert_same_model(shown, large.printed)


@slow
@reads_proc
def test_losing_an_executor_while_scoring(cluster, large, tmp_path):
    command = cluster.submit(*score(large.model, large.data, "out.csv.gz"))
    with running(command, tmp_path / "log", environment()) as driver:
        wait_until(lambda: len(list(tmp_path.glob(".out*/part-*"))) >= 2, driver)
        cluster.kill_an_executor()
        assert driver.wait(600) == 0
    assert "Lost task" in (tmp_path / "log").read_text()
    parts = map(csv.read_csv, (tmp_path / "out.csv.gz").glob("part-*"))
    assert_same_scores(concat_tables(parts), large.scores)
    assert sorted(os.listdir(tmp_path)) == ["log", "out.csv.gz"]


@slow
def test_executors_that_join_after_planning_are_used(tmp_path):
    write_table(tmp_path / "data", 600_000, files=10, width=8)
    with ExitStack() as stack:
        cluster = Standalone(tmp_path, stack, workers=1)
        command = cluster.submit(
            SCENARIOS, "-", "late_executors", **{"executor.cores": None, "cores.max": None}
        )
        driver = stack.enter_context(running(command, tmp_path / "log", environment()))
        wait_until((tmp_path / "cached").exists, driver)
        cluster.add_worker(cores=4)
        assert driver.wait(300) == 0, (tmp_path / "log").read_text()[-3000:]


@slow
def test_a_local_master_keeps_the_sites_heap(tmp_path):
    program = (
        "from lrspark.engines.spark.session import spark_session\n"
        "with spark_session('local[1]') as spark: print(spark._jvm.Runtime.getRuntime().maxMemory())"
    )
    env = environment(SPARK_CONF_DIR=site_settings(tmp_path, {"driver.memory": "900m"}))
    assert int(succeeded([sys.executable, "-c", program], tmp_path, env)) == pytest.approx(
        900 << 20, rel=0.15
    )


@slow
def test_a_killed_driver_leaves_the_old_output(cluster, large, tmp_path):
    (tmp_path / "out.csv.gz").write_text("old")
    command = cluster.submit(*score(large.model, large.data, "out.csv.gz", "--overwrite"))
    with running(command, tmp_path / "log", environment()) as driver:
        wait_until(lambda: any(tmp_path.glob(".out*/part-*")), driver)
        os.killpg(driver.pid, signal.SIGKILL)
    assert (tmp_path / "out.csv.gz").read_text() == "old"
    assert not any(tmp_path.rglob("_SUCCESS"))


@slow
@pytest.mark.parametrize("library", ["scipy", "pyarrow"])
def test_a_missing_library_is_named(cluster, small, tmp_path, library):
    python = bare_python(tmp_path / "python", without=[library])
    done = finished(cluster.submit(*train(small.data), **{"pyspark.python": python}), tmp_path)
    assert done.returncode == 1
    assert f"The executors' Python has no module '{library}'" in done.stderr
    assert not (tmp_path / "model.json").exists()


@slow
@pytest.mark.parametrize(
    ("scenario", "limits"),
    [
        ("unstable_frames", {}),
        ("streaming", {}),
        ("many_partitions", {"driver.maxResultSize": "32m"}),
        ("training_on_many_partitions", {}),
        ("larger_than_memory", {"executor.memory": "512m"}),
    ],
)
def test_dataframes(cluster, tmp_path, scenario, limits):
    succeeded(cluster.submit(SCENARIOS, "-", scenario, **limits), tmp_path)

"""The least versions that pyproject.toml allows, alone and beside the newest."""

import pytest

from cluster import environments
from cluster.programs import installed
from deployment import TRAIN, environment, finished, lrspark, succeeded
from support import ROOT

pytestmark = [pytest.mark.spark, pytest.mark.cluster]


def spark_home(python):
    (home,) = python.parents[1].glob("lib/*/site-packages/pyspark")
    return home


def test_the_oldest_versions_on_one_machine(assert_tours):
    assert_tours(environments.oldest())


def test_the_oldest_versions_on_spark(assert_tours):
    python = environments.oldest()
    assert_tours(python, "local[2]", SPARK_HOME=spark_home(python))


def test_libraries_that_clash_are_named_with_both_versions(small, tmp_path):
    driver, executors = environments.image(), environments.oldest()
    home = spark_home(executors)
    env = environment(SPARK_HOME=home, PYTHONPATH="", PYSPARK_DRIVER_PYTHON=driver, PYSPARK_PYTHON=executors)
    succeeded(lrspark("bundle", "."), tmp_path)
    submit = [home / "bin/spark-submit", "--properties-file", ROOT / "conf/local.properties"]
    job = ["--py-files", "lrspark.zip", "train.py", "logistic", small.data, *TRAIN, "--model", "model.json"]
    # A table that the driver holds whole is fitted there, and no array goes to the executors.
    done = finished([*submit, *job, "--sample-rows", 1000], tmp_path, env)
    assert done.returncode == 1
    for side, python in ("driver has", driver), ("executors have", executors):
        version = succeeded([python, "-c", "import numpy; print(numpy.__version__, end='')"], tmp_path)
        assert f"{side} NumPy {version}" in done.stderr


def test_the_zip_names_both_versions_on_an_older_python(tmp_path):
    succeeded(lrspark("bundle", "."), tmp_path)
    command = [installed("python=3.10") / "python", "train.py", "--help"]
    done = finished(command, tmp_path, environment(PYTHONPATH="lrspark.zip"))
    assert done.returncode == 1
    assert f"needs Python {environments.OLDEST_PYTHON} or later" in done.stderr
    assert "is Python 3.10." in done.stderr

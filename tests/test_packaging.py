"""What users install runs the main job, away from this checkout."""

import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from deployment import SPARK_HOME, TRAIN, assert_same_model, bare_python, environment, succeeded, write_table
from support import ROOT

pytestmark = [pytest.mark.spark, pytest.mark.cluster]


def wheel(folder):
    succeeded([sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT], folder)
    (built,) = folder.glob("dist/*.whl")
    return built


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("origin", [wheel, git_url])
def test_an_installed_copy_trains_and_scores(origin, tmp_path):
    python = bare_python(tmp_path / "python")
    env = environment(PYTHONPATH="", PYSPARK_PYTHON=python, PYSPARK_DRIVER_PYTHON=python)
    succeeded([python, "-m", "pip", "install", "--no-deps", origin(tmp_path)], tmp_path, env)
    (packages,) = tmp_path.glob("python/lib/*/site-packages")
    installed = {entry.name for entry in packages.iterdir() if not entry.is_symlink()}
    assert {name for name in installed if not name.endswith(".dist-info")} == {"lrcore", "lrspark"}
    assert subprocess.run([python, "-I", "-c", "import jobs"], capture_output=True).returncode

    write_table(tmp_path / "data", 2000)
    train = ["logistic", "data", *TRAIN, "--model", "model.json"]
    local = succeeded([python.with_name("lrspark"), "train", *train], tmp_path, env)
    assert json.loads(local)["coefficients"]["x0"] == pytest.approx(1, abs=0.2)

    succeeded([python.with_name("lrspark"), "bundle", "."], tmp_path, env)
    submit = [SPARK_HOME / "bin/spark-submit", "--properties-file", ROOT / "conf/local.properties"]
    assert_same_model(succeeded([*submit, "train.py", *train], tmp_path, env), local)
    succeeded([*submit, "score.py", "model.json", "data", "--output", "scored"], tmp_path, env)
    assert sorted(pq.read_table(tmp_path / "scored")["id"].to_pylist()) == list(range(2000))

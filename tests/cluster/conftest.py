import json
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from deployment import (
    LOOPBACK,
    SPARK_HOME,
    TRAIN,
    Standalone,
    connect_server,
    environment,
    free_port,
    listens,
    lrspark,
    running,
    succeeded,
    wait_until,
    write_table,
)
from support import ROOT


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Standalone(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture(scope="module")
def connect(tmp_path_factory):
    """The URL of a Spark Connect server."""
    pytest.importorskip("grpc")
    if not any(SPARK_HOME.glob("jars/spark-connect_*.jar")):
        pytest.skip("this pyspark has no Connect server")
    with connect_server(tmp_path_factory.mktemp("connect")) as url:
        yield url


@pytest.fixture(scope="session")
def assert_tours(tmp_path_factory):
    """Checks that tour.py prints in another Python, on any master, what it prints here with no Spark."""
    folder = tmp_path_factory.mktemp("tour")
    succeeded([sys.executable, ROOT / "examples/make_customers.py", folder, "--rows", 4000], folder)

    def figures(python, *master, **variables):
        env = environment(PYTHONPATH=ROOT, PYSPARK_DRIVER_PYTHON=python, **variables)
        return json.loads(succeeded([python, ROOT / "tests/cluster/tour.py", folder, *master], folder, env))

    expected = figures(sys.executable)

    def check(python, *master, **variables):
        found = figures(python, *master, **variables)
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            assert found[name] == pytest.approx(values, rel=1e-6, abs=1e-3), name

    return check


def local_answers(folder, rows, **shape):
    write_table(folder / "data", rows, **shape)
    printed = succeeded(lrspark("train", "logistic", "data", *TRAIN, "--model", "model.json"), folder)
    succeeded(lrspark("score", "model.json", "data", "--output", "scores.parquet", "--keep", "id"), folder)
    scores = pq.read_table(folder / "scores.parquet")
    return SimpleNamespace(data=folder / "data", model=folder / "model.json", printed=printed, scores=scores)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A table, with the local engine's model and scores."""
    return local_answers(tmp_path_factory.mktemp("small"), 20_000)


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    return local_answers(tmp_path_factory.mktemp("large"), 2_000_000, files=8, width=12)


@pytest.fixture
def s3(tmp_path):
    """A bucket named `lake` on a moto server: the environment that reaches it, and its files."""
    pytest.importorskip("moto.server")
    from pyarrow import fs

    port = free_port()
    endpoint = f"http://{LOOPBACK}:{port}"
    inherited = {name: value for name, value in environment().items() if not name.startswith("AWS_")}
    env = inherited | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [sys.executable, "-m", "moto.server", "-H", LOOPBACK, "-p", port]
    with running(command, tmp_path / "moto.log", env) as process, pytest.MonkeyPatch.context() as patch:
        wait_until(lambda: listens(port), process)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        access = {"access_key": "dummy", "secret_key": "dummy", "region": "us-east-1"}
        files = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True, **access)
        files.create_dir("lake")
        yield SimpleNamespace(env=env, files=files)

"""Apache's pyspark-client, and a Connect server on loopback that has a disk of its own."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from cluster import environments
from deployment import TRAIN, assert_same_model, connect_server, environment, finished, succeeded
from support import ROOT

pytestmark = [pytest.mark.spark, pytest.mark.cluster]


@pytest.fixture(scope="module")
def client():
    python = environments.thin_client()
    assert subprocess.run([python, "-c", "import py4j"], capture_output=True).returncode
    return python


@pytest.fixture(scope="module")
def server(tmp_path_factory, small):
    """At `seen`, the server has `disk`, with all the data. The client has a quarter of it there."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    folder = tmp_path_factory.mktemp("server")
    disk, seen = folder / "disk", folder / "seen"
    shutil.copytree(small.data, disk / "data")
    shutil.copytree(small.data, seen / "data", ignore=shutil.ignore_patterns("[123].parquet"))
    mounting = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', disk, seen]
    with connect_server(folder, mounting) as url:
        yield SimpleNamespace(url=url, disk=disk, seen=seen)


def test_paths_mean_the_servers_files(client, server, small, tmp_path):
    def lrspark(*arguments):
        return [client, "-m", "lrspark", *arguments, "--master", server.url]

    env, data = environment(PYTHONPATH=ROOT), server.seen / "data"
    train = ["train", "logistic", data, *TRAIN, "--model", "model.json"]
    assert_same_model(succeeded(lrspark(*train), tmp_path, env), small.printed)
    succeeded(lrspark("score", "model.json", data, "--output", server.seen / "out"), tmp_path, env)
    assert (server.disk / "out/_SUCCESS").exists()
    assert not (server.seen / "out").exists()
    forced = finished(lrspark(*train, "--reader", "arrow"), tmp_path, env)
    assert forced.returncode == 1
    assert "other files" in forced.stderr


def test_the_main_features_work(client, server, assert_tours):
    assert_tours(client, server.url)


def test_a_master_that_needs_a_jvm_is_explained(client, small, tmp_path):
    command = [client, "-m", "lrspark", "evaluate", small.model, small.data, "--master", "local[1]"]
    done = finished(command, tmp_path, environment(PYTHONPATH=ROOT))
    assert done.returncode == 2
    assert "sc://" in done.stderr

"""Whole jobs against MinIO, behind a proxy that adds latency, counts requests and fails some of them."""

import json
import re
import urllib.request
from contextlib import suppress
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.feather import write_feather

from cluster.programs import installed
from deployment import (
    LOOPBACK,
    TRAIN,
    assert_same_model,
    assert_same_scores,
    environment,
    finished,
    free_port,
    lrspark,
    running,
    succeeded,
    wait_until,
)
from flaky_store import proxying, s3_environment
from lrspark.sources.stores import S3_RETRIES

pytestmark = pytest.mark.cluster
boto3 = pytest.importorskip("boto3")
LOCAL, SPARK = [], ["--master", "local[2,4]"]
KEY, SECRET = "dummy", "dummy-secret"


def _is_ready(url):
    with suppress(OSError), urllib.request.urlopen(f"{url}/minio/health/cluster", timeout=5):
        return True
    return False


@pytest.fixture(scope="module")
def server(tmp_path_factory, small):
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    url = f"http://{LOOPBACK}:{port}"
    inherited = {name: value for name, value in environment().items() if not name.startswith("AWS_")}
    own = {
        "ROOT_USER": KEY,
        "ROOT_PASSWORD": SECRET,
        "BROWSER": "off",
        "UPDATE": "off",
        "CALLHOME_ENABLE": "off",
    }
    command = [installed("minio-server") / "minio", "server", "--address", f"{LOOPBACK}:{port}"]
    command += ["--certs-dir", folder / "certs", folder / "disk"]
    env = inherited | {f"MINIO_{name}": value for name, value in own.items()}
    with running(command, folder / "minio.log", env) as process, proxying(port) as proxy:
        wait_until(lambda: _is_ready(url), process)
        session = boto3.Session(KEY, SECRET, region_name="us-east-1")
        s3, sts = (session.client(name, endpoint_url=url) for name in ("s3", "sts"))
        s3.create_bucket(Bucket="lake")
        for file in small.data.iterdir():
            s3.upload_file(file, "lake", f"data/{file.name}")
        env = inherited | s3_environment(proxy.url, KEY, SECRET)
        yield SimpleNamespace(url=url, proxy=proxy, s3=s3, sts=sts, env=env)


@pytest.fixture
def minio(server):
    server.proxy.reset()
    return server


def keys(minio, prefix):
    found = minio.s3.list_objects_v2(Bucket="lake", Prefix=prefix).get("Contents", [])
    return [entry["Key"] for entry in found if not entry["Key"].endswith("/")]


def scores(minio, prefix):
    parts = (key for key in keys(minio, prefix) if not key.endswith("_SUCCESS"))
    contents = (minio.s3.get_object(Bucket="lake", Key=key)["Body"].read() for key in parts)
    return pa.concat_tables(pq.read_table(pa.BufferReader(content)) for content in contents)


def training(data="s3://lake/data", model="m.json"):
    return lrspark("train", "logistic", data, *TRAIN, "--model", model)


def test_spark_retries_a_task_that_outlasts_the_clients_own_retries(minio, small, tmp_path):
    minio.proxy.fail("GET", "3.parquet", times=S3_RETRIES + 3, after=1)  # the driver reads the footer
    assert_same_model(succeeded([*training(), *SPARK], tmp_path, minio.env), small.printed)
    assert minio.proxy.failed == S3_RETRIES + 3


@pytest.mark.parametrize("engine", [LOCAL, ["--master", "local[2,2]"]], ids=["local", "spark"])
def test_a_store_that_stays_down_is_named(minio, tmp_path, engine):
    minio.proxy.fail("GET", "3.parquet", after=1)
    done = finished([*training(), *engine], tmp_path, minio.env)
    told = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and "damaged" not in done.stderr
    assert told.startswith("lrspark: error: s3://lake/data/3.parquet cannot be fetched") and re.search(
        "SLOW_DOWN|SERVICE_UNAVAILABLE", told
    )


def test_reads_of_a_few_bytes_are_retried_too(minio, small, tmp_path):
    write_feather(pq.read_table(small.data), tmp_path / "t.feather")
    minio.s3.upload_file(tmp_path / "t.feather", "lake", "t.feather")
    minio.proxy.fail("GET", "t.feather", times=3)
    assert_same_model(succeeded(training("s3://lake/t.feather"), tmp_path, minio.env), small.printed)
    assert minio.proxy.failed == 3


def test_a_task_that_cannot_upload_is_retried_and_repeats_no_row(minio, small, tmp_path):
    minio.proxy.fail("PUT", "part-00000", times=S3_RETRIES + 3)
    score = lrspark("score", small.model, "s3://lake/data", "--keep", "id", "--output", "s3://lake/retried")
    succeeded([*score, *SPARK], tmp_path, minio.env)
    assert minio.proxy.failed == S3_RETRIES + 3
    assert_same_scores(scores(minio, "retried/"), small.scores)


def role(minio, prefix, reads):
    """The environment of one who may write only under `prefix`."""
    statements = [
        {"Action": ["s3:ListBucket"], "Resource": ["arn:aws:s3:::lake"]},
        {"Action": ["s3:GetObject"], "Resource": [f"arn:aws:s3:::lake/{each}" for each in reads]},
        {"Action": ["s3:*"], "Resource": [f"arn:aws:s3:::lake/{prefix}/*"]},
    ]
    policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **each} for each in statements]}
    granted = minio.sts.assume_role(
        RoleArn="arn:aws:iam::000000000000:role/scorer", RoleSessionName="scorer", Policy=json.dumps(policy)
    )["Credentials"]
    own = s3_environment(minio.proxy.url, granted["AccessKeyId"], granted["SecretAccessKey"])
    return minio.env | own | {"AWS_SESSION_TOKEN": granted["SessionToken"]}


@pytest.mark.parametrize(("prefix", "reads"), [("scores", ["*"]), ("narrow", ["data/*"])])
def test_a_role_that_may_write_only_under_the_output(minio, small, tmp_path, prefix, reads):
    env = role(minio, prefix, reads)
    score = lrspark("score", small.model, "s3a://lake/data", "--keep", "id", "--output")
    for flags in LOCAL, [*SPARK, "--overwrite"]:
        succeeded([*score, f"s3a://lake/{prefix}", *flags], tmp_path, env)
        assert_same_scores(scores(minio, f"{prefix}/"), small.scores)
        assert keys(minio, f"{prefix}/")[0] == f"{prefix}/_SUCCESS"
    assert "already exists" in finished([*score, f"s3://lake/{prefix}/"], tmp_path, env).stderr
    assert "ACCESS_DENIED" in finished([*score, "s3://lake/elsewhere"], tmp_path, env).stderr


def test_a_model_at_s3a_needs_no_hadoop_connector(minio, small, tmp_path):
    env, model = role(minio, "models", ["*"]), "s3a://lake/models/m.json"
    assert_same_model(succeeded([*training("s3a://lake/data", model), *SPARK], tmp_path, env), small.printed)
    assert keys(minio, "models/") == ["models/m.json"]
    minio.proxy.fail("GET", "m.json", times=3)
    succeeded(lrspark("score", model, small.data, "--keep", "id", "--output", "out.parquet"), tmp_path, env)
    assert_same_scores(pq.read_table(tmp_path / "out.parquet"), small.scores)


def test_a_file_and_a_folder_replace_each_other(minio, small, tmp_path):
    score = lrspark("score", small.model, small.data, "--keep", "id", "--overwrite", "--output")
    for output, first in ("both", "both"), ("both/", "both/_SUCCESS"), ("both", "both"):
        succeeded([*score, f"s3://lake/{output}"], tmp_path, minio.env)
        assert keys(minio, "both")[0] == first
        assert_same_scores(scores(minio, "both"), small.scores)


def test_connect_follows_the_same_rules(minio, small, tmp_path, request, monkeypatch):
    for name in s3_environment(""):
        monkeypatch.setenv(name, minio.env[name])
    url = request.getfixturevalue("connect")
    score = lrspark("score", small.model, "s3a://lake/data", "--keep", "id", "--master", url, "--output")
    succeeded([*score, "s3a://lake/connected"], tmp_path, minio.env)
    assert_same_scores(scores(minio, "connected/"), small.scores)


def test_a_glob_of_partitions_asks_no_more_than_their_folder(minio, tmp_path):
    content = pa.BufferOutputStream()
    pq.write_table(pa.table({"x": [1.0, 2.0], "y": [3.0, 5.0]}), content)
    for day in range(200):
        minio.s3.put_object(
            Bucket="lake", Key=f"days/day={day}/0.parquet", Body=content.getvalue().to_pybytes()
        )
    minio.proxy.latency, asked = 0.02, []
    for data in "s3://lake/days", "s3://lake/days/day=*":
        minio.proxy.requests.clear()
        command = lrspark("train", "simple", data, "--target", "y", "--features", "x", "--json")
        assert json.loads(succeeded([*command, "--model", "m.json"], tmp_path, minio.env))["rows"] == 400
        asked.append(len(minio.proxy.requests))
    assert asked[1] <= asked[0] + 5  # the pattern is first looked for as it was typed


@pytest.mark.parametrize("engine", [LOCAL, SPARK], ids=["local", "spark"])
def test_a_delta_table_gives_its_live_rows(minio, small, tmp_path, engine):
    deltalake = pytest.importorskip("deltalake")
    place = f"s3://lake/delta{len(engine)}"
    access = {"endpoint": minio.url, "access_key_id": KEY, "secret_access_key": SECRET}
    access |= {"region": "us-east-1", "allow_http": "true"}
    deltalake.write_deltalake(place, pq.read_table(small.data), storage_options=access)
    deltalake.DeltaTable(place, storage_options=access).delete("id < 5000")
    minio.proxy.fail("GET", ".json", times=3)
    assert json.loads(succeeded([*training(place), *engine], tmp_path, minio.env))["rows"] == 15_000
    if engine == LOCAL:  # the log is read on the driver
        minio.proxy.fail("GET", ".json")
        told = finished(training(place), tmp_path, minio.env).stderr
        assert "cannot be fetched from its storage" in told and "503" in told, told

"""Stores that fail, and Hadoop's settings for them. tests/cluster/test_minio.py has the whole jobs."""

import errno
import gzip
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs
from pyarrow.orc import write_table as write_orc

import lrspark
from flaky_store import proxying, s3_environment
from lrspark.documents import read_text, write_bytes
from lrspark.engines.spark.access import ABOUT_STORES, ignored_settings, site_settings
from lrspark.output.storage import ArrowStorage
from lrspark.sources import file, stores
from lrspark.sources.stores import StorageError

TABLE = pa.table({"x": [1.0, 2.0, 3.0, 4.0], "y": [3.0, 5.0, 7.0, 9.0]})
CSV = b"x,y\n1,3\n2,5\n3,7\n4,9\n"


@pytest.fixture(scope="module")
def lake():
    boto3, moto = pytest.importorskip("boto3"), pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with proxying(server.get_host_and_port()[1]) as proxy, pytest.MonkeyPatch.context() as patch:
        for name, value in s3_environment(proxy.url).items():
            patch.setenv(name, value)
        patch.setattr(stores, "S3_RETRIES", 3)
        proxy.client = boto3.client("s3", endpoint_url=proxy.url)
        proxy.client.create_bucket(Bucket="flaky")
        parquet = pa.BufferOutputStream()
        pq.write_table(TABLE, parquet)
        orc = pa.BufferOutputStream()
        write_orc(pa.concat_tables([TABLE] * 500), orc)
        objects = {
            "t.orc": orc.getvalue().to_pybytes(),
            "t.parquet": parquet.getvalue().to_pybytes(),
            "t.csv": CSV,
            "long.csv": CSV + b"5,11\n" * 2000,
            "t.csv.gz": gzip.compress(CSV),
            "t.jsonl": b"".join(b'{"x": %d, "y": %d}\n' % (x, 2 * x + 1) for x in range(4)),
            "cut.csv.gz": gzip.compress(CSV)[:-12],
            "cut.parquet": parquet.getvalue().to_pybytes()[:-12],
        }
        for key, content in objects.items():
            proxy.client.put_object(Bucket="flaky", Key=key, Body=content)
        yield proxy
    server.stop()


def slope(path):
    return lrspark.train_simple(path, "y", features=["x"]).coefficients["x"]


@pytest.mark.parametrize(
    ("name", "how", "after", "cause"),
    [
        ("t.parquet", "503", 0, "(SLOW_DOWN|SERVICE_UNAVAILABLE)"),
        ("t.parquet", "dropped", 1, "NETWORK_CONNECTION"),
        ("t.csv", "503", 1, "503"),
        ("long.csv", "503", 0, "503"),
        ("t.csv.gz", "dropped", 0, "NETWORK_CONNECTION"),
        ("t.orc", "dropped", 0, "NETWORK_CONNECTION"),
        ("t.jsonl", "503", 1, "503"),
    ],
)
def test_a_failing_store_is_waited_for_and_then_named(lake, name, how, after, cause):
    lake.fail("GET", name, times=3, after=after, how=how)
    assert slope(f"s3://flaky/{name}") == pytest.approx(2)
    assert lake.failed == 3
    lake.fail("GET", name, after=after, how=how)
    with pytest.raises(StorageError, match=f"{name} cannot be fetched.*{cause}"):
        slope(f"s3://flaky/{name}")
    lake.reset()


def test_a_table_is_not_taken_for_plain_files_while_its_log_cannot_be_seen(lake):
    for key in "table/p/t.csv", "table/_delta_log/0.json":
        lake.client.put_object(Bucket="flaky", Key=key, Body=CSV)
    lake.fail("HEAD", "table/_delta_log")
    with pytest.raises(StorageError, match="_delta_log"):
        slope("s3://flaky/table/p")
    lake.reset()


@pytest.mark.parametrize("name", ["cut.parquet", "cut.csv.gz"])
def test_bad_content_in_a_store_is_a_data_error(lake, name):
    with pytest.raises(lrspark.DataError, match="damaged"):
        slope(f"s3://flaky/{name}")


def test_a_folder_is_written_under_its_own_prefix_and_leftovers_do_not_block_it(lake):
    lake.client.put_object(Bucket="flaky", Key="scores/.lrspark-killed/_STAGING", Body=b"")
    model = lrspark.train_simple(TABLE, "y", features=["x"])
    lake.reset()
    for overwrite in False, True:
        lrspark.score(model, TABLE, output="s3a://flaky/scores/", overwrite=overwrite)
    assert all(path.startswith("/flaky/scores/") for method, path in lake.requests if method == "PUT")
    assert slope("s3a://flaky/scores") == pytest.approx(2)
    with pytest.raises(lrspark.UsageError, match="already exists"):
        lrspark.score(model, TABLE, output="s3a://flaky/scores/")


def test_scores_are_not_written_within_a_table_in_a_store(lake):
    lake.client.put_object(Bucket="flaky", Key="logged/_delta_log/0.json", Body=b"{}")
    model = lrspark.train_simple(TABLE, "y", features=["x"])
    with pytest.raises(lrspark.UsageError, match="within the Delta table s3://flaky/logged"):
        lrspark.score(model, TABLE, output="s3://flaky/logged/day=1")


def test_two_runs_that_publish_at_once_do_not_mix_their_parts(lake, monkeypatch):
    model, move = lrspark.train_simple(TABLE, "y", features=["x"]), ArrowStorage.move

    def score(rows):
        lrspark.score(model, TABLE.slice(0, rows), output="s3://flaky/raced/", overwrite=True)

    def overtaken(*arguments):
        monkeypatch.undo()
        score(3)
        move(*arguments)

    score(4)
    monkeypatch.setattr(ArrowStorage, "move", overtaken)
    with pytest.raises(lrspark.LrsparkError, match="Another run is writing"):
        score(2)
    assert lrspark.score(model, "s3://flaky/raced", prefix="again_").num_rows == 3
    assert lake.client.head_object(Bucket="flaky", Key="raced/_SUCCESS")


@pytest.mark.parametrize(
    ("place", "key", "matters"),
    [
        ("s3://lake/t", "hadoop.security.credential.provider.path", True),
        ("s3://lake/t", "fs.s3a.security.credential.provider.path", True),
        ("s3a://lake/t", "fs.s3a.delegation.token.binding", True),
        ("s3a://lake/t", "fs.s3a.acl.default", True),
        ("s3a://lake/t", "fs.s3a.proxy.host", True),
        ("s3a://lake/t", "fs.s3a.not.yet.invented", True),
        ("s3a://lake/t", "fs.s3a.bucket.lake.encryption.key", True),
        ("s3a://lake/t", "fs.s3a.bucket.lake.committer.name", False),
        ("s3a://lake/t", "fs.s3a.bucket.other.encryption.key", False),
        ("s3a://lake/t", "fs.s3a.connection.maximum", False),
        ("s3a://lake/t", "fs.gs.auth.type", False),
        ("gs://lake/t", "fs.gs.auth.type", True),
        ("gs://lake/t", "google.cloud.auth.service.account.enable", True),
        ("gs://lake/t", "fs.gs.inputstream.fadvise", False),
        ("abfss://c@a.dfs.core.windows.net/t", "fs.azure.account.auth.type", True),
        ("hdfs://nn/t", "hadoop.security.authentication", True),
        ("hdfs://nn/t", "dfs.encrypt.data.transfer", True),
        ("hdfs://nn/t", "dfs.namenode.rpc-address.nn.one", False),
    ],
)
def test_only_settings_known_to_be_harmless_may_be_ignored(place, key, matters):
    assert ignored_settings({key: "chosen"}, place) == [key] * matters


def test_settings_that_the_environment_repeats_are_followed(lake):
    same = {"fs.s3a.endpoint": lake.url, "fs.s3a.access.key": "dummy", "fs.s3a.secret.key": "dummy"}
    assert not ignored_settings(same, "s3a://flaky/t")
    assert ignored_settings(dict.fromkeys(same, "other"), "s3a://flaky/t") == sorted(same)


def test_a_site_file_is_read_for_connect(tmp_path, monkeypatch):
    entry = "<property><name>fs.s3a.acl.default</name><value>Private</value></property>"
    (tmp_path / "core-site.xml").write_text(f"<configuration>{entry}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert site_settings()["fs.s3a.acl.default"] == "Private"


@pytest.mark.spark
def test_hadoops_settings_choose_between_arrow_and_the_connector(spark, lake):
    from lrspark.engines.spark.hadoop import HadoopStorage
    from lrspark.engines.spark.places import arrow_reaches
    from lrspark.engines.spark.runtime import settings

    changed = HadoopStorage(spark).changed_settings(ABOUT_STORES)
    for place in "gs://flaky/t", "abfs://c@a/t", "hdfs://nn/t":
        assert not ignored_settings(changed, place)
    # Whatever the session was started with, Hadoop is told what PyArrow is.
    keys = {"fs.s3a.endpoint": lake.url} | {
        key: "" for key in changed if "key" in key.lower() or "token" in key
    }
    connector = {"fs.s3a.impl": "org.apache.hadoop.fs.LocalFileSystem"}
    acl, place = {"fs.s3a.bucket.flaky.acl.default": "Private"}, "s3a://flaky/t.csv"
    with settings(spark, keys | connector):
        assert arrow_reaches(spark, place, "write", in_tasks=False)
    with settings(spark, keys | connector | acl):
        assert not arrow_reaches(spark, place) and not arrow_reaches(spark, place, "write")
    with settings(spark, keys | acl), pytest.raises(lrspark.UsageError, match=r"no connector.*acl\.default"):
        write_bytes("s3a://flaky/m.json", b"{}", spark)
    assert not arrow_reaches(spark, "hdfs://127.0.0.1:1/scores", "write")


class ArrowsHdfs:
    """A folder that fails as Arrow's hdfs.cc does, since no HDFS runs in the tests."""

    type_name = "hdfs"

    def __init__(self, folder):
        self.disk = fs.SubTreeFileSystem(str(folder), fs.LocalFileSystem())
        self.is_down, self.refuses = False, lambda source: False

    def __getattr__(self, name):
        return getattr(self.disk, name)

    def get_file_info(self, path):
        return fs.FileInfo(path, fs.FileType.NotFound) if self.is_down else self.disk.get_file_info(path)

    def open_input_file(self, path):
        if self.is_down:
            raise OSError(255, f"Opening HDFS file '{path}' failed")
        return self.disk.open_input_file(path)

    def move(self, source, target):
        if self.disk.get_file_info(target).is_file:
            self.disk.delete_file(target)
        if self.refuses(source):
            raise OSError(errno.EIO, "HDFS Rename failed")
        self.disk.move(source, target)


@pytest.fixture
def hdfs(tmp_path, monkeypatch):
    store = ArrowsHdfs(tmp_path)
    monkeypatch.setattr(file, "_connect", lambda *_: (store, "/"))
    for text in "older", "old":
        write_bytes("hdfs://nn/m.json", text.encode())
    return store


def test_a_failed_rename_on_hdfs_keeps_the_old_model(hdfs, tmp_path):
    hdfs.refuses = lambda source: source.endswith("unfinished")
    with pytest.raises(lrspark.LrsparkError, match="Rename failed"):
        write_bytes("hdfs://nn/m.json", b"new")
    assert os.listdir(tmp_path) == ["m.json"] and read_text("hdfs://nn/m.json") == "old"

    def goes_down(source):
        hdfs.is_down = source.endswith("unfinished")
        return hdfs.is_down

    hdfs.refuses = goes_down
    with pytest.raises(lrspark.LrsparkError, match=r"the old one is at hdfs://nn/\.m\.json.*/previous"):
        write_bytes("hdfs://nn/m.json", b"new")
    assert [path.read_text() for path in tmp_path.glob("*/previous")] == ["old"]


def test_hdfs_that_does_not_answer_is_no_missing_file(hdfs):
    with pytest.raises(lrspark.DataError, match="no file"):
        read_text("hdfs://nn/absent.json")
    hdfs.is_down = True
    with pytest.raises(lrspark.LrsparkError, match="Kerberos"):
        read_text("hdfs://nn/m.json")
    with pytest.raises(StorageError, match="Kerberos"):
        slope("hdfs://nn/data")

"""Partitioned folders and Delta tables on an S3 server of our own."""

import logging

import pyarrow as pa
import pytest

from lrspark.sources.commits import TableFolder
from lrspark.sources.discover import find_files
from lrspark.sources.where.pruning import FolderTest
from lrspark.sources.where.sql import Where


@pytest.fixture
def store(monkeypatch):
    boto3, moto = pytest.importorskip("boto3"), pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {"ACCESS_KEY_ID": "x", "SECRET_ACCESS_KEY": "x", "EC2_METADATA_DISABLED": "true"}
    for key, value in (settings | {"DEFAULT_REGION": "us-east-1", "ENDPOINT_URL_S3": endpoint}).items():
        monkeypatch.setenv(f"AWS_{key}", value)
    client = boto3.client("s3", endpoint_url=endpoint)
    client.create_bucket(Bucket="tables")
    yield client
    server.stop()


def test_requests_do_not_grow_with_the_partitions(store, caplog):
    for day in range(60):
        store.put_object(Bucket="tables", Key=f"days/day={day}/t.csv", Body=b"x\n1\n")

    def listed(path, test=None):
        caplog.clear()
        with caplog.at_level(logging.INFO, "werkzeug"):
            files = find_files([f"s3://tables/{path}"], test)
        return [dict(file.partition)["day"] for file in files], sum(
            "HTTP/1.1" in text for text in caplog.messages
        )

    days, for_folder = listed("days")
    assert days == list(map(str, range(60))) and for_folder
    for glob in "days/day=*", "days/*/*.csv", "days/**":
        found, requests = listed(glob)
        assert found == days and requests < for_folder + 10
    assert listed("days", FolderTest(Where.parse("day >= 58")))[0] == ["58", "59"]
    store.put_object(Bucket="tables", Key="days/day=7/metadata/v1.metadata.json", Body=b"{}")
    for glob in "days/day=*", "days/*/*.csv":
        with pytest.raises(TableFolder, match=r"day=7 is an Iceberg table.*table:NAME"):
            listed(glob)


def test_a_delta_table_in_a_store(store, read):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(
        read.folder, pa.table({"x": [1, 2, 3], "k": ["a b", "a b", "c"]}), partition_by=["k"]
    )
    deltalake.DeltaTable(read.folder).delete("x = 2")
    for path in filter(lambda path: path.is_file(), read.folder.rglob("*")):
        store.upload_file(path, "tables", f"my table/{path.relative_to(read.folder)}")
    assert read.table("s3://tables/my table/").to_pydict() == {"x": [1, 3], "k": ["a b", "c"]}

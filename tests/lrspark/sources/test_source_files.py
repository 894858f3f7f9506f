import json
import pickle
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lrcore import dataset
from lrcore.errors import DataError
from lrspark.sources import files
from lrspark.sources.commits import TableFolder
from lrspark.sources.file import UnreachableStorage, locate
from lrspark.sources.options import ReadOptions


def parquet(read, name, columns, **options):
    pq.write_table(pa.table(columns), read.write(name, b""), **options)


def test_parts_match_by_name(read):
    read.write("d/part-2.csv", "name,age\na,1\n")
    read.write("d/part-10.csv", "Age ;name\n2;b\n")
    read.write("d/part-3.csv", "")
    read.write("d/part-4.csv", "name,age\n")
    for hidden in ("_SUCCESS", ".part-2.csv.crc", "_temporary/0/part-5.csv"):
        read.write(f"d/{hidden}", "name,age\nz,9\n")
    (rows,) = read.blocks(read.open("d"))
    assert rows.table.to_pydict() == {"name": ["a", "b"], "age": ["1", "2"]}
    assert rows.origins == ((str(read.folder / "d/part-2.csv"), 1), (str(read.folder / "d/part-10.csv"), 1))


def test_a_part_that_lacks_a_column_is_named(read):
    read.write("d/1.csv", "name,age\na,1\n")
    read.write("d/2.csv", "name,town\nb,x\n")
    opened = read.open("d")
    assert opened.head(["name"]).to_pydict() == {"name": ["a", "b"]}
    for attempt in (opened.require, opened.head, lambda columns: read.blocks(opened, columns)):
        with pytest.raises(DataError, match=r"2\.csv has no column 'age'"):
            attempt(["age"])


def test_types_are_promoted(read):
    first = {"n": pa.array([1], pa.int8()), "x": [1], "s": [7], "z": [None], "t": [date(2020, 1, 1)]}
    second = {"n": [2**40], "x": pa.array([1.5], pa.float32()), "s": ["a"], "z": [True]}
    parquet(read, "d/1.parquet", first | {"c": pa.array(["u"]).dictionary_encode()})
    parquet(read, "d/2.parquet", second | {"t": [datetime(2020, 1, 1, 5)], "c": ["v"]})
    assert read.table("d").to_pydict() == {
        "n": [1, 2**40],
        "x": [1, 1.5],
        "s": ["7", "a"],
        "z": [None, True],
        "t": [datetime(2020, 1, 1), datetime(2020, 1, 1, 5)],
        "c": ["u", "v"],
    }
    assert dataset.UNTYPED in read.open("d").schema.field("s").metadata


def test_hive_partitions_are_columns(read):
    parquet(read, "k=v/d/year=2020/town=a%2Fb/p.parquet", {"x": [1, 2]})
    parquet(read, "k=v/d/year=2021/town=__HIVE_DEFAULT_PARTITION__/p.parquet", {"x": [3]})
    expected = {"x": [1, 2, 3], "year": ["2020", "2020", "2021"], "town": ["a/b", "a/b", None]}
    for path in ("k=v/d", "k=v/d/year=*", "k=v/d/**/*.parquet", "k=v/d/**"):
        assert read.table(path).to_pydict() == expected
    assert read.open("k=v/d").head(["year"]).to_pydict() == {"year": expected["year"]}


def test_literal_paths_win_and_files_count_once(read):
    read.write("my data [1]/a[1].csv", "x,y\n1,1\n")
    read.write("my data [1]/a1.csv", "x,y\n2,2\n")
    assert read.table("my data [1]/a[1].csv")["x"].to_pylist() == ["1"]
    assert read.table("my data [1]/*.csv", f"file://{read.folder}/my data [1]").num_rows == 2
    with pytest.raises(DataError, match="no file or folder"):
        read.open("*.parquet")


def test_odd_names_and_levels(read):
    columns = {"a.b": ["u", "v"], "a": [{"b": 1}, {"b": 2}], "年 `龄": [1, 2]}
    parquet(read, "t.parquet", columns)
    opened = read.open("t.parquet")
    (rows,) = read.blocks(opened, ["年 `龄", "a.b"], levels={"a.b"})
    assert rows.table.to_pydict() == {"年 `龄": [1, 2], "a.b": ["u", "v"]}
    assert opened.head(list(columns)).equals(pa.table(columns))


def test_levels_arrive_as_dictionaries(read):
    parquet(read, "d/1.parquet", {"c": ["u", "v"]})
    parquet(read, "d/2.parquet", {"c": ["w", None]})
    (rows,) = read.blocks(read.open("d"), levels={"c"})
    assert pa.types.is_dictionary(rows.table["c"].type)
    assert rows.table["c"].to_pylist() == ["u", "v", "w", None]


def test_a_large_file_is_cut_into_ordered_blocks(read):
    parquet(read, "t.parquet", {"x": np.arange(1_500_000)}, row_group_size=200_000)
    opened = read.open("t.parquet")
    blocks = read.blocks(opened)
    assert len(opened.splits) > 1
    assert np.array_equal(np.concatenate([rows.table["x"] for rows in blocks]), np.arange(1_500_000))
    assert [rows.key for rows in blocks] == sorted({rows.key for rows in blocks})
    assert max(rows.table.num_rows for rows in blocks) == dataset.block_rows(1)
    assert opened.head(["x"]).num_rows == dataset.HEAD_ROWS


def test_a_list_counts_by_its_width(read):
    vectors = pa.FixedSizeListArray.from_arrays(np.zeros(12_000_000), 1000).cast(pa.list_(pa.float64()))
    parquet(read, "t.parquet", {"v": vectors})
    assert max(rows.table.num_rows for rows in read.blocks(read.open("t.parquet"))) < 2 * dataset.block_rows(
        1000
    )


def test_small_files_are_grouped(read):
    for index in range(300):
        read.write(f"d/{index}.csv", f"x,y\n{index},0\n")
    opened = read.open("d")
    assert 4 <= len(opened.splits) == len(read.blocks(opened)) <= 16
    assert read.table("d")["x"].to_pylist() == list(map(str, range(300)))


def test_a_file_that_a_task_cannot_see(read):
    opened = read.open(read.write("t.csv", "x,y\n1,2\n"))
    (read.folder / "t.csv").unlink()
    with pytest.raises(DataError, match=r"t\.csv is not there.*--reader spark"):
        read.blocks(opened)


@pytest.mark.parametrize(
    "path", ["", "lake", "lake/t", "lake/t/*/*.parquet", "lake/t/p=1", "lake/t/p=1/a.parquet"]
)
@pytest.mark.parametrize(
    ("marker", "format"),
    [
        ("_delta_log/0.json", "delta"),
        (".hoodie/hoodie.properties", "hudi"),
        ("metadata/v1.metadata.json", "iceberg"),
        ("_spark_metadata/0", "streaming"),
    ],
)
def test_table_folders_are_refused(read, marker, format, path):
    parquet(read, "lake/t/p=1/a.parquet", {"x": [1]})
    read.write(f"lake/t/{marker}", "{}")
    with pytest.raises(TableFolder, match="table:NAME") as caught:
        read.open(path)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.format, error.root) == (format, str(read.folder / "lake/t"))


@pytest.mark.parametrize("path", ["t", "t/*/*", "t/delta_0000002_0000002_0000/b"])
def test_hive_acid_is_refused(read, path):
    read.write("t/delta_0000002_0000002_0000/b", "x")
    with pytest.raises(TableFolder, match="Hive ACID"):
        read.open(path)


def test_lookalike_folders_are_plain(read):
    for folder in ("base_2020", "delta_1_2", "metadata"):
        read.write(f"d/{folder}/a.csv", "x,y\n1,2\n")
    assert read.table("d").num_rows == 3


def test_an_unknown_scheme():
    with pytest.raises(UnreachableStorage, match="--reader spark"):
        locate("nosuchfs://place/data")


def test_fetched_bytes_meet_the_same_parsers():
    content, options = b"Title\nA;b\n1,5;x\n", ReadOptions(needed=("a",))
    assert files.describe_bytes("far://t.csv", content, options)[0].names == ["A", "b"]
    (rows,) = files.read_bytes("far://t.csv", content, options, ["b", "a"], 7)
    assert (rows.table.to_pydict(), rows.key) == ({"b": ["x"], "a": ["1,5"]}, (7, 0))
    assert rows.table.schema.field("a").metadata == {dataset.UNTYPED: b","}
    (rows,) = files.read_bytes("far://t.jsonl", b'{"a": 1}', options, ["b", "a"], 0)
    assert rows.table.to_pydict() == {"b": [None], "a": [1]}
    assert not list(files.read_bytes("far://t.csv", b"", options, ["a"], 0))


def test_s3(read, monkeypatch):
    boto3, moto = pytest.importorskip("boto3"), pytest.importorskip("moto.server")
    settings = {"ACCESS_KEY_ID": "x", "SECRET_ACCESS_KEY": "x", "EC2_METADATA_DISABLED": "true"}
    for key, value in (settings | {"DEFAULT_REGION": "us-east-1"}).items():
        monkeypatch.setenv(f"AWS_{key}", value)
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        client = boto3.client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="lake")
        parquet(read, "t.parquet", {"x": ["1"]})
        client.upload_file(read.folder / "t.parquet", "lake", "my data/k=a/t.parquet")
        for key in ("my data/k=b/t.csv", "table/p/t.csv", "table/_delta_log/0.json"):
            client.put_object(Bucket="lake", Key=key, Body=b"x\n2\n")
        for path in ("s3://lake/my data/", "s3://lake/my data/*/t.*"):
            assert read.table(path).to_pydict() == {"x": ["1", "2"], "k": ["a", "b"]}
        with pytest.raises(TableFolder, match="s3://lake/table is a Delta table"):
            read.open("s3://lake/table/p")
    finally:
        server.stop()


def test_a_stray_file_is_named(read):
    read.write("d/a.csv", "x,y\n1,2\n")
    read.write("d/README.txt", "About these files\n")
    with pytest.raises(DataError, match=r"README\.txt has no column 'y'"):
        read.open("d", needed=("y",))


def test_only_json_may_lack_a_column_altogether(read):
    records = read.open(read.write("t.jsonl", '{"a": 1}')).allowing_absent(["A", "b"])
    assert read.blocks(records)[0].table.to_pydict() == {"a": [1], "b": [None]}
    assert read.open(read.write("t.csv", "a\n1\n")).allowing_absent(["b"]).schema.names == ["a"]


def test_parts_that_a_databricks_job_abandoned_are_skipped(read):
    commits = {1: ([1], []), 2: ([2], [1])}
    for job, lists in commits.items():
        added, removed = (json.dumps([f"part-0-tid-{n}-a.csv" for n in names]) for names in lists)
        read.write(f"t/_committed_{job}", f'{{"added": {added}, "removed": {removed}}}')
    read.write("t/_started_3", "")
    for name in "1-a", "2-a", "2-retried", "3-a", "4-marks-vacuumed":
        read.write(f"t/part-0-tid-{name}.csv", f"x,y\n{name},1\n")
    assert read.table("t")["x"].to_pylist() == ["2-a", "4-marks-vacuumed"]

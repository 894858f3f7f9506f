import datetime
import os
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql.functions import unwrap_udt

from engine_support import Doubler, values, write
from lrcore.dataset import UNTYPED
from lrcore.errors import DataError, UsageError
from lrspark.documents import check_writable, read_text, write_bytes
from lrspark.engines.local import LocalSource
from lrspark.engines.spark import backends
from lrspark.engines.spark.frames import frame_schema
from lrspark.engines.spark.readers import open_source
from lrspark.engines.spark.runtime import settings
from lrspark.engines.spark.scoring import score_frame
from lrspark.sources.files import open_files
from lrspark.sources.options import ReadOptions

pytestmark = pytest.mark.spark


def opened(spark, data, reader="auto"):
    return open_source(spark, data if hasattr(data, "schema") else [str(data)], ReadOptions(), reader)


def whole(source):
    table = pa.concat_tables(source.rows(source.schema.names).fold(lambda rows: [rows.table]))
    assert table.schema == source.schema == source.head(source.schema.names).schema
    return table


@pytest.fixture
def varied(spark):
    row = {
        "x": 1.5,
        "a.b": Decimal("1.25"),
        "a`b": datetime.date(2024, 2, 29),
        "年 龄": datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC),
        "vector": Vectors.sparse(3, [1], [2.0]),
        "nested": {"k": [1, None]},
        "raw": bytearray(b"\xff"),
    }
    rows = [tuple(row.values()), (2.0, None, None, None, Vectors.dense([1, 2, 3]), None, None)]
    frame = spark.createDataFrame(spark.sparkContext.parallelize(rows, 1), list(row))
    return frame.selectExpr("*", "named_struct('at', `年 龄`, 'n', 1) AS pair").withMetadata(
        "x", {"unit": "m"}
    )


def test_every_type_arrives_as_plain_arrow(spark, varied):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        first = whole(opened(spark, varied)).to_pylist()[0]
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert first["a.b"] == Decimal("1.25")
    assert first["年 龄"].isoformat() == first["pair"]["at"].isoformat() == "2024-01-01T12:00:00+00:00"
    assert first["vector"] == {"type": 0, "size": 3, "indices": [1], "values": [2.0]}
    assert first["nested"] == [("k", [1, None])]


def test_scoring_passes_every_type_through(spark, varied, tmp_path):
    scored = score_frame(varied, Doubler(frame_schema(varied)))
    assert scored.dtypes == [*varied.dtypes, ("twice", "double")]
    assert scored.schema["x"].metadata == {"unit": "m"}
    expected = [(*row, 2 * row.x) for row in varied.collect()]
    assert list(map(tuple, scored.collect())) == expected
    write(opened(spark, varied), tmp_path / "out")
    assert list(map(tuple, spark.read.parquet(str(tmp_path / "out")).collect())) == expected


def test_vectors_keep_their_stored_form(spark):
    """Spark joins and groups by it, so a dense vector's null indices must not come back empty."""
    vectors = [Vectors.dense([1, 2]), None, Vectors.sparse(2, [], []), Vectors.sparse(2, [1], [3])]
    frame = spark.createDataFrame(spark.sparkContext.parallelize([(1.0, v) for v in vectors], 1), ["x", "v"])
    stored, scored = (
        [cell and cell.asDict() for (cell,) in each.select(unwrap_udt("v")).collect()]
        for each in (frame, score_frame(frame, Doubler(frame_schema(frame))))
    )
    assert stored[0]["indices"] is None
    assert scored == whole(opened(spark, frame))["v"].to_pylist() == stored


def test_scoring_passes_types_that_arrow_lacks(spark):
    frame = spark.sql("SELECT 1 AS x, INTERVAL '1-2' YEAR TO MONTH AS age, NULL AS nothing")
    scored = score_frame(frame, Doubler(frame_schema(frame)))
    assert scored.dtypes[:3] == frame.dtypes
    assert scored.where("age = INTERVAL '14' MONTH AND nothing IS NULL AND twice = 2").count() == 1


def test_packed_numbers_keep_their_nulls_and_types(spark, tmp_path):
    random = np.random.default_rng(0)
    columns = {
        f"{kind}{n}": pa.array(
            (random.random(25_000) * 2**30).astype(kind), mask=random.random(25_000) < n / 9
        )
        for n in range(5)
        for kind in ("float64", "int64", "float32", "int32")
    }
    table = pa.table(columns | {"large": [2**62 + 1] * 25_000, "text": ["a"] * 25_000})
    pq.write_table(table, tmp_path / "t.parquet")
    assert whole(opened(spark, spark.read.parquet(str(tmp_path)))).equals(table)


@pytest.mark.cluster
def test_three_thousand_columns(spark, tmp_path):
    table = pa.table({f"c{n}": np.arange(100.0) + n for n in range(3000)} | {"x": np.arange(100)})
    pq.write_table(table, tmp_path / "t.parquet")
    frame = spark.read.parquet(str(tmp_path))
    assert opened(spark, frame).rows(table.column_names).fold(lambda rows: [rows.table])[0].equals(table)
    assert score_frame(frame, Doubler(frame_schema(frame))).tail(1)[0][-3:] == (3098, 99, 198)


def test_twin_names_are_refused_only_when_used(spark):
    source = opened(spark, spark.sql("SELECT 1 AS x, 2 AS y, 3 AS y"))
    assert values(source.rows(["x"])) == [1]
    with pytest.raises(DataError, match="2 columns named 'y'"):
        source.rows(["y"])


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_both_readers_agree_with_the_local_engine(spark, tmp_path, extension):
    for code, columns in ("007", {"x": [1, 2], "t": ["NA", "b"]}), ("010", {"t": ["c"], "x": [3]}):
        path = tmp_path / f"my data/code={code}/part.{extension}"
        path.parent.mkdir(parents=True)
        table = pa.table(columns)
        table.to_pandas().to_csv(path, sep=";", index=False) if extension == "csv" else pq.write_table(
            table, path
        )
    expected = whole(LocalSource(open_files([str(tmp_path / "my data")], ReadOptions())))
    for reader, said in ("auto", "by Arrow"), ("spark", "by Spark"):
        source = opened(spark, tmp_path / "my data", reader)
        assert said in source.description
        assert UNTYPED in source.schema.field("code").metadata
        assert whole(source).select(expected.column_names).sort_by("x").equals(expected)


def test_a_parquet_part_that_lacks_a_column_is_named(spark, tmp_path):
    (tmp_path / "day=1").mkdir()
    pq.write_table(pa.table({"x": [1], "y": pa.nulls(1, "int64"), "z": [1]}), tmp_path / "day=1/a.parquet")
    pq.write_table(pa.table({"y": [2], "x": [2]}), tmp_path / "day=1/b [1].parquet")
    source = opened(spark, tmp_path, "spark")
    assert sorted(values(source.rows(["x", "y", "day"]))) == [1, 2]
    with pytest.raises(DataError, match=r"b \[1\].parquet has no column 'z'"):
        source.rows(["x", "z"])


def test_a_parquet_part_of_another_type_is_named(spark, tmp_path):
    for name, x in ("a", 1), ("b", "1"):
        pq.write_table(pa.table({"nested": [{name: 1}], "x": [x]}), tmp_path / f"{name}.parquet")
    with pytest.raises(DataError, match=r"'x' is bigint in \S+/a.parquet, but string in \S+/b.parquet"):
        opened(spark, tmp_path, "spark")


def test_a_second_python_on_the_same_jvm_ships_its_code(spark):
    backends.backend(spark).ship_code()
    backends._shipped.clear()
    assert values(opened(spark, spark.range(1).toDF("x")).rows(["x"])) == [0]


def test_a_limit_on_a_files_rows_leaves_no_file_without_a_header(spark, tmp_path, mounted):
    with settings(spark, {"spark.sql.files.maxRecordsPerFile": 1}):
        write(opened(spark, spark.range(0, 2, 1, 1).toDF("x")), f"{mounted}/out.csv")
    assert [part.read_text() for part in tmp_path.glob("out.csv/part-*")] == ["x,twice\n0,0\n1,2\n"]


def test_a_catalog_table(spark, tmp_path):
    spark.range(3).toDF("x").write.parquet(str(tmp_path / "t"))
    spark.read.parquet(str(tmp_path / "t")).createOrReplaceTempView("three")
    assert sorted(values(opened(spark, "table:three").rows(["x"]))) == [0, 1, 2]
    for output in "t", "t/scores":
        with pytest.raises(UsageError, match="the input"):
            write(opened(spark, "table:three"), tmp_path / output, overwrite=True)
    with pytest.raises(DataError, match="Table 'absent' cannot be read"):
        opened(spark, "table:absent")


@pytest.mark.parametrize("reader", ["auto", "spark"])
def test_missing_paths_and_table_folders_are_refused(spark, tmp_path, reader):
    with pytest.raises(DataError, match="absent"):
        opened(spark, tmp_path / "absent", reader)
    (tmp_path / "lake/t/_delta_log").mkdir(parents=True)
    (tmp_path / "lake/t/_delta_log/0.json").write_text("{}")
    pq.write_table(pa.table({"x": [1]}), tmp_path / "lake/t/part.parquet")
    for path, remedy in ("lake/t", "delta connector"), ("lake", "exactly"), ("lake/t/*.parquet", "exactly"):
        with pytest.raises(DataError, match=f"delta table.*{remedy}"):
            opened(spark, tmp_path / path, reader)


def test_a_stream_is_scored_and_its_sink_is_read_by_its_log(spark, tmp_path):
    spark.range(0, 5, 1, 1).toDF("x").write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema("x long").parquet(str(tmp_path / "in"))
    scored = score_frame(stream, Doubler(frame_schema(stream))).writeStream.trigger(availableNow=True)
    scored.start(str(tmp_path / "sink"), checkpointLocation=str(tmp_path / "state")).awaitTermination()
    pq.write_table(pa.table({"x": [9], "twice": [9.0]}), tmp_path / "sink/part-uncommitted.parquet")
    assert values(opened(spark, tmp_path / "sink").rows(["twice"]), "twice") == [0, 2, 4, 6, 8]
    with pytest.raises(UsageError, match="streaming"):
        opened(spark, stream)


@pytest.fixture
def mounted(spark, tmp_path):
    """A file system that only Hadoop can reach: viewfs, mounted on a temporary folder."""
    key = f"fs.viewfs.mounttable.m{os.urandom(4).hex()}.link./mount"
    spark.conf.set(key, tmp_path.as_uri())
    yield f"viewfs://{key.split('.')[3]}/mount"
    spark.conf.unset(key)


def test_hadoop_only_storage_holds_data_output_and_documents(spark, tmp_path, mounted):
    (tmp_path / "in.csv").write_text('id,x\n007,1\n"a,\nb",2\n')
    source = opened(spark, f"{mounted}/in.csv")
    assert "by Spark" in source.description
    for overwrite in False, True:
        assert write(source, f"{mounted}/out.csv", overwrite) == 2
    (part,) = (tmp_path / "out.csv").glob("part-*")
    assert part.read_text() == 'id,x,twice\n007,1,2\n"a,\nb",2,4\n'
    write(opened(spark, spark.range(3).toDF("x")), f"{mounted}/out")
    assert sorted(whole(opened(spark, f"{mounted}/out"))["twice"].to_pylist()) == [0, 2, 4]
    with pytest.raises(UsageError, match="the input"):
        write(source, f"{mounted}/in.csv", overwrite=True)

    check_writable(f"{mounted}/models/m.json", spark)
    for text in "old", "年龄":
        write_bytes(f"{mounted}/models/m.json", text.encode(), spark)
    assert read_text(f"{mounted}/models/m.json", spark) == (tmp_path / "models/m.json").read_text() == "年龄"
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "models", "out", "out.csv"]


def test_a_bare_path_means_the_default_file_system(spark, tmp_path, mounted):
    (tmp_path / "in.csv").write_text("x\n1\n")
    spark.conf.set("fs.defaultFS", mounted.removesuffix("mount"))
    try:
        assert values(opened(spark, "/mount/in.csv").rows(["x"])) == ["1"]
        write_bytes("/mount/m.json", b"{}", spark)
        with pytest.raises(UsageError, match="the input"):
            write(opened(spark, "/mount/in.csv"), "viewfs:///mount/in.csv", overwrite=True)
    finally:
        spark.conf.unset("fs.defaultFS")
    assert (tmp_path / "m.json").read_text() == "{}"


def test_only_json_may_lack_a_column_when_spark_fetches_it(spark, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"x": 1}\n')
    (tmp_path / "in.csv").write_text("x\n1\n")

    def absent_values(name):
        source = open_source(spark, [str(tmp_path / name)], ReadOptions(), "spark", may_be_absent=["x", "z"])
        return values(source.rows(["x", "z"]), "z")

    assert absent_values("in.jsonl") == [None]
    with pytest.raises(DataError, match=r"no column 'z' in .*in\.csv"):
        absent_values("in.csv")

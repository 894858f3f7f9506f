"""Scores written to a table in Spark's catalog."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lrspark
from lrcore.errors import DataError, LrsparkError, UsageError
from lrspark.engines.spark.hadoop import HadoopStorage
from lrspark.engines.spark.runtime import settings
from lrspark.output.publish import put_in_place
from lrspark.scoring import Request

ROWS = pa.table({"id": [0, 1, 2, 3], "day": list("aabb"), "x": [0.0, 1.0, 2.0, None], "y": [1.0, 3, 5, 7]})


@pytest.fixture(scope="module")
def model():
    return lrspark.train_simple(ROWS.slice(0, 3), "y", features=["x"])


@pytest.fixture
def path(tmp_path):
    pq.write_table(ROWS, tmp_path / "rows.parquet")
    return str(tmp_path / "rows.parquet")


@pytest.fixture
def lake(spark, tmp_path):
    spark.sql(f"CREATE DATABASE scored_lake LOCATION '{tmp_path / 'lake'}'")
    yield "scored_lake"
    spark.sql("DROP DATABASE scored_lake CASCADE")


def test_a_table_is_never_taken_for_a_file(model, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for data in path, ROWS:
        with pytest.raises(UsageError, match="needs Spark"):
            lrspark.score(model, data, output="table:scored")
    with pytest.raises(UsageError, match="--append"):
        lrspark.score(model, path, output="scored.parquet", append=True)
    for write in (
        lambda: lrspark.save(model, "table:m"),
        lambda: lrspark.report(model, output="table:r"),
        lambda: lrspark.export(model, dialect="spark", table="t", output="table:s"),
    ):
        with pytest.raises(UsageError, match="names a table"):
            write()
    assert [entry.name for entry in tmp_path.iterdir()] == ["rows.parquet"]


@pytest.mark.spark
def test_a_table_is_made_added_to_and_kept_from_harm(spark, model, path, lake):
    name = f"{lake}.scored"

    def score(data=path, keep=("id", "x"), **flags):
        return lrspark.score(model, data, output=f"table:{name}", keep=keep, spark=spark, **flags)

    assert score()["missing"] == {"x": 1}
    score(keep=["x", "id"], append=True)
    view = spark.table(name).where("id > 0")
    for error, words, attempt in (
        (UsageError, "already exists", score),
        (UsageError, "make them agree", lambda: score(keep=["id"], append=True)),
        (DataError, "max-missing", lambda: score(overwrite=True, max_missing=0)),
        (UsageError, "also the input", lambda: score(f"table:{name.upper()}", prefix="new_", overwrite=True)),
        (DataError, "no rows", lambda: score(spark.read.parquet(path).limit(0), overwrite=True)),
        (UsageError, "also the input", lambda: score(view, prefix="new_", overwrite=True)),
    ):
        with pytest.raises(error, match=words):
            attempt()
    found = spark.table(name).where("x IS NOT NULL").selectExpr("id", "x", "round(prediction, 6)").collect()
    assert sorted(map(tuple, found)) == sorted([(0, 0, 1), (1, 1, 3), (2, 2, 5)] * 2)


@pytest.mark.spark
def test_a_partitioned_table_is_replaced_only_by_a_whole_one(spark, model, path, lake, tmp_path):
    name, rows = f"{lake}.scored", spark.read.parquet(path)
    rows.selectExpr("-id AS id", "day").write.partitionBy("day").saveAsTable(name)
    # No folder can have so long a name, which only the job that writes finds out.
    failing = rows.selectExpr("id", "x", "repeat(day, 300) AS day")
    with pytest.raises(LrsparkError, match="writing table"):
        lrspark.score(model, failing, output=f"table:{name}", overwrite=True)
    assert sorted(row.id for row in spark.table(name).collect()) == [-3, -2, -1, 0]
    assert [entry.name for entry in (tmp_path / "lake").iterdir()] == ["scored"]
    lrspark.score(model, rows, output=f"table:{name}", keep=["id", "day"], overwrite=True)
    assert sorted((row.id, row.day) for row in spark.table(name).collect()) == list(enumerate("aabb"))
    assert [row[0] for row in spark.sql(f"SHOW PARTITIONS {name}").collect()] == ["day=a", "day=b"]
    assert [table.name for table in spark.catalog.listTables(lake) if not table.isTemporary] == ["scored"]


@pytest.mark.spark
def test_appending_never_rounds_a_score(spark, model, path, lake):
    spark.sql(f"CREATE TABLE {lake}.narrow (id bigint, prediction int) USING parquet")
    with pytest.raises(UsageError, match=r"'prediction' .* is int, which could round"):
        lrspark.score(model, path, output=f"table:{lake}.narrow", keep=["id"], append=True, spark=spark)
    assert not spark.table(f"{lake}.narrow").count()


@pytest.mark.spark
def test_a_table_that_keeps_its_columns_keeps_its_entry(spark, model, path, lake, tmp_path):
    name, folder = f"{lake}.scored", tmp_path / "lake/scored"
    spark.sql(
        f"CREATE TABLE {name} (prediction double COMMENT 'of y', id bigint, day string) USING parquet "
        "PARTITIONED BY (day) TBLPROPERTIES (team = 'risk')"
    )
    spark.sql(f"INSERT INTO {name} VALUES (0, -1, 'a'), (0, -2, 'gone')")
    spark.sql(f"ANALYZE TABLE {name} COMPUTE STATISTICS")
    folder.chmod(0o700)
    lrspark.score(model, path, output=f"table:{name}", keep=["id", "day"], overwrite=True, spark=spark)
    assert sorted((row.id, row.day) for row in spark.table(name).collect()) == list(enumerate("aabb"))
    assert spark.sql(f"SHOW TBLPROPERTIES {name} (team)").first().value == "risk"
    details = {row[0]: row[1] for row in spark.sql(f"DESCRIBE EXTENDED {name}").collect()}
    assert details["Statistics"].endswith(" 4 rows")
    assert spark.table(name).schema["prediction"].metadata["comment"] == "of y"
    assert (list(folder.parent.iterdir()), folder.stat().st_mode & 0o777) == ([folder], 0o700)


@pytest.mark.spark
def test_an_append_neither_takes_nor_deletes_what_another_has_staged(spark, model, path, lake, tmp_path):
    spark.sql(f"CREATE TABLE {lake}.scored (id bigint, prediction double) USING parquet")
    staged = tmp_path / "lake/scored/_temporary/0/task_1_0001_m_000000/part-00000.parquet"
    staged.parent.mkdir(parents=True)
    pq.write_table(pa.table({"id": [-1], "prediction": [0.0]}), staged)
    lrspark.score(model, path, output=f"table:{lake}.scored", keep=["id"], append=True, spark=spark)
    assert sorted(row.id for row in spark.table(f"{lake}.scored").collect()) == [0, 1, 2, 3]
    assert staged.exists()
    assert [entry.name for entry in staged.parents[2].iterdir()] == ["0"]


@pytest.mark.spark
def test_a_tables_damaged_file_is_named(spark, model, lake, tmp_path):
    spark.sql(f"CREATE TABLE {lake}.cut (x double) USING parquet")
    (tmp_path / "lake/cut/half.parquet").write_bytes(b"PAR1" + bytes(100))
    with pytest.raises(LrsparkError, match=r"cut/half\.parquet"):
        lrspark.score(model, f"table:{lake}.cut", output=tmp_path / "out", spark=spark)


def test_scores_are_not_written_among_a_delta_tables_files(model, path, tmp_path):
    (tmp_path / "table/_delta_log").mkdir(parents=True)
    with pytest.raises(UsageError, match="within the Delta table"):
        lrspark.score(model, path, output=tmp_path / "table/day=c/scores.parquet")


@pytest.mark.spark
@pytest.mark.parametrize("root", ["viewfs://private/mount", "file:{}"])
def test_a_folder_that_hadoop_replaces_stays_private(spark, tmp_path_factory, root):
    base = tmp_path_factory.getbasetemp()  # Hadoop remembers a mount
    folder = tmp_path_factory.mktemp("private")
    (folder / "old").mkdir(mode=0o750)
    (folder / "new").mkdir(mode=0o755)
    new, old, previous = (f"{root.format(base)}/{folder.name}/{name}" for name in ("new", "old", "previous"))
    with settings(spark, {"fs.viewfs.mounttable.private.link./mount": base.as_uri()}):
        put_in_place(HadoopStorage(spark), new, old, previous)
    assert not (folder / "new").exists()
    assert (folder / "old").stat().st_mode & 0o777 == 0o750


@pytest.mark.spark
def test_a_delta_table_that_only_hadoop_reaches_is_kept_clear_too(spark, model, path, tmp_path):
    (tmp_path / "table/_delta_log").mkdir(parents=True)
    mount = {"fs.viewfs.mounttable.tables.link./mount": tmp_path.as_uri()}
    with settings(spark, mount), pytest.raises(UsageError, match="within the Delta table"):
        lrspark.score(model, path, output="viewfs://tables/mount/table/day=c", spark=spark)


@pytest.mark.spark
def test_a_file_that_changes_between_counting_and_writing_is_named(spark, model, path, lake, monkeypatch):
    monkeypatch.setattr(Request, "approve", lambda *_: pq.write_table(ROWS.slice(1), path))
    with pytest.raises(DataError, match=r"^\S+rows.parquet changed while .* read a copy\.$"):
        lrspark.score(model, path, output=f"table:{lake}.scored", spark=spark)

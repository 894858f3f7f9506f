"""Tables that Spark wrote or holds. Scoring leaves them, their columns and the session as they were."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lrspark

pytestmark = pytest.mark.spark

ZONE = "America/Los_Angeles"
DAYS = ["0001-01-01", "1000-02-28", "1500-03-01", "1582-10-04", "1850-06-01", "2024-07-01", "9999-12-30"]
COLUMNS = {
    "day": "to_date(spelt)",
    "time": "to_timestamp(concat(spelt, ' 23:30:00.123456'))",
    "clock": "to_timestamp_ntz(concat(spelt, ' 23:30:00'))",
    "nested": "if(id = 2, null, named_struct('times', array(time, null), 'clock', clock, 'day', day))",
    "mapped": "map('at', time)",
    "span": "make_dt_interval(id, 2, 3, 4.5)",
    "months": "if(id = 1, null, make_ym_interval(id - 3, -2))",
    "years": "cast(id - 3 AS interval year)",
    "price": "cast(id / 4 AS decimal(9, 2))",
}
WRITERS = {
    "default": {},
    "julian": {"datetimeRebaseModeInWrite": "LEGACY", "int96RebaseModeInWrite": "LEGACY"},
    "julian-int96": {"int96RebaseModeInWrite": "LEGACY"},
    "julian-micros": {"datetimeRebaseModeInWrite": "LEGACY", "outputTimestampType": "TIMESTAMP_MICROS"},
}


@pytest.fixture
def model(noisy):
    return lrspark.train_logistic(pa.table(noisy()), "y", l2=0.01)


@pytest.fixture
def configure(spark):
    changed = []

    def change(key, value):
        changed.append((key, spark.conf.get(key)))
        spark.conf.set(key, value)

    yield change
    for key, value in reversed(changed):
        spark.conf.set(key, value)


CACHED = {
    "cached": lambda frame, spark: frame,
    "derived": lambda frame, spark: frame.where("a > 0").withColumn("c", frame.a),
    "view": lambda frame, spark: spark.table("held"),
    "joined": lambda frame, spark: spark.range(1).crossJoin(frame),
    "subquery": lambda frame, spark: spark.sql("SELECT (SELECT max(a) FROM held) AS a, 1D AS b"),
    "rdd": lambda frame, spark: spark.createDataFrame(frame.rdd, frame.schema),
}


@pytest.mark.parametrize("kind", CACHED)
def test_a_cached_dataframe_is_not_scored_over_its_own_file(spark, model, noisy, tmp_path, kind):
    path = tmp_path / "the rows.parquet"
    pq.write_table(pa.table(noisy()), path)
    before, cached = path.read_bytes(), spark.read.parquet(str(path)).cache()
    cached.createOrReplaceTempView("held")
    try:
        cached.count()
        with pytest.raises(lrspark.UsageError, match="is, or holds, the input"):
            lrspark.score(model, CACHED[kind](cached, spark), output=path, overwrite=True)
    finally:
        spark.catalog.dropTempView("held")
        cached.unpersist()
    assert path.read_bytes() == before


def test_cached_scores_are_not_replaced_by_scores_of_them(spark, model, noisy, tmp_path):
    pq.write_table(pa.table(noisy()), tmp_path / "rows.parquet")
    lrspark.score(model, tmp_path / "rows.parquet", output=tmp_path / "first", spark=spark)
    cached = spark.read.parquet(str(tmp_path / "first")).cache()
    try:
        for output in tmp_path / "first", tmp_path / "first" / "inner":
            with pytest.raises(lrspark.UsageError, match="the input"):
                lrspark.score(model, cached, output=output, overwrite=True, prefix="new_")
        assert lrspark.score(model, cached, output=tmp_path / "second", prefix="new_")["rows"] == 300
    finally:
        cached.unpersist()


def written_by_spark(spark, configure, folder, writer):
    from pyspark.ml.feature import VectorAssembler

    configure("spark.sql.session.timeZone", ZONE)
    corrected = dict.fromkeys(("datetimeRebaseModeInWrite", "int96RebaseModeInWrite"), "CORRECTED")
    for key, value in (corrected | WRITERS[writer]).items():
        configure(f"spark.sql.parquet.{key}", value)
    spelt = f"get(array({', '.join(map(repr, DAYS))}), cast(id AS int)) AS spelt"
    frame = spark.range(0, len(DAYS) + 1, 1, 2).selectExpr("id", "id / 2 AS a", "1 - id / 3 AS b", spelt)
    frame = frame.selectExpr("*", *(f"{text} AS {name}" for name, text in COLUMNS.items()))
    VectorAssembler(inputCols=["a", "b"], outputCol="vector").transform(frame).write.parquet(str(folder))
    # As Spark 3.5 has it: an old date in a file that names no calendar is an error.
    configure("spark.sql.parquet.datetimeRebaseModeInRead", "EXCEPTION")
    return spark.read.parquet(str(folder))


def assert_read_back(original, output):
    scored = original.sparkSession.read.parquet(str(output))
    assert scored.columns == [*original.columns, "prediction", "probability"]
    assert scored.schema.fields[:-2] == original.schema.fields
    spelt = [f"cast({name} AS string)" for name in original.columns]
    found, expected = (sorted(each.selectExpr(*spelt).collect()) for each in (scored, original))
    assert found == expected


@pytest.mark.parametrize("writer", WRITERS)
def test_spark_reads_its_columns_back_from_local_scores(spark, configure, model, tmp_path, writer):
    original = written_by_spark(spark, configure, tmp_path / "in", writer)
    lrspark.score(model, tmp_path / "in", output=tmp_path / "out.parquet")
    assert_read_back(original, tmp_path / "out.parquet")


@pytest.mark.parametrize("writes", ["arrow", "spark"])
@pytest.mark.parametrize("reads", ["arrow", "spark", "dataframe"])
def test_spark_reads_its_columns_back_from_its_own_scores(
    spark, configure, model, tmp_path, monkeypatch, reads, writes
):
    original = written_by_spark(spark, configure, tmp_path / "in", "default")
    if writes == "spark":  # as on a store that only Hadoop's connectors reach
        monkeypatch.setattr("lrspark.engines.spark.writing.arrow_reaches", lambda *_: False)
    data, reading = (original, {}) if reads == "dataframe" else (tmp_path / "in", {"reader": reads})
    lrspark.score(model, data, output=tmp_path / "out", spark=spark, **reading)
    assert_read_back(original, tmp_path / "out")


def test_a_column_widened_across_files_keeps_its_wider_type(spark, model, tmp_path):
    for kind, value in ("int", 1), ("long", 2**40):
        frame = spark.sql(f"SELECT 1D a, 2D b, cast({value} AS {kind}) n, interval 2 days span")
        frame.withMetadata("n", {"unit": "items"}).write.parquet(str(tmp_path / "in"), "append")
    lrspark.score(model, tmp_path / "in", output=tmp_path / "out.parquet")
    rows = spark.read.parquet(str(tmp_path / "out.parquet")).collect()
    assert sorted((row.n, row.span.days) for row in rows) == [(1, 2), (2**40, 2)]


@pytest.mark.parametrize(("levels", "files"), [(5, 0), (40_000, 1)])
def test_scoring_many_dataframes_leaves_no_file_for_each(spark, levels, files):
    random = np.random.default_rng(0)
    codes = np.tile(np.arange(levels), max(2, 200 // levels))
    table = pa.table({"c": [f"level{code}" for code in codes], "y": random.integers(2, size=len(codes))})
    model = lrspark.train_logistic(table, "y", l2=0.01, categorical=["c"])
    expected = lrspark.score(model, {"c": "level1"})["probability"]
    folder = Path(spark.sparkContext._temp_dir)
    before = set(os.listdir(folder))
    frames = [spark.sql(f"SELECT 'level1' AS c, 1 AS other{number}") for number in range(6)]
    scored = [lrspark.score(model, frame, reasons=1).select("probability") for frame in frames]
    assert len(set(os.listdir(folder)) - before) == files
    for frame in scored[0], scored[-1]:
        assert frame.first()[0] == pytest.approx(expected)

"""Tasks read a DataFrame's files themselves only where that gives exactly Spark's rows."""

import logging
import math
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler

import lrspark
from lrcore.errors import DataError, UsageError
from lrspark.engines.spark.readers import open_source
from lrspark.engines.spark.runtime import settings
from lrspark.ml import LogisticEnsemble, SimpleLinearRegression
from lrspark.opening import open_data
from lrspark.sources.options import ReadOptions

pytestmark = pytest.mark.spark
NAN, INF = math.nan, math.inf
# Each column's type, its values, and literals to compare it with.
COLUMNS = {
    "d": ("double", [NAN, INF, -INF, 0.0, -0.0, 0.1, 2.5], ["0D", "0.1D", "double('nan')", "double('inf')"]),
    "f": ("float", [NAN, 0.1, -0.0, 3.0], ["float(0.1)", "float(0)", "float('nan')"]),
    "n": ("long", [0, -1, 7, 2**53, 2**53 + 1], ["0L", "7L", "9007199254740993L"]),
    "s": ("string", ["", "a", "a ", "A", "NA", "null", "é", "10"], ["''", "'a'", "'null'", "'é'", "'9'"]),
    "b": ("boolean", [True, False], ["true", "false"]),
    "m": ("decimal(6,2)", [Decimal("1.10"), Decimal("-2.25")], ["cast(1.1 AS decimal(6,2))"]),
    "e": ("date", [date(1500, 3, 1), date(2026, 3, 1)], ["DATE'1500-03-01'", "DATE'2026-01-01'"]),
    "t": (
        "timestamp",
        [datetime(2025, 11, 2, hour, 30, 0, 1, UTC) for hour in (8, 9)],  # one clock time in Los Angeles
        [f"TIMESTAMP'2025-11-02 0{hour}:30:00.000001Z'" for hour in (8, 9)],
    ),
    "key": ("string", ["x y", "a,b=c/d%", "null"], ["'x y'", "'null'"]),
    "day": ("date", [date(2026, 3, 1)], ["DATE'2026-03-01'", "DATE'2026-03-02'"]),
}


@pytest.fixture(scope="module")
def lake(spark, tmp_path_factory):
    folder, choose = tmp_path_factory.mktemp("plain scans"), random.Random(0).choice
    spark.sql(f"CREATE DATABASE scans LOCATION '{folder}'")
    rows = [(n, *(choose([None, *values]) for _, values, _ in COLUMNS.values())) for n in range(300)]
    schema = ", ".join(["id long", *(f"{name} {kind}" for name, (kind, *_) in COLUMNS.items())])
    modes = {f"spark.sql.parquet.{kind}RebaseModeInWrite": "CORRECTED" for kind in ("datetime", "int96")}
    with settings(spark, modes):
        spark.createDataFrame(rows, schema).coalesce(1).write.partitionBy("key", "day").saveAsTable("scans.t")
    with settings(spark, {"spark.sql.session.timeZone": "America/Los_Angeles"}):
        yield folder
    spark.sql("DROP DATABASE scans CASCADE")


def comparable(table):
    return sorted(map(repr, zip(*(column.to_pylist() for column in table.columns), strict=True)))


def read(spark, data, reader="auto"):
    source = open_source(spark, data, ReadOptions(), reader)
    tables = source.rows(source.schema.names).fold(lambda rows: [rows.table]) or []
    assert all(table.schema.equals(source.schema) for table in tables)
    return "read by Arrow" in source.description, sorted(row for table in tables for row in comparable(table))


def is_read_by_arrow(spark, frame):
    """Whoever reads it, the rows must be those that Spark hands over."""
    if "read by Spark" in open_source(spark, frame, ReadOptions()).description:
        return False
    assert read(spark, frame)[1] == read(spark, frame, "spark")[1]
    return True


def predicate(rng, names, depth=2):
    if depth and rng.random() < 0.7:
        left, right = predicate(rng, names, depth - 1), predicate(rng, names, depth - 1)
        return rng.choice([f"({left} OR {right})", f"NOT ({left} AND {right})", f"({left} OR NOT {right})"])
    name = rng.choice(sorted(names))
    literals, operator = COLUMNS[names[name]][2], rng.choice(["=", "!=", "<", "<=", ">", ">=", "<=>"])
    one, other = rng.choice(literals), rng.choice(literals)
    tests = [f"{name} {operator} {one}", f"{one} {operator} {name}", f"{name} IS NULL"]
    tests += [f"{name} IN ({one}, {other})", f"{name} BETWEEN {one} AND {other}"]
    return f"({rng.choice(tests)})"


def random_frame(spark, lake, rng):
    """A DataFrame, and whether it is plain."""
    frame = rng.choice([spark.table("scans.t"), spark.read.parquet(str(lake / "t"))])
    names, is_plain = {name: name for name in COLUMNS}, True
    for step in rng.choices(["filter", "rename", "drop", "dropna", "other"], [6, 2, 1, 1, 2], k=3):
        name, other = rng.sample(sorted(names), 2)
        if step == "filter":
            frame = frame.where(predicate(rng, names))
        elif step == "rename":
            frame = frame.toDF(*({name: other, other: name}.get(each, each) for each in frame.columns))
            names[name], names[other] = names[other], names[name]
        elif step == "drop":
            frame = frame.drop(name)
            del names[name]
        elif step == "dropna":
            frame = frame.dropna(how=rng.choice(["any", "all"]), subset=[name, other])
        else:
            is_plain = False
            frame = rng.choice(
                [
                    frame.withColumn("id", frame.id.cast("float")),
                    frame.union(frame),
                    frame.orderBy("id").limit(40),
                    frame.sample(0.5, seed=1),
                    frame.where("id % 2 = 0"),
                ]
            )
    return frame, is_plain


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 200), marks=pytest.mark.cluster)])
def test_random_dataframes_give_sparks_rows(spark, lake, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        frame, is_plain = random_frame(spark, lake, rng)
        is_cached = rng.random() < 0.1
        try:
            is_fast, rows = read(spark, frame.cache() if is_cached else frame)
            theirs = (
                pa.Table.from_batches(batches) if (batches := frame._collect_as_arrow()) else pa.table({})
            )
        finally:
            frame.unpersist()
        in_utc = [
            (f.name, pa.timestamp("us", "UTC") if "tz=" in str(f.type) else f.type) for f in theirs.schema
        ]
        assert rows == comparable(theirs.cast(pa.schema(in_utc))), seed
        assert is_fast == (is_plain and not is_cached) or not rows, seed


def test_long_lists_and_pairs_of_columns(spark, lake):
    numbers = ", ".join(map(str, range(20)))
    words = ", ".join(f"'{n}'" for n in range(20))
    condition = f"n NOT IN ({numbers}) AND NOT isnan(d) OR s IN ({words}, 'null', NULL) OR s <=> key"
    assert is_read_by_arrow(spark, spark.table("scans.t").where(condition))


def test_where_keeps_a_scan_plain(spark, lake):
    for where in "day >= '2026-03-01' AND n > 0", "d < 1.5 OR s IN ('a', 'A')", "f >= 3 AND e IS NOT NULL":
        source = open_data("table:scans.t", spark, {"where": where}, ())
        assert "read by Arrow" in source.description, where
        kept = source.rows(["id"]).fold(lambda rows: rows.table["id"].to_pylist())
        assert sorted(kept) == sorted(row.id for row in spark.table("scans.t").where(where).collect())


def test_what_is_not_proven_goes_through_spark(spark, lake):
    table, path = spark.table("scans.t"), str(lake / "t")
    spark.sql("CREATE VIEW scans.masked AS SELECT id, if(b, s, NULL) AS s FROM scans.t")
    spark.sql("CREATE TABLE scans.padded (id long, s char(4)) USING parquet")
    for frame in (
        spark.table("scans.masked"),
        spark.table("scans.padded"),
        table.where("rand() < 2 * id"),
        table.where("day = (SELECT max(e) FROM scans.t)"),
        spark.read.parquet(path).select("id", "_metadata.file_name"),
        spark.read.option("ignoreCorruptFiles", True).parquet(path),
        spark.read.schema("id long, f double").parquet(path),
    ):
        assert not is_read_by_arrow(spark, frame)
    with settings(spark, {"spark.sql.parquet.datetimeRebaseModeInRead": "LEGACY"}):
        assert not is_read_by_arrow(spark, table)
    above_a_cache = table.where("id > 5").select("id")
    table.cache()
    assert not is_read_by_arrow(spark, above_a_cache)
    table.unpersist()
    assert "read by Spark" in open_source(spark, ["table:scans.t"], ReadOptions(), "spark").description
    with pytest.raises(UsageError, match="'s' is computed"):
        open_source(spark, ["table:scans.masked"], ReadOptions(), "arrow")


def test_the_catalog_decides_the_files_and_the_columns(spark, lake, tmp_path):
    def write(folder, **columns):
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(pa.table(columns), tmp_path / folder / "rows.parquet")

    write("t/k=1", X=[1.0], k=[9], c=pa.array(["a"]).dictionary_encode(), v=[[1, None]])
    write("t/k=2", x=[2.0])  # never added to the table
    write("elsewhere/k=7", x=[3.0], other=[0])
    columns = "x double, c string, v array<long>, k int"
    spark.sql(f"CREATE TABLE scans.own ({columns}) USING parquet PARTITIONED BY (k) LOCATION '{tmp_path}/t'")
    spark.sql(
        f"ALTER TABLE scans.own ADD PARTITION (k=1) PARTITION (k=3) LOCATION '{tmp_path}/elsewhere/k=7'"
    )
    assert read(spark, ["table:scans.own"]) == (True, ["(1.0, 'a', [1, None], 1)", "(3.0, None, None, 3)"])
    assert read(spark, spark.table("scans.own").where("abs(k) > 1").select("k")) == (True, ["(3,)"])
    spark.sql("ALTER TABLE scans.own ADD COLUMN later int DEFAULT 5")
    assert not is_read_by_arrow(spark, spark.table("scans.own"))
    assert not is_read_by_arrow(spark, spark.table("scans.own").select("x").limit(1))


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("numbers") / "rows.parquet"
    x, n = rng.normal(size=400), rng.integers(0, 5, 400)
    label = (x + rng.logistic(size=400) > 0) * 1.0
    gappy = pa.array(x * x, mask=n == 0)
    pq.write_table(pa.table({"x": x, "n": n, "b": x > 1, "gappy": gappy, "w": n + 1, "label": label}), path)
    return str(path)


def test_a_scan_is_scored_under_its_own_names(spark, numbers, tmp_path):
    frame = spark.read.parquet(numbers).where("n > 1").selectExpr("x AS n", "n AS x", "label")
    model = lrspark.train_simple(frame, "label", features=["n"])
    lrspark.score(model, frame, output=tmp_path / "scored")
    scored, rows = pq.read_table(tmp_path / "scored"), pq.read_table(numbers).to_pandas().query("n > 1")
    assert scored["x"].to_pylist() == list(rows.n)
    np.testing.assert_allclose(scored["prediction"], np.polyval(np.polyfit(rows.x, rows.label, 1), rows.x))


def test_an_assemblers_inputs_are_read_from_the_files(spark, numbers, caplog):
    def assembler(invalid, *others):
        return VectorAssembler(
            inputCols=["x", "n", "b", *others], outputCol="features", handleInvalid=invalid
        )

    frame = spark.read.parquet(numbers)
    rows = assembler("skip", "gappy").transform(frame).select("features", "label", "w")
    caplog.set_level(logging.INFO, "lrspark")
    for estimator in (
        LogisticEnsemble(regParam=0.01, weightCol="w"),
        LogisticEnsemble(regParam=0.01, shape="curves"),
        SimpleLinearRegression(),
    ):
        caplog.clear()
        ours, theirs = estimator.fit(rows), estimator.fit(rows.coalesce(1))
        readers = [line.rpartition("read by ")[2] for line in caplog.messages if line.startswith("Data:")]
        assert readers == ["Arrow in Spark's tasks", "Spark"]
        np.testing.assert_allclose(ours.coefficients, theirs.coefficients, atol=1e-6)
    with pytest.raises(DataError, match="handleInvalid"):
        Pipeline(stages=[assembler("error", "gappy"), LogisticEnsemble()]).fit(frame)

"""`--where` against DuckDB's and Spark's own SQL, on every source."""

import json
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import lrspark
from lrspark import DataError, UsageError
from lrspark.cli.main import main
from lrspark.opening import open_data
from lrspark.sources.files import open_files
from lrspark.sources.options import ReadOptions
from lrspark.sources.where.sql import Where

DAYS = [date(2027, 1, 1) + timedelta(days) for days in (0, 3, 9, 40)]
VALUES = {
    "n": [-3, 0, 2, 9, 10, 100],
    "k": [0, 2, 11],
    "x": [-1.5, 0.0, 0.1, 2.0, 30.0],
    "price": [Decimal(text) for text in ("0.10", "2.00", "9.99")],
    "word": ["a", "B", "it's", "é", "10", "9 lives"],
    "day": DAYS,
    "seen": [datetime(2027, 1, 4), datetime(2027, 1, 4, 10, 30), datetime(2027, 2, 1, 0, 0, 1)],
    "flag": [True, False],
    "month": [2, 7, 10],
}
NUMBERS = ["-3", "0", "0.1", "2", "2.5", "9.99", "10", "1e2", "99999999999"]
TIMES = ["DATE '2027-01-04'", "'2027-01-10'", "TIMESTAMP '2027-01-04 10:30:00'"]
LITERALS = dict.fromkeys(["n", "k", "x", "price", "month"], NUMBERS) | {
    "word": ["'a'", "'B'", "'b'", "'é'", "'zz'"],
    "day": TIMES,
    "seen": TIMES,
    "flag": ["TRUE", "FALSE"],
}


def table_with(**changed):
    draw = random.Random(0)
    columns = {name: draw.choices([*values, None], k=120) for name, values in (VALUES | changed).items()}
    return pa.table({"id": range(120)} | columns).sort_by("n")


def condition(draw, depth=2):
    if depth and draw.random() < 0.6:
        left, right = condition(draw, depth - 1), condition(draw, depth - 1)
        return draw.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])
    name, op = draw.choice(list(LITERALS)), draw.choice(["=", "!=", "<>", "<", "<=", ">", ">="])
    (a, b), negation = draw.choices(LITERALS[name], k=2), draw.choice(["", "NOT "])
    return draw.choice(
        [
            f"{name} {op} {a}",
            f"{a} {op} {name}",
            f"{name} {op} {draw.choice([a, 'NULL'])}",
            f"{name} {negation}IN ({a}, {draw.choice([b, 'NULL'])})",
            f"{name} {negation}BETWEEN {a} AND {b}",
            f"{name} IS {negation}NULL",
            draw.choice([f"n {op} k", f"x {op} month", f"day {op} seen", f"price {op} n", "flag"]),
        ]
    )


def conditions(count):
    draw = random.Random(count)
    return [condition(draw) for _ in range(count)]


def kept(data, where, spark=None, **reading):
    try:
        blocks = open_data(data, spark, {"where": where, **reading}, ["id"]).rows(["id"])
        return sorted(map(int, blocks.fold(lambda rows: rows.table["id"].to_pylist())))
    except DataError as error:
        if "keeps no rows" not in str(error):
            raise
        return []


def stored(table, folder, form):
    if form == "memory":
        return table
    if form == "csv":
        csv.write_csv(table, folder / "t.csv")
    elif form == "jsonl":
        (folder / "t.jsonl").write_text("\n".join(json.dumps(row, default=str) for row in table.to_pylist()))
    elif form == "parquet":
        pq.write_table(table, folder / "t.parquet", row_group_size=10)
    elif form == "partitions":
        pq.write_to_dataset(table, folder, partition_cols=["month", "day"])
    else:
        pytest.importorskip("deltalake").write_deltalake(folder, table, partition_by=["n", "day"])
    return str(folder)


@pytest.mark.parametrize("form", ["memory", "parquet", "partitions", "delta", "csv", "jsonl"])
def test_random_conditions_keep_duckdbs_rows(tmp_path, form):
    has_nan = form in ("memory", "parquet", "partitions", "delta")
    table = table_with(x=VALUES["x"] + [np.nan] * has_nan)
    data = stored(table, tmp_path, form)
    with duckdb.connect() as database:
        database.register("given", table)
        database.execute("CREATE TABLE t AS FROM given")
        for where in conditions(100 if form in ("memory", "parquet") else 20):
            expected = database.execute(f"SELECT id FROM t WHERE {where} ORDER BY id").fetchall()
            assert kept(data, where) == [row[0] for row in expected], where


@pytest.mark.spark
def test_random_conditions_keep_sparks_rows(spark, tmp_path):
    from pyspark.sql import functions as F

    from lrspark.engines.spark.filters import _Translation
    from lrspark.engines.spark.frames import frame_schema

    table, texts = table_with(x=[*VALUES["x"], np.nan]), conditions(25)
    frame = spark.read.parquet(stored(table, tmp_path, "parquet"))
    blank = frame_schema(frame).empty_table()
    bound = [Where.parse(text).bound(blank.schema, blank.select) for text in texts]
    ours = map(_Translation(F, blank, is_in_utc=False).column, bound)
    rows = frame.select(
        *(each.alias(f"c{n}") for n, each in enumerate([*map(F.expr, texts), *ours]))
    ).collect()
    for place, (text, where) in enumerate(zip(texts, bound, strict=True)):
        expected = [row[place] for row in rows]
        assert [row[len(texts) + place] for row in rows] == expected, text
        assert where.mask(table).to_pylist() == expected, text


@pytest.mark.spark
def test_every_reader_on_spark(spark, tmp_path):
    table = table_with()
    where = "month > 2 AND day >= '2027-01-04' AND word != \"a\" AND n IN (2, 9, 10, 100)"
    expected = kept(table, where)
    (tmp_path / "text").mkdir()
    folder, text = stored(table, tmp_path / "days", "partitions"), stored(table, tmp_path / "text", "csv")
    spark.read.parquet(folder).createOrReplaceTempView("filtered_days")
    assert expected
    for data, reader in (folder, "auto"), (folder, "spark"), (text, "spark"), ("table:filtered_days", "auto"):
        assert kept(data, where, spark, reader=reader) == expected, (data, reader)
    with pytest.raises(lrspark.LrsparkError, match="reads column 'word' as a number, but it holds"):
        kept(spark.read.parquet(folder), "word > 5")


def test_train_score_and_evaluate(engine, noisy):
    columns = noisy() | {"part": np.arange(300) % 3}
    folder, output = engine.files(columns), engine.path(".parquet")
    model = engine.linear(folder, features=["a"], l2=0, where="part = 1")
    assert model.coefficients["a"] == pytest.approx(np.polyfit(columns["a"][1::3], columns["y"][1::3], 1)[0])
    assert (model.details["where"], model.details["data"]) == ("part = 1", str(folder))
    assert engine.evaluate(model, folder, where="part > 0")["rows"] == 200
    assert engine.score(model, engine.frame(columns), where="part = 2")["part"].to_pylist() == [2] * 100
    assert engine.write(model, folder, output, where="part = 0")["rows"] == 100
    with pytest.raises(DataError, match="keeps no rows"):
        engine.write(model, folder, output, where="part = 5", overwrite=True)
    with pytest.raises(DataError, match="keeps no rows"):
        engine.logistic(folder, where="part = 0.5")
    assert pq.read_table(output).num_rows == 100


def test_validation_data_is_filtered_too(noisy):
    table = pa.table(noisy() | {"part": np.arange(300) % 3})
    model = lrspark.train_logistic(table, "y", validation=table[:90], where="part = 1")
    assert model.details["held_out"]["rows"] == 30
    assert "<html" in lrspark.report(model, table, where="part = 2")
    with pytest.raises(DataError, match="keeps no rows"):
        lrspark.train_logistic(table, "y", validation=table[:1], where="part = 1")


def test_tables_keep_their_kind(noisy):
    import polars

    table = pa.table(noisy() | {"part": ["p", "q"] * 150})
    model = lrspark.train_linear(polars.DataFrame(table), "y", l2=0, where="part = 'q'")
    assert model.details["rows"] == 150
    for data in table, table.to_batches()[0], table.to_pandas(), polars.DataFrame(table):
        scored = lrspark.score(model, data, where="PART = 'q'")
        assert (type(scored), len(scored)) == (type(data), 150)


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("amount > 100", [1]),
        ("amount >= '9'", [0, 1]),
        ("amount IS NULL", [2]),
        ("country IS NULL", []),
        ("zip = '007'", [0]),
        ("zip = 7", [0, 1]),
        ("`the day` < '2027-02-01'", [0, 2]),
        ('"the day" = DATE \'2027-02-03\' OR country = "NA"', [1, 2]),
        ("big = 9007199254740993", [1]),
    ],
)
def test_text_is_read_as_training_reads_it(tmp_path, where, ids):
    (tmp_path / "t.csv").write_text(
        "id,amount,country,zip,the day,big\n"
        "0,9,DE,007,31/01/2027,9007199254740992\n"
        '1,"$1,200.50",FR,7,03/02/2027,9007199254740993\n'
        "2,NA, NA,8,13/12/2026,1\n"
    )
    assert kept(tmp_path / "t.csv", where) == ids


def test_libsvm_and_arff_by_flag_and_config(tmp_path):
    (tmp_path / "t.libsvm").write_text("".join(f"{n} 1:{n * n}\n" for n in range(9)))
    header = "@relation t\n@attribute x real\n@attribute label real\n@attribute k {p,q}\n@data\n"
    (tmp_path / "t.arff").write_text(header + "".join(f"{n * n},{n},{'pq?'[n % 3]}\n" for n in range(12)))
    (tmp_path / "job.toml").write_text("""where = "k != 'p'" """)
    for name, rows, flags in (
        ("t.libsvm", 6, ["--where", "label > 2"]),
        ("t.arff", 4, ["--config", tmp_path / "job.toml"]),
    ):
        words = ["train", "linear", tmp_path / name, "--target", "label", "--l2", 1, *flags]
        assert main([*map(str, words), "--model", str(tmp_path / "model.json")]) == 0
        assert lrspark.load(tmp_path / "model.json").details["rows"] == rows


def test_partitions_and_row_groups_are_skipped_unread(tmp_path):
    for month in 2, 10:
        (tmp_path / f"month={month}").mkdir()
    pq.write_table(pa.table({"id": range(100)}), tmp_path / "month=10/t.parquet", row_group_size=10)
    (tmp_path / "month=2/t.parquet").write_text("damaged")
    files = open_files([str(tmp_path)], ReadOptions(where=Where.parse("month > 9 AND id IN (15, 71)")))
    assert [(piece.start, piece.stop) for _, piece in files.splits[0].pieces] == [(1, 2), (7, 8)]


def test_a_stored_column_counts_for_more_than_its_folder(tmp_path):
    for year, months in (2026, [11, 12]), (2027, [1, 2]):
        (tmp_path / f"month={year}").mkdir()
        pq.write_table(pa.table({"id": months, "month": months}), tmp_path / f"month={year}/t.parquet")
    assert kept(tmp_path, "month < 12") == [1, 2, 11]


@pytest.mark.parametrize(
    "where",
    ["", "n >", "n + 1 > 2", "day > 2027-01-04", "word LIKE 'a%'", "lower(word) = 'a'", "n = 1; DROP TABLE t",
     "n IN (SELECT 1)", "word = 'a", "day > DATE 'soon'", "n = 1 ORDER BY n", "n IS TRUE", "*", 5],
)  # fmt: skip
def test_other_sql_is_refused(where):
    with pytest.raises(UsageError, match="--where"):
        kept(table_with(), where)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("prize > 1", "Did you mean 'price'"),
        ("word = `a`", "no column 'a'"),
        ("word > 1", "reads column 'word' as a number, but it holds"),
        ("day > 5", "cannot compare column 'day'"),
        ("n = 'many'", "cannot compare column 'n'"),
        ("n < day", "different kinds"),
    ],
)
def test_a_condition_that_does_not_suit_the_data(where, message):
    with pytest.raises(DataError, match=message):
        kept(table_with(), where)


def test_a_month_in_words_is_not_put_in_alphabetical_order(tmp_path):
    months = ["Jan-2018", "Feb-2018", "Mar-2018"] * 4
    csv.write_csv(pa.table({"month": months, "x": range(12), "y": range(12)}), path := tmp_path / "loans.csv")
    with pytest.raises(DataError, match="alphabetical order"):
        lrspark.train_simple(path, "y", where="month >= 'Feb-2018'")
    for where, rows in ("month >= DATE '2018-02-01'", 8), ("month = 'Feb-2018'", 4):
        assert lrspark.train_simple(path, "y", where=where).fit.rows == rows


@pytest.mark.parametrize("where", ["x = x", "x >= X"])
def test_a_column_is_compared_with_itself(tmp_path, where):
    table = pa.table({"id": [0, 1, 2], "x": [1.5, None, 3.0]})
    pq.write_table(table, tmp_path / "t.parquet")
    assert kept(table, where) == kept(tmp_path / "t.parquet", where) == [0, 2]

"""Tables as other programs write them by default: every cell reads back, and every row is scored."""

import random

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lrspark
from lrcore.errors import DataError

PIECES = ['"', '"', "\\", "\\", ",", ";", "\t", "|", "\n", "\r\n", " ", "a", "b c", "é", "年", "'", "#", "5"]
FORMATS = ["csv", "tsv", "jsonl", "parquet"]


def awkward(seed, trims=False):
    """One to four columns of text, with some rows that are wholly missing."""
    draw = random.Random(seed)
    pieces = draw.sample(PIECES, draw.randint(2, len(PIECES)))

    def cell():
        text = "".join(draw.choices(pieces, k=draw.randint(0, 5)))
        return (text.strip() if trims else text) or None

    names = ["w", "x", "y", "z"][: draw.randint(1, 4)]
    rows = [[cell() for _ in names] if draw.random() > 0.1 else [None] * len(names) for _ in range(12)]
    return pa.table({name: pa.array(cells, pa.string()) for name, *cells in zip(names, *rows, strict=True)})


def by_pandas(table, path, form):
    frame = table.to_pandas()
    if form == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif form == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, sep="," if form == "csv" else "\t", index=False)


def by_polars(table, path, form):
    frame = pl.from_arrow(table)
    if form in ("csv", "tsv"):
        frame.write_csv(path, separator="," if form == "csv" else "\t")
    else:
        (frame.write_ndjson if form == "jsonl" else frame.write_parquet)(path)


def by_duckdb(table, path, form):
    options = {"csv": "csv", "tsv": "csv, DELIMITER '\t'", "jsonl": "json", "parquet": "parquet"}[form]
    with duckdb.connect() as connection:
        connection.register("source", table)
        connection.execute(f"COPY source TO '{path}' (FORMAT {options})")


WRITERS = [by_pandas, by_polars, by_duckdb]


def reads_back(read, path, table):
    """False if the file is refused as ambiguous."""
    try:
        found = read.table(path, needed=("w",)).to_pydict()
    except DataError as error:
        assert "looks like a row" in str(error)
        return False
    assert found == table.to_pydict()
    return True


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("write", WRITERS)
def test_awkward_text_reads_back(read, write, form):
    path, outcomes = read.folder / f"t.{form}", []
    for seed in range(60 if form in ("csv", "tsv") else 10):
        write(table := awkward(seed), path, form)
        outcomes.append(reads_back(read, path, table))
    assert sum(outcomes) >= 0.9 * len(outcomes)


@pytest.mark.spark
@pytest.mark.parametrize("form", FORMATS)
def test_what_spark_writes_reads_back(read, spark, form):
    # Spark trims the cells of a CSV file. It leaves out a JSON key or a CSV line that has no value.
    tables = [table for seed in range(80) if (table := awkward(seed, trims=True)).num_columns == 3]
    rows = [[tuple(row.values()) for row in table.to_pylist()] for table in tables]
    parts = spark.sparkContext.parallelize(rows, 1).zipWithIndex()
    numbered = parts.flatMap(lambda part: [(part[1], *row) for row in part[0]])
    writer = spark.createDataFrame(numbered, "n int, w string, x string, y string").write.partitionBy("n")
    if form in ("csv", "tsv"):
        writer.csv(str(read.folder / "out"), header=True, sep="," if form == "csv" else "\t")
    else:
        writer.format("json" if form == "jsonl" else form).save(str(read.folder / "out"))
    outcomes = [reads_back(read, f"out/n={number}", table) for number, table in enumerate(tables)]
    assert sum(outcomes) >= 0.9 * len(outcomes) > 0


@pytest.fixture(scope="module")
def model():
    return lrspark.train_linear(pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [1.0, 3, 5, 7]}), "b", l2=0)


def by_arff(table, path, form):
    rows = (
        ",".join("?" if cell is None else str(cell) for cell in row.values()) for row in table.to_pylist()
    )
    declared = (f"@attribute {name} real" for name in table.column_names)
    path.write_text("\n".join(["@relation r", *declared, "@data", *rows, ""]))


@pytest.mark.parametrize("output", ["csv", "tsv", "csv.gz", "parquet"])
@pytest.mark.parametrize(("write", "form"), [*((w, f) for w in WRITERS for f in FORMATS), (by_arff, "arff")])
def test_each_input_row_gives_one_scored_row(read, model, write, form, output):
    for width in (1, 3):
        draw = random.Random(f"{form} {output} {width}")
        cells = [None, *(draw.choice([None, 1.5, 2.5, 4.0]) for _ in range(20)), None]
        table = pa.table(dict.fromkeys("acd"[:width], cells))
        path, scores = read.folder / f"in{width}.{form}", read.folder / f"out{width}.{output}"
        write(table, path, form)
        assert lrspark.score(model, path, output=scores)["rows"] == len(cells)
        predictions = read.table(scores)["prediction"].cast(pa.float64()).to_pylist()
        assert predictions == pytest.approx([2 * (cell or 1.5) + 1 for cell in cells])

"""Shortcuts in reading text change no result: CSV parsed straight to numbers, and JSON scanned in tasks."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lrspark
from lrspark import DataError
from lrspark.sources import jsonl, text
from lrspark.sources.delimited import DelimitedPart
from lrspark.sources.options import ReadOptions
from lrspark.sources.where.sql import Where


def parsed(read, content, numbers, **options):
    opened = read.open(read.write("t.csv", content), **options)
    return [
        rows.table for split in opened.splits for rows in split.read(opened.schema.names, numbers=numbers)
    ]


def test_numbers_arrive_as_doubles_and_other_cells_as_written(read):
    [table] = parsed(read, 'x,z,word\n1.5,007,NA\nNA,1.0,\n" 2e3",,""\n,-,?\n', ["x"])
    assert table.to_pydict() == {
        "x": [1.5, None, 2000, None],
        "z": ["007", "1.0", None, "-"],
        "word": ["NA", None, None, "?"],
    }


def test_what_arrow_cannot_convert_stays_text(read):
    assert parsed(read, "x,z\n1.5,NA\n$2,\n", ["x"])[0].to_pydict() == {"x": ["1.5", "$2"], "z": ["NA", None]}
    assert parsed(read, "x,z\n$2,1.5\n", ["x", "z"])[0].to_pydict() == {"x": ["$2"], "z": [1.5]}
    assert parsed(read, "x;z\n1.234;1,5\n", ["x"])[0]["x"].to_pylist() == ["1.234"]


def test_a_column_that_a_condition_tests_stays_text(read):
    where = Where.parse("x = '1.50'")
    [table] = parsed(read, "x,z\n1.50,1.5\n2.5,2.5\n", ["x", "z"], where=where)
    assert table.to_pydict() == {"x": ["1.50"], "z": [1.5]}


def test_models_and_scores_are_those_of_reading_text(read, monkeypatch):
    random, rows = np.random.default_rng(0), 12_000
    x, spend, grade = random.normal(size=(3, rows)).round(3)
    cells = {
        "x": [f"{value:.4f}" if row % 9 else "NA" for row, value in enumerate(x)],
        "spend": [f"{value}" if row < 11_900 else f"${abs(value)}" for row, value in enumerate(spend)],
        "grade": [f"{value:.0f}.5" if row < 10_000 else "none given" for row, value in enumerate(grade)],
        "area": [f"{row % 5 + 10}" if row < 11_000 else "07" for row in range(rows)],
        "store_id": [f"{row % 4}" for row in range(rows)],
        "y": [f"{value:.3f}" for value in x + spend + random.normal(size=rows)],
    }
    path = read.write("t.csv", "\n".join(map(",".join, [cells, *zip(*cells.values(), strict=True)])))
    monkeypatch.setattr(text, "CHUNK_BYTES", 1 << 17)

    def outcome():
        with pytest.raises(DataError, match=r"'grade' holds 'none given'"):
            lrspark.train_linear(path, "y", l2=0.1)
        model = lrspark.train_linear(path, "y", l2=0.1, exclude="grade")
        lrspark.score(model, path, output=read.folder / "s.parquet", keep="x", overwrite=True)
        scores = pq.read_table(read.folder / "s.parquet")
        assert scores["x"].to_pylist() == cells["x"]
        rmse = lrspark.evaluate(model, path)["rmse"]
        return model.describe()["coefficients"], scores["prediction"].to_numpy(), rmse

    found = outcome()
    monkeypatch.setattr(DelimitedPart, "parsing", lambda part, numbers: part)
    assert {"x", "x=(missing)", "spend", "area=07", "store_id=1"} <= set(found[0])
    for own, expected in zip(found, outcome(), strict=True):
        assert own == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.spark
def test_tasks_scan_json_and_find_late_keys(spark, read, monkeypatch):
    from lrspark.engines.spark import spreading
    from lrspark.engines.spark.readers import open_source

    early = '{"x": 1, "code": 7}\n' * 5000
    for number, late in enumerate([{"x": 1.5}, {"code": "A7"}, {"geo": {"lat": 2}}]):
        read.write(f"d/{number}.jsonl", early + json.dumps(late))
    expected, sizes, parse = read.open("d").schema, [], jsonl._parse
    assert dict(zip(expected.names, expected.types, strict=True)) == {
        "x": pa.float64(),
        "code": pa.string(),
        "geo.lat": pa.int64(),
    }
    monkeypatch.setattr(spreading, "WORTH_A_JOB", 0)
    monkeypatch.setattr(jsonl, "_parse", lambda chunk, *rest: sizes.append(len(chunk)) or parse(chunk, *rest))
    assert open_source(spark, [str(read.folder / "d")], ReadOptions()).schema == expected
    assert max(sizes) < len(early) / 4 and sum(sizes) < len(early)
    read.write("d/3.jsonl", early + "{oops\n")
    with pytest.raises(DataError, match=r"3\.jsonl, line 5,001 is not one whole JSON object"):
        open_source(spark, [str(read.folder / "d")], ReadOptions())

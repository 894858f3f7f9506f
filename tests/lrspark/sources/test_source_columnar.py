"""ORC and Feather give what the same rows give in Parquet."""

from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import lrspark
from lrspark import DataError
from lrspark.sources import files


def write_orc(table, path):
    orc.write_table(table, path, stripe_size=1024, batch_size=100)


def write_feather(table, path):
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table, 100)


def write_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, 100)


WRITERS = {"orc": write_orc, "feather": write_feather, "arrow": write_stream}


def customers(rows=600):
    random = np.random.default_rng(0)
    x, plan, days = random.normal(size=rows), random.integers(0, 3, rows), random.integers(0, 700, rows)
    return pa.table(
        {
            "x.1": pa.array(x, mask=random.random(rows) < 0.1),
            "plan": pa.array(["free", "pro", None]).take(plan),
            "fee": [Decimal(int(cents)) / 100 for cents in random.integers(100, 999, rows)],
            "day": pa.array(days + 19_000, pa.int32()).cast(pa.date32()),
            "seen": pa.array(random.integers(1.6e15, 1.7e15, rows)).cast(pa.timestamp("us", "Asia/Tokyo")),
            "is_new": random.random(rows) < 0.5,
            "y": x + plan + days / 300 + random.normal(size=rows),
        }
    )


def fitted(data, **options):
    return lrspark.train_linear(data, "y", l2=0.01, **options).describe()["coefficients"]


@pytest.mark.parametrize("extension", WRITERS)
def test_pieces_give_the_chosen_columns_of_every_row_once(read, extension, monkeypatch):
    table = customers()
    WRITERS[extension](table, read.folder / "part-0")
    monkeypatch.setattr(files, "LARGEST_SPLIT", 4000)
    opened = read.open("part-0")
    assert (len(opened.splits) > 2) == (extension != "arrow")
    found = pa.concat_tables(rows.table for rows in read.blocks(opened, ["y", "x.1", "plan"]))
    assert found.to_pydict() == table.select(["y", "x.1", "plan"]).to_pydict()


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.spark)])
def test_partition_folders_give_the_model_of_parquet(tmp_path, engine, request):
    options = {} if engine == "local" else {"spark": request.getfixturevalue("spark")}
    table, writers = customers(), {"parquet": [pq.write_table] * 3, "mixed": WRITERS.values()}
    for name, own in writers.items():
        for number, write in enumerate(own):
            (folder := tmp_path / name / f"region=r{number}").mkdir(parents=True)
            write(table.slice(200 * number, 200), folder / "part-0")
    expected = fitted(tmp_path / "parquet")
    assert "region=r1" in expected
    assert fitted(tmp_path / "mixed", **options) == pytest.approx(expected, rel=1e-6, abs=1e-20)


def test_files_of_pandas_and_polars_give_the_model_and_scores_of_their_parquet(tmp_path):
    polars = pytest.importorskip("polars")
    frame = customers().to_pandas()
    frame.to_orc(tmp_path / "pandas.orc")
    labelled = frame.astype({"plan": "category"}).set_axis(np.arange(len(frame))[::-1] ** 2)
    labelled.to_feather(tmp_path / "pandas.feather")
    labelled.to_parquet(tmp_path / "pandas.parquet")
    frame = polars.from_arrow(customers())
    frame = frame.with_columns(kind=frame["plan"].cast(polars.Categorical), tags=polars.concat_list("plan"))
    frame.write_ipc(tmp_path / "polars.feather", compression="zstd")
    frame.write_ipc_stream(tmp_path / "polars.arrows")
    frame.write_parquet(tmp_path / "polars.parquet")
    for name in "pandas.orc", "pandas.feather", "polars.feather", "polars.arrows":
        path = tmp_path / name
        twin = path.with_suffix(".parquet")
        assert fitted(path) == pytest.approx(fitted(twin), rel=1e-6, abs=1e-20)
        model = lrspark.train_simple(twin, "y")
        for data in path, twin:
            lrspark.score(model, data, output=f"{data}.scores", overwrite=True)
        assert pq.read_table(f"{path}.scores").to_pydict() == pq.read_table(f"{twin}.scores").to_pydict()


@pytest.mark.spark
def test_sparks_times_do_not_depend_on_the_writers_zone(spark, read):
    zone, codecs = "America/New_York", ["zstd", "lz4", "zlib", "snappy", "none"]
    frame = spark.sql("""
        SELECT to_timestamp(t || 'Z') t, to_timestamp_ntz(t) clock, to_date(d) day, 1.25 fee,
            array(named_struct('t', to_timestamp(t || 'Z'))) visits, map('a', to_date(d)) days,
            INTERVAL '1-2' YEAR TO MONTH term
        FROM VALUES ('2024-07-01 12:00:00.123456', '2024-07-01'), ('2024-01-01 00:00:00', '0001-01-01'),
            ('2050-07-01 00:00:00', '9999-12-31'), ('1890-01-01 00:00:00', '1500-03-01'), (NULL, NULL) v(t, d)
    """).coalesce(1)
    zones = spark._jvm.java.util.TimeZone
    usual = zones.getDefault()
    zones.setDefault(zones.getTimeZone(zone))
    try:
        for codec in codecs:
            frame.write.orc(str(read.folder / codec), compression=codec)
    finally:
        zones.setDefault(usual)
    frame.write.parquet(str(read.folder / "parquet"))
    expected = read.table("parquet")
    assert expected["t"][0].as_py() == datetime(2024, 7, 1, 12, 0, 0, 123456, UTC)
    assert expected["day"][1].as_py() == date(1, 1, 1)
    for codec in codecs:
        assert read.table(codec).to_pydict() == expected.to_pydict()


def test_a_time_that_arrow_cannot_read_from_orc_is_explained(read):
    if int(pa.__version__.split(".")[0]) < 27:
        pytest.skip("older versions may wrap such a time round")
    write_orc(pa.table({"until": [datetime(9999, 12, 31)], "x": [1]}), read.folder / "t.orc")
    assert read.blocks(read.open("t.orc"), ["x"])[0].table.to_pydict() == {"x": [1]}
    with pytest.raises(DataError, match=r"t\.orc holds a time outside"):
        read.table("t.orc")


@pytest.mark.parametrize("extension", WRITERS)
def test_damaged_and_empty_files_are_named(read, extension):
    path = read.folder / f"t.{extension}"
    WRITERS[extension](customers(60), path)
    content = path.read_bytes()
    for damaged in content[:3], content[:50], content[: len(content) * 3 // 4], b"x,y\n1,2\n":
        with pytest.raises(DataError, match=rf"t\.{extension} cannot be read"):
            read(path.name, damaged)
    for start in range(0, len(content), 61):
        with suppress(DataError):
            read.table(read.write(path.name, content[:start] + b"\x7f" + content[start + 1 :])).validate()
    with pytest.raises(DataError, match="no data in"):
        read(path.name, b"")
    WRITERS[extension](customers().slice(0, 0), path)
    with pytest.raises(DataError, match="no rows"):
        fitted(path)


@pytest.mark.parametrize("name", ["orc", "feather"])
def test_a_misleading_name_asks_for_the_format(read, name):
    WRITERS[name](pa.table({"x": [1, 2]}), read.folder / "t.csv")
    with pytest.raises(DataError, match=f"Give --format {name}"):
        read.table("t.csv")
    assert read.table("t.csv", format=name).to_pydict() == {"x": [1, 2]}
    assert read("authors", "ORCID,n\na,1\n") == {"ORCID": ["a"], "n": ["1"]}

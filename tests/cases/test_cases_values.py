"""A value means the same whatever type, spelling or time zone a reader gives it."""

import datetime as dt
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import lrspark
from lrcore.model.document import from_json, to_json

LOS_ANGELES = "America/Los_Angeles"


@pytest.fixture(params=[LOS_ANGELES])
def abroad(request, spark):
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", request.param)
    yield spark
    spark.conf.set("spark.sql.session.timeZone", before)


def saved(model):
    return from_json(to_json(model))


def kinds(model):
    return model.describe()["columns"]


def chances(model, data, **options):
    return np.array(lrspark.score(model, data, **options)["probability"])


def collected(frame):
    return [row[0] for row in frame.orderBy("id").select("probability").collect()]


def in_spark_sql(model, frame):
    frame.createOrReplaceTempView("given")
    return collected(frame.sparkSession.sql(lrspark.export(model, dialect="spark", table="given")))


def in_duckdb(model, reading):
    with duckdb.connect() as database:
        database.execute(f"SET TimeZone = '{LOS_ANGELES}'; CREATE TABLE given AS FROM {reading}")
        scored = database.sql(lrspark.export(model, dialect="duckdb", table="given"))
        return pa.table(scored).sort_by("id")["probability"]


@pytest.fixture
def events(tmp_path):
    """The two days around the hour that Los Angeles repeats."""
    random = np.random.default_rng(0)
    hours = random.uniform(0, 48, 300)
    times = (pd.Timestamp("2024-11-02") + pd.to_timedelta(hours, "h")).floor("s")
    labels = (hours + random.normal(0, 12, 300) > 24).astype(int)
    pd.DataFrame({"id": range(300), "at": times, "y": labels}).to_csv(tmp_path / "events.csv", index=False)
    return str(tmp_path / "events.csv")


@pytest.mark.spark
@pytest.mark.parametrize(
    ("abroad", "trained_on"),
    [(LOS_ANGELES, "path"), ("PST", "frame"), ("GMT+5:30", "frame")],
    indirect=["abroad"],
)
def test_times_with_no_zone_score_the_same_in_any_session(abroad, events, trained_on):
    frame = abroad.read.csv(events, header=True, inferSchema=True)
    assert dict(frame.dtypes)["at"] == "timestamp"
    data = events if trained_on == "path" else frame
    model = saved(lrspark.train_logistic(data, "y", features=["at"], l2=0))
    expected = chances(lrspark.train_logistic(events, "y", features=["at"], l2=0), events)
    own = chances(model, events)
    assert_allclose(own, expected, atol=0.02)  # as instants, the later times are an hour further on
    assert_allclose(collected(lrspark.score(model, frame)), own, rtol=1e-9)
    assert_allclose(collected(lrspark.score(model, frame, reasons=1)), own, rtol=1e-9)
    assert_allclose(in_spark_sql(model, frame), own, rtol=1e-9)
    assert_allclose(in_spark_sql(model, abroad.read.csv(events, header=True).selectExpr(
        "int(id)", "at")), own, rtol=1e-9)  # fmt: skip
    assert_allclose(in_duckdb(model, f"'{events}'"), own, rtol=1e-9)
    assert_allclose(chances(model, pd.read_csv(events, parse_dates=["at"])), own, rtol=1e-9)
    assert lrspark.evaluate(model, frame)["log_loss"] == pytest.approx(
        lrspark.evaluate(model, events)["log_loss"]
    )


@pytest.mark.spark
def test_instants_stay_instants(abroad, events, tmp_path):
    zoned = pd.read_csv(events, parse_dates=["at"])
    zoned["at"] = zoned["at"].dt.tz_localize("UTC").dt.as_unit("us")
    zoned.to_parquet(path := str(tmp_path / "zoned.parquet"))
    zoned.to_csv(text := str(tmp_path / "zoned.csv"), index=False)
    frame = abroad.read.parquet(path)
    frame.write.parquet(rewritten := str(tmp_path / "int96"))
    for data in (text, rewritten):
        model = lrspark.train_logistic(data, "y", features=["at"])
        assert_allclose(collected(lrspark.score(model, frame)), chances(model, path), rtol=1e-9)
    # A path has no session, whichever reader it gets.
    model = lrspark.train_logistic(events, "y", features=["at"])
    lrspark.score(model, path, output=tmp_path / "out.parquet", spark=abroad, reader="spark")
    written = pq.read_table(tmp_path / "out.parquet").sort_by("id")["probability"]
    assert_allclose(written, chances(model, events), rtol=1e-9)
    # A model file that names no zone reads every timestamp as an instant.
    document = json.loads(
        to_json(model), object_hook=lambda entry: {key: entry[key] for key in entry if key != "zone"}
    )
    released = from_json(json.dumps(document))
    assert_allclose(collected(lrspark.score(released, frame, reasons=1)), written, rtol=1e-9)


@pytest.mark.parametrize(
    ("pattern", "given", "first_year"),
    [
        ("%Y%m%d", True, 1995), ("%Y%m%dT%H%M%S", False, 1995), ("%b-%Y", False, 1995),
        ("%Y-%m", False, 1995), ("%d%b%Y", False, 1995), ("%d-%b-%y", False, 1945),
    ],
)  # fmt: skip
def test_dates_as_programs_write_them(engine, pattern, given, first_year):
    days = [dt.datetime(first_year + month // 12, month % 12 + 1, 1) for month in range(0, 720, 7)]
    ages = [(day - days[0]).days for day in days]
    rows = "".join(f"{day:{pattern}},{age}\n" for day, age in zip(days, ages, strict=True))
    path = engine.text("day,y\n" + rows)
    model = saved(engine.linear(path, date_format=pattern if given else None, l2=0))
    assert kinds(model) == {"day": "datetime"}
    for data in (path, {"day": days}):
        assert_allclose(engine.score(model, data)["prediction"], ages, atol=1e-4)
    months = pd.DataFrame({"day": pd.PeriodIndex(days, freq="M")})
    assert_allclose(lrspark.score(model, months)["prediction"], ages, atol=1e-4)


def test_dates_that_a_reader_took_for_numbers(engine):
    days = pd.date_range("2024-02-20", periods=40)
    columns = {"day": [int(f"{day:%Y%m%d}") for day in days], "y": list(range(40))}
    model = engine.linear(engine.frame(columns), date_format="%Y%m%d", l2=0)
    assert kinds(model) == {"day": "datetime"}
    found = engine.score(model, engine.frame({"day": [20240301.0, None]}))["prediction"]
    assert_allclose(found, [10, 19.5], atol=1e-6)


@pytest.fixture
def flagged():
    random = np.random.default_rng(0)
    flag = random.random(200) < 0.4
    return {"flag": flag, "y": (random.random(200) < np.where(flag, 0.8, 0.3)).astype(int)}


@pytest.mark.parametrize("words", [("t", "f"), ("Yes", "No")])
def test_booleans_spelt_otherwise_on_one_side(engine, flagged, words):
    spelt = flagged | {"flag": np.where(flagged["flag"], *words)}
    for trained, scored in ((spelt, flagged), (flagged, spelt)):
        model = saved(engine.logistic(trained))
        assert_allclose(engine.chances(model, engine.frame(scored)), chances(model, pa.table(trained)))


def test_a_model_file_that_matched_levels_exactly_still_does(flagged):
    model = lrspark.train_logistic(pa.table(flagged | {"flag": np.where(flagged["flag"], "yes", "no")}), "y")
    released = from_json(to_json(model).replace(', "matches_spellings": true', ""))
    assert len(set(chances(released, pa.table(flagged)))) == 1


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_label_that_is_boolean_in_one_part(engine, noisy, suffix, class_weight):
    frame, folder = pd.DataFrame(noisy(intercept=1.0)), engine.path()
    folder.mkdir()
    for number, part in enumerate([frame[:100].astype({"y": bool}), frame[100:]]):
        getattr(part, f"to_{suffix}")(folder / f"part{number}.{suffix}", index=False)
    model = engine.logistic(folder, l2=0.01, class_weight=class_weight)
    clean = lrspark.train_logistic(frame, "y", l2=0.01, class_weight=class_weight)
    assert list(map(int, model.classes)) == [0, 1]
    assert_allclose(chances(model, frame), chances(clean, frame), atol=1e-4)
    for each in (model, clean):
        assert engine.evaluate(each, folder)["auc"] == pytest.approx(lrspark.evaluate(each, frame)["auc"])


def test_strings_stored_as_bytes(engine, flagged):
    strings = {"city": np.where(flagged["flag"], "Zürich", "Bern"), "y": flagged["y"].astype(str)}
    stored = {name: pa.array(values).cast(pa.binary()) for name, values in strings.items()}
    stored["digest"] = [bytes([255, row]) for row in range(200)]
    model, clean = engine.logistic(engine.frame(stored)), lrspark.train_logistic(pa.table(strings), "y")
    assert (kinds(model), model.classes) == ({"city": "categorical"}, ("0", "1"))
    assert_allclose(engine.chances(model, stored), chances(clean, pa.table(strings)), atol=1e-4)


def test_integers_of_128_bits():
    plain = pl.DataFrame({"x": [1, 2, None, 4, 7], "big": [1.0, 0, 5, 2, 3], "y": [2, 3, 5, 9, 11]})
    plain = plain.with_columns(pl.col("big") * 2.0**70)
    wide = plain.cast(pl.Int128)
    model = lrspark.train_linear(wide, "y", l2=0.1)
    expected = lrspark.score(lrspark.train_linear(plain, "y", l2=0.1), plain)["prediction"]
    assert_allclose(lrspark.score(model, wide)["prediction"], expected)


def test_a_frames_row_as_a_dictionary():
    random = np.random.default_rng(0)
    days = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=120), "D"))
    numbers = pd.Series(random.normal(size=120))
    columns = {
        0: numbers,
        "day": days,
        "written": days.dt.strftime("%d %b %Y").sample(frac=1, random_state=0, ignore_index=True),
        "wait": pd.to_timedelta(random.integers(99, size=120), "h"),
        "band": pd.cut(random.integers(1, 10, 120), [0, 3, 6, 9]),
        "interval": pd.arrays.IntervalArray(pd.cut(random.random(120), 3)),
        "month": days.dt.to_period("M"),
        "year": days.dt.to_period("Y").astype("category"),
        "count": pd.array(random.integers(5, size=120), "Int64"),
        "note": [" ".join(random.choice(["nan", "late", "paid", "in", "full"], 5)) for _ in range(120)],
        "vector": list(random.normal(size=(120, 2))),
    }
    frame = pd.DataFrame(columns)
    frame = frame.mask(random.random(frame.shape) < 0.15).assign(y=random.integers(2, size=120))
    model = lrspark.train_logistic(frame, "y", l2=0.01)
    assert set(kinds(model)) == set(map(str, columns))
    for records in ([frame.iloc[row].to_dict() for row in range(40)], frame[:40].to_dict("records")):
        scored = [lrspark.score(model, record) for record in records]
        assert list(scored[0]) == [*frame.columns, "prediction", "probability"]
        assert_allclose([row["probability"] for row in scored], chances(model, frame)[:40], rtol=1e-12)


def random_rows(seed, folder):
    """One table twice: typed, and as the text of a CSV file."""
    random, count = np.random.default_rng(seed), 80

    def pick(*choices):
        return choices[random.integers(len(choices))]

    moments = pd.Timestamp("2024-06-01") + pd.to_timedelta(random.integers(2 * 10**7, size=count), "s")
    typed = pd.DataFrame(
        {
            "x": random.normal(size=count),
            "flag": pd.array(random.random(count) < 0.5, "boolean"),
            "answer": pd.array(random.random(count) < 0.5, "boolean"),
            "at": moments.as_unit("us"),
            "born": pd.Timestamp("1945-01-01") + pd.to_timedelta(random.integers(21_000, size=count), "D"),
            "city": random.choice(["Bern", "Zürich", "3"], count),
        }
    )
    typed = typed.mask(random.random(typed.shape) < 0.1).assign(id=range(count))
    typed["born"], typed["y"] = typed["born"].dt.as_unit("us"), random.integers(2, size=count)
    written = typed.assign(
        flag=typed["flag"].map(dict(zip((True, False), pick("tf", "TF", ("TRUE", "FALSE")), strict=True))),
        answer=typed["answer"].map(dict(zip((True, False), pick("YN", ("yes", "no")), strict=True))),
        at=typed["at"].dt.strftime(pick("%Y-%m-%d %H:%M:%S", "%Y%m%dT%H%M%S", "%m/%d/%Y %I:%M:%S %p")),
        born=typed["born"].dt.strftime(pick("%d-%b-%y", "%d%b%Y", "%d/%m/%y")),
    )
    written.to_csv(folder / "rows.csv", index=False)
    typed.to_parquet(folder / "typed.parquet")
    written.to_parquet(folder / "written.parquet")
    model = saved(lrspark.train_logistic(folder / "rows.csv", "y", exclude=["id"], l2=0.01))
    return model, chances(model, folder / "rows.csv")


@pytest.mark.parametrize("seed", range(6))
def test_a_row_scores_the_same_in_every_form(seed, tmp_path):
    model, expected = random_rows(seed, tmp_path)
    for path in (tmp_path / "typed.parquet", tmp_path / "written.parquet"):
        frame = pd.read_parquet(path)
        for data in (path, frame, pl.read_parquet(path), pq.read_table(path)):
            assert_allclose(chances(model, data), expected, rtol=1e-9)
        rows = [lrspark.score(model, frame.iloc[row].to_dict())["probability"] for row in range(20)]
        assert_allclose(rows, expected[:20], rtol=1e-9)
        assert_allclose(in_duckdb(model, f"'{path}'"), expected, rtol=1e-9)


@pytest.mark.spark
@pytest.mark.parametrize("seed", range(2))
def test_a_row_scores_the_same_in_spark(abroad, seed, tmp_path):
    model, expected = random_rows(seed, tmp_path)
    typed = abroad.read.parquet(str(tmp_path / "typed.parquet"))
    typed = typed.withColumns({"at": typed["at"].cast("timestamp"), "born": typed["born"].cast("date")})
    for frame in (typed, abroad.read.csv(str(tmp_path / "rows.csv"), header=True, inferSchema=True)):
        assert_allclose(collected(lrspark.score(model, frame)), expected, rtol=1e-9)
        assert_allclose(in_spark_sql(model, frame), expected, rtol=1e-9)

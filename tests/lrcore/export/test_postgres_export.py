import datetime as dt
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import psycopg
import pyarrow as pa
import pytest

import lrspark
from lrcore.columns.column import Column
from lrcore.errors import DataError
from lrcore.families import Classes
from lrcore.model.model import Model
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Line
from lrspark.cli.main import main
from postgres_server import load, programs, scores_of, server
from sql_support import (
    LOOSE,
    MOMENTS,
    SHAPES,
    TYPED,
    assert_same_scores,
    curved_case,
    random_model,
    rows,
    trained_case,
    wide_case,
)

TABLE = "t \"'`\\ :x $$ %s; --"
UNUSUAL = {
    "TimeZone": "America/New_York",
    "DateStyle": "SQL, DMY",
    "extra_float_digits": "-10",
    "standard_conforming_strings": "off",
    "backslash_quote": "off",
    "bytea_output": "escape",
}
EXTREMES = [
    sys.float_info.max,
    1e308,
    1e200,
    1e155,
    800.0,
    1.0,
    0.0,
    1e-155,
    1e-200,
    1e-308,
    5e-324,
    math.inf,
]


@pytest.fixture(scope="module")
def address():
    with server() as started:
        yield started


@pytest.fixture
def database(address):
    with psycopg.connect(address, autocommit=True) as connection:
        for name, value in UNUSUAL.items():
            connection.execute("SELECT set_config(%s, %s, false)", [name, value])
        yield connection


def check(database, model, table, prefix="", types=None):
    load(database, TABLE, table, types)
    expected = lrspark.score(model, table, prefix=prefix)
    added = expected.num_columns - table.num_columns
    statement = lrspark.export(model, dialect="postgres", table=f"pg_temp.{TABLE}", prefix=prefix)
    names, found = scores_of(database, statement, added)
    assert names == expected.column_names
    assert_same_scores(found, expected, added)


def numbered(**columns):
    table = pa.table(columns)
    return table.add_column(0, "id", pa.array(range(table.num_rows)))


def line_on(column, slope=1.0):
    encoding = Encoding((Line(column, np.full(column.width, 0.25)),))
    return Model("linear", "y", encoding, np.zeros(1), np.full((column.width, 1), slope))


def levels_on(levels):
    encoding = Encoding((), (Categorical(Column("x", "categorical"), levels),))
    return Model("linear", "y", encoding, np.zeros(1), np.arange(1.0, encoding.width + 1)[:, None])


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_postgres_matches_the_scorer(database, seed, shape):
    check(database, random_model(seed, shape, TYPED | LOOSE), rows(seed, TYPED | LOOSE, 100), 'p"')


@pytest.mark.parametrize("shape", ["linear", "text", "several", "log bent", "several bent"])
@pytest.mark.parametrize("seed", [0, 1])
def test_nothing_overflows_or_underflows(database, seed, shape):
    columns = {"x": ("numeric", pa.array([*EXTREMES, *(-value for value in EXTREMES)])), "day": TYPED["day"]}
    columns["code"] = TYPED["code"]
    model = random_model(seed, shape, columns)
    check(database, replace(model, slopes=model.slopes * 4), rows(seed, columns, 150))


def test_a_sum_may_overflow(database):
    model = replace(wide_case(2)[0], slopes=np.ones((2, 1)))
    check(database, model, numbered(x0=[1e308, -1e308, 5e-324], x1=[1e308, -1e308, 0]))


def test_trained_pairs(database):
    check(database, *trained_case("grade"))


def test_twenty_curves_and_twenty_pairs(database):
    check(database, *curved_case(20, 20))


@pytest.mark.parametrize(
    ("train", "options"),
    [
        (lrspark.train_glm, {"family": "poisson", "exposure": "years", "features": ["a", "g"]}),
        (lrspark.train_glm, {"family": "gamma", "formula": "log(b) + curve(a) + g"}),
        (lrspark.train_glm, {"family": "tweedie", "power": 1.3, "formula": "a * b + g", "exposure": "years"}),
        (lrspark.train_linear, {"formula": "a * g + g:h + sqrt(b) + I(a^3) + I(b^-2) + a:b", "l2": 0}),
    ],
)
def test_families_and_formulas(database, train, options):
    random = np.random.default_rng(0)
    columns = {name: random.uniform(0.5, 2, 200) for name in ("a", "b", "years")}
    columns |= {"g": random.choice(list("pqr"), 200), "h": random.choice(list("uv"), 200)}
    model = train(pa.table(columns | {"y": random.poisson(3 * columns["a"]) + 1}), "y", **options)
    check(database, model, numbered(**columns))
    odd = [*EXTREMES, *(-value for value in EXTREMES), None, math.nan]
    for name in "a", "b", "years":
        some = {other: values[: len(odd)] for other, values in columns.items()}
        check(database, model, numbered(**some | {name: odd}))


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("float8", pa.array([*EXTREMES[:-2], -1 / 3, None, math.nan])),
        ("float4", pa.array([0.1, -3.4e38, 1e-45, -0.0, -math.inf, None], pa.float32())),
        ("pg_temp.share", pa.array([0.1, None], pa.float32())),
        ("numeric", ["1e400", "-1e400", "1e-400", "NaN", "0.1234567890123456789", None]),
        ("varchar(20)", ["1e999", "-1E-999", "+.5", "5.", "\xa07\t", "-Infinity", "N/A"]),
        ("char(8)", ["1.5", ""]),
        ("int2", [3, None]),
        ("bool", [True, False, None]),
    ],
)
def test_numbers_of_every_type(database, kind, cells):
    database.execute("CREATE DOMAIN pg_temp.share AS real")
    for slope in 0.75, 1e44:
        check(database, line_on(Column("x"), slope), numbered(x=cells), types={"x": kind})


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([0.1, 1e-5, 3.0, 16777216.0, 0.3, math.inf, -0.0, None], pa.float32()),
        pa.array([0.1, 0.1 + 1e-16, 1e22, math.nan]),
        pa.array([b"a\\b", b" \xc3\xa9", None]),
        pa.array([dt.date(2024, 3, 10), None]),
        pa.array([MOMENTS[0], MOMENTS[4], None], pa.timestamp("us", "UTC")),
        pa.array(["NaN", "\U000e0001", "a", "\x1f"]),
    ],
)
def test_levels_of_every_type(database, cells):
    levels = "0.1", "1e-05", "3", "16777216", "inf", "0", str(10**22), "a\\b", "\xe9", "", "NaN", "a\0"
    times = "2024-03-10", "2024-03-10 02:30:00", "2023-12-31 23:59:59"
    check(database, levels_on((*levels, *times, "\U000e0001")), numbered(x=cells))


def test_a_collation_does_not_decide_which_levels_match(database):
    database.execute(
        "CREATE COLLATION pg_temp.blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
    )
    types = {"x": "text COLLATE pg_temp.blind"}
    check(database, levels_on(("a", "A", "true")), numbered(x=["a", "A", "\xe1", "tRUE"]), types=types)
    check(database, line_on(Column("x")), numbered(x=["1,000", "NA"]), types=types)


@pytest.mark.parametrize("zone", [None, "none", "America/New_York", "CET", "GMT+05:30"])
def test_times_without_a_zone_have_that_of_training(database, zone):
    changes = [(3, 10, 2), (11, 3, 1), (3, 31, 2), (10, 27, 2), (7, 1, 0)]
    clocks = [dt.datetime(2024, *change, 30) for change in changes] + [None]
    texts = ["2024-11-03 01:30", "2024-07-01T00:00:00.1234569Z", "2024-07-01 10:00:00 +0530", " 2024-07-01 "]
    days = [clock and clock.date() for clock in clocks]
    # In 1800 the session's zone was not a whole number of minutes from UTC.
    instants = pa.array([*clocks, dt.datetime(1800, 1, 1)], pa.timestamp("us", "UTC"))
    for cells in clocks, instants, days, texts:
        check(database, line_on(Column("x", "datetime", zone=zone)), numbered(x=cells))


@pytest.mark.parametrize(
    ("pattern", "cells"),
    [
        (
            "%d/%m/%Y",
            ["3/2/2024", "13/12/1999 1:05 PM", "01/02/2024 10:00:00.5+02:00", "2024-02-03", "", None],
        ),
        ("%d-%b-%y from 1930", ["05-Sept-29", "5-JAN-30"]),
        ("%B %d, %Y %I:%M %p", ["March 1, 2024 12:10 am", "May 31, 2024 12:10 PM"]),
        ("%Y%m%d", [20240301, None]),
        ("%Y%m%d", [dt.date(2024, 3, 1)]),
    ],
)
def test_dates_in_the_pattern_of_training(database, pattern, cells):
    check(database, line_on(Column("x", "datetime", date_format=pattern)), numbered(x=cells))


def test_postgres_reads_the_unit_that_training_saw(database):
    cells = ["9.8 GB", " 3GB ", "1,204 GB", "7", " GB", "NA", None]
    check(database, line_on(Column("x", unit="GB")), numbered(x=cells))
    check(database, line_on(Column("x", unit="g")), numbered(x=["3 g", "missing"]))


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (Column("x"), "0x10", "'x' holds text that is not a plain number"),
        (Column("x", "datetime"), "today", "'x' holds text that is not a date like"),
        (Column("x", "vector", width=2), [1.0], "'x' should hold vectors of 2"),
        (Column("x", "vector", width=2), [[1.0], [2.0]], "'x' should hold vectors of 2"),
        (Column("xmin"), 1.0, "xmin does not exist"),
    ],
)
def test_an_unreadable_cell_stops_postgres(database, column, cell, message):
    load(database, "t", numbered(x=[cell]))
    with pytest.raises(psycopg.Error, match=message):
        database.execute(lrspark.export(line_on(column), dialect="postgres", table="t"))


@pytest.mark.parametrize(
    ("model", "cell", "expected"),
    [
        (line_on(Column("x")), "'NA'", 0.25),
        (line_on(Column("x")), "1.5", 1.5),
        (line_on(Column("x", "datetime")), "'infinity'::date", 0.25),
        (line_on(Column("x", "vector", width=2)), "'[5:6]={1,2}'::int[]", 3),
        (levels_on(("a\\b",)), r"E'a\\b'", 1),
    ],
)
def test_a_row_of_constants(database, model, cell, expected):
    statement = lrspark.export(model, dialect="postgres", table="t")
    query = f"WITH t (x) AS (VALUES ({cell})) SELECT prediction FROM ({statement}) AS scored"
    assert database.execute(query, binary=True).fetchall() == [(expected,)]


def test_more_values_and_classes_than_one_select_or_function_takes(database):
    model, table = wide_case(900)
    check(database, model, table.slice(0, 3))
    random = np.random.default_rng(0)
    many = {"intercepts": random.normal(size=120), "slopes": random.normal(size=(2, 120))}
    model, table = wide_case(2)
    check(database, replace(model, family=Classes.of(tuple(range(120))), **many), table)


def test_a_long_name_is_cut_as_its_column_was(database):
    load(database, "t", numbered(**{"年" * 30: [2.0]}))
    statement = lrspark.export(line_on(Column("年" * 30)), dialect="postgres", table="t")
    assert database.execute(statement).fetchone()[-1] == 2


def test_the_command_writes_what_psql_runs(address, tmp_path):
    lrspark.save(levels_on((":x", "\\q", ":'x'")), tmp_path / "model.json")
    export = ["export", str(tmp_path / "model.json"), "--dialect", "postgres", "--table", ":x"]
    for _ in range(2):  # an earlier export may be replaced
        assert main([*export, "--output", str(tmp_path / "score.sql")]) == 0
    view = """CREATE TEMP VIEW ":x" (x) AS VALUES (':x'), ('\\q'), (':''x''')"""
    command = [programs() / "psql", "-XAtq", "-v", "x=1", "-c", view, "-f", tmp_path / "score.sql", address]
    assert subprocess.check_output(command, text=True).split() == [":x|1", "\\q|2", ":'x'|3"]


def two_lines(*names):
    model = wide_case(2)[0]
    return replace(model, encoding=Encoding(tuple(Line(Column(name), np.zeros(1)) for name in names)))


@pytest.mark.parametrize(
    ("model", "prefix", "message"),
    [
        (two_lines("a", "b"), "p" * 60, "to 63 bytes"),
        (two_lines("a" * 63 + "1", "a" * 63 + "2"), "", "cannot tell"),
        (two_lines("a", "b\0"), "", "cannot have the name"),
        (replace(two_lines("a", "b"), family=Classes.of(("a", "b\0"))), "", "cannot hold the class"),
        (wide_case(1601)[0], "", "1,601 columns"),
    ],
)
def test_postgres_refusals(model, prefix, message):
    with pytest.raises(DataError, match=message):
        lrspark.export(model, dialect="postgres", table="t", prefix=prefix)

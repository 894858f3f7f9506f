"""Patterns, centuries and zones, against Python's own calendar."""

import datetime as dt
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import lrspark
from column_support import column_of, infer_column
from lrcore.columns.cells import Cells
from lrcore.columns.column import Column
from lrcore.columns.date_forms import PATTERNS
from lrcore.columns.dates import to_milliseconds
from lrcore.columns.zones import to_clock, to_instants
from lrcore.errors import DataError, UsageError
from lrcore.model.model import Model
from lrcore.terms.encoding import Encoding
from lrcore.terms.numbers import Line

GIVEN = (
    "%Y%m%d", "%d%m%Y", "%m%d%y", "%y%m%d", "%Y%m", "%Y%m%d%H%M%S", "%Y%j", "%Y-%d-%m", "%A, %d %B %Y",
    "%d/%m/%Y %I:%M:%S %p", "%Y-%m-%d %H.%M.%S,%f", "%d/%b/%Y:%H:%M:%S %z", "%Y年%m月%d日", "(%d|%m|%Y)",
)  # fmt: skip
INFERRED = (*PATTERNS[1:], "%d%b%Y", "%d%b%y", "%d%b%Y:%H:%M:%S", "%B %Y", "%m/%d/%y %I:%M %p")
_random = np.random.default_rng(0)
MOMENTS = [
    dt.datetime(1998, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-3.5)))
    + dt.timedelta(days=day, microseconds=int(_random.integers(86_400_000_000)))
    for day in range(1461)
]


def text(values):
    return Cells("c", pa.array(values, pa.string()), ".")


def milliseconds(moment):
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC if moment.tzinfo else None)
    return (moment - epoch) / dt.timedelta(milliseconds=1)


def in_duckdb(column, values):
    model = Model("linear", "y", Encoding((Line(column, np.zeros(1)),)), np.zeros(1), np.ones((1, 1)))
    with duckdb.connect() as database:
        database.register("given", pa.table({"c": values}))
        return pa.table(database.sql(lrspark.export(model, dialect="duckdb", table="given")))["prediction"]


@pytest.mark.parametrize("pattern", INFERRED + GIVEN)
def test_every_day_of_four_years_reads_back(pattern):
    written = [moment.strftime(pattern) for moment in MOMENTS]
    expected = [milliseconds(dt.datetime.strptime(cell, pattern)) for cell in written]
    column = infer_column(text(written), pattern if pattern in GIVEN else None)
    assert (column.kind, column.zone) == ("datetime", None if "%z" in pattern else "none")
    np.testing.assert_allclose(column.numbers(pa.table({"c": written}))[0], expected, rtol=0, atol=1e-3)
    alone = [column.numbers(pa.table({"c": [cell]}))[0, 0] for cell in written[::59]]
    np.testing.assert_allclose(alone, expected[::59], rtol=0, atol=1e-3)
    if "%j" not in pattern:
        np.testing.assert_allclose(in_duckdb(column, written), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("first", "last"), [(1945, 2005), (1920, 2008), (1930, 1962), (1945, 1945), (1995, 2024), (2015, 2050)]
)
def test_two_digit_years_form_one_run_in_any_order(first, last):
    days = [dt.datetime(year, 1, 15) for year in range(first, last + 1)]
    written = [f"{day:%d-%b-%y}" for day in days]
    pieces = np.array_split(np.random.default_rng(first).permutation(written), 7)
    pattern = column_of(list(map(text, pieces))).date_format
    assert pattern == infer_column(text(written)).date_format
    assert_array_equal(to_milliseconds(text(written), pattern), list(map(milliseconds, days)))


def test_a_full_circle_of_years_is_ambiguous_until_the_first_is_given():
    days = [dt.datetime(year, 1, 15) for year in range(1922, 2022)]
    cells = text([f"{day:%d-%b-%y}" for day in days])
    with pytest.raises(DataError, match=r"ambiguous.*'%d-%b-%y from 1925'"):
        infer_column(cells)
    pattern = infer_column(cells, "%d-%b-%y from 1922").date_format
    assert_array_equal(to_milliseconds(cells, pattern), list(map(milliseconds, days)))


@pytest.mark.parametrize(
    "cells",
    [
        [f"{year}-{year % 100 + 1:02}" for year in range(2005, 2018)],
        ["4711-01", "4711-02", "8150-03"],
        ["Oct-19", "20-29", "30-39"],
        ["20240301", "20240302"],
    ],
)
def test_seasons_codes_and_numbers_are_not_dates(cells):
    assert infer_column(text(cells)).kind != "datetime"


def test_a_field_that_would_be_ignored_is_refused():
    with pytest.raises(UsageError, match="not supported"):
        infer_column(text(["2024-W07", "2024-W08"]), "%Y-W%W")


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Australia/Lord_Howe", "Europe/London"])
def test_clocks_through_a_year(zone):
    clocks = [dt.datetime(2024, 1, 1) + dt.timedelta(minutes=29 * step) for step in range(18_200)]
    shown = np.array(list(map(milliseconds, clocks)))
    instants = [milliseconds(clock.replace(tzinfo=ZoneInfo(zone))) for clock in clocks]
    assert_array_equal(to_instants(np.append(shown, np.nan), zone), [*instants, np.nan])
    assert_array_equal(in_duckdb(Column("c", "datetime", zone=zone), clocks), instants)
    local = [clock.replace(tzinfo=dt.UTC).astimezone(ZoneInfo(zone)).replace(tzinfo=None) for clock in clocks]
    assert_array_equal(to_clock(shown, zone), list(map(milliseconds, local)))

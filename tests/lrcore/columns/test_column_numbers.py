"""Numbers, dates and vectors, typed or as people write them."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from column_support import infer_column
from lrcore.columns.block import tiles
from lrcore.columns.cells import MISSING_TOKENS, Cells
from lrcore.columns.column import Column
from lrcore.columns.dates import to_milliseconds
from lrcore.columns.numbers import to_numbers
from lrcore.columns.vectors import to_dense, to_sparse
from lrcore.errors import BadValue, DataError

VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)
finite = st.floats(allow_nan=False, allow_infinity=False)
moments = st.datetimes(datetime.datetime(1970, 1, 1), datetime.datetime(2060, 1, 1))


def text(values, decimal="."):
    return Cells("c", pa.array(values, pa.string()), decimal)


def infer_date_format(cells, given):
    return infer_column(cells, given).date_format


def milliseconds(moment):
    return (moment - datetime.datetime(1970, 1, 1)) / datetime.timedelta(milliseconds=1)


@given(st.lists(finite | st.sampled_from(sorted(MISSING_TOKENS)).map(str.upper)), st.sampled_from(".,"))
def test_every_double_reads_back_exactly(values, decimal):
    written = [value if isinstance(value, str) else repr(value).replace(".", decimal) for value in values]
    expected = [np.nan if isinstance(value, str) else value for value in values]
    assert_array_equal(to_numbers(text(written, decimal)), expected)
    assert_array_equal(to_numbers(text([f" {cell}\t" for cell in written], decimal)), expected)


@given(
    st.lists(st.integers(-(10**13), 10**13), min_size=1),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,", "\xa0."]),
    st.sampled_from(["{sign}{}", "{sign}${}", "€{sign}{}", "{sign}{} €", "{}{sign}"]),
)
def test_money_reads_back(cents, marks, form):
    digits = [f"{abs(value) / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    written = [form.format(cell, sign="-" * (value < 0)) for cell, value in zip(digits, cents, strict=True)]
    assert_array_equal(to_numbers(text(written, marks[1])), np.array(cents) / 100)


def test_other_ways_to_write_a_number():
    forms = {"+1.5": 1.5, "(2.5)": -2.5, "12%": 0.12, "−3": -3, "１２": 12, "1E3": 1000, ".5": 0.5, "5.": 5}
    forms |= {"TRUE": 1, "false": 0, "12,34,567": 1234567, "-inf": -np.inf}
    assert to_numbers(text(list(forms))).tolist() == list(forms.values())
    assert [to_numbers(text([form]))[0] for form in forms] == list(forms.values())


@pytest.mark.parametrize(
    ("cell", "decimal"),
    [
        (cell, ".")
        for cell in ("12o.5", "1,5", "0,123", "1.2.3", "--1", "(1", "0x10", "1_000", "1 2", "$", "1e")
    ]
    + [("1.5", ","), ("0.123", ","), ("1,2,3", ",")],
)
def test_what_is_no_number_is_refused_with_its_row(cell, decimal):
    with pytest.raises(BadValue, match="not a number") as caught:
        to_numbers(text(["1", "", cell], decimal))
    assert caught.value.row == 2 and repr(cell) in str(caught.value)


@given(st.lists(st.text("0123456789.,-+e$%() '", max_size=8)), st.sampled_from(".,"))
def test_any_cell_is_read_the_same_alone_as_among_others(cells, decimal):
    alone = {}
    for cell in cells:
        try:
            alone[cell] = to_numbers(text([cell], decimal))[0]
        except BadValue:
            continue
    assert_array_equal(to_numbers(text([*alone, "$1"], decimal)), [*alone.values(), 1])


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([Decimal("0.07"), None]), [0.07, np.nan]),
        (pa.array([True, None, False]), [1, np.nan, 0]),
        (pa.array([2**64 - 1, None], pa.uint64()), [2.0**64, np.nan]),
        (pa.array(np.array([0.5, 2], np.float16), mask=np.array([False, True])), [0.5, np.nan]),
        (pa.array(["2", None, "NA"]).dictionary_encode(), [2, np.nan, np.nan]),
        (pa.array([1, 2, 3])[1:], [2, 3]),
        (pa.nulls(2), [np.nan, np.nan]),
    ],
)
def test_typed_numbers(array, expected):
    assert_array_equal(to_numbers(Cells("c", array)), expected)


@given(
    st.lists(moments, max_size=20),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y"]),
    st.sampled_from(["", " %H:%M", " %H:%M:%S"]),
)
def test_dates_read_back_in_the_inferred_form(values, day, time):
    written = [moment.strftime(day + time) for moment in [*values, datetime.datetime(2024, 2, 29)]]
    cells = text([*written, "", "NaT"])
    expected = [milliseconds(datetime.datetime.strptime(cell, day + time)) for cell in written]
    assert_array_equal(to_milliseconds(cells, infer_date_format(cells, None)), [*expected, np.nan, np.nan])


@given(moments.map(lambda moment: moment.replace(microsecond=0)))
def test_a_moment_is_the_same_in_every_type_and_zone(moment):
    later = moment + datetime.timedelta(hours=2)
    written = [moment.isoformat(), f"{moment}Z", f"{moment} UTC", f"{later}+02:00", f"{later} +0200"]
    written += [f"{moment}.000000000", f"{moment:%Y/%m/%d %I:%M:%S %p}", f"{moment:%d %b %Y %H:%M:%S}"]
    assert set(to_milliseconds(text(written), None)) == {milliseconds(moment)}
    for kind in (pa.timestamp("s"), pa.timestamp("ms", "Asia/Tokyo"), pa.timestamp("us"), pa.timestamp("ns")):
        read = to_milliseconds(Cells("c", pa.array([moment, None], kind)), None)
        np.testing.assert_allclose(read, [milliseconds(moment), np.nan], rtol=1e-15)


def test_day_first_or_month_first_is_never_guessed():
    cells = text(["01/02/2024", "03/04/2024"])
    with pytest.raises(DataError, match=r"'01/02/2024'.*--date-format"):
        infer_date_format(cells, None)
    with pytest.raises(BadValue, match="'01/02/2024'"):
        to_milliseconds(cells, "iso")
    first = to_milliseconds(cells, infer_date_format(cells, "%m/%d/%Y"))[0]
    assert first == milliseconds(datetime.datetime(2024, 1, 2))


@pytest.mark.parametrize(
    ("cell", "pattern"),
    [
        ("2023-02-29", "iso"), ("2024-13-01", "iso"), ("31/02/2024", "%d/%m/%Y"), ("20240231", "%Y%m%d"),
        ("4/31/2024 10:00", "%m/%d/%Y"), ("Feb 30, 2024", "%b %d, %Y"),
        ("1/2/24", "%d/%m/%Y"), ("45384", "iso"),
    ],
)  # fmt: skip
def test_a_day_that_does_not_exist_is_refused(cell, pattern):
    with pytest.raises(BadValue, match=cell) as caught:
        to_milliseconds(text(["2024-01-31", cell]), pattern)
    assert caught.value.row == 1


@given(st.lists(st.tuples(st.lists(st.just(0.0) | finite, min_size=4, max_size=4), st.integers(0, 2))))
def test_dense_sparse_and_null_vectors_read_back(rows):
    def stored(values, form):
        places = np.flatnonzero(values).tolist()
        thin = {"type": 0, "size": 4, "indices": places, "values": [values[place] for place in places]}
        return [thin, {"type": 1, "values": values}, None][form]

    cells = Cells("c", pa.array([stored([1.0] * 4, 0), *(stored(*row) for row in rows)], VECTOR)[1:])
    expected = np.array([[np.nan] * 4 if form == 2 else values for values, form in rows]).reshape(-1, 4)
    assert_array_equal(to_dense(cells, 4), expected)
    matrix = to_sparse(cells).toarray()
    assert_array_equal(matrix, np.nan_to_num(expected)[:, : matrix.shape[1]])


def test_malformed_vectors_are_refused():
    with pytest.raises(BadValue, match="3 numbers, not 2"):
        to_dense(Cells("c", pa.array([[1, 2], [1, 2, 3]])), 2)
    for indices, message in (([0, 1], "do not fit"), ([-1], "do not fit"), ([2**31 - 1], "limit")):
        with pytest.raises(DataError, match=message):
            to_sparse(Cells("c", pa.array([{"type": 0, "indices": indices, "values": [1]}], VECTOR)))


@pytest.mark.parametrize("rows", [1, 100_000])
def test_tiles_cover_every_term_once(rows):
    values = np.random.default_rng(0).normal(size=(5, rows))
    vector = pa.FixedSizeListArray.from_arrays(values[1:4].T.ravel(), 3)
    table = pa.table({"a": values[0], "v": vector, "b": values[4]})
    columns = [Column("a"), Column("v", "vector", width=3), Column("b")]
    assert_array_equal(np.vstack([tile.copy() for _, tile in tiles(table, columns)]), values)

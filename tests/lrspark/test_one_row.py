"""One row of plain values is scored without Arrow, and nobody can tell."""

import gc
import math
import pickle
import random
import weakref
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import lrspark
from lrcore.columns.cells import Cells
from lrcore.columns.column import BOOLEAN, CATEGORICAL, DATETIME, Column
from lrcore.score.plain import reader
from lrcore.score.scorer import Scorer
from lrspark import scoring
from lrspark.scoring import Request
from lrspark.sources.memory import record_to_arrow
from varied_models import PLAIN_MODELS, varied_model, varied_rows

PARIS = ZoneInfo("Europe/Paris")
NUMBERS = [
    None,
    math.nan,
    math.inf,
    -math.inf,
    0,
    -0.0,
    -1.5,
    2,
    3.0,
    1e-7,
    1e22,
    1e308,
    True,
    np.float64(2.5),
]
TEXTS = ["", "a", " b ", "new", "e\u0301", "TRUE", "no", "Y", "3.0", "(0.0, 3.0]", "NA", "é\n", "\ud800"]
TIMES = [
    *(None, date(1, 1, 1), date(2020, 2, 29), datetime(2021, 3, 28, 2, 30), datetime(9999, 1, 1, 0, 0, 0, 1)),
    *(datetime(2020, 1, 4, tzinfo=UTC), datetime(2021, 10, 31, 2, 30, tzinfo=PARIS, fold=1)),
    *(datetime(2020, 1, 1, tzinfo=timezone(timedelta(seconds=own))) for own in (-3600, 7)),
    *(pd.Timestamp("2020-05-01 10:00:00.25"), pd.Timestamp(1), pd.Timestamp("2020-05-01", tz="UTC"), pd.NaT),
    *("2020-01-04", "2020-01-04 23:59", "1969-12-31T23:59:59.999", "2020-01-04T01:02:03Z", "2021-02-29"),
    *("2020-01-04T01:02-05:30", "2020-01-04T24:00", "0000-01-01", "04.01.2020"),
]
WRITTEN_TIMES = ["Jun 12 1998", "Feb 30 1998", " Jun 12 1998", "SEPT 1 2001 7:05 pm +02", 20240301]
WRITTEN_TIMES += ["20241301", "3/28/21 2:30", "12/31/30", "12/31/30 25:00", "2020-14-01", "23:59"]
OTHERS = [2**53 + 1, 2**63, 10**30, np.int64(3), np.bool_(True), np.float32(0.1), Decimal("1.5"), pd.NA]
OTHERS += [[1.0], b"a", object(), "+1", "1.", ".5e1", "007", "1e999", "1,234", "5%", "-", "\\N", "inf"]
AWKWARD = NUMBERS + TEXTS + TIMES + OTHERS
OPTIONS = [
    *[{}] * 4,
    *({"reasons": 2}, {"reasons": 30}, {"reasons": 12, "adverse": True}, {"interval": 0.9}),
    *({"keep": []}, {"keep": ["SLANT", "added"], "prefix": "p_"}, {"keep": ["absent"]}),
    *({"max_missing": 0}, {"max_unseen": 0.5}),
]


def awkward_row(choices, model):
    row = varied_rows().slice(choices.randrange(1000), 1).drop_columns(["vector", "sparse"]).to_pylist()[0]
    for name in choices.choices(model.needed_columns, k=choices.randrange(4)):
        usual = TIMES if name in ("day", "seen") else TEXTS if isinstance(row[name], str) else NUMBERS
        row[name] = choices.choice(usual if choices.random() < 0.85 else AWKWARD)
    name, chance = choices.choice(model.needed_columns), choices.random()
    if chance < 0.1:
        row[name.upper()] = row.pop(name)
    elif chance < 0.2:
        del row[name]
    elif chance < 0.3:
        row |= choices.choice([{1: 2}, {1: 2, "1": 3}, {"prediction": 1}])
    return row


def frame_of(row):
    """pandas' own type for strings refuses half a character, which only a column of objects can hold."""
    is_broken = any(isinstance(cell, str) and "\ud800" in cell for cell in row.values())
    return pd.DataFrame([row], ["first"], dtype=object if is_broken else None)


def outcome(caplog, model, data, options):
    caplog.clear()
    scoring._REPORTED_GAPS.clear()
    try:
        return lrspark.score(model, data, **options), caplog.messages
    except lrspark.LrsparkError as error:
        return repr(error), caplog.messages


def assert_same(own, expected):
    assert list(own) == list(expected)
    # An amount is a difference, which keeps the rounding of its larger parts.
    sizes = [abs(value) for key, value in expected.items() if "reason" in str(key) and type(value) is float]
    slack = 1e-10 * max([1, *filter(math.isfinite, sizes)])
    for key, value in expected.items():
        assert type(own[key]) is type(value)
        if own[key] is not value and own[key] != value:
            amount = expected.get(f"{key}_amount")
            is_tie = amount is not None and own[f"{key}_amount"] == pytest.approx(amount, abs=slack)
            assert is_tie or own[key] == pytest.approx(value, rel=1e-10, abs=slack, nan_ok=True), key


@pytest.mark.parametrize("name", PLAIN_MODELS)
def test_both_paths_give_the_same_scores_errors_and_notices(name, caplog, monkeypatch):
    model, choices = varied_model(name), random.Random(name)
    cases = [(awkward_row(choices, model), choices.choice(OPTIONS)) for _ in range(150)]
    cases += [(pd.Series(row).to_frame("first").T, options) for row, options in cases[:10]]
    cases += [(frame_of(row), own) for row, own in cases[10:40]]
    found = [outcome(caplog, model, *case) for case in cases]
    monkeypatch.setattr(Request, "row_scorer", lambda *_: None)
    for (own, notices), case in zip(found, cases, strict=True):
        expected, expected_notices = outcome(caplog, model, *case)
        assert (type(own), notices) == (type(expected), expected_notices), case
        if isinstance(expected, pd.DataFrame):
            assert own.dtypes.equals(expected.dtypes)
            assert own.index.equals(expected.index)
            assert_same(*(frame.to_dict("records")[0] for frame in (own, expected)))
        elif isinstance(expected, dict):
            assert_same(own, expected)
        else:
            assert own == expected


@pytest.mark.parametrize(
    "column",
    [Column("x"), Column("x", BOOLEAN), Column("x", CATEGORICAL)]
    + [Column("x", DATETIME, form) for form in ("%Y-%d-%m", "%b %d %Y", "%Y%m%d", "%s", "%Y-%W-%w", "%H:%M")]
    + [Column("x", DATETIME, "%m/%d/%y from 1930", zone="Europe/Paris")]
    + [Column("x", DATETIME, zone=zone) for zone in (None, "none", "Europe/Paris")],
)
def test_a_plain_cell_is_read_exactly_as_arrow_reads_it(column):
    plain = [(cell, value) for cell in AWKWARD + WRITTEN_TIMES if (value := reader(column)(cell)) is not None]
    assert len(plain) > 10
    for cell, value in plain:
        table = record_to_arrow({"x": cell})
        if column.is_dense:
            np.testing.assert_equal(value, column.numbers(table).item(), repr(cell))
        else:
            levels = column.parse(Cells.of(table, "x"))
            assert value == levels.names[levels.codes[0]].as_py()


@pytest.mark.parametrize("name", PLAIN_MODELS)
def test_usual_rows_need_no_arrow(name, monkeypatch):
    model, rows = varied_model(name), varied_rows().slice(0, 30)
    expected = lrspark.score(model, rows)["prediction"].to_pylist()
    monkeypatch.delattr(Scorer, "scores")
    assert [lrspark.score(model, row)["prediction"] for row in rows.to_pylist()] == pytest.approx(expected)
    frame = rows.slice(0, 1).to_pandas()
    frame["day"] = pd.to_datetime(frame["day"])
    assert lrspark.score(model, frame)["prediction"].tolist() == pytest.approx(expected[:1])


@pytest.mark.parametrize(
    ("pattern", "cell"),
    [("%b %d %Y", "Jun 12 1998"), ("%d/%m/%y", "12/6/98"), ("%Y%m%d", 19980612), ("%d/%m/%Y", "1998-06-12")],
)
def test_a_date_in_the_pattern_of_training_needs_no_arrow(pattern, cell):
    expected = datetime(1998, 6, 12, tzinfo=UTC).timestamp() * 1000
    assert reader(Column("x", DATETIME, pattern))(cell) == expected


@pytest.mark.parametrize("rows", [1, 3, 30])
def test_half_a_character_in_a_frame_is_refused_by_its_column(rows):
    model = lrspark.train_linear(pd.DataFrame({"city": list("abab"), "y": [1.0, 2, 1, 3]}), "y", l2=0.1)
    frame = pd.DataFrame({"city": ["Z\udcfcrich"] * rows}, dtype=object)
    with pytest.raises(lrspark.DataError, match=r"'city' holds 'Z\\udcfcrich', which is not valid Unicode"):
        lrspark.score(model, frame)
    with pytest.raises(lrspark.DataError, match="header holds"):
        lrspark.score(model, frame.set_axis(pd.Index(["\udcfc"], dtype=object), axis=1))


def test_a_gap_in_single_rows_is_logged_once_and_in_a_table_always(caplog):
    rows = pd.DataFrame({"x": [1.0, 2, 3, 5], "z": [1.0, 0, 4, 2], "y": [1.0, 2, 2, 5]})
    model = lrspark.train_linear(rows, "y", l2=0.1)
    caplog.clear()
    for row in [{"x": None, "z": 1}, {"x": 2, "z": None}] * 3:
        lrspark.score(model, row)
        lrspark.score(model, pd.DataFrame([row]))
    assert caplog.messages == [f"Rows with missing values, of 1 scored: '{name}' 1." for name in "xz"]
    with pytest.raises(lrspark.DataError, match="'x' has missing values"):
        lrspark.score(model, {"x": None, "z": 1}, max_missing=0)
    for _ in range(2):
        lrspark.score(model, rows.assign(x=np.nan))
    assert caplog.messages[2:] == ["Rows with missing values, of 4 scored: 'x' 4."] * 2


def test_a_model_that_has_scored_can_be_pickled_and_freed():
    model, [row] = replace(varied_model("default")), varied_rows().slice(0, 1).to_pylist()
    scored = lrspark.score(model, row, reasons=2)
    assert lrspark.score(pickle.loads(pickle.dumps(model)), row, reasons=2) == scored
    watched = weakref.ref(model)
    del model
    gc.collect()
    assert watched() is None

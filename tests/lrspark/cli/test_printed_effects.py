"""Effects, against what was planted and against the scorer, and as the terminal words them."""

import re

import numpy as np
import pyarrow as pa
import pytest

import lrspark
from example_data import example_model
from lrcore.mahout.binary import from_bytes
from lrcore.mahout.convert import to_model
from lrcore.model.effects import effects_of
from lrspark.cli.monitoring import evaluation_text
from lrspark.cli.render import model_text
from shaped_data import FEATURES, SHAPED, shaped_model, shaped_rows
from support import ROOT


def line_of(text, start):
    return next(line for line in text.splitlines() if line.startswith(f"  {start} "))


def figure(pattern, text):
    return float(re.search(pattern.replace("#", r"([-+]?[\d.]+)"), text)[1])


def mean_prediction(model, **fixed):
    rows = shaped_rows().select(FEATURES)
    for name, value in fixed.items():
        rows = rows.drop_columns(name).append_column(name, pa.array([value] * len(rows)))
    return lrspark.score(model, rows)["prediction"].to_numpy().mean()


@pytest.mark.parametrize("name", ["bend", "slant", "group"])
def test_an_effect_is_the_change_in_the_mean_prediction(name):
    model = shaped_model("added")
    effect = next(effect for effect in effects_of(model, 10).columns if effect.name == name)
    places = np.linspace(0, effect.scale.rows - 1, 5).astype(int)
    moved = [mean_prediction(model, **{name: point}) for point in effect.scale.points[places].tolist()]
    assert effect.values[places] == pytest.approx(np.array(moved) - mean_prediction(model), abs=0.05)


def test_a_pair_is_the_change_when_both_are_fixed():
    model = shaped_model("added")
    pair = effects_of(model, 10).pairs[0]
    assert pair.name == "slant by group"
    assert pair.size == pytest.approx(1.5 * 0.5 * (4 / 3) ** 0.5, rel=0.1)
    slants, groups = (scale.points[places] for scale, places in zip(pair.scales, pair.places, strict=True))
    for row, column in (0, 0), (-1, 0), (-1, 2):
        moved = mean_prediction(model, slant=slants[row], group=groups[column]) - mean_prediction(model)
        assert pair.values[row, column] == pytest.approx(moved, abs=0.08)


def test_what_was_planted_can_be_read():
    text = model_text(shaped_model("added"), False)
    assert figure("# per year", line_of(text, "day")) == pytest.approx(0.5, abs=0.02)
    assert figure("# for Sat", line_of(text, "weekday(day)")) == pytest.approx(6 / 7, abs=0.05)
    bend = line_of(text, "bend")
    assert figure("# if missing", bend) == pytest.approx(1.5, abs=0.1)
    assert figure("# at -2,", bend) == pytest.approx(2.5, abs=0.25)
    assert "at 9,999,999" in bend
    assert figure("# for a, but", line_of(text, "slant by group")) == pytest.approx(5.8, abs=0.3)


def test_under_a_log_link_effects_are_factors():
    text = model_text(shaped_model("multiplied"), False)
    assert "They multiply" in text
    assert figure("#% per year", line_of(text, "day")) == pytest.approx(100 * np.expm1(0.5 / 3), abs=1)
    assert figure("x# for Sat", line_of(text, "weekday(day)")) == pytest.approx(np.exp(2 / 7), abs=0.03)


@pytest.mark.parametrize("name", SHAPED)
def test_the_shape_and_its_rivals_are_shown_without_knots(name):
    model = shaped_model(name)
    text, board = model_text(model, False), model.fit.selection.leaderboard
    assert "Shape: pairs" in text and "curve(" not in text and len(text.splitlines()) < 55
    kept = next(member["polished_loss"] for member in board if member["kept"])
    for shape in "lines", "curves":
        best = min(member["polished_loss"] or np.inf for member in board if member["shape"] == shape)
        assert figure("#%", line_of(text, shape)) == pytest.approx(100 * (best / kept - 1), abs=0.006)


@pytest.mark.parametrize(("days", "unit", "length"), [(100, "day", 1), (1461, "year", 365.2425)])
def test_a_table_of_terms_counts_days_or_years(days, unit, length):
    elapsed = np.arange(days)
    y = 2 * elapsed + np.random.default_rng(0).normal(size=days)
    rows = pa.table({"when": np.datetime64("2020-01-01") + elapsed, "y": y})
    (slope, _), covariance = np.polyfit(elapsed / length, y, 1, cov=True)
    for model in lrspark.train_simple(rows, "y"), lrspark.train_linear(rows, "y", l2=0):
        text = model_text(model, False)
        figures = map(float, line_of(text, f"when (per {unit})").split()[3:5])
        assert list(figures) == pytest.approx([slope, covariance[0, 0] ** 0.5], rel=1e-4)
        assert f"{slope:.6g} * {unit}s(when)" in text and "millisecond" not in text


def test_the_days_between_two_dates():
    random = np.random.default_rng(0)
    start, days = np.datetime64("2020-01-01") + random.integers(0, 900, 2000), random.integers(0, 60, 2000)
    y = np.abs(days - 30) + random.normal(size=2000) - 15
    model = lrspark.train_linear(pa.table({"start": start, "end": start + days, "y": y}), "y")
    effect = effects_of(model, 5).columns[0]
    assert effect.name == "days(start to end)"
    assert effect.values[:-1] == pytest.approx(np.abs(effect.scale.points[:-1] - 30) - 15, abs=1)


def test_words_keep_their_coefficients():
    model = example_model("logistic")
    slope = figure("note=late +#", model_text(model, False).partition("Words and positions")[2])
    assert slope == pytest.approx(model.coefficients["note=late"], rel=1e-4)


@pytest.mark.parametrize("name", ["linear", "linear_by_group", "logistic", "multiclass", "simple"])
def test_models_of_format_1_are_shown(name):
    model = lrspark.load(ROOT / f"tests/lrcore/model/version1/{name}.json")
    assert "age" in model_text(model, True) and "age" in lrspark.report(model)


def test_a_mahout_model_has_slopes_but_no_range():
    stored = ROOT / "tests/lrspark/mahout/reference/cases/09-mixed/model.bin"
    model = to_model(from_bytes(stored.read_bytes(), "model.bin"))
    text, name = model_text(model, True), model.encoding.lines[0].name
    assert figure("# per unit$", line_of(text, name)) == pytest.approx(model.coefficients[name], rel=0.01)
    assert "average row" not in text


def test_evaluation_counts_values_outside_the_range():
    model = shaped_model("added")
    rows = shaped_rows().slice(1, 3).set_column(1, "slant", [[0.0, 5.0, -5.0]])
    text = evaluation_text(model, lrspark.evaluate(model, rows))
    assert line_of(text, "column").split() == ["column", "missing", "unseen", "outside"]
    assert line_of(text, "slant").split() == ["slant", "0", "0", "2"]


def test_a_name_with_a_line_break_or_a_tab_keeps_a_table_in_shape():
    rows = pa.table({"x": np.arange(40.0) % 7, "y": ["two\nlines", "a\ttab"] * 20})
    model = lrspark.train_logistic(rows, "y", l2=1)
    sections = evaluation_text(model, lrspark.evaluate(model, rows)).split("\n\n")
    _, *lines = next(each for each in sections if each.startswith("Confusion")).splitlines()
    assert lines[0].split() == [r"a\ttab", r"two\nlines"]
    assert list(map(len, lines)) == [len(lines[0])] * 3


def test_long_class_names_are_numbered_in_the_confusion_table():
    statuses = ["Charged Off", "Current", "Late (16-30 days)", "Late (31-120 days)"]
    rows = pa.table({"x": np.arange(40.0) % 7, "y": statuses * 10})
    model = lrspark.train_logistic(rows, "y", positive=[statuses[0], *statuses[2:]], l2=1)
    sections = evaluation_text(model, lrspark.evaluate(model, rows)).split("\n\n")
    _, head, *lines = next(each for each in sections if each.startswith("Confusion")).splitlines()
    assert head.split() == ["(1)", "(2)"] and max(map(len, lines)) < 80
    assert lines[1].startswith(f"  (2) {model.class_names[1]} ")

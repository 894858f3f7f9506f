import re
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import lrspark
from lrcore.columns.column import Column
from lrcore.errors import LrsparkError
from lrcore.families import Classes
from lrcore.mahout.binary import from_bytes
from lrcore.mahout.convert import to_model
from lrcore.model.model import Model
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from report_support import Page
from shaped_data import SHAPED, shaped_model, shaped_rows

ODD = "<script>a&\"'$\\x_$年龄"


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x, z, noise = random.normal(size=(3, 600))
    columns = {ODD: x, "z": z, "g": random.choice([ODD, "b", "c"], 600), "same": np.ones(600)}
    return pa.table(columns | {"y": 2 * x + noise, "label": np.where(x + noise > 0, ODD, "0")})


def test_a_classifier(table):
    model = lrspark.train_logistic(table, "label", exclude=["y"])
    page = Page(lrspark.report(model, table))
    chances = lrspark.score(model, table)["probability"]
    assert f"{roc_auc_score(table['label'].to_numpy() == ODD, chances):.3f}" in page.texts
    assert {ODD, f"g={ODD}", "Lift", "Calibration", "ROC", "Penalty curve", "stable"} <= set(page.texts)
    assert set(model.details["notices"]) <= set(page.texts)
    assert "There are no intervals" in page.text


@pytest.mark.parametrize(
    ("options", "plots"), [({"polish": False}, 5), ({"l2": 0}, 4), ({"l1": [0, 0.1]}, 5)]
)
def test_held_out_figures_stand_in_for_data(table, options, plots):
    model = lrspark.train_logistic(table, "label", exclude=["y"], **options)
    page = Page(lrspark.report(model))
    assert f"{model.details['held_out']['auc']:.3f}" in page.texts
    assert page.tags.count("svg") == plots


def test_intervals_of_several_classes(table):
    model = lrspark.train_logistic(table, "g", features=["z"], l2=0)
    intervals = {
        f"{own['z']['low']:.4g} to {own['z']['high']:.4g}" for own in model.details["inference"].values()
    }
    assert intervals & set(Page(lrspark.report(model, table)).texts)


@pytest.mark.parametrize("train", [lrspark.train_simple, lrspark.train_linear])
@pytest.mark.parametrize("by", [(), "g"])
def test_regressions(table, train, by):
    model = train(
        table, "y", exclude=["label"], by=by, **({} if train is lrspark.train_simple else {"l2": 0})
    )
    page = Page(lrspark.report(model, table))
    assert f"{r2_score(table['y'], lrspark.score(model, table)['prediction']):.1%}" in page.texts
    assert page.tags.count("svg") == 2
    assert ("Groups" in page.texts) == bool(by)
    assert ("Attribute ranking" in page.texts) == (model.kind == "simple")
    assert "on the training rows" in Page(lrspark.report(model)).text


def test_a_name_in_a_plot_stays_text(table):
    html = lrspark.report(lrspark.train_simple(table, "y"), table)
    assert ODD in Page(re.search("<svg.*?</svg>", html, re.DOTALL)[0]).texts


def test_no_useful_attribute_and_a_single_row(table):
    model = lrspark.train_simple(table, "y", features=["same"])
    assert "No column helps" in Page(lrspark.report(model, table.slice(0, 1))).text


def test_drift_needs_no_target(table):
    model = lrspark.train_linear(table, "y", exclude=["label"])
    moved = table.drop_columns(["y", "z"]).append_column("z", pa.array(table["z"].to_numpy() + 2))
    page = Page(lrspark.report(model, moved))
    assert "has shifted in z." in page.text
    assert "major" in page.texts
    assert f"index of {lrspark.evaluate(model, moved)['score_drift']:.3f} against" in page.text


@pytest.fixture(scope="module")
def dated(table):
    days = np.datetime64("2024-01-01") + np.arange(600) % 100
    rows = table.select(["y", "z"]).append_column("day", pa.array(days))
    return lrspark.train_linear(rows, "y", l2=0.1), rows.set_column(2, "day", pa.array(days + 100))


def test_later_dates_are_not_a_shift_in_the_data(dated):
    model, later = dated
    assert "Apart from dates (day), no column has shifted" in Page(lrspark.report(model, later)).text
    moved = later.set_column(1, "z", pa.array(later["z"].to_numpy() + 2))
    assert "has shifted in z." in Page(lrspark.report(model, moved)).text


def test_a_slope_comes_with_the_limits_of_its_line(table, dated):
    assert "flat outside 2024-01-01 to 2024-04-09" in Page(lrspark.report(dated[0])).texts
    clipped = lrspark.train_linear(table, "y", features=["z"], l2=0, clip=True)
    low, high = np.sort(table["z"].to_numpy())[[1, -2]]
    assert f"flat outside {low:.7g} to {high:.7g}" in Page(lrspark.report(clipped)).texts
    assert "flat outside" not in lrspark.report(lrspark.train_linear(table, "y", features=["z"], l2=0))


@pytest.mark.parametrize(("levels", "classes"), [(125_000, 2), (300, 150)])
def test_the_page_stays_small(levels, classes):
    names, outputs = tuple(map(str, range(levels))), classes if classes > 2 else 1
    slopes = np.random.default_rng(0).normal(size=(levels, outputs))
    encoding = Encoding((), (Categorical(Column("c", "categorical"), names),))
    model = Model("logistic", "y", encoding, np.zeros(outputs), slopes, Classes.of(tuple(range(classes))))
    page = Page(lrspark.report(model, pa.table({"c": names, "y": np.arange(levels) % classes})))
    assert f"The strongest 2,000 of {levels * outputs:,} are shown." in page.text
    assert f"c={np.abs(slopes).max(axis=1).argmax()}" in page.texts


@pytest.mark.parametrize("name", SHAPED)
def test_curves_and_pairs_are_drawn(name):
    model = shaped_model(name)
    html = lrspark.report(model, shaped_rows())
    page = Page(html)
    assert {"What drives it", "Curves", "Pairs", "slant by group", "lines", "pairs"} <= set(page.texts)
    assert "curve(" not in page.text.partition("The other terms")[0]
    assert set(model.encoding.names()) - {"day"} <= set(page.texts)
    assert ("Effects multiply" in page.text) == (name == "multiplied")
    assert f"held-out {'log loss' if model.classes else 'RMSE'}" in page.text
    drawing = re.search(r"<b>bend</b>(.*?)</figcaption>(<svg.*?</svg>)", html, re.DOTALL)
    assert "at 9,999,999" in drawing[1]
    ticks = [text.replace("−", "-") for text in Page(drawing[2]).texts if re.fullmatch(r"−?[\d.e]+", text)]
    assert ticks and max(abs(float(tick)) for tick in ticks) < 20


def test_a_date_is_read_by_the_day():
    days = np.arange(50)
    rows = pa.table({"day": np.datetime64("2024-01-01") + days, "y": 3 * days + np.cos(np.pi * days) / 1e3})
    page = Page(lrspark.report(lrspark.train_simple(rows, "y"), rows))
    assert "for each day later, y is 3 higher" in page.text
    assert page.texts.count("day (per day)") == 2 and "3 to 3" in page.texts


def test_a_mahout_model():
    stored = Path(__file__).parents[1] / "mahout/reference/cases/09-mixed/model.bin"
    page = Page(lrspark.report(to_model(from_bytes(stored.read_bytes(), "model.bin"))))
    assert "imported from Mahout" in page.text
    assert "Coefficient" in page.texts


def test_without_matplotlib(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(LrsparkError, match="pip install matplotlib"):
        lrspark.report(lrspark.train_simple(table, "y"), table)


@pytest.mark.spark
def test_spark_gives_the_same_page(spark, table, tmp_path):
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=200)
    model = lrspark.train_simple(table, "y")
    on_spark = lrspark.report(model, spark.read.parquet(str(tmp_path / "rows.parquet")).repartition(3))
    assert Page(on_spark).texts == Page(lrspark.report(model, table)).texts

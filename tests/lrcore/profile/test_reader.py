"""Columns whose first rows mislead."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lrspark
from lrcore.dataset import HEAD_ROWS

STORES, DAYS = HEAD_ROWS + 500, 6


def by_day():
    random = np.random.default_rng(0)
    stores = np.tile(np.arange(STORES), DAYS)
    x = random.normal(size=len(stores))
    table = pd.DataFrame({"store": stores, "receipt": np.arange(len(stores))}).map("no{}".format)
    return table.assign(x=x, y=x + random.normal(0, 2, STORES)[stores] > random.logistic(size=len(stores)))


def test_the_order_of_the_rows_does_not_decide_what_is_an_id():
    table = by_day()
    in_order, shuffled = (
        lrspark.train_logistic(rows, "y", l2=1e-4) for rows in (table, table.sample(frac=1, random_state=0))
    )
    assert in_order.describe()["columns"] == {"x": "numeric", "store": "categorical"}
    assert sum("'receipt'" in notice for notice in in_order.details["notices"]) == 1
    assert in_order.coefficients == pytest.approx(shuffled.coefficients, abs=2e-3)


def test_frequent_levels_past_the_limit_are_pooled_and_no_ids():
    model = lrspark.train_linear(by_day().sort_values("store"), "x", features="store", max_levels=50)
    assert "store=(other)" in model.coefficients


def test_validation_data_needs_no_id():
    table = by_day()
    model = lrspark.train_logistic(
        table[:40_000], "y", validation=table[40_000:].drop(columns="receipt"), l2=1e-4
    )
    assert model.details["held_out"]["auc"] > 0.75


@pytest.mark.parametrize("stock_answers", [0, HEAD_ROWS])
def test_text_is_found_behind_runs_or_a_stock_answer(stock_answers):
    random = np.random.default_rng(0)
    words = random.integers(200, size=(4000, 5)).repeat(4, axis=0)
    texts = ["no comment"] * stock_answers + [" ".join(f"w{word}" for word in row) for row in words]
    table = pd.DataFrame({"note": texts, "y": random.integers(2, size=len(texts))})
    assert lrspark.train_logistic(table, "y", l2=0.01).describe()["columns"] == {"note": "text"}
    chosen = lrspark.train_logistic(table, "y", l2=0.01, categorical="note")
    assert chosen.describe()["columns"] == {"note": "categorical"}


def test_an_empty_column_of_numbers_is_left_out_before_incomplete_rows_are():
    x = np.arange(12_000.0)
    late = pa.array(x % 7, mask=x < 11_000)  # empty in the first rows alone
    table = pa.table({"x": x, "late": late, "empty": x * np.nan, "y": 2 * x + x % 7})
    model = lrspark.train_linear(table, "y", missing="drop", l2=0)
    assert model.fit.rows == 1000
    assert np.allclose([model.coefficients["x"], model.coefficients["late"]], [2, 1])
    assert list(model.coefficients) == ["x", "late"]


@pytest.mark.parametrize("first", ["0", None])
def test_a_named_numbers_unit_comes_from_all_rows(first, tmp_path):
    sizes = np.arange(2 * HEAD_ROWS) % 3 + 1
    table = pd.DataFrame({"x": [first] * HEAD_ROWS + [f"{size} GB" for size in sizes]})
    table["y"] = np.r_[np.zeros(HEAD_ROWS), 2 * sizes]
    for rows in table, table[::-1]:
        rows.to_csv(tmp_path / "sizes.csv", index=False)
        model = lrspark.train_linear(tmp_path / "sizes.csv", "y", numeric="x", l2=0)
        assert model.coefficients["x"] == pytest.approx(2)


def test_a_named_number_costs_no_other_pass(tmp_path):
    by_day()[:500].assign(zip=range(20240101, 20240601)).to_csv(path := tmp_path / "rows.csv", index=False)
    options = {"l2": 0.1, "date_format": "%Y%m%d", "features": ["x", "zip"], "numeric": ["zip"]}
    written, typed = (lrspark.train_logistic(rows, "y", **options) for rows in (path, pd.read_csv(path)))
    assert written.details["passes"] == typed.details["passes"]
    assert written.coefficients == pytest.approx(typed.coefficients)


@pytest.mark.parametrize(
    ("labels", "positive"), [(["a", "b", "c"], "a"), (["t", "true", "f", "false"], None)]
)
def test_an_unknown_label_in_validation_data_is_shown_beside_those_of_training(labels, positive):
    table = pd.DataFrame({"x": range(120), "y": labels * (120 // len(labels))})
    with pytest.raises(
        lrspark.DataError, match=f"'z', which is not one of the model's labels: .*'{labels[2]}'"
    ):
        lrspark.train_logistic(table, "y", positive=positive, validation=table.assign(y="z"))

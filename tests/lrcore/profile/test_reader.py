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

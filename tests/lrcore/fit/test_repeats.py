"""Holding out rows that are not independent: counts, chances and copies."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import lrspark
from synthetic import chances, classified


def fresh_loss(model, table):
    return lrspark.evaluate(model, table)["log_loss"]


@pytest.mark.parametrize("settings", [{}, {"class_weight": "balanced"}, {"holdout": 0.3}])
def test_a_table_of_counts_gives_the_model_of_its_cases(settings):
    cases = classified(6000, numbers=0, levels=(4, 3))
    counted = cases.groupby(["c0", "c1", "y"]).size().rename("n").reset_index()
    model, expected = (
        lrspark.train_logistic(counted, "y", weight="n", **settings),
        lrspark.train_logistic(cases, "y", **settings),
    )
    assert log_loss(cases.y, chances(cases, model)) <= 1.003 * log_loss(cases.y, chances(cases, expected))
    assert model.details["held_out"]["auc"] == pytest.approx(expected.details["held_out"]["auc"], abs=0.03)


@pytest.mark.parametrize("settings", [{}, {"class_weight": "balanced"}, {"folds": 3}])
def test_a_table_of_counts_too_large_for_the_driver_gets_the_same_penalty(settings):
    random = np.random.default_rng(0)
    cells = pd.DataFrame({"ad": np.arange(30_000) // 4, "x": random.normal(size=30_000)})
    clicks = random.binomial(100, 1 / (1 + np.exp(random.normal(2, 1, 7500)[cells.ad] - cells.x / 5)))
    cells["ad"] = "ad" + cells.ad.astype(str)
    counted = pd.concat([cells.assign(y=1, n=clicks), cells.assign(y=0, n=100 - clicks)])
    large, small = (
        lrspark.train_logistic(counted, "y", weight="n", sample_rows=rows, **settings).details
        for rows in (5000, 60_000)
    )
    assert large["l2"] == pytest.approx(small["l2"], rel=0.5)
    assert {member["shape"] for member in large["leaderboard"]} == {"lines"} and large["passes"] < 20
    assert large["held_out"]["log_loss"] == pytest.approx(small["held_out"]["log_loss"], rel=0.01)


@pytest.mark.parametrize("sample_rows", [50, 1000])
def test_whole_sampling_weights_do_not_leak_rows_into_their_own_validation(sample_rows):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 100))).assign(y=[0, 1] * 100, w=1000)
    model = lrspark.train_logistic(noise, "y", weight="w", sample_rows=sample_rows)
    assert model.details["held_out"]["auc"] < 0.65


@pytest.mark.parametrize("sample_rows", [500, 50_000])
@pytest.mark.parametrize(("keys", "unit"), [(["store", "day"], 1), (["store"], 0.5)])
def test_counts_by_a_further_column_or_on_another_scale_give_the_same_model(sample_rows, keys, unit):
    random = np.random.default_rng(0)
    stores = random.integers(120, size=60_000)
    cases = pd.DataFrame({"store": [f"s{store}" for store in stores], "day": random.integers(3, size=60_000)})
    cases["y"] = random.normal(-1, 1.5, 300)[stores] > random.logistic(size=60_000)
    training, test = cases[:30_000], cases[30_000:]
    counted = (training.groupby([*keys, "y"]).size() * unit).rename("n").reset_index()
    model = lrspark.train_logistic(counted, "y", weight="n", features="store", sample_rows=sample_rows)
    assert fresh_loss(model, test) < 1.002 * fresh_loss(
        lrspark.train_logistic(training, "y", features="store"), test
    )


@pytest.mark.parametrize("sample_rows", [500, 50_000])
def test_chances_as_the_weights_of_both_classes_are_recovered(sample_rows):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1000, 30))).add_prefix("x")
    slopes = random.normal(0, 0.3, 30)
    chance = expit(table.to_numpy() @ slopes)
    both = pd.concat([table.assign(y=1, w=chance), table.assign(y=0, w=1 - chance)])
    model = lrspark.train_logistic(both, "y", weight="w", sample_rows=sample_rows)
    np.testing.assert_allclose(model.slopes[:, 0], slopes, atol=2e-3)


@pytest.mark.parametrize("copied", [(0, 1), (1,)], ids=["all", "one class"])
def test_copies_do_not_flatter_a_weak_penalty(copied):
    table = classified(3500, numbers=200)
    training, test = table[:500], table[500:]
    with_copies = pd.concat([training, *[training[training.y.isin(copied)]] * 4])
    model, plain = (
        lrspark.train_logistic(rows, "y", class_weight="balanced") for rows in (with_copies, training)
    )
    assert fresh_loss(model, test) < 1.05 * fresh_loss(plain, test)


def test_a_label_that_is_fixed_for_each_customer_is_noticed():
    table = classified(300).assign(customer=[f"c{row}" for row in range(300)])
    months = pd.concat(table.assign(month=month) for month in range(4))
    assert any(
        "--holdout-group" in notice for notice in lrspark.train_logistic(months, "y").details["notices"]
    )

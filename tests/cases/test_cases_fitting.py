"""Data that has led other tools to a wrong model. Each test runs on both engines."""

import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.special import expit
from scipy.stats import linregress
from sklearn.linear_model import LogisticRegression

import lrspark
from lrspark import DataError


def notices(model):
    return " ".join(model.details["notices"])


def taken(data, rows):
    return {name: values[rows] for name, values in data.items()}


def loss_on(model, data):
    return lrspark.evaluate(model, pa.table(data))["log_loss"]


@pytest.mark.parametrize("start", [10**9, 1_700_000_000_000])
def test_a_large_offset_costs_no_digits(engine, start):
    steps, noise = np.arange(200), np.tile([1, -1, -1, 1], 50)
    data = engine.frame({"x": start + steps, "y": 2 * (start + steps) + 1 + noise}, cuts=[1, 70])
    for model in (engine.simple(data), engine.linear(data, l2=0)):
        assert model.coefficients["x"] == approx(2, rel=1e-12)
        expected = linregress(steps, 2 * steps + noise).stderr
        assert model.details["inference"]["x"]["se"] == approx(expected, rel=1e-9)


def test_a_constant_column_is_skipped(engine, noisy):
    data = noisy() | {"tenth": np.full(300, 0.1), "w": np.random.default_rng(1).uniform(0.1, 0.9, 300)}
    frame = engine.frame(data, cuts=[3, 100])
    alone = engine.simple(frame, features="tenth", weight="w")
    assert (alone.coefficients, alone.intercept) == ({}, approx(np.average(data["y"], weights=data["w"])))
    for model in (engine.linear(frame, weight="w"), engine.logistic(frame, weight="w", l2=0)):
        assert list(model.coefficients) == ["a", "b"]
        assert "'tenth'" in notices(model)


def test_shifting_or_rescaling_a_column_changes_no_probability(engine):
    random = np.random.default_rng(0)
    flag, other = random.random(3000) < 0.5, random.normal(size=3000)
    y = random.random(3000) < expit(-5 + 1.5 * flag + 0.5 * other)
    tables = [
        {"x": np.where(flag, 1.0, 0.9), "z": other, "y": y},
        {"x": flag * 1e6 + 1e12, "z": other * 1e-12, "y": y},
    ]
    first, second = (engine.chances(engine.logistic(table, l2=0.001), table) for table in tables)
    assert first == approx(second, abs=1e-6)
    assert first.mean() == approx(y.mean(), abs=1e-6)


@pytest.mark.parametrize("layout", ["one class each", "nearly all in one"])
def test_sorted_and_uneven_partitions_give_the_same_model(engine, noisy, layout):
    data = noisy(2000)
    cuts = [int((data["y"] == 0).sum())] if layout == "one class each" else [1980]
    frame = engine.frame(taken(data, np.argsort(data["y"], kind="stable")), cuts)
    inputs = np.column_stack([data[name] / data[name].std() for name in "ab"])
    expected = LogisticRegression(C=1 / (0.01 * 2000), tol=1e-12).fit(inputs, data["y"]).predict_proba(inputs)
    model = engine.logistic(frame, l2=0.01, sample_rows=100)
    assert model.details["converged"]
    assert np.array(lrspark.score(model, pa.table(data))["probability"]) == approx(expected[:, 1], abs=1e-5)


def test_the_search_on_sorted_rows_is_as_good_as_on_shuffled_ones(engine, noisy):
    data, test = noisy(6000), noisy(20_000, seed=1)
    ordered = engine.files(taken(data, np.argsort(data["y"], kind="stable")), cuts=[3000])
    expected = loss_on(lrspark.train_logistic(pa.table(data), "y"), test)
    assert loss_on(engine.logistic(ordered, sample_rows=100), test) == approx(expected, rel=1e-3)


def test_three_rows_in_eight_partitions(engine):
    data = {"x": [1.0, 2, 4], "y": [0, 1, 0]}
    frame = engine.frame(data, cuts=[0, 0, 1, 1, 2, 2, 3])
    assert engine.simple(frame).coefficients["x"] == approx(linregress(data["x"], data["y"]).slope)
    expected = lrspark.train_logistic(pa.table(data), "y", l2=0.1)
    assert engine.logistic(frame, l2=0.1).coefficients == approx(expected.coefficients, abs=1e-6)


@pytest.mark.parametrize("penalty", [{}, {"l2": 0}], ids=["searched", "unpenalised"])
def test_separation_gives_finite_coefficients_and_a_notice(engine, noisy, penalty):
    model = engine.logistic({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, **penalty)
    assert 0 < model.coefficients["x"] < np.inf
    assert "'x'" in notices(model)
    assert "x" not in model.details.get("inference", {})
    data = noisy()
    data["shop"] = np.where((data["y"] == 1) & (np.arange(300) < 40), "pure", "mixed")
    model = engine.logistic(data, **penalty)
    assert np.isfinite(model.slopes).all()
    assert "shop" in notices(model)
    assert "shop=pure" not in model.details.get("inference", {})


def test_proportional_columns(engine, noisy):
    data = noisy()
    inputs = sm.add_constant(np.column_stack([data["a"], data["b"]]))
    data["twice"] = 2 * data["a"]
    fits = [
        (engine.logistic(data, l2=0), sm.Logit(data["y"], inputs).fit(disp=0)),
        (engine.linear(data, l2=0), sm.OLS(data["y"], inputs).fit()),
    ]
    for model, expected in fits:
        assert "'twice'" in notices(model)
        errors = {term: row["se"] for term, row in model.details["inference"].items()}
        assert errors == approx(dict(zip(["(intercept)", "a", "b"], expected.bse, strict=True)), rel=1e-5)
    assert engine.logistic(data).details["converged"]


def test_a_weight_counts_like_repeated_rows(engine, noisy):
    data, weights = noisy(), np.tile([0, 1, 2], 100)
    data["a"][0] = 1e9
    weighted, repeated = data | {"w": weights}, taken(data, np.repeat(np.arange(300), weights))
    for train, settings in (
        (engine.simple, {}),
        (engine.linear, {"l2": 0.1}),
        (engine.logistic, {"l2": 0.1}),
    ):
        model, expected = train(weighted, weight="w", **settings), train(repeated, **settings)
        assert model.coefficients == approx(expected.coefficients, abs=1e-6)
        assert model.intercept == approx(expected.intercept, abs=1e-6)
    ours, theirs = engine.evaluate(model, weighted), engine.evaluate(model, repeated)
    for metric in ("log_loss", "accuracy", "auc", "average_precision", "brier"):
        assert ours[metric] == approx(theirs[metric], rel=1e-9)


@pytest.mark.parametrize("weight", [-1.0, None])
def test_a_negative_or_missing_weight_is_an_error(engine, weight):
    with pytest.raises(DataError, match=r"'w'.*every weight"):
        engine.logistic({"x": [1, 2, 3], "y": [0, 1, 0], "w": [1, weight, 1]}, weight="w")


def test_a_constant_score_has_the_metrics_of_chance(engine):
    data = {"x": np.ones(1000), "y": np.arange(1000) % 100 == 0}
    metrics = engine.evaluate(engine.logistic(data), data)
    assert (metrics["auc"], metrics["average_precision"]) == approx((0.5, 0.01))


def test_validation_sees_both_classes_with_five_positives(engine, noisy):
    data = noisy(1000) | {"y": np.arange(1000) >= 995}
    for settings in ({}, {"holdout": 0.2, "l2": [0.1, 1], "sample_rows": 100}):
        held_out = engine.logistic(engine.files(data, cuts=[500]), **settings).details["held_out"]
        assert all(figures["support"] > 0 for figures in held_out["per_class"].values())


def test_the_least_squared_error_wins_among_close_rivals(engine):
    random = np.random.default_rng(0)
    y = random.standard_normal(2_000_000, np.float32)
    noises = {"far": 1.02, "best": 1.0, "near": 1.005}
    data = {name: y + noise * random.standard_normal(len(y), np.float32) for name, noise in noises.items()}
    ranking = engine.simple(engine.files(data | {"y": y}, cuts=[700_000])).details["ranking"]
    assert [entry["attribute"] for entry in ranking] == ["best", "near", "far"]
    assert ranking[0]["r2"] == approx(np.corrcoef(data["best"], y)[0, 1] ** 2, rel=1e-10)


def test_a_mostly_missing_column_does_not_beat_a_complete_one(engine):
    rare, y = [None, None, None, 7, 9, None, None, None], [1.2, 1.9, 3.3, 3.8, 5.1, 6.2, 6.7, 8.3]
    model = engine.simple(engine.frame({"rare": rare, "full": list(range(8)), "y": y}, cuts=[4]))
    assert model.details["attribute"] == "full"


def test_a_wild_value_is_named_and_clipping_cures_it(engine, noisy):
    clean, test = noisy(5000), noisy(20_000, seed=1)
    wild = clean | {"a": clean["a"].copy()}
    wild["a"][np.argmin(clean["y"])] = 1e6
    model = engine.logistic(wild, l2=1e-4)
    assert "Wild values in 'a'" in notices(model)
    inputs = np.array([wild["a"], wild["b"]])
    errors = expit(model.intercept + model.slopes[:, 0] @ inputs) - wild["y"]
    spreads = inputs.std(axis=1)
    gradient = inputs @ errors / 5000 / spreads + 1e-4 * model.slopes[:, 0] * spreads
    assert [errors.mean(), *gradient] == approx([0, 0, 0], abs=1e-6)
    path = engine.path(".json")
    lrspark.save(engine.logistic(wild, clip=True), path)
    clipped = lrspark.load(path)
    assert loss_on(clipped, test) == approx(loss_on(lrspark.train_logistic(pa.table(clean), "y"), test), 0.01)
    far, farther = engine.chances(clipped, {"a": [10.0, 1e6], "b": [0, 0]})
    assert far == farther < 1


def test_a_column_that_gives_the_label_away_is_named(engine, noisy):
    data = noisy()
    data |= {"refund": data["y"] * 5.0 + data["b"] / 9, "status": np.array(["open", "shut"])[data["y"]]}
    [leak] = [notice for notice in engine.logistic(data).details["notices"] if "leaks" in notice]
    assert "'refund', 'status' alone" in leak

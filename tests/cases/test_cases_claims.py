"""Figures that must be true: drift, standard errors, baselines and the leaderboard."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import lrspark
from synthetic import classified


def shifts(metrics):
    return {name: entry["shift"] for name, entry in metrics["drift"].items()}


def test_a_flag_that_turns_off_is_major_drift(engine, noisy):
    table = noisy(2000) | {"x": (np.arange(2000) % 20 > 0) * 1.0}
    model = engine.logistic(table, l2=0.01)
    assert shifts(engine.evaluate(model, table | {"x": np.zeros(2000)})) == {
        "x": "major", "a": "stable", "b": "stable",
    }  # fmt: skip


def test_a_wide_table_has_no_drift_from_itself():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 1500))).assign(y=[0, 1] * 1500)
    drift = lrspark.evaluate(lrspark.train_logistic(table, "y", l2=1), table)["drift"]
    assert {entry["shift"] for entry in drift.values()} == {"stable"}
    assert max(entry["psi"] for entry in drift.values()) < 0.1


def test_unlabelled_training_rows_are_no_drift(engine, noisy):
    table = noisy(1000)
    table["y"] = pa.array(table["y"], mask=table["a"] > 0.3)
    model = engine.logistic(table, l2=0.01)
    assert set(shifts(engine.evaluate(model, table)).values()) == {"stable"}
    assert shifts(engine.evaluate(model, {"a": table["a"], "b": table["b"]}))["a"] == "major"


def test_a_few_rows_of_the_same_population_are_no_drift():
    table = classified(5030, levels=(30,))
    model = lrspark.train_logistic(table[:5000], "y", l2=0.01)
    assert set(shifts(lrspark.evaluate(model, table[5000:])).values()) == {"stable"}


@given(
    st.integers(0, 1000), st.sampled_from([30, 400, 5000]), st.sampled_from(["logistic", "linear", "simple"])
)
def test_a_table_has_no_drift_from_itself(seed, rows, kind):
    random = np.random.default_rng(seed)
    skewed = random.lognormal(0, 2, rows)
    table = pd.DataFrame(
        {
            "skewed": np.where(random.random(rows) < random.random() / 2, np.nan, skewed),
            "count": random.poisson(random.uniform(0.1, 5), rows),
            "flag": random.random(rows) < 0.9,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(40, size=rows), "D"),
            "level": random.choice([*"abcdef", None], rows),
            "note": [" ".join(random.choice([*"ghijklmnop"], 4)) for _ in range(rows)],
            "w": random.choice([0, 1, 5.0], rows) * (skewed < 20),
            "y": np.where(skewed < 0.3, np.nan, np.arange(rows) % 2),
        }
    )
    settings = {"weight": "w", "clip": seed % 2 == 1} | ({} if kind == "simple" else {"l2": 0.1})
    model = getattr(lrspark, f"train_{kind}")(table, "y", **settings)
    assert set(shifts(lrspark.evaluate(model, table)).values()) <= {"stable"}


def exact_fit(columns, y):
    """Coefficients and standard errors, the intercept's first, in rational arithmetic."""
    rows = np.array(
        [[Fraction(float(cell)) for cell in row] for row in zip(y * 0 + 1, *columns, y, strict=True)]
    )
    swept, terms = rows.T @ rows, len(columns) + 1
    for term in range(terms):
        pivot, line = swept[term, term], swept[term].copy()
        swept -= np.outer(line, line) / pivot
        swept[term] = swept[:, term] = line / pivot
        swept[term, term] = -1 / pivot
    variances = -swept.diagonal()[:-1] * swept[-1, -1] / (len(y) - terms)
    return swept[-1, :-1].astype(float), np.sqrt(variances.astype(float))


@pytest.mark.parametrize("case", ["nearly exact", "cubic", "with levels"])
def test_hard_least_squares_keeps_three_digits(engine, case):
    random = np.random.default_rng(0)
    x, other, noise = random.normal(size=(3, 400))
    year, is_b = random.integers(1990, 2025, 400).astype(float), np.arange(400) % 3 == 0
    columns, y = {
        "nearly exact": ({"x": x, "other": other}, 3 * x + 7 + 1e-7 * noise),
        "cubic": ({"year": year, "square": year**2, "cube": year**3}, (year - 2000) ** 3 / 1000 + noise),
        "with levels": ({"x": x + 1000, "g": np.where(is_b, "b", "a")}, 3 * x + is_b + 1e-8 * noise),
    }[case]
    model = engine.linear(engine.files(columns | {"y": y}, cuts=[150]), l2=0)
    slopes, errors = exact_fit([is_b if name == "g" else values for name, values in columns.items()], y)
    assert [row["se"] for row in model.details["inference"].values()] == approx(errors, rel=1e-3, abs=0)
    assert (np.abs([model.intercept, *model.coefficients.values()] - slopes) < 1e-3 * errors).all()


def test_an_exact_sum_has_no_p_values(engine):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 300)).round(2)
    model = engine.linear({"a": a, "b": b, "noise": noise, "y": (a + b).round(2)}, l2=0)
    assert model.coefficients == approx({"a": 1, "b": 1, "noise": 0}, abs=1e-12)
    assert "inference" not in model.details and "exactly" in model.details["no_inference"]
    assert "exactly" in engine.simple({"a": a, "y": 3 * a + 0.1}).details["no_inference"]


def test_a_nearly_exact_group_has_no_standard_errors(engine):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    table = {"x": x, "g": ["exact", "loose"] * 100, "y": 3 * x + noise * np.tile([1e-7, 1], 100)}
    model = engine.linear(table, by="g", l2=0)
    assert [bool(group["inference"]) for group in model.describe()["groups"]] == [False, True]
    assert any("no standard errors" in notice for notice in model.details["notices"])


@pytest.mark.parametrize("constant", [None, 1.0, 2.5])
@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_no_intercept_matches_statsmodels(engine, noisy, kind, constant):
    table = noisy(intercept=1) | ({"const": np.full(300, constant)} if constant else {})
    model, inputs = getattr(engine, kind)(table, l2=0, intercept=False), pd.DataFrame(table).drop(columns="y")
    expected = (
        sm.OLS(table["y"], inputs).fit() if kind == "linear" else sm.Logit(table["y"], inputs).fit(disp=0)
    )
    assert model.intercept == 0
    assert model.coefficients == approx(dict(expected.params))
    assert {term: row["se"] for term, row in model.details["inference"].items()} == approx(dict(expected.bse))
    if kind == "linear":
        ours = model.details["r2"], model.details["analysis"]["adjusted_r2"], model.details["analysis"]["f"]
        assert ours == approx((expected.rsquared, expected.rsquared_adj, expected.fvalue))


def test_the_baseline_has_the_offset(engine, noisy):
    table = noisy(1000, intercept=-1)
    table["a"] = 1.5 * table["a"]
    null = sm.GLM(table["y"], np.ones(1000), sm.families.Binomial(), offset=table["a"]).fit()
    model = engine.logistic(table, offset="a", l2=0, folds=4)
    for metrics in (engine.evaluate(model, table), model.details["held_out"]):
        assert metrics["baseline"]["log_loss"] == approx(-null.llf / 1000)
    regression = engine.evaluate(engine.linear(table, offset="a", l2=0), table)
    assert regression["baseline"]["rmse"] == approx(np.std(table["y"] - table["a"]))


def test_a_column_that_l1_dropped_is_not_needed(engine, noisy):
    table = noisy(1000)
    idle = {"noise": np.random.default_rng(1).normal(size=1000), "shade": ["dark", "pale"] * 500}
    model = engine.logistic(table | idle, l1=0.05)
    expected = engine.chances(model, table | idle)
    for data in (table, engine.frame(table), engine.text(pd.DataFrame(table).to_csv(index=False))):
        assert engine.chances(model, data) == approx(expected)
    assert set(engine.evaluate(model, table)["drift"]) == {"a", "b"}
    assert lrspark.score(model, {"a": table["a"][0], "b": table["b"][0]})["probability"] == approx(
        expected[0]
    )
    with pytest.raises(lrspark.DataError, match="no column 'a'"):
        engine.score(model, {"b": table["b"]})


def test_a_search_that_starts_near_its_optima_still_polishes():
    random = np.random.default_rng(0)
    x = random.normal(size=(4_400_000, 3))
    table = pd.DataFrame(x).assign(y=x @ random.normal(size=3) > random.logistic(size=len(x)))
    training, validation = table[:4_000_000], table[4_000_000:]
    model = lrspark.train_logistic(training, "y", validation=validation)
    polished = {entry["l2"]: entry for entry in model.details["leaderboard"] if entry["polished_loss"]}
    converged = {
        l2: lrspark.evaluate(lrspark.train_logistic(training, "y", l2=l2), validation)["log_loss"]
        for l2 in {*sorted(polished)[::3], model.details["l2"]}
    }
    assert all(entry["polished_loss"] != entry["sgd_loss"] for entry in polished.values())
    assert {l2: polished[l2]["polished_loss"] for l2 in converged} == approx(converged, abs=2e-7)
    assert converged[model.details["l2"]] <= min(converged.values()) + 2e-8

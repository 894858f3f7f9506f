"""Linear regression against NIST, statsmodels and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.linear_model import Ridge, RidgeCV

import lrspark
from support import shared


def houses(rows=300):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"area": random.normal(1e3, 200, rows), "age": random.exponential(0.01, rows)})
    frame["town"] = random.choice(["ash", "elm", "oak", None], rows, p=[0.2, 0.5, 0.2, 0.1])
    frame["w"], frame["base"] = random.uniform(0.1, 3, (2, rows))
    frame["y"] = frame.area / 100 - 50 * frame.age + 2 * (frame.town == "oak") + random.normal(size=rows)
    frame.loc[::7, "area"] = np.nan
    return frame


def encoded(frame):
    """By hand: a missing number is the weighted mean and a term, and a missing level is a level."""
    known = frame.dropna(subset="area")
    numbers = frame[["area", "age"]].fillna(np.average(known.area, weights=known.w))
    numbers["area=(missing)"] = frame.area.isna() * 1.0
    return numbers.join(pd.get_dummies(frame.town.fillna("(missing)"), "town", "=", dtype=float))


def test_longley_to_nine_digits():
    certified = json.loads(shared("reference/nist/Longley-certified.json").read_text())
    model = lrspark.train_linear(shared("reference/nist/Longley.csv"), "y", l2=0)
    details = model.details
    assert [model.intercept, *model.coefficients.values()] == approx(certified["estimates"], rel=1e-9, abs=0)
    errors = [row["se"] for row in details["inference"].values()]
    assert errors == approx(certified["standard_errors"], rel=1e-9, abs=0)
    ours = details["r2"], details["analysis"]["residual_sd"], details["analysis"]["f"]
    assert ours == approx([certified[key] for key in ("r_squared", "residual_sd", "f")], rel=1e-9)


@pytest.mark.parametrize("rows", [300, 300_000], ids=["one block", "several blocks"])
def test_levels_weights_offsets_and_gaps_match_statsmodels(rows):
    frame = houses(rows)
    model = lrspark.train_linear(frame, "y", weight="w", offset="base", l2=0)
    inputs = sm.add_constant(encoded(frame).drop(columns="town=elm")).rename(columns={"const": "(intercept)"})
    expected = sm.WLS(frame.y - frame.base, inputs, frame.w).fit()
    assert {"(intercept)": model.intercept} | model.coefficients == approx(dict(expected.params), rel=1e-8)
    for key, values in (("se", expected.bse), ("p", expected.pvalues), ("low", expected.conf_int()[0])):
        assert {term: row[key] for term, row in model.details["inference"].items()} == approx(dict(values))
    assert model.details["analysis"]["adjusted_r2"] == approx(expected.rsquared_adj)
    np.testing.assert_allclose(lrspark.score(model, frame).prediction, expected.fittedvalues + frame.base)


@pytest.mark.parametrize("l2", [1e-4, 0.1, 10])
def test_ridge_matches_scikit_learn(l2):
    frame = houses()
    model, inputs = lrspark.train_linear(frame, "y", weight="w", exclude="base", l2=l2), encoded(frame)
    scales = np.sqrt(np.cov(inputs.T, aweights=frame.w, ddof=0).diagonal())
    scales[2:] = 1
    expected = Ridge(l2 * frame.w.sum()).fit(inputs / scales, frame.y, frame.w)
    assert model.coefficients == approx(dict(zip(inputs, expected.coef_ / scales, strict=True)), rel=1e-8)
    assert model.intercept == approx(expected.intercept_, rel=1e-8)
    assert "inference" not in model.details


def test_the_search_keeps_a_strong_penalty_for_noise_and_a_weak_one_for_signal():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 31))).rename(columns={30: "y"})
    assert lrspark.train_linear(frame, "y", l2=[1e-3, 100]).details["l2"] == 100
    assert lrspark.train_linear(frame.assign(y=frame[0]), "y", l2=[1e-3, 100]).details["l2"] == 1e-3


def test_a_constant_position_of_a_sparse_vector_gets_no_slope(tmp_path):
    x = np.random.default_rng(0).normal(size=5000)
    (tmp_path / "rows.libsvm").write_text("".join(f"{2 * value + 1} 1:0.1 9:{value}\n" for value in x))
    model = lrspark.train_linear(tmp_path / "rows.libsvm", "label", l2=0)
    assert (model.intercept, *model.slopes[model.slopes != 0]) == approx((1, 2))


@pytest.mark.parametrize(
    "columns",
    [{"y": [1, 3]}, {"x": [5], "y": [2]}, {"x": [1, 2, 4], "y": [2, 2, 2]}, {"x": [None, None], "y": [1, 3]}],
)
@pytest.mark.parametrize("by", [None, "g"])
def test_with_nothing_to_fit_the_mean_is_predicted(columns, by, tmp_path):
    frame = pd.DataFrame(columns).assign(g="a")
    for train in (lrspark.train_linear, lrspark.train_simple):
        lrspark.save(train(frame, "y", by=by), tmp_path / "model.json")
        assert set(lrspark.score(lrspark.load(tmp_path / "model.json"), frame).prediction) == {2}


@pytest.mark.parametrize("train", [lrspark.train_linear, lrspark.train_simple])
@pytest.mark.parametrize("settings", [{}, {"by": "town"}, {"by": "town", "clip": True}, {"clip": True}])
def test_the_training_metrics_are_those_of_scoring_the_training_rows(train, settings):
    frame = houses().assign(lift=["yes", "no", "no"] * 100)
    model = train(frame, "y", weight="w", **settings)
    measured = lrspark.evaluate(model, frame)
    for key in ("rmse", "r2", "baseline"):
        assert model.details["training"][key] == approx(measured[key])


def test_more_terms_than_rows_predict_as_well_as_tuned_ridge():
    random = np.random.default_rng(0)
    x = random.normal(size=(1100, 20)) @ random.normal(size=(20, 300)) + random.normal(size=(1100, 300))
    table = pd.DataFrame(x).assign(y=x @ random.normal(0, 0.02, 300) + random.normal(size=1100))
    model = lrspark.train_linear(table[:100], "y")
    peer = RidgeCV(np.geomspace(1, 1e5, 11)).fit(x[:100], table.y[:100])
    theirs = np.sqrt(np.mean((peer.predict(x[100:]) - table.y[100:]) ** 2))
    assert lrspark.evaluate(model, table[100:])["rmse"] < 1.05 * theirs
    assert lrspark.train_linear(table[:100], "y", l2=0).details["r2"] == pytest.approx(1)

"""Real tables inside statsmodels and scikit-learn, judged on unseen rows against those libraries."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lrspark


def from_statsmodels(name, target):
    return getattr(sm.datasets, name).load_pandas().data.rename(columns={target: "y"})


def from_sklearn(name):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    return frame.rename(columns={"target": "y"})


def any_above_zero(frame):
    return frame.assign(y=(frame["y"] > 0).astype(int))


TABLES = {
    "affairs": lambda: any_above_zero(from_statsmodels("fair", "affairs")),
    "visits": lambda: any_above_zero(from_statsmodels("randhie", "mdvis")),
    "votes": lambda: any_above_zero(from_statsmodels("anes96", "vote")),
    "parties": lambda: from_statsmodels("anes96", "PID").astype({"y": int}),
    "investment": lambda: from_statsmodels("grunfeld", "invest"),
    "food": lambda: from_statsmodels("engel", "foodexp"),
    "breast_cancer": lambda: from_sklearn("breast_cancer"),
    "digits": lambda: from_sklearn("digits"),
    "diabetes": lambda: from_sklearn("diabetes"),
}


@pytest.fixture
def split(tmp_path):
    """A CSV file of two thirds of a table's rows, those rows, and the others."""

    def make(name):
        frame = TABLES[name]()
        is_unseen = np.random.default_rng(0).random(len(frame)) < 1 / 3
        frame[~is_unseen].to_csv(tmp_path / "seen.csv", index=False)
        return tmp_path / "seen.csv", frame[~is_unseen], frame[is_unseen]

    return make


def inputs(frame):
    return frame.drop(columns="y")


def chances(model, frame):
    scored = lrspark.score(model, inputs(frame), keep=[])
    return scored.filter(like="probability").to_numpy().squeeze()


def all_numeric(frame):
    return {"numeric": list(inputs(frame))}


@pytest.mark.parametrize("name", ["affairs", "visits", "votes"])
def test_unpenalised_logistic_regression_is_statsmodels(split, name):
    path, seen, unseen = split(name)
    model = lrspark.train_logistic(path, "y", l2=0, **all_numeric(seen))
    theirs = sm.Logit(seen["y"], sm.add_constant(inputs(seen))).fit(disp=False)
    expected = theirs.predict(sm.add_constant(inputs(unseen)))
    np.testing.assert_allclose(chances(model, unseen), expected, atol=1e-4)
    metrics = lrspark.evaluate(model, unseen)
    assert metrics["log_loss"] == pytest.approx(log_loss(unseen["y"], expected), rel=1e-4)
    assert metrics["auc"] == pytest.approx(roc_auc_score(unseen["y"], expected), abs=1e-3)


@pytest.mark.parametrize("name", ["breast_cancer", "parties"])
def test_a_given_penalty_is_scikit_learns(split, name):
    path, seen, unseen = split(name)
    model = lrspark.train_logistic(path, "y", l2=0.01, **all_numeric(seen))
    exact = LogisticRegression(C=1 / (0.01 * len(seen)), solver="newton-cg", tol=1e-10)
    expected = (
        make_pipeline(StandardScaler(), exact).fit(inputs(seen), seen["y"]).predict_proba(inputs(unseen))
    )
    found = chances(model, unseen)
    np.testing.assert_allclose(found, expected if found.ndim == 2 else expected[:, 1], atol=2e-3)


@pytest.mark.parametrize("name", ["affairs", "visits", "votes", "parties", "breast_cancer", "digits"])
def test_default_logistic_regression_is_as_good_as_tuned_scikit_learn(split, name):
    path, seen, unseen = split(name)
    search = LogisticRegressionCV(
        Cs=np.logspace(-3, 2, 11), l1_ratios=(0,), scoring="neg_log_loss", max_iter=1000,
        use_legacy_attributes=False,
    )  # fmt: skip
    tuned = make_pipeline(StandardScaler(), search).fit(inputs(seen), seen["y"])
    expected = log_loss(unseen["y"], tuned.predict_proba(inputs(unseen)))
    found = log_loss(unseen["y"], chances(lrspark.train_logistic(path, "y"), unseen))
    # On a few hundred rows, the folds that are drawn move the choice of penalty.
    assert found <= expected * (1.01 if len(seen) > 2000 else 1.04)


def test_least_squares_with_a_category_is_statsmodels(split):
    path, seen, unseen = split("investment")
    model = lrspark.train_linear(path, "y", l2=0, numeric=["year"])
    expected = smf.ols("y ~ value + capital + year + C(firm)", seen).fit().predict(unseen)
    np.testing.assert_allclose(lrspark.score(model, unseen)["prediction"], expected, atol=1e-6)


@pytest.mark.parametrize("name", ["diabetes", "investment"])
def test_default_linear_regression_is_as_good_as_a_tuned_ridge(split, name):
    path, seen, unseen = split(name)
    coded = pd.get_dummies(inputs(pd.concat([seen, unseen])))
    tuned = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 3, 13))).fit(
        coded.loc[seen.index], seen["y"]
    )
    expected = mean_squared_error(unseen["y"], tuned.predict(coded.loc[unseen.index]))
    found = mean_squared_error(
        unseen["y"], lrspark.score(lrspark.train_linear(path, "y"), unseen)["prediction"]
    )
    assert found**0.5 <= 1.04 * expected**0.5


@pytest.mark.parametrize("name", ["diabetes", "food"])
def test_simple_regression_is_the_best_of_statsmodels_lines(split, name):
    path, seen, unseen = split(name)
    lines = {column: sm.OLS(seen["y"], sm.add_constant(seen[column])).fit() for column in inputs(seen)}
    best = max(lines, key=lambda column: lines[column].rsquared)
    model = lrspark.train_simple(path, "y")
    assert list(model.coefficients) == [best]
    expected = lines[best].predict(sm.add_constant(unseen[best]))
    np.testing.assert_allclose(lrspark.score(model, unseen)["prediction"], expected, rtol=1e-9)

"""The estimators beside scikit-learn's own, and under its checks."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import lrspark
from lrspark.sklearn import Classifier, Regressor

RANDOM = np.random.default_rng(0)
ROWS = 600
X = RANDOM.normal(size=(ROWS, 3)) * (RANDOM.random((ROWS, 3)) < 0.2)
MARGINS = X @ [1, -0.5, 0.25]
NOISY = MARGINS + RANDOM.logistic(size=ROWS)
WEIGHTS = RANDOM.uniform(0.5, 2, ROWS)
RAW = pd.DataFrame(
    {
        "y": np.where(RANDOM.random(ROWS) < 0.1, np.nan, X[:, 0]),
        "plan": RANDOM.choice(np.array(["a", "b", None]), ROWS),
        "since": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(300, size=ROWS), "D"),
        "calls": pd.array(RANDOM.choice(np.array([0, 1, 5, None]), ROWS), "Int64"),
    }
)
AFTER_A_SEARCH = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "The penalty is chosen on held-out rows, and a weighted row is not held out as its copies would be.",
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "exceptions"),
    [
        (Classifier(), AFTER_A_SEARCH),
        (Regressor(), AFTER_A_SEARCH),
        (Classifier(l2=0.01), {}),
        (Regressor(l2=0.01), {}),
        (Regressor(family="poisson", l2=0.01), {}),
    ],
)
def test_scikit_learns_checks(estimator, exceptions):
    results = check_estimator(estimator, expected_failed_checks=exceptions)
    assert {result["check_name"] for result in results if result["status"] == "xfail"} == set(exceptions)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (Classifier(l2=0), LogisticRegression(C=np.inf, tol=1e-10), NOISY > 0),
        (Regressor(l2=0), LinearRegression(), NOISY),
        (Regressor(l2=0, family="poisson"), PoissonRegressor(alpha=0, tol=1e-10), RANDOM.poisson(2**MARGINS)),
    ],
)
def test_plain_fits_match_scikit_learns(ours, theirs, y, form):
    ours.fit(form(X), y, WEIGHTS)
    theirs.fit(X, y, WEIGHTS)
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True)
    for given in (X, sparse.coo_array(X)):
        np.testing.assert_allclose(ours.predict(given) * 1.0, theirs.predict(X) * 1.0, atol=1e-4)


@pytest.mark.parametrize(
    "labels",
    [["c10", "c2", "C3"], ["NA", "EU", "AS"], ["1", "1.0", " 1"], ["9", "10"], ["a", "B"], ["", "x"]],
)
def test_each_label_is_a_class_in_scikit_learns_order(labels):
    y = np.array(labels)[np.digitize(NOISY, [0, 1][: len(labels) - 1])]
    ours, theirs = Classifier(l2=0).fit(X, y), LogisticRegression(C=np.inf, tol=1e-10).fit(X, y)
    assert ours.classes_.tolist() == theirs.classes_.tolist()
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose((X @ ours.coef_.T + ours.intercept_).squeeze(), ours.decision_function(X))
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_a_missing_label_is_refused(kind):
    with pytest.raises(lrspark.DataError, match="missing value"):
        Classifier().fit(X, RAW["plan"].astype(kind))


def test_a_class_with_no_weight_has_no_chance():
    y = np.digitize(NOISY, [0, 1])
    chances = Classifier(l2=0).fit(X, y, y != 1).predict_proba(X)
    without = Classifier(l2=0).fit(X[y != 1], y[y != 1]).predict_proba(X)
    np.testing.assert_allclose(chances, np.insert(without, 1, 0, axis=1), atol=1e-6)


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table, lambda frame: pl.from_arrow(pa.table(frame))])
def test_raw_columns_give_the_model_that_training_gives(form):
    y = np.where(NOISY + (RAW["plan"] == "a") > 0, "yes", "no")
    fitted = Classifier(threshold=0.6).fit(form(RAW), y)
    expected = lrspark.score(lrspark.train_logistic(RAW.assign(y_=y), "y_", threshold=0.6), RAW)
    assert fitted.predict(form(RAW)).tolist() == expected["prediction"].tolist()
    assert fitted.predict(form(RAW[:1])).tolist() == expected["prediction"].tolist()[:1]
    copied = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_allclose(copied.predict_proba(form(RAW))[:, 1], expected["probability"])
    assert fitted.feature_names_in_.tolist() == list(RAW)
    assert fitted.model_.classes == ("no", "yes")
    with pytest.raises(AttributeError, match=r"model_\.coefficients"):
        _ = fitted.coef_


def test_an_array_of_objects_is_read_as_its_frame_is():
    frame = RAW[["y", "plan", "calls"]]
    expected = Regressor(l2=0.1).fit(frame, NOISY).predict(frame)
    for rows in (frame.to_numpy(), frame.to_numpy().tolist()):
        np.testing.assert_allclose(Regressor(l2=0.1).fit(rows, NOISY).predict(rows), expected)


@pytest.mark.parametrize(("kind", "y"), [(Classifier, NOISY > 0), (Regressor, NOISY)])
def test_a_formula_may_name_a_target_that_comes_as_an_array(kind, y):
    named, bare = (kind(formula=formula).fit(RAW, y).model_ for formula in ("risk ~ plan", "plan"))
    assert (named.target, named.coefficients) == ("risk", pytest.approx(bare.coefficients))


def test_half_a_character_is_refused_where_it_is():
    broken = np.array(["a", "\ud800"] * (ROWS // 2), object)
    with pytest.raises(lrspark.DataError, match="y holds"):
        Classifier().fit(X, broken)
    with pytest.raises(lrspark.DataError, match="Column 'x0' holds"):
        Regressor().fit(broken[:, None], NOISY)


def test_searches_and_pipelines():
    search = GridSearchCV(make_pipeline(StandardScaler(), Regressor()), {"regressor__l2": [100, 0.01]}, cv=3)
    assert search.fit(X, MARGINS).best_params_ == {"regressor__l2": 0.01}
    ours = cross_val_score(clone(Classifier(l2=0)), X, NOISY > 0, scoring="neg_log_loss")
    theirs = cross_val_score(LogisticRegression(C=np.inf, tol=1e-10), X, NOISY > 0, scoring="neg_log_loss")
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("library", ["sklearn", "mlflow"])
def test_a_missing_library_is_named_and_needed_by_nothing_else(library):
    code = f"import sys; sys.modules[{library!r}] = None; import lrspark; lrspark.score; lrspark.{library}"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert failed.stderr.splitlines()[-1].startswith(f"ImportError: lrspark.{library} needs")

"""The polished model against independent solvers, on the driver and through distributed passes."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import lrspark
from lrcore.columns.block import TableBlock
from synthetic import chances, classified, design, deviations, model_objective, objective


@pytest.fixture(params=[50_000, 600], ids=["on the driver", "in passes"])
def train(request):
    return lambda table, **settings: lrspark.train_logistic(table, "y", sample_rows=request.param, **settings)


def sklearn_fit(table, model, weights=None, **settings):
    terms = design(table, model)
    scaled = terms / deviations(terms, weights)
    total = len(table) if weights is None else weights.sum()
    peer = LogisticRegression(
        C=1 / (model.details["l2"] * total), solver="newton-cg", tol=1e-11, max_iter=1000, **settings
    )
    matrix = sparse.csr_array(scaled.to_numpy())
    peer.fit(matrix, table.y, sample_weight=weights)
    value = objective(scaled, table.y, peer.intercept_, peer.coef_.T, model.details["l2"], weights=weights)
    return peer.predict_proba(matrix), value


@pytest.mark.parametrize("extras", [(), ("weight",), ("offset",), ("weight", "offset")])
def test_no_penalty_matches_statsmodels(train, extras):
    random = np.random.default_rng(1)
    table = classified(levels=(4, 6))
    columns = {"weight": random.uniform(0.2, 3, len(table)), "offset": random.normal(size=len(table))}
    table = table.assign(**{name: columns[name] for name in extras})
    model = train(table, l2=0, **{name: name for name in extras})
    terms = sm.add_constant(design(table, model)).rename(columns={"const": "(intercept)"})
    family = sm.families.Binomial()
    peer = sm.GLM(table.y, terms, family, offset=table.get("offset"), freq_weights=table.get("weight")).fit(
        tol=1e-13
    )

    ours = pd.DataFrame(model.details["inference"]).T.astype(float)
    assert model.details["converged"]
    assert list(ours.index) == list(terms.columns)
    np.testing.assert_allclose([model.intercept, *model.coefficients.values()], peer.params, rtol=1e-6)
    np.testing.assert_allclose(ours.se, peer.bse, rtol=1e-5)
    np.testing.assert_allclose(ours.p, peer.pvalues, atol=1e-5)
    np.testing.assert_allclose(ours[["low", "high"]], peer.conf_int(), rtol=1e-4)
    np.testing.assert_allclose(ours.odds_ratio, np.exp(peer.params), rtol=1e-4)
    assert model.describe()["reference_levels"] == {"c0": "v0", "c1": "v0"}


def test_a_year_and_its_square_keep_their_standard_errors(train):
    random = np.random.default_rng(2)
    year = random.integers(1990, 2025, 5000).astype(float)
    table = pd.DataFrame({"x0": year, "x1": year**2})
    table["y"] = random.logistic(size=len(year)) < ((year - 2005) / 12) ** 2 - 1
    model = train(table, l2=0)
    centred = sm.add_constant(np.column_stack([year - 2005, (year - 2005) ** 2]))
    peer = sm.Logit(table.y, centred).fit(disp=0, tol=1e-13)
    assert model.coefficients["x1"] == pytest.approx(peer.params.iloc[2], rel=1e-6)
    assert model.details["inference"]["x1"]["se"] == pytest.approx(peer.bse.iloc[2], rel=1e-5)


def test_several_classes_with_no_penalty_match_statsmodels(train):
    table = classified(levels=(3,), classes=3)
    model = train(table, l2=0)
    peer = sm.MNLogit(table.y, sm.add_constant(design(table, model))).fit(disp=0, tol=1e-13)
    np.testing.assert_allclose(np.vstack([model.intercepts, model.slopes])[:, 1:], peer.params, rtol=1e-5)
    errors = [[test["se"] for test in model.details["inference"][name].values()] for name in ("1", "2")]
    np.testing.assert_allclose(np.transpose(errors), peer.bse, rtol=1e-5)


@pytest.mark.parametrize("l2", [1e-6, 1e-3, 1.0])
@pytest.mark.parametrize("levels", [(), (5, 12), (1500, 40)], ids=["numbers", "levels", "many levels"])
def test_ridge_matches_scikit_learn(train, l2, levels):
    table = classified(6000, levels=levels)
    weights = np.random.default_rng(3).uniform(0.5, 2, len(table))
    model = train(table.assign(w=weights), l2=l2, weight="w")
    theirs, value = sklearn_fit(table, model, weights)
    assert model.details["converged"]
    assert "inference" not in model.details
    assert model_objective(table, model, weights) <= value * (1 + 1e-7)
    assert np.abs(chances(table, model) - theirs[:, 1]).mean() < 1e-4


@pytest.mark.parametrize("strays", [0, 0.2])
def test_levels_that_occur_together_reach_the_optimum_in_few_passes(strays):
    table, random = classified(24_000, numbers=0, levels=(2000,)), np.random.default_rng(4)
    items = pd.factorize(table.c0)[0]
    for place, count in enumerate((1500, 1000, 600, 300, 100, 20), 1):
        codes = np.where(random.random(len(table)) < strays, random.permutation(items), items)
        table[f"c{place}"] = [f"v{code}" for code in random.integers(count, size=2000)[codes]]
    model = lrspark.train_logistic(table, "y", l2=3e-5, shape="lines", sample_rows=12_000)
    encoder = OneHotEncoder(feature_name_combiner="{}={}".format)
    terms = encoder.fit_transform(table.drop(columns="y"))
    peer = LogisticRegression(C=1 / (3e-5 * len(table)), solver="newton-cg", tol=1e-9).fit(terms, table.y)
    ours = pd.Series(model.coefficients)[encoder.get_feature_names_out()]
    np.testing.assert_allclose(ours, peer.coef_[0], atol=2e-3)
    assert model.details["passes"] <= 25


@pytest.mark.parametrize(("classes", "levels"), [(3, ()), (7, (5, 9)), (4, (400,)), (40, (30,))])
def test_several_classes_match_scikit_learn(train, classes, levels):
    table = classified(4000, levels=levels, classes=classes)
    model = train(table, l2=1e-4)
    theirs, value = sklearn_fit(table, model)
    assert model.details["converged"]
    assert model_objective(table, model) <= value * (1 + 1e-7)
    assert np.abs(lrspark.score(model, table).filter(like="probability_").to_numpy() - theirs).mean() < 1e-4


@pytest.mark.parametrize(("l1", "l2"), [(0.02, 0), (2e-3, 0), (2e-3, 1e-2), (1e-4, 1e-4), (5.0, 0)])
@pytest.mark.parametrize("levels", [(), (25, 9), (1500,)], ids=["numbers", "levels", "many levels"])
def test_lasso_and_elastic_net_match_glum(train, l1, l2, levels):
    table = classified(6000, numbers=12, levels=levels)
    model = train(table, l1=l1, l2=l2)
    terms = design(table, model)
    scaled = terms / deviations(terms)
    peer = GeneralizedLinearRegressor(
        family="binomial", alpha=l1 + l2, l1_ratio=l1 / (l1 + l2), gradient_tol=1e-9
    )
    peer.fit(sparse.csc_matrix(scaled.to_numpy()), table.y)
    assert model.details["converged"]
    assert model_objective(table, model) <= objective(
        scaled, table.y, peer.intercept_, peer.coef_, l2, l1
    ) * (1 + 1e-7)
    np.testing.assert_array_equal(model.slopes[:, 0] != 0, peer.coef_ != 0)


def test_lasso_with_several_classes_matches_scikit_learn(train):
    table = classified(2000, numbers=8, levels=(6,), classes=3)
    model = train(table, l1=3e-3, l2=1e-3)
    terms = design(table, model)
    scaled = (terms - terms.mean()) / deviations(terms)
    peer = LogisticRegression(
        C=1 / (4e-3 * len(table)), l1_ratio=0.75, solver="saga", tol=1e-9, max_iter=5000, random_state=0
    )
    peer.fit(scaled, table.y)
    assert model_objective(table, model) <= objective(
        scaled, table.y, peer.intercept_, peer.coef_.T, 1e-3, 3e-3
    ) * (1 + 1e-7)
    np.testing.assert_array_equal(model.slopes != 0, peer.coef_.T != 0)


def test_balanced_classes_equal_the_same_weights_given_by_row(train):
    table = classified().query("y == 0 or index % 5 == 0")
    weights = (len(table) / (2 * table.y.map(table.y.value_counts()))).to_numpy()
    model = train(table, l2=1e-3, class_weight="balanced")
    np.testing.assert_allclose(chances(table, model), sklearn_fit(table, model, weights)[0][:, 1], atol=1e-5)


def test_classes_are_balanced_among_the_rows_that_are_not_dropped(train):
    table = classified()
    table["gappy"] = np.where((table.y == 1) & (table.index % 3 > 0), np.nan, table.index % 7)
    options = {"l2": 1e-3, "class_weight": "balanced"}
    dropping, complete = train(table, missing="drop", **options), train(table.dropna(), **options)
    assert dropping.intercept == pytest.approx(complete.intercept, abs=1e-3)


def test_no_intercept_matches_scikit_learn(train):
    table = classified(levels=(4,))
    model = train(table, l2=1e-3, intercept=False)
    assert model.intercept == 0
    np.testing.assert_allclose(
        chances(table, model), sklearn_fit(table, model, fit_intercept=False)[0][:, 1], atol=1e-4
    )


@pytest.mark.parametrize(
    "trouble", ["rare positives", "heavy tails", "wild value", "large offset", "more columns than rows"]
)
def test_hard_data_reaches_the_optimum(train, trouble):
    table = classified(40_000, numbers=8)
    if trouble == "rare positives":
        table = table.query("y == 0 or index % 700 == 0")
    elif trouble == "heavy tails":
        table = table.assign(x0=np.exp(table.x0 * 300), x1=1 / (table.x1 - table.x1.mean()))
    elif trouble == "wild value":
        table.loc[table.index[table.y == 1][0], "x0"] = 1e4
        table.loc[table.index[table.y == 1][1], "x1"] = -1e5
    elif trouble == "large offset":
        table = table.assign(x3=table.x3 + 1.7e9)
    else:
        table = classified(700, numbers=1500)
    model = train(table, l2=1e-6 if len(table) > 1000 else 1e-2)
    centred = table.assign(**{name: table[name] - table[name].mean() for name in table.filter(like="x")})
    assert model.details["converged"]
    assert model_objective(table, model) <= sklearn_fit(centred, model)[1] * (1 + 1e-6)


def test_float32_blocks_reach_the_optimum():
    table = classified(120_000, numbers=10, levels=(8,))
    model = lrspark.train_logistic(table, "y", l2=1e-5)
    np.testing.assert_allclose(chances(table, model), sklearn_fit(table, model)[0][:, 1], atol=1e-4)
    assert model.details["passes"] <= 8


def test_with_no_usable_column_the_model_is_the_base_rate(train):
    model = train(pd.DataFrame({"x0": 1.0, "y": [0, 0, 0, 1] * 500}), l2=0)
    assert model.intercept == pytest.approx(np.log(1 / 3))
    assert model.details["inference"]["(intercept)"]["se"] == pytest.approx((2000 * 0.25 * 0.75) ** -0.5)
    assert "No column is usable" in model.details["notices"][-1]


def test_lasso_reaches_its_optimum_where_words_separate_many_classes():
    random, l1 = np.random.default_rng(5), 2e-4
    labels = np.arange(2000) % 100
    own = labels[:, None] * 5 + random.zipf(1.7, (2000, 2)) % 40
    words = np.hstack([own, 600 + random.zipf(1.3, (2000, 6)) % 600])
    table = pd.DataFrame({"text": [" ".join(f"w{word}" for word in row) for row in words], "y": labels})
    model = lrspark.train_logistic(table, "y", text="text", l1=l1)
    [text] = model.encoding.terms
    terms = text.matrix(TableBlock(pa.table(table)))
    errors = softmax(terms @ model.slopes + model.intercepts, axis=1) - np.eye(100)[labels]
    pull, is_used = terms.T @ errors / (len(table) * l1), model.slopes != 0
    assert model.details["converged"] and model.details["passes"] < 100
    assert np.abs(pull[~is_used]).max() < 1.01
    np.testing.assert_allclose(pull[is_used], -np.sign(model.slopes[is_used]), atol=0.01)

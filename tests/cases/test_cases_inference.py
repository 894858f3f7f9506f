"""Sandwich errors, AIC and the intervals of scores, against statsmodels."""

import json
import pickle
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.special import expit, logit

import lrspark
from lrcore.fit import sandwich
from lrcore.fit.cluster_sums import LAST_KEY, ClusterSums
from lrcore.model.document import from_json, to_json

pytestmark = pytest.mark.filterwarnings("ignore:cov_type not fully supported")

ROWS, CUTS = 6000, (1, 2500)
FEATURES = ["a", "b", "g"]
FAMILIES = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
}


@pytest.fixture(scope="module")
def panel():
    """Some 2,000 firms, each strewn over the rows, and with a shock of its own."""
    random = np.random.default_rng(4)
    firm, (a, b) = random.integers(2200, size=ROWS), random.normal(size=(2, ROWS))
    g = random.choice(["p", "q", "r"], ROWS, p=[0.5, 0.3, 0.2])
    margin = 0.4 * a - 0.3 * b + 0.5 * (g == "q") + random.normal(0, 0.6, 2200)[firm]
    counts = random.poisson(np.exp(margin))
    columns = {"a": a + 50, "b": np.where(random.random(ROWS) < 0.1, np.nan, b), "g": g, "firm": firm}
    return pd.DataFrame(columns).assign(
        w=random.integers(1, 4, ROWS).astype(float),
        linear=margin + random.normal(size=ROWS) * (1 + np.abs(a)),
        logistic=(margin + random.logistic(size=ROWS) > 0).astype(int),
        classes=(np.outer([0, 1, -1], margin) + random.gumbel(size=(3, ROWS))).argmax(axis=0),
        poisson=counts,
        gamma=random.gamma(2, np.exp(margin)),
        tweedie=random.gamma(counts, 1.0),
    )


def design(rows, fill):
    levels = {f"g={level}": rows.g == level for level in "qr"}
    columns = {"(intercept)": 1, "a": rows.a, "b": rows.b.fillna(fill), "b=(missing)": rows.b.isna()}
    return pd.DataFrame(columns | levels).astype(float)


def peer_of(panel, target, errors):
    known = panel.dropna()
    x, y = design(panel, np.average(known.b, weights=known.w)), panel[target]
    options = {
        "classical": {},
        "robust": {"cov_type": "HC1" if target == "linear" else "HC0"},
        "clustered": {"cov_type": "cluster", "cov_kwds": {"groups": panel.firm}},
    }[errors]
    if target == "linear":
        return sm.WLS(y, x, panel.w).fit(**options), x
    if target == "logistic":
        return sm.GLM(y, x, sm.families.Binomial(), freq_weights=panel.w).fit(tol=1e-13, **options), x
    return sm.GLM(y, x, FAMILIES[target], var_weights=panel.w).fit(tol=1e-13, **options), x


def trained(data, target, errors, **settings):
    settings |= {"classical": {"l2": 0}, "robust": {"robust": True}, "clustered": {"cluster": "firm"}}[errors]
    if target in FAMILIES:
        return lrspark.train_glm(data, target, family=target, **settings)
    return (lrspark.train_linear if target == "linear" else lrspark.train_logistic)(data, target, **settings)


def assert_same_tests(model, peer):
    ours = pd.DataFrame(model.details["inference"]).T.astype(float).loc[peer.params.index]
    assert ours.se.to_numpy() == approx(peer.bse.to_numpy(), rel=1e-5)
    assert ours.p.to_numpy() == approx(peer.pvalues.to_numpy(), abs=1e-5)
    assert ours[["low", "high"]].to_numpy() == approx(peer.conf_int().to_numpy(), rel=1e-5, abs=1e-6)


def assert_same_intervals(scored, target, peer, x, weights):
    if target == "linear":
        ends = peer.get_prediction(x, weights=weights.to_numpy()).conf_int(obs=True, alpha=0.1)
    else:
        ends = peer.get_prediction(x).conf_int(alpha=0.1)
    name = "probability" if target == "logistic" else "prediction"
    assert np.column_stack([scored[f"{name}_low"], scored[f"{name}_high"]]) == approx(
        ends, rel=1e-5, abs=1e-7
    )


@pytest.mark.parametrize("errors", ["classical", "robust", "clustered"])
@pytest.mark.parametrize("target", ["linear", "logistic", *FAMILIES])
def test_errors_and_intervals_are_statsmodels(panel, target, errors):
    model = from_json(to_json(trained(panel, target, errors, features=FEATURES, weight="w")))
    (peer, x), described = peer_of(panel, target, errors), model.describe()
    assert_same_tests(model, peer)
    assert described["standard_errors"] == errors and "covariance" not in described
    assert described.get("clusters") == (panel.firm.nunique() if errors == "clustered" else None)
    assert ("odds_ratio" in described["inference"]["a"]) == (target == "logistic")
    assert described["aic"] == approx(peer.aic, rel=1e-7)
    assert described["deviance"] == approx(peer.ssr if target == "linear" else peer.deviance, rel=1e-9)
    if target == "linear":
        assert described["analysis"]["f"] == approx(peer.fvalue)
    elif target != "logistic":
        assert described["dispersion"] == approx(peer.pearson_chi2 / peer.df_resid)
    is_warned = any("--robust" in notice for notice in described["notices"])
    assert is_warned == ((target, errors) == ("poisson", "classical"))
    assert_same_intervals(lrspark.score(model, panel, interval=0.9), target, peer, x, panel.w)


@pytest.mark.parametrize("target", ["linear", "gamma"])
def test_clusters_may_span_partitions(engine, panel, target):
    table = pa.Table.from_pandas(panel[[*FEATURES, "firm", "w", target]])
    files = engine.files(table, CUTS)
    model = trained(files, target, "clustered", weight="w", spark=engine.spark, sample_rows=2000)
    peer, x = peer_of(panel, target, "clustered")
    assert list(model.encoding.columns) == FEATURES
    assert_same_tests(model, peer)
    data = engine.frame(table) if target == "linear" else engine.files(table)
    assert_same_intervals(engine.score(model, data, interval=0.9), target, peer, x, panel.w)


@pytest.mark.parametrize("target", ["linear", "logistic"])
def test_clusters_that_outgrow_their_memory_take_more_passes(panel, target, monkeypatch, tmp_path):
    monkeypatch.setattr(sandwich, "MOST_SUMS_BYTES", 20_000)
    for number, start in enumerate(range(0, ROWS, 2000)):
        panel[start : start + 2000].to_csv(tmp_path / f"{number}.csv", index=False)
    model = trained(tmp_path, target, "clustered", features=FEATURES, weight="w", sample_rows=2000)
    assert model.fit.clusters == panel.firm.nunique()
    assert_same_tests(model, peer_of(panel, target, "clustered")[0])


def test_the_lowest_clusters_are_summed_whole_in_any_order():
    random = np.random.default_rng(0)
    keys = [np.sort(random.choice(40, size, replace=False)).astype(np.uint64) for size in (1, 9, 3, 10, 10)]
    parts = [ClusterSums(10, LAST_KEY, [(own, np.ones((len(own), 1)))]) for own in keys]
    expected, counts = np.unique(np.concatenate(keys), return_counts=True)
    for order in (parts, parts[::-1]):
        total = reduce(add, order).joined()
        [(found, sums)] = total.parts
        assert (found.tolist(), sums[:, 0].tolist()) == (expected[:10].tolist(), counts[:10].tolist())
        assert total.last == expected[9]


@pytest.mark.parametrize("errors", ["robust", "clustered"])
def test_three_classes(panel, errors):
    model, x = trained(panel, "classes", errors, features=FEATURES), design(panel, panel.b.mean())
    groups = {"cov_type": "cluster", "cov_kwds": {"groups": panel.firm}}
    peer = sm.MNLogit(panel.classes, x).fit(disp=0, **({"cov_type": "HC0"} if errors == "robust" else groups))
    ours = [[model.test_of(term, output)["se"] for output in (1, 2)] for term in x]
    assert np.array(ours) == approx(peer.bse.to_numpy(), rel=1e-5)
    assert model.fit.aic == approx(peer.aic)
    scored, point = lrspark.score(model, panel[:1], interval=0.95), peer.params.to_numpy().ravel("F")

    def log_odds(point):
        return logit(peer.model.predict(point.reshape(2, -1).T, x[:1].to_numpy())[0])

    slopes = np.array([log_odds(point + step) - log_odds(point - step) for step in np.eye(12) * 1e-6]) / 2e-6
    reach = 1.959964 * np.sqrt(np.diag(slopes.T @ peer.cov_params().to_numpy() @ slopes))
    for side, sign in ("low", -1), ("high", 1):
        ends = [scored[f"probability_{side}_{label}"][0] for label in range(3)]
        assert ends == approx(expit(log_odds(point) + sign * reach), rel=1e-4)


@pytest.mark.parametrize("errors", ["classical", "clustered"])
@pytest.mark.parametrize("held", [{"holdout": 0.2}, {"validation": True}, {"intercept": False}])
def test_least_squares_with_other_flags(panel, errors, held):
    rows = panel[["a", "linear", "firm"]].assign(a=panel.a - 50)
    held = {"validation": rows[:500].drop(columns="firm")} if "validation" in held else held
    model = trained(rows, "linear", errors, features="a", **held)
    x = rows[["a"]] if "intercept" in held else rows[["a"]].assign(**{"(intercept)": 1.0})
    options = {} if errors == "classical" else {"cov_type": "cluster", "cov_kwds": {"groups": rows.firm}}
    peer = sm.OLS(rows.linear, x).fit(**options)
    assert_same_tests(model, peer)
    assert model.fit.aic == approx(peer.aic)
    assert_same_intervals(lrspark.score(model, rows, interval=0.9), "linear", peer, x, rows.a * 0 + 1)


@pytest.mark.parametrize("target", ["linear", "logistic"])
def test_a_column_far_from_zero_keeps_its_intervals(panel, target):
    near = panel[[target]].assign(t=np.round(panel.a * 1000 - 50_000))
    ends = []
    for rows in near, near.assign(t=near.t + 1.8e12):
        model = from_json(to_json(trained(rows, target, "robust")))
        ends.append(np.diff(lrspark.score(model, rows, interval=0.95).iloc[:, -2:]))
    assert ends[1] == approx(ends[0], rel=1e-6)


def test_one_row_may_lack_a_collinear_column(panel):
    model = lrspark.train_linear(panel.assign(twice=2 * panel.a), "linear", features=["a", "twice"], l2=0)
    peer = sm.OLS(panel.linear, sm.add_constant(panel.a)).fit()
    for each in model, pickle.loads(pickle.dumps(model)), lrspark.train_simple(panel, "linear", features="a"):
        scored = lrspark.score(each, {"a": 53.0}, interval=0.95, prefix="p_")
        ends = [scored["p_prediction_low"], scored["p_prediction_high"]]
        assert ends == approx(peer.get_prediction([1, 53]).conf_int(obs=True)[0])
    assert lrspark.score(each, {"a": None}, interval=0.95)["prediction_low"] is None


def test_the_command(panel, tmp_path, capsys):
    from lrspark.cli.main import main

    data, model, output = (str(tmp_path / name) for name in ("rows.csv", "model.json", "scored.csv"))
    panel[["a", "logistic"]].assign(firm=(panel.firm % 8).replace(0, np.nan)).to_csv(data, index=False)
    assert main(["train", "logistic", data, "--target=logistic", "--model", model, "--cluster=firm"]) == 0
    shown = capsys.readouterr()
    assert "only 8 clusters" in shown.err and "count as one cluster" in shown.err
    assert main(["score", model, data, "--output", output, "--interval", "0.95"]) == 0
    scored = pd.read_csv(output)
    assert (
        (scored.probability_low < scored.probability) & (scored.probability < scored.probability_high)
    ).all()


@pytest.mark.parametrize(
    "other", [{"l2": 0.1}, {"l1": [0, 1]}, {"shape": "curves"}, {"class_weight": "balanced"}], ids=str
)
def test_a_sandwich_needs_the_plain_fit(panel, other):
    with pytest.raises(lrspark.UsageError, match="cannot go with"):
        lrspark.train_logistic(panel, "logistic", robust=True, **other)


def test_what_cannot_be_given_is_refused(panel):
    with pytest.raises(lrspark.DataError, match="two clusters"):
        trained(panel.assign(firm=1), "linear", "clustered", features="a")
    with pytest.raises(lrspark.UsageError, match=r"--l2 0.*penalised"):
        lrspark.score(lrspark.train_linear(panel, "linear", features="a", l2=1), panel, interval=0.95)
    model = trained(panel, "linear", "classical", features="a")
    with pytest.raises(lrspark.UsageError, match="between 0 and 1"):
        lrspark.score(model, panel, interval=95)
    for damage in {"lower_triangle": [1.0]}, {"centre": [None]}, {"noise": -1}:
        document = json.loads(to_json(model))
        with pytest.raises(lrspark.DataError, match="damaged"):
            from_json(json.dumps(document | {"covariance": document["covariance"] | damage}))


@pytest.mark.parametrize("target", ["linear", "poisson"])
def test_a_formula_and_an_offset(panel, target):
    rows = panel.assign(b=panel.b.fillna(0), shift=np.log(panel.w))
    model = trained(rows, target, "clustered", formula="b * g + log(a) + a:b", offset="shift")
    x = design(rows, 0).drop(columns=["a", "b=(missing)"])
    x = x.assign(**{f"b:g={level}": x.b * x[f"g={level}"] for level in "qr"})
    x = x.assign(**{"log(a)": np.log(rows.a), "a:b": rows.a * rows.b})
    options = {"cov_type": "cluster", "cov_kwds": {"groups": rows.firm}}
    if target == "linear":
        peer = sm.OLS(rows.linear - rows["shift"], x).fit(**options)
        ends = peer.get_prediction(x).conf_int(obs=True) + rows[["shift"]].to_numpy()
    else:
        peer = sm.GLM(rows.poisson, x, FAMILIES[target], offset=rows["shift"]).fit(**options)
        ends = peer.get_prediction(x, offset=rows["shift"].to_numpy()).conf_int()
    errors = [test["se"] for test in model.details["inference"].values()]
    assert sorted(errors) == approx(sorted(peer.bse), rel=1e-5)
    scored = lrspark.score(from_json(to_json(model)), rows, interval=0.95)
    assert scored[["prediction_low", "prediction_high"]].to_numpy() == approx(ends, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("target", ["linear", "poisson"])
def test_clusters_that_are_fitted_exactly_prove_nothing(panel, target):
    model = trained(panel.assign(firm=panel.g), target, "clustered", features="g")
    assert not model.fit.inference and "no spread" in model.fit.no_inference

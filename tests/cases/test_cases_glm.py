"""Poisson, Gamma and Tweedie, against statsmodels and scikit-learn."""

import json

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

import lrspark
from lrcore.families import Tweedie
from lrspark.cli.main import main

FAMILIES = {
    "poisson": ({"family": "poisson"}, 1),
    "gamma": ({"family": "gamma"}, 2),
    "tweedie": ({"family": "tweedie", "power": 1.3}, 1.3),
    "inverse_gaussian": ({"family": "tweedie", "power": 3}, 3),
}


def policies(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    x, area = random.normal(size=rows), random.choice(["a", "b"], rows, p=[0.7, 0.3])
    years, shift = random.uniform(0.1, 2, rows), random.normal(0, 0.2, rows)
    means = years * np.exp(0.4 * x + 0.5 * (area == "b") + shift)
    counts = random.poisson(means)
    return {
        "x": np.where(np.arange(rows) % 15, x, np.nan),
        "area": area,
        "years": years,
        "shift": shift,
        "w": random.uniform(0.5, 3, rows),
        "poisson": counts,
        "gamma": random.gamma(3, 100 * means),
        "tweedie": random.gamma(counts, 500),
        "inverse_gaussian": random.wald(means, 20),
    }


POLICIES = policies()
COUNTS = {"family": "poisson", "features": ["x", "area"], "exposure": "years"}


def terms(columns):
    x = columns["x"]
    return np.column_stack([np.where(np.isnan(x), np.nanmean(x), x), np.isnan(x), columns["area"] == "b"])


def predictions(model, columns):
    return lrspark.score(model, pa.table(columns))["prediction"].to_numpy()


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
@pytest.mark.parametrize("target", FAMILIES)
def test_an_unpenalised_fit_is_that_of_statsmodels(engine, target):
    (family, power), files = FAMILIES[target], engine.files(POLICIES, [700])
    roles = {"features": ["x", "area"], "exposure": "years", "offset": "shift", "weight": "w"}
    model = lrspark.train_glm(files, target, l2=0, sample_rows=500, spark=engine.spark, **family, **roles)
    x, w = POLICIES["x"], POLICIES["w"]
    design = sm.add_constant(terms(POLICIES))
    theirs = sm.GLM(
        POLICIES[target],
        design,
        sm.families.Tweedie(var_power=power),
        POLICIES["shift"],
        POLICIES["years"],
        w,
    ).fit(tol=1e-13)
    assert [model.coefficients[name] for name in ("x", "area=b")] == approx(theirs.params[[1, 3]], rel=1e-5)
    assert predictions(model, POLICIES) == approx(theirs.fittedvalues, rel=1e-5)
    metrics = engine.evaluate(model, files)
    assert metrics["total_deviance"] == approx(theirs.deviance)
    assert metrics["deviance"] == approx(theirs.deviance / w.sum())
    assert metrics["deviance_explained"] == approx(1 - theirs.deviance / theirs.null_deviance)
    assert metrics["missing"] == {"x": np.isnan(x).sum()}


@pytest.mark.parametrize("target", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("rows", [1500, 70_000])
def test_a_ridge_is_that_of_scikit_learn(target, rows):
    """The larger table is cached in float32."""
    (family, power), random = FAMILIES[target], np.random.default_rng(1)
    columns = policies(rows)
    x = np.column_stack([terms(columns)[:, 0], random.normal(size=(rows, 4))])
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    table = pa.table({f"x{place}": own for place, own in enumerate(x.T)} | {"y": columns[target]})
    model = lrspark.train_glm(table, "y", l2=0.1, **family)
    theirs = TweedieRegressor(power=power, link="log", alpha=0.1, solver="newton-cholesky", tol=1e-10)
    theirs.fit(x, columns[target])
    assert [model.intercept, *model.coefficients.values()] == approx(
        [theirs.intercept_, *theirs.coef_], abs=1e-4
    )
    expected = mean_tweedie_deviance(columns[target], theirs.predict(x), power=power)
    assert lrspark.evaluate(model, table)["deviance"] == approx(expected, rel=1e-5)


@pytest.mark.parametrize(("power", "dispersion"), [(1.5, 30), (1.2, 100), (1.8, 0.5), (2, 0.4)])
def test_the_log_likelihood_is_that_of_statsmodels(power, dispersion):
    targets, means = POLICIES["gamma" if power == 2 else "tweedie"], 500 * POLICIES["years"]
    theirs = (
        sm.families.Gamma(sm.families.links.Log()) if power == 2 else sm.families.Tweedie(var_power=power)
    )
    expected = theirs.loglike_obs(targets, means, scale=dispersion)
    assert Tweedie(power=power).log_likelihoods(means, targets, np.full(len(means), dispersion)) == approx(
        expected, rel=1e-6
    )


def test_every_scorer_applies_the_exposure(engine, tmp_path):
    trained = lrspark.train_glm(
        pa.table(POLICIES), "tweedie", shape="lines", **COUNTS | FAMILIES["tweedie"][0]
    )
    lrspark.save(trained, tmp_path / "model.json")
    model = lrspark.load(tmp_path / "model.json")
    assert model.describe() == trained.describe() and model.family.power == 1.3
    rows = {"x": [0.5] * 5, "area": ["b"] * 5, "years": [1, 2.5, 0, -1, None]}
    scored = engine.score(model, rows, reasons=2)
    expected = scored["prediction"][0].as_py() * np.array([1, 2.5, 0, 0, 1])
    assert scored["prediction"].to_numpy() == approx(expected, rel=1e-12, abs=0)
    parts = ["reason_baseline", *(f"reason_{rank}_amount" for rank in (1, 2))]
    assert sum(scored[name].to_numpy() for name in parts) == approx(expected, abs=1e-9)
    assert engine.score(model, engine.frame(rows))["prediction"].to_numpy() == approx(
        expected, rel=1e-12, abs=0
    )
    if engine.spark:
        engine.frame(rows).createOrReplaceTempView("policies")
        found = engine.spark.sql(lrspark.export(model, dialect="spark", table="policies")).toPandas()
    else:
        with duckdb.connect() as database:
            database.register("policies", pa.table(rows))
            found = database.sql(lrspark.export(model, dialect="duckdb", table="policies")).df()
    assert found["prediction"].to_numpy() == approx(expected, rel=1e-12, abs=0)
    with pytest.raises(lrspark.DataError, match="years"):
        lrspark.score(model, {"x": 0, "area": "a"})


@pytest.mark.parametrize(
    ("family", "y", "years", "message"),
    [
        ("poisson", -1, 1, "0 or more. For one that may be negative"),
        ("gamma", 0, 1, "above 0. For amounts that may be 0"),
        ("poisson", 1, 0, "needs some exposure"),
        ("poisson", 1, -1, "every exposure must be"),
        ("poisson", 1, None, "missing value"),
    ],
)
def test_an_impossible_row_is_refused(family, y, years, message):
    good = pa.table({"x": np.arange(20.0), "y": 1 + np.arange(20) % 3, "years": np.ones(20)})
    bad = pa.concat_tables([good, pa.table({"x": [1.0], "y": [y], "years": [years]}, good.schema)])
    with pytest.raises(lrspark.DataError, match=message):
        lrspark.train_glm(bad, "y", family=family, exposure="years")
    with pytest.raises(lrspark.DataError, match=message):
        lrspark.evaluate(lrspark.train_glm(good, "y", family=family, exposure="years"), bad)


def test_an_exposure_given_as_an_offset_is_refused():
    with pytest.raises(lrspark.DataError, match="Give a plain amount as --exposure"):
        lrspark.train_glm(
            pa.table(POLICIES | {"shift": 365 * POLICIES["years"]}),
            "poisson",
            family="poisson",
            offset="shift",
        )


def test_rows_with_no_exposure_say_nothing():
    is_idle = (POLICIES["poisson"] == 0) & (np.arange(1500) % 2 == 0)
    table = pa.table(POLICIES | {"years": np.where(is_idle, 0, POLICIES["years"])})
    model, without = (
        lrspark.train_glm(own, "poisson", l2=0, **COUNTS) for own in (table, table.filter(~is_idle))
    )
    assert model.coefficients == approx(without.coefficients)
    assert f"exposure and target are both 0: {is_idle.sum()}" in " ".join(model.fit.notices)
    with pytest.raises(lrspark.DataError, match="0 in every row"):
        lrspark.train_glm(table.filter(POLICIES["poisson"] == 0), "poisson", **COUNTS)


@pytest.mark.parametrize(
    ("train", "keywords", "message"),
    [
        ("train_glm", {}, "Give --family"),
        ("train_glm", {"family": "gamma", "power": 1.5}, "is for --family tweedie"),
        ("train_glm", {"family": "tweedie", "power": 0.5}, "from 1 to 4"),
        ("train_glm", {"family": "poisson", "by": "area"}, "does not apply"),
        ("train_linear", {"exposure": "years"}, "does not apply"),
    ],
)
def test_wrong_settings_are_refused(train, keywords, message):
    with pytest.raises(lrspark.UsageError, match=message):
        getattr(lrspark, train)(pa.table(POLICIES), "poisson", **keywords)


@pytest.mark.parametrize("scale", [1e-8, 1e12])
@pytest.mark.parametrize("target", ["poisson", "tweedie"])
def test_the_default_model_does_not_depend_on_the_targets_unit(target, scale):
    models = (
        lrspark.train_glm(
            pa.table(POLICIES | {"y": POLICIES[target] * own}), "y", **COUNTS | {"family": target}
        )
        for own in (1, scale)
    )
    plain, scaled = (predictions(model, POLICIES) for model in models)
    assert scaled / scale == approx(plain, rel=0.01)


def overdispersed(seed, rows, bend):
    random = np.random.default_rng(seed)
    x = random.normal(size=(4, rows))
    means = np.exp(1 + x[0] - 0.5 * x[1] + bend * np.cos(2 * x[2]))
    return dict(zip("abcd", x, strict=True)) | {"y": random.poisson(random.gamma(1, means))}, means


@pytest.mark.parametrize(("bend", "seed"), [(0, 0), (0, 1), (0, 2), (1, 0)])
def test_shapes_follow_bends_and_not_overdispersion(bend, seed):
    model = lrspark.train_glm(pa.table(overdispersed(seed, 3000, bend)[0]), "y", family="poisson")
    fresh, means = overdispersed(99, 20_000, bend)
    assert (model.fit.shape != "lines") == bool(bend)
    assert lrspark.evaluate(model, pa.table(fresh))["deviance"] < 1.1 * mean_tweedie_deviance(
        fresh["y"], means, power=1
    )


def test_a_wild_value_is_not_magnified():
    model = lrspark.train_glm(pa.table(POLICIES), "poisson", **COUNTS)
    assert 1 < lrspark.score(model, {"x": 9999, "area": "a", "years": 1})["prediction"] < 20


def test_a_level_whose_counts_are_all_zero():
    is_safe = (POLICIES["poisson"] == 0) & (np.arange(1500) % 20 == 0)
    columns = POLICIES | {"area": np.where(is_safe, "safe", POLICIES["area"])}
    default, plain = (lrspark.train_glm(pa.table(columns), "poisson", l2=l2, **COUNTS) for l2 in (None, 0))
    assert 1e-4 < predictions(default, columns)[is_safe].mean() < POLICIES["poisson"].mean() / 4
    assert predictions(plain, columns)[is_safe].max() < 1e-4
    [notice] = [notice for notice in plain.fit.notices if "area=safe" in notice]
    assert "no maximum" in notice and "classes" not in notice


def test_the_command_reads_a_config_and_refuses_a_damaged_model(tmp_path, capsys):
    data, model, config = (str(tmp_path / name) for name in ("data.csv", "model.json", "glm.toml"))
    pa.table(POLICIES).to_pandas().to_csv(data, index=False)
    (tmp_path / "glm.toml").write_text(
        'family = "tweedie"\npower = 1.4\nexposure = "years"\nfeatures = ["x"]'
    )
    assert main(["train", "glm", data, "--target", "tweedie", "--model", model, "--config", config]) == 0
    text = capsys.readouterr().out
    assert all(words in text for words in ("Tweedie regression", "power 1.4", "exposure 'years'", "deviance"))
    document = json.loads((tmp_path / "model.json").read_text())
    for damage in (
        {"family_parameters": {"power": 0.5}},
        {"family_parameters": {}},
        {"exposure": 3},
        {"kind": "linear"},
    ):
        (tmp_path / "model.json").write_text(json.dumps(document | damage))
        with pytest.raises(lrspark.DataError, match="damaged"):
            lrspark.load(model)


def test_an_exposure_is_in_the_baseline_and_never_a_reason():
    random = np.random.default_rng(0)
    x, years = random.normal(size=500), random.uniform(1, 400, 500)
    rows = pa.table({"x": x, "years": years, "claims": random.poisson(years * np.exp(x / 4 - 2))})
    model = lrspark.train_glm(rows, "claims", family="poisson", exposure="years", l2=0)
    scored = lrspark.score(model, rows, reasons=2).to_pandas()
    assert set(scored.reason_1) == {"x"} and "reason_2" not in scored
    assert np.allclose(scored.reason_baseline + scored.reason_1_amount, scored.prediction)
    assert np.allclose(scored.reason_baseline / years, np.exp(-2), rtol=0.05)

"""--formula and --reference, against statsmodels' formulas."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import lrspark
from lrcore.errors import DataError, UsageError
from lrcore.model.document import from_json, to_json

REFERENCES = {"g": "p", "h": "u", "k": 1}
RICH = "a * g + log(b) + sqrt(c) + I(a^2) + a:c + g:h + h + C(k)"


def table(rows=600, gaps=False):
    random = np.random.default_rng(5)
    a, b, c = random.normal(size=rows), random.lognormal(size=rows), random.uniform(0, 4, rows)
    g = random.choice(["p", "q", "r"], rows, p=[0.25, 0.45, 0.3])
    h, k = random.choice(["u", "v"], rows), random.integers(1, 4, rows)
    margin = 0.3 * a * (1 + (g == "q")) + 0.4 * np.log(b) + 0.5 * np.sin(2 * c) - 0.3 * (h == "v")
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "g": g, "h": h, "k": k, "w": random.integers(1, 4, rows)})
    frame["y"] = margin + random.normal(size=rows) / 4
    frame["won"] = (random.random(rows) < 1 / (1 + np.exp(-margin))).astype(int)
    frame["n"] = random.poisson(np.exp(margin))
    if gaps:
        frame.loc[::11, "a"] = frame.loc[::13, "b"] = np.nan
    return frame


def for_peer(formula):
    return re.sub(r"(log|sqrt)\(", r"np.\1(", formula).replace("^2)", "**2)")


def parts(name):
    """The same for both spellings of a term, in any order of its factors."""
    name = re.sub(r"\[(?:T\.)?(\w+)\]", r"=\1", name).replace("np.", "").replace(" ** ", "^")
    return frozenset(name.replace("C(k)", "k").replace("Intercept", "(intercept)").split(":"))


def assert_agree(model, peer, tolerance=1e-6):
    ours = model.coefficients | ({"(intercept)": model.intercept} if "Intercept" in peer.params else {})
    theirs = {parts(name): name for name in peer.params.index}
    assert set(map(parts, ours)) == set(theirs)
    for name, value in ours.items():
        assert value == pytest.approx(peer.params[theirs[parts(name)]], rel=tolerance, abs=1e-8), name
        assert model.test_of(name)["se"] == pytest.approx(peer.bse[theirs[parts(name)]], rel=10 * tolerance)


def references_in(formula):
    return {name: level for name, level in REFERENCES.items() if re.search(rf"\b{name}\b", formula)}


@pytest.mark.parametrize(("kind", "target"), [("linear", "y"), ("logistic", "won"), ("glm", "n")])
def test_weighted_fits_with_missing_values_match_statsmodels(engine, kind, target):
    frame = table(gaps=True)
    settings = {"family": "poisson"} if kind == "glm" else {}
    model = getattr(lrspark, f"train_{kind}")(
        engine.files(frame, cuts=[250]), target, spark=engine.spark, formula=RICH, reference=REFERENCES,
        l2=0, weight="w", missing="drop", sample_rows=200, **settings,
    )  # fmt: skip
    known, formula = frame.dropna(), f"{target} ~ {for_peer(RICH)}"
    if kind == "linear":
        peer = smf.wls(formula, known, weights=known.w).fit()
    else:
        family = sm.families.Poisson() if kind == "glm" else sm.families.Binomial()
        peer = smf.glm(formula, known, family=family, freq_weights=known.w).fit(tol=1e-12)
    assert_agree(model, peer)
    assert {"log(b)", "I(a^2)", "a:c", "a:g=q", "g=q:h=v", "k=3"} <= set(model.coefficients)
    scored = engine.score(model, engine.frame(known))
    column = "probability" if kind == "logistic" else "prediction"
    np.testing.assert_allclose(scored[column], peer.predict(known), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    "formula",
    ["a:g", "g:h", "g + g:h", "g + h - 1", "0 + a * g", "g:h + 0", "a * g * h", "a:g:h", "a:b:g + b", "g / a",
     "(a + b + g)**2 - a:b", "log(b) * c", "C(k) + k:a", "1"],
)  # fmt: skip
def test_levels_are_coded_as_statsmodels_codes_them(formula):
    frame = table()
    model = lrspark.train_linear(frame, "y", formula=formula, reference=references_in(formula), l2=0)
    assert_agree(model, smf.ols(f"y ~ {for_peer(formula)}", frame).fit())


def test_a_dot_and_unusual_names():
    frame = table()[["y", "a", "b", "c", "k"]].rename(
        columns={"a": "a + 1", "b": "Sepal.Length", "c": "class"}
    )
    formula = (
        "y ~ . - `a + 1` - K + log(Sepal.Length) + I(class ** -0.5) + I(`a + 1`^3) + C(k) + sqrt(k):class"
    )
    assert set(lrspark.train_linear(frame, "y", formula=formula, l2=1).coefficients) == {
        "Sepal.Length", "class", "log(Sepal.Length)", "I(class^-0.5)", "I(a + 1^3)", "sqrt(k):class",
        "C(k)=1", "C(k)=2", "C(k)=3",
    }  # fmt: skip


def test_a_missing_factor_takes_its_own_mean():
    frame = table(gaps=True).assign(c=lambda rows: rows.c + 50)
    model = lrspark.train_linear(frame, "y", formula="a * c + a:g + g", reference={"g": "p"}, l2=0)
    filled = frame.assign(a=frame.a.fillna(frame.a.mean()), gap=frame.a.isna() * 1.0)
    peer = smf.ols("y ~ a * c + a:g + g + gap", filled).fit()
    assert model.coefficients["a=(missing)"] == pytest.approx(peer.params["gap"])
    np.testing.assert_allclose(lrspark.score(model, frame)["prediction"], peer.fittedvalues, atol=1e-9)


@pytest.mark.parametrize("formula", ["a * c", "a * g", "a + I(a^2)"])
def test_products_keep_their_digits_far_from_zero(formula):
    frame = table()
    far = frame.assign(a=frame.a + 1e5)
    model = lrspark.train_linear(far, "y", formula=formula, reference=references_in(formula), l2=0)
    peer = smf.ols(f"y ~ {for_peer(formula)}", frame).fit()
    np.testing.assert_allclose(lrspark.score(model, far)["prediction"], peer.fittedvalues, atol=1e-5)
    highest = list(model.coefficients)[-1]
    assert model.test_of(highest)["se"] == pytest.approx(peer.bse.iloc[-1], rel=1e-4)


@pytest.mark.parametrize("settings", [{}, {"l2": 0}, {"sample_rows": 300}, {"shape": "pairs"}])
def test_a_curve_is_fitted_and_kept(settings):
    frame = table()
    model = lrspark.train_linear(frame, "y", formula="a * g + log(b) + h + curve(c) + curve(k)", **settings)
    curves = {name.split("=")[0] for name in model.coefficients if name.startswith("curve")}
    assert curves >= {"curve(c)", "curve(k)"} if "shape" in settings else curves == {"curve(c)", "curve(k)"}
    assert lrspark.evaluate(model, frame)["rmse"] < 0.27  # the noise is 0.25, and a line leaves 0.4


def test_a_searched_penalty_keeps_the_interactions_of_a_number_far_from_zero():
    frame = table(3000).assign(a=lambda rows: rows.a + 2000)
    searched, plain = (lrspark.train_logistic(frame, "won", formula="a * g + a * c", l2=l2) for l2 in ((), 0))
    assert lrspark.evaluate(searched, frame)["log_loss"] < lrspark.evaluate(plain, frame)["log_loss"] + 1e-3


def test_a_ridge_is_the_same_whether_or_not_it_is_validated():
    exact, judged = (
        lrspark.train_linear(table(), "y", formula="c * g + a:b", l2=0.1, holdout=share)
        for share in (None, 0.2)
    )
    assert exact.coefficients == pytest.approx(judged.coefficients, abs=1e-5)


def test_no_other_shape_competes():
    assert list(lrspark.train_linear(table(), "y", formula="a + c").coefficients) == ["a", "c"]


def test_groups_have_the_formula_each():
    frame = table()
    model = lrspark.train_linear(frame, "y", formula="a * g + log(b) + a:c", by="h", l2=0)
    own = frame[frame.h == "v"]
    peer = smf.ols("y ~ a * g + np.log(b) + a:c", own).fit()
    np.testing.assert_allclose(lrspark.score(model, own)["prediction"], peer.fittedvalues, atol=1e-9)


@pytest.fixture(scope="module")
def served():
    formula = "a * h + log(b) + I(c^-1) + sqrt(c):k + log(b):g:h + C(k) + curve(c)"
    model = from_json(to_json(lrspark.train_logistic(table(gaps=True), "won", formula=formula, l2=1e-3)))
    rows = table(40, gaps=True)[["a", "b", "c", "g", "h", "k"]]
    rows.loc[1:3, "b"], rows.loc[4:6, "c"], rows.loc[7, "g"] = [0, -1, np.inf], [0, -2, np.nan], "new"
    return model, rows


def test_scoring_takes_raw_columns(served, tmp_path):
    model, rows = served
    counts = lrspark.score(model, rows, output=tmp_path / "scores.parquet")
    assert (counts["missing"], counts["unseen"]) == ({"a": 4, "b": 7, "c": 2}, {"g": 1})
    scored = lrspark.score(model, rows, reasons=6)
    assert set(scored.filter(regex=r"reason_\d$").iloc[0]) == set(rows)
    margins = scored.filter(regex="amount|baseline").sum(axis=1)
    np.testing.assert_allclose(1 / (1 + np.exp(-margins)), scored["probability"], atol=1e-12)
    drift = lrspark.evaluate(model, table(gaps=True).assign(b=100.0, g="p"))["drift"]
    assert set(drift) == set(rows)
    assert {name for name, own in drift.items() if own["shift"] != "stable"} == {"b", "g"}


def test_reasons_do_not_depend_on_where_a_number_has_its_zero():
    reasons = []
    for frame in (table(), table().assign(a=lambda rows: rows.a + 2000)):
        model = lrspark.train_linear(frame, "y", formula="a * g + a * c", l2=0)
        reasons.append(lrspark.score(model, frame, reasons=3).filter(like="reason"))
    pd.testing.assert_frame_equal(*reasons, atol=1e-6)


def test_sql_equals_the_scorer(served, engine):
    model, rows = served
    data = engine.frame(pa.Table.from_pandas(rows))
    if engine.spark:
        data.createOrReplaceTempView("formula_rows")
        found = engine.spark.sql(lrspark.export(model, dialect="spark", table="formula_rows")).toPandas()
    else:
        import duckdb

        with duckdb.connect() as connection:
            connection.register("formula_rows", data)
            found = connection.sql(lrspark.export(model, dialect="duckdb", table="formula_rows")).df()
    np.testing.assert_allclose(found["probability"], lrspark.score(model, rows)["probability"], atol=1e-9)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"step": "log"', '"step": "exp"'), ('"fills": [', '"fills": [1, '), ('"labels": [', '"labels": [1, ')],
)
def test_a_damaged_term_is_refused(served, old, new):
    with pytest.raises(DataError, match="damaged"):
        from_json(to_json(served[0]).replace(old, new))


@pytest.mark.parametrize("penalty", ["0", "0.01"])
def test_the_command_trains_shows_and_reports(tmp_path, capsys, penalty):
    from lrspark.cli.main import main

    data, config, model = (str(tmp_path / name) for name in ("rows.csv", "train.toml", "model.json"))
    table(gaps=True).to_csv(data, index=False)
    (tmp_path / "train.toml").write_text(f'formula = "{RICH} + k:b"\nreference = {{ g = "r", k = 2 }}')
    assert (
        main(
            ["train", "linear", data, "--target", "y", "--model", model, "--config", config, "--l2", penalty]
        )
        == 0
    )
    assert {"g": "r", "k": "2"}.items() <= lrspark.load(model).describe()["reference_levels"].items()
    assert (
        main(["show", model]) == main(["report", model, data, "--output", str(tmp_path / "page.html")]) == 0
    )
    assert "log(b)" in capsys.readouterr().out


def test_a_reference_needs_no_formula():
    frame = table()
    model = lrspark.train_linear(frame, "y", features=["a", "g"], reference=["g=p"], l2=0)
    assert_agree(model, smf.ols("y ~ a + g", frame).fit())
    penalised = lrspark.train_linear(frame, "y", features=["g", "h"], reference={"g": "r"}, l2=0.1)
    assert list(penalised.coefficients) == ["g=p", "g=q", "h=u", "h=v"]


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"formula": "a + exp(b)"}, UsageError, r"cannot use exp\(b\)"),
        ({"formula": "I(print(1))"}, UsageError, "cannot use"),
        ({"formula": "log(b, 2)"}, UsageError, "cannot use"),
        ({"formula": "a + (b"}, UsageError, "cannot be read"),
        ({"formula": "a | b"}, UsageError, "cannot be read"),
        ({"formula": "a^2"}, UsageError, r"I\(a\^2\)"),
        ({"formula": "c ~ a"}, UsageError, "predicts 'c'"),
        ({"formula": "log(y) ~ a"}, UsageError, "name alone"),
        ({"formula": "a + y"}, UsageError, "cannot also be an input"),
        ({"formula": "curve(a):g"}, UsageError, "interaction"),
        ({"formula": "curve(a)", "by": "g"}, UsageError, "--by"),
        ({"formula": "a", "features": "a"}, UsageError, "takes the place"),
        ({"formula": "a + wonn"}, DataError, "Did you mean 'won'"),
        ({"formula": "log(a)"}, DataError, r"log\(a\) is defined only for numbers above 0"),
        ({"formula": "sqrt(a)", "missing": "drop"}, DataError, r"sqrt\(a\) is defined only"),
        ({"reference": {"g": "Q"}}, DataError, "Did you mean 'q'"),
        ({"reference": {"gg": "q"}}, DataError, "Did you mean 'g'"),
        ({"reference": {"k": 1}}, DataError, "--categorical"),
        ({"reference": "g"}, UsageError, "COL=LEVEL"),
    ],
)
def test_mistakes_are_named(settings, error, message):
    with pytest.raises(error, match=message):
        lrspark.train_linear(table(50), "y", **settings)

"""What a validator looks for, in the report and in the terminal."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.metrics import roc_auc_score, roc_curve

import lrspark
from lrcore.model.caveats import holding_out
from lrspark.cli.monitoring import evaluation_text
from lrspark.cli.render import model_text
from lrspark.opening import name_of
from report_support import Page


@pytest.fixture(scope="module")
def loans():
    random, rows = np.random.default_rng(0), 4000
    frame = pd.DataFrame({name: random.normal(size=rows) for name in ("debt", "age", "income", "term")})
    frame["shop"] = random.choice([f"s{number:02}" for number in range(30)], rows)
    margin = frame.debt - 0.5 * frame.age + 0.3 * frame.income
    frame["bad"] = (random.random(rows) < 1 / (1 + np.exp(-margin))).astype(int)
    frame["years"] = random.uniform(0.5, 2, rows)
    frame["claims"] = random.poisson(frame.years * np.exp(margin / 2))
    return frame


def figures(text, start):
    line = next(line for line in text.splitlines() if line.startswith(f"  {start} "))
    return [float(word) for word in line.split()[1:] if re.fullmatch(r"-?\d[-+.\de]*", word)]


def test_the_record_of_training_and_of_the_report(loans, tmp_path, monkeypatch):
    old, new = tmp_path / "<b>old.csv", tmp_path / "new.parquet"
    loans.to_csv(old, index=False)
    loans.to_parquet(new)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    model = lrspark.train_logistic(old, "bad", features=["debt", "age"], l2=0.01, folds=3, where="term < 1")
    lrspark.save(model, tmp_path / "model.json")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1800000000")
    page = Page(lrspark.report(lrspark.load(tmp_path / "model.json"), new, where="term >= 1"))
    assert page.row("Training data") == [f"{old} ({(loans.term < 1).sum():,} rows used)"]
    assert page.row("Report's data") == [f"{new} ({(loans.term >= 1).sum():,} rows used)"]
    assert page.row("Training filter") + page.row("Report's filter") == ["term < 1", "term >= 1"]
    assert page.row("Trained") == [f"2023-11-14 (UTC), by lrspark {lrspark.__version__}"]
    assert page.row("Report written")[0].startswith("2027-01-15")
    assert "--features debt, age; --l2 0.01; --folds 3" in page.row("Settings")[0]
    assert re.search("3 folds by a hash .* refitted on all rows", page.row("Validation")[0])
    assert model.details["validation"]["method"] == "hash"
    assert replace(model, fit=replace(model.fit, date="2000-01-01")).describe() == model.describe()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"holdout_time": "term"}, "latest by term. The final model was then refitted"),
        ({"holdout_group": "shop"}, "whole groups of shop"),
        ({"polish": False}, "not refitted"),
        ({"validation": True}, "never trained on"),
    ],
)
def test_each_way_of_holding_out(loans, options, said):
    options = {"validation": loans[:500]} if "validation" in options else options
    assert said in holding_out(lrspark.train_logistic(loans, "bad", features=["debt"], l2=0.01, **options))


@pytest.mark.parametrize(
    ("typed", "recorded"),
    [
        ("s3a://KEY:se/cr+et@bucket/x.csv", "s3a://bucket/x.csv"),
        ("https://token@host/x.csv?sig=secret&v=1", "https://host/x.csv"),
        ("abfss://box@account/x?sig=secret", "abfss://box@account/x"),
        ("hdfs://node:8020/a@b/part-?.csv", "hdfs://node:8020/a@b/part-?.csv"),
    ],
)
def test_credentials_are_not_recorded(typed, recorded):
    assert name_of([typed, typed]) == f"{recorded}, {recorded}"


def test_a_wrong_date_is_refused(loans, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "yesterday")
    with pytest.raises(lrspark.UsageError, match="SOURCE_DATE_EPOCH"):
        lrspark.train_simple(loans, "debt")


def test_every_term_has_its_odds_ratio_and_interval(loans):
    model = lrspark.train_logistic(loans, "bad", features=["debt", "shop"], l2=0)
    reference = model.encoding.references["shop"]
    peer = smf.logit(f"bad ~ debt + C(shop, Treatment({reference!r}))", loans).fit(disp=False)
    page, ends = Page(lrspark.report(model)), np.exp(peer.conf_int())
    for name, ratio in np.exp(peer.params).items():
        term = re.sub(r"C\(.*\[T\.(.*)\]", r"shop=\1", name).replace("Intercept", "(intercept)")
        assert page.row(term)[-3:-1] == [f"{ratio:.4g}", "{:.4g} to {:.4g}".format(*ends.loc[name])]
    assert page.row(f"shop={reference}")[-1] == "reference level"
    printed = figures(model_text(model, False), "debt")[-3:]
    assert printed == pytest.approx([np.exp(peer.params.debt), *ends.loc["debt"]], rel=1e-4)
    false, true, _ = roc_curve(loans.bad, peer.predict())
    gini = 2 * roc_auc_score(loans.bad, peer.predict()) - 1
    page = Page(lrspark.report(model, loans))
    assert f"Gini\n{gini:.3f}" in page.text and f"KS\n{np.abs(true - false).max():.3f}" in page.text


def test_a_rare_outcome_fills_the_calibration_plot(loans):
    rare = loans.assign(bad=loans.bad * (np.arange(len(loans)) % 50 == 0))
    html = lrspark.report(lrspark.train_logistic(rare, "bad", features=["debt"], l2=0), rare)
    drawing = re.search(r"<b>Calibration</b>.*?(<svg.*?</svg>)", html, re.DOTALL)[1]
    assert 2 <= max(float(text[:-1]) for text in Page(drawing).texts if text.endswith("%")) <= 5
    assert [cells[1] for cells in Page(html).rows if "% to " in cells[0]] == ["400"] * 10


def test_separated_levels_do_not_make_the_headline(loans):
    pure = (loans.bad == 0) & (np.arange(len(loans)) % 20 == 0)
    rows = loans.assign(branch=np.where(pure, "pure", np.where(np.arange(len(loans)) % 3, "a", "b")))
    model = lrspark.train_logistic(rows, "bad", features=["debt", "age", "income", "term", "branch"], l2=0)
    assert model.details["separated"] == ["branch=pure"]
    page = Page(lrspark.report(model))
    assert "It relies most on debt, age and income." in page.text
    assert "pure" not in page.row("branch")[-1] and float(page.row("branch")[1]) < 0.1
    assert page.row("branch=pure")[-3:] == ["–", "–", "separated"]
    assert re.search(r"branch=pure .* separated\n", model_text(model, False))


@pytest.fixture(scope="module")
def panel():
    random = np.random.default_rng(1)
    firm, x = random.integers(0, 8, 800), random.normal(size=800)
    y = 20 * firm + (1 + firm / 10) * x + random.normal(size=800)
    return pd.DataFrame({"firm": firm, "x": x, "y": y, "w": random.uniform(1, 3, 800)})


@pytest.mark.parametrize("kind", ["simple", "linear"])
def test_groups_are_measured_against_their_means(panel, kind):
    old, new = panel[:600], panel[600:]
    model = getattr(lrspark, f"train_{kind}")(old, "y", by="firm", weight="w")
    means = (old.y * old.w).groupby(old.firm).sum() / old.w.groupby(old.firm).sum()
    for rows, given in (old, None), (new, new):
        rival = np.average((rows.y - rows.firm.map(means)) ** 2, weights=rows.w)
        own = np.average((rows.y - lrspark.score(model, rows).prediction) ** 2, weights=rows.w)
        said = f"It explains {1 - own / rival:.1%} of the variation that the groups' means leave"
        assert said in Page(lrspark.report(model, given)).text
    assert figures(evaluation_text(model, lrspark.evaluate(model, new)), "RMSE")[2] == pytest.approx(
        rival**0.5, rel=1e-4
    )
    assert (
        "worse than no model but each group's mean" in Page(lrspark.report(model, new.assign(x=-new.x))).text
    )


def test_groups_show_their_slopes(panel):
    model = lrspark.train_linear(panel, "y", by="firm", features=["x"], l2=0)
    slope = np.polyfit(*panel[panel.firm == 7][["x", "y"]].to_numpy().T, 1)[0]
    assert figures(model_text(model, False), "7")[1] == pytest.approx(slope, rel=1e-4)
    assert Page(lrspark.report(model)).row("7")[1] == f"{slope:.4g}"


@pytest.mark.parametrize("kind", ["logistic", "linear", "glm"])
def test_a_model_that_is_worse_than_none_says_so(loans, kind):
    options = {"target": "claims", "family": "poisson"} if kind == "glm" else {"target": "bad"}
    model = getattr(lrspark, f"train_{kind}")(loans, features=["debt"], l2=0, **options)
    turned = loans.assign(debt=-loans.debt)
    assert "worse than no model" in Page(lrspark.report(model, turned)).text
    assert "worse than no model" in evaluation_text(model, lrspark.evaluate(model, turned))
    assert "worse" not in evaluation_text(model, lrspark.evaluate(model, loans))


def test_class_weights_are_not_calibrated(loans):
    model = lrspark.train_logistic(loans, "bad", features=["debt"], class_weight="balanced", l2=0.01)
    html = lrspark.report(model)
    assert "face value" not in html
    for text in html, model_text(model, False), evaluation_text(model, lrspark.evaluate(model, loans)):
        assert "probabilities are not calibrated" in text


def test_several_classes_have_plots(loans):
    rows = loans.assign(grade=np.array(["<i>$a$", "b", "c"])[np.minimum(loans.claims, 2)])
    model = lrspark.train_logistic(rows, "grade", features=["debt"], l2=0)
    html = lrspark.report(model, rows)
    assert Page(html).tags.count("svg") == 3
    drawing = Page(re.search(r"<b>Confusion</b>.*?(<svg.*?</svg>)", html, re.DOTALL)[1])
    shares = pd.crosstab(rows.grade, lrspark.score(model, rows).prediction, normalize="index")
    assert {"<i>$a$", *(f"{share:.0%}" for share in shares.to_numpy().ravel())} <= set(drawing.texts)


def test_a_rate_has_its_ratios_and_its_clustered_errors(loans):
    model = lrspark.train_glm(
        loans, "claims", family="poisson", exposure="years", formula="debt * age", cluster="shop"
    )
    peer = smf.poisson("claims ~ debt * age", loans, exposure=loans.years).fit(
        disp=False, cov_type="cluster", cov_kwds={"groups": pd.factorize(loans.shop)[0]}
    )
    ratio, (low, high) = np.exp(peer.params["debt:age"]), np.exp(peer.conf_int().loc["debt:age"])
    page, text = Page(lrspark.report(model)), model_text(model, False)
    assert page.row("Term")[-2] == "Rate ratio"
    assert page.row("debt:age")[-2:] == [f"{ratio:.4g}", f"{low:.4g} to {high:.4g}"]
    assert figures(text, "debt:age")[-3:] == pytest.approx([ratio, low, high], rel=1e-4)
    for said in "Poisson regression", "Formula: debt * age", "by shop (30 clusters)", f"AIC {peer.aic:,.1f}":
        assert said in page.text and said in text
    assert "Mean claims" in Page(lrspark.report(model, loans)).texts


def test_a_formulas_reference_levels_and_a_direction_are_named(loans):
    rows = loans.assign(g=np.where(loans.term > 0, "p", "q"), h=np.where(loans.income > 0, "u", "v"))
    references = {"g": "q", "h": "v"}
    model = lrspark.train_linear(
        rows, "bad", formula="debt + g + g:h", reference=references, l2=0, increasing="debt"
    )
    page = Page(lrspark.report(model))
    assert page.row("g=q")[-1] == page.row("h=v")[-1] == "reference level"
    assert page.row("Directions")[0] == "The prediction never falls with a rise in 'debt'."
    assert page.row("Directions")[0] in model_text(model, False)

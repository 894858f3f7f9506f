"""The drift of the score, rates by segment, comparisons and the checks that fail a job."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn import metrics

import lrspark
from example_data import MODELS, customers, example_model
from lrspark.cli.main import main
from support import ROOT


def book(rows=2000, seed=0):
    random = np.random.default_rng(seed)
    x, z, other = random.normal(size=(3, rows))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "other": other,
            "day": pd.Timestamp("2025-01-01")
            + pd.to_timedelta(random.integers(30, size=rows) + 30 * seed, "D"),
            "g": random.choice(list("abc"), rows, p=[0.9, 0.07, 0.03]),
            "w": random.gamma(2, size=rows),
            "claims": random.poisson(np.exp(0.5 * x + 0.3 * z)),
            "y": (x + z + random.logistic(size=rows) > 1).astype(int),
        }
    )


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_knows_its_training_scores(name, tmp_path):
    lrspark.save(example_model(name), tmp_path / "model.json")
    model, frame = lrspark.load(tmp_path / "model.json"), customers().to_pandas()
    assert lrspark.evaluate(model, frame)["score_drift"] == 0
    moved = frame.assign(age=frame.age + 60, usage=[own + 5 for own in frame.usage])
    result = lrspark.evaluate(model, moved.drop(columns=model.target))
    assert result["score_drift"] > 0.25 and result["score_distribution"]["shift"] == "major"


@pytest.mark.parametrize(
    ("kind", "target", "settings"),
    [
        ("simple", "claims", {"features": ["y"]}),
        ("linear", "claims", {"features": ["g", "y"], "l2": 0}),
        ("glm", "claims", {"features": ["g", "y"], "family": "poisson", "l2": 0.01}),
        ("logistic", "y", {"features": ["g", "claims"], "l2": 0.01}),
    ],
)
def test_equal_scores_share_a_bin_in_a_large_table(kind, target, settings):
    frame = book(200_000)
    model = getattr(lrspark, f"train_{kind}")(frame, target, **settings)
    assert lrspark.evaluate(model, frame)["score_drift"] < 0.01
    assert lrspark.evaluate(model, frame[(frame.y == 1) & (frame.claims > 1)])["score_drift"] > 0.25


def test_drift_sees_values_beyond_the_ends_of_a_curved_columns_line():
    frame = book().assign(grade=np.repeat([1, 2, 3, 4, 5, 6], [20, 490, 490, 490, 490, 20]))
    frame["cost"] = (frame.grade - 3.5) ** 2 + frame.x
    model = lrspark.train_linear(frame, "cost", features=["grade"])
    assert model.details["shape"] == "curves"
    assert lrspark.evaluate(model, frame)["drift"]["grade"]["psi"] == 0
    miscoded = frame.assign(grade=frame.grade.replace(5, 500))
    assert lrspark.evaluate(model, miscoded)["drift"]["grade"]["shift"] == "major"


def test_a_table_of_counts_has_not_drifted_from_itself():
    frame = book(20_000).assign(x=lambda own: own.x.round(1)).value_counts(["x", "g", "y"]).reset_index()
    model = lrspark.train_logistic(frame, "y", weight="count", shape="lines")
    assert lrspark.evaluate(model, frame)["score_drift"] == 0


@pytest.mark.parametrize("name", ["linear", "logistic", "multiclass"])
def test_segments_have_predicted_and_observed_means(name):
    model, frame = example_model(name), customers(600, seed=1).to_pandas()
    segments = lrspark.evaluate(model, frame, by="active", weight="w")["segments"]
    for key, part in lrspark.score(model, frame).groupby("active"):
        truth = pd.get_dummies(part[model.target]) if model.classes else part[[model.target]]
        scores = part.filter(like="probability" if model.classes else "prediction")
        for figure, columns in ("predicted", scores), ("observed", truth.iloc[:, -scores.shape[1] :]):
            ours = segments[str(key).lower()][figure]
            ours = list(ours.values()) if name == "multiclass" else [ours]
            assert ours == approx(np.average(columns, axis=0, weights=part.w))


def test_max_drift_fails_when_a_date_goes_missing():
    model = lrspark.train_logistic(book(), "y", features=["x", "z", "day"], l2=0.01)
    later = book(seed=1)
    with pytest.raises(lrspark.CheckFailed, match="the missing values of 'day'"):
        lrspark.evaluate(model, later.assign(day=later.day.where(later.other > 0)), max_drift=0.25)


def test_the_date_that_holds_rows_out_is_no_adverse_reason():
    rows = book()[["x", "z", "day"]]
    rows["y"] = rows.x + rows.day.dt.day / 10 + np.random.default_rng(1).logistic(size=len(rows)) > 2
    model = lrspark.train_logistic(rows, "y", holdout_time="Day")
    plain, adverse = (lrspark.score(model, rows, reasons=3, adverse=own) for own in (False, True))
    assert "day" in set(plain.reason_1)
    assert "day" not in set(adverse[["reason_1", "reason_2", "reason_3"]].stack())
    of_day = sum(plain[f"reason_{n}_amount"].where(plain[f"reason_{n}"] == "day", 0) for n in (1, 2, 3))
    assert adverse.reason_baseline.to_numpy() == approx((plain.reason_baseline + of_day).to_numpy())


def test_a_column_that_is_filled_in_for_one_class_alone_is_named_as_a_leak():
    rows = book()
    rows = rows[["x", "y"]].assign(written_off=rows.w.where(rows.y == 1))
    [leak] = [each for each in lrspark.train_logistic(rows, "y").details["notices"] if "leaks" in each]
    assert "'written_off' alone" in leak


def test_max_drift_watches_the_score_and_every_column_but_dates(tmp_path, capsys):
    model = lrspark.train_logistic(book(), "y", features=["x", "z", "other", "day"], l2=0.01)
    later = book(seed=1)
    assert lrspark.evaluate(model, later, max_drift=0.1)["drift"]["day"]["shift"] == "major"
    for moved, culprit in (later.assign(z=-later.x), "the score"), (later.assign(other=0), "'other'"):
        with pytest.raises(lrspark.CheckFailed, match=rf"in {culprit} \(PSI [\d.]+\)\. ") as failure:
            lrspark.evaluate(model, moved, max_drift=0.1)
        assert failure.value.figures == lrspark.evaluate(model, moved)
    lrspark.save(model, tmp_path / "model.json")
    moved.to_csv(tmp_path / "moved.csv", index=False)
    command = ["evaluate", str(tmp_path / "model.json"), str(tmp_path / "moved.csv"), "--by", "g"]
    assert main([*command, "--max-drift", "0.1"]) == 1
    printed = capsys.readouterr()
    assert all(part in printed.out for part in ("Gini", "KS", "observed rate", "Drift of the score: PSI"))
    assert "above --max-drift 0.1" in printed.err
    assert [main([*command, "--max-drift", limit]) for limit in ("99", "-1", "nan")] == [0, 2, 2]


def test_a_model_with_no_training_scores_does_not_pass_the_gate():
    model = lrspark.load(ROOT / "tests/lrcore/model/version1/logistic.json")
    with pytest.raises(lrspark.CheckFailed, match="cannot check the score") as failure:
        lrspark.evaluate(model, customers(), max_drift=99)
    assert failure.value.figures["score_drift"] is None
    assert "drift is unknown" in failure.value.figures["notices"][-1]


@pytest.mark.parametrize("damage", [[], [{}], [{"edges": [1, 0], "shares": [1, 0, 0, 0], "rows": 9}], "a"])
def test_damaged_training_scores_are_refused(damage, tmp_path):
    lrspark.save(example_model("simple"), path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["details"]["scores"] = damage
    path.write_text(json.dumps(document))
    with pytest.raises(lrspark.DataError, match="damaged"):
        lrspark.load(path)


def test_a_weighted_comparison_has_the_sandwich_interval_in_any_unit():
    old = lrspark.train_simple(book(), "claims", features=["x"])
    new = lrspark.train_linear(book(), "claims", features=["x", "z"], weight="w")
    frame = book(seed=1)
    before, after = ((lrspark.score(model, frame).prediction - frame.claims) ** 2 for model in (old, new))
    fit = sm.WLS(after - before, np.ones(len(frame)), frame.w).fit(cov_type="HC1", use_t=True)
    for unit in (1, 1000):
        result = lrspark.compare(old, new, frame.assign(w=frame.w * unit))
        assert [result[key] for key in ("difference", "low", "high")] == approx(
            [*fit.params, *fit.conf_int().iloc[0]]
        )
        assert result["difference"] == approx(result["new"]["rmse"] ** 2 - result["old"]["rmse"] ** 2)
        assert "Both models are weighted by 'w'" in result["notices"][0]


def test_counts_are_compared_by_deviance_on_the_rows_that_both_models_use():
    old = lrspark.train_glm(book(), "claims", family="poisson", features=["x"], exposure="w", l2=0)
    new = lrspark.train_glm(book(), "claims", family="poisson", features=["x", "z"], l2=0)
    frame = book(seed=1)
    frame.loc[::7, ["w", "claims"]] = 0
    used = frame[frame.w > 0]
    before, after = (
        metrics.mean_poisson_deviance(used.claims, lrspark.score(model, used).prediction)
        for model in (old, new)
    )
    result = lrspark.compare(old, new, frame)
    assert (result["loss"], result["difference"]) == ("deviance", approx(after - before))


def test_a_model_is_not_better_than_itself_nor_on_one_row():
    model = example_model("multiclass")
    for rows, high in (200, 0), (1, None):
        with pytest.raises(lrspark.CheckFailed) as failure:
            lrspark.compare(model, model, customers().slice(0, rows), require_better=True)
        assert (failure.value.figures["difference"], failure.value.figures["high"]) == (0, high)


def test_what_cannot_be_compared_is_named():
    frame, settings = book(300), {"features": ["x"], "l2": 0.01}
    line, classifier = (
        train(frame, "y", **settings) for train in (lrspark.train_linear, lrspark.train_logistic)
    )
    costs = [lrspark.train_glm(frame, "y", family="tweedie", power=power, **settings) for power in (1.2, 1.6)]
    three = lrspark.train_logistic(frame.assign(y=frame.claims.clip(upper=2)), "y", **settings)
    for old, new, data, message in (
        (line, lrspark.train_linear(frame, "z", **settings), frame, "predicts 'y', and the new one 'z'"),
        (line, classifier, frame, "gaussian and the new one binomial"),
        (*costs, frame, "power 1.2 and the new one tweedie with power 1.6"),
        (classifier, three, frame, "classes are 0, 1, and the new one's 0, 1, 2"),
        (line, line, frame.drop(columns="y"), "no column 'y'"),
        (line, line, frame.assign(y=None), "No row has a value"),
    ):
        with pytest.raises(lrspark.DataError, match=message):
            lrspark.compare(old, new, data)


def test_adverse_needs_reasons():
    with pytest.raises(lrspark.UsageError, match="--reasons"):
        lrspark.score(example_model("simple"), customers(), adverse=True)

"""Tables as people save them: words for missing values, R's NA, and targets with many statuses."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import lrspark
from lrcore.model import standings
from lrspark.cli.main import main

ROWS = 300
STATUSES = ["Paid", "Current", "Late", "Charged Off"]


@pytest.fixture
def loans():
    random = np.random.default_rng(0)
    debt, home = random.normal(size=ROWS).round(3), random.choice(["rent", "own", None], ROWS)
    risk = debt + 2 * pd.isna(home) + random.logistic(size=ROWS)
    status = np.array(STATUSES, object)[np.digitize(risk, [-1, 0.5, 2])]
    return pd.DataFrame({"debt": debt, "home": home, "status": status, "risk": risk})


def saved(frame, tmp_path, **options):
    frame.to_csv(tmp_path / "loans.csv", index=False, **options)
    return str(tmp_path / "loans.csv")


@pytest.mark.parametrize("word", ["Unknown", "#DIV/0!", "--"])
def test_a_word_for_no_value_among_numbers_is_a_blank(loans, tmp_path, word):
    loans = loans[["debt", "risk"]].copy()
    loans.loc[::9, "debt"] = np.nan
    model = lrspark.train_linear(saved(loans, tmp_path, na_rep=word), "risk", l2=0)
    assert model.coefficients == pytest.approx(lrspark.train_linear(loans, "risk", l2=0).coefficients)
    assert lrspark.score(model, {"debt": word})["prediction"] == pytest.approx(loans.risk[::9].mean())


def test_a_file_from_r_and_pandas_reading_of_it_score_alike(loans, tmp_path):
    path = saved(loans, tmp_path, na_rep="NA")
    for source in path, loans:
        model = lrspark.train_linear(source, "risk", features=["home"], l2=0)
        means = loans.groupby("home", dropna=False).risk.transform("mean").to_numpy()
        for data in path, loans:
            assert np.array(lrspark.score(model, data)["prediction"]) == pytest.approx(means)
            assert lrspark.evaluate(model, data)["drift"]["home"]["psi"] < 1e-6


def test_a_missing_region_is_not_north_america():
    sales = pd.DataFrame({"region": ["NA", "EMEA", "APAC"] * 4, "y": [9.0, 1, 2] * 4})
    model = lrspark.train_linear(sales, "y", l2=1e-6)
    assert lrspark.score(model, {"region": None})["prediction"] == pytest.approx(4, abs=0.01)


def test_na_among_many_statuses_is_no_class(loans, tmp_path):
    loans.loc[:9, "status"] = None
    model = lrspark.train_logistic(saved(loans, tmp_path, na_rep="NA"), "status", features="debt", l2=0.01)
    assert set(model.classes) == set(STATUSES) and model.fit.rows == ROWS - 10


@pytest.mark.parametrize(
    ("bad", "classes"),
    [(["Late"], ("not Late", "Late")), (STATUSES[2:], ("not (Charged Off or Late)", "Charged Off or Late"))],
)
def test_positive_statuses_are_fitted_against_the_rest(loans, tmp_path, bad, classes):
    path, file = saved(loans, tmp_path), str(tmp_path / "model.json")
    flags = [f"--positive={status.lower()}" for status in bad]
    assert not main(
        ["train", "logistic", path, "--target=status", "--features=debt", "--l2=0", f"--model={file}", *flags]
    )
    model, is_bad = lrspark.load(file), loans.status.isin(bad)
    recoded = lrspark.train_logistic(loans.assign(status=is_bad), "status", features="debt", l2=0)
    assert model.classes == classes and model.coefficients == pytest.approx(recoded.coefficients)
    expected = log_loss(is_bad, lrspark.score(model, loans).probability)
    assert lrspark.evaluate(model, path)["log_loss"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "positive", "message"),
    [
        (["yes", "Yes", "no"], "yes", "in several ways"),
        (["a", "b", "c"], "d", "is not a class"),
        (["a", "b"], ["a", "b"], "names every class"),
    ],
)
def test_a_positive_that_makes_no_two_classes_is_refused(labels, positive, message):
    with pytest.raises(lrspark.DataError, match=message):
        lrspark.train_logistic(
            pd.DataFrame({"x": range(6 * len(labels)), "y": labels * 6}), "y", positive=positive
        )


def test_an_unpolished_member_has_no_cost_beside_a_polished_one():
    board = [
        {"sgd_loss": sgd, "polished_loss": polished, "kept": polished == 0.5}
        for sgd, polished in [(0.6, 0.5), (0.7, 0.55), (0.49, None)]
    ]
    assert [standings.cost(member, board) for member in board] == [None, "+10.00%", None]


def test_a_quantity_is_not_said_to_be_stratified():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.integers(3, size=ROWS), "y": random.integers(4, size=ROWS)})
    assert lrspark.train_linear(table, "y").details["validation"]["method"] == "random"


def test_effects_that_multiply_are_not_said_to_bend(tmp_path, capsys):
    random = np.random.default_rng(0)
    a, b = random.integers(4, size=(2, ROWS))
    table = pd.DataFrame({"a": np.array(list("pqrs"))[a], "b": np.array(list("wxyz"))[b]})
    path = saved(table.assign(y=1.5**a * 2.0**b + random.random(ROWS)), tmp_path)
    assert not main(
        ["train", "linear", path, "--target=y", "--shape=curves", f"--model={tmp_path}/model.json"]
    )
    assert "only in that effects multiply" in capsys.readouterr().out


@pytest.mark.parametrize(("decimal", "separator"), [(".", ","), (",", ";")])
def test_numbers_with_one_unit_are_numbers(loans, tmp_path, decimal, separator):
    plain = loans[["debt", "risk"]].copy()
    plain.loc[3, "debt"] = np.nan
    written = [f"{value} km/l".replace(".", decimal) for value in plain.debt]
    path = saved(plain.assign(debt=written), tmp_path, decimal=decimal, sep=separator)
    lrspark.save(lrspark.train_linear(path, "risk", l2=0), tmp_path / "model.json")
    model, expected = lrspark.load(tmp_path / "model.json"), lrspark.train_linear(plain, "risk", l2=0)
    assert model.coefficients == pytest.approx(expected.coefficients)
    assert lrspark.train_simple(path, "risk").coefficients["debt"] == pytest.approx(
        model.coefficients["debt"]
    )
    for cell in 2, "2", "2km/l":
        assert lrspark.score(model, {"debt": cell})["prediction"] == pytest.approx(
            expected.intercept + 2 * expected.coefficients["debt"]
        )
    with pytest.raises(lrspark.DataError, match="'2 mpg'"):
        lrspark.score(model, {"debt": "2 mpg"})


def daily(weekend):
    days = pd.date_range("2024-01-01", periods=ROWS)
    noise = np.random.default_rng(0).normal(size=ROWS)
    return pd.DataFrame({"day": days, "sales": weekend * (days.day_of_week > 4) + noise})


def test_the_time_that_holds_rows_out_keeps_its_weekday(tmp_path):
    lrspark.save(lrspark.train_linear(daily(10), "sales", holdout_time="day"), tmp_path / "model.json")
    model = lrspark.load(tmp_path / "model.json")
    later = pd.DataFrame({"day": pd.to_datetime(["2030-01-04", "2030-01-05", None])})
    assert list(lrspark.score(model, later).prediction[:2]) == pytest.approx([0, 10], abs=0.5)
    assert lrspark.evaluate(model, later)["missing"] == {"day": 1}
    assert "weekday(day)" in lrspark.report(model)


def test_later_rows_start_from_that_times_last_level():
    table = daily(0).assign(sales=lambda table: table.sales + np.linspace(0, 20, ROWS))
    model = lrspark.train_linear(table, "sales", holdout_time="day")
    assert lrspark.score(model, {"day": "2090-01-04"})["prediction"] == pytest.approx(20, abs=1)


@pytest.mark.parametrize("options", [{"exclude": "day"}, {"l2": 0.1}])
def test_otherwise_scoring_does_not_need_that_time(options):
    model = lrspark.train_linear(daily(10), "sales", holdout_time="day", **options)
    assert not model.describe()["columns"]


@pytest.mark.parametrize("options", [{}, {"numeric": "day"}])
def test_a_number_that_holds_rows_out_is_not_fitted(options):
    model = lrspark.train_linear(daily(10).assign(day=range(ROWS)), "sales", holdout_time="day", **options)
    assert not model.describe()["columns"]
    assert sum("Left out 'day': it chooses the held-out rows" in text for text in model.fit.notices) == 1

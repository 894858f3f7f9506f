"""The ensemble, its leaderboard, and the ways of holding rows out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, log_loss, roc_auc_score

import lrspark
from lrcore.context import RunContext
from lrcore.fit import ensemble
from lrcore.fit.train import train_each
from lrcore.model.document import to_json
from lrcore.settings import Settings
from lrcore.solvers import newton
from lrcore.validation import ROW, ValidationPlan, stratified_lots
from lrspark.opening import open_data
from synthetic import chances, classified, model_objective

TABLE = classified(4000, levels=(60, 5))


def kept(model):
    [entry] = [entry for entry in model.details["leaderboard"] if entry["kept"]]
    return entry


def test_the_search_polishes_every_penalty_and_keeps_the_best():
    model = lrspark.train_logistic(TABLE, "y")
    board = model.details["leaderboard"]
    polished = [entry for entry in board if entry["polished_loss"] is not None]
    assert {entry["l2"] for entry in polished} == {entry["l2"] for entry in board}
    assert len(board) > len(polished) >= 10
    assert kept(model)["polished_loss"] == min(entry["polished_loss"] for entry in polished)
    assert model.details["held_out"]["log_loss"] == pytest.approx(kept(model)["polished_loss"])
    refit = lrspark.train_logistic(TABLE, "y", l2=model.details["l2"])
    np.testing.assert_allclose(model.slopes, refit.slopes, atol=1e-5)


def test_with_a_fixed_penalty_members_differ_by_rate():
    board = lrspark.train_logistic(TABLE, "y", l2=1e-3).details["leaderboard"]
    assert {entry["l2"] for entry in board} == {1e-3}
    assert len({entry["learning_rate"] for entry in board}) == len(board) > 1


def test_given_penalties_are_the_only_ones_tried():
    model = lrspark.train_logistic(TABLE, "y", l1=[1e-4, 1e-3, 0.1])
    assert {(entry["l1"], entry["l2"]) for entry in model.details["leaderboard"]} == {
        (1e-4, 0),
        (1e-3, 0),
        (0.1, 0),
    }
    assert model.details["l1"] < 0.1


@pytest.mark.parametrize("settings", [{}, {"l2": 1e-4}, {"l2": 1e-4, "bootstrap": 3, "epochs": 4}])
def test_without_polish_the_model_is_the_best_sgd_member(settings):
    table, validation = np.split(classified(80_000, numbers=20, levels=(10,)).to_numpy(), [60_000])
    columns = classified(1, numbers=20, levels=(10,)).columns
    table, validation = (pd.DataFrame(part, columns=columns).infer_objects() for part in (table, validation))
    model = lrspark.train_logistic(table, "y", polish=False, validation=validation, **settings)
    board = model.details["leaderboard"]
    assert not model.details["converged"]
    assert all(entry["polished_loss"] is None for entry in board)
    assert kept(model)["sgd_loss"] == min(entry["sgd_loss"] for entry in board)
    assert log_loss(validation.y, chances(validation, model)) == pytest.approx(
        kept(model)["sgd_loss"], rel=1e-5
    )
    optimum = lrspark.train_logistic(table, "y", l2=model.details["l2"])
    assert 1 < model_objective(table, model) / model_objective(table, optimum) < 1.01


def test_each_resample_is_a_member_of_its_own():
    board = lrspark.train_logistic(TABLE, "y", l2=1e-3, bootstrap=4).details["leaderboard"]
    assert sorted(entry["resample"] for entry in board) == sorted([1, 2, 3, 4] * 2)
    assert len({entry["sgd_loss"] for entry in board}) == 8


@pytest.mark.parametrize("sample_rows", [500, 50_000])
def test_a_rerun_gives_the_same_model_and_another_seed_does_not(sample_rows):
    first, again, other = (
        lrspark.train_logistic(TABLE, "y", seed=seed, sample_rows=sample_rows) for seed in (1, 1, 2)
    )
    assert to_json(first) == to_json(again)
    assert kept(first)["polished_loss"] != kept(other)["polished_loss"]


@pytest.mark.parametrize("sample_rows", [500, 50_000])
def test_validation_data_judges_but_is_never_trained_on(sample_rows):
    table, validation = TABLE[:3000], TABLE[3000:]
    model = lrspark.train_logistic(
        table, "y", validation=validation.rename(columns=str.upper), sample_rows=sample_rows
    )
    alone = lrspark.train_logistic(table, "y", l2=model.details["l2"])
    assert (model.details["rows"], model.details["held_out"]["rows"]) == (3000, 1000)
    np.testing.assert_allclose(
        lrspark.score(model, table).probability, lrspark.score(alone, table).probability, atol=1e-4
    )
    expected = log_loss(validation.y, lrspark.score(model, validation).probability)
    assert kept(model)["polished_loss"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("sample_rows", [500, 50_000])
def test_a_hold_out_by_time_takes_the_latest_rows(sample_rows):
    days = np.random.default_rng(0).permutation(len(TABLE))
    table = TABLE.assign(day=(pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d"))
    model = lrspark.train_logistic(
        table, "y", l2=1e-3, holdout_time="day", holdout=0.25, sample_rows=sample_rows
    )
    is_late = days >= len(table) - model.details["held_out"]["rows"]
    assert is_late.mean() == pytest.approx(0.25, abs=0.03)
    assert "day" not in model.coefficients
    assert any("day" in notice and "--features" in notice for notice in model.details["notices"])
    earlier = lrspark.train_logistic(TABLE[~is_late], "y", l2=1e-3)
    assert kept(model)["polished_loss"] == pytest.approx(
        lrspark.evaluate(earlier, TABLE[is_late])["log_loss"], rel=2e-3
    )


def test_a_hold_out_by_group_is_not_fooled_by_repeated_rows():
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(150, 120))).assign(
        y=random.integers(2, size=150), person=range(150)
    )
    visits = pd.concat([people] * 8)
    visits[0] += random.normal(0, 0.1, len(visits))  # or they would be seen as copies
    by_row = lrspark.train_logistic(visits, "y", exclude="person")
    by_person = lrspark.train_logistic(visits, "y", holdout_group="person")
    assert by_row.details["held_out"]["auc"] > 0.99
    assert by_person.details["held_out"]["auc"] < 0.65


def test_folds_share_the_passes():
    one, many = (
        lrspark.train_logistic(TABLE, "y", sample_rows=1000, **split)
        for split in ({"holdout": 0.2}, {"folds": 8})
    )
    assert many.details["held_out"]["rows"] == len(TABLE)
    assert many.details["passes"] <= one.details["passes"] + 4


def test_selection_by_auc():
    table, validation = TABLE[:3000], TABLE[3000:]
    model = lrspark.train_logistic(table, "y", select="auc", validation=validation)
    assert kept(model)["auc"] == max(entry.get("auc", 0) for entry in model.details["leaderboard"])
    assert kept(model)["auc"] == pytest.approx(
        roc_auc_score(validation.y, lrspark.score(model, validation).probability), abs=1e-3
    )


def test_a_threshold_is_stored_and_used(tmp_path):
    table = TABLE.query("y == 0 or index % 8 == 0")
    lrspark.save(lrspark.train_logistic(table, "y", threshold="f1"), tmp_path / "model.json")
    tuned = lrspark.load(tmp_path / "model.json")
    scored = lrspark.score(tuned, table)
    assert (scored.prediction == (scored.probability > tuned.threshold)).all()
    assert f1_score(table.y, scored.prediction) > f1_score(table.y, scored.probability > 0.5)
    assert lrspark.train_logistic(table, "y", l2=1, threshold=0.3).threshold == 0.3


def test_a_fit_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(newton, "_MOST_ROUNDS", 0)
    model = lrspark.train_logistic(classified(levels=(4,), classes=5), "y", l2=0)
    assert not model.details["converged"]
    assert "inference" not in model.details
    assert any("stopped short" in notice for notice in model.details["notices"])


def test_penalties_in_waves_give_the_same_choice(monkeypatch):
    at_once = lrspark.train_logistic(TABLE, "y")
    monkeypatch.setattr(ensemble, "_COEFFICIENTS_AT_ONCE", 2500)
    in_waves = lrspark.train_logistic(TABLE, "y")
    assert in_waves.details["passes"] > at_once.details["passes"]
    assert in_waves.details["l2"] == pytest.approx(at_once.details["l2"], rel=0.05)


def test_one_model_for_each_penalty_from_the_same_passes():
    penalties = [(0.1, 0.0), (1e-4, 0.0), (1e-3, 1e-3)]
    models = train_each(
        open_data(TABLE, None, {}, ()), Settings("y", sample_rows=1000), penalties, RunContext()
    )
    for model, (l2, l1) in zip(models, penalties, strict=True):
        alone = lrspark.train_logistic(TABLE, "y", l2=l2, l1=l1)
        np.testing.assert_allclose(chances(TABLE, model), chances(TABLE, alone), atol=5e-4)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=200), st.integers(2, 10), st.integers(0, 100))
def test_every_class_is_dealt_evenly_into_the_folds(labels, count, seed):
    labels = np.array(labels)
    folds = ValidationPlan(ROW, count).cut(stratified_lots(labels, np.random.default_rng(seed)))
    for label in set(labels):
        assert np.ptp(np.bincount(folds[labels == label], minlength=count)) <= 1


@pytest.mark.parametrize("settings", [{"l2": 0}, {"l2": 0.01, "polish": False}])
def test_a_constant_offset_only_moves_the_intercept(settings):
    table = classified()
    plain = lrspark.train_logistic(table, "y", sample_rows=200, **settings)
    moved = lrspark.train_logistic(table.assign(o=1000), "y", offset="o", sample_rows=200, **settings)
    assert moved.intercept == pytest.approx(plain.intercept - 1000)
    assert moved.details["held_out"]["log_loss"] == pytest.approx(plain.details["held_out"]["log_loss"])


def test_an_offset_on_the_wrong_scale_is_named():
    table = classified().assign(income=np.random.default_rng(0).normal(700, 100, 3000))
    notices = lrspark.train_logistic(table, "y", offset="income", l2=0).details["notices"]
    assert [notice for notice in notices if "log-odds" in notice] == notices != []


@pytest.mark.parametrize("settings", [{"select": "auc"}, {"threshold": "f1"}])
def test_validation_data_of_one_class_cannot_rank(settings):
    with pytest.raises(lrspark.DataError, match="both classes"):
        lrspark.train_logistic(TABLE, "y", validation=TABLE.query("y == 0"), **settings)


def test_a_penalty_is_not_chosen_on_held_out_rows_of_one_class():
    table = TABLE.assign(day=range(len(TABLE)), y=TABLE.y * (TABLE.index < 3000))
    with pytest.raises(lrspark.DataError, match="both classes"):
        lrspark.train_logistic(table, "y", holdout_time="day")


def test_a_rate_as_the_target_is_named():
    table = TABLE.assign(y=TABLE.index % 4 / 4)
    assert "class of its own" in lrspark.train_logistic(table, "y", l2=1).details["notices"][0]


@pytest.mark.parametrize("sample_rows", [2000, 50_000])
def test_the_default_search_finds_a_small_difference_between_columns(sample_rows):
    random = np.random.default_rng(0)
    start, hours = random.uniform(0, 8760, 6000), random.exponential(3, 6000)
    table = pd.DataFrame(
        {"x0": start, "x1": start + hours, "y": hours / 2 - 1.5 > random.logistic(size=6000)}
    )
    model = lrspark.train_logistic(table, "y", sample_rows=sample_rows)
    assert model.coefficients == pytest.approx({"x0": -0.5, "x1": 0.5}, abs=0.05)

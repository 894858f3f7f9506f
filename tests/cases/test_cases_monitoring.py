"""Adverse reasons, the drift of the score and comparisons, on both engines."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats

import lrspark


def loans(rows=3000, seed=0, shift=0.0):
    random = np.random.default_rng(seed)
    debt, income = random.normal(size=(2, rows))
    home = random.choice(["own", "rent", "other"], rows)
    risk = (debt + shift) - 0.7 * income + (home == "rent") - 2
    return {
        "debt": debt + shift,
        "income": income,
        "home": home,
        "y": np.where(risk + random.logistic(size=rows) > 0, "bad", "good"),
    }


@pytest.fixture(scope="module")
def models():
    """One that sees too little, and one with other columns and the classes the other way round."""
    table = pa.table(loans())
    return (
        lrspark.train_logistic(table, "y", features=["income", "home"], l2=0.01),
        lrspark.train_logistic(table, "y", features=["debt", "home"], positive="bad", l2=0.01),
    )


def test_adverse_reasons_are_the_positive_ones_largest_first(engine, models):
    table = pa.table(loans(200, seed=1))
    every = lrspark.score(models[1], table, reasons=2).to_pylist()
    adverse = engine.score(models[1], engine.frame(table), reasons=3, adverse=True).to_pylist()
    counts = set()
    for whole, own in zip(every, adverse, strict=True):
        amounts = {whole[f"reason_{rank}"]: whole[f"reason_{rank}_amount"] for rank in (1, 2)}
        names = sorted((name for name in amounts if amounts[name] > 0), key=amounts.get, reverse=True)
        counts.add(len(names))
        names += [None] * (3 - len(names))
        assert [own[f"reason_{rank}"] for rank in (1, 2, 3)] == names
        assert [own[f"reason_{rank}_amount"] for rank in (1, 2, 3)] == approx([*map(amounts.get, names)])
    assert counts == {0, 1, 2}


def test_the_drift_of_the_score_is_the_index_over_its_training_deciles(engine):
    before, now = loans(), loans(2000, seed=1, shift=0.8)
    model = engine.linear(engine.files(before, cuts=[1000]), "debt", features=["income", "home", "y"], l2=0)
    scores = [lrspark.score(model, pa.table(own))["prediction"].to_numpy() for own in (before, now)]
    edges = np.r_[-np.inf, np.quantile(scores[0], np.arange(1, 10) / 10), np.inf]
    shares = np.histogram(scores[1], edges)[0] / 2000
    del now["debt"]
    drift = engine.evaluate(model, engine.files(now, cuts=[700]))["score_drift"]
    assert drift == approx((shares - 0.1) @ np.log(shares / 0.1), rel=0.25)  # training keeps a sample


def test_a_comparison_is_a_paired_t_interval(engine, models, tmp_path, capsys):
    data = loans(1500, seed=1)
    folder, table = engine.files(data, cuts=[1, 600]), pa.table(data).filter(data["income"] > -1)
    old, new = (
        -stats.bernoulli.logpmf(
            table["y"].to_numpy() == model.classes[1], lrspark.score(model, table)["probability"].to_numpy()
        )
        for model in models
    )
    paths = tmp_path / "old.json", tmp_path / "new.json"
    for model, path in zip(models, paths, strict=True):
        lrspark.save(model, path)
    result = lrspark.compare(*models, folder, where="income > -1", require_better=True, spark=engine.spark)
    interval = stats.ttest_rel(new, old).confidence_interval()
    assert [result[key] for key in ("difference", "low", "high")] == approx([(new - old).mean(), *interval])
    assert [result[side]["log_loss"] for side in ("old", "new")] == approx([old.mean(), new.mean()])
    if engine.spark is None:
        assert result["new"] == lrspark.evaluate(models[1], folder, where="income > -1")
        assert engine.command("compare", *paths, folder, "--require-better") == 0
        assert "The new model is better" in capsys.readouterr().out
        assert engine.command("compare", *paths[::-1], folder, "--require-better", "--json") == 1
        printed = capsys.readouterr()
        assert json.loads(printed.out)["low"] > 0 and "not clearly better" in printed.err

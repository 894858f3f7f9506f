"""`evaluate` against scikit-learn's metrics, and drift against its definition."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx
from sklearn import metrics

import lrspark
from example_data import customers, example_model


def reference(model, scored, weight):
    truth, weights = scored[model.target], {"sample_weight": scored[weight] if weight else None}
    if not model.classes:
        return {
            "rmse": metrics.root_mean_squared_error(truth, scored.prediction, **weights),
            "mae": metrics.mean_absolute_error(truth, scored.prediction, **weights),
            "r2": metrics.r2_score(truth, scored.prediction, **weights),
        }
    chances = scored.filter(like="probability").squeeze()
    figures = {
        "log_loss": metrics.log_loss(truth, chances, **weights),
        "accuracy": metrics.accuracy_score(truth, scored.prediction, **weights),
    }
    if len(model.classes) == 2:
        figures["auc"] = metrics.roc_auc_score(truth, chances, **weights)
        figures["average_precision"] = metrics.average_precision_score(truth == "yes", chances, **weights)
        figures["brier"] = metrics.brier_score_loss(truth == "yes", chances, **weights)
    return figures


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("name", ["simple", "linear_by_group", "logistic", "multiclass"])
def test_metrics_and_segments_match_scikit_learn(name, weight):
    model, frame = example_model(name), customers(600, seed=1).to_pandas()
    frame.loc[::13, model.target] = None
    result = lrspark.evaluate(model, frame, weight=weight, by=["plan", "active"])
    scored = lrspark.score(model, frame).dropna(subset=model.target)
    pairs = [(result, scored)]
    for (plan, active), part in scored.fillna({"plan": "(missing)"}).groupby(["plan", "active"]):
        pairs.append((result["segments"].pop(f"{plan}, {str(active).lower()}"), part))
    assert not result["segments"]
    for ours, rows in pairs:
        expected = reference(model, rows, weight) | {"rows": len(rows)}
        assert {key: ours[key] for key in expected} == approx(expected, rel=1e-9)


def test_the_training_weights_apply_where_the_data_has_them():
    model, table = example_model("linear"), customers(seed=1)
    assert lrspark.evaluate(model, table) == lrspark.evaluate(model, table, weight="w")
    assert lrspark.evaluate(model, table.drop_columns("w"))["weight"] == 200


def test_segments_are_in_natural_order():
    frame = pd.DataFrame({"x": range(24), "y": range(24), "month": list(range(1, 13)) * 2})
    segments = lrspark.evaluate(lrspark.train_simple(frame, "y"), frame, by="month")["segments"]
    assert list(segments) == [str(month) for month in range(1, 13)]


def test_drift_is_the_same_with_labels_without_them_or_with_empty_ones():
    model, frame = example_model("logistic"), customers(2000, seed=1).to_pandas()
    frame["age"] += 30
    frame.loc[:999, "plan"] = "never seen"
    labelled = lrspark.evaluate(model, frame)
    shifts = {name: entry["shift"] for name, entry in labelled["drift"].items()}
    assert set(list(shifts)[:2]) == {"age", "plan"}
    assert [shifts[name] for name in ("age", "plan", "active", "note")] == ["major"] * 2 + ["stable"] * 2
    for unlabelled in (frame.drop(columns="churned"), frame.assign(churned=None)):
        result = lrspark.evaluate(model, unlabelled)
        assert (result["rows"], result["unseen"], result["drift"]) == (
            2000,
            {"plan": 1000},
            labelled["drift"],
        )
        assert "log_loss" not in result and "only drift" in result["notices"][0]


def test_the_stability_index_is_the_usual_sum():
    before, now = np.array([50, 30, 20]), np.array([20, 30, 50])
    frames = [
        pd.DataFrame({"level": np.repeat(["a", "b", None], counts), "x": np.repeat([1, 2, np.nan], counts)})
        for counts in (before, now)
    ]
    model = lrspark.train_linear(frames[0].assign(y=range(100)), "y", l2=1)
    expected = (now - before) @ np.log(now / before) / 100
    assert [entry["psi"] for entry in lrspark.evaluate(model, frames[1])["drift"].values()] == approx(
        [expected, expected], abs=1e-6
    )
    assert [entry["psi"] for entry in lrspark.evaluate(model, frames[0])["drift"].values()] == [0, 0]


def test_segments_whose_levels_read_alike_stay_apart():
    keys = {"a": ["p, q", "p", "", "(missing)"], "b": ["r", "q, r", "r", "r"]}
    table = pa.table(keys | {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]})
    assert len(lrspark.evaluate(lrspark.train_simple(table, "y"), table, by=["a", "b"])["segments"]) == 4

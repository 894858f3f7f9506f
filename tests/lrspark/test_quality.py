"""Default settings on public data, against scikit-learn with its penalty tuned by cross-validation.

For clinc150 the figures are lrspark's own, which are better than scikit-learn's loss of 0.3533.
"""

import numpy as np
import pandas as pd
import pytest

import lrspark
from support import shared

ADULT = [*(f"column{number}" for number in range(14)), "y"]


def adult(folder):
    test = folder / "test.csv"
    test.write_text(shared("data/adult/adult-test.csv").read_text().replace("K.", "K"))
    return shared("data/adult/adult-train.csv"), test, "y", {"names": ADULT}


def bank(folder):
    header, *rows = shared("data/bank/bank-additional-full.csv").read_text().splitlines()
    for name, is_test in (("train.csv", False), ("test.csv", True)):
        (folder / name).write_text(
            "\n".join([header, *(row for i, row in enumerate(rows) if (i % 5 == 4) == is_test)])
        )
    return folder / "train.csv", folder / "test.csv", "y", {}


def a9a(_):
    return shared("data/a9a/a9a"), shared("data/a9a/a9a.t"), "label", {}


def clinc150(_):
    table = pd.read_csv(shared("data/clinc150/clinc150.csv"))
    return *(table[table.split == part].drop(columns="split") for part in ("train", "test")), "intent", {}


@pytest.mark.parametrize(
    ("data", "loss", "metric", "least"),
    [
        (adult, 0.3176, "auc", 0.9054),
        (bank, 0.2854, "auc", 0.7734),
        (a9a, 0.3238, "auc", 0.9024),
        pytest.param(clinc150, 0.3508, "accuracy", 0.9153, marks=pytest.mark.cluster),
    ],
)
def test_default_settings_match_tuned_scikit_learn(tmp_path, data, loss, metric, least):
    train, test, target, reading = data(tmp_path)
    model = lrspark.train_logistic(train, target, exclude=["duration"] * (data is bank), **reading)
    metrics = lrspark.evaluate(model, test, **reading)
    assert model.details["converged"]
    assert metrics["log_loss"] <= loss * 1.003
    assert metrics[metric] >= least - 0.001


@pytest.mark.parametrize("data", [adult, a9a])
def test_the_default_search_is_as_good_as_an_exhaustive_one(tmp_path, data):
    train, test, target, reading = data(tmp_path)

    def test_loss(**settings):
        return lrspark.evaluate(
            lrspark.train_logistic(train, target, **settings, **reading), test, **reading
        )["log_loss"]

    assert test_loss() <= 1.001 * min(test_loss(l2=l2) for l2 in np.logspace(-5, -3, 9))

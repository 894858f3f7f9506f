"""More numeric columns than the full curvature matrix holds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import lrspark
from synthetic import chances, classified, design, deviations, model_objective, objective


@pytest.mark.parametrize("sample_rows", [50_000, 1000], ids=["on the driver", "in passes"])
@pytest.mark.parametrize(("numbers", "classes", "levels"), [(1200, 2, ()), (1200, 2, (30,)), (300, 4, (5,))])
def test_ridge_matches_scikit_learn_in_few_passes(sample_rows, numbers, classes, levels):
    table = classified(4000, numbers, levels, classes)
    model = lrspark.train_logistic(table, "y", l2=0.01, sample_rows=sample_rows)
    terms = design(table, model)
    scaled = terms / deviations(terms)
    centred = scaled - scaled.mean()
    peer = LogisticRegression(C=1 / (0.01 * len(table)), solver="newton-cg", tol=1e-8).fit(centred, table.y)
    theirs = objective(centred, table.y, peer.intercept_, peer.coef_.T, 0.01)
    assert model.details["converged"] and model.details["passes"] < 45
    assert model_objective(table, model) <= theirs * (1 + 1e-7)


@pytest.mark.parametrize(("numbers", "classes", "l1"), [(1200, 2, 0.01), (1400, 2, 2e-4), (300, 3, 0.005)])
def test_the_lasso_meets_the_conditions_of_its_optimum(numbers, classes, l1):
    table = classified(3000, numbers, classes=classes)
    model = lrspark.train_logistic(table, "y", l1=l1, l2=0.01)
    terms = design(table, model)
    scale = deviations(terms)
    predicted = lrspark.score(model, table).filter(like="probability").to_numpy()
    errors = predicted - np.eye(classes)[table.y][:, -predicted.shape[1] :]
    slopes = model.slopes * scale[:, None]
    gradient = ((terms - terms.mean()) / scale).T.to_numpy() @ errors / len(table) + 0.01 * slopes
    assert model.details["converged"]
    np.testing.assert_allclose(gradient[slopes != 0], -l1 * np.sign(slopes[slopes != 0]), atol=2e-5)
    assert np.abs(gradient[slopes == 0]).max() <= l1 + 2e-5


def test_constant_and_repeated_positions_do_no_harm():
    random = np.random.default_rng(0)
    few = random.normal(size=(500, 3))
    vectors = np.hstack([np.tile(few, 300), np.ones((500, 600))])
    table = pd.DataFrame({"v": list(vectors), "y": few[:, 0] > random.logistic(size=500)})
    model = lrspark.train_logistic(table, "y", l2=0.3)
    alone = lrspark.train_logistic(pd.DataFrame(few).add_prefix("x").assign(y=table.y), "y", l2=0.001)
    np.testing.assert_allclose(model.slopes[:3] * 300, alone.slopes, atol=1e-4)
    assert not model.slopes[900:].any()


def test_the_default_search_goes_past_its_first_penalties():
    table = classified(3000, numbers=3000)
    table["y"] ^= np.random.default_rng(0).random(3000) < 0.2
    training, test = table[:1000], table[1000:]
    model = lrspark.train_logistic(training, "y")
    strongest_of_ten = lrspark.train_logistic(training, "y", l2=1000 / len(training))
    assert model.details["l2"] > 1000 / len(training)
    assert log_loss(test.y, chances(test, model)) < log_loss(test.y, chances(test, strongest_of_ten))


def test_nearly_separated_classes_converge():
    random = np.random.default_rng(0)
    labels = random.integers(5, size=2000)
    values = random.normal(size=(2000, 30)) @ random.normal(size=(30, 400)) / 5
    values += random.normal(0, 0.2, (2000, 400)) + random.normal(0, 0.1, (5, 400))[labels]
    model = lrspark.train_logistic(pd.DataFrame(values).assign(y=labels), "y", l2=1e-4)
    assert model.details["converged"] and model.details["passes"] < 70

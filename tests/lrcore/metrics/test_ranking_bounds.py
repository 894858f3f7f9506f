import pickle
from functools import reduce
from operator import add

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from lrcore.metrics.ranking import Ranking

ROWS = 1_200_000


def logistic(rng, intercept, scale=1.5):
    scores = rng.normal(intercept, scale, ROWS)
    return scores, (rng.logistic(size=ROWS) < scores).astype(int)


def tie_with_near_neighbours(rng):
    scores, labels = logistic(rng, 0)
    return np.where(np.abs(scores) < 0.5, 0.25, 0.25 + scores * 1e-9), labels


def concentrated_and_wild(rng):
    scores, labels = logistic(rng, 0)
    return np.where(np.abs(scores) < 3, 7 + scores * 1e-8, scores * 1e200), labels


def many_ties_among_the_rest(rng):
    scores, labels = logistic(rng, -1)
    return np.where(rng.random(ROWS) < 0.4, scores.round(2), scores), labels


def descending(rng):
    scores, labels = logistic(rng, 0)
    order = np.argsort(-scores)
    return scores[order], labels[order]


def in_a_tree(pieces):
    half = len(pieces) // 2
    return in_a_tree(pieces[:half]) + in_a_tree(pieces[half:]) if half else pieces[0]


@pytest.mark.parametrize(
    ("make", "weighted"),
    [
        (lambda rng: logistic(rng, 0), True),
        (lambda rng: logistic(rng, -14, 2.5), False),
        (tie_with_near_neighbours, False),
        (concentrated_and_wild, False),
        (many_ties_among_the_rest, False),
        (descending, False),
    ],
)
def test_the_bound_holds_and_is_small(make, weighted):
    rng = np.random.default_rng(1)
    scores, labels = make(rng)
    weights = rng.lognormal(size=ROWS) if weighted else np.ones(ROWS)
    exact = {
        "auc": roc_auc_score(labels, scores, sample_weight=weights),
        "average_precision": average_precision_score(labels, scores, sample_weight=weights),
    }
    pieces = [
        Ranking.of(*part) for part in zip(*(np.split(a, 120) for a in (scores, labels, weights)), strict=True)
    ]
    for total in (reduce(add, pieces), in_a_tree(pieces)):
        figures = total.present()
        for name, value in exact.items():
            assert abs(figures[name] - value) <= figures[f"{name}_error_bound"] + 1e-10
            assert figures[f"{name}_error_bound"] < 1e-4


def test_memory_does_not_grow_with_the_rows():
    rng = np.random.default_rng(2)
    total = Ranking.of(np.zeros(1), np.ones(1))
    for _ in range(40):
        total += Ranking.of(rng.normal(size=100_000), np.zeros(100_000))
    assert len(pickle.dumps(total)) < 13e6  # the rows themselves are 64 MB
    assert total.auc == pytest.approx(0.5, abs=1e-3)


def test_few_distinct_scores_stay_exact():
    scores, labels = logistic(np.random.default_rng(3), 0)
    scores = scores.round(4)
    figures = reduce(add, map(Ranking.of, np.split(scores, 50), np.split(labels, 50))).present()
    assert figures["auc_error_bound"] == figures["average_precision_error_bound"] == 0
    assert figures["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)
    assert 50 < len(figures["roc"]) <= 100
    assert 50 < len(figures["precision_recall"]) <= 100


def test_a_constant_score_ranks_nothing():
    figures = Ranking.of(np.array([0.0, -0.0] * 500), np.arange(1000) < 10).present()
    assert (figures["auc"], figures["average_precision"]) == pytest.approx((0.5, 0.01))
    assert [group["lift"] for group in figures["lift"]] == pytest.approx([1] * 10)


def test_lift_counts_from_the_best_score():
    lift = Ranking.of(np.arange(20.0), np.isin(np.arange(20), [19, 18, 16, 0])).present()["lift"]
    assert [group["lift"] for group in lift] == pytest.approx([5, 2.5, 0, 0, 0, 0, 0, 0, 0, 2.5])
    assert (lift[1]["captured"], lift[1]["cumulative_lift"]) == pytest.approx((0.75, 3.75))

import json
from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.calibration import calibration_curve

from lrcore.errors import DataError
from lrcore.metrics.classification import ClassTotals
from lrcore.metrics.regression import RegressionTotals

pytestmark = pytest.mark.filterwarnings("error")


def classified(classes, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    signal = labels[:, None] - 0.5 if classes == 2 else np.eye(classes)[labels]
    return (signal + rng.normal(size=signal.shape)).round(1), labels, rng.integers(4, size=rows) * 0.7


def assert_same(left, right):
    if isinstance(left, dict):
        assert list(left) == list(right)
        assert_same(list(left.values()), list(right.values()))
    elif isinstance(left, list):
        for pair in zip(left, right, strict=True):
            assert_same(*pair)
    elif right is None:
        assert left is None
    else:
        assert left == pytest.approx(right, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("classes", [2, 4])
def test_class_figures_match_scikit_learn(classes):
    margins, labels, weights = classified(classes)
    figures = ClassTotals.of(margins, labels, weights, threshold=0.4).present("abcd"[:classes])
    chances = expit(margins[:, 0]) if classes == 2 else softmax(margins, axis=1)
    predicted = (chances > 0.4).astype(int) if classes == 2 else chances.argmax(axis=1)
    shares = np.bincount(labels, weights) / weights.sum()
    constant = np.broadcast_to(shares[1] if classes == 2 else shares, chances.shape)
    for name, peer in (("log_loss", metrics.log_loss), ("brier", metrics.brier_score_loss)):
        assert_same(figures[name], peer(labels, chances, sample_weight=weights))
        assert_same(figures["baseline"][name], peer(labels, constant, sample_weight=weights))
    assert_same(figures["accuracy"], metrics.accuracy_score(labels, predicted, sample_weight=weights))
    assert_same(figures["confusion"], metrics.confusion_matrix(labels, predicted, sample_weight=weights))
    expected = metrics.precision_recall_fscore_support(labels, predicted, sample_weight=weights)
    assert_same([list(row.values()) for row in figures["per_class"].values()], np.transpose(expected))


def test_ranking_matches_its_definitions():
    margins, labels, weights = classified(2)
    figures = ClassTotals.of(margins, labels, weights).present("ab")
    for name, peer in (
        ("auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
    ):
        assert_same(figures[name], peer(labels, margins, sample_weight=weights))
    false, true, _ = metrics.roc_curve(labels, margins, sample_weight=weights, drop_intermediate=False)
    assert_same([list(point.values()) for point in figures["roc"]], np.column_stack([false, true]))
    assert_same(figures["gini"], 2 * metrics.roc_auc_score(labels, margins, sample_weight=weights) - 1)
    assert_same(figures["ks"], np.abs(true - false).max())
    backwards = ClassTotals.of(-margins, labels).present("ab")
    assert_same(backwards["ks"], ks_2samp(margins[labels == 0, 0], margins[labels == 1, 0]).statistic)


@pytest.mark.parametrize("outputs", [1, 3])
def test_calibration_has_bins_of_equal_size_however_rare_a_class_is(outputs):
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(10_000, outputs))
    margins[:, 0] -= 5
    labels = (margins + rng.gumbel(size=margins.shape)).argmax(axis=1)
    chances, hits = softmax(margins, axis=1).max(axis=1), labels == margins.argmax(axis=1)
    if outputs == 1:
        chances = expit(margins[:, 0])
        labels = hits = rng.random(10_000) < chances
    bins = ClassTotals.of(margins, labels).present("abc"[: max(outputs, 2)])["calibration"]
    observed, predicted = calibration_curve(hits, chances, n_bins=10, strategy="quantile")
    tenths = np.sort(chances).reshape(10, -1)
    expected = np.column_stack([tenths[:, 0], tenths[:, -1], [1000] * 10, predicted, observed])
    assert_same([list(own.values()) for own in bins], expected)


def test_calibration_shares_a_tie_among_its_bins():
    bins = ClassTotals.of(np.zeros((4, 1)), np.array([0, 0, 0, 1])).present("ab")["calibration"]
    assert_same(bins, [{"low": 0.5, "high": 0.5, "weight": 0.4, "predicted": 0.5, "observed": 0.25}] * 10)


@pytest.mark.parametrize("rule", ["f1", "youden"])
def test_no_threshold_beats_the_best(rule):
    margins, labels, weights = classified(2)
    chances = expit(margins[:, 0])
    peer = metrics.f1_score if rule == "f1" else metrics.balanced_accuracy_score
    chosen = ClassTotals.of(margins, labels, weights).best_threshold(rule)
    merits = [peer(labels, chances > cut, sample_weight=weights) for cut in (chosen, 0, *np.unique(chances))]
    assert merits[0] == pytest.approx(max(merits))


def test_a_threshold_needs_two_classes():
    with pytest.raises(DataError, match="two classes"):
        ClassTotals.of(np.zeros((3, 1)), np.ones(3, int)).best_threshold("f1")


def test_a_weight_counts_as_copies_of_the_row():
    margins, labels, _ = classified(2)
    copies = np.arange(400) % 3
    weighted = ClassTotals.of(margins, labels, copies.astype(float)).present("ab")
    copied = ClassTotals.of(margins.repeat(copies, axis=0), labels.repeat(copies)).present("ab")
    assert_same(weighted, copied | {"rows": np.count_nonzero(copies)})


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 40), st.lists(st.integers(0, 40), max_size=45), st.integers(0, 99))
def test_any_split_matches_the_whole(rows, cuts, seed):
    def check(summarise, columns, *names):
        merged = reduce(add, map(summarise, *(np.split(column, sorted(cuts)) for column in columns)))
        plain = json.loads(json.dumps(merged.present(*names), allow_nan=False))
        assert_same(plain, summarise(*columns).present(*names))

    check(ClassTotals.of, classified(2, rows, seed), "ab")
    margins, labels, weights = classified(3, rows, seed)
    check(ClassTotals.of, (margins, labels, weights), "abc")
    check(RegressionTotals.of, (margins[:, 0] + 1e12, margins[:, 1] + 1e12, weights))


def test_one_class_has_no_auc():
    figures = ClassTotals.of(np.array([[-np.inf], [np.inf]]), np.zeros(2, int)).present("ab")
    assert figures["auc"] is figures["average_precision"] is figures["per_class"]["b"]["recall"] is None
    assert np.isfinite(figures["log_loss"])


@pytest.mark.parametrize("offset", [0, 2.0**40])
def test_regression_figures_match_scikit_learn_at_any_offset(offset):
    rng = np.random.default_rng(0)
    targets, weights = rng.integers(99, size=200) / 8, rng.random(200)
    predictions = targets + rng.integers(-9, 9, size=200) / 8
    figures = RegressionTotals.of(predictions + offset, targets + offset, weights).present()
    peers = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    for name, peer in peers.items():
        assert_same(figures[name], peer(targets, predictions, sample_weight=weights))
    assert_same(figures["baseline"]["rmse"], np.cov(targets, aweights=weights, ddof=0) ** 0.5)


def test_a_constant_target_has_no_r2():
    piece = RegressionTotals.of(np.zeros(3), np.full(3, 0.1), np.array([0.1, 0.7, 0.3]))
    assert (piece + piece).present()["r2"] is None

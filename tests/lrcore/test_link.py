import numpy as np
import pytest
from scipy import special

from lrcore.link import log_loss_terms, probabilities

pytestmark = pytest.mark.filterwarnings("error")


def test_two_classes_match_scipy_in_both_tails():
    margins = np.array([-700, -40, -1, 0, 1e-9, 3, 40, 700.0])
    np.testing.assert_allclose(probabilities(margins[:, None])[:, 0], special.expit(margins), rtol=1e-14)
    for label, sign in ((1, 1), (0, -1)):
        losses = log_loss_terms(margins[:, None], np.full(8, label))
        np.testing.assert_allclose(losses, -special.log_expit(sign * margins), rtol=1e-14)


def test_several_classes_match_scipy():
    margins = np.random.default_rng(0).normal(1000, 20, (50, 4))
    labels = np.arange(50) % 4
    np.testing.assert_allclose(probabilities(margins), special.softmax(margins, axis=1), rtol=1e-12)
    expected = -special.log_softmax(margins, axis=1)[np.arange(50), labels]
    np.testing.assert_allclose(log_loss_terms(margins, labels), expected, atol=1e-12)


def test_infinite_margins_give_certainty_and_finite_losses():
    two = np.array([[np.inf], [-np.inf], [-1e308]])
    three = np.array([[np.inf, 0, -np.inf], [np.inf, np.inf, 0], [-np.inf] * 3])
    assert probabilities(two).tolist() == [[1], [0], [0]]
    assert probabilities(three).tolist() == [[1, 0, 0], [0.5, 0.5, 0], [1 / 3] * 3]
    assert log_loss_terms(two, np.array([1, 0, 0])).tolist() == [0, 0, 0]
    assert np.isfinite(log_loss_terms(two, np.array([0, 1, 1])).sum())
    assert np.isfinite(log_loss_terms(three, np.array([2, 2, 2])).sum())

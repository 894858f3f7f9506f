import math

import numpy as np
import pytest
from scipy import sparse

from lrcore.mahout.learner import Learner
from lrcore.mahout.model import Recipe
from lrcore.mahout.printing import Summary, fixed


def plainly(rows, classes, rate, l1):
    """Mahout's algorithm, one number at a time."""
    size = rows.shape[1]
    beta, counts, visited = [0.0] * size, [20] * size, [0] * size

    def rate_at(step):
        return rate * 0.999**step * (step + 10) ** -0.5

    def shrink(slot, step):
        owed = l1 * rate_at(step) * math.sqrt(20 / counts[slot]) * (step - visited[slot])
        beta[slot], visited[slot] = math.copysign(max(abs(beta[slot]) - owed, 0), beta[slot]), step

    for step, (row, label) in enumerate(zip(rows.tolist(), classes.tolist(), strict=True)):
        active = [slot for slot in range(size) if row[slot]]
        for slot in active:
            shrink(slot, step)
        error = label - 1 / (1 + math.exp(-sum(beta[slot] * row[slot] for slot in active)))
        for slot in active:
            beta[slot] += error * rate_at(step) * math.sqrt(20 / counts[slot]) * row[slot]
            counts[slot] += 1
    for slot in range(size):
        shrink(slot, len(classes) + 1)
    return beta, counts


@pytest.mark.parametrize("l1", [0, 1e-4, 0.05])
def test_the_shortcuts_of_a_long_run_change_nothing(l1):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60_000, 6)) * (rng.random((60_000, 6)) < 0.6)
    rows[:50_000, 5] = 0  # first seen after the rest have settled: it must still get its tiny coefficient
    classes = (rng.logistic(size=60_000) < rows[:, 0] - rows[:, 1] + 2 * rows[:, 5]).astype(int)
    learner = Learner(Recipe("y", {}, 6, False, l1, 2.0))
    for part in np.split(np.arange(60_000), [0, 1, 7_000]):
        learner.learn(sparse.csr_array(rows[part]), classes[part])
    model, (beta, counts) = learner.finish(("a", "b")), plainly(rows, classes, 2.0, l1)
    assert 0 < beta[5] < 1e-18
    np.testing.assert_allclose(model.beta, beta, rtol=1e-11, atol=0)
    assert model.counts.tolist() == counts


def test_numbers_round_as_in_java():
    values = [0.125, -0.125, 1.005, 0.1249, -0.001, -0.0, 1e23]
    assert [fixed(value, 2) for value in values] == [
        *("0.13", "-0.13", "1.01", "0.12", "-0.00", "-0.00"),
        "1" + "0" * 23 + ".00",
    ]
    assert fixed(5e-10, 9) == "0.000000001"


def test_the_summary_does_not_depend_on_the_blocks():
    rng = np.random.default_rng(0)
    scores, classes = rng.random(60) ** 9, rng.integers(2, size=60)
    whole, pieces = Summary(), Summary()
    whole.add(scores, classes)
    for part in np.split(np.arange(60), [1, 2, 40]):
        pieces.add(scores[part], classes[part])
    assert [pieces.auc_line(), *pieces.confusion_lines()] == [whole.auc_line(), *whole.confusion_lines()]

"""Constrained fits of pairs, and of many bounds, are at the optimum by SciPy's account."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize, nnls
from scipy.special import expit, log_softmax

import lrspark
from lrcore.bounds import Bounds
from lrcore.columns.block import TableBlock
from lrcore.fit import train
from lrcore.terms.axes import Knots
from lrcore.terms.smooth import Smooth


def matrix_of(encoded, columns):
    block = TableBlock(pa.table(columns))
    terms = np.hstack([term.matrix(block).toarray() for term in encoded.encoding.terms])
    return np.column_stack([np.ones(block.rows), (terms - encoded.scaling.centre) / encoded.scaling.scale])


@pytest.mark.parametrize("l1", [0, 0.003])
def test_pairs_are_the_best_of_all_that_keep_their_directions(monkeypatch, l1):
    """The gradient must be a positive mix of the rises that are 0, over a grid of all knots and levels."""
    random, results, to_model = np.random.default_rng(1), [], train.to_model
    monkeypatch.setattr(train, "to_model", lambda *given: results.append(given[0]) or to_model(*given))
    a, b, group = (
        random.integers(0, 9, 6000) / 2 - 2,
        random.integers(0, 7, 6000) / 2,
        random.integers(0, 3, 6000),
    )
    y = random.random(6000) < expit(np.sin(2 * a) + a * (group - 0.5) - np.tanh(b - 1.5) * (1 + a))
    columns = {"a": a, "b": b, "g": np.array(list("pqr"))[group]}
    settings = {"l2": 0.001, "l1": l1, "shape": "pairs", "holdout": 0.2, "increasing": "a", "decreasing": "b"}
    lrspark.train_logistic(pa.table(columns | {"y": y}), "y", **settings)
    ensemble, final = results[0].ensemble, results[0].winner.refit
    encoded, point, lasso = ensemble.encoded, final.trial[:, 0], ensemble.problem.lasso(final.penalty)[:, 0]
    axes = [term.axes for term in encoded.encoding.terms if isinstance(term, Smooth)]
    assert sum(len(own) == 2 for own in axes) >= 2

    def sweep(name):
        knots = [
            axis.knots for own in axes for axis in own if isinstance(axis, Knots) and axis.column.name == name
        ]
        return np.r_[-9, np.unique(np.concatenate(knots)), 9, np.nan]

    cells = np.meshgrid(sweep("a"), sweep("b"), list("pqrz"), indexing="ij")
    grid = matrix_of(encoded, dict(zip("abg", map(np.ravel, cells), strict=True))).reshape(
        *cells[0].shape, -1
    )
    rises = np.vstack(
        [
            *np.diff(grid[:-1], axis=0).reshape(-1, len(point)),
            *-np.diff(grid[:, :-1], axis=1).reshape(-1, len(point)),
        ]
    )
    assert (rises @ point).min() >= 0

    x = matrix_of(encoded, columns)
    gradient = (expit(x @ point) - y) @ x / len(y) + ensemble.problem.ridge(final.penalty).times(final.trial)[
        :, 0
    ]
    gradient += lasso * np.sign(point)
    is_zero = (point == 0) & (lasso > 0)
    # A zero's penalty can push by up to its lasso either way: two parts that add up to that.
    spare = np.eye(len(point))[is_zero]
    pushes = np.vstack([rises[rises @ point < 1e-7], spare, -spare])
    sums = np.hstack([np.zeros((len(spare), len(pushes) - 2 * len(spare))), *[np.eye(len(spare))] * 2])
    _, left = nnls(np.vstack([pushes.T, sums]), np.r_[gradient, lasso[is_zero]], maxiter=100_000)
    assert left < 1e-3 * np.linalg.norm(gradient) and np.linalg.norm(gradient) > 1e-3


@pytest.mark.parametrize(("classes", "width"), [(2, 1300), (4, 30)])
def test_many_bounds_equal_scipys(classes, width):
    random, outputs, rows = np.random.default_rng(2), classes if classes > 2 else 1, 600
    x = random.normal(size=(rows, width)) + random.normal(size=(rows, 1)) / 3 + 0.5
    y = (x[:, :classes] + random.gumbel(size=(rows, classes))).argmax(axis=1)
    low, high = np.full((2, outputs, 1 + width), [[[-0.01]], [[0.3]]])

    def objective(flat):
        point = flat.reshape(outputs, -1)
        margins = np.pad(point[:, 0] + x @ point[:, 1:].T, [(0, 0), (classes - outputs, 0)])
        logs, pull = log_softmax(margins, axis=1), 0.1 * point * np.r_[0, x.var(axis=0)]
        errors = (np.exp(logs) - np.eye(classes)[y])[:, -outputs:] / rows
        gradient = np.column_stack([errors.sum(axis=0), errors.T @ x]) + pull
        return np.vdot(pull, point) / 2 - logs[np.arange(rows), y].mean(), gradient.ravel()

    limits, options = list(zip(low.flat, high.flat, strict=True)), {"ftol": 0, "gtol": 1e-9}
    expected = minimize(objective, np.zeros(low.size), jac=True, bounds=limits, options=options)
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(x.ravel(), width), "y": y})
    model = lrspark.train_logistic(table, "y", l2=0.1, bounds=Bounds(low.tolist(), high.tolist()))
    assert model.describe()["converged"]
    np.testing.assert_allclose(model.slopes.T, expected.x.reshape(outputs, -1)[:, 1:], atol=1e-4)

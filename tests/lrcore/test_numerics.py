"""Properties of the optimiser's parts."""

from functools import reduce

import numpy as np
import pyarrow as pa
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import lrspark
from lrcore.dataset import merge
from lrcore.families import Classes
from lrcore.link import log_loss_terms
from lrcore.solvers.examples import Examples
from lrcore.solvers.objective import Objective
from lrcore.solvers.preconditioner.coarse_space import CoarseSpace
from lrcore.solvers.preconditioner.low_rank import Spectrum
from lrcore.solvers.preconditioner.matrix import CoarseMatrix, Preconditioner
from lrcore.solvers.preconditioner.tails import Tails
from lrcore.solvers.problem import Problem, Ridge
from lrcore.terms.design import Design
from lrcore.validation import NO_FOLD

ROWS, TERMS = 60, 1 + 3 + 8
OWNERS = np.array([-1, 0, 1, 2, *[3] * 5, *[4] * 3])
seeds, class_counts = st.integers(0, 1000), st.sampled_from([2, 3])


def problem(seed, classes):
    random = np.random.default_rng(seed)
    levels = np.hstack([np.eye(5)[random.integers(5, size=ROWS)], np.eye(3)[random.integers(3, size=ROWS)]])
    design = Design(
        random.normal(size=(3, ROWS)),
        random.normal(size=3),
        random.uniform(1, 2, 3),
        sparse.csr_array(levels),
    )
    labels, folds = random.integers(classes, size=ROWS), random.integers(2, size=ROWS)
    examples = Examples(design, labels, folds, random.uniform(0.1, 2, ROWS), None)
    return examples, random.normal(size=(2, TERMS, 1 if classes == 2 else classes)), random


def family(outputs):
    return Classes.of(tuple(range(max(outputs, 2))))


def space(sampled, outputs):
    ones, sample = np.ones((TERMS, 1)), Design(np.empty((3, 10_000)), np.zeros(3), np.ones(3), None)
    start, density = np.zeros((TERMS, outputs)), np.divide(sampled, sample.rows)
    known = Problem(family(outputs), start, 1.0, ones, ones > 0, ones, ones, OWNERS, density)
    return CoarseSpace.choose(known, sample, sample_rows=sample.rows, wants_exact=False)


@given(seeds, class_counts, st.lists(st.integers(1, ROWS - 1), max_size=5, unique=True))
def test_sums_over_any_split_equal_those_of_the_whole(seed, classes, cuts):
    examples, points, _ = problem(seed, classes)
    objective = Objective(
        family(points.shape[2]),
        points,
        np.array([0, NO_FOLD]),
        True,
        (0, space([99] * 6 + [0] * 6, points.shape[2])),
    )
    pieces = [examples.take(rows) for rows in np.split(np.arange(ROWS), sorted(cuts))]
    merged, whole = reduce(merge, map(objective, pieces), None), objective(examples)
    for name, expected in vars(whole).items():
        np.testing.assert_allclose(getattr(merged, name), expected, rtol=1e-5, atol=1e-9)


@given(seeds, class_counts)
def test_gradient_and_hessian_match_finite_differences(seed, classes):
    examples, points, random = problem(seed, classes)
    point, step = points[0], 1e-5 * random.normal(size=points[0].shape)
    three = np.array([point, point + step, point - step])
    sums = Objective(
        family(points.shape[2]), three, np.full(3, 1), True, (0, space([99] * TERMS, point.shape[1]))
    )(examples)
    np.testing.assert_allclose(
        np.vdot(sums.gradients[0], step), (sums.totals[1, 1] - sums.totals[2, 1]) / 2, atol=1e-10
    )
    np.testing.assert_allclose(
        sums.hessian[0] @ step.ravel(), (sums.gradients[1] - sums.gradients[2]).ravel() / 2, atol=1e-10
    )
    np.testing.assert_allclose(
        sums.diagonals[0].ravel(), sums.hessian[0].diagonal()[4 * point.shape[1] :], rtol=1e-5
    )


@given(seeds, class_counts, st.lists(st.sampled_from([0, 99]), min_size=TERMS, max_size=TERMS), st.booleans())
def test_solving_with_the_curvature_undoes_multiplying_by_it(seed, classes, sampled, is_wide):
    examples, points, random = problem(seed, classes)
    coarse, ridge = space(sampled, points.shape[2]), np.full((TERMS, 1), 0.1)
    diagonal, correction = random.uniform(0.5, 2, points[0].shape), None
    if is_wide:
        slots, is_tail = (
            np.maximum(coarse.slots - 3, 0),
            coarse.is_tail | np.isin(np.arange(TERMS), [1, 2, 3]),
        )
        coarse = CoarseSpace(slots, is_tail, coarse.is_coupled, wide=3)
        diagonal[1:4], correction = Spectrum.of(examples, np.ones(3), has_all_rows=True).split(
            diagonal[1:4], ridge[1:4]
        )
    grams = Objective(family(points.shape[2]), points[:1], np.array([NO_FOLD]), hessian_of=(0, coarse))(
        examples
    ).hessian
    tails = Tails.of(coarse, diagonal, ridge)
    matrix = CoarseMatrix.penalised(
        coarse, grams, Ridge(ridge * tails.shape), np.ones((TERMS, 1), bool), 1e-12
    )
    curvature = Preconditioner(coarse, matrix, tails, correction)
    vector, everything = points[1], curvature.among(np.arange(points[1].size))
    product = everything.times(vector.ravel())
    np.testing.assert_allclose(everything.matrix() @ vector.ravel(), product, atol=1e-8)
    np.testing.assert_allclose(curvature.solve(product.reshape(vector.shape)), vector, atol=1e-4)


@given(
    st.lists(st.floats(-1e6, 1e6), min_size=6, max_size=6),
    st.sampled_from([1, 3]),
    st.sampled_from([np.float32, float]),
)
def test_the_training_loss_is_the_scoring_loss_at_any_margin(values, outputs, dtype):
    margins = np.array(values, dtype).reshape(outputs, -1)
    labels = np.arange(margins.shape[1]) % 2
    losses, slopes, *_ = family(outputs).derivatives(margins[None].copy(), labels)
    np.testing.assert_allclose(losses[0], log_loss_terms(margins.T, labels), rtol=1e-5, atol=1e-6)
    assert (np.abs(slopes) <= 1).all()


def test_standard_errors_summed_by_strip_are_statsmodels():
    random = np.random.default_rng(0)
    x = random.normal(size=(40_000, 30))
    y = x[:, 0] + random.logistic(size=len(x)) > 0
    table = pa.table({f"x{place}": column for place, column in enumerate(x.T)} | {"y": y})
    for robust, kind in (False, "nonrobust"), (True, "HC0"):
        tests = lrspark.train_logistic(table, "y", l2=0, robust=robust, sample_rows=2000).details["inference"]
        expected = sm.Logit(y, sm.add_constant(x)).fit(disp=False, cov_type=kind).bse
        np.testing.assert_allclose([test["se"] for test in tests.values()], expected, rtol=1e-5)

from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lrcore.dataset import merge
from lrcore.score.residuals import CELLS, Density


@given(
    seed=st.integers(0, 999),
    centre=st.sampled_from([0, -5, 1e12]),
    scale=st.sampled_from([0, 1e-3, 1, 1e200]),
    cuts=st.lists(st.integers(0, 400), max_size=6),
)
def test_any_split_matches_the_whole(seed, centre, scale, cuts):
    random = np.random.default_rng(seed)
    points, weights = centre + scale * random.standard_t(3, (2, 400)), random.integers(3, size=400) * 1.0
    pieces = np.split(np.arange(400), sorted(cuts))
    merged = reduce(merge, (Density.of(points[:, piece], weights[piece]) for piece in pieces))
    whole = Density.of(points, weights)
    assert merged.powers == whole.powers
    np.testing.assert_array_equal(merged.weights, whole.weights)
    np.testing.assert_allclose(merged.points, whole.points, atol=2.0 ** (max(whole.powers) - 10))


def test_cells_hold_what_a_histogram_counts():
    points = np.random.default_rng(0).normal(size=(2, 50_000))
    density = Density.of(points, np.ones(50_000))
    edges = [np.arange(-CELLS, CELLS + 1) * 2.0**power for power in density.powers]
    counts = np.histogram2d(*points, edges)[0]
    np.testing.assert_array_equal(density.weights, counts[counts > 0])


def test_bands_follow_the_mean_and_skip_what_is_not_finite():
    x = np.append(np.linspace(0, 10, 1000), np.nan)
    across, up = Density.of(np.array([x, 3 * x - 1]), np.ones(1001)).bands(10)
    np.testing.assert_allclose(across, np.arange(10) + 0.5, atol=0.1)
    np.testing.assert_allclose(up, 3 * across - 1, atol=1e-3)

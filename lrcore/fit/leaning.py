"""Linear fits for groups that lean on what all groups share, each as far as its own rows fall short."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from lrcore.fit.groups import Grouped
from lrcore.solvers.comoments import Comoments
from lrcore.solvers.group_rows import GroupRows
from lrcore.solvers.mixed import group_coefficients, likeliest_ridge, likeliest_variances
from lrcore.terms.encoding import Encoding
from lrcore.terms.scaling import Scaling

# How far groups differ is judged on a sample of them, within a budget of multiplications for each step.
_FEWEST_JUDGED, _MOST_JUDGED, _BUDGET = 8, 2000, 10**9


@dataclass(frozen=True)
class Leaning:
    """Arrays have the groups along their first axis."""

    intercepts: np.ndarray
    slopes: np.ndarray
    error: np.ndarray
    has_too_few: np.ndarray  # rows for a fit of its own
    # Standard deviations between groups, in the target's units: of an average row, and of the slopes' effect.
    level_spread: float
    slope_spread: float


def _factors(scaling: Scaling) -> np.ndarray:
    """What puts the terms on the scale of the penalty. The target comes first, and stays as it is."""
    return np.r_[1, 1 / (scaling.scale * scaling.leniency)]


def _rows(statistics: Comoments, whole: Comoments, scaling: Scaling, has_intercept: bool) -> GroupRows:
    means = whole.moments.gap(statistics.moments)[0] if has_intercept else statistics.moments.mean
    return GroupRows.of(statistics, means.T, _factors(scaling), has_intercept)


def overall_ridge(whole: Comoments, scaling: Scaling, has_intercept: bool) -> float:
    return likeliest_ridge(_rows(whole, whole, scaling, has_intercept))


def _judged(found: Grouped[Comoments], rows: GroupRows) -> np.ndarray:
    """The largest groups and an even spread of the rest, whatever order they came in."""
    groups, height, width = rows.terms.shape
    count = int(np.clip(_BUDGET // (height * width**2), _FEWEST_JUDGED, _MOST_JUDGED))
    if groups <= count:
        return np.arange(groups)
    by_key = pc.sort_indices(found.keys).to_numpy()
    by_size, largest = by_key[np.argsort(-rows.counts[by_key], kind="stable")], count // 4
    return by_size[np.r_[:largest, np.linspace(largest, groups - 1, count - largest).astype(int)]]


def lean(
    found: Grouped[Comoments], whole: Comoments, encoding: Encoding, scaling: Scaling, has_intercept: bool
) -> Leaning:
    rows = _rows(found.state, whole, scaling, has_intercept)
    variances = likeliest_variances(rows[_judged(found, rows)], encoding.owners)
    coefficients = group_coefficients(rows, variances)
    slopes, means = coefficients[:, 1:] * _factors(scaling)[1:], whole.moments.mean[:, 0]
    squares = np.einsum("grc,grc->c", rows.terms, rows.terms) / rows.counts.sum()
    effects = variances.noise * variances.deviations * squares
    return Leaning(
        (means[0] + coefficients[:, 0] - slopes @ means[1:]) * has_intercept + 0.0,
        slopes + 0.0,
        rows.errors(coefficients) * whole.moments.weight[0, 0] / rows.counts.sum(),
        rows.spare <= 0,
        float(np.sqrt(effects[0])),
        float(np.sqrt(effects[1:].sum())),
    )

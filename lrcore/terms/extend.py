"""Changing the straight terms into those of a richer shape. What that needs to know comes from a sample."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from lrcore.profile.staged import Staged
from lrcore.terms.encoding import Encoding
from lrcore.terms.scaling import Scaling
from lrcore.terms.term import Term, side_by_side


def with_limits(
    encoding: Encoding, scaling: Scaling, limits: Mapping[str, tuple[float, float]], sample: Staged
) -> tuple[Encoding, Scaling]:
    """The lines of these columns are flat beyond their limits, and standardised within them."""
    lines, scaling = list(encoding.lines), deepcopy(scaling)
    total_weight = sample.rows if sample.weights is None else sample.weights.sum()
    for place, (line, span) in enumerate(zip(encoding.lines, encoding.spans, strict=False)):
        if line.name not in limits:
            continue
        low, high = limits[line.name]
        values = np.clip(sample.numbers(line.column)[0], low, high)
        weights = np.isfinite(values) * (1.0 if sample.weights is None else sample.weights)
        mean = np.average(np.nan_to_num(values), weights=weights)
        variance = np.nan_to_num(values - mean) ** 2 @ weights / total_weight
        lines[place] = replace(line, fill=np.array([mean]), low=np.array([low]), high=np.array([high]))
        scaling.centre[span] = mean if scaling.centre[span] == scaling.mean[span] else 0
        scaling.scale[span] = np.where(scaling.is_scaled[span], variance**0.5, 1)
        scaling.mean[span] = mean
        scaling.mean_square[span] = (variance + (mean - scaling.centre[span]) ** 2) / scaling.scale[span] ** 2
    return replace(encoding, lines=tuple(lines)), scaling


def with_terms(
    encoding: Encoding, scaling: Scaling, terms: Sequence[Term], sample: Staged, rows: int
) -> tuple[Encoding, Scaling]:
    """`rows` is the size of the table that the sample stands for."""
    if not terms:
        return encoding, scaling
    matrix = side_by_side(terms, sample)
    shares = np.ones(sample.rows) if sample.weights is None else sample.weights
    shares = shares / shares.sum()
    used = np.bincount(matrix.indices, minlength=matrix.shape[1]) * rows / sample.rows
    added = Scaling.unscaled(shares @ matrix, shares @ matrix.power(2), used)
    return replace(encoding, others=(*encoding.others, *terms)), Scaling.joined([scaling, added])


def without_terms(
    encoding: Encoding, scaling: Scaling, terms: Collection[Term]
) -> tuple[Encoding, Scaling, np.ndarray]:
    """Also gives, for each coefficient, whether it remains."""
    is_kept = np.array([term not in terms for term in encoding.terms])
    remains = is_kept[encoding.owners]
    return encoding.only(is_kept), scaling.take(remains), remains

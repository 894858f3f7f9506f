"""Predicted against observed rates, in bins of equal weight."""

import numpy as np

from lrcore.link import probabilities
from lrcore.metrics.ranking import Curve

BINS = 10
_HAIR = 1e-12  # of the weight: rounding must not carry a score across a border


def calibration(curve: Curve) -> list[dict[str, float]]:
    """From log-odds, the lowest bin first. A tie across a border is shared in proportion."""
    if not len(curve.score):
        return []
    chances = probabilities(curve.score[:, None])[:, 0]
    reached = curve.positive + curve.negative
    borders, size = np.linspace(0, reached[-1], BINS + 1), float(reached[-1]) / BINS

    def mean_in_bins(sums: np.ndarray) -> np.ndarray:
        return (np.diff(np.interp(borders, np.append(0.0, reached), np.append(0.0, sums))) / size).clip(0, 1)

    columns = {
        "low": chances[np.searchsorted(reached, borders[1:] - _HAIR * reached[-1])],
        "high": chances[np.searchsorted(reached, borders[:-1] + _HAIR * reached[-1])],
        "weight": np.full(BINS, size),
        "predicted": mean_in_bins(np.cumsum(chances * np.diff(reached, prepend=0.0))),
        "observed": mean_in_bins(curve.positive),
    }
    return [
        dict(zip(columns, row, strict=True)) for row in np.column_stack([*columns.values()])[::-1].tolist()
    ]

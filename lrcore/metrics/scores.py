"""The weighted scores of one class, in bounded memory.

Scores are exact while few are distinct. After that, light neighbours are pooled into spans that
remember their lowest and highest score, so any rank is known between two rigorous limits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

EXACT_SCORES = 2**18
# Sorting waits until this much has piled up, which makes most merges free.
WAITING_SCORES = 2**19
WAITING_RUNS = 32
# A span holds about this share of the weight that scores above it. Relative accuracy is what
# average precision needs when the positives are rare and rank at the top.
RESOLUTION = 1e-4
# The top share of the weight, within which spans stop getting finer.
SUMMIT = 1e-6


class Points(NamedTuple):
    """Distinct scores in ascending order."""

    score: np.ndarray
    weight: np.ndarray


class Spans(NamedTuple):
    """Weight that lies somewhere from `low` to `high`. Spans may overlap."""

    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray


NO_SPANS = Spans(np.empty(0), np.empty(0), np.empty(0))


@dataclass(frozen=True)
class Scores:
    runs: tuple[Points, ...]
    pooled: Spans = NO_SPANS

    @classmethod
    def of(cls, scores: np.ndarray, weights: np.ndarray | None) -> "Scores":
        scores = np.add(scores, 0.0, dtype=np.float64)  # also turns -0.0 into 0.0
        if weights is None:
            return cls((_distinct(np.sort(scores), np.ones(len(scores))),))
        order = np.argsort(scores)
        return cls((_distinct(scores[order], weights[order].astype(np.float64, copy=False)),))

    def __add__(self, other: "Scores") -> "Scores":
        runs, pooled = self.runs + other.runs, _joined(self.pooled, other.pooled)
        size = sum(len(run.score) for run in runs) + len(pooled.low)
        if size <= WAITING_SCORES and len(runs) <= WAITING_RUNS:
            return Scores(runs, pooled)
        points = _merged(runs)
        if len(points.score) + len(pooled.low) > EXACT_SCORES:
            points, pooled = _pool(points, pooled)
        return Scores((points,), pooled)

    def spans(self) -> Spans:
        """All the weight, in ascending order of `low`. An exact score is a span of no width."""
        score, weight = _merged(self.runs)
        spans = _joined(Spans(score, score, weight), self.pooled)
        return _taken(spans, np.argsort(spans.low, kind="stable")) if len(self.pooled.low) else spans


def _starts(ordered: np.ndarray) -> np.ndarray:
    """Where each stretch of equal values begins."""
    differs = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=differs[1:])
    return np.flatnonzero(differs)


def _distinct(ordered: np.ndarray, weights: np.ndarray) -> Points:
    starts = _starts(ordered)
    if len(starts) == len(ordered):
        return Points(ordered, weights)
    return Points(ordered[starts], np.add.reduceat(weights, starts))


def _merged(runs: tuple[Points, ...]) -> Points:
    if len(runs) == 1:
        return runs[0]
    scores, weights = map(np.concatenate, zip(*runs, strict=True))
    if (weights == 1).all():  # sorting values is several times faster than finding their order
        return _distinct(np.sort(scores), weights)
    order = np.argsort(scores, kind="stable")  # the stable sort makes use of sorted runs
    return _distinct(scores[order], weights[order])


def _joined(left: Spans, right: Spans) -> Spans:
    if not len(left.low) or not len(right.low):
        return left if len(left.low) else right
    return Spans(*map(np.concatenate, zip(left, right, strict=True)))


def _taken(spans: Spans, index: np.ndarray) -> Spans:
    return Spans(*(part[index] for part in spans))


def _keys(scores: np.ndarray) -> np.ndarray:
    """Unsigned integers in the same order as the scores."""
    bits = scores.view(np.int64)
    return (bits ^ ((bits >> 63) | np.int64(-(2**63)))).view(np.uint64)


def _filled(bits: np.ndarray) -> np.ndarray:
    """Every bit from the highest one down."""
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | (bits >> np.uint64(shift))
    return bits


def _pool(points: Points, pooled: Spans) -> tuple[Points, Spans]:
    """Pool what shares a cell, and leave heavy ties exact.

    A cell is the keys with a common prefix, as wide as the weight near it allows. Such cells nest and
    never straddle, so spans do not creep wider however often and in whatever order they are merged.
    """
    one = np.uint64(1)
    spans = _joined(Spans(points.score, points.score, points.weight), pooled)
    is_point = np.arange(len(spans.low)) < len(points.score)
    if len(pooled.low):
        order = np.argsort(spans.low, kind="stable")
        spans, is_point = _taken(spans, order), is_point[order]
    low = _keys(spans.low)

    above = np.cumsum(spans.weight[::-1])[::-1]
    above += SUMMIT * above[0]
    starts = _starts(np.floor(np.log(above) / RESOLUTION))
    room = np.diff(low[starts], append=low[-1:])
    free_bits = np.repeat(_filled(room) >> one, np.diff(starts, append=len(low))) | one
    wide = np.flatnonzero(spans.low != spans.high)
    free_bits[wide] |= _filled(low[wide] ^ _keys(spans.high[wide]))
    cells = (low & ~free_bits) | (free_bits >> one)  # a cell's middle key names it, whatever its width

    heavy = is_point & (spans.weight > RESOLUTION * above)
    light = np.flatnonzero(~heavy)
    light = light[np.argsort(cells[light], kind="stable")]
    starts = _starts(cells[light])
    return Points(spans.low[heavy], spans.weight[heavy]), Spans(
        np.minimum.reduceat(spans.low[light], starts),
        np.maximum.reduceat(spans.high[light], starts),
        np.add.reduceat(spans.weight[light], starts),
    )

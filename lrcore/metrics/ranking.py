"""How well scores put positives above negatives: AUC, Gini, KS, average precision, lift and curves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lrcore.metrics.scores import Scores, Spans

CURVE_POINTS = 100
LIFT_GROUPS = 10


class Bounded(NamedTuple):
    """The exact figure is within `error` of `value`. Both are None where it is undefined."""

    value: float | None = None
    error: float | None = None

    @classmethod
    def between(cls, least: float, most: float) -> "Bounded":
        return cls(min(float(least + most) / 2, 1.0), abs(float(most - least)) / 2)


class Curve(NamedTuple):
    """Scores in descending order, with the weight of each class at or above each."""

    score: np.ndarray
    positive: np.ndarray
    negative: np.ndarray


class _Above:
    """The weight above any score, were all of each span at the given end of it."""

    def __init__(self, ends: np.ndarray, weights: np.ndarray, is_sorted: bool = False) -> None:
        order = slice(None) if is_sorted else np.argsort(ends, kind="stable")
        self._ends = ends[order]
        self._above = np.append(np.cumsum(weights[order][::-1])[::-1], 0.0)
        self.total = float(self._above[0])

    def around(self, scores: np.ndarray) -> "_Rivals":
        places = np.searchsorted(self._ends, scores)
        or_at = self._above[places]
        # Searching is most of the work, so only ties search twice.
        tied = np.flatnonzero(np.append(self._ends, np.nan)[places] == scores)
        places[tied] = np.searchsorted(self._ends, scores[tied], side="right")
        return _Rivals(self._above[places], or_at, self.total)

    def or_at(self, scores: np.ndarray) -> np.ndarray:
        return self._above[np.searchsorted(self._ends, scores)]


class _Rivals(NamedTuple):
    """The weight above each of some scores."""

    strictly: np.ndarray
    or_at: np.ndarray
    total: float


class _Class(NamedTuple):
    spans: Spans
    surely: _Above
    possibly: _Above
    weight: float

    @classmethod
    def of(cls, scores: Scores) -> "_Class":
        spans = scores.spans()
        surely = _Above(spans.low, spans.weight, is_sorted=True)
        possibly = _Above(spans.high, spans.weight) if len(scores.pooled.low) else surely
        return cls(spans, surely, possibly, surely.total)


@dataclass(frozen=True)
class Ranking:
    negatives: Scores
    positives: Scores

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> "Ranking":
        """Scores are (rows,), on any scale that rises with the probability of label 1."""

        def where(chosen: np.ndarray) -> Scores:
            rows = np.flatnonzero(chosen if weights is None else chosen & (weights > 0))
            return Scores.of(scores[rows], None if weights is None else weights[rows])

        return cls(where(labels == 0), where(labels == 1))

    def __add__(self, other: "Ranking") -> "Ranking":
        return Ranking(self.negatives + other.negatives, self.positives + other.positives)

    @cached_property
    def _classes(self) -> tuple[_Class, _Class]:
        return _Class.of(self.negatives), _Class.of(self.positives)

    @property
    def _is_exact(self) -> bool:
        return all(own.possibly is own.surely for own in self._classes)

    @cached_property
    def _rivals(self) -> tuple[_Rivals, _Rivals]:
        """The negatives above each positive, at the most and at the least."""
        negative, positive = self._classes
        most = negative.possibly.around(positive.spans.low)
        return most, most if self._is_exact else negative.surely.around(positive.spans.high)

    @property
    def auc(self) -> float | None:
        """None unless both classes are present."""
        return self._auc().value

    def _auc(self) -> Bounded:
        negative, positive = self._classes
        if not negative.weight or not positive.weight:
            return Bounded()

        def area(rivals: _Rivals) -> float:
            outranked = (rivals.strictly + rivals.or_at) / (2 * rivals.total)
            return float(np.average(1 - outranked, weights=positive.spans.weight))

        return Bounded.between(*map(area, self._rivals))

    def _average_precision(self) -> Bounded:
        _, positive = self._classes
        if not positive.weight:
            return Bounded()
        low, high, weights = positive.spans

        def mean_precision(right: np.ndarray, wrong: np.ndarray) -> float:
            precision = np.divide(right, right + wrong, out=np.ones(len(right)), where=wrong > 0)
            return float(np.average(precision, weights=weights))

        if positive.possibly is positive.surely:  # its scores are distinct, so their order tells all
            surely = possibly = np.cumsum(weights[::-1])[::-1]
        else:
            surely, possibly = positive.surely.or_at(high), positive.possibly.or_at(low)
        most, least = self._rivals
        return Bounded.between(mean_precision(surely, most.or_at), mean_precision(possibly, least.or_at))

    @cached_property
    def curve(self) -> Curve:
        negative, positive = (own.spans for own in self._classes)
        scores = np.concatenate([negative.low, positive.low])
        order = np.argsort(scores, kind="stable")[::-1]  # the stable sort makes use of sorted runs
        scores, weights = scores[order], np.concatenate([negative.weight, positive.weight])[order]
        positives = weights * (order >= len(negative.low))
        is_last = np.append(scores[1:] != scores[:-1], np.ones(min(len(scores), 1), bool))
        return Curve(scores[is_last], positives.cumsum()[is_last], (weights - positives).cumsum()[is_last])

    def present(self) -> dict[str, Any]:
        auc, precision, curve = self._auc(), self._average_precision(), self.curve
        return {
            "auc": auc.value,
            "auc_error_bound": auc.error,
            "gini": None if auc.value is None else 2 * auc.value - 1,
            "ks": None if auc.value is None else _kolmogorov_smirnov(curve),
            "average_precision": precision.value,
            "average_precision_error_bound": precision.error,
            "lift": [] if precision.value is None else _lift(curve),
            "roc": [] if auc.value is None else _roc(curve),
            "precision_recall": [] if precision.value is None else _precision_recall(curve),
        }


def _kolmogorov_smirnov(curve: Curve) -> float:
    """The widest gap between the two classes' distributions of scores."""
    return float(np.abs(curve.positive / curve.positive[-1] - curve.negative / curve.negative[-1]).max())


def _lift(curve: Curve) -> list[dict[str, Any]]:
    """Equal shares of the weight, best scores first. A tie across a border is shared in proportion."""
    reached = np.append(0.0, curve.positive + curve.negative)
    shares = np.arange(LIFT_GROUPS + 1) / LIFT_GROUPS
    found = np.interp(shares * reached[-1], reached, np.append(0.0, curve.positive)).tolist()
    size, positives = float(reached[-1]) / LIFT_GROUPS, found[-1]
    return [
        {
            "decile": group,
            "weight": size,
            "observed": (found[group] - found[group - 1]) / size,
            "lift": (found[group] - found[group - 1]) / positives * LIFT_GROUPS,
            "cumulative_lift": found[group] / positives * LIFT_GROUPS / group,
            "captured": found[group] / positives,
        }
        for group in range(1, LIFT_GROUPS + 1)
    ]


def _spread(travelled: np.ndarray) -> np.ndarray:
    """Indices of points at even steps along a curve, with both of its ends."""
    if len(travelled) <= CURVE_POINTS:
        return np.arange(len(travelled))
    steps = np.linspace(travelled[0], travelled[-1], CURVE_POINTS)[:-1]
    return np.union1d(np.searchsorted(travelled, steps), [len(travelled) - 1])


def _roc(curve: Curve) -> list[dict[str, float]]:
    false = np.append(0.0, curve.negative / curve.negative[-1])
    true = np.append(0.0, curve.positive / curve.positive[-1])
    shown = _spread(false + true)
    return [
        {"false_positive_rate": x, "true_positive_rate": y}
        for x, y in zip(false[shown].tolist(), true[shown].tolist(), strict=True)
    ]


def _precision_recall(curve: Curve) -> list[dict[str, float]]:
    recall = curve.positive / curve.positive[-1]
    shown = _spread(recall)
    precision = curve.positive[shown] / (curve.positive[shown] + curve.negative[shown])
    return [
        {"recall": x, "precision": y} for x, y in zip(recall[shown].tolist(), precision.tolist(), strict=True)
    ]

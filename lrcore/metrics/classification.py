"""Log loss, Brier score, confusion and calibration of a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lrcore.dataset import merge
from lrcore.errors import DataError
from lrcore.link import log_loss_terms, probabilities
from lrcore.metrics.calibration import calibration
from lrcore.metrics.offsets import Offsets
from lrcore.metrics.ranking import Ranking


@dataclass(frozen=True)
class ClassTotals:
    """Weighted sums over the rows. Rows of weight 0 count nowhere."""

    rows: int
    log_loss: float
    brier: float
    confusion: np.ndarray  # (true class, predicted class)
    ranking: Ranking  # of the positive class or, of three or more, of whether the predicted one is right
    offsets: Offsets | None = None

    @classmethod
    def of(
        cls,
        margins: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        threshold: float = 0.5,
        offsets: np.ndarray | None = None,
    ) -> "ClassTotals":
        """With two classes, class 1 is predicted where its probability exceeds the threshold."""
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            margins, labels, weights = margins[kept], labels[kept], weights[kept]
            offsets = None if offsets is None else offsets[kept]
        rows, labels = len(labels), labels.astype(np.intp, copy=False)
        weight = np.ones(rows) if weights is None else weights.astype(np.float64, copy=False)
        log_loss = float((weight * log_loss_terms(margins, labels)).sum())
        chances = probabilities(margins)
        if margins.shape[1] > 1:
            predicted = margins.argmax(axis=1)
            confusion = _confusion(labels, predicted, weight, margins.shape[1])
            surest = np.minimum(chances[np.arange(rows), predicted], np.nextafter(1, 0))
            ranking = Ranking.of(np.log(surest / (1 - surest)), labels == predicted, weights)
            chances[np.arange(rows), labels] -= 1
            brier = float(np.einsum("ij,ij,i", chances, chances, weight))
            return cls(rows, log_loss, brier, confusion, ranking)
        chance = chances[:, 0]
        return cls(
            rows,
            log_loss,
            float((weight * (chance - labels) ** 2).sum()),
            _confusion(labels, chance > threshold, weight, 2),
            Ranking.of(margins[:, 0], labels, weights),
            None if offsets is None else Offsets.of(offsets, labels, weight),
        )

    def __add__(self, other: "ClassTotals") -> "ClassTotals":
        return ClassTotals(
            self.rows + other.rows,
            self.log_loss + other.log_loss,
            self.brier + other.brier,
            self.confusion + other.confusion,
            self.ranking + other.ranking,
            merge(self.offsets, other.offsets),
        )

    def present(self, classes: Sequence[str]) -> dict[str, Any]:
        """Plain JSON values, with None where a figure is undefined."""
        weight = float(self.confusion.sum())
        figures = {
            "rows": self.rows,
            "weight": weight,
            "log_loss": _ratio(self.log_loss, weight),
            "brier": _ratio(self.brier, weight),
            "accuracy": _ratio(float(self.confusion.trace()), weight),
            "baseline": self._baseline(),
            "confusion": self.confusion.tolist(),
            "per_class": self._per_class(classes),
        }
        figures["calibration"] = calibration(self.ranking.curve)
        return figures | self.ranking.present() if self._is_binary else figures

    @property
    def _is_binary(self) -> bool:
        return len(self.confusion) == 2

    def best_threshold(self, rule: str) -> float:
        """The probability to exceed that gives the best F1, or the best Youden's J (TPR - FPR)."""
        if not self._is_binary or not self.confusion.sum(axis=1).all():
            raise DataError("A threshold can be chosen only on rows of exactly two classes.")
        margins, right, wrong = self.ranking.curve
        if rule == "f1":
            merit = 2 * right / (right + wrong + right[-1])
        else:
            merit = right / right[-1] - wrong / wrong[-1]
        chances = probabilities(margins[:, None])[:, 0]
        cuts = (chances + np.append(chances[1:], 0.0)) / 2
        # No cut separates margins whose probabilities round to the same number.
        return float(cuts[np.where(cuts < chances, merit, -np.inf).argmax()])

    def _baseline(self) -> dict[str, float | None]:
        """The figures of always predicting these rows' class shares, or of an intercept and the offset."""
        support = self.confusion.sum(axis=1)
        if not support.any():
            return dict.fromkeys(("log_loss", "brier", "accuracy"))
        if self.offsets and support.all():
            return self.offsets.baseline()
        shares = support[support > 0] / support.sum()
        # With two classes the Brier score counts the positive class's error alone.
        brier = float(shares @ (1 - shares)) / (2 if self._is_binary else 1)
        return {
            "log_loss": abs(float(shares @ np.log(shares))),
            "brier": brier,
            "accuracy": float(shares.max()),
        }

    def _per_class(self, classes: Sequence[str]) -> dict[str, dict[str, float | None]]:
        sums = self.confusion.diagonal(), self.confusion.sum(axis=0), self.confusion.sum(axis=1)
        return {
            name: {
                "precision": _ratio(right, predicted),
                "recall": _ratio(right, support),
                "f1": _ratio(2 * right, predicted + support),
                "support": support,
            }
            for name, (right, predicted, support) in zip(classes, np.column_stack(sums).tolist(), strict=True)
        }


def _confusion(labels: np.ndarray, predicted: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels * classes + predicted, weights, classes**2).reshape(classes, classes)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None

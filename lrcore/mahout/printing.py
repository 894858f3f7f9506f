"""The text that `trainlogistic` and `runlogistic` print."""

from collections.abc import Collection, Iterator, Mapping
from decimal import ROUND_HALF_UP, Context, Decimal

import numpy as np

from lrcore.mahout.model import MahoutModel
from lrcore.metrics.ranking import Ranking

SCORES_HEADER = '"target","model-output","log-likelihood"'

_LEAST_LOG_LIKELIHOOD = -100.0
_LEAST_PROBABILITY = 1e-20
_ANY_DOUBLE = Context(prec=400, rounding=ROUND_HALF_UP)


def fixed(value: float, places: int) -> str:
    """Java's %f, which rounds the shortest decimal form of a number, with halves away from zero."""
    scaled = abs(value) * 10**places
    if scaled < 1e11 and abs(scaled % 1 - 0.5) > 1e-3:  # far from a half, every rule agrees
        return f"{value:.{places}f}"
    return f"{_ANY_DOUBLE.quantize(Decimal(repr(value)), Decimal(10) ** -places):f}"


def model_lines(model: MahoutModel, trace: Mapping[str, Collection[int]]) -> Iterator[str]:
    beta = model.beta.tolist()
    # Java orders and measures strings in UTF-16 units.
    keys = sorted(trace, key=lambda key: key.encode("utf-16-be"))
    terms = [(key, weight) for key in keys if (weight := sum(beta[slot] for slot in trace[key]))]
    yield str(model.recipe.size)
    yield f"{model.recipe.target} ~ "
    yield " + ".join(f"{fixed(weight, 3)}*{key}" for key, weight in terms)
    for key, weight in terms:
        yield " " * (20 - len(key.encode("utf-16-be")) // 2) + f"{key} {fixed(weight, 5)}"
    yield "".join(f"{fixed(value, 9):>15} " for value in beta)


def score_lines(scores: np.ndarray, classes: np.ndarray) -> Iterator[str]:
    with np.errstate(divide="ignore"):
        likelihoods = np.where(classes == 1, np.log(scores), np.log1p(-scores)).clip(_LEAST_LOG_LIKELIHOOD)
    for label, score, likelihood in zip(classes.tolist(), scores.tolist(), likelihoods.tolist(), strict=True):
        yield f"{label},{fixed(score, 3)},{fixed(likelihood, 6)}"


class Summary:
    """The figures of `--auc` and `--confusion`. One of them depends on the order of the rows."""

    def __init__(self) -> None:
        self.rows = 0
        self.ranking = Ranking.of(np.empty(0), np.empty(0))
        self._confusion = np.zeros((2, 2))  # Mahout prints both tables with the true class across
        self._entropy = np.zeros((2, 2))

    def add(self, scores: np.ndarray, classes: np.ndarray) -> None:
        self.ranking += Ranking.of(scores, classes)
        self._confusion += np.bincount(2 * (scores > 0.5) + classes, minlength=4).reshape(2, 2)
        logs = np.log(np.maximum([1 - scores, scores], _LEAST_PROBABILITY))
        for label in (0, 1):
            # Row n of the file moves its class's figure 1/n of the way to its own.
            rows = np.flatnonzero(classes == label)
            pulls = 1 / (self.rows + rows + 1)
            remains = np.append(np.cumprod(1 - pulls[::-1])[::-1], 1.0)
            self._entropy[:, label] *= remains[0]
            self._entropy[:, label] += logs[:, rows] @ (pulls * remains[1:])
        self.rows += len(scores)

    def auc_line(self) -> str:
        auc = self.ranking.auc
        # Small files often give an exact half, which a rounding error must not tip.
        return f"AUC = {fixed(0.5 if auc is None else round(auc, 12), 2)}"

    def confusion_lines(self) -> Iterator[str]:
        for name, table in (("confusion", self._confusion), ("entropy", self._entropy)):
            cells = [fixed(value, 1) for value in table.ravel().tolist()]
            yield "{}: [[{}, {}], [{}, {}]]".format(name, *cells)

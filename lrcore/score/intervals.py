"""The interval around each score, from the covariance of the model's coefficients."""

from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.errors import UsageError
from lrcore.model.covariance import MOST_COEFFICIENTS, Covariance
from lrcore.model.model import SIMPLE, Model
from lrcore.score.margins import Margins
from lrcore.terms.term import side_by_side

_STRIP_CELLS = 1 << 18  # which stay in the processor's cache
_BANDS = 3  # of a triangular matrix: more would skip more zeros, but in products too thin to be fast


def interval_fields(model: Model) -> list[tuple[str, pa.DataType]]:
    score = "probability" if model.classes else "prediction"
    endings = [f"_{name}" for name in model.class_names] if len(model.classes) > 2 else [""]
    names = [f"{score}_{side}{ending}" for ending in endings for side in ("low", "high")]
    if clashes := sorted({score + ending for ending in endings}.intersection(names)):
        raise UsageError(f"--interval would add {clashes[0]!r}, which is a class's own. Rename that class.")
    return [(name, pa.float64()) for name in names]


def _covariance_of(model: Model) -> Covariance:
    if model.fit.covariance:
        return model.fit.covariance
    if model.by:
        reason = "A model trained with --by has none. Train one without it, with --l2 0."
    elif model.fit.standard_errors:
        reason = (
            f"It is not kept past {MOST_COEFFICIENTS:,} coefficients, or beside sandwich errors where terms "
            "are separated. Train with fewer terms or levels."
        )
    else:
        flags = "" if model.kind == SIMPLE else ", as from --l2 0, --robust or --cluster"
        why = model.fit.no_inference or "it was saved without one, so train it again"
        reason = f"That comes with standard errors{flags}. This model has none: {why}."
    raise UsageError(f"--interval needs the covariance of the coefficients. {reason}")


def _folded(matrices: np.ndarray) -> np.ndarray:
    """Upper triangles that have the same quadratic forms."""
    return np.triu(matrices) + np.triu(matrices.swapaxes(-1, -2), 1)


def _quadratic_forms(triangle: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of each column of values, with a 1 above it for the intercept."""
    first, triangle, products = triangle[0], triangle[1:, 1:], np.empty_like(values)
    for start, stop in pairwise(len(values) * band // _BANDS for band in range(_BANDS + 1)):
        np.matmul(triangle[start:stop, start:], values[start:], out=products[start:stop])
    return first[0] + first[1:] @ values + np.einsum("tr,tr->r", products, values)


class Intervals:
    """They are symmetric in the margin or, among several classes, in each one's log-odds."""

    def __init__(self, whole: Model, model: Model, level: Any) -> None:
        """`model` is the whole one, less the terms of idle columns."""
        from scipy import special

        if not isinstance(level, float | np.floating) or not 0 < level < 1:
            raise UsageError(f"--interval must be between 0 and 1, such as 0.95, not {level!r}.")
        covariance, present = _covariance_of(whole), set(map(id, model.encoding.terms))
        kept = np.array([id(term) in present for term in whole.encoding.terms], bool)[whole.encoding.owners]
        places = np.flatnonzero(np.r_[True, kept])
        matrices = covariance.matrix[places][:, :, places].transpose(1, 3, 0, 2)
        self._matrix = np.ascontiguousarray(_folded(matrices))
        self._centre, self.noise = covariance.centre[kept[: len(covariance.centre)]], covariance.noise
        tail, freedom = (1 + level) / 2, covariance.freedom
        self._reach = special.stdtrit(freedom, tail) if freedom else special.ndtri(tail)

    def _margin_covariances(self, model: Model, parts: Margins) -> np.ndarray:
        """(rows, outputs, outputs)."""
        block, outputs, first = parts.block, len(self._matrix), 1 + len(self._centre)
        sparse = None
        if others := model.encoding.others:
            from scipy.sparse import csr_array, hstack

            matrices = [
                term.matrix(block) if term.is_ragged else side_by_side([term], block) for term in others
            ]
            sparse = csr_array(hstack(matrices, format="csr"), dtype=float)
        covariances = np.empty((block.rows, outputs, outputs))
        for rows, dense in parts.line_strips(max(1, _STRIP_CELLS // self._matrix.shape[2])):
            dense -= self._centre[:, None]
            rest = None if sparse is None else sparse[rows]
            for one, other in combinations_with_replacement(range(outputs), 2):
                matrix = self._matrix[one, other]
                total = _quadratic_forms(matrix[:first, :first], dense)
                if rest is not None:
                    across = rest @ matrix[:first, first:].T
                    total += across[:, 0] + np.einsum("rt,tr->r", across[:, 1:], dense)
                    total += np.asarray(rest.multiply(rest @ matrix[first:, first:]).sum(axis=1)).ravel()
                covariances[rows, one, other] = covariances[rows, other, one] = total
        return covariances

    def _ends(self, middle: np.ndarray, variances: np.ndarray) -> list[np.ndarray]:
        reach = self._reach * np.sqrt(np.maximum(variances, 0))
        return [middle - reach, middle + reach]

    def _among_classes(self, margins: np.ndarray, covariances: np.ndarray) -> list[np.ndarray]:
        """By the delta method."""
        from scipy import special

        ends: list[np.ndarray] = []
        for own in range(margins.shape[1]):
            rivals = np.where(np.arange(margins.shape[1]) == own, -np.inf, margins)
            against = special.logsumexp(rivals, axis=1)
            slopes = -np.exp(rivals - against[:, None])
            slopes[:, own] = 1
            variances = np.einsum("ri,rij,rj->r", slopes[:, 1:], covariances, slopes[:, 1:])
            ends += map(special.expit, self._ends(margins[:, own] - against, variances))
        return ends

    def columns(
        self, model: Model, parts: Margins, margins: np.ndarray, weights: np.ndarray | None
    ) -> list[pa.Array]:
        """Those of `interval_fields`. A row's weight is its precision, and 1 where it has none."""
        with np.errstate(all="ignore"):
            covariances = self._margin_covariances(model, parts)
            if margins.shape[1] > 1:
                ends = self._among_classes(margins, covariances)
            else:
                variances = covariances[:, 0, 0]
                if self.noise:
                    precisions = 1 if weights is None else np.where(np.isnan(weights), 1, weights)
                    variances += np.where(precisions > 0, self.noise / precisions, np.nan)
                if model.kind == SIMPLE:  # a row with no attribute is not predicted from the line
                    for line in model.encoding.lines:
                        on_line = np.array(line.names()) == getattr(model.fit.best_line, "attribute", None)
                        variances[~np.isfinite(parts.block.numbers(line.column)[on_line]).all(axis=0)] = (
                            np.nan
                        )
                ends = [model.family.mean(end[:, None])[:, 0] for end in self._ends(margins[:, 0], variances)]
        return [pa.array(end, mask=~np.isfinite(end)) for end in ends]

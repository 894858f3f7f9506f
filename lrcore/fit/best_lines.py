"""From the summed statistics to each attribute's line, and to the one that wins."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lrcore.dataset import MergedByField
from lrcore.fit.inference import (
    as_records,
    variance_analysis,
)
from lrcore.fit.lines import Lines
from lrcore.fit.records import FitRecords
from lrcore.model.covariance import MOST_COEFFICIENTS, Covariance
from lrcore.profile.moments import Moments, ratio
from lrcore.profile.numbers import widened
from lrcore.solvers.linear_algebra import is_exact_fit

_TIE = 1e-10  # errors this close are equal, so the earlier column wins however the rows were split
_SPREADS = 3  # from the mean, to the values whose rounding an exact fit still shows


@dataclass(frozen=True)
class SimpleTotals(MergedByField):
    rows: np.ndarray
    target: Moments
    lines: Lines


class BestLines:
    """Every attribute's line in every group, and each group's winner."""

    def __init__(self, totals: SimpleTotals, terms: list[str]) -> None:
        lines = widened(totals.lines, len(terms))
        self.totals, self.terms = replace(totals, lines=lines), terms
        self.total, self.slope = totals.target.squares, lines.slope
        self.intercept = lines.y.centre - self.slope * lines.x.centre
        self.intercept += lines.y.rest - self.slope * lines.x.rest
        self.error = np.where(lines.x.varies, lines.residual + lines.y_missing.squares, self.total)
        self.error = np.minimum(self.error, self.total)
        self.r2 = ratio(self.total - self.error, self.total)
        self.is_useful = lines.x.varies & (self.r2 > 1e-14)
        self.winners = self._winners()

    def _winners(self) -> np.ndarray:
        if not self.terms:
            return np.full(self.total.shape[1], -1)
        error = np.where(self.is_useful, self.error, np.inf)
        is_best = error <= error.min(axis=0) * (1 + _TIE) + 1e-26 * self.total
        return np.where(self.is_useful.any(axis=0), is_best.argmax(axis=0), -1)

    def _won(self, values: np.ndarray, otherwise: Any = 0.0) -> np.ndarray:
        """In each group, the value of its winner."""
        chosen = values[self.winners, np.arange(len(self.winners))] if self.terms else otherwise
        return np.where(self.winners >= 0, chosen, otherwise)

    @property
    def least_error(self) -> np.ndarray:
        return self._won(self.error, self.total[0])

    def ranking(self) -> list[dict[str, Any]]:
        """Of the first group."""
        is_winner = np.arange(len(self.terms)) == self.winners[0]
        order = np.lexsort((self.error[:, 0], ~self.is_useful[:, 0], ~is_winner))
        columns = {"r2": self.r2, "squared_error": self.error, "slope": self.slope}
        columns |= {"intercept": self.intercept, "missing": self.totals.rows - self.totals.lines.rows}
        values = {
            name: part[order, 0].tolist() for name, part in (columns | {"useful": self.is_useful}).items()
        }
        return as_records({"attribute": [self.terms[term] for term in order]} | values)

    def analysis(self) -> dict[str, Any]:
        """Of the first group's winner, over the rows where it is known."""
        lines, place = self.totals.lines, (self.winners[0], 0)
        return variance_analysis(lines.y.squares[place], lines.residual[place], int(lines.rows[place]) - 2, 1)

    def covariance(self, names: list[str], dense: int) -> Covariance | None:
        """Of that line, among a model's terms, of which the first so many are dense."""
        lines, place = self.totals.lines, (self.winners[0], 0)
        own, freedom = names.index(self.terms[place[0]]), float(lines.rows[place] - 2)
        if len(names) >= MOST_COEFFICIENTS:
            return None
        noise, means, diagonal = (
            float(lines.residual[place] / freedom),
            np.zeros(len(names)),
            np.zeros(1 + len(names)),
        )
        means[own] = lines.x.mean[place]
        diagonal[[0, 1 + own]] = noise / lines.x.weight[place], noise / lines.x.squares[place]
        return Covariance.about_means(
            means, dense, np.diag(diagonal), noise=noise, freedom=freedom
        ).if_small()

    @property
    def is_exact(self) -> np.ndarray:
        lines, won = self.totals.lines, self._won
        spread = np.sqrt(ratio(won(lines.x.squares), won(lines.x.weight)))
        reach = np.abs(won(lines.x.mean)) + _SPREADS * spread
        size = np.abs(won(lines.y.mean)) + np.abs(won(self.slope)) * reach
        return (self.winners >= 0) & is_exact_fit(ratio(won(lines.residual), won(lines.x.weight)), size)

    def _errors(self, freedom: np.ndarray) -> np.ndarray:
        """Of the intercept and the slope."""
        lines, won = self.totals.lines, self._won
        with np.errstate(all="ignore"):
            variance = np.where((freedom > 0) & ~self.is_exact, won(lines.residual) / freedom, np.nan)
            slope_error = np.sqrt(variance / won(lines.x.squares))
            at_zero = np.sqrt(variance / won(lines.x.weight) + (slope_error * won(lines.x.mean)) ** 2)
        return np.column_stack([at_zero, slope_error])

    def records(self) -> FitRecords:
        missing, mean = self.totals.lines.y_missing, self.totals.target.mean[0]
        slope, intercept = self._won(self.slope), self._won(self.intercept, mean)
        status = np.where(self.totals.rows[0] < 3, 2, self.winners < 0)
        columns = {
            "status": np.array(["ok", "no useful attribute", "too few rows"], object)[status],
            "rows": self.totals.rows[0],
            "attribute": np.array([*self.terms, None], object)[self.winners],
            "intercept": intercept,
            "slope": slope,
            "r2": self._won(self.r2),
            "rmse": np.sqrt(self.least_error / self.totals.target.weight[0]),
            "if_missing": self._won(np.where(missing.weight > 0, missing.mean, mean), mean),
        }
        freedom = self._won(self.totals.lines.rows - 2, 0)
        return FitRecords(
            columns, columns["attribute"][:, None], slope[:, None], self._errors(freedom), freedom
        )

"""Linear inequalities on a point: bounds on coefficients, and columns whose terms must rise as a sum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import block_diag, csr_array, hstack, identity, vstack

_LEAST_RISE = 1e-10  # in units of the margin, so that rounding in scoring cannot tilt a flat piece


@dataclass(frozen=True)
class Surface:
    """A curve or a pair, seen along one column."""

    places: np.ndarray  # of its coefficients: (knots, points of its other axis)
    shares: np.ndarray  # (stretches, pieces): how much of each of its own pieces lies in each stretch
    is_pair: bool  # if so it vanishes where the other column is missing or unseen

    def differences(self, size: int) -> csr_array:
        """A row for each piece and point of the other axis."""
        ends = np.column_stack([self.places[:-1].ravel(), self.places[1:].ravel()])
        entries = np.tile([-1.0, 1.0], len(ends)), ends.ravel(), np.arange(0, ends.size + 1, 2)
        return csr_array(entries, shape=(len(ends), size))


@dataclass(frozen=True)
class Ascent:
    """A column's line, curve and pairs, whose sum never falls, once multiplied by `sign`.

    All their knots cut the column into stretches, over which each term is straight. The sum rises at any
    values of the other columns just if it does so with every pair at its steepest fall. To keep that linear,
    each piece of a pair has an *allowance*, a further variable, by which it may fall.
    """

    sign: int
    line: int  # its coefficient
    line_rises: np.ndarray  # over each stretch, if that coefficient is 1
    surfaces: tuple[Surface, ...]  # curves first

    def _least_rises(self, point: np.ndarray, surface: Surface) -> np.ndarray:
        rises = self.sign * np.diff(point[surface.places], axis=0)
        return rises.min(axis=1, initial=0 if surface.is_pair else np.inf)

    def _spare(self, point: np.ndarray, surface: Surface) -> np.ndarray:
        """How far each piece of this surface could fall before the sum did."""
        rises = self.sign * point[self.line] * self.line_rises
        rises = rises + sum(each.shares @ self._least_rises(point, each) for each in self.surfaces)
        shares = surface.shares
        return np.divide(rises[:, None], shares, np.full(shares.shape, np.inf), where=shares > 0).min(axis=0)

    def repair(self, point: np.ndarray, least_rise: float) -> None:
        """In place. A pair is tilted alike at all points of its other axis, so no other direction suffers."""
        for surface in self.surfaces:
            lifts = np.maximum(least_rise - self._spare(point, surface), 0)
            point[surface.places[1:]] += self.sign * lifts.cumsum()[:, None]

    def allowances(self, point: np.ndarray) -> list[np.ndarray]:
        """What the pairs use, and a part of what is spare, so that few inequalities start out tight."""
        pairs = [surface for surface in self.surfaces if surface.is_pair]
        return [
            self._spare(point, pair) / (len(pairs) + 1) - self._least_rises(point, pair) for pair in pairs
        ]

    def rows(self, size: int) -> tuple[csr_array, csr_array]:
        """On the point and on the allowances."""
        stretches = len(self.line_rises)
        entries = self.line_rises, np.full(stretches, self.line), np.arange(stretches + 1)
        total, cells, spent, granted = csr_array(entries, shape=(stretches, size)), [], [], []
        for surface in self.surfaces:
            if surface.is_pair:
                cells.append(surface.differences(size))
                spent.append(csr_array(-surface.shares))
                granted.append(csr_array(np.eye(len(surface.places) - 1).repeat(surface.places.shape[1], 0)))
            else:
                total = total + csr_array(surface.shares) @ surface.differences(size)
        if not cells:
            return self.sign * total, csr_array((stretches, 0))
        count = sum(part.shape[1] for part in spent)
        return (
            self.sign * csr_array(vstack([total, *cells, csr_array((count, size))])),
            csr_array(vstack([hstack(spent), block_diag(granted), identity(count)])),
        )


@dataclass(frozen=True)
class Constraints:
    """On a flattened point:  low <= point <= high,  and  rows @ point + on_allowances @ allowances >= 0."""

    low: np.ndarray
    high: np.ndarray
    ascents: tuple[Ascent, ...] = ()
    margin_unit: float = 1.0

    @cached_property
    def matrices(self) -> tuple[csr_array, csr_array]:
        """`rows` and `on_allowances`."""
        if not self.ascents:
            return csr_array((0, len(self.low))), csr_array((0, 0))
        rows, on_allowances = zip(*(ascent.rows(len(self.low)) for ascent in self.ascents), strict=True)
        return csr_array(vstack(rows)), csr_array(block_diag(on_allowances))

    @cached_property
    def is_in_a_sum(self) -> np.ndarray:
        return np.bincount(self.matrices[0].indices, minlength=len(self.low)) > 0

    def slack(self, point: np.ndarray) -> np.ndarray:
        """Of each row, at a feasible point."""
        allowances = [part for ascent in self.ascents for part in ascent.allowances(point)]
        return self.matrices[0] @ point + self.matrices[1] @ np.concatenate([np.empty(0), *allowances])

    def feasible(self, point: np.ndarray) -> np.ndarray:
        """A point that meets them all, and is near this one if this one nearly does."""
        flat = np.clip(point.ravel(), self.low, self.high)
        for ascent in self.ascents:
            ascent.repair(flat, _LEAST_RISE * self.margin_unit)
        return flat.reshape(point.shape)

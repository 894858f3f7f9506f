"""The sufficient statistics of a least-squares line on each attribute. Arrays are (attributes, groups)."""

from dataclasses import dataclass

import numpy as np

from lrcore.profile.moments import Groups, Moments, ratio
from lrcore.profile.numbers import Tile

_NEARLY_EXACT = 1e-3  # below this share of the target's squares, a subtraction would lose the error's digits


@dataclass(frozen=True)
class Target:
    """One block's target, with what every complete attribute needs from it."""

    values: np.ndarray  # (1, rows)
    weights: np.ndarray | None
    moments: Moments
    centred: np.ndarray
    weighted: np.ndarray  # centred times weights
    no_rows: Moments

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None, groups: Groups) -> "Target":
        centred = values.copy() if weights is None else np.broadcast_to(values, weights.shape).copy()
        moments = Moments.centring(centred, weights, groups)
        weighted = centred if weights is None else centred * weights
        return cls(values, weights, moments, centred, weighted, Moments.empty(1, groups.count))


@dataclass(frozen=True)
class Lines:
    # Over the rows where the attribute is known:
    rows: np.ndarray
    x: Moments
    y: Moments
    products: np.ndarray
    residual: np.ndarray  # the squared error of the best line
    # Over the others:
    y_missing: Moments

    @classmethod
    def of(cls, tile: Tile, whole: Target, groups: Groups) -> "Lines":
        weights, values, target = tile.clear_missing(whole.weights), tile.values, whole
        rows, y_missing = groups.sizes, whole.no_rows
        if tile.missing is not None:
            rows = rows - groups.dot(tile.missing.astype(float)).astype(np.int64)
            target = Target.of(whole.values, weights, groups)
            missing_weights = tile.missing * (1.0 if whole.weights is None else whole.weights)
            y_missing = Target.of(whole.values, missing_weights, groups).moments
        x, y = Moments.centring(values, weights, groups), target.moments
        products = groups.dot(values, target.weighted) - x.weight * x.rest * y.rest
        slope = ratio(products, x.squares)
        residual = y.squares - slope * products
        if (is_close := (residual < _NEARLY_EXACT * y.squares).any(axis=0)).any():
            own, close = groups.among(is_close)
            errors = target.centred[:, own] - close.spread(slope) * values[:, own]
            errors -= close.spread(y.rest - slope * x.rest)
            squares = close.dot(errors * errors, None if weights is None else weights[:, own])
            residual = np.where(is_close, squares, residual)
        return cls(rows, x, y, products, residual, y_missing)

    @classmethod
    def none(cls, groups: int) -> "Lines":
        """For a table with no attributes."""
        empty, moments = np.zeros((0, groups)), Moments.empty(0, groups)
        return cls(empty, moments, moments, empty, empty, moments)

    @property
    def slope(self) -> np.ndarray:
        return ratio(self.products, self.x.squares)

    def __add__(self, other: "Lines") -> "Lines":
        (x_gap, between), (y_gap, y_between) = self.x.gap(other.x), self.y.gap(other.y)
        x, y = self.x.joined(other.x, x_gap, between), self.y.joined(other.y, y_gap, y_between)
        products = self.products + other.products + between * x_gap * y_gap
        slope = ratio(products, x.squares)
        # Each side's own error, plus the cost of bending it to the common line: sums lose no digits.
        residual = self.residual + other.residual + between * (y_gap - slope * x_gap) ** 2
        for side in (self, other):
            residual += side.x.squares * (ratio(side.products, side.x.squares) - slope) ** 2
        return Lines(self.rows + other.rows, x, y, products, residual, self.y_missing + other.y_missing)

"""The training pass over dense columns: each tile clipped, checked, sampled and cleared of missing values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.column import BOOLEAN, Column, tiles
from lrcore.errors import BadValue
from lrcore.profile.labelled import labelled
from lrcore.profile.moments import Extent, Groups
from lrcore.profile.roles import Roles
from lrcore.seam import Data, Rows

Limits = tuple[np.ndarray, np.ndarray]

_LARGEST = 1e140  # its square can still be summed
_CLIPPED_SHARE = 1e-4
_MOST_CLIPPED = 1000


@dataclass(frozen=True)
class Tile:
    span: slice
    values: np.ndarray  # (terms, rows), NaN where missing
    extent: Extent
    missing: np.ndarray | None

    def clear_missing(self, weights: np.ndarray | None) -> np.ndarray | None:
        """Put zeros in place of missing values, and return weights that leave those out."""
        if self.missing is None:
            return weights
        self.values[self.missing] = 0
        return ~self.missing * (1.0 if weights is None else weights)


def checked_tiles(
    table: pa.Table, columns: list[Column], limits: Limits | None, groups: Groups
) -> Iterator[Tile]:
    for span, values in tiles(table, columns):
        if limits:
            np.clip(values, limits[0][span, None], limits[1][span, None], out=values)
        extent, missing = Extent.of(values, groups), None
        if np.isnan(extent.low).any():
            extent, missing = Extent.of_known(values, groups), np.isnan(values)
        if max(extent.high.max(), -extent.low.min()) > _LARGEST:
            term, row = np.unravel_index((np.abs(values) > _LARGEST).argmax(), values.shape)
            name = [term for column in columns for term in column.terms()][span.start + term]
            raise BadValue(
                f"Column {name!r} holds {values[term, row]}. Empty that cell, or train with --clip.", int(row)
            )
        yield Tile(span, values, extent, missing)


def each_array(function: Callable[..., np.ndarray], *summaries: Any) -> Any:
    """A summary of the same shape, from the function of each of their arrays."""
    first = summaries[0]
    if isinstance(first, np.ndarray):
        return function(*summaries)
    return type(first)(
        *(each_array(function, *(vars(own)[name] for own in summaries)) for name in vars(first))
    )


def stacked(parts: list[tuple[Any, int]]) -> Any:
    """Summaries of tiles, each with its number of terms, as one. A single row stands for every term."""

    def stack(*arrays: np.ndarray) -> np.ndarray:
        if len(arrays[0]) == 1 and all(array is arrays[0] for array in arrays):
            return arrays[0]
        return np.concatenate(
            [widened(array, terms) for array, (_, terms) in zip(arrays, parts, strict=True)]
        )

    return each_array(stack, *(summary for summary, _ in parts))


def widened(summary: Any, terms: int) -> Any:
    """With a row for each term in every array."""
    return each_array(
        lambda array: array if len(array) == terms else np.broadcast_to(array, (terms, array.shape[1])),
        summary,
    )


@dataclass(frozen=True)
class _Extremes:
    """The lowest values of each term, then of each term negated, in order and padded with infinity."""

    rows: int
    lowest: np.ndarray

    @staticmethod
    def _least(values: np.ndarray) -> np.ndarray:
        count = min(values.shape[1], _MOST_CLIPPED + 1)
        return np.sort(np.partition(values, count - 1, axis=1)[:, :count], axis=1)

    @classmethod
    def of(cls, roles: Roles, rows: Rows) -> "_Extremes | None":
        rows = labelled(roles, rows).rows
        if not rows.table.num_rows:
            return None
        with rows.naming_origin():
            sides = [
                [cls._least(np.where(np.abs(tile) <= _LARGEST, side, np.inf)) for side in (tile, -tile)]
                for _, tile in tiles(rows.table, roles.dense)
            ]
        return cls(rows.table.num_rows, np.concatenate([pair[side] for side in (0, 1) for pair in sides]))

    def __add__(self, other: "_Extremes") -> "_Extremes":
        return _Extremes(self.rows + other.rows, self._least(np.hstack([self.lowest, other.lowest])))


def clip_limits(data: Data, roles: Roles) -> Limits | None:
    """One pass: limits that cut 0.01% of rows from each end, at least one and at most 1,000."""
    extremes = roles.rows(data).fold(partial(_Extremes.of, roles)) if roles.dense else None
    if extremes is None:
        return None
    cut = min(int(np.ceil(extremes.rows * _CLIPPED_SHARE)), extremes.lowest.shape[1] - 1)
    low, high = extremes.lowest[:, cut].reshape(2, -1) * [[1], [-1]]
    least, most = extremes.lowest[:, 0].reshape(2, -1) * [[1], [-1]]
    # Clipping a rare flag would erase it.
    is_flag = np.repeat(
        [column.kind == BOOLEAN for column in roles.dense], [column.width for column in roles.dense]
    )
    untouched = is_flag | (low >= high)
    return np.nan_to_num(np.where(untouched, least, low), posinf=0), np.nan_to_num(
        np.where(untouched, most, high), neginf=0
    )

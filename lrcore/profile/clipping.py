"""The limits to which --clip holds each dense term."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lrcore.columns.block import tiles
from lrcore.columns.column import BOOLEAN
from lrcore.dataset import Rows
from lrcore.profile.labelled import labelled
from lrcore.profile.numbers import LARGEST, Limits
from lrcore.profile.reader import Reader
from lrcore.profile.roles import Roles

_CLIPPED_SHARE = 1e-4
_MOST_CLIPPED = 1000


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
        if not (rows.table.num_rows and roles.dense):
            return None
        with rows.naming_origin():
            sides = [
                [cls._least(np.where(np.abs(tile) <= LARGEST, side, np.inf)) for side in (tile, -tile)]
                for _, tile in tiles(rows.table, roles.dense)
            ]
        return cls(rows.table.num_rows, np.concatenate([pair[side] for side in (0, 1) for pair in sides]))

    def __add__(self, other: "_Extremes") -> "_Extremes":
        return _Extremes(self.rows + other.rows, self._least(np.hstack([self.lowest, other.lowest])))


def clip_limits(reader: Reader, as_fitted: Callable[[Roles], Roles] = lambda roles: roles) -> Limits | None:
    """One pass: limits that cut 0.01% of rows from each end, at least one and at most 1,000."""
    extremes = reader.fold(lambda roles: partial(_Extremes.of, as_fitted(roles)))
    roles = as_fitted(reader.roles)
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
    low, high = np.where(untouched, least, low), np.where(untouched, most, high)
    return np.nan_to_num(low, posinf=0), np.nan_to_num(high, neginf=0)

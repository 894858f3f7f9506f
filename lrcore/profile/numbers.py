"""The training pass over dense columns: each tile clipped, checked, sampled and cleared of missing values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.block import Block, tiles
from lrcore.columns.column import Column
from lrcore.errors import BadValue
from lrcore.profile.moments import Extent

Limits = tuple[np.ndarray, np.ndarray]

LARGEST = 1e140  # its square can still be summed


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


def checked_tiles(table: pa.Table | Block, columns: list[Column], limits: Limits | None) -> Iterator[Tile]:
    for span, values in tiles(table, columns):
        if limits:
            np.clip(values, limits[0][span, None], limits[1][span, None], out=values)
        extent, missing = Extent.of(values), None
        if np.isnan(extent.low).any():
            extent, missing = Extent.of_known(values), np.isnan(values)
        if max(extent.high.max(), -extent.low.min()) > LARGEST:
            term, row = np.unravel_index((np.abs(values) > LARGEST).argmax(), values.shape)
            name = [term for column in columns for term in column.names()][span.start + term]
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

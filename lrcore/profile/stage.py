"""The first pass. It profiles each block and packs it in a form that needs nothing from the other blocks.

Raw data is therefore read once: the packed blocks are cached while the profile is still being merged.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lrcore import limits
from lrcore.columns.cells import Cells
from lrcore.columns.column import CATEGORICAL, TEXT
from lrcore.dataset import MergedByField, Rows
from lrcore.encode.features import SPARSE_FEATURES
from lrcore.profile.counts import Counts, PositionSums
from lrcore.profile.labelled import Labelled, RowCounts, labelled
from lrcore.profile.moments import Extent, Groups, Moments
from lrcore.profile.numbers import Limits, checked_tiles, stacked, widened
from lrcore.profile.roles import Roles
from lrcore.profile.sample import SAMPLING, Sample, block_random

_SMALL_BLOCK_CELLS = 1 << 18  # halving so little memory is not worth the lost digits


@dataclass(frozen=True)
class DenseProfile(MergedByField):
    """Arrays are (terms, 1)."""

    moments: Moments  # of the known values
    extent: Extent
    missing: np.ndarray


@dataclass(frozen=True)
class Profile(MergedByField):
    """Parts that do not apply are None."""

    counts: RowCounts
    weight: float = 0.0
    dense: DenseProfile | None = None
    sample: Sample | None = None
    sparse: dict[str, Any] | None = None  # Counts or PositionSums
    classes: Counts | None = None
    offset: float | None = None  # its weighted sum
    id_sightings: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Staged:
    """A block's own value of a dense term is dense * scale + shift."""

    key: tuple[int, int]
    dense: np.ndarray  # (terms, rows), NaN where missing
    shift: np.ndarray
    scale: np.ndarray
    has_missing: bool
    parsed: dict[str, Any]  # by sparse column
    target: Any
    weights: np.ndarray | None
    offsets: np.ndarray | None


@dataclass(frozen=True)
class Stager:
    roles: Roles
    max_levels: int
    seed: int
    limits: Limits | None = None
    exact: bool = False  # whether to stay in float64

    def __call__(self, rows: Rows) -> tuple[Staged | None, Profile]:
        return self.stage(labelled(self.roles, rows))

    def stage(self, block: Labelled) -> tuple[Staged | None, Profile]:
        if not block.counts.used:
            return None, Profile(block.counts)
        weights, table = block.weights, block.rows.table
        with block.rows.naming_origin():
            dense, shift, scale, profile, sample = self._pack_dense(block)
            parsed = {
                c.name: SPARSE_FEATURES[c.kind].parse(Cells.of(table, c.name)) for c in self.roles.sparse
            }
        has_missing = profile is not None and bool(profile.missing.any())
        staged = Staged(
            block.rows.key, dense, shift, scale, has_missing, parsed, block.target, weights, block.offsets
        )
        return staged, Profile(
            block.counts,
            float(block.counts.used if weights is None else weights.sum()),
            profile,
            sample,
            {c.name: self._summarise(c.kind, parsed[c.name], weights) for c in self.roles.sparse},
            count_classes(block) if self.roles.has_classes else None,
            None
            if block.offsets is None
            else float((block.offsets * (1 if weights is None else weights)).sum()),
            self.roles.id_sightings(table),
        )

    def _summarise(self, kind: str, parsed: Any, weights: np.ndarray | None) -> Counts | PositionSums:
        if kind == CATEGORICAL:
            return Counts.of_levels(parsed, weights, 2 * self.max_levels)
        if kind == TEXT:
            return Counts.of_words(parsed, weights, 2 * self.max_levels)
        return PositionSums.of(parsed, weights)

    def _pack_dense(
        self, block: Labelled
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, DenseProfile | None, Sample | None]:
        columns, rows = self.roles.dense, block.counts.used
        terms = sum(column.width for column in columns)
        cells = rows * (terms + len(self.roles.sparse))
        dense = np.empty(
            (terms, rows), np.float64 if self.exact or cells <= _SMALL_BLOCK_CELLS else np.float32
        )
        shift, scale = np.zeros(terms), np.ones(terms)
        if not terms:
            return dense, shift, scale, None, None
        sample, sampled = Sample.blank(terms, rows, block_random(self.seed, block.rows.key, SAMPLING))
        groups, parts = Groups.whole(rows), []
        for tile in checked_tiles(block.rows.table, columns, self.limits, groups):
            values = tile.values
            values.take(sampled, axis=1, out=sample.values[tile.span], mode="clip")
            weights = tile.clear_missing(None if block.weights is None else block.weights[None])
            moments = Moments.centring(values, weights, groups)
            shift[tile.span] = moments.centre[:, 0]
            # Float32 has a narrow range. A power of two brings values into it and costs no digits.
            exponent = np.frexp(np.maximum(tile.extent.high - tile.extent.low, 0))[1]
            if np.abs(exponent).max() > 30:
                scale[tile.span] = np.ldexp(1.0, exponent[:, 0])
                values /= scale[tile.span, None]
            missing = np.zeros((1, 1), int)
            if tile.missing is not None:
                values[tile.missing] = np.nan
                missing = tile.missing.sum(axis=1, keepdims=True)
            dense[tile.span] = values
            parts.append((DenseProfile(moments, tile.extent, missing), len(values)))
        return dense, shift, scale, widened(stacked(parts), terms), sample


def count_classes(block: Labelled) -> Counts:
    return Counts.of_levels(block.target, block.weights, 4 * limits.CLASSES).tidy()

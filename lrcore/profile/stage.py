"""The first pass. It profiles each block and packs it in a form that needs nothing from the other blocks.

Raw data is therefore read once: the packed blocks are cached while the profile is still being merged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore import limits
from lrcore.columns.block import TimesOnce
from lrcore.columns.cells import Cells
from lrcore.columns.column import CATEGORICAL, DATETIME, TEXT, spans_of
from lrcore.columns.derived import Transformed
from lrcore.columns.labels import Label, label_text
from lrcore.columns.levels import to_levels
from lrcore.dataset import MergedByField, Rows
from lrcore.profile import fingerprints
from lrcore.profile.counts import Counts, PositionSums
from lrcore.profile.fingerprints import Fingerprints
from lrcore.profile.formula import crossed
from lrcore.profile.labelled import Labelled, RowCounts, labelled
from lrcore.profile.moments import Extent, Groups, Moments
from lrcore.profile.numbers import Limits, checked_tiles, stacked, widened
from lrcore.profile.repeats import Repeats
from lrcore.profile.roles import Roles
from lrcore.profile.row_sample import RowSample
from lrcore.profile.sample import SAMPLING, Sample, block_random
from lrcore.profile.staged import Staged

_SMALL_BLOCK_CELLS = 1 << 18  # halving so little memory is not worth the lost digits
_PROBES, _DRAGGED = 64, 10  # rows that show a column's quartiles, and how many of their ranges is far
_FLOAT32_EXPONENT = 30  # within which squares and their sums stay far from its limits
_FARTHEST_OFFSET = 240  # whose exponential can still be summed


@dataclass(frozen=True)
class DenseProfile(MergedByField):
    """Arrays are (positions, 1)."""

    moments: Moments  # of the known values
    extent: Extent
    missing: np.ndarray


@dataclass(frozen=True)
class Profile(MergedByField):
    """What all the rows say. Parts that do not apply are None."""

    counts: RowCounts = field(default_factory=RowCounts)
    weight: float = 0.0
    dense: DenseProfile | None = None
    sample: Sample | None = None
    sparse: dict[str, Any] | None = None  # Counts or PositionSums
    classes: Counts | None = None
    quantity: Moments | None = None  # of a target that is one
    offset: float | None = None  # its weighted sum or, under a log link, that of its exponential
    repeats: Repeats | None = None
    times: Sample | None = None  # of --holdout-time
    log_weights: float = 0.0  # their sum, which the likelihood of a quantity has in it
    raw: RowSample | None = None  # for a fit that has no other sample to score
    cells: dict[tuple[str, ...], Counts] | None = None  # of the categorical columns that a formula crosses

    def target_moments(self, classes: Sequence[Label]) -> tuple[np.ndarray, float]:
        """The target's mean and variance. For classes, the share of each, in this order."""
        if self.quantity:
            return self.quantity.mean[0], float(self.quantity.squares[0, 0] / self.weight)
        assert self.classes
        weights = dict(zip(self.classes.names.to_pylist(), self.classes.weights, strict=True))
        return np.array([weights[label_text(label)] for label in classes]) / self.weight, 1.0

    @property
    def levels_alone(self) -> int:
        """How many levels there are, if nothing else tells rows apart. Otherwise 0."""
        summaries = (self.sparse or {}).values()
        has_others = self.dense or not all(
            isinstance(own, Counts) and own.rows.sum() <= self.counts.used for own in summaries
        )
        return 0 if has_others else sum(len(own.tidy().names) for own in summaries)


@dataclass(frozen=True)
class Stager:
    roles: Roles
    max_levels: int
    seed: int
    limits: Limits | None = None
    in_float64: bool = False  # even where a block is large
    validates: bool = False  # whether rows will be held out, and so need lots

    def __call__(self, rows: Rows) -> tuple[Staged | None, Profile]:
        return self.stage(labelled(self.roles, rows))

    def stage(self, block: Labelled) -> tuple[Staged | None, Profile]:
        if not block.counts.used:
            return None, Profile(block.counts)
        roles, weights, table, rows = self.roles, block.weights, block.rows.table, block.counts.used
        prints = None
        if self.validates:
            prints = Fingerprints(
                rows, sum(column.width for column in roles.dense) + len(roles.sparse), self.seed
            )
        with block.rows.naming_origin():
            cells = TimesOnce(table)
            dense, shift, scale, dense_profile, sample = self._pack_dense(block, cells, prints)
            if roles.formula and dense_profile:
                _refuse_undefined(roles, table, dense_profile)
            parsed = {column.name: column.parse(Cells.of(table, column.name)) for column in roles.sparse}
            lots, repeats, times = self._lots(block, prints, parsed)
            clusters = (
                fingerprints.of_values(to_levels(Cells.of(table, roles.cluster))) if roles.cluster else None
            )
            # Float32 could not tell a time's hour, which the calendar's parts need.
            times_read = {
                column.name: np.array(cells.numbers(column)[0])
                for column in roles.dense
                if column.kind == DATETIME and self.validates
            }
        staged = Staged(
            block.rows.key,
            tuple(roles.dense),
            dense,
            shift,
            scale,
            bool(dense_profile and dense_profile.missing.any()),
            parsed | times_read,
            block.target,
            weights,
            block.given_weights,
            block.offsets,
            lots,
            clusters,
        )
        return staged, Profile(
            block.counts,
            float(rows if weights is None else weights.sum()),
            dense_profile,
            sample,
            {
                column.name: self._summarise(column.kind, parsed[column.name], weights)
                for column in roles.sparse
            },
            count_classes(block) if roles.has_classes else None,
            None if roles.has_classes else Moments.of(block.target, weights),
            self._summed_offsets(block),
            repeats,
            times,
            0.0 if weights is None or roles.has_classes else float(np.log(weights).sum()),
            cells={
                names: Counts.of_levels(crossed([parsed[name] for name in names]), weights, limits.FEATURES)
                for names in (roles.formula.crossings if roles.formula else ())
            },
        )

    def _summed_offsets(self, block: Labelled) -> float | None:
        if (offsets := block.offsets) is None:
            return None
        if self.roles.has_log_link:
            offsets = np.exp(np.clip(offsets, -_FARTHEST_OFFSET, _FARTHEST_OFFSET))
        return float((offsets * (1 if block.weights is None else block.weights)).sum())

    def _wants_float64(self, block: Labelled) -> bool:
        if self.in_float64 or self.roles.has_classes:
            return self.in_float64
        ends = block.target.max(), block.target.min(where=block.target > 0, initial=1)
        return bool(np.abs(np.frexp(ends)[1]).max() > _FLOAT32_EXPONENT)

    def _lots(
        self, block: Labelled, prints: Fingerprints | None, parsed: dict[str, Any]
    ) -> tuple[np.ndarray | None, Repeats | None, Sample | None]:
        """From the row's own values, its group or its time. With the evidence for cutting them into folds."""
        column, table = self.roles.holdout, block.rows.table
        if prints is None:
            return None, None, None
        prints.add_parsed(list(parsed.values()))
        hashes = prints.finished()
        repeats = Repeats.of(hashes, block.target, block.given_weights)
        if column is None:
            return fingerprints.as_lots(hashes), repeats, None
        if not column.is_dense:
            hashes = fingerprints.of_values(to_levels(Cells.of(table, column.name)))
            return fingerprints.as_lots(fingerprints.mixed(hashes + np.uint64(self.seed))), repeats, None
        lots = np.array(column.numbers(table)[0])
        times, sampled = Sample.blank(1, len(lots), block_random(self.seed, block.rows.key, SAMPLING))
        times.values[0] = lots[sampled]
        return lots, repeats, times

    def _summarise(self, kind: str, parsed: Any, weights: np.ndarray | None) -> Counts | PositionSums:
        if kind == CATEGORICAL:
            return Counts.of_levels(parsed, weights, 2 * self.max_levels)
        if kind == TEXT:
            return Counts.of_words(parsed, weights, 2 * self.max_levels)
        return PositionSums.of(parsed, weights)

    def _pack_dense(
        self, block: Labelled, cells: TimesOnce, prints: Fingerprints | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, DenseProfile | None, Sample | None]:
        columns, rows = self.roles.dense, block.counts.used
        width = sum(column.width for column in columns)
        is_small = rows * (width + len(self.roles.sparse)) <= _SMALL_BLOCK_CELLS
        dense = np.empty((width, rows), np.float64 if is_small or self._wants_float64(block) else np.float32)
        shift, scale = np.zeros(width), np.ones(width)
        if not width:
            return dense, shift, scale, None, None
        sample, sampled = Sample.blank(width, rows, block_random(self.seed, block.rows.key, SAMPLING))
        groups, parts = Groups.whole(rows), []
        for tile in checked_tiles(cells, columns, self.limits):
            values = tile.values
            values.take(sampled, axis=1, out=sample.values[tile.span], mode="clip")
            if prints:
                prints.add_numbers(
                    tile.span, values if tile.missing is None else np.where(tile.missing, np.inf, values)
                )
            weights = tile.clear_missing(None if block.weights is None else block.weights[None])
            moments = Moments.centring(values, weights, groups)
            shift[tile.span] = moments.centre[:, 0]
            if dense.dtype == np.float32:
                _recentre(values, shift[tile.span], sample.values[tile.span, :_PROBES])
            # Float32 has a narrow range. A power of two brings values into it and costs no digits.
            exponent = np.frexp(np.maximum(tile.extent.high - tile.extent.low, 0))[1]
            if np.abs(exponent).max() > _FLOAT32_EXPONENT:
                scale[tile.span] = np.ldexp(1.0, exponent[:, 0])
                values /= scale[tile.span, None]
            missing = np.zeros((1, 1), int)
            if tile.missing is not None:
                values[tile.missing] = np.nan
                missing = tile.missing.sum(axis=1, keepdims=True)
            dense[tile.span] = values
            parts.append((DenseProfile(moments, tile.extent, missing), len(values)))
        return dense, shift, scale, widened(stacked(parts), width), sample


def _refuse_undefined(roles: Roles, table: pa.Table, profile: DenseProfile) -> None:
    for column, span in zip(roles.dense, spans_of(roles.dense), strict=True):
        if isinstance(column, Transformed) and profile.missing[span].any():
            column.refuse_undefined(table)


def _recentre(values: np.ndarray, centres: np.ndarray, probes: np.ndarray) -> None:
    """Wild values can drag a mean so far that float32 would blur the rest. Such a column takes its median."""
    ordered = np.sort(probes, axis=1)
    low, median, high = np.take_along_axis(
        ordered, (~np.isnan(ordered)).sum(axis=1, keepdims=True) * [1, 2, 3] // 4, axis=1
    ).T
    for place in np.flatnonzero((np.abs(median - centres) > _DRAGGED * (high - low)) & (high > low)):
        values[place] -= median[place] - centres[place]
        centres[place] = median[place]


def count_classes(block: Labelled) -> Counts:
    return Counts.of_levels(block.target, block.weights, 4 * limits.CLASSES).tidy()

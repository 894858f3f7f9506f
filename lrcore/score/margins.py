"""A model's margins on a block of rows, in float64."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa

from lrcore.columns.block import TableBlock, tiles
from lrcore.columns.column import Column, Gap
from lrcore.columns.derived import Product
from lrcore.columns.levels import positions, to_keys
from lrcore.dataset import MergedByField
from lrcore.expression import Expr, apply, if_known, number
from lrcore.model.model import NO_EXPOSURE, Model
from lrcore.terms.term import evaluation, in_strips


@dataclass(frozen=True)
class Tally(MergedByField):
    """How many rows were scored, and for each column how many were missing, unseen or out of range."""

    rows: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    outside: Counter[str] = field(default_factory=Counter)  # the range of training
    skipped: object = None  # as in Rows

    def count(self, column: str, missing: int, unseen: int = 0) -> None:
        if missing:
            self.missing[column] += missing
        if unseen:
            self.unseen[column] += unseen


def at_least(counts: Counter[str], column: Column, count: int | np.integer) -> None:
    """Under the name of the table's column, which several terms may read."""
    if count > counts[name := column.sources[0].name] and not isinstance(column, Gap | Product):
        counts[name] = int(count)


def offset_expressions(model: Model) -> list[Expr]:
    """For each of the model's `offset_columns`. A missing offset is 0, and a missing exposure 1."""
    offsets = [if_known(offset := number(Column(model.offset)), offset, 0)] if model.offset else []
    if model.exposure:
        logarithm = apply("log", exposure := number(Column(model.exposure)))
        offsets.append(if_known(exposure, if_known(logarithm, logarithm, NO_EXPOSURE), 0))
    return offsets


class Margins:
    """The parts that add up to the margins of one block, whose columns are named as in the model."""

    def __init__(self, model: Model, table: pa.Table) -> None:
        self.coefficients, self.block, self._model = model.for_scoring, TableBlock(table), model
        self.tally = Tally(table.num_rows)
        self.groups: np.ndarray | int = 0  # each row's place among the coefficients
        if model.by:
            keys, unseen = to_keys(table, model.by), len(model.groups)
            self.groups = groups = positions(keys.names, self.coefficients.group_places, unseen)[keys.codes]
            self.tally.count(", ".join(model.by), 0, int((groups == unseen).sum()))

    def line_tiles(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The values of the lines, as their expressions give them, but many at a time."""
        encoding = self.coefficients.encoding
        for span, tile in tiles(self.block, encoding.line_columns):
            (low, high), seen = (
                (tile.min(axis=1, initial=np.inf), tile.max(axis=1, initial=-np.inf)),
                encoding.seen[:, span],
            )
            if not ((low >= seen[0]) & (high <= seen[1])).all():
                self._count(
                    self.tally.outside,
                    span,
                    ((tile < seen[0, :, None]) | (tile > seen[1, :, None])) & np.isfinite(tile),
                )
            if (missing := self._mend(tile, span, np.isfinite([low, high]).all())) is not None:
                self._count(self.tally.missing, span, missing)
            yield span, tile
        for column in encoding.inner_numbers:
            at_least(self.tally.missing, column, np.count_nonzero(~np.isfinite(self.block.numbers(column))))

    def line_strips(self, step: int) -> Iterator[tuple[slice, np.ndarray]]:
        """The same values, for all lines and a few rows at a time. A strip may be overwritten."""
        columns = list(map(self.block.numbers, self.coefficients.encoding.line_columns))
        for start in range(0, self.block.rows, step):
            rows = slice(start, min(start + step, self.block.rows))
            strip = np.concatenate([np.empty((0, rows.stop - start)), *(own[:, rows] for own in columns)])
            self._mend(strip, slice(None), np.isfinite(strip).all())
            yield rows, strip

    def _mend(self, values: np.ndarray, span: slice, is_finite: np.bool_) -> np.ndarray | None:
        """Clip and fill in place, and give the cells that were filled."""
        encoding = self.coefficients.encoding
        if encoding.limits:
            np.clip(values, encoding.limits[0][span, None], encoding.limits[1][span, None], out=values)
        if is_finite:
            return None
        missing = ~np.isfinite(values)
        np.copyto(values, encoding.fill[span, None], where=missing)
        return missing

    def _count(self, counts: Counter[str], span: slice, cells: np.ndarray) -> None:
        """A vector counts as often as its worst position."""
        encoding = self.coefficients.encoding
        for owner, count in zip(
            encoding.owners[span].tolist(), np.count_nonzero(cells, axis=1).tolist(), strict=True
        ):
            at_least(counts, encoding.lines[owner].column, count)

    def other_effects(self) -> Iterator[tuple[int, slice, np.ndarray]]:
        """The number of each other term, with some rows and its part of their margins: (rows, outputs)."""
        encoding, block, groups = self.coefficients.encoding, self.block, self.groups
        terms = [
            (index, term, self.coefficients.slopes[span])
            for index, (term, span) in enumerate(
                zip(encoding.others, encoding.spans[len(encoding.lines) :], strict=True)
            )
        ]
        for factor in encoding.inner_levels:
            missing, unseen = factor.gaps(block)
            at_least(self.tally.missing, factor.column, missing)
            self.tally.count(factor.name, 0, unseen)
        for index, term, slopes in terms:
            self.tally.count(term.inputs[0].name, *term.gaps(block))
            if term.is_ragged:
                yield index, slice(None), term.effect(block, evaluation(block), slopes, groups)
        for rows, values in in_strips(block) if terms else ():
            for index, term, slopes in terms:
                if not term.is_ragged:
                    yield (
                        index,
                        rows,
                        term.effect(
                            block, values, slopes, groups if isinstance(groups, int) else groups[rows]
                        ),
                    )

    @cached_property
    def offset_parts(self) -> list[np.ndarray]:
        """For each of the model's `offset_columns`."""
        for name in self._model.offset_columns:
            values = self.block.numbers(Column(name))[0]
            is_known = np.isfinite(values)
            self.tally.count(name, int((~is_known).sum()))
            if name == self._model.exposure and (negative := int((is_known & (values < 0)).sum())):
                self.tally.outside[name] = negative
        return list(map(evaluation(self.block).__getitem__, offset_expressions(self._model)))

    @cached_property
    def offsets(self) -> np.ndarray | None:
        return reduce(np.add, self.offset_parts) if self.offset_parts else None

    def total(self) -> np.ndarray:
        """(rows, outputs)."""
        slopes, intercepts, groups = self.coefficients.slopes, self.coefficients.intercepts, self.groups
        margins = np.zeros((self.block.rows, intercepts.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            for span, tile in self.line_tiles():
                own = slopes[span, groups]
                margins += tile.T @ own if isinstance(groups, int) else np.einsum("tr,tro->ro", tile, own)
            for _, rows, effect in self.other_effects():
                margins[rows] += effect
            if self.offsets is not None:
                margins += self.offsets[:, None]
            margins += intercepts[groups]
            # Values near the largest double can overflow both ways at once.
            return margins if np.isfinite(margins.sum()) else np.nan_to_num(margins)

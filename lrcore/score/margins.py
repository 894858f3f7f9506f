"""A model's margins on a block of rows, in float64."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from lrcore.columns.cells import Cells
from lrcore.columns.column import tiles
from lrcore.columns.levels import positions, to_keys
from lrcore.columns.numbers import to_numbers
from lrcore.dataset import merge
from lrcore.model.model import SIMPLE, Model


@dataclass(frozen=True)
class Tally:
    """How many rows were scored, and for each column how many were missing or unseen."""

    rows: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    skipped: object = None  # as in Rows

    def __add__(self, other: "Tally") -> "Tally":
        gaps = self.missing + other.missing, self.unseen + other.unseen
        return Tally(self.rows + other.rows, *gaps, merge(self.skipped, other.skipped))

    def count(self, column: str, missing: int, unseen: int = 0) -> None:
        if missing:
            self.missing[column] += missing
        if unseen:
            self.unseen[column] += unseen


def needed_columns(model: Model) -> list[str]:
    names = [*model.encoding.spans, *model.by, *([model.offset] if model.offset else [])]
    return list(dict.fromkeys(names))


class Margins:
    """The parts that add up to the margins of one block, whose columns are named as in the model."""

    def __init__(self, model: Model, table: pa.Table) -> None:
        self._model, self._table = model, table
        self.tally = Tally(table.num_rows)
        # Each row's place in the group table, for the models that are read from there.
        self._groups = self._group_numbers() if model.by else np.array([0]) if model.kind == SIMPLE else None

    def _group_numbers(self) -> np.ndarray:
        model = self._model
        keys = to_keys(self._table, model.by)
        groups = positions(keys.names, model.group_table.index)[keys.codes]
        self.tally.count(", ".join(model.by), 0, int((groups < 0).sum()))
        return groups

    def intercepts(self) -> np.ndarray:
        if self._groups is None:
            return self._model.intercepts[None]
        return self._model.group_table.intercepts[self._groups, None]

    def slopes(self, span: slice) -> np.ndarray:
        """(terms, rows or 1) for a model with one output."""
        return (
            self._model.slopes[span]
            if self._groups is None
            else self._model.group_table.slopes[span, self._groups]
        )

    def fills(self, span: slice) -> np.ndarray:
        """(terms, rows or 1)."""
        model = self._model
        return model.group_table.fills[span, self._groups] if model.by else model.encoding.fill[span, None]

    def dense_tiles(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray | None]]:
        """Clipped and filled numbers, and what a simple model adds for each that was missing."""
        encoding = self._model.encoding
        for span, tile in tiles(self._table, encoding.dense_columns):
            if encoding.limits:
                np.clip(tile, encoding.limits[0][span, None], encoding.limits[1][span, None], out=tile)
            correction = None
            if not np.isfinite(tile.sum()):
                missing = ~np.isfinite(tile)
                np.copyto(tile, self.fills(span), where=missing)
                self._count_missing(span, missing)
                correction = self._to_own_mean(span, missing) if self._model.kind == SIMPLE else None
            yield span, tile, correction

    def _count_missing(self, span: slice, missing: np.ndarray) -> None:
        encoding = self._model.encoding
        for owner, count in zip(encoding.owners[span].tolist(), missing.sum(axis=1).tolist(), strict=True):
            # A vector counts as missing as often as its emptiest position.
            name = encoding.dense[owner].name
            self.tally.count(name, max(0, count - self.tally.missing[name]))

    def _to_own_mean(self, span: slice, missing: np.ndarray) -> np.ndarray:
        table, groups = self._model.group_table, self._groups
        chosen = missing & (table.attribute[groups] == np.arange(span.start, span.stop)[:, None])
        on_the_line = table.intercepts[groups] + self.slopes(span) * self._model.encoding.fill[span, None]
        return np.where(chosen, table.if_missing[groups] - on_the_line, 0)

    def other_effects(self) -> Iterator[tuple[str, np.ndarray]]:
        """The part of each sparse feature, then the offset: (rows, outputs)."""
        model = self._model
        for feature in model.encoding.sparse:
            parsed = feature.parse(Cells.of(self._table, feature.name))
            span = model.encoding.spans[feature.name]
            if self._groups is None or not model.by:
                effect, *gaps = feature.score(parsed, model.slopes[span])
            else:
                entries, gaps = feature.matrix(parsed).tocoo(), list(feature.gaps(parsed))
                parts = entries.data * model.group_table.slopes[span][entries.col, self._groups[entries.row]]
                effect = np.bincount(entries.row, parts, self._table.num_rows)[:, None]
            self.tally.count(feature.name, *gaps)
            yield feature.name, effect
        if model.offset:
            offsets = to_numbers(Cells.of(self._table, model.offset))
            known = np.isfinite(offsets)
            self.tally.count(model.offset, int((~known).sum()))
            yield model.offset, np.where(known, offsets, 0)[:, None]

    def total(self) -> np.ndarray:
        """(rows, outputs)."""
        margins = np.zeros((self._table.num_rows, len(self._model.intercepts)))
        with np.errstate(over="ignore", invalid="ignore"):
            for span, tile, correction in self.dense_tiles():
                if self._model.by:
                    margins[:, 0] += np.einsum("tr,tr->r", tile, self.slopes(span))
                else:
                    margins += tile.T @ self.slopes(span)
                if correction is not None:
                    margins[:, 0] += correction.sum(axis=0)
            for _, effect in self.other_effects():
                margins += effect
            margins += self.intercepts()
            # Values near the largest double can overflow both ways at once.
            return margins if np.isfinite(margins.sum()) else np.nan_to_num(margins)

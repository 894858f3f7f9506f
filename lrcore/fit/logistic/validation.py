"""Which rows are held out. Each row draws a lot once, and the lots are then cut into folds."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.cells import Cells
from lrcore.columns.column import Column
from lrcore.columns.levels import to_levels
from lrcore.errors import DataError
from lrcore.fit.logistic.examples import ALWAYS_TRAINED
from lrcore.profile.sample import Sample
from lrcore.settings import Settings

_DEFAULT_FOLDS = 5
_FEW_CELLS = 250_000  # rows times outputs up to which folds cost little and steady the choice


def stratified_lots(classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Lots in [0, 1), evenly spaced within each class and dealt at random."""
    shuffled = random.permutation(len(classes))
    order = shuffled[np.argsort(classes.astype(np.uint16)[shuffled], kind="stable")]
    lots, sizes = np.empty(len(classes), np.float32), np.bincount(classes).tolist()
    lots[order] = np.concatenate([(np.arange(size) + random.random()) / size for size in sizes if size])
    return lots


def column_lots(column: Column, table: pa.Table, seed: int) -> np.ndarray:
    """A row's time, or a lot in [0, 1) that all rows of its group share."""
    if column.is_dense:
        return np.array(column.numbers(table)[0])
    groups, salt = to_levels(Cells.of(table, column.name)), seed.to_bytes(8)
    digests = b"".join(
        hashlib.blake2b(name.encode(), digest_size=4, salt=salt).digest() for name in groups.names.to_pylist()
    )
    return (np.frombuffer(digests, "<u4") / 2**32)[groups.codes]


@dataclass(frozen=True)
class Split:
    method: str  # stratified, group, time, or data for a separate validation set
    folds: int = 1
    cutoff: float = np.inf  # with one fold, rows whose lot lies above this are held out

    def fold_of(self, lots: np.ndarray) -> np.ndarray:
        if self.folds > 1:
            return np.minimum(lots * self.folds, self.folds - 1).astype(np.int8)
        return (lots > self.cutoff).astype(np.int8) + np.int8(ALWAYS_TRAINED)

    def describe(self) -> dict[str, Any]:
        return {"method": self.method, "folds": self.folds} | (
            {"after": self.cutoff} if self.method == "time" else {}
        )


def plan_split(settings: Settings, class_rows: np.ndarray, is_search: bool, times: Sample | None) -> Split:
    rows, classes = class_rows.sum(), len(class_rows)
    share = settings.holdout or (0.2 if rows <= 100_000 else 0.1)
    if times is not None:
        known = np.sort(times.values[0][~np.isnan(times.values[0])])
        earlier = known[known < known.max(initial=-np.inf)]
        if not len(earlier):
            raise DataError(
                f"--holdout-time needs at least two different times in column {settings.holdout_time!r}."
            )
        return Split(
            "time", cutoff=float(earlier[min(int((1 - share) * (len(known) - 1)), len(earlier) - 1)])
        )
    method = "group" if settings.holdout_group else "stratified"
    is_rare = classes == 2 and class_rows.min() < (250 if is_search else 25)
    is_small = rows < 50 or (is_search and rows <= 50_000 and rows * (classes - 1) <= _FEW_CELLS)
    if settings.folds or (
        not settings.holdout and (is_rare or is_small or (settings.holdout_group and rows <= 50_000))
    ):
        return Split(method, settings.folds or _DEFAULT_FOLDS)
    return Split(method, cutoff=1 - share)

"""The rows of a block that count: those with a target and a weight above zero."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.cells import Cells
from lrcore.columns.column import DATETIME
from lrcore.columns.dates import to_milliseconds
from lrcore.columns.kinds import kind_of_type
from lrcore.columns.labels import Label, class_numbers, to_labels
from lrcore.columns.levels import MISSING, Levels
from lrcore.columns.numbers import to_numbers
from lrcore.context import RunContext
from lrcore.dataset import MergedByField, Rows
from lrcore.errors import BadValue, DataError
from lrcore.profile.roles import Roles

_LARGEST = 1e100  # weight times squared target can still be summed
_LARGEST_LOGARITHM = 50  # an offset beyond it would multiply a prediction by over 1e21


@dataclass(frozen=True)
class RowCounts(MergedByField):
    used: int = 0
    no_target: int = 0
    no_weight: int = 0
    incomplete: int = 0  # left out for a missing number
    no_exposure: int = 0

    def check(self, target: str, context: RunContext) -> None:
        if not self.used:
            if self.incomplete:
                raise DataError("Every row has a missing number, so --missing drop leaves nothing to use.")
            if self.no_exposure:
                raise DataError("Every row has an exposure of 0, so there is nothing to use.")
            if self.no_weight:
                raise DataError("Every row with a target has weight 0, so there is nothing to use.")
            if self.no_target:
                raise DataError(f"No row has a value for the target {target!r}. Check the input.")
            raise DataError("The data has no rows. Check the input.")
        if self.incomplete:
            context.notice(f"Left out the rows with a missing number: {self.incomplete:,}.")
        if self.no_exposure:
            context.notice(f"Left out the rows whose exposure and target are both 0: {self.no_exposure:,}.")
        if self.no_target:
            rows = "1 row" if self.no_target == 1 else f"{self.no_target:,} rows"
            context.notice(f"Ignored {rows} with no value for {target!r}.")


@dataclass(frozen=True)
class Labelled:
    rows: Rows
    target: Any  # Levels for classes, otherwise numbers
    weights: np.ndarray | None
    given_weights: np.ndarray | None  # before classes were balanced
    offsets: np.ndarray | None
    counts: RowCounts
    kept: np.ndarray  # for each row of the original block

    def class_numbers(self, classes: Sequence[Label], roles: Roles) -> np.ndarray:
        """Each row's place among a model's classes, or -1 for a missing label. Any other is an error."""
        with self.rows.naming_origin():
            return class_numbers(self.target, classes, roles.target, roles.label_spellings)


def _subset(rows: Rows, kept: np.ndarray) -> Rows:
    ends = np.cumsum([count for _, count in rows.origins], dtype=int)
    origins = tuple(
        (name, int(kept[end - count : end].sum()))
        for (name, count), end in zip(rows.origins, ends, strict=True)
    )
    return replace(rows, table=rows.table.filter(pa.array(kept)), origins=origins)


def _numeric_target(cells: Cells) -> np.ndarray:
    if kind_of_type(cells.array.type) == DATETIME:
        return to_milliseconds(cells, None)
    try:
        values = to_numbers(cells)
    except BadValue as error:
        complaint = "but this target must be a number. For classes, use `train logistic`."
        raise cells.refuse(error.row, complaint) from None
    if (is_huge := np.abs(values) > _LARGEST).any():
        raise cells.refuse(int(is_huge.argmax()), "which is too large for a target. Correct or empty it.")
    return values


def _checked(rows: Rows, name: str, matters: np.ndarray, least: float, rule: str) -> np.ndarray:
    cells = Cells.of(rows.table, name)
    values = to_numbers(cells)
    wrong = matters & ~((values >= least) & (values <= _LARGEST))
    if wrong.any():
        row = int(wrong.argmax())
        if np.isnan(values[row]):
            raise BadValue(f"Column {name!r} has a missing value, but {rule}.", row)
        raise cells.refuse(row, f"but {rule}.")
    return values


def _check_range(cells: Cells, is_outside: np.ndarray, least: float) -> None:
    if is_outside.any():
        rule = (
            "above 0. For amounts that may be 0, use --family tweedie with a --power below 2"
            if least
            else "0 or more. For one that may be negative, use `train linear`"
        )
        raise cells.refuse(int(is_outside.argmax()), f"but this family needs a target that is {rule}.")


def _exposures(rows: Rows, name: str, matters: np.ndarray, target: np.ndarray) -> np.ndarray:
    values = _checked(rows, name, matters, 0, "every exposure must be a finite number, 0 or more")
    if (is_impossible := matters & (values == 0) & (target > 0)).any():
        complaint = "but the target is above 0, which needs some exposure. Leave such rows out with --where."
        raise Cells.of(rows.table, name).refuse(int(is_impossible.argmax()), complaint)
    return values


def _target(roles: Roles, cells: Cells) -> tuple[Any, np.ndarray]:
    """With whether each row has one."""
    if not roles.has_classes:
        values = _numeric_target(cells)
        return values, ~np.isnan(values)
    labels = to_labels(cells)
    names, no_labels = labels.names.to_pylist(), roles.missing_labels | {MISSING}
    if roles.label_spellings:
        names = [roles.label_spellings.get(text, text) for text in names]
        labels = Levels(labels.codes, pa.array(names, pa.large_string()))
    is_label = [text not in no_labels for text in names]
    return labels, np.ones(len(labels.codes), bool) if all(is_label) else np.array(is_label)[labels.codes]


def _offsets(roles: Roles, rows: Rows, name: str, matters: np.ndarray) -> np.ndarray:
    values = _checked(rows, name, matters, -_LARGEST, "every offset must be a finite number")
    if roles.has_log_link and (is_far := matters & (np.abs(values) > _LARGEST_LOGARITHM)).any():
        complaint = "but under a log link an offset is a logarithm. Give a plain amount as --exposure."
        raise Cells.of(rows.table, name).refuse(int(is_far.argmax()), complaint)
    return values


def labelled(roles: Roles, rows: Rows) -> Labelled:
    cells, weights, offsets = Cells.of(rows.table, roles.target), None, None
    with rows.naming_origin():
        target, kept = _target(roles, cells)
        with_target = int(np.count_nonzero(kept))
        if roles.weight:
            weights = _checked(rows, roles.weight, kept, 0, "every weight must be a finite number, 0 or more")
            kept &= weights > 0
        with_weight = int(np.count_nonzero(kept))
        for column in roles.columns if roles.drops_incomplete else ():
            if column.is_dense:
                kept &= ~np.isnan(column.numbers(rows.table)).any(axis=0)
        complete = int(np.count_nonzero(kept))
        if roles.least_target >= 0:
            _check_range(cells, kept & (target < roles.least_target), roles.least_target)
        if roles.offset:
            offsets = _offsets(roles, rows, roles.offset, kept)
        if roles.exposure:
            exposures = _exposures(rows, roles.exposure, kept, target)
            kept &= exposures > 0
            offsets = np.log(np.where(kept, exposures, 1)) + (0 if offsets is None else offsets)
    given, used = weights, int(np.count_nonzero(kept))
    if roles.class_weights:
        by_class = np.array([roles.class_weights.get(text, 1.0) for text in target.names.to_pylist()])
        weights = by_class[target.codes] * (1 if weights is None else weights)
    counts = RowCounts(
        used,
        no_target=len(kept) - with_target,
        no_weight=with_target - with_weight,
        incomplete=with_weight - complete,
        no_exposure=complete - used,
    )
    if used < len(kept):
        rows = _subset(rows, kept)
        target = Levels(target.codes[kept], target.names) if roles.has_classes else target[kept]
        weights, given, offsets = (None if own is None else own[kept] for own in (weights, given, offsets))
    return Labelled(rows, target, weights, given, offsets, counts, kept)

"""Which column plays which part, settled from the settings and the first rows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lrcore import limits
from lrcore.columns import kinds
from lrcore.columns.cells import Cells, blank_missing, is_text
from lrcore.columns.column import CATEGORICAL, DATETIME, NUMERIC, SPARSE, TEXT, Column
from lrcore.columns.levels import lookalikes
from lrcore.columns.names import Names, listed
from lrcore.context import RunContext
from lrcore.dataset import HEAD_ROWS, Blocks, Data, Rows
from lrcore.errors import DataError, UsageError
from lrcore.settings import Settings

WEIGHT_METADATA = b"lrspark.weight"  # a source whose format has row weights names their column here

LEFT_OUT = {
    kinds.EMPTY: "no values",
    kinds.IDENTIFIER: "nearly every value is different, as in an id (keep one with --categorical or --text)",
    kinds.UNSUPPORTED: "a type that cannot be used",
}
_NO_NAME = "no name in the header, as with a saved row index (keep one with --features)"
_LATE_VALUES = 1000
_WATCHED_IDS = 100
_UNNAMED = re.compile(r"_c\d+|__index_level_\d+__")


@dataclass(frozen=True)
class Roles:
    target: str
    columns: tuple[Column, ...] = ()
    has_classes: bool = False
    weight: str | None = None
    offset: str | None = None
    by: tuple[str, ...] = ()
    holdout: Column | None = None  # a time or a group
    chosen: frozenset[str] = frozenset()  # columns whose kind the user gave
    missing_labels: frozenset[str] = frozenset()
    label_spellings: dict[str, str] = field(default_factory=dict)  # each with the class that it means
    class_weights: dict[str, float] = field(default_factory=dict)
    # Some values of each column whose first rows all differ. The first pass sees whether they come again.
    apparent_ids: dict[str, pa.Array] = field(default_factory=dict)

    @property
    def dense(self) -> list[Column]:
        return [column for column in self.columns if column.is_dense]

    @property
    def sparse(self) -> list[Column]:
        return [column for column in self.columns if not column.is_dense]

    @property
    def names(self) -> list[str]:
        parts = [self.target, self.weight, self.offset, *self.by, self.holdout.name if self.holdout else None]
        return list(dict.fromkeys([*(column.name for column in self.columns), *filter(None, parts)]))

    def rows(self, data: Data) -> Blocks[Rows]:
        levels = {column.name for column in self.columns if column.kind == CATEGORICAL}
        return data.rows(list(dict.fromkeys([*self.names, *self.apparent_ids])), levels, tall=bool(self.by))

    def id_sightings(self, table: pa.Table) -> dict[str, int]:
        return {
            name: pc.sum(pc.is_in(Cells.of(table, name).texts(), values), min_count=0).as_py()
            for name, values in self.apparent_ids.items()
        }


def _watched(cells: Cells) -> pa.Array:
    texts = cells.texts()
    # A copy, since a slice would be pickled with all of its array.
    return pa.concat_arrays([texts.filter(blank_missing(texts).is_valid())[:_WATCHED_IDS]])


def default_weight(schema: pa.Schema) -> str | None:
    return (schema.metadata or {}).get(WEIGHT_METADATA, b"").decode() or None


def notice_left_out(context: RunContext, names: Sequence[str], reason: str) -> None:
    if names:
        context.notice(f"Left out {listed(names)}: {reason}.")


@dataclass(frozen=True)
class _FirstValues:
    cells: Cells

    def __add__(self, other: "_FirstValues") -> "_FirstValues":
        if len(self.cells.array) >= _LATE_VALUES or self.cells.array.type != other.cells.array.type:
            return self
        joined = pa.concat_arrays([self.cells.array, other.cells.array])
        return _FirstValues(replace(self.cells, array=joined))


def _first_values(names: Sequence[str], rows: Rows) -> dict[str, _FirstValues]:
    found = {}
    for name in names:
        cells = Cells.of(rows.table, name)
        known = (blank_missing(cells.array) if is_text(cells.array.type) else cells.array).drop_null()
        if len(known):
            found[name] = _FirstValues(replace(cells, array=pa.concat_arrays([known[:_LATE_VALUES]])))
    return found


def _infer(
    data: Data, names: Sequence[str], date_format: str | None
) -> tuple[dict[str, Column], dict[str, Cells]]:
    """The columns, and the first cells of those whose type does not tell their kind."""
    schema, first = data.schema, {}
    by_type = {name: kinds.column_of_type(schema.field(name), date_format) for name in names}
    columns = {name: column for name, column in by_type.items() if column}
    if unknown := [name for name in names if name not in columns]:
        head = data.head(unknown).slice(0, HEAD_ROWS)
        first = {name: Cells.of(head, name) for name in unknown}
        columns |= {name: kinds.infer_column(cells, date_format) for name, cells in first.items()}
    # A column may be empty at the top of the data and filled further down.
    if late := [name for name in unknown if columns[name].kind == kinds.EMPTY]:
        found = data.rows(late).fold(partial(_first_values, late)) or {}
        first |= {name: values.cells for name, values in found.items()}
        columns |= {name: kinds.infer_column(first[name], date_format) for name in found}
    return columns, first


def _notice_lookalikes(context: RunContext, columns: Sequence[Column], first: dict[str, Cells]) -> None:
    names = [column.name for column in columns if column.kind == CATEGORICAL and column.name in first]
    if found := {name: pair for name in names if (pair := lookalikes(first[name]))}:
        one, other = next(iter(found.values()))
        context.notice(
            f"Levels in {listed(found)} look alike, such as {one!r} and {other!r}, and are kept apart. "
            "If they mean the same, spell them in one way."
        )


def _notice_units(context: RunContext, columns: dict[str, Column], first: dict[str, Cells]) -> None:
    names = [name for name in first if columns[name].kind in (CATEGORICAL, kinds.IDENTIFIER)]
    if found := {name: value for name in names if (value := kinds.measurement_in(first[name]))}:
        context.notice(
            f"Values in {listed(found)} have a unit, as in {next(iter(found.values()))!r}, so they are not "
            "read as numbers. Remove the unit to fit them as numbers."
        )


def _given_kinds(settings: Settings, names: Names) -> dict[str, str]:
    given: dict[str, str] = {}
    wanted = {CATEGORICAL: settings.categorical, TEXT: settings.text, NUMERIC: settings.numeric}
    for kind, typed in wanted.items():
        for name in map(names.__getitem__, typed):
            if given.setdefault(name, kind) != kind:
                raise UsageError(f"Column {name!r} cannot be both {given[name]} and {kind}.")
    return given


def _holdout_column(data: Data, settings: Settings, names: Names) -> Column | None:
    if settings.holdout_group:
        return Column(names[settings.holdout_group], CATEGORICAL)
    if not settings.holdout_time:
        return None
    name = names[settings.holdout_time]
    column = _infer(data, [name], settings.date_format)[0][name]
    if column.kind not in (NUMERIC, DATETIME):
        raise DataError(
            f"--holdout-time needs dates or numbers, but column {name!r} is {column.kind}. "
            "If it holds dates, give their pattern, such as --date-format '%Y-%m'."
        )
    return column


def _candidates(roles: Roles, available: list[str], settings: Settings, context: RunContext) -> list[str]:
    """The columns that may become features."""
    names = Names(available)
    asked = dict.fromkeys(names[name] for name in settings.features)
    if roles.target in asked or roles.target in (roles.weight, roles.offset, *roles.by):
        raise UsageError(f"The target {roles.target!r} cannot also be an input.")
    excluded = {names[name] for name in settings.exclude}
    if not asked:
        excluded.update(roles.names)
        # Unless no column has a name, as in Spark's reading of a file with no header.
        if not _UNNAMED.fullmatch(roles.target):
            unnamed = [name for name in available if name not in excluded and _UNNAMED.fullmatch(name)]
            notice_left_out(context, unnamed, _NO_NAME)
            excluded.update(unnamed)
    candidates = [name for name in asked or available if name not in excluded]
    limits.refuse_above(limits.COLUMNS, len(candidates), "columns", "Choose fewer with --features.")
    return candidates


def assign_roles(
    data: Data, settings: Settings, context: RunContext, has_classes: bool, numbers_only: bool = False
) -> Roles:
    names = Names(data.schema.names)
    roles = Roles(
        names[settings.target],
        has_classes=has_classes,
        weight=names[settings.weight] if settings.weight else default_weight(data.schema),
        offset=names[settings.offset] if settings.offset else None,
        by=tuple(names[name] for name in settings.by),
        holdout=_holdout_column(data, settings, names),
    )
    candidates, given = (
        _candidates(roles, data.schema.names, settings, context),
        _given_kinds(settings, names),
    )
    inferred, first = _infer(data, [name for name in candidates if name not in given], settings.date_format)
    columns, ids, left_out = [], {}, defaultdict(list)
    for name in candidates:
        column = inferred.get(name) or Column(name, given[name])
        if column.kind == kinds.IDENTIFIER and has_classes:  # least squares could not hold so many levels
            ids[name] = _watched(first[name])
        elif column.kind in LEFT_OUT and not (numbers_only and column.kind == kinds.IDENTIFIER):
            left_out[LEFT_OUT[column.kind]].append(name)
        elif numbers_only and not (column.is_dense or column.kind == SPARSE):
            left_out["not numeric"].append(name)
        else:
            columns.append(column)
    for reason, skipped in left_out.items():
        notice_left_out(context, skipped, reason)
    _notice_lookalikes(context, columns, first)
    _notice_units(context, inferred, first)
    return replace(roles, columns=tuple(columns), chosen=frozenset(given), apparent_ids=ids)

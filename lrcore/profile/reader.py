"""Passes over raw data while its columns are only a guess: read, decide, and read again if it was wrong."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from lrcore import limits
from lrcore.columns.cells import Cells
from lrcore.columns.column import CATEGORICAL, DATETIME, NUMERIC, Column
from lrcore.columns.kinds import EMPTY, column_of_type
from lrcore.columns.labels import to_labels
from lrcore.context import RunContext
from lrcore.dataset import HEAD_ROWS, Blocks, Data, Rows
from lrcore.errors import DataError, LrsparkError
from lrcore.profile.assignment import RoleAssigner
from lrcore.profile.counts import Counts
from lrcore.profile.decision import decide, decide_unit, is_named_as_code
from lrcore.profile.evidence import Evidence, examine
from lrcore.profile.roles import Roles
from lrcore.settings import Settings, as_tuple

Work = Callable[[Roles], Callable[[Rows], Any]]  # makes a pass's function for these roles


@dataclass(frozen=True)
class _Failure:
    """An error that counts only if the guess was right."""

    error: DataError

    def __add__(self, other: "_Failure") -> "_Failure":
        return self


@dataclass(frozen=True)
class _Survey:
    """Gathers a block's evidence, and then does the pass's own work on it."""

    guesses: dict[str, str]
    sampled: frozenset[str]
    features: frozenset[str]  # columns that the work reads as guessed, and in no other way
    target: str | None  # if its labels are in doubt
    date_formats: dict[str, str | None]
    work: Callable[[Rows], tuple[Any, Any]]

    def __call__(self, rows: Rows) -> tuple[Any, tuple]:
        table, evidence, read = rows.table, {}, {}
        for name, guess in self.guesses.items():
            evidence[name], values = examine(
                Cells.of(table, name), guess, self.date_formats[name], name in self.sampled
            )
            if values is not None and name in self.features:
                read[name] = values
        labels = None
        if self.target:
            classes = to_labels(Cells.of(table, self.target))
            labels = Counts.of_levels(classes, None, 4 * limits.CLASSES).tidy()
        if read:
            arrays = [read.get(*pair) for pair in zip(table.column_names, table.columns, strict=True)]
            fields = [field.with_type(own.type) for field, own in zip(table.schema, arrays, strict=True)]
            rows = replace(rows, table=pa.Table.from_arrays(arrays, schema=pa.schema(fields)))
        try:
            kept, total = self.work(rows)
        except DataError as error:
            if not (self.guesses or self.target):
                raise
            return None, (evidence, labels, _Failure(error), None)
        return kept, (evidence, labels, None, total)

    def total(self, rows: Rows) -> tuple:
        return self(rows)[1]


def _keeping_nothing(work: Callable[[Rows], Any], rows: Rows) -> tuple[None, Any]:
    return None, work(rows)


class Reader:
    """`roles` is a guess from the first rows until a pass returns. From then on it holds for all rows."""

    def __init__(
        self,
        data: Data,
        settings: Settings,
        context: RunContext,
        has_classes: bool = False,
        numbers_only: bool = False,
    ) -> None:
        self.data, self.passes = data, 0
        self._context, self._positives = context, as_tuple(settings.positive)
        self._assigner = assigner = RoleAssigner(data.schema, settings, context, has_classes, numbers_only)
        self._numbers = frozenset(assigner.written_numbers)  # only their units are in doubt
        self._fields = {
            name: data.schema.field(name) for name in assigner.undeclared + assigner.written_numbers
        }
        self._date_formats = {
            name: None if name in self._numbers else settings.date_format for name in self._fields
        }
        self._columns: dict[str, Column] = {}
        self._evidence: dict[str, Evidence] = {}
        self._in_doubt: dict[str, bool] = {}  # each column, and whether to sample its values
        self._no_codes = set(self._numbers)  # columns whose numbers are evidence enough, without their text
        self._doubts_labels, self._is_announced = has_classes, False
        for name, field in self._fields.items():
            column = column_of_type(field, self._date_formats[name])
            # Numbers may turn out to be codes or, which must be known before rows are dropped, all missing.
            needs_values = is_named_as_code(name) or assigner.roles.drops_incomplete
            if column and not (column.kind == NUMERIC and needs_values):
                self._columns[name] = column
            else:
                self._in_doubt[name] = True
        if self._in_doubt:
            head = data.head(list(self._in_doubt)).slice(0, HEAD_ROWS)
            for name in self._in_doubt:
                self._guess(Cells.of(head, name))
        self.roles = assigner.assign(assigner.roles, self._columns)

    def _column(self, name: str, evidence: Evidence) -> Column | None:
        if name in self._numbers:
            return decide_unit(name, evidence)
        return decide(self._fields[name], evidence, self._date_formats[name])

    def _guess(self, cells: Cells) -> None:
        name, date_format = cells.name, self._date_formats[cells.name]
        try:
            evidence = examine(cells, NUMERIC, date_format, False)[0]
            if evidence.has_fractions and not date_format:
                self._no_codes.add(name)
            column = self._column(name, evidence)
            self._in_doubt[name] = column is None or column.kind not in (NUMERIC, DATETIME)
            column = column or self._column(name, examine(cells, EMPTY, date_format)[0])
        except LrsparkError:  # later rows may settle what these leave ambiguous
            column = None
        self._columns[name] = column or Column(name, EMPTY)

    def _decide(self, evidence: dict[str, Evidence], names: Collection[str]) -> None:
        for name in names:
            self._evidence[name] = evidence.get(name, Evidence())
            column = self._column(name, self._evidence[name])
            self._columns[name] = column or Column(name, CATEGORICAL)
            if column:
                del self._in_doubt[name]
            else:
                self._in_doubt[name] = True

    def _survey(self, roles: Roles, doubts: dict[str, bool], work: Callable[[Rows], Any]) -> _Survey:
        kinds = {column.name: column.kind for column in roles.columns}
        return _Survey(
            {name: kinds.get(name, self._columns[name].kind) for name in doubts},
            frozenset(name for name in doubts if doubts[name]),
            frozenset(kinds) - set(replace(roles, columns=()).names),
            roles.target if self._doubts_labels else None,
            self._date_formats,
            work,
        )

    def _read(self, work: Work, keeps: bool, with_columns: bool) -> tuple[Any, Any]:
        while True:
            guess, doubts = self.roles, dict(self._in_doubt) if with_columns else {}
            roles = guess if with_columns else replace(guess, columns=(), holdout=None, formula=None)
            survey = self._survey(
                roles, doubts, work(roles) if keeps else partial(_keeping_nothing, work(roles))
            )
            as_written = [name for name in doubts if doubts[name] or name not in self._no_codes]
            rows = roles.rows(self.data, doubts, as_written)
            blocks, found = rows.keep(survey) if keeps else (None, rows.fold(survey.total))
            evidence, labels, failure, total = found or ({}, None, None, None)
            self.passes, self._doubts_labels, is_right = self.passes + 1, False, False
            try:
                self._decide(evidence, doubts)
                self.roles = self._assigner.assign(guess, self._columns)
                if labels:
                    self.roles = self.roles.with_labels(labels.names.to_pylist(), self._positives)
                if self.roles != guess or (with_columns and self._in_doubt):
                    continue
                if with_columns and not self._is_announced:
                    self._is_announced = True
                    self._assigner.announce(self._columns, self._evidence, self._context)
                if failure:
                    raise failure.error
                is_right = True
                return blocks, total
            finally:
                if blocks is not None and not is_right:
                    blocks.release()

    def fold(self, work: Work, with_columns: bool = True) -> Any:
        """As `Blocks.fold`. A pass without the columns reads only the target, the weight and the like."""
        return self._read(work, False, with_columns)[1]

    def keep(self, work: Work) -> tuple[Blocks[Any], Any]:
        """As `Blocks.keep`."""
        return self._read(work, True, True)

"""Which column plays which part."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, islice

import pyarrow as pa

from lrcore.columns import kinds
from lrcore.columns.column import CATEGORICAL, DATETIME, NUMERIC, Column, Gap
from lrcore.columns.labels import Label, boolean_spellings, pooled_classes, tokens_that_mean_missing
from lrcore.columns.levels import MISSING
from lrcore.columns.names import listed
from lrcore.context import RunContext
from lrcore.dataset import Blocks, Data, Rows
from lrcore.profile.formula import FormulaColumns

WEIGHT_METADATA = b"lrspark.weight"  # a source whose format has row weights names their column here

_MOST_GAPS = 28  # all those among eight dates

LEFT_OUT = {
    kinds.EMPTY: "no values",
    kinds.IDENTIFIER: "nearly every value is different, as in an id (keep one with --categorical or --text)",
    kinds.SERIAL: "named as an id, and nearly every value is different (keep one with --numeric)",
    kinds.UNSUPPORTED: "a type that cannot be used",
}


@dataclass(frozen=True)
class Roles:
    target: str
    columns: tuple[Column, ...] = ()
    has_classes: bool = False
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    least_target: float = -math.inf  # that the family allows
    has_log_link: bool = False  # if so, an offset is a logarithm
    by: tuple[str, ...] = ()
    holdout: Column | None = None  # a time or a group
    cluster: str | None = None  # rows that share its value may share their errors
    missing_labels: frozenset[str] = frozenset()
    label_spellings: dict[str, str] = field(default_factory=dict)  # each with the class that it means
    pooled_positive: str | None = None  # the positive class, if many labels were pooled into two
    class_weights: dict[str, float] = field(default_factory=dict)
    has_gaps: bool = False  # whether the days between dates are columns too
    drops_incomplete: bool = False  # whether a row with a missing number is left out
    formula: FormulaColumns | None = None
    references: dict[str, str] = field(default_factory=dict)  # as they were given

    @cached_property
    def dense(self) -> list[Column]:
        dense = [column for column in self.columns if column.is_dense]
        dates = [column for column in dense if column.kind == DATETIME]
        gaps = [Gap.of(*pair) for pair in islice(combinations(dates, 2), _MOST_GAPS)] if self.has_gaps else []
        return [*dense, *gaps, *(self.formula.derived if self.formula else ())]

    @property
    def _also_levels(self) -> tuple[Column, ...]:
        return self.formula.also_levels if self.formula else ()

    @cached_property
    def sparse(self) -> list[Column]:
        return [column for column in (*self.columns, *self._also_levels) if not column.is_dense]

    @property
    def names(self) -> list[str]:
        holdout = self.holdout.name if self.holdout else None
        parts = [self.target, self.weight, self.offset, self.exposure, *self.by, holdout]
        parts += [column.name for column in self._also_levels]
        return list(
            dict.fromkeys([*(column.name for column in self.columns), *filter(None, [*parts, self.cluster])])
        )

    def rows(
        self, data: Data, others: Collection[str] = (), as_written: Collection[str] = ()
    ) -> Blocks[Rows]:
        """`as_written` are columns whose text matters, even if they are numbers."""
        numbers = {column.name for column in self.columns if column.kind == NUMERIC}
        numbers -= {*as_written, *replace(self, columns=()).names}
        levels = {column.name for column in self.columns if column.kind == CATEGORICAL}
        return data.rows(list(dict.fromkeys([*self.names, *others])), levels, bool(self.by), numbers)

    def with_labels(self, labels: Collection[str], positives: Sequence[Label]) -> "Roles":
        """Given all that the target holds."""
        spellings = boolean_spellings(labels)
        spelt = {spellings.get(label, label) for label in labels}
        missing, positive = tokens_that_mean_missing(spelt), None
        if positives and (len(spelt - missing) > 2 or len(positives) > 1):
            positive, spellings = pooled_classes(spelt - missing, positives, self.target)
        missing_labels = frozenset(missing - {MISSING})
        return replace(
            self, missing_labels=missing_labels, label_spellings=spellings, pooled_positive=positive
        )


def default_weight(schema: pa.Schema) -> str | None:
    return (schema.metadata or {}).get(WEIGHT_METADATA, b"").decode() or None


def notice_left_out(context: RunContext, names: Sequence[str], reason: str) -> None:
    if names:
        context.notice(f"Left out {listed(names)}: {reason}.")

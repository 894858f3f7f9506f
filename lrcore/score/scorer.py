"""The map from input rows to scored rows. It serves every model, source and engine."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lrcore import limits
from lrcore.columns.column import Column
from lrcore.columns.names import Binding, Names, listed
from lrcore.columns.zones import session_fields
from lrcore.dataset import Rows
from lrcore.errors import DataError
from lrcore.model.model import Model
from lrcore.score.intervals import Intervals, interval_fields
from lrcore.score.margins import Margins, Tally
from lrcore.score.reasons import reason_columns, reason_fields, reasons


def predicted_classes(model: Model, chances: np.ndarray) -> np.ndarray:
    if chances.shape[1] > 1:
        return chances.argmax(axis=1)
    return (chances[:, 0] > model.threshold).astype(np.int8)


def score_fields(
    model: Model, reasons: int = 0, with_intervals: bool = False
) -> list[tuple[str, pa.DataType]]:
    """The columns that scoring adds."""
    fields = [("prediction", pa.array(model.classes).type if model.classes else pa.float64())]
    if len(model.classes) == 2:
        fields.append(("probability", pa.float64()))
    else:
        fields += [(f"probability_{name}", pa.float64()) for name in model.class_names]
    fields += interval_fields(model) if with_intervals else []
    return fields + list(reason_fields(reasons) if reasons else ())


def refuse_clashes(kept: Sequence[str], added: Sequence[str]) -> None:
    # Spark ignores case, and would replace the input's column.
    taken = {name.lower() for name in added}
    if clashes := [name for name in kept if name.lower() in taken]:
        raise DataError(
            f"The input already has {listed(clashes)}, which scoring would add. "
            "Give the score columns a --prefix, or leave that column out with --keep."
        )


class Scorer:
    def __init__(
        self,
        model: Model,
        schema: pa.Schema,
        keep: Sequence[str] | None = None,
        prefix: str = "",
        reasons: int = 0,
        adverse: bool = False,
        interval: float | None = None,
    ) -> None:
        whole, names = model, Names(schema.names)
        self.model = model = model.for_columns(schema.names)
        self.intervals = None if interval is None else Intervals(whole, model, interval)
        is_weighted = self.intervals and self.intervals.noise and model.weight and names.get(model.weight)
        self._weight = model.weight if is_weighted else None
        needed = dict.fromkeys([*model.needed_columns, *filter(None, [self._weight])])
        self.binding = Binding(list(needed), schema.names)
        self._in_session = session_fields(schema)
        self.reasons = min(reasons, limits.COLUMNS if adverse else len(reason_columns(model)))
        self.adverse = adverse
        self._classes = pa.array(model.classes) if model.classes else None
        self.needs = self.binding.columns
        self.kept = schema.names if keep is None else list(dict.fromkeys(names[name] for name in keep))
        # With nothing to read, one column still tells how many rows there are.
        self.columns = list(dict.fromkeys(self.kept + self.needs)) or schema.names[:1]
        fields = score_fields(model, self.reasons, bool(self.intervals))
        self.added = pa.schema([(prefix + name, kind) for name, kind in fields])
        # A file of scores has no session.
        kept = (
            schema.field(name).remove_metadata() if name in self._in_session else schema.field(name)
            for name in self.kept
        )
        self.schema = pa.schema([*kept, *self.added])
        refuse_clashes(self.kept, self.added.names)

    @property
    def numbers(self) -> set[str]:
        """The columns whose text does not matter."""
        return self.binding.only_for(self.model.number_columns).difference(self.kept)

    def only_scores(self) -> "Scorer":
        """The same scorer with no input column passed through."""
        scorer = copy(self)
        scorer.kept, scorer.columns, scorer.schema = [], self.needs or self.columns[:1], self.added
        return scorer

    def inputs(self, rows: Rows) -> pa.Table:
        """Under the model's names, and in the session's zone that the scorer was planned with."""
        table = rows.table
        if self._in_session:
            schema = pa.schema([self._in_session.get(field.name, field) for field in table.schema])
            table = pa.Table.from_arrays(table.columns, schema=schema)
        return self.binding(table)

    def scores(self, rows: Rows) -> tuple[list[pa.Array], Tally]:
        """The columns of `added`."""
        table = self.inputs(rows)
        with rows.naming_origin():
            parts = Margins(self.model, table)
            margins = parts.total()
            weights = Column(self._weight).numbers(table)[0] if self._weight else None
        means = self.model.family.mean(margins)
        columns = list(map(pa.array, np.ascontiguousarray(means.T)))
        if self._classes is not None:
            columns.insert(0, self._classes.take(predicted_classes(self.model, means)))
        if self.intervals:
            columns += self.intervals.columns(self.model, parts, margins, weights)
        if self.reasons:
            columns += reasons(self.model, table, margins, self.reasons, self.adverse)
        return columns, replace(parts.tally, skipped=rows.skipped)

    def __call__(self, rows: Rows) -> tuple[pa.Table, Tally]:
        columns, tally = self.scores(rows)
        schema = pa.schema([*map(rows.table.field, self.kept), *self.added])
        return pa.Table.from_arrays([*map(rows.table.column, self.kept), *columns], schema=schema), tally

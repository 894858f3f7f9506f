"""`evaluate`: a model's metrics, and its columns' drift, in one pass over new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lrcore import limits
from lrcore.columns.block import Block, TableBlock
from lrcore.columns.labels import class_numbers, in_natural_order
from lrcore.columns.levels import KEY_SEPARATOR, group_name, to_keys
from lrcore.columns.names import Binding, Names
from lrcore.context import RunContext
from lrcore.dataset import Blocks, Data, MergedByField, Rows
from lrcore.errors import DataError
from lrcore.model.model import Model
from lrcore.profile.labelled import RowCounts, labelled
from lrcore.profile.roles import Roles, default_weight
from lrcore.score.drift import bin_counts, stability
from lrcore.score.margins import Margins, Tally


@dataclass(frozen=True)
class Totals(MergedByField):
    tally: Tally
    bins: dict[str, np.ndarray]
    counts: RowCounts | None = None
    overall: Any = None
    segments: dict[str, Any] | None = None
    labelled_bins: dict[str, np.ndarray] | None = None  # of the rows that count, as in training

    def __post_init__(self) -> None:
        _refuse_many_segments(len(self.segments or ()))


def _refuse_many_segments(count: int) -> None:
    limits.refuse_above(limits.SEGMENTS, count, "or more segments", "Give --by a column with fewer values.")


def _taken(weights: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if weights is None else weights[rows]


class Evaluator:
    """Metrics need the target. Without that column, only drift and the counts of gaps are measured."""

    def __init__(self, model: Model, data: Data, weight: str | None = None, by: tuple[str, ...] = ()) -> None:
        names, model = Names(data.schema.names), model.for_columns(data.schema.names)
        self.model, self.by = model, tuple(names[name] for name in by)
        self.binding = Binding(model.needed_columns, data.schema.names)
        target = names.get(model.target)
        if weight:
            weight = names[weight]
        else:
            # The training weights apply where the new data has them too.
            weight = (model.weight and names.get(model.weight)) or default_weight(data.schema)
        self.roles: Roles | None = None
        if target:
            self.roles = Roles(
                target,
                has_classes=bool(model.classes),
                weight=weight,
                exposure=model.exposure and self.binding.found[model.exposure],
                least_target=model.family.least_target,
                by=self.by,
            )
        self.columns = list(dict.fromkeys(self.binding.columns + (self.roles.names if self.roles else [])))

    def rows(self, data: Data, context: RunContext) -> Blocks[Rows]:
        context.progress("Evaluating")
        levels = {self.binding.found[term.name] for term, _ in self.model.encoding.categorical}
        numbers = self.binding.only_for(self.model.number_columns) - {
            *(self.roles.names if self.roles else ())
        }
        return data.rows(self.columns or data.schema.names[:1], levels, numbers=numbers)

    def outcomes(self, rows: Rows) -> tuple[RowCounts, np.ndarray, np.ndarray, np.ndarray | None]:
        """The rows that count, as positions in the block, with their targets and weights."""
        assert self.roles
        block = labelled(self.roles, rows)
        counts, places = block.counts, np.flatnonzero(block.kept)
        targets, weights = block.target, block.weights
        if self.model.classes:
            with block.rows.naming_origin():
                targets = class_numbers(targets, self.model.classes, self.roles.target)
            if (unlabelled := int((targets < 0).sum())) > 0:
                counts += RowCounts(-unlabelled, unlabelled)
                known = targets >= 0
                places, targets, weights = places[known], targets[known], _taken(weights, known)
        return counts, places, targets, weights

    def _bins(self, block: Block) -> dict[str, np.ndarray]:
        return bin_counts(self.model.encoding, self.model.fit.profile or {}, block)

    def __call__(self, rows: Rows) -> Totals:
        table = self.binding(rows.table)
        with rows.naming_origin():
            parts = Margins(self.model, table)
            margins = parts.total()
            bins = self._bins(parts.block)
        if not self.roles:
            return Totals(parts.tally, bins)
        counts, places, targets, weights = self.outcomes(rows)
        if not counts.used:
            return Totals(parts.tally, bins, counts)
        margins, segments = margins[places], {}
        offsets = _taken(parts.offsets, places)
        labelled_bins = bins if len(places) == table.num_rows else self._bins(TableBlock(table.take(places)))
        if self.by:
            keys = to_keys(rows.table, self.by)
            _refuse_many_segments(len(keys.names))
            codes = keys.codes[places]
            order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes, minlength=len(keys.names))
            for key, own in zip(keys.names.to_pylist(), np.split(order, sizes.cumsum()[:-1]), strict=True):
                if len(own):
                    segments[key] = self.model.family.totals(
                        margins[own], targets[own], _taken(weights, own), _taken(offsets, own)
                    )
        return Totals(
            parts.tally,
            bins,
            counts,
            self.model.family.totals(margins, targets, weights, offsets),
            segments,
            labelled_bins,
        )

    def present(self, totals: Totals | None, context: RunContext) -> dict[str, Any]:
        if totals is None:
            raise DataError("The data has no rows. Check the input.")
        result: dict[str, Any] = {"rows": totals.tally.rows}
        if self.roles and totals.counts and totals.counts.no_target < totals.tally.rows:
            totals.counts.check(self.roles.target, context)
            result = self.model.family.metrics(totals.overall)
            if self.roles.weight:
                result["weight_column"] = self.roles.weight
        else:
            target = self.model.target
            context.notice(f"The data has no values for the target {target!r}, so only drift is measured.")
        if totals.segments:
            result["by"] = list(self.by)
            result["segments"] = {
                group_name(key.split(KEY_SEPARATOR)): without_curves(
                    self.model.family.metrics(totals.segments[key])
                )
                for key in in_natural_order(totals.segments)
            }
        result |= {"missing": dict(totals.tally.missing), "unseen": dict(totals.tally.unseen)}
        result["outside"] = dict(totals.tally.outside)
        drift = stability(self.model.fit.profile or {}, totals.labelled_bins or totals.bins)
        return result | {"drift": drift, "notices": context.notices}


def without_curves(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metrics.items() if name not in ("roc", "precision_recall")}


def evaluate(
    model: Model, data: Data, context: RunContext, weight: str | None = None, by: tuple[str, ...] = ()
) -> dict[str, Any]:
    evaluator = Evaluator(model, data, weight, by)
    return evaluator.present(evaluator.rows(data, context).fold(evaluator), context)

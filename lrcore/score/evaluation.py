"""`evaluate`: a model's metrics, and the drift of its score and its columns, in one pass over new rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lrcore import limits
from lrcore.columns.block import Block, TableBlock
from lrcore.columns.labels import in_natural_order
from lrcore.columns.levels import KEY_SEPARATOR, group_name, to_keys
from lrcore.columns.names import Binding, Names
from lrcore.context import RunContext
from lrcore.dataset import Blocks, Data, MergedByField, Rows
from lrcore.errors import DataError
from lrcore.model.model import Model
from lrcore.profile.labelled import RowCounts, labelled
from lrcore.profile.roles import Roles, default_weight
from lrcore.score.drift import bin_counts, score_counts, stability
from lrcore.score.group_means import GroupMeans
from lrcore.score.margins import Margins, Tally


class Outcomes(NamedTuple):
    """The rows that count."""

    places: np.ndarray  # in the block
    margins: np.ndarray
    scores: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None
    offsets: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Outcomes":
        return Outcomes(*(_taken(part, rows) for part in self))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Measures(MergedByField):
    """The family's totals, and weighted sums of the scores and the targets, by output."""

    totals: Any
    weight: float
    predicted: np.ndarray
    observed: np.ndarray

    @classmethod
    def of(cls, model: Model, own: Outcomes) -> "Measures":
        weights = np.ones(len(own.targets)) if own.weights is None else own.weights
        if model.classes:
            observed = np.bincount(own.targets, weights, len(model.classes))[-model.family.outputs :]
        else:
            observed = weights @ own.targets[:, None]
        totals = model.family.totals(own.margins, own.targets, own.weights, own.offsets)
        return cls(totals, float(weights.sum()), weights @ own.scores, observed)

    def present(self, model: Model) -> dict[str, Any]:
        metrics = model.family.metrics(self.totals)
        for name, sums in ("predicted", self.predicted), ("observed", self.observed):
            means = (sums / self.weight).tolist()
            metrics[name] = dict(zip(model.class_names, means, strict=True)) if means[1:] else means[0]
        return metrics


# Rows in each stored bin: by column, and by output of the score.
Bins = tuple[dict[str, np.ndarray], dict[int, np.ndarray]]


@dataclass(frozen=True)
class Totals(MergedByField):
    tally: Tally
    bins: Bins
    counts: RowCounts | None = None
    overall: Measures | None = None
    segments: dict[str, Measures] | None = None
    labelled_bins: Bins | None = None  # of the rows that count, as in training
    error_of_group_means: float | None = None  # squared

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
        self.group_means = GroupMeans.of(model)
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
                label_spellings=model.fit.pooled_labels or {},
                weight=weight,
                exposure=model.exposure and self.binding.found[model.exposure],
                least_target=model.family.least_target,
                by=self.by,
            )
        self.columns = list(dict.fromkeys(self.binding.columns + (self.roles.names if self.roles else [])))

    def rows(self, data: Data, context: RunContext) -> Blocks[Rows]:
        context.progress("Evaluating")
        return rows_for(data, self)

    @property
    def levels(self) -> set[str]:
        return {self.binding.found[term.name] for term, _ in self.model.encoding.categorical}

    @property
    def numbers(self) -> set[str]:
        """The columns whose text does not matter."""
        return self.binding.only_for(self.model.number_columns) - {*(self.roles.names if self.roles else ())}

    def outcomes(self, rows: Rows) -> tuple[RowCounts, np.ndarray, np.ndarray, np.ndarray | None]:
        """The rows that count, as positions in the block, with their targets and weights."""
        assert self.roles
        block = labelled(self.roles, rows)
        counts, places = block.counts, np.flatnonzero(block.kept)
        targets, weights = block.target, block.weights
        if self.model.classes:
            targets = block.class_numbers(self.model.classes, self.roles)
            if (unlabelled := int((targets < 0).sum())) > 0:
                counts += RowCounts(-unlabelled, unlabelled)
                known = targets >= 0
                places, targets, weights = places[known], targets[known], _taken(weights, known)
        return counts, places, targets, weights

    def _bins(self, block: Block, scores: np.ndarray) -> Bins:
        fit = self.model.fit
        return bin_counts(self.model.encoding, fit.profile or {}, block), score_counts(
            fit.scores or [], scores
        )

    def __call__(self, rows: Rows) -> Totals:
        return self.measure(rows)[0]

    def measure(self, rows: Rows) -> tuple[Totals, Outcomes | None]:
        table = self.binding(rows.table)
        with rows.naming_origin():
            parts = Margins(self.model, table)
            margins = parts.total()
            scores = self.model.family.mean(margins)
            bins = labelled_bins = self._bins(parts.block, scores)
        if not self.roles:
            return Totals(parts.tally, bins), None
        counts, places, targets, weights = self.outcomes(rows)
        if not counts.used:
            return Totals(parts.tally, bins, counts), None
        offsets = parts.offsets
        if len(places) < table.num_rows:
            margins, scores, offsets = margins[places], scores[places], _taken(offsets, places)
            labelled_bins = self._bins(TableBlock(table.take(places)), scores)
        own = Outcomes(places, margins, scores, targets, weights, offsets)
        segments = self._segments(rows, own) if self.by else {}
        rival = self.group_means.squared_error(parts, places, targets, weights) if self.group_means else None
        overall = Measures.of(self.model, own)
        return Totals(parts.tally, bins, counts, overall, segments, labelled_bins, rival), own

    def _segments(self, rows: Rows, outcomes: Outcomes) -> dict[str, Measures]:
        keys = to_keys(rows.table, self.by)
        _refuse_many_segments(len(keys.names))
        codes = keys.codes[outcomes.places]
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes, minlength=len(keys.names))
        return {
            key: Measures.of(self.model, outcomes.take(own))
            for key, own in zip(keys.names.to_pylist(), np.split(order, sizes.cumsum()[:-1]), strict=True)
            if len(own)
        }

    def _score_drift(self, counts: dict[int, np.ndarray], context: RunContext) -> dict[str, Any]:
        """With three or more classes, of the one whose probability has moved most."""
        if not (bins := self.model.fit.scores):
            context.notice(
                "The model holds no distribution of its training scores, so their drift is unknown. "
                "Train it again to measure that."
            )
            return {"score_drift": None, "score_distribution": None}
        output, moved = next(iter(stability(dict(enumerate(bins)), counts).items()))
        moved["edges"] = bins[output]["edges"]
        if len(bins) > 1:
            moved["class"] = self.model.class_names[output]
        return {"score_drift": moved.pop("psi"), "score_distribution": moved}

    def present(self, totals: Totals | None, context: RunContext) -> dict[str, Any]:
        if totals is None:
            raise DataError("The data has no rows. Check the input.")
        result: dict[str, Any] = {"rows": totals.tally.rows}
        if self.roles and totals.counts and totals.counts.no_target < totals.tally.rows:
            totals.counts.check(self.roles.target, context)
            assert totals.overall
            result = totals.overall.present(self.model)
            if totals.error_of_group_means is not None:
                result["group_means"] = {"rmse": (totals.error_of_group_means / totals.overall.weight) ** 0.5}
            if self.roles.weight:
                result["weight_column"] = self.roles.weight
        else:
            target = self.model.target
            context.notice(f"The data has no values for the target {target!r}, so only drift is measured.")
        if totals.segments:
            result["by"] = list(self.by)
            result["segments"] = {
                group_name(key.split(KEY_SEPARATOR)): without_curves(totals.segments[key].present(self.model))
                for key in in_natural_order(totals.segments)
            }
        result |= {"missing": dict(totals.tally.missing), "unseen": dict(totals.tally.unseen)}
        result["outside"] = dict(totals.tally.outside)
        columns, scores = totals.labelled_bins or totals.bins
        result["drift"] = stability(self.model.fit.profile or {}, columns)
        return result | self._score_drift(scores, context) | {"notices": context.notices}


def rows_for(data: Data, *evaluators: Evaluator) -> Blocks[Rows]:
    """One read for them all. A column comes as levels, or as numbers, only if all that read it agree."""
    columns = list(dict.fromkeys(name for each in evaluators for name in each.columns))
    levels = set(columns).difference(*(set(each.columns) - each.levels for each in evaluators))
    numbers = set(columns).difference(*(set(each.columns) - each.numbers for each in evaluators))
    return data.rows(columns or data.schema.names[:1], levels, numbers=numbers)


def without_curves(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metrics.items() if name not in ("roc", "precision_recall")}


def evaluate(
    model: Model, data: Data, context: RunContext, weight: str | None = None, by: tuple[str, ...] = ()
) -> dict[str, Any]:
    evaluator = Evaluator(model, data, weight, by)
    return evaluator.present(evaluator.rows(data, context).fold(evaluator), context)

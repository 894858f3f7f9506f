"""From the profile to each column's straight terms, and to the scale on which they are fitted."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from lrcore import limits
from lrcore.columns import kinds
from lrcore.columns.column import (
    BOOLEAN,
    CATEGORICAL,
    DATETIME,
    LONGEST_DURATION,
    TEXT,
    VECTOR,
    Column,
    Gap,
    spans_of,
)
from lrcore.columns.derived import Product
from lrcore.columns.levels import MISSING
from lrcore.columns.names import listed
from lrcore.context import RunContext
from lrcore.profile.counts import Counts, PositionSums
from lrcore.profile.moments import Extent
from lrcore.profile.numbers import Limits
from lrcore.profile.roles import LEFT_OUT, Roles, notice_left_out
from lrcore.profile.sample import Sample
from lrcore.profile.stage import DenseProfile, Profile
from lrcore.settings import Settings
from lrcore.terms import references
from lrcore.terms.coding import formula_terms
from lrcore.terms.directions import checked_directions
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Line, Missing
from lrcore.terms.ragged import TEXT_LENGTH, SparseVector, Text
from lrcore.terms.scaling import Scaling
from lrcore.terms.term import Term

CONSTANT = "the same value in every row"
_GAP_LENIENCY = 0.1  # so that a gap, and not the trends of its two times, takes the effect that they share
_LEEWAY = 0.25  # of its range, for which a clipped line runs on: new rows often lie a little outside
_WILD_SPREADS = 200  # how many times the range of the middle 98% a value must lie out
_CONSTANT_BELOW = 1e-12  # a variance that is so small a share of the mean square is only rounding


def line_of(
    column: Column, span: slice, means: np.ndarray, extent: Extent, flat_beyond: Limits | None
) -> Line:
    low, high = (flat_beyond[0][span], flat_beyond[1][span]) if flat_beyond else (None, None)
    seen = np.array([extent.low[span, 0], extent.high[span, 0]])
    has_range = np.isfinite(seen).all() and not isinstance(column, Gap | Product)
    return Line(column, means[span], low, high, seen if has_range else None)


class _Learner:
    def __init__(self, roles: Roles, profile: Profile, settings: Settings) -> None:
        self.roles = roles
        self.profile = profile
        self.settings = settings
        self.directions = checked_directions(roles, settings, profile.classes)
        # With no intercept, a constant column takes its place. MLlib's scaling, like MLlib, drops it even so.
        self.keeps_constants = not settings.intercept and settings.scaling == "population"
        self.left_out: dict[str, list[str]] = defaultdict(list)
        self.scalings: list[Scaling] = []

    def lines(self, clip: Limits | None) -> list[Line]:
        summary, columns = self.profile.dense, self.roles.dense
        if summary is None:
            return []
        means, extent = summary.moments.mean[:, 0], summary.extent
        low, high = extent.low[:, 0], extent.high[:, 0]
        leeway = _LEEWAY * np.maximum(high - low, 0)
        reach = (low - leeway, high + leeway) if self.settings.clips_lines else None
        is_date = np.maximum(-low, high) > LONGEST_DURATION
        spans = list(zip(columns, spans_of(columns), strict=True))
        dates = {column for column, span in spans if column.kind == DATETIME and is_date[span]}
        scaling, lines, is_used = self._dense_scaling(summary), [], np.zeros(len(means), bool)
        is_usable = extent.varies[:, 0] | np.isfinite(scaling.scale)
        for column, span in spans:
            if isinstance(column, Gap) and not all(
                end in dates and end.name not in self.directions for end in column.between
            ):
                continue
            if is_usable[span].any():
                is_used[span], is_trend = True, column in dates and self.settings.clips_trends
                lines.append(
                    line_of(column, span, means, extent, clip or ((low, high) if is_trend else reach))
                )
            elif not isinstance(column, Gap):
                is_known = summary.moments.weight[span].any()
                self.left_out[CONSTANT if is_known else LEFT_OUT[kinds.EMPTY]].append(column.name)
        self.scalings.append(scaling.take(is_used))
        return lines

    def _dense_scaling(self, summary: DenseProfile) -> Scaling:
        """Of every dense column, whether it gets a line or not."""
        means, varies = summary.moments.mean[:, 0], summary.extent.varies[:, 0]
        columns = [column for column in self.roles.dense for _ in range(column.width)]
        # Filled values sit at the mean: they add weight and no squares.
        deviations = np.sqrt(summary.moments.squares[:, 0] / self.profile.weight)
        is_scaled = np.array([column.kind != BOOLEAN for column in columns]) | (
            self.settings.scaling == "sample"
        )
        scale = np.where(varies & (deviations > 0), np.where(is_scaled, deviations, 1), np.inf)
        is_constant = ~varies & (means != 0) & self.keeps_constants
        scale[is_constant], is_scaled[is_constant] = 1, False
        centre = means if self.settings.intercept else np.zeros(len(means))
        return Scaling(
            centre,
            scale,
            means,
            mean_square=(deviations / scale) ** 2 + ((means - centre) / scale) ** 2,
            rows=np.full(len(means), self.profile.counts.used),
            is_scaled=is_scaled,
            leniency=np.array([_GAP_LENIENCY if isinstance(column, Gap) else 1.0 for column in columns]),
        )

    def sparse(self) -> list[Term]:
        learn = {CATEGORICAL: self._categorical, TEXT: self._text}
        summaries = self.profile.sparse or {}
        terms = [learn.get(each.kind, self._vector)(each, summaries[each.name]) for each in self.roles.sparse]
        return [term for term in terms if term]

    def incomplete(self, lines: Sequence[Line]) -> list[tuple[Column, int]]:
        """The columns of these lines that have missing values, each with its first position."""
        names, columns, summary = {line.name for line in lines}, self.roles.dense, self.profile.dense
        return [
            (column, span.start)
            for column, span in zip(columns, spans_of(columns), strict=True)
            if column.name in names
            and not isinstance(column, Gap | Product)
            and summary
            and summary.missing[span].any()
        ]

    def indicator(self, column: Column, position: int) -> Missing:
        summary = self.profile.dense
        assert summary
        share = np.maximum(1 - summary.moments.weight[position] / self.profile.weight, 0)
        self.scalings.append(Scaling.unscaled(share, share, summary.missing[position]))
        return Missing(column, is_clipped=self.settings.clip or self.settings.clips_lines)

    def _named(self, counts: Counts) -> Counts:
        counts = counts.tidy()
        return counts.take(pc.sort_indices(counts.names).to_numpy()).heaviest(self.settings.max_levels)

    def _categorical(self, column: Column, counts: Counts) -> Term | None:
        counts, profile = self._named(counts), self.profile
        levels = counts.names.to_pylist()
        if len(levels) == 1 and not counts.overflowed and (levels == [MISSING] or not self.keeps_constants):
            self.left_out[LEFT_OUT[kinds.EMPTY] if levels == [MISSING] else CONSTANT].append(column.name)
            return None
        shares, rows = counts.weights / profile.weight, counts.rows
        if counts.overflowed:
            shares = np.append(shares, 1 - shares.sum())
            rows = np.append(rows, profile.counts.used - rows.sum())
        self.scalings.append(Scaling.unscaled(shares, shares, rows))
        return Categorical(column, tuple(levels), counts.overflowed)

    def _text(self, column: Column, counts: Counts) -> Term | None:
        counts, weight = self._named(counts), self.profile.weight
        if not len(counts.names):
            self.left_out[LEFT_OUT[kinds.EMPTY]].append(column.name)
            return None
        shares = counts.weights / weight
        idf = np.round(1 - np.log(np.minimum(shares, 1)), 6)
        # An estimate, from texts of average length. It only steers the optimiser.
        values = idf * TEXT_LENGTH / np.sqrt(shares @ idf**2)
        self.scalings.append(Scaling.unscaled(shares * values, shares * values**2, counts.rows))
        return Text(column, tuple(counts.names.to_pylist()), idf)

    def _vector(self, column: Column, positions: PositionSums) -> Term | None:
        rows, (present, mean, square) = positions.sums[0], positions.sums[1:] / self.profile.weight
        variance = square - mean**2
        varies = variance > _CONSTANT_BELOW * square
        is_constant = ~varies & (mean != 0) & self.keeps_constants
        if not (varies | is_constant).any():
            self.left_out[CONSTANT].append(column.name)
            return None
        is_scaled = (mean != present) | (square != present) | (self.settings.scaling == "sample")
        scale = np.where(varies, np.where(is_scaled, np.sqrt(np.abs(variance)), 1), np.inf)
        scale[is_constant], is_scaled[is_constant] = 1, False
        self.scalings.append(
            Scaling(np.zeros(len(mean)), scale, mean, square / scale**2, rows, is_scaled, np.ones(len(mean)))
        )
        return SparseVector(column, len(mean))


def notice_wild(
    context: RunContext,
    columns: list[Column],
    sample: Sample,
    extent: Extent,
    is_fitted: np.ndarray | bool = True,
) -> None:
    low, high = sample.quantiles(np.array([0.01, 0.99])).T
    beyond = np.maximum(extent.high[:, 0] - high, low - extent.low[:, 0])
    wild = np.flatnonzero(is_fitted & (high > low) & (beyond > _WILD_SPREADS * (high - low)))
    if len(wild):
        terms = [term for column in columns for term in column.names()]
        context.notice(
            f"Wild values in {listed(terms[term] for term in wild)}: they lie far outside the rest, "
            "and can outweigh it. Correct them, or train with --clip."
        )


def learn_encoding(
    roles: Roles,
    profile: Profile,
    settings: Settings,
    clip: Limits | None,
    context: RunContext,
    with_references: bool,
) -> tuple[Encoding, Scaling]:
    """With references, one level of each categorical gets no term, as a fit with no penalty requires."""
    learner = _Learner(roles, profile, settings)
    lines = learner.lines(clip)
    incomplete = learner.incomplete(lines)
    marked = [
        (column, place)
        for column, place in incomplete
        if settings.missing == "indicator" and column.kind != VECTOR
    ]
    encoding = Encoding(tuple(lines), (*(learner.indicator(*each) for each in marked), *learner.sparse()))
    scaling = Scaling.joined(learner.scalings)
    needs_all = with_references and (settings.intercept or bool(roles.formula))
    chosen = references.choose_references(encoding, scaling, roles.references, needs_all)
    if roles.formula:
        encoding, scaling = formula_terms(roles.formula, encoding, scaling, profile, chosen, settings)
    else:
        encoding, scaling = references.with_references(encoding, scaling, chosen)
    if filled := dict.fromkeys(source.name for column, _ in incomplete for source in column.sources):
        also = ", and gave them a term of their own" if marked else ""
        context.notice(f"Filled the missing values of {listed(filled)} with the mean{also}.")
    for reason, names in learner.left_out.items():
        notice_left_out(context, names, reason)
    if not encoding.width and not (roles.formula and not roles.columns):
        context.notice("No column is usable, so the model predicts the same for every row.")
    levels = [*(term for term, _ in encoding.categorical), *encoding.inner_levels]
    if pooled := [term.name for term in levels if term.pooled]:
        context.notice(
            f"Pooled the rarest levels of {listed(pooled)}, past --max-levels {settings.max_levels}."
        )
    if profile.dense and profile.sample:
        fitted, dense = {*encoding.line_columns, *encoding.inner_numbers}, roles.dense
        is_fitted = np.repeat([column in fitted for column in dense], [column.width for column in dense])
        notice_wild(context, dense, profile.sample, profile.dense.extent, is_fitted)
    limits.refuse_above(
        limits.FEATURES, encoding.width, "encoded features", "Lower --max-levels, or exclude columns."
    )
    return encoding, scaling

"""Simple regression: a line on each attribute, in one pass, and the one with the least squared error wins.

Rows where an attribute is missing are predicted by their own mean, so all attributes are judged on all rows.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from lrcore import limits
from lrcore.columns.cells import Cells
from lrcore.columns.column import SPARSE, VECTOR, Column, spans_of
from lrcore.columns.kinds import EMPTY
from lrcore.context import RunContext
from lrcore.dataset import Data, Rows, block_rows, merge
from lrcore.fit.best_lines import BestLines, SimpleTotals
from lrcore.fit.groups import Grouped, group_means, groups_in, pooled, refuse_too_many
from lrcore.fit.inference import (
    EXACT_FIT,
    training_metrics,
)
from lrcore.fit.lines import Lines, Target
from lrcore.fit.training_scores import with_scores, with_scores_of
from lrcore.limits import Memory
from lrcore.model.fit import CLASSICAL, BestLine, Fit
from lrcore.model.model import SIMPLE, Model
from lrcore.profile.clipping import clip_limits
from lrcore.profile.labelled import RowCounts, labelled
from lrcore.profile.moments import Extent
from lrcore.profile.numbers import Limits, checked_tiles, stacked
from lrcore.profile.reader import Reader
from lrcore.profile.roles import LEFT_OUT, Roles, notice_left_out
from lrcore.profile.row_sample import RowSample
from lrcore.profile.sample import SAMPLING, Sample, block_random
from lrcore.score.drift import dense_bins
from lrcore.settings import Settings
from lrcore.terms.encoding import Encoding
from lrcore.terms.learn import CONSTANT, line_of, notice_wild
from lrcore.terms.ragged import SparseVector

_NO_LIMIT = Memory()


def summarise(
    roles: Roles, clip: Limits | None, seed: int, rows: Rows, memory: Memory = _NO_LIMIT
) -> tuple[RowCounts, Any, Extent | None, Sample | None, RowSample | None]:
    terms = sum(column.width for column in roles.columns)
    height = 2 * block_rows(terms)
    if rows.table.num_rows > height and any(column.kind == VECTOR for column in roles.columns):
        # Sparse vectors are made dense here, so their blocks may be far too tall.
        starts = range(0, rows.table.num_rows, height)
        pieces = (
            Rows(rows.table.slice(start, height), (rows.key[0], rows.key[1] + start)) for start in starts
        )
        return reduce(merge, (summarise(roles, clip, seed, piece, memory) for piece in pieces))
    block = labelled(roles, rows)
    if not block.counts.used:
        return block.counts, None, None, None, None
    keys, groups = groups_in(block, roles.by)
    refuse_too_many(len(keys), 8 * terms, memory)
    values = (block.target if block.offsets is None else block.target - block.offsets)[None]
    target = Target.of(values, None if block.weights is None else block.weights[None], groups)
    sample, sampled = Sample.blank(terms, groups.rows, block_random(seed, rows.key, SAMPLING))
    parts, extent = [], Extent(*np.empty((2, terms, 1)))
    with block.rows.naming_origin():
        for tile in checked_tiles(block.rows.table, roles.dense, clip):
            tile.values.take(sampled, axis=1, out=sample.values[tile.span], mode="clip")
            extent.low[tile.span], extent.high[tile.span] = tile.extent.low, tile.extent.high
            parts.append((Lines.of(tile, target, groups), len(tile.values)))
    lines = stacked(parts) if parts else Lines.none(len(keys))
    totals = SimpleTotals(groups.sizes, target.moments, lines)
    # Otherwise the winner's sampled values are enough to tell its scores.
    raw = RowSample.of(block.rows, terms, seed) if roles.by or roles.offset else None
    return block.counts, Grouped(keys, totals, memory) if roles.by else totals, extent, sample, raw


@dataclass(frozen=True)
class _Widths:
    widths: np.ndarray

    def __add__(self, other: "_Widths") -> "_Widths":
        return _Widths(np.maximum(self.widths, other.widths))


def _widths(names: list[str], rows: Rows) -> _Widths:
    return _Widths(
        np.array([Column(name, SPARSE).parse(Cells.of(rows.table, name)).shape[1] for name in names])
    )


def _with_dense_vectors(data: Data, known: dict[str, int], roles: Roles) -> Roles:
    """Sparse vectors have no stated width, so a pass over them alone comes first, and adds to those known."""
    names = [column.name for column in roles.sparse if column.name not in known]
    if names and (found := data.rows(names).fold(partial(_widths, names))):
        known.update(zip(names, found.widths.tolist(), strict=True))
    widths = {column.name: known.get(column.name, 0) for column in roles.sparse}
    columns = (*roles.dense, *(Column(name, VECTOR, width=width) for name, width in widths.items() if width))
    terms = sum(column.width for column in columns)
    limits.refuse_above(limits.COLUMNS, terms, "attributes", "Use `train logistic`, or fewer.")
    return replace(roles, columns=columns)


def _encoding(
    roles: Roles, sparse: set[str], winners: set[str], lines: Lines, extent: Extent, clip: Limits | None
) -> Encoding:
    spans = zip(roles.dense, spans_of(roles.dense), strict=True)
    used = [(column, span) for column, span in spans if winners.intersection(column.names())]
    return Encoding(
        tuple(
            line_of(column, span, lines.x.mean[:, 0], extent, clip)
            for column, span in used
            if column.name not in sparse
        ),
        tuple(
            SparseVector(Column(column.name, SPARSE), column.width)
            for column, _ in used
            if column.name in sparse
        ),
    )


def _notice_choice(context: RunContext, fits: BestLines, overall: dict[str, Any], is_grouped: bool) -> None:
    is_constant = ~fits.totals.lines.x.varies[:, 0]
    is_empty = fits.totals.lines.rows[:, 0] == 0
    for reason, flags in ((CONSTANT, is_constant & ~is_empty), (LEFT_OUT[EMPTY], is_empty)):
        notice_left_out(context, [fits.terms[term] for term in np.flatnonzero(flags)], reason)
    attribute = overall["attribute"]
    if attribute is None and not is_grouped:
        context.notice("No attribute is useful, so the model predicts the target's mean.")
    elif overall["r2"] > 1 - 1e-12 and overall["rows"] >= 20:
        context.notice(f"{attribute!r} predicts the target exactly. Check that it is not a copy of it.")


def _on_the_line(line: dict[str, Any], terms: list[str], sample: Sample) -> np.ndarray:
    """The sample's scores: (rows, 1)."""
    if line["attribute"] is None:
        return np.full((len(sample.lots), 1), line["intercept"])
    values = sample.values[terms.index(line["attribute"]), :, None]
    return np.where(np.isnan(values), line["if_missing"], line["intercept"] + line["slope"] * values)


def train_simple(data: Data, settings: Settings, context: RunContext) -> Model:
    settings.check_for(SIMPLE)
    reader = Reader(data, settings, context, numbers_only=True)
    densify = partial(_with_dense_vectors, data, {})
    clip = clip_limits(reader, densify) if settings.clip else None
    context.progress("Summing each attribute's statistics")
    summary = reader.fold(
        lambda roles: partial(summarise, densify(roles), clip, settings.seed, memory=context.memory)
    )
    roles, sparse = densify(reader.roles), {column.name for column in reader.roles.sparse}
    counts, found, extent, sample, raw = summary or (RowCounts(), None, None, None, None)
    counts.check(roles.target, context)
    assert found is not None and extent is not None and sample is not None

    terms = [term for column in roles.dense for term in column.names()]
    totals = pooled(found.state, len(found.keys)) if roles.by else found
    fits = BestLines(totals, terms)
    each = BestLines(found.state, terms) if roles.by else fits
    [overall], targets = fits.records(), each.totals.target
    groups = found.keyed(each.records(), len(roles.by), targets.mean[0]) if roles.by else ()
    rival = group_means(each.total, targets.weight) if roles.by else {}
    _notice_choice(context, fits, overall, bool(roles.by))
    notice_wild(context, roles.dense, sample, extent)

    winners = {terms[term] for term in {*fits.winners.tolist(), *each.winners.tolist()} if term >= 0}
    encoding = _encoding(roles, sparse, winners, totals.lines, extent, clip)
    fit = Fit(
        rows=overall["rows"],
        best_line=BestLine(overall["attribute"], overall["slope"], fits.ranking()),
        r2=overall["r2"],
        training=training_metrics(fits.total[0, 0], each.least_error.sum(), totals.target.weight[0, 0])
        | rival,
        inference=overall["inference"] or None,
        no_inference=EXACT_FIT if fits.is_exact[0] else None,
        analysis=fits.analysis() if overall["inference"] else None,
        standard_errors=CLASSICAL if overall["inference"] else None,
        covariance=fits.covariance(encoding.names(), len(encoding.fill))
        if overall["inference"] and not roles.by
        else None,
        notices=context.notices,
        settings=settings.changed(),
        profile=dense_bins(roles.dense, sample, Encoding(encoding.lines)),
    )
    model = Model(
        SIMPLE,
        roles.target,
        encoding,
        np.array([overall["intercept"]]),
        np.array([overall["coefficients"].get(term, 0.0) for term in encoding.names()]).reshape(-1, 1),
        weight=roles.weight,
        offset=roles.offset,
        if_missing=overall["if_missing"],
        by=roles.by,
        groups=groups,
        fit=fit,
    )
    return with_scores_of(model, raw) if raw else with_scores(model, _on_the_line(overall, terms, sample))

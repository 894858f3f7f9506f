"""The passes that sum the statistics of linear regression."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore import limits
from lrcore.context import RunContext
from lrcore.dataset import Blocks, Data, Rows
from lrcore.fit.groups import Grouped, groups_in, refuse_too_many, select
from lrcore.limits import Memory
from lrcore.profile.clipping import clip_limits
from lrcore.profile.labelled import labelled
from lrcore.profile.moments import Groups, Moments
from lrcore.profile.numbers import checked_tiles, stacked
from lrcore.profile.reader import Reader
from lrcore.profile.roles import Roles
from lrcore.profile.row_sample import RowSample
from lrcore.profile.stage import Profile, Stager
from lrcore.profile.staged import Staged
from lrcore.settings import Settings
from lrcore.solvers.comoments import Comoments
from lrcore.terms.design import Design
from lrcore.terms.designer import Designer
from lrcore.terms.encoding import Encoding
from lrcore.terms.learn import learn_encoding
from lrcore.terms.scaling import Scaling

_MOST_TERMS_AT_ONCE = 2000  # wider data may turn out to have constant columns, or to be refused
_BYTES_A_PRODUCT = 7 * 8  # copies of the square matrix that live at once


@dataclass(frozen=True)
class _Filling:
    """What only the whole profile tells. With `means`, a missing number takes its own group's."""

    encoding: Encoding
    designer: Designer
    means: Grouped[Moments] | None = None

    def fills(self, keys: pa.Array) -> np.ndarray:
        """(dense terms, groups)."""
        overall = self.encoding.fill[:, None].repeat(len(keys), axis=1)
        if self.means is None:
            return overall
        places = pc.index_in(keys, self.means.keys).fill_null(-1).to_numpy()
        own = select(self.means.state, places)
        return np.where((own.weight > 0) & (places >= 0), own.mean, overall)


def _group_means(roles: Roles, encoding: Encoding, rows: Rows) -> Grouped[Moments] | None:
    block = labelled(roles, rows)
    if not block.counts.used:
        return None
    keys, groups = groups_in(block, roles.by)
    weights, parts = None if block.weights is None else block.weights[None], []
    for tile in checked_tiles(block.rows.table, encoding.line_columns, encoding.limits):
        parts.append((Moments.centring(tile.values, tile.clear_missing(weights), groups), len(tile.values)))
    return Grouped(keys, stacked(parts))


def _exact_dense(
    stager: Stager, filling: _Filling | None, rows: Rows, keys: pa.Array, groups: Groups
) -> Iterator[np.ndarray]:
    """The terms as read. Staging centres them on the block's mean, which costs a small group its digits."""
    if filling is None:
        yield from (
            tile.values.copy() for tile in checked_tiles(rows.table, stager.roles.dense, stager.limits)
        )
        return
    encoding, fills = filling.encoding, filling.fills(keys)
    for tile in checked_tiles(rows.table, encoding.line_columns, encoding.limits):
        yield np.where(np.isnan(tile.values), groups.spread(fills[tile.span]), tile.values)


def _staged_summary(
    stager: Stager, filling: _Filling | None, memory: Memory, rows: Rows
) -> tuple[Staged | None, tuple[Profile | None, Any]]:
    """A block as staged, with its profile and statistics, in which the target is term 0.

    Before the encoding is known, only a block of complete numbers has statistics.
    """
    block = labelled(stager.roles, rows)
    if not block.counts.used:
        return None, (Profile(block.counts), None)
    keys, groups = groups_in(block, stager.roles.by)
    staged, profile = stager.stage(block)
    assert staged is not None
    if not filling:
        profile = replace(profile, raw=RowSample.of(block.rows, len(staged.dense), stager.seed))
    if not filling and (staged.has_missing or staged.others or len(staged.dense) > _MOST_TERMS_AT_ONCE):
        return staged, (profile, None)
    design = filling.designer(staged) if filling else Design(staged.dense, staged.shift, staged.scale, None)
    target = block.target if block.offsets is None else block.target - block.offsets
    if stager.roles.by:
        refuse_too_many(len(keys), (design.width + 1) ** 2, memory)
        sparse = [] if design.sparse is None else [design.sparse.T.toarray()]
        values = np.vstack([target, *_exact_dense(stager, filling, block.rows, keys, groups), *sparse])
        statistics = Comoments.of(values, block.weights, groups)
    else:
        statistics = Comoments.of_design(target, design, block.weights)
    return staged, (None if filling else profile, Grouped(keys, statistics, memory))


def summarise(
    stager: Stager, filling: _Filling | None, memory: Memory, rows: Rows
) -> tuple[Profile | None, Any]:
    return _staged_summary(stager, filling, memory, rows)[1]


def gather(
    data: Data, settings: Settings, context: RunContext, caches: ExitStack
) -> tuple[Stager, Profile, Encoding, Scaling, Grouped[Comoments], Blocks[Staged | None] | None]:
    """One pass for a table of complete numbers, otherwise two, or three where groups fill their own gaps.

    The blocks are cached only for sandwich errors, which will pass over them again.
    """
    reader = Reader(data, settings, context)
    clip = clip_limits(reader) if settings.clip else None
    stager_of = partial(
        Stager, max_levels=settings.max_levels, seed=settings.seed, limits=clip, in_float64=True
    )
    context.progress("Profiling the columns")
    blocks = None
    if settings.wants_sandwich:
        blocks, summary = reader.keep(
            lambda roles: partial(_staged_summary, stager_of(roles), None, context.memory)
        )
        caches.callback(blocks.release)
    else:
        summary = reader.fold(lambda roles: partial(summarise, stager_of(roles), None, context.memory))
    roles, stager, (profile, found) = reader.roles, stager_of(reader.roles), summary or (Profile(), None)
    profile.counts.check(roles.target, context)
    encoding, scaling = learn_encoding(
        roles, profile, settings, stager.limits, context, with_references=settings.is_unpenalised
    )
    remedy = "Lower --max-levels, or exclude columns."
    limits.refuse_above(limits.LINEAR_TERMS, encoding.width, "terms", remedy)
    context.memory.require(encoding.width**2 * _BYTES_A_PRODUCT, f"{encoding.width:,} terms", remedy)
    is_complete = found is not None and found.state.rows.sum() == profile.counts.used
    if found and is_complete and len(encoding.lines) < len(roles.dense):
        fitted = set(encoding.line_columns)
        is_fitted = [column in fitted for column in roles.dense for _ in range(column.width)]
        found = replace(found, state=found.state.of_terms(np.flatnonzero([True, *is_fitted])))
    if not is_complete:
        context.progress("Summing the products of the terms")
        in_own_units = Scaling.unscaled(scaling.mean, scaling.mean_square, scaling.rows)
        # A small group's own mean is mostly noise, so groups that lean on each other share one.
        has_gaps = (
            roles.by and settings.l2 and encoding.lines and profile.dense and profile.dense.missing.any()
        )
        means = roles.rows(data).fold(partial(_group_means, roles, encoding)) if has_gaps else None
        filling = _Filling(encoding, Designer(roles.dense, encoding, in_own_units), means)
        _, found = roles.rows(data).fold(partial(summarise, stager, filling, context.memory)) or (None, None)
    assert found is not None
    return stager, profile, encoding, scaling, found, blocks

"""Any split of the rows, merged in any grouping, gives the summary of the whole."""

from collections import Counter
from dataclasses import is_dataclass
from functools import partial, reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import lrspark
from lrcore.columns.cells import Cells
from lrcore.columns.column import Column
from lrcore.columns.levels import to_levels
from lrcore.context import RunContext
from lrcore.dataset import Rows, merge
from lrcore.fit import simple
from lrcore.fit.groups import Grouped, groups_in, pooled, select
from lrcore.profile.counts import Counts, PositionSums
from lrcore.profile.labelled import labelled
from lrcore.profile.moments import Groups, Moments
from lrcore.profile.roles import Roles
from lrcore.score.evaluation import Evaluator
from lrcore.solvers.comoments import Comoments
from lrcore.terms.design import Design

ROWS = 40
splits = given(seed=st.integers(0, 10**6), cuts=st.lists(st.integers(0, ROWS), max_size=ROWS).map(sorted))


def rows_of(seed):
    random = np.random.default_rng(seed)
    x, z, y = random.normal(size=(3, ROWS))
    return pa.table(
        {
            "x": x + random.choice([0, 1e6]),
            "gappy": pa.array(z, mask=random.random(ROWS) < random.choice([0, 0.5, 1])),
            "flat": np.full(ROWS, 0.1),
            "g": random.choice(list("aaabbcdefg"), ROWS),
            "w": random.choice([0, 0.3, 1, 2.5], ROWS),
            "y": pa.array(y + x, mask=random.random(ROWS) < 0.1),
        }
    )


def merged(summarise, table, cuts):
    """From the left, and from the right."""
    parts = [summarise(table.slice(start, end - start)) for start, end in pairwise([0, *cuts, ROWS])]
    return reduce(merge, parts), reduce(lambda right, left: merge(left, right), reversed(parts))


def assert_same(ours, theirs):
    if isinstance(ours, Grouped):
        assert ours.keys.sort().equals(theirs.keys.sort())
        assert_same(*(select(side.state, np.argsort(side.keys.to_pylist())) for side in (ours, theirs)))
    elif isinstance(ours, Moments):
        assert_same(*([side.weight, side.mean, side.squares] for side in (ours, theirs)))
    elif is_dataclass(ours):
        assert_same(vars(ours), vars(theirs))
    elif isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        assert_same(list(ours.values()), [theirs[key] for key in ours])
    elif isinstance(ours, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif ours is None or isinstance(ours, str):
        assert ours == theirs
    else:
        np.testing.assert_allclose(*np.broadcast_arrays(ours, theirs), rtol=1e-9, atol=1e-9)


def lines(by, weight, table):
    roles = Roles("y", tuple(map(Column, ["x", "gappy", "flat"])), weight=weight, by=by)
    return simple.summarise(roles, None, 0, Rows(table))[:2]


def comoments(by, weight, table):
    block = labelled(Roles("y", weight=weight), Rows(table))
    if not block.counts.used:
        return block.counts, None
    keys, groups = groups_in(block, by)
    values = np.array([block.target, block.rows.table["x"], block.rows.table["flat"]])
    return block.counts, Grouped(keys, Comoments.of(values, block.weights, groups))


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("by", [(), ("g",)])
@pytest.mark.parametrize("summary", [lines, comoments])
@splits
def test_least_squares_statistics(summary, by, weight, seed, cuts):
    table, summarise = rows_of(seed), partial(summary, by, weight)
    for total in merged(summarise, table, cuts):
        assert_same(total, summarise(table))


@given(seed=st.integers(0, 10**6))
def test_pooled_groups_are_the_ungrouped_rows(seed):
    table = rows_of(seed)
    for summary in (lines, comoments):
        groups, whole = summary(("g",), "w", table)[1], summary((), "w", table)[1]
        assert_same(pooled(groups.state, len(groups.keys)), getattr(whole, "state", whole))


@given(seed=st.integers(0, 10**6))
def test_comoments_are_numpys_covariance_with_sparse_terms_too(seed):
    random = np.random.default_rng(seed)
    values, weights = random.normal(size=(5, ROWS)) * (random.random((5, ROWS)) < 0.4), random.random(ROWS)
    dense = Comoments.of(values.copy(), weights, Groups.whole(ROWS))
    assert_same(dense.products[:, :, 0], np.cov(values, aweights=weights, ddof=0) * weights.sum())
    design = Design(values[1:2], np.zeros(1), np.ones(1), sparse.csr_array(values[2:].T))
    assert_same(Comoments.of_design(values[0], design, weights), dense)


def level_counts(capacity, table):
    return Counts.of_levels(to_levels(Cells.of(table, "g")), table["w"].to_numpy(), capacity).tidy()


@splits
def test_level_counts_are_exact_within_their_capacity_and_bounded_past_it(seed, cuts):
    table = rows_of(seed)
    expected = Counter(table["g"].to_pylist())
    for total in merged(partial(level_counts, 7), table, cuts):
        assert dict(zip(total.names.to_pylist(), total.rows, strict=True)) == expected
        assert_same(total.weights.sum(), table["w"].to_numpy().sum())
        assert not total.overflowed
    for total in merged(partial(level_counts, 2), table, cuts):
        assert total.overflowed and len(total.names) == 2
        assert all(
            rows <= expected[name] for name, rows in zip(total.names.to_pylist(), total.rows, strict=True)
        )


def counts_as_read(table):
    return Counts.of_levels(to_levels(Cells.of(table, "g")), None, 7)


@splits
def test_blocks_that_share_a_dictionary_are_counted_exactly(seed, cuts):
    names = rows_of(seed)["g"].combine_chunks()
    runs = [names[:25].dictionary_encode(), names[25:].dictionary_encode()]
    table = pa.table({"g": pa.chunked_array(runs)})
    edges = sorted({0, 25, ROWS, *cuts})
    parts = [counts_as_read(table[start:stop]) for start, stop in pairwise(edges)]
    for total in reduce(merge, parts).tidy(), merge(parts[0], reduce(merge, parts[:0:-1])).tidy():
        assert dict(zip(total.names.to_pylist(), total.rows, strict=True)) == Counter(names.to_pylist())


def position_sums(table):
    positions = np.array([ord(level) - ord("a") for level in table["g"].to_pylist()], int)
    entries = table["x"].to_numpy(), positions, np.arange(table.num_rows + 1)
    matrix = sparse.csr_array(entries, shape=(table.num_rows, positions.max(initial=0) + 1))
    return PositionSums.of(matrix, table["w"].to_numpy())


@splits
def test_position_sums_of_blocks_of_different_widths(seed, cuts):
    table = rows_of(seed)
    for total in merged(position_sums, table, cuts):
        assert_same(total, position_sums(table))


@splits
def test_evaluation_totals(seed, cuts):
    table = rows_of(seed)
    evaluator = Evaluator(lrspark.train_linear(rows_of(1), "y", weight="w", l2=0.1), table, by=("g",))
    expected = evaluator.present(evaluator(Rows(table)), RunContext())
    for total in merged(lambda part: evaluator(Rows(part)) if len(part) else None, table, cuts):
        assert_same(evaluator.present(total, RunContext()), expected)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("count", [1, 300])
def test_constants_have_no_spread_at_all_and_their_neighbours_do(count, is_weighted):
    random = np.random.default_rng(0)
    constants = random.normal(size=count) * 10.0 ** random.integers(-30, 30, count)

    def moments(rows):
        codes = random.permutation(np.arange(rows) % count)
        values = np.array([constants[codes]] * 2)
        values[1, 0] = np.nextafter(values[1, 0], np.inf)
        groups = Groups(np.bincount(codes)[None], codes) if count > 1 else Groups.whole(rows)
        weights = random.uniform(0.1, 9, (1, rows)) if is_weighted else None
        return Moments.centring(values, weights, groups), codes[0]

    parts, nudged = zip(*map(moments, (400, 1000, 30_000)), strict=True)
    total = reduce(merge, parts)
    assert (total.mean[0] == constants).all() and not total.squares[0].any()
    assert set(np.flatnonzero(total.varies[1])) == set(nudged)

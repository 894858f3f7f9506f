"""Reasons by column for models with curves and pairs."""

import numpy as np
import pyarrow as pa
import pytest

import lrspark
from lrcore.columns.block import TableBlock
from lrcore.terms.term import side_by_side
from sql_support import TRAINED, TYPED, curved_case, random_model, rows, trained_case


def amounts(model, table):
    """The scores, and each row's amounts by column."""
    count = len(model.needed_columns)
    scored = lrspark.score(model, table, keep=[], reasons=count)
    return scored, [
        {row[f"reason_{rank}"]: row[f"reason_{rank}_amount"] for rank in range(1, count + 1)}
        for row in scored.to_pylist()
    ]


def totals(scored, by_column):
    return scored["reason_baseline"].to_numpy() + [sum(row.values()) for row in by_column]


@pytest.mark.parametrize("shape", ["linear bent", "log bent"])
def test_reasons_add_up_on_awkward_rows(shape):
    table = rows(0, TYPED).drop_columns("shift").append_column("shift", pa.array(np.zeros(300)))
    scored, by_column = amounts(random_model(0, shape, TYPED), table)
    np.testing.assert_allclose(totals(scored, by_column), scored["prediction"], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("target", TRAINED)
def test_reasons_of_trained_shapes_add_up(target):
    model, table = trained_case(target)
    scored, by_column = amounts(model, table)
    assert set(by_column[0]) <= set(table.column_names)
    if target == "price":
        expected = scored["prediction"]
    else:
        matrix = side_by_side(model.encoding.terms, TableBlock(table))
        expected = (model.intercepts + matrix @ model.slopes).max(axis=1)
    np.testing.assert_allclose(totals(scored, by_column), expected, rtol=1e-9, atol=1e-9)


def test_a_pair_is_shared_equally_between_its_columns():
    model, table = curved_case(0, 1)
    model.slopes[:20] = 0
    scored, by_column = amounts(model, table)
    chances = scored["probability"].to_numpy()
    halves = (np.log(chances / (1 - chances)) - model.intercept) / 2
    for name in "x0", "x19":
        np.testing.assert_allclose([row[name] for row in by_column], halves, atol=1e-9)

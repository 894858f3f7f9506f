"""The evidence on a column: it merges to one answer, and a right guess reads the data once."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from column_support import column_of
from lrcore.columns.cells import Cells
from lrcore.context import RunContext
from lrcore.dataset import HEAD_ROWS, InMemory, Rows, total_of
from lrcore.profile.decision import is_named_as_code
from lrcore.profile.evidence import examine
from lrcore.profile.reader import Reader
from lrcore.settings import Settings


def blocks_of(values, random):
    values = random.permutation(values)
    cuts = [0, *sorted(random.integers(len(values), size=6)), len(values)]
    return [Cells("c", pa.array(values[start:end], pa.string()), ".") for start, end in pairwise(cuts)]


def test_the_sample_of_distinct_values_is_the_same_in_any_order_and_counts_exactly():
    random = np.random.default_rng(0)
    values = np.char.add("v", random.integers(20_000, size=30_000).astype(str))
    one, other = (
        total_of(examine(cells, "text", None)[0] for cells in blocks_of(values, random)).distinct
        for _ in range(2)
    )
    truth = dict(zip(*np.unique(values, return_counts=True), strict=True))
    assert one.texts.equals(other.texts)
    assert one.rows.tolist() == other.rows.tolist() == [truth[text] for text in one.texts.to_pylist()]
    assert one.estimate() == pytest.approx(len(truth), rel=0.1)


@pytest.mark.parametrize(
    ("values", "kind", "pattern"),
    [
        (["2024-11-25"] * 50 + ["2024-1-5"], "datetime", "%Y-%m-%d"),
        (["2024-11-25"] * 50 + ["soon", "later", "never"], "datetime", "iso"),
        (["soon"] * 50 + ["2024-11-25", "2024-11-26", "2024-11-27"], "categorical", None),
        (["007", "12", "3.5"] * 20, "numeric", None),
        (["10001"] * 500 + ["02134"], "categorical", None),
        (["1,200"] * 500 + ["050"], "numeric", None),
    ],
)
def test_any_partition_gives_one_column(values, kind, pattern):
    random = np.random.default_rng(0)
    columns = {column_of(blocks_of(values, random)) for _ in range(10)}
    assert [(column.kind, column.date_format) for column in columns] == [(kind, pattern)]


def test_names_of_ids_and_codes():
    codes = ["id", "ID", "event_id", "PassengerId", "userID", "userid", "Zip Code", "id_store", "postcode"]
    others = ["paid", "humid", "week", "grid", "valid", "id_01", "idle", "lines_of_code", "income_by_zip"]
    assert [name for name in codes + others if is_named_as_code(name)] == codes


class Table:
    def __init__(self, columns):
        self.table = pa.table(columns)
        self.schema = self.table.schema

    def head(self, columns):
        return self.table.select(columns)

    def rows(self, columns, levels=(), tall=False, numbers=()):
        return InMemory([Rows(self.table.select(columns))])


@pytest.mark.parametrize(("last", "passes"), [("7", 1), ("NA", 1), ("007", 1), ("4+", 3)])
def test_only_a_wrong_guess_costs_another_read(last, passes):
    rows = np.arange(2 * HEAD_ROWS)
    table = {
        "n": [*map(str, rows[:-1] % 20), last],
        "day": [f"2024-01-{row % 9 + 10}" for row in rows],
        "store_id": rows % 9,
        "receipt": [f"r{row}" for row in rows],
        "y": rows % 2,
    }
    reader = Reader(Table(table), Settings("y"), RunContext(), has_classes=True)
    assert reader.fold(lambda roles: lambda block: block.table.num_rows) == len(rows)
    assert reader.passes == passes
    assert [column.kind for column in reader.roles.columns] == ["numeric", "datetime", "categorical"]

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from lrcore import dataset
from lrcore.errors import DataError, UsageError
from lrspark.sources.memory import table_splits, to_arrow, with_columns

COLUMNS = {"x": [1.5, None], "s": ["a", "b"]}


@pytest.fixture(params=["pandas", "polars", "table", "batch"])
def make(request):
    if request.param in ("pandas", "polars"):
        return pytest.importorskip(request.param).DataFrame
    return pa.table if request.param == "table" else pa.RecordBatch.from_pydict


def test_to_arrow(make):
    assert to_arrow(make(COLUMNS)).to_pydict() == COLUMNS
    assert to_arrow(make(COLUMNS), ["s"]).to_pydict() == {"s": ["a", "b"]}


@pytest.mark.parametrize("keep", [None, ["s"], []])
def test_scores_come_back_in_the_same_kind_of_table(make, keep):
    original = make(COLUMNS)
    result = with_columns(original, pa.table({"p": [0.25, 0.5], "label": ["no", "yes"]}), keep)
    kept = {name: COLUMNS[name] for name in (COLUMNS if keep is None else keep)}
    assert type(result) is type(original)
    assert to_arrow(result).to_pydict() == kept | {"p": [0.25, 0.5], "label": ["no", "yes"]}
    assert to_arrow(original).to_pydict() == COLUMNS


def test_pandas_keeps_its_index_and_labels():
    frame = pd.DataFrame({0: [1, 2], "b": [3, 4]}, index=["r", "r"])
    result = with_columns(frame, pa.table({"p": [0.25, 0.5]}), ["0"])
    assert result.equals(pd.DataFrame({0: [1, 2], "p": [0.25, 0.5]}, index=["r", "r"]))


def test_pandas_column_types():
    frame = pd.DataFrame(
        {
            0: [1, "a", None],
            "long": [2**70, 1, np.nan],
            "vector": [np.array([1, 2], np.float32), [3, 4], None],
            "whole": pd.array([1, None, 3], "Int64"),
            "level": pd.Categorical(["u", None, "v"]),
            "sparse": pd.arrays.SparseArray([0, 1, 0]),
            "when": pd.to_datetime(["2020-01-01", None, None], utc=True),
        }
    )
    table = to_arrow(frame)
    assert table.to_pydict() == {
        "0": ["1", "a", None],
        "long": [str(2**70), "1", None],
        "vector": [[1, 2], [3, 4], None],
        "whole": [1, None, 3],
        "level": ["u", None, "v"],
        "sparse": [0, 1, 0],
        "when": [frame["when"][0], None, None],
    }
    assert dataset.UNTYPED in table.schema.field("0").metadata
    assert table["vector"].type == pa.list_(pa.float64())


def test_numbers_are_not_copied():
    frame = pd.DataFrame({"x": np.arange(100.0)})
    assert np.shares_memory(to_arrow(frame)["x"].chunk(0).to_numpy(), frame["x"].to_numpy())


def test_refusals():
    with pytest.raises(DataError, match="2 columns named 'a'"):
        to_arrow(pd.DataFrame([[1, 2]], columns=["a", "a"]))
    with pytest.raises(UsageError, match="not list"):
        to_arrow([1, 2])


def test_splits_cover_the_table_in_order():
    table = pa.table({"x": np.arange(600_000), "y": np.zeros(600_000)})
    blocks = [rows for split in table_splits(table) for rows in split.read(["x"])]
    assert pa.concat_tables(rows.table for rows in blocks).equals(table.select(["x"]))
    assert len({rows.key for rows in blocks}) == len(blocks) > 2
    assert table_splits(table.slice(0, 0)) == []


def test_few_rows_convert_as_many_do():
    frame = pd.DataFrame({"id": [2**62 + 1, 2], "x": [0.5, np.nan], "b": [True, False], "s": ["a", "b"]})
    for columns in (["id", "x"], list(frame)):
        assert to_arrow(frame[columns]).equals(to_arrow(pd.concat([frame[columns]] * 50)).slice(0, 2))

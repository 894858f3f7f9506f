"""An output's name never tells of a format that it does not hold."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lrspark

ROWS = pa.table({"x": [1.0, 2.0, 4.0], "y": [2.0, 4.0, 8.0]})


@pytest.mark.parametrize(
    "name",
    ["s.jsonl", "s.XLSX", "s.csv.zst", "s.json.gz", "s.txt", "s.orc/", "s.feather", "s.arrow", "s.ipc"],
)
def test_a_format_that_is_not_written_is_refused(name, tmp_path):
    with pytest.raises(lrspark.UsageError, match=r"End the name in \.parquet"):
        lrspark.score(lrspark.train_simple(ROWS, "y"), ROWS, output=f"{tmp_path}/{name}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["json", "scores.v2", "scores.pq", "s.json.parquet"])
def test_any_other_name_is_parquet(name, tmp_path):
    lrspark.score(lrspark.train_simple(ROWS, "y"), ROWS, output=tmp_path / name)
    assert pq.read_table(tmp_path / name)["prediction"].to_pylist() == pytest.approx([2, 4, 8])

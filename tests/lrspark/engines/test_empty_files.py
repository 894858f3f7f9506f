import pyarrow as pa
import pyarrow.parquet as pq

import lrspark


def test_a_parquet_file_of_no_bytes_is_named(tmp_path, caplog):
    pq.write_table(pa.table({"x": [0, 1, 2], "y": [1, 3, 5]}), tmp_path / "a.parquet")
    for name in "b.parquet", "c.parquet", "000000_0":  # the last is Hive's empty bucket
        (tmp_path / name).touch()
    lrspark.train_simple(str(tmp_path), "y")
    assert caplog.text.count("b.parquet, which has no bytes, and 1 more like it.") == 1

import json

import deltalake
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from deployment import TRAIN, assert_same_model, assert_same_scores, finished, lrspark, succeeded

pytestmark = pytest.mark.cluster
LOCAL, SPARK = [], ["--master", "local[2]"]


def test_data_model_and_output_on_s3(s3, small, tmp_path):
    for file in small.data.iterdir():
        fs.copy_files(str(file), f"lake/data/{file.name}", destination_filesystem=s3.files)
    model, data = "s3://lake/models/model.json", "s3://lake/data"
    for engine in LOCAL, SPARK:
        command = lrspark("train", "logistic", data, *TRAIN, "--model", model, *engine)
        assert_same_model(succeeded(command, tmp_path, s3.env), small.printed)
    score = lrspark("score", model, data, "--output", "s3://lake/out")
    for engine in LOCAL, SPARK, SPARK, LOCAL:  # each kind of output replaces each other kind
        succeeded([*score, "--overwrite", *engine], tmp_path, s3.env)
        assert_same_scores(pq.read_table("lake/out", filesystem=s3.files), small.scores)
        listing = s3.files.get_file_info(fs.FileSelector("lake", recursive=True))
        written = sorted(info.path for info in listing if info.is_file and "out" in info.path)
        assert written[0] == ("lake/out/_SUCCESS" if engine else "lake/out")
        assert not [info.path for info in listing if ".lrspark-" in info.path]
    assert "already exists" in finished(score, tmp_path, s3.env).stderr
    inside = lrspark("score", model, data, "--output", f"{data}/scores")
    assert "within the input" in finished(inside, tmp_path, s3.env).stderr


@pytest.mark.parametrize("engine", [LOCAL, SPARK, [*SPARK, "--reader", "spark"]])
def test_deleted_delta_rows_are_never_read(small, tmp_path, engine):
    deltalake.write_deltalake(tmp_path / "table", pq.read_table(small.data))
    deltalake.DeltaTable(tmp_path / "table").delete("id < 5000")
    done = finished(lrspark("train", "logistic", "table", *TRAIN, "--model", "m.json", *engine), tmp_path)
    assert "Traceback" not in done.stderr
    if "--reader" in engine:  # this Spark has no connector
        assert done.returncode == 1 and not (tmp_path / "m.json").exists()
        assert "delta table" in done.stderr.lower() and "plain Parquet" in done.stderr
    else:
        details = json.loads((tmp_path / "m.json").read_text())["details"]
        live = pq.read_table(small.data, filters=[("id", ">=", 5000)]).num_rows
        assert (details["rows"], details["delta_version"]) == (live, 1)

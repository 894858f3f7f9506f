"""What others do to an output while it is being put together."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lrspark
from lrcore.errors import LrsparkError, UsageError
from lrspark.output.guard import part_name
from lrspark.output.publish import Staging, single_file
from lrspark.output.storage import ArrowStorage


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.spark)])
def test_a_deleted_hidden_folder_is_named(engine, request, tmp_path, monkeypatch):
    spark = request.getfixturevalue("spark") if engine == "spark" else None
    rows, data, output = pa.table({"x": [0, 1, 2], "y": [1, 3, 5]}), tmp_path / "in.parquet", tmp_path / "out"
    pq.write_table(rows, data)
    output.write_text("old")
    model, opened = lrspark.train_simple(rows, "y"), Staging.open

    def opened_and_deleted(*arguments):
        staging = opened(*arguments)
        shutil.rmtree(staging.folder)
        return staging

    monkeypatch.setattr(Staging, "open", opened_and_deleted)
    with pytest.raises(LrsparkError, match=r"\.out\.lrspark-.* was deleted during the run"):
        lrspark.score(model, str(data), output=str(output), overwrite=True, spark=spark)
    assert output.read_text() == "old"


def test_an_output_that_appears_while_parts_are_moved_is_not_replaced_unasked(tmp_path, monkeypatch):
    theirs, move = tmp_path / "out" / part_name(0, "0", ".csv"), ArrowStorage.move

    def move_as_another_publishes(storage, source, target):
        if "/whole/" in target:
            theirs.parent.mkdir()
            theirs.write_text("theirs")
        move(storage, source, target)

    monkeypatch.setattr(ArrowStorage, "move", move_as_another_publishes)
    with (
        pytest.raises(UsageError, match="already exists"),
        single_file(f"{tmp_path}/out/", False, [], ".csv"),
    ):
        pass
    assert sorted(tmp_path.rglob("*")) == [theirs.parent, theirs]

import csv
import gzip
import io
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lrspark
from engine_support import write
from lrcore.errors import DataError, LrsparkError, UsageError
from lrcore.score.scorer import Scorer
from lrspark.documents import check_writable, read_text, write_bytes
from lrspark.engines.local import LocalSource
from lrspark.engines.source import WriteRequest
from lrspark.engines.spark.readers import open_source
from lrspark.output import delimited
from lrspark.output.storage import ArrowStorage
from lrspark.sources.files import open_files
from lrspark.sources.options import ReadOptions


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.spark)])
def opened(request):
    def opened(path):
        if request.param == "spark":
            return open_source(request.getfixturevalue("spark"), [str(path)], ReadOptions())
        return LocalSource(open_files([str(path)], ReadOptions()), [str(path)])

    return opened


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.csv").write_text('id,x,note\n00123,1,plain\n9223372036854775807,2,"a,""b""\nc"\n')
    return tmp_path / "data"


def content(output):
    files = sorted(output.glob("part-*")) if output.is_dir() else [output]
    return b"".join(file.read_bytes() for file in files)


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_cells_go_out_unchanged(opened, data, tmp_path):
    assert write(opened(data), tmp_path / "new/out.csv") == 2
    expected = b'id,x,note,twice\n00123,1,plain,2\n9223372036854775807,2,"a,""b""\nc",4\n'
    assert content(tmp_path / "new/out.csv") == expected
    write(opened(data), tmp_path / "new/out.TSV.gz", keep=["id"])
    assert gzip.decompress(content(tmp_path / "new/out.TSV.gz")).startswith(b"id\ttwice\n00123\t2\n")
    write(opened(data), tmp_path / "new/out")
    assert pq.read_table(tmp_path / "new/out")["id"].to_pylist() == ["00123", "9223372036854775807"]
    assert sorted(os.listdir(tmp_path / "new")) == ["out", "out.TSV.gz", "out.csv"]


@given(
    st.lists(st.tuples(st.text('ab ,"\n\r\té'), st.none() | st.integers(-9, 9)), min_size=1),
    st.sampled_from(",\t"),
)
def test_the_csv_module_reads_back_any_text(rows, separator):
    texts, numbers = zip(*rows, strict=True)
    table = pa.table(
        {"t": texts, "n": pa.array(numbers, pa.int8()), "d": pa.array(texts).dictionary_encode()}
    )
    text = delimited.lines(table, separator).to_pybytes().decode()
    read = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    assert read == [[text, "" if number is None else str(number), text] for text, number in rows]


@pytest.mark.parametrize(("name", "separator"), [("out.csv", b";"), ("out.tsv", b"\t")])
def test_scores_follow_the_inputs_decimal_commas(opened, tmp_path, name, separator):
    (tmp_path / "in.csv").write_text("x;price\n1;1,5\n2;1.234,25\n3;1,234\n")
    model = lrspark.train_simple(pa.table({"x": [0, 1, 2], "y": [0.125, 0.375, 0.625]}), "y")
    source = opened(tmp_path / "in.csv")
    source.write(WriteRequest(Scorer(model, source.schema), str(tmp_path / name), False, lambda *_: None))
    assert content(tmp_path / name).startswith(b"x;price;prediction\n1;1,5;0,37".replace(b";", separator))
    for column, expected in ("price", [1.5, 1234.25, 1.234]), ("prediction", [0.375, 0.625, 0.875]):
        same = lrspark.train_simple(pa.table({column: [0, 1], "y": [0, 1]}), "y")
        read = lrspark.score(same, tmp_path / name, prefix="read_")["read_prediction"]
        assert read.to_pylist() == pytest.approx(expected)


def test_no_rows_give_a_valid_output(opened, tmp_path):
    (tmp_path / "in.csv").write_text("id,x\n")
    assert write(opened(tmp_path / "in.csv"), tmp_path / "out") is None
    assert pq.read_table(tmp_path / "out").column_names == ["id", "x", "twice"]
    write(opened(tmp_path / "in.csv"), tmp_path / "out.csv")
    assert content(tmp_path / "out.csv") == b"id,x,twice\n"


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.spark)])
def test_no_rows_replace_nothing(engine, request, data, tmp_path):
    spark = request.getfixturevalue("spark") if engine == "spark" else None
    model = lrspark.train_simple(pa.table({"x": [1, 2, 3], "y": [1, 3, 2]}), "y")
    (tmp_path / "in.csv").write_text("id,x\n")
    lrspark.score(model, data, output=tmp_path / "out")
    before = tree(tmp_path)
    with pytest.raises(DataError, match=r"no rows, so .*out was left as it is"):
        lrspark.score(model, tmp_path / "in.csv", output=tmp_path / "out", overwrite=True, spark=spark)
    assert tree(tmp_path) == before
    assert lrspark.score(model, tmp_path / "in.csv", output=tmp_path / "new", overwrite=True)["rows"] == 0


def test_a_failed_or_refused_run_changes_nothing(opened, data, tmp_path):
    def refuse(tally, _):
        raise DataError(f"{tally} rows are too few")

    write(opened(data), tmp_path / "out")
    (tmp_path / "bad.csv").write_text("id,x\n1,-1\n")
    before = tree(tmp_path)
    with pytest.raises(UsageError, match="--overwrite"):
        write(opened(data), tmp_path / "out")
    with pytest.raises(DataError, match="2 rows are too few"):
        write(opened(data), tmp_path / "out", overwrite=True, approve=refuse)
    with pytest.raises(DataError, match="negative"):
        write(opened(tmp_path / "bad.csv"), tmp_path / "out", overwrite=True)
    assert tree(tmp_path) == before
    write(opened(data), tmp_path / "out", overwrite=True, keep=[])
    assert pq.read_table(tmp_path / "out").to_pydict() == {"twice": [2, 4]}


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("data/a.csv", "data/a.csv"),
        ("data/a.csv", "data"),
        ("data/a.csv", "link/a.csv"),
        ("link/a.csv", "data/../data/a.csv"),
        ("data", "data/scores.csv"),
        ("data", "link/deep/scores"),
        ("data/*.csv", "data/scores.csv"),
        ("data/**/*.csv", "data/deep/scores.csv"),
        ("data", "other"),
    ],
)
def test_outputs_that_would_harm_other_data_are_refused(opened, data, tmp_path, source, output):
    (tmp_path / "link").symlink_to(data)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/part-00000-c000.snappy.parquet").write_text("someone's data")
    before = tree(tmp_path)
    with pytest.raises(UsageError, match=r"the input|did not write"):
        write(opened(tmp_path / source), tmp_path / output, overwrite=True)
    assert tree(tmp_path) == before


def test_an_output_may_sit_beside_its_input(opened, data):
    assert write(opened(data / "a.csv"), data / "a.csv.scored.csv") == 2
    assert write(opened(data / "*.csv"), data / "scores.parquet", keep=["id"]) == 4


def test_nested_columns_are_refused_for_csv(opened, tmp_path):
    pq.write_table(pa.table({"x": [1], "tags": [[1, 2]]}), tmp_path / "in.parquet")
    with pytest.raises(UsageError, match=r"'tags'.*--keep"):
        write(opened(tmp_path / "in.parquet"), tmp_path / "out.csv")


@pytest.mark.spark
def test_either_engine_replaces_the_others_output_and_a_failed_swap_is_undone(
    spark, data, tmp_path, monkeypatch
):
    here = LocalSource(open_files([str(data)], ReadOptions()))
    there = open_source(spark, [str(data)], ReadOptions())
    write(here, tmp_path / "out")
    write(there, tmp_path / "out", overwrite=True)
    assert (tmp_path / "out/_SUCCESS").exists()
    before, move = tree(tmp_path), ArrowStorage.move

    def failing(self, source, target):
        if source.endswith("/whole"):
            raise OSError("the disk went away")
        move(self, source, target)

    with monkeypatch.context() as patch, pytest.raises(LrsparkError, match="the disk went away"):
        patch.setattr(ArrowStorage, "move", failing)
        write(there, tmp_path / "out", overwrite=True)
    assert tree(tmp_path) == before
    write(here, tmp_path / "out", overwrite=True)
    assert (tmp_path / "out").is_file()


def test_a_killed_run_leaves_the_old_output_and_nothing_visible(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    program = """
import os, sys
from lrspark.output.publish import single_file
with single_file(sys.argv[1], True, []) as (sink, _):
    sink.write(b"new")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "out.csv"]).returncode == 9
    assert [name for name in os.listdir(tmp_path) if name[0] != "."] == ["out.csv"]
    assert (tmp_path / "out.csv").read_text() == "old"


def test_documents_replace_in_place_and_keep_their_mode(tmp_path):
    path = tmp_path / "a/b/model.json.gz"
    check_writable(path)
    assert not os.listdir(tmp_path)
    write_bytes(path, b"old")
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    write_bytes(tmp_path / "link", "年龄".encode())
    assert read_text(f"file://{path}") == path.read_text() == "年龄"
    assert path.stat().st_mode & 0o777 == 0o600
    assert os.listdir(path.parent) == [path.name]


def test_document_errors_name_the_cause(tmp_path):
    (tmp_path / "file").write_bytes(b"\xff\xfe")
    os.mkfifo(tmp_path / "pipe")
    for action, name, message in [
        (read_text, "absent", "no file at"),
        (read_text, "", "is a folder"),
        (read_text, "file", "not UTF-8"),
        (check_writable, "", "is a folder"),
        (check_writable, "pipe", "a pipe"),
        (check_writable, "file/below/model.json", "cannot be written"),
    ]:
        with pytest.raises(LrsparkError, match=message):
            action(tmp_path / name)


def test_replaced_output_stays_private(opened, data, tmp_path):
    output, seen = tmp_path / "scores", []

    def note_staging(*_):
        seen.extend(folder.stat().st_mode & 0o077 for folder in tmp_path.glob(".scores*"))

    write(opened(data), output)
    output.chmod(output.stat().st_mode & 0o700)
    write(opened(data), output, overwrite=True, approve=note_staging)
    assert (seen, output.stat().st_mode & 0o077) == ([0], 0)


def test_a_report_cannot_replace_its_data(data):
    model = lrspark.train_simple(pa.table({"x": [1, 2, 3], "y": [1, 3, 2]}), "y")
    with pytest.raises(UsageError, match="Write it elsewhere"):
        lrspark.report(model, data, output=data / "a.csv")

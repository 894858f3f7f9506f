"""Mishaps around a run: closed pipes, wrong paths, files that change, and too little disk or memory."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lrspark
from lrspark.cli.main import main
from lrspark.opening import open_data

RELEASED_MODELS = Path(__file__).parents[1] / "lrcore/model/version1"
CSV = "x,y\n" + "".join(f"{x},{int(x % 3 == 0)}\n" for x in range(60))
MAHOUT = "mahout trainlogistic --input data.csv --target y --categories 2 --predictors x --types n --output"
WRITERS = {
    "model": "train linear data.csv --target y --model",
    "report": "report model.json --output",
    "spark": "export model.json --dialect spark --table t --output",
    "duckdb": "export model.json --dialect duckdb --table t --output",
    "mahout": MAHOUT,
    "import": "mahout import model.bin --model",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with data.csv, model.json and model.bin."""
    paths = [os.path.dirname(os.path.dirname(sys.modules[name].__file__)) for name in ("lrspark", "lrcore")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(CSV)
    assert run(f"{WRITERS['model']} model.json") == run(f"{MAHOUT} model.bin") == 0
    return tmp_path


def run(line):
    return main(line.split())


def process(line, **streams):
    return subprocess.run([sys.executable, "-m", "lrspark", *line.split()], timeout=120, **streams)


def count_rows():
    return lambda rows: rows.table.num_rows


@pytest.mark.parametrize(
    ("line", "status"),
    [("train linear data.csv --target y", 0), ("train linear data.csv --target absent", 1)],
)
def test_a_closed_pipe_changes_neither_the_work_nor_the_status(folder, line, status):
    reader, writer = os.pipe()
    os.close(reader)
    finished = process(f"{line} --model new.json", stdout=writer, stderr=writer)
    os.close(writer)
    assert (finished.returncode, Path("new.json").exists()) == (status, status == 0)


@pytest.mark.parametrize("writer", WRITERS)
def test_only_a_file_of_the_same_kind_is_replaced_unasked(folder, writer, capsys):
    line, path = f"{WRITERS[writer]} out", Path("out")
    other = Path("model.json" if writer not in ("model", "import") else "model.bin").read_bytes()
    for content in CSV.encode(), b'{"x": 1}', b"SELECT\n  * FROM t", b"<!DOCTYPE html>\n<html>", other:
        path.write_bytes(content)
        assert (run(line), path.read_bytes()) == (2, content)
        assert "--overwrite" in capsys.readouterr().err
    assert run(f"{line} --overwrite") == run(line) == 0
    path.write_bytes(b"")
    assert run(line) == 0
    assert path.stat().st_size


def test_python_replaces_other_files_only_when_asked(engine, folder):
    model, path, spark = lrspark.load("model.json"), folder / "test.csv", engine.spark
    for write in (
        lambda **asked: lrspark.save(model, path, spark, **asked),
        lambda **asked: lrspark.report(model, output=path, spark=spark, **asked),
        lambda **asked: lrspark.export(model, dialect="spark", table="t", output=path, spark=spark, **asked),
    ):
        path.write_text(CSV)
        with pytest.raises(lrspark.UsageError, match=r"test\.csv exists"):
            write()
        assert path.read_text() == CSV
        write(overwrite=True)
        write()
        assert path.read_text() != CSV


def test_a_released_model_is_replaced_unasked(folder):
    Path("old.json").write_bytes((RELEASED_MODELS / "logistic.json").read_bytes())
    assert run(f"{WRITERS['model']} old.json") == 0
    assert lrspark.load("old.json").kind == "linear"


def test_no_flag_replaces_an_input(folder, capsys):
    Path("run.toml").write_text('target = "y"')
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for line in (
        f"{WRITERS['model']} data.csv",
        "train linear data.csv --config run.toml --model run.toml",
        "report model.json data.csv --output data.csv",
        f"{WRITERS['report']} model.json",
        f"{WRITERS['spark']} model.json",
        f"{MAHOUT} data.csv",
        f"{WRITERS['import']} model.bin",
    ):
        assert run(f"{line} --overwrite") == 2
        assert "Write it elsewhere" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.spark
def test_a_report_does_not_replace_a_file_of_its_dataframe(spark, folder):
    frame = spark.read.csv(str(folder / "data.csv"), header=True)
    with pytest.raises(lrspark.UsageError, match="Write it elsewhere"):
        lrspark.report(lrspark.load("model.json"), frame, output="data.csv", overwrite=True)


def test_a_file_that_grows_while_it_is_read_ends_the_run(tmp_path):
    program = """
import sys
from lrspark.sources import files, options
path = sys.argv[1]
[split, *_] = files.open_files([path], options.ReadOptions()).splits
tables = split.tables(["x"], (), 1000)
next(tables)
with open(path, "a") as file:
    file.write("1,2\\n" * 2**21)
list(tables)
"""
    path = tmp_path / "log.csv"
    path.write_text("x,y\n" + "1,2\n" * (2**20 + 2**18))
    finished = subprocess.run([sys.executable, "-c", program, path], capture_output=True, timeout=30)
    assert b"log.csv changed while" in finished.stderr


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.jsonl", "t.csv.gz"])
def test_a_file_replaced_between_passes_is_named(engine, tmp_path, name):
    def save(first):
        frame = pa.table({"x": [first, 5.0], "y": [1.0, 2.0]}).to_pandas()
        if name.endswith("parquet"):
            frame.to_parquet(tmp_path / name, compression=None)
        elif name.endswith("jsonl"):
            frame.to_json(tmp_path / name, orient="records", lines=True)
        else:
            frame.to_csv(tmp_path / name, index=False)

    for reader in ("arrow", "spark") if engine.spark and name in ("t.parquet", "t.csv") else ("arrow",):
        save(1.0)
        blocks = open_data(tmp_path / name, engine.spark, {"reader": reader}, ["x"]).rows(["x"])
        assert blocks.fold(count_rows()) == 2
        save(2.0)
        with pytest.raises(lrspark.DataError, match=f"{name} changed while"):
            blocks.fold(count_rows())


def test_a_copy_on_another_node_is_the_same_version_until_it_changes(tmp_path):
    from lrspark.sources.version import Version

    path = tmp_path / "t.csv"
    path.write_text(CSV)
    written = path.stat().st_ctime_ns
    assert Version(0, written + 1, "the driver").is_on_disk(str(path), len(CSV))
    assert not Version(0, written - 1, "the driver").is_on_disk(str(path), len(CSV))


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_a_run_whose_reader_is_stuck(folder, sent, status):
    program = """
import pathlib, sys, threading
from lrspark.cli.main import main
from lrspark.sources.splits import Split
def stuck(*_):
    pathlib.Path("stuck").touch()
    threading.Event().wait()
Split.read = stuck
sys.exit(main())
"""
    arguments = [sys.executable, "-c", program, "score", "model.json", "data.csv", "--output", "out.csv"]
    with subprocess.Popen(
        arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as child:
        try:
            while child.poll() is None and not Path("stuck").exists():
                time.sleep(0.05)
            child.send_signal(sent)
            assert child.wait(20) == status
        finally:
            child.kill()
    assert not list(folder.glob("*out.csv*"))


@pytest.mark.spark
def test_lost_cache_files_are_made_again(spark, tmp_path, monkeypatch):
    from lrspark.engines.spark import file_blocks
    from lrspark.engines.spark.blocks import on_executor

    monkeypatch.setattr(file_blocks, "LEAST_BYTES", 0)
    pq.write_table(pa.table({"x": np.arange(400_000)}), tmp_path / "t.parquet")
    blocks = open_data(tmp_path / "t.parquet", spark, {}, ["x"]).rows(["x"])
    kept, _ = blocks.keep(lambda rows: (rows.table["x"].to_numpy(), None))
    disks = on_executor(spark, lambda: os.environ["SPARK_LOCAL_DIRS"]).split(",")
    try:
        for harm, chosen in (os.remove, slice(1, 2)), (os.remove, slice(None)), (_cut_short, slice(2, 3)):
            files = sorted(itertools.chain(*(Path(disk).glob("lrspark-*/*/*") for disk in disks)))
            assert len(files) > 2
            for file in files[chosen]:
                harm(file)
            assert kept.fold(lambda block: int(block.sum())) == sum(range(400_000))
    finally:
        kept.release()


def _cut_short(path):
    os.truncate(path, 1000)


def test_an_output_that_names_a_folder_is_one(engine, folder):
    model, data = lrspark.load("model.json"), folder / "data.csv"
    for output in f"{folder}/scores/dt=2026-03-28/", folder / "scores/dt=2026-03-29", f"{folder}/plain/":
        engine.write(model, data, output)
        engine.write(model, data, output, overwrite=True)
        assert Path(output, "_SUCCESS").exists()
    days = pq.read_table(folder / "scores")["dt"].to_pylist()
    assert days == ["2026-03-28"] * 60 + ["2026-03-29"] * 60
    engine.write(model, data, folder / "l2=1.csv")
    assert (folder / "l2=1.csv").is_file() == (engine.spark is None)


def test_groups_beyond_the_memory_limit_are_refused(engine, monkeypatch):
    columns = dict(zip("abcdefghiy", np.random.default_rng(0).normal(size=(10, 30_000)), strict=True))
    monkeypatch.setenv("LRSPARK_MEMORY_MB", "500")
    with pytest.raises(lrspark.DataError, match=r"groups would need .*LRSPARK_MEMORY_MB"):
        engine.linear(columns | {"store": np.arange(30_000)}, by="store")
    assert len(engine.linear(columns | {"store": np.arange(30_000) % 100}, by="store").groups) == 100


def test_lines_and_levels_beyond_the_memory_limit_are_refused(monkeypatch, noisy):
    table = pa.table(noisy(400_000) | {"key": np.arange(400_000) // 2})
    monkeypatch.setenv("LRSPARK_MEMORY_MB", "500")
    with pytest.raises(lrspark.DataError, match="groups would need"):
        lrspark.train_simple(table, "y", by="key")
    with pytest.raises(lrspark.DataError, match="coefficients would need"):
        lrspark.train_logistic(table, "y", categorical="key")


def test_many_groups_are_saved_and_printed_whole(folder, capsys):
    x = np.random.default_rng(0).normal(size=10_000)
    pq.write_table(pa.table({"x": x, "y": x * x, "g": np.arange(10_000) % 2500}), "t.parquet")
    capsys.readouterr()
    assert run("train simple t.parquet --target y --by g --model g.json --json") == 0
    printed = json.loads(capsys.readouterr().out)
    assert len(printed["groups"]) == 2500
    assert printed == lrspark.load("g.json").describe()


def test_a_full_disk_under_the_cache_is_explained(monkeypatch, noisy):
    if not os.path.exists("/dev/full"):
        pytest.skip("needs a device that is always full")
    monkeypatch.setenv("LRSPARK_MEMORY_MB", "1")
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: open("/dev/full", "r+b"))  # noqa: SIM115
    with pytest.raises(lrspark.LrsparkError, match=r"No space left.*TMPDIR"):
        lrspark.train_logistic(pa.table(noisy()), "y")


def test_names_cannot_drive_the_terminal(folder, capsys):
    name = "x\x1b[2J"
    Path("odd.csv").write_text(CSV.replace("x", name))
    assert run("train linear odd.csv --target y --model odd.json") == 0
    screen, terminal = os.openpty()
    line = "export odd.json --dialect duckdb --table t"
    assert process(line, stdout=terminal).returncode == 0
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"\x1b" not in shown and b"x\\x1b[2J" in shown
    assert run(f"{MAHOUT.replace('data', 'odd').replace(' x ', f' {name} ')} odd.bin --rate 1") == 0
    assert "x\\x1b[2J" in capsys.readouterr().out
    assert run(line) == 0
    assert (
        capsys.readouterr().out.strip()
        == lrspark.export(lrspark.load("odd.json"), dialect="duckdb", table="t").strip()
    )


def test_a_survey_of_quotes_reads_the_version_that_was_listed(tmp_path):
    path = tmp_path / "data.tsv"
    content = "x\ty\n" + "plain\t1\n" * 20_000 + '"open\t2\nshut" late\t3\n'
    path.write_text(content)
    (tmp_path / "other.tsv").write_text("x\ty\nplain\t1\n")
    source = open_data(tmp_path, None, {}, ["y"])
    (tmp_path / "newer.tsv").write_text("x\ty\nnew\t9\n")
    assert source.rows(["y"]).fold(lambda rows: rows.table.num_rows) == 20_003

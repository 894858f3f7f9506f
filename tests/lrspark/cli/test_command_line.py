"""The command, as a user runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import lrspark
from example_data import MODELS, customers, example_model
from lrspark.cli.main import main
from support import ROOT

TRAIN = "train logistic rows.csv --target churned --model model.json --features age plan"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line beside rows.csv, and returns its standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    customers().drop_columns(["usage", "clicks"]).to_pandas().to_csv("rows.csv", index=False)

    def run(line, status=0):
        try:
            exited = main(line.split())
        except SystemExit as stop:
            exited = stop.code
        output, messages = capsys.readouterr()
        assert exited == status, messages
        assert "Traceback" not in messages and "--debug for the trace" not in messages
        return output, messages

    return run


@pytest.fixture
def trained(run):
    return json.loads(run(f"{TRAIN} --l2 0.01 --json")[0])


def test_json_is_one_object_with_the_promised_keys(run, trained):
    keys = {"kind", "target", "rows", "intercept", "coefficients"}
    assert keys | {"classes", "positive", "l1", "l2", "converged", "passes", "leaderboard"} <= set(trained)
    assert sum(member["kept"] for member in trained["leaderboard"]) == 1
    assert json.loads(run("show model.json --json")[0]) == trained
    assert {"rows", "log_loss", "accuracy", "auc"} <= set(
        json.loads(run("evaluate model.json rows.csv --json")[0])
    )
    assert json.loads(run("score model.json rows.csv --output out.csv --json")[0])["rows"] == 200
    output, messages = run("train simple rows.csv --target spend --model model.json --json")
    assert keys | {"attribute", "slope", "r2", "ranking", "inference"} <= set(json.loads(output))
    assert "Notice: Left out" in messages


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit", 2, "invalid choice"),
        ("train", 2, "KIND"),
        ("train logistic rows.csv", 2, "needs --target and --model"),
        ("train simple --target spend --model model.json --features age rows.csv", 2, "Put DATA before"),
        ("train simple rows.csv --target spend --model model.json --l2 1", 2, "unrecognized arguments: --l2"),
        (f"{TRAIN} --l2 -1", 2, "--l2 must be 0 or more"),
        (f"{TRAIN} --threshold best", 2, "f1 or youden"),
        (f"{TRAIN} --config absent.toml", 2, "absent.toml"),
        (f"{TRAIN} absent", 1, "no column 'absent'"),
        (f"{TRAIN} --positive maybe", 1, "'maybe' is not a class"),
        (f"{TRAIN} --positive yes maybe", 1, "repeat --positive before each"),
        (f"{TRAIN} --numeric plan", 1, "rows.csv: Column 'plan'"),
        ("train logistic absent.csv --target y --model model.json", 1, "absent.csv"),
        ("train logistic rows.csv --target churn --model model.json", 1, "Did you mean 'churned'"),
        ("train logistic rows.csv --target spend --model model.json", 1, "use `train linear`"),
        ("train linear rows.csv --target churned --model model.json", 1, "use `train logistic`"),
        ("train simple rows.csv --target spend --model rows.csv", 2, "rows.csv"),
        ("score model.json rows.csv", 2, "needs --output"),
        ("score model.json rows.csv --output out.csv", 2, "--overwrite"),
        ("score model.json rows.csv --output model.json --overwrite", 2, "model.json"),
        ("score model.json rows.csv --output out.csv --overwrite --keep absent", 1, "no column 'absent'"),
        ("score model.json rows.csv --output out.csv --overwrite --max-missing 5", 2, "from 0 to 1"),
        ("score model.json rows.csv --output out.csv --overwrite --max-missing 0.05", 1, "--max-missing"),
        ("score rows.csv model.json --output out.csv --overwrite", 1, "rows.csv is not a model file"),
        ("evaluate model.json rows.csv --by absent", 1, "no column 'absent'"),
        ("show absent.json", 1, "absent.json"),
    ],
)
def test_an_error_names_its_cause_and_changes_no_file(run, trained, line, status, message):
    Path("out.csv").write_text("the old output")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    output, messages = run(f"{line} --json", status)
    assert message in messages and not output
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_debug_lets_the_error_through(run):
    with pytest.raises(lrspark.DataError):
        run("show absent.json --debug")


def test_flags_win_over_the_config_file(run):
    Path("job.toml").write_text(
        'data = "rows.csv"\ntarget = "churned"\nmodel = "model.json"\nfeatures = ["age", "plan"]\n'
        "l2 = [1, 2]\nno-polish = true\nepochs = 2\njson = true\n"
    )
    model = json.loads(run("train logistic --config job.toml --l2 0.5 --features age")[0])
    assert model["settings"] == {
        "target": "churned",
        "features": ["age"],
        "l2": [0.5],
        "polish": False,
        "epochs": 2,
    }
    Path("job.toml").write_text('model = "model.json"\ndata = ["rows.csv"]\noutput = "out.csv"\nkeep = []\n')
    run("score --config job.toml")
    assert list(pd.read_csv("out.csv")) == ["prediction", "probability"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epoch = 3", "unknown key, 'epoch'. Did you mean 'epochs'"),
        ("epochs = 1.5", "must be a whole number"),
        ('clip = "yes"', "true or false"),
        ('select = "f1"', "log_loss or auc"),
        ("weight = ['a', 'b']", "one value"),
        ("l2 =", "not valid TOML"),
    ],
)
def test_a_wrong_config_file_is_explained(run, content, message):
    Path("job.toml").write_text(content)
    assert message in run(f"{TRAIN} --config job.toml", 2)[1]


def test_keep_prefix_and_reasons(run, trained):
    run("score model.json rows.csv --output out.csv --keep W age --prefix p_ --reasons 1")
    added = ["prediction", "probability", "reason_baseline", "reason_1", "reason_1_amount"]
    assert list(pd.read_csv("out.csv")) == ["w", "age", *(f"p_{name}" for name in added)]


def test_too_many_unseen_levels_publish_nothing(run, trained):
    Path("new.csv").write_text("plan,age\nplus,30\nnew,40\n")
    assert (
        "'plan' has unseen values in 1 of 2"
        in run("score model.json new.csv --output o.csv --max-unseen 0.4", 1)[1]
    )
    assert not Path("o.csv").exists()
    assert "unseen" in run("score model.json new.csv --output o.csv --max-unseen 0.5")[1]
    assert "Drift since training" in run("evaluate model.json new.csv")[0]


def test_a_check_that_passes_beside_a_major_shift_says_why(run):
    rows = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=100), "y": [0, 1, 3, 2] * 25})
    rows.to_csv("old.csv", index=False)
    rows.assign(day=rows["day"] + pd.Timedelta(days=100)).to_csv("new.csv", index=False)
    run("train linear old.csv --target y --l2 1 --model model.json")
    assert "--max-drift counts only the missing values of 'day'" in run("evaluate model.json new.csv")[0]
    assert "--max-drift" not in run("evaluate model.json old.csv")[0]


def test_a_loss_after_sgd_is_not_ranked_among_polished_ones(run):
    lines = run(f"{TRAIN} --l2 0")[0].partition("Leaderboard")[2].splitlines()
    assert lines[1].split()[-3:] == ["log", "loss", "cost"]
    assert lines[2].split()[-3] != "-" and lines[2].endswith("kept")
    assert lines[3].split()[-2:] == ["-", "-"]


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_and_evaluation_prints(run, name):
    model = example_model(name)
    lrspark.save(model, "model.json")
    customers(seed=1).to_pandas().to_parquet("new.parquet")
    shown = run("show model.json")[0]
    assert shown.startswith(f"{model.kind.capitalize()} regression of {model.target!r} on 200 rows")
    assert ("Leaderboard" in shown, "Groups" in shown) == (bool(model.classes), bool(model.by))
    figure = lrspark.evaluate(model, "new.parquet")["log_loss" if model.classes else "rmse"]
    evaluated = run("evaluate model.json new.parquet --by plan")[0]
    assert f"{figure:.5g}" in evaluated and "(missing)" in evaluated


def test_names_cannot_drive_the_terminal(run):
    Path("rows.csv").write_text("a\x1b[2Jb,y\n1,2\n2,5\n3,6\n")
    output, _ = run("train simple rows.csv --target y --model model.json")
    assert "\x1b" not in output and "a\\x1b[2Jb" in output


def test_an_ascii_terminal_gets_escapes(run):
    Path("rows.csv").write_text("年龄,y\n1,2\n2,5\n3,6\n", encoding="utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    line = "-m lrspark train simple rows.csv --target y --model model.json"
    assert b"\\u5e74" in subprocess.check_output([sys.executable, *line.split()], env=ascii_only)
    assert list(lrspark.load("model.json").coefficients) == ["年龄"]


def test_help_loads_no_heavy_library():
    line = [sys.executable, "-X", "importtime", "-m", "lrspark", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "evaluate" in done.stdout and "lrspark" in loaded
    assert not loaded & {"numpy", "pyarrow", "scipy", "pandas", "pyspark", "matplotlib"}


@pytest.mark.spark
def test_spark_submit_prints_one_json_object(run, trained):
    submit = Path(pytest.importorskip("pyspark").__file__).parent / "bin" / "spark-submit"
    settings = ["spark.ui.enabled=false", "spark.driver.bindAddress=127.0.0.1", "spark.driver.host=127.0.0.1"]
    options = ["--master", "local[2]", *(word for setting in settings for word in ("--conf", setting))]
    done = subprocess.run(
        [submit, *options, ROOT / "jobs" / "train.py", *f"{TRAIN} --l2 0.01 --json".split()[1:]],
        env=os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"},
        capture_output=True, text=True, timeout=300,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["coefficients"] == pytest.approx(trained["coefficients"])
    assert "Data: " in done.stderr


@pytest.mark.parametrize("data", [".", "*.csv"])
def test_a_model_cannot_replace_a_file_within_the_input(run, tmp_path, data):
    before = (tmp_path / "rows.csv").read_bytes()
    assert "one of the files" in run(f"train logistic {data} --target churned --model rows.csv", status=2)[1]
    assert (tmp_path / "rows.csv").read_bytes() == before


def test_a_master_that_spark_would_ignore_is_refused(run, monkeypatch):
    monkeypatch.setenv("SPARK_REMOTE", "sc://127.0.0.1:1")
    assert "SPARK_REMOTE" in run(f"{TRAIN} --master local[1]", status=2)[1]

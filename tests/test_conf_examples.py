"""The example settings in conf/, run on the demo's tables."""

import json
import subprocess
import sys

import pytest
from pyarrow import csv

from lrspark.cli.main import main
from support import ROOT


def test_every_example_runs_and_finds_what_was_planted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    subprocess.run(
        [sys.executable, ROOT / "examples/make_customers.py", "demo", "--rows", "20000"], check=True
    )
    unused = {path.stem for path in (ROOT / "conf").glob("*.toml")}

    def run(*words):
        unused.remove(words[-1])
        assert main([*words, "--config", str(ROOT / f"conf/{words[-1]}.toml"), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert run("train", "simple")["attribute"] == "monthly_charge"
    linear = run("train", "linear")
    assert linear["coefficients"]["monthly_charge"] == pytest.approx(11.5, abs=0.15)
    assert len(linear["groups"]) == 4
    logistic = run("train", "logistic")
    assert logistic["coefficients"]["support_calls"] == pytest.approx(0.3, abs=0.06)
    assert logistic["columns"]["signed_up"] == "datetime"
    assert run("evaluate")["auc"] > 0.75
    assert run("score")["rows"] == 2000
    assert csv.read_csv("demo/scored.csv").column_names[:3] == ["customer_id", "prediction", "probability"]
    assert not unused

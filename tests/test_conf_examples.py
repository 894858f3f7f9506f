"""The example settings in conf/, run on the demo's tables."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from pyarrow import csv

import lrspark
from lrcore.model.effects import effects_of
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
    assert logistic["shape"] == "pairs"
    effects = effects_of(lrspark.load("demo/churn.json"), 20)
    assert effects.pairs[0].name == "monthly_charge by contract"
    by_name = {effect.name: effect for effect in effects.columns}
    age, calls = (
        partial(np.interp, xp=by_name[name].scale.points[:-1], fp=by_name[name].values[:-1])
        for name in ("age", "support_calls")
    )
    assert (calls(3) - calls(0)) / 3 == pytest.approx(0.3, abs=0.06)
    assert age([28, 68]) - age(48) == pytest.approx([0.8, 0.8], abs=0.25)
    assert logistic["columns"]["signed_up"] == "datetime"
    assert run("evaluate")["auc"] > 0.75
    assert run("score")["rows"] == 2000
    assert csv.read_csv("demo/scored.csv").column_names[:3] == ["customer_id", "prediction", "probability"]
    assert not unused

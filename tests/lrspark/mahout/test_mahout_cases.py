"""Both commands and the import, against what Mahout 0.9 itself gave."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import lrspark
from lrcore.errors import DataError
from lrcore.mahout import binary
from lrspark.mahout import actions
from lrspark.mahout.command import main
from support import ROOT, shared

OWN = Path(__file__).parent / "reference"
CASES = {case["name"]: case for case in json.loads((OWN / "cases.json").read_text())}
THIRD_LABEL, SATURATED, SYNTAX = "12-extra-labels", "11-saturated", "13-csv-syntax"


class Case:
    def __init__(self, name, scratch):
        self.root = OWN if (OWN / "cases" / name).exists() else shared("reference/mahout")
        self.folder, self.flags, self.scratch = self.root / "cases" / name, CASES[name], scratch
        self.expected = json.loads(self.text("expected.json"))
        self.ours = scratch / "model.bin"

    def text(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def input(self, command):
        return self.root / self.flags[command][1]

    def train(self, data=None):
        paths = ["--input", str(data or self.input("trainlogistic")), "--output", str(self.ours)]
        assert main(["trainlogistic", *self.flags["trainlogistic"], *paths]) == 0

    def run(self, model, data=None):
        paths = ["--input", str(data or self.input("runlogistic")), "--model", str(model)]
        assert main(["runlogistic", *self.flags["runlogistic"], *paths]) == 0

    def imported(self):
        assert main(["import", str(self.folder / "model.bin"), "--model", str(self.scratch / "m.json")]) == 0
        return self.scratch / "m.json"

    def check_model(self):
        ours, theirs = (
            binary.from_bytes(path.read_bytes(), "") for path in (self.ours, self.folder / "model.bin")
        )
        np.testing.assert_allclose(ours.beta, self.expected["beta"], rtol=0, atol=1e-12)
        assert (ours.recipe, ours.labels, ours.step) == (theirs.recipe, theirs.labels, theirs.step)
        assert ours.counts.tolist() == self.expected["update_counts"]
        assert ours.visited.tolist() == theirs.visited.tolist()


@pytest.mark.parametrize("name", sorted(CASES.keys() - {THIRD_LABEL}))
def test_training_and_scoring_match(name, tmp_path, capsys):
    case = Case(name, tmp_path)
    case.train()
    assert capsys.readouterr().out == case.text("train.txt")
    case.check_model()
    expected = case.text("run.txt")
    if name == SATURATED:  # A score of exactly 1 makes Mahout's entropy NaN.
        expected = expected.replace("[[NaN, NaN], [0.0, 0.0]]", "[[-46.1, -35.9], [0.0, 0.0]]")
    for model in (case.ours, case.folder / "model.bin"):
        case.run(model)
        assert capsys.readouterr().out == expected


@pytest.mark.parametrize("name", CASES)
def test_a_model_file_is_written_back_byte_for_byte(name, tmp_path):
    content = (Case(name, tmp_path).folder / "model.bin").read_bytes()
    assert binary.to_bytes(binary.from_bytes(content, name)) == content


def test_a_large_file_is_read_again_in_each_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(actions, "_KEPT_BYTES", 0)
    case = Case("09-mixed", tmp_path)
    case.train()
    case.check_model()


def test_a_third_label_is_refused_and_relabelling_gives_mahouts_result(tmp_path, capsys):
    case = Case(THIRD_LABEL, tmp_path)
    with pytest.raises(DataError, match=r"three-labels.csv.*'cls' has a third label, 'c'.*train logistic"):
        case.train()
    assert not case.ours.exists()
    with pytest.raises(DataError, match="third label, 'c'"):
        case.run(case.folder / "model.bin")
    data = tmp_path / "relabelled.csv"
    data.write_text(case.input("trainlogistic").read_text().replace(",c\n", ",a\n"))
    case.train(data)
    case.check_model()
    data.write_text(case.input("runlogistic").read_text().replace("\nc,", "\na,").replace("unseen,", "a,"))
    case.run(case.ours, data)
    assert capsys.readouterr().out == case.text("train.txt") + case.text("run.txt")


@pytest.mark.parametrize("name", sorted(CASES.keys() - {SYNTAX}))
def test_an_imported_model_gives_mahouts_scores(name, tmp_path):
    case = Case(name, tmp_path)
    model = lrspark.load(str(case.imported()))
    assert model.class_names == case.expected["target_categories"]
    scored = lrspark.score(model, csv.read_csv(case.input("runlogistic")))
    np.testing.assert_allclose(scored["probability"], case.expected["run"]["scores"], rtol=0, atol=1e-12)


def test_an_imported_model_evaluates_a_file(tmp_path):
    case = Case("09-mixed", tmp_path)
    figures = lrspark.evaluate(lrspark.load(str(case.imported())), str(case.input("runlogistic")))
    assert figures["auc"] == pytest.approx(case.expected["run"]["auc"])
    assert figures["log_loss"] == pytest.approx(-np.mean(case.expected["run"]["log_likelihoods"]))
    assert figures["confusion"] == case.expected["run"]["confusion_actual_by_predicted"]


def test_the_write_ups_example(tmp_path, capsys):
    case = Case("01-post", tmp_path)
    case.train()
    assert "\n-0.149*Intercept Term + -0.701*x + -0.427*y\n" in capsys.readouterr().out
    case.run(case.ours)
    assert capsys.readouterr().out.splitlines()[2] == "0,0.222,-0.251366"
    model = lrspark.load(str(case.imported()))
    margin = model.intercept + model.coefficients["x"] * 0.97073650965467
    margin += model.coefficients["y"] * 0.989339149091393
    assert margin == pytest.approx(-1.25253208955095, abs=1e-14)


@pytest.mark.spark
@pytest.mark.parametrize("name", [pytest.param("01-post", marks=pytest.mark.cluster), "09-mixed"])
def test_an_imported_model_scores_through_spark_submit(name, tmp_path):
    case = Case(name, tmp_path)
    command = [Path(sys.executable).with_name("spark-submit"), "--master", "local[2]"]
    command += ["--conf", "spark.ui.enabled=false", "--conf", "spark.driver.host=127.0.0.1"]
    command += [
        ROOT / "jobs/score.py",
        case.imported(),
        case.input("runlogistic"),
        "--output",
        tmp_path / "out",
    ]
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    scored = pq.read_table(tmp_path / "out")
    np.testing.assert_allclose(scored["probability"], case.expected["run"]["scores"], rtol=0, atol=1e-12)
    if name == "01-post":
        assert float(scored["x"][1].as_py()) == 0.97073650965467
        assert scored["probability"][1].as_py() == pytest.approx(0.222262129784177, abs=1e-15)

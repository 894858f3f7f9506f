"""Whole processes, start-up included, beside scripts that do the same with a peer."""

import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import mllib
import ours
import peers
from judges import training_loss
from measure import Race, ladder, scratch

import lrspark

HERE = Path(__file__).parent
JOBS = Path(__file__).resolve().parents[1] / "jobs"
BIN = Path(sys.executable).parent
LRSPARK = [BIN / "lrspark"]
SUBMIT = [BIN / "spark-submit", *(f"--conf={key}={value}" for key, value in mllib.SETTINGS.items())]
MAHOUT_SECONDS = 3.0  # Mahout 0.9's one pass over the same shape, on two cores


def run(*command):
    environment = os.environ | mllib.ENVIRONMENT | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"Exit status {done.returncode}: {(done.stdout + done.stderr)[-500:]}")
    return done.stdout


def training_flags(data):
    lines = ["--l2", data.l2, *(f"--{name}={value}" for name, value in ours.LINES.items())]
    return ["logistic", data.path, "--target", "y", *lines, "--features", *data.features]


def train(command, data):
    run(*command, *training_flags(data), "--model", scratch("model.json"))
    return ours.fit_of(lrspark.load(scratch("model.json")))


def script(command, data, tol):
    run(*command, data.name, data.scale, tol, scratch("peer.pickle"))
    return pickle.loads(Path(scratch("peer.pickle")).read_bytes())


def trainlogistic(data):
    flags = ["--target", "y", "--categories", 2, "--types", "numeric", "--passes", 1, "--predictors"]
    run(*LRSPARK, "mahout", "trainlogistic", "--input", data.path, "--output", scratch("model.bin"), *flags,
        *data.features)  # fmt: skip


def runlogistic(data):
    run(*LRSPARK, "mahout", "runlogistic", "--input", data.path, "--model", scratch("model.bin"),
        "--auc", "--confusion", "--scores")  # fmt: skip


Cold = partial(Race, warm=False)
command = partial(train, [*LRSPARK, "train"])
submit = partial(train, [*SUBMIT, JOBS / "train.py"])
on_glum, on_sklearn = (
    partial(script, [sys.executable, HERE / "peers.py", name]) for name in ("glum", "sklearn")
)
SCRIPTS = {
    "glum script": ladder(on_glum, "tol", peers.GLUM_TOLERANCES),
    "scikit-learn script": ladder(on_sklearn, "tol", peers.SKLEARN_TOLERANCES),
}
MLLIB = {"MLlib script": ladder(partial(script, [*SUBMIT, HERE / "mllib.py"]), "tol", mllib.TOLERANCES)}

CASES = {
    "process/help": Cold("small_csv", lambda _: run(*LRSPARK, "--help"), most_seconds=0.3),
    "process/1000-row-csv": Cold("small_csv", command, SCRIPTS, training_loss, most_seconds=1.5),
    "process/command-dense": Cold("dense", command, SCRIPTS, training_loss),
    "process/spark-submit-dense": Cold("dense", submit, MLLIB, training_loss),
}
MAHOUT = {
    "mahout/trainlogistic-small": Cold("small_csv", trainlogistic),
    "mahout/runlogistic-small": Cold("small_csv", runlogistic, needs=(trainlogistic,)),
    "mahout/trainlogistic-large": Cold("large_csv", trainlogistic, most_seconds=MAHOUT_SECONDS),
    "mahout/runlogistic-large": Cold(
        "large_csv", runlogistic, most_seconds=MAHOUT_SECONDS, needs=(trainlogistic,)
    ),
}

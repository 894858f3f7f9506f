"""Vowpal Wabbit. It reads only its own text format, which is written outside the timing."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import ours
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
from judges import Fit, fresh_loss
from measure import Race, ladder, scratch
from tables import DATA, read

NEAR = 0.01  # of our test loss, which more passes do not reach
PASSES = (1, 2)
OPTIONS = ["--loss_function", "logistic", "-b", "22", "-l", "0.25"]  # the best of the rates tried


def as_text(data, path):
    table = read(path, [*data.features, "y"])
    text = DATA / f"{data.name}-{'training' if path == data.path else 'test'}-{len(table)}.vw"
    if not text.exists():
        cells = [pc.if_else(pc.equal(table["y"], 1), "1 |", "-1 |")]
        for name in data.features:
            values = table[name].cast(pa.float32()) if name.startswith("x") else table[name]
            mark = ":" if name.startswith("x") else "="
            cells.append(pc.binary_join_element_wise(name, values.cast(pa.string()), mark))
        lines = pa.table({"line": pc.binary_join_element_wise(*cells, " ")})
        csv.write_csv(lines, scratch("lines"), csv.WriteOptions(include_header=False, quoting_style="none"))
        Path(scratch("lines")).rename(text)
    return str(text)


@cache
def training_text(data):
    return as_text(data, data.path)


def run(*arguments):
    from vowpalwabbit import Workspace

    Workspace(arg_list=[*arguments, "--quiet"]).finish()


def predict(data, model, path):
    run("-t", "-i", model, "-d", as_text(data, path), "-p", scratch("margins.txt"))
    return 1 / (1 + np.exp(-np.loadtxt(scratch("margins.txt"))))


def train(data, passes):
    text, model = training_text(data), scratch(f"{passes}.vw")
    again = ["--passes", str(passes), "--holdout_off", "-k", "--cache_file", scratch("cache.vw")]
    run(*OPTIONS, "-d", text, "-f", model, "--predict_only_model", *(again if passes > 1 else ()))
    return Fit(partial(predict, data, model))


def race(table, ratio):
    peer = {"Vowpal Wabbit from prepared text": ladder(train, "passes", PASSES)}
    is_near = partial(fresh_loss, tolerance=NEAR)
    return Race(table, ours.logistic, peer, fresh_loss, ratio, needs=(training_text,), suffices=is_near)

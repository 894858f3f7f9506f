"""Vowpal Wabbit. It reads only its own text format, which is written outside the timing."""

from functools import partial
from pathlib import Path

import numpy as np
import ours
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
from judges import Fit, fresh_loss, loss_of
from measure import Data, Row, scratch
from tables import DATA, read

NEAR = 0.01  # of our test loss
PASSES = (1, 2, 4, 8)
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


def run(*arguments):
    from vowpalwabbit import Workspace

    Workspace(arg_list=[*arguments, "--quiet"]).finish()


def predict(data, model, path):
    run("-t", "-i", model, "-d", as_text(data, path), "-p", scratch("margins.txt"))
    return 1 / (1 + np.exp(-np.loadtxt(scratch("margins.txt"))))


def train(data, text, passes):
    model = scratch(f"{passes}.vw")
    again = ["--passes", str(passes), "--holdout_off", "-k", "--cache_file", scratch("cache.vw")]
    run(*OPTIONS, "-d", text, "-f", model, "--predict_only_model", *(again if passes > 1 else ()))
    return Fit(partial(predict, data, model))


def race(table, ratio, clock):
    """Passes are added until its test loss is near ours, or stops falling."""
    data, mine = Data(table, clock.scale), clock.time(ours.logistic, table)
    text, goal = as_text(data, data.path), loss_of(mine.result, data.test_path) * (1 + NEAR)
    train(data.small(), as_text(data.small(), data.small().path), 1)
    least = np.inf
    for passes in PASSES:
        timed = clock.best(partial(train, data, text, passes))
        loss = loss_of(timed.result, data.test_path)
        if loss >= least:
            break
        least, theirs, name = loss, timed, f"Vowpal Wabbit, passes: {passes}, from prepared text"
        if loss <= goal:
            break
    is_good, figures = fresh_loss(data, mine.result, theirs.result)
    met = is_good and theirs.seconds / mine.seconds >= ratio
    return Row(name, theirs.seconds, mine.seconds, f"{ratio}x", met, mine.result.passes, figures)

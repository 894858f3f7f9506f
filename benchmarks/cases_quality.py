"""Default settings on public data, against tuned scikit-learn's test log loss or, if lower, our best."""

from functools import partial

import numpy as np
import ours
from judges import log_loss
from measure import Row, Runs
from public import SHARED

import lrspark

TOLERANCE = 0.003
ADULT = "age work sampling education years married job relation race sex gain loss hours country income"

# Each gives what to train on, the keywords, what to score, and that one's labels.


def adult(folder):
    from pandas import read_csv

    names = ADULT.split()
    test = read_csv(folder / "adult-test.csv", names=names, skipinitialspace=True)
    labels = test.pop("income").str.rstrip(".")
    return folder / "adult-train.csv", {"target": "income", "names": names}, test, labels


def bank(folder):
    from pandas import read_csv

    frame = read_csv(folder / "bank-additional-full.csv", sep=";").drop(columns="duration")
    is_test = frame.index % 5 == 4
    return frame[~is_test], {"target": "y"}, frame[is_test], frame["y"][is_test]


def a9a(folder):
    labels = [int(line.split()[0]) for line in (folder / "a9a.t").read_text().splitlines()]
    return folder / "a9a", {"target": "label"}, folder / "a9a.t", labels


def clinc150(folder):
    from pandas import read_csv

    frame = read_csv(folder / "clinc150.csv", index_col="split")
    return frame.loc["train"], {"target": "intent"}, frame.loc["test"], frame.loc["test", "intent"]


def quality(load, reference, clock):
    from sklearn.metrics import roc_auc_score

    folder = SHARED / load.__name__
    if not folder.exists():
        return Row(quality=f"skipped: no ../shared/data/{load.__name__}")
    training, keywords, test, labels = load(folder)
    runs = Runs(lambda: lrspark.train_logistic(training, **keywords))
    count, seconds = clock.best(runs)
    described, chances = runs.result.describe(), ours.predictions(runs.result, test)
    classes = np.array([described["classes"].index(label) for label in labels])
    loss = log_loss(chances, classes)
    if chances.ndim == 1:
        ranking = f"AUC {roc_auc_score(classes, chances):.4f}"
    else:
        ranking = f"accuracy {np.mean(chances.argmax(axis=1) == classes):.4f}"
    return Row(
        seconds=seconds,
        runs=count,
        target=f"loss {reference} + {TOLERANCE:.1%}",
        met=loss <= reference * (1 + TOLERANCE),
        passes=described["passes"],
        quality=f"test loss {loss:.4f}, {ranking}",
    )


REFERENCES = {adult: 0.3176, bank: 0.2854, a9a: 0.3238, clinc150: 0.3508}
CASES = {f"quality/{load.__name__}": partial(quality, load, loss) for load, loss in REFERENCES.items()}

"""A model of every kind, family and term, on one table with every kind of column."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

import lrspark
from shaped_data import SHAPED, shaped_model, shaped_rows

PLAIN = ["bend", "slant", "group", "day", "seen", "flag", "answer", "band", "code"]
FORMULA = "slant * group + log(size) + sqrt(size) + I(slant^2) + bend:size + group:answer:size + C(count)"
RECIPES = {
    "default": ("logistic", "two_classes", {"features": PLAIN}),
    "idle": ("logistic", "two_classes", {"features": PLAIN, "l1": 0.03, "threshold": 0.3}),
    "pooled": ("logistic", "three_classes", {"features": PLAIN, "l2": 0.01, "max_levels": 2, "clip": True}),
    "textbook": ("linear", "added", {"features": PLAIN, "l2": 0, "offset": "size"}),
    "simple": ("simple", "added", {"features": ["slant", "size"]}),
    "simple groups": ("simple", "added", {"features": ["bend", "slant"], "by": ["group"]}),
    "groups": ("linear", "added", {"features": ["bend", "size", "band"], "by": ["group", "code"]}),
    "formula": ("linear", "added", {"formula": FORMULA, "l2": 0.001}),
    "formula groups": ("linear", "added", {"formula": FORMULA, "l2": 0.001, "by": ["flag"]}),
    "inner": ("linear", "added", {"formula": "curve(slant) + bend:group + log(size):count"}),
    "weeks": ("linear", "by_week", {"features": ["day", "slant"]}),
    "quarters": ("linear", "by_quarter", {"features": ["day", "band"]}),
    "poisson": ("glm", "count", {"features": PLAIN[:4], "family": "poisson", "exposure": "size"}),
    "gamma": ("glm", "multiplied", {"features": PLAIN[1:3], "family": "gamma", "l2": 0}),
    "tweedie": ("glm", "count", {"features": PLAIN[1:3], "family": "tweedie", "offset": "slant2"}),
}
RAGGED = {
    "ragged": (
        "logistic",
        "two_classes",
        {"features": ["note", "vector", "sparse"], "text": ["note"], "l2": 0.01},
    ),
    "ragged groups": ("linear", "added", {"features": ["note", "vector"], "text": ["note"], "by": ["group"]}),
}
PLAIN_MODELS = (*SHAPED, *RECIPES)


@cache
def varied_rows():
    random, table = np.random.default_rng(1), shaped_rows().slice(1, 1500)
    rows, words = len(table), ["Late", "fee,", "good", "re-sent", "a_b", "unremarkable"]
    minutes = random.integers(0, 90 * 1440, rows).astype("m8[m]")
    sparse = [[int(place)] for place in random.integers(0, 40, rows)]
    added = {
        "seen": pa.array(
            (table["day"].to_numpy() + minutes).astype("M8[us]"), mask=random.random(rows) < 0.1
        ),
        "flag": random.random(rows) < 0.5,
        "answer": pa.array(random.choice(["yes", "no"], rows), mask=random.random(rows) < 0.1),
        "band": random.choice(["(0, 3]", "(3, 9]", "é"], rows),
        "code": random.integers(1, 4, rows),
        "size": random.uniform(0.5, 2, rows),
        "slant2": random.uniform(-1, 1, rows),
        "count": random.poisson(table["multiplied"].to_numpy() / 100).clip(0, 3),
        "note": [" ".join(random.choice(words, 3)) for _ in range(rows)],
        "vector": random.normal(size=(rows, 2)).tolist(),
        "sparse": [{"type": 0, "size": 40, "indices": own, "values": [1.5]} for own in sparse],
    }
    days, bands = table["day"].to_numpy().astype(int), np.unique(added["band"], return_inverse=True)[1]
    luck, noise = random.normal(size=(3000, 3)), random.normal(0, 0.5, rows)
    days -= days.min()
    added |= {"by_week": luck[days // 7, 0] + noise, "by_quarter": luck[days // 91, bands] + noise}
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | added)


@cache
def varied_model(name):
    if name in SHAPED:
        return shaped_model(name)
    kind, target, keywords = (RECIPES | RAGGED)[name]
    return getattr(lrspark, f"train_{kind}")(varied_rows(), target, **keywords)


def mahout_model():
    return lrspark.load(Path(__file__).parent / "lrcore/model/version1/mahout.json")

"""A synthetic table with a planted curve, pair, trend and weekday effect, and default models of it."""

from functools import cache

import numpy as np
import pyarrow as pa

import lrspark

SHAPED = ("added", "multiplied", "two_classes", "three_classes")
FEATURES = ["bend", "slant", "group", "day"]


@cache
def shaped_rows(rows=4000):
    random = np.random.default_rng(0)
    bend, slant = random.uniform(-2, 2, (2, rows)).round(2)
    group, days = random.choice(["a", "b", "c"], rows, p=[0.5, 0.3, 0.2]), random.integers(0, 1461, rows)
    is_missing = random.random(rows) < 0.1
    margin = np.where(is_missing, 3, bend**2) + 1.5 * slant * (group == "a") + 0.5 * days / 365.2425 - 2.5
    margin += days % 7 == 5  # Saturdays
    bend[0], is_missing[0] = 9_999_999, False
    noisy = margin + random.logistic(size=rows)
    return pa.table(
        {
            "bend": pa.array(bend, mask=is_missing),
            "slant": slant,
            "group": group,
            "day": np.datetime64("2018-01-01") + days,
            "added": margin + random.normal(0, 0.2, rows),
            "multiplied": 100 * np.exp(margin / 3 + random.normal(0, 0.03, rows)),
            "two_classes": noisy > 0,
            "three_classes": np.digitize(noisy, [-1, 1]),
        }
    )


@cache
def shaped_model(name):
    train = lrspark.train_logistic if name.endswith("classes") else lrspark.train_linear
    return train(shaped_rows(), name, features=FEATURES)

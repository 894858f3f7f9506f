"""A small synthetic table with a column of every kind, and the settings of every kind of model of it."""

import datetime

import numpy as np
import pyarrow as pa

import lrspark

_INPUTS = ["age", "active", "joined", "plan", "note", "usage"]
MODELS = {
    "simple": ("simple", "spend", {"features": ["age", "active", "joined"], "offset": "base"}),
    "simple_by_group": ("simple", "spend", {"features": ["age", "usage"], "by": "plan"}),
    "linear": (
        "linear",
        "spend",
        {"features": ["age", "plan", "clicks"], "weight": "w", "clip": True, "l2": 0},
    ),
    "linear_by_group": ("linear", "spend", {"features": ["age", "plan"], "by": "active"}),
    "logistic": ("logistic", "churned", {"features": _INPUTS, "text": "note", "l2": 0.01, "threshold": 0.4}),
    "multiclass": ("logistic", "tier", {"features": ["age", "plan"], "l2": 0.01, "max_levels": 2}),
}


def customers(rows=200, seed=0):
    random = np.random.default_rng(seed)
    age, plan = random.integers(18, 80, rows), random.choice(["basic", "plus", "gold", None], rows)
    usage, noise = random.normal(size=(rows, 2)).round(2), random.normal(size=rows)
    start = datetime.date(2024, 1, 1)
    clicks = [
        {"type": 0, "size": 5, "indices": [int(place)], "values": [1.0 + place]}
        for place in random.integers(0, 5, rows)
    ]
    return pa.table(
        {
            "age": pa.array(age, mask=np.arange(rows) % 10 == 1),
            "active": random.random(rows) < 0.5,
            "joined": [
                f"{start + datetime.timedelta(int(day)):%Y/%m/%d}" for day in random.integers(0, 99, rows)
            ],
            "plan": pa.array(plan, pa.string()),
            "note": [" ".join(random.choice(["late", "happy", "bill", "慢"], 2)) for _ in range(rows)],
            "usage": usage.tolist(),
            "clicks": clicks,
            "base": random.normal(size=rows).round(2),
            "w": random.integers(1, 4, rows),
            "spend": (age / 10 + 4 * usage[:, 0] * (plan == "plus") + noise).round(2),
            "churned": np.where(
                age / 20 - 2.5 + (plan == "basic") + random.logistic(size=rows) > 0, "yes", "no"
            ),
            "tier": np.digitize(age + 15 * noise, [40, 60]),
        }
    )


def example_model(name):
    kind, target, settings = MODELS[name]
    return getattr(lrspark, f"train_{kind}")(customers(), target, **settings)

"""Groups lean on each other, so that `--by` is never the worse choice. Judged on unseen rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import lrspark


def stores(count=300, rows=20, terms=15, level=0.0, slope=0.0, uneven=0.0, brands=0, blank=0.0):
    """Training rows and new ones. `level`, `slope` and `uneven` (noise) say how far the stores differ."""
    random = np.random.default_rng(0)
    slopes = random.normal(0, 2 / np.sqrt(terms), terms) + slope * random.normal(size=(count, terms))
    levels, noises = level * random.normal(size=count), np.exp(uneven * random.normal(size=count))
    effects = random.normal(0, 0.5, brands + 1)

    def table(store):
        x, noise = random.normal(size=(len(store), terms)), noises[store] * random.normal(size=len(store))
        brand = np.minimum(random.zipf(1.3, len(store)) - 1, brands)
        y = 50 + levels[store] + (x * slopes[store]).sum(axis=1) + effects[brand] + noise
        x[random.random(x.shape) < blank] = np.nan
        frame = pd.DataFrame(100 + 10 * x).add_prefix("x").assign(store=store, y=y)
        return frame.assign(brand=[f"b{each}" for each in brand]) if brands else frame

    sizes = np.maximum(random.poisson(rows, count), 1) if rows > 1 else 1
    return table(np.arange(count).repeat(sizes)), table(random.integers(0, count, 10_000))


def rmse(model, frame):
    return np.sqrt(np.mean((lrspark.score(model, frame).prediction - frame.y) ** 2))


@pytest.mark.parametrize(
    ("shape", "share"),
    [
        ({}, 1.005),
        ({"level": 1, "slope": 0.2}, 0.8),
        ({"rows": 5, "terms": 5, "blank": 0.2}, 1.005),
        ({"count": 100, "rows": 10, "terms": 3, "brands": 200}, 1.005),
        ({"terms": 8, "uneven": 1}, 1.005),
        ({"rows": 1, "terms": 3}, 1.005),
        ({"count": 10, "rows": 8, "terms": 150}, 1.03),
        ({"count": 10, "rows": 8, "terms": 150, "level": 3}, 0.8),
        ({"count": 5000, "rows": 4, "terms": 3, "level": 1}, 0.85),
    ],
    ids=str,
)
def test_small_groups_are_no_worse_than_one_model(shape, share):
    known, new = stores(**shape)
    one = lrspark.train_linear(known, "y", exclude="store")
    assert rmse(lrspark.train_linear(known, "y", by="store"), new) < share * rmse(one, new)


@pytest.mark.parametrize("settings", [{}, {"intercept": False}, {"weight": "w"}], ids=str)
@pytest.mark.parametrize(
    "shape", [{"level": 5, "slope": 2}, {"level": 1e5}, {"slope": 1, "uneven": 4}], ids=str
)
def test_each_large_group_is_as_good_as_its_separate_fit(shape, settings):
    known, new = stores(count=6, rows=1000, terms=4, **shape)
    known = known.assign(w=np.linspace(100, 300, len(known))) if "weight" in settings else known
    leaning = lrspark.train_linear(known, "y", by="store", **settings)
    separate = lrspark.train_linear(known, "y", by="store", l2=0, **settings)
    for _, own in new.groupby("store"):
        assert rmse(leaning, own) < 1.01 * rmse(separate, own)


def test_stores_that_sell_nothing_do_not_drag_the_others_down():
    known, new = (frame.assign(y=frame.y * (frame.store % 2)) for frame in stores(rows=15, terms=2))
    leaning, separate = (lrspark.train_linear(known, "y", by="store", l2=l2) for l2 in (None, 0))
    assert rmse(leaning, new) < rmse(separate, new)


def test_groups_get_the_predictions_of_a_mixed_model():
    known, new = stores(count=200, rows=6, terms=2, level=1)
    peer = sm.MixedLM(known.y, sm.add_constant(known[["x0", "x1"]]), known.store).fit()
    levels = new.store.map({store: effect.iloc[0] for store, effect in peer.random_effects.items()})
    expected = new.assign(y=peer.predict(sm.add_constant(new[["x0", "x1"]])) + levels)
    assert rmse(lrspark.train_linear(known, "y", by="store"), expected) < 0.05


def test_the_overall_model_is_the_ridge_that_it_names():
    known, new = stores(count=10, rows=8, terms=40)
    model = lrspark.train_linear(known, "y", by="store")
    ridge = lrspark.train_linear(known, "y", exclude="store", l2=model.details["l2"])
    assert rmse(model, new.assign(store=-1, y=lrspark.score(ridge, new).prediction)) < 1e-9


def test_the_split_of_the_rows_and_the_engine_change_nothing(engine):
    known, new = stores(count=2500, rows=3, terms=2, level=1, slope=0.3)
    shuffled = known.sample(frac=1, random_state=0)
    model = engine.linear(engine.files(shuffled, cuts=[1, 3000]), by="store")
    expected = lrspark.score(lrspark.train_linear(known, "y", by="store"), new).prediction
    assert np.array(engine.score(model, engine.files(new))["prediction"]) == approx(expected, rel=1e-8)

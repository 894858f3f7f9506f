"""One model for each group equals a separate model of each group, on both engines."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import lrspark

BY = ["region", "year"]


def sales():
    """Groups on very different scales, and some that are tiny or constant."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"region": random.choice(["north", "south", "a, b"], 400)})
    frame["year"], frame["w"] = random.choice([2023, 2024], 400), random.uniform(0.5, 2, 400)
    frame["a"], frame["b"], noise = random.normal(size=(3, 400))
    frame["y"] = np.where(frame.year == 2023, 3 * frame.a, -2 * frame.b) + noise
    frame.loc[frame.region == "north", ["a", "y"]] *= 1e9
    frame.loc[:0, "region"] = "one row"
    frame.loc[1:2, BY] = "two rows", 2023
    frame.loc[10::40, [*BY, "a"]] = "constant a", 2023, 0.1
    frame.loc[11::40, [*BY, "y"]] = "constant y", 2023, 0.3
    frame.loc[12::40, BY] = None, 2024
    return frame


def columns_of(frame):
    regions = [None if pd.isna(region) else region for region in frame.region]
    return {name: frame[name].tolist() for name in frame} | {"region": regions}


@pytest.mark.parametrize(
    ("kind", "settings"), [("simple", {}), ("linear", {"l2": 0, "missing": "mean"}), ("linear", {"l2": 0.3})]
)
def test_grouped_fits_equal_separate_fits(engine, kind, settings):
    frame, train = sales(), getattr(lrspark, f"train_{kind}")
    frame.loc[20::9, "b"] = np.nan
    data = engine.frame(columns_of(frame), cuts=[1, 150])
    model = getattr(engine, kind)(data, by=BY, weight="w", **settings)
    groups = {tuple(group["key"]): group for group in model.groups}
    scored = np.array(engine.score(model, columns_of(frame))["prediction"])
    parts = frame.fillna({"region": ""}).groupby(BY)
    assert len(groups) == len(parts)
    for (region, year), part in parts:
        group, alone = groups[region, str(year)], train(part.drop(columns=BY), "y", weight="w", **settings)
        if settings.get("l2") == 0 and group["status"] == "too few rows":
            assert len(part) <= 3 and not group["inference"]
            continue
        slopes = {term: slope for term, slope in group["coefficients"].items() if slope}
        assert slopes == approx({term: slope for term, slope in alone.coefficients.items() if slope}, 1e-9)
        assert (group["rows"], group["r2"]) == approx((len(part), alone.details["r2"]))
        assert scored[part.index] == approx(lrspark.score(alone, part)["prediction"].to_numpy(), 1e-9)
        for term, row in alone.details.get("inference", {}).items():
            assert group["inference"][term]["se"] == approx(row["se"], 1e-7)
    assert groups["one row", str(frame.year[0])]["status"] == "too few rows"
    assert groups["south", "2023"]["status"] == "ok"


@pytest.mark.parametrize("kind", ["simple", "linear"])
def test_an_unseen_group_gets_the_model_of_all_rows(engine, kind):
    frame, train = sales(), getattr(lrspark, f"train_{kind}")
    exact = {"l2": 0} if kind == "linear" else {}
    grouped, overall = train(frame, "y", by=BY, **exact), train(frame.drop(columns=BY), "y", **exact)
    new = {"region": ["south"], "year": [2030], "a": [1.0], "b": [2.0], "w": [1.0]}
    expected = lrspark.score(overall, pd.DataFrame(new))["prediction"].tolist()
    assert engine.score(grouped, engine.frame(new))["prediction"].to_pylist() == approx(expected)
    assert engine.write(grouped, new, engine.path(".csv"))["unseen"] == {"region, year": 1}


def test_a_hundred_thousand_groups(engine):
    random = np.random.default_rng(0)
    shop, x = random.permutation(np.arange(400_000) % 100_000), random.normal(size=400_000)
    data = engine.files({"shop": shop, "x": x, "y": (shop + 1) * x + 5}, cuts=[150_000])
    model = engine.simple(data, by="shop")
    slopes = np.array([(int(group["key"][0]) + 1, group["slope"]) for group in model.groups])
    assert len(slopes) == 100_000
    np.testing.assert_allclose(slopes[:, 1], slopes[:, 0], rtol=1e-9)

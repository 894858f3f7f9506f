"""Default settings give a good model, judged on unseen rows, on both engines."""

from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, r2_score

import lrspark
from tests.cases.test_cases_leaning import stores

START = pd.Timestamp("2026-01-01")


def labels(random, margins):
    return (random.random(len(margins)) < 1 / (1 + np.exp(-margins))).astype(int)


def days(numbers):
    return START + pd.to_timedelta(np.round(numbers * 86_400), "s")


def loss(model, frame):
    scored = lrspark.score(model, frame)
    if model.kind == "logistic":
        return log_loss(frame.y, scored.probability)
    return np.sqrt(np.mean((scored.prediction - frame.y) ** 2))


def r2(model, frame):
    return r2_score(frame.y, lrspark.score(model, frame).prediction)


def test_that_a_number_is_missing_helps_to_predict(engine):
    random = np.random.default_rng(0)
    y = (random.random(12_000) < 0.3).astype(int)
    x = np.where(random.random(len(y)) < np.where(y, 0.5, 0.05), np.nan, random.normal(y * 0.8))
    frame = pd.DataFrame({"x": x, "y": y})
    by_hand = sm.add_constant(np.column_stack([np.nan_to_num(x), np.isnan(x)]))
    peer = sm.Logit(y[:4000], by_hand[:4000]).fit(disp=False)
    model = engine.logistic(engine.files(frame[:4000]))
    assert loss(model, frame[4000:]) < 1.005 * log_loss(y[4000:], peer.predict(by_hand[4000:]))
    assert any("Filled the missing values of 'x'" in notice for notice in model.details["notices"])


def test_blank_rows_leave_the_slope_of_the_complete_ones(engine):
    data = engine.text("x,y\n1,1.1\n2,1.9\n3,3.2\n4,3.9\n5,5.1\n6,6\n,20\n,21\n")
    model = engine.linear(data, l2=0)
    assert model.coefficients["x"] == approx(np.polyfit(range(1, 7), [1.1, 1.9, 3.2, 3.9, 5.1, 6], 1)[0])
    assert model.test_of("x")["p"] < 0.001


@pytest.mark.parametrize("kind", ["linear", "logistic"])
@pytest.mark.parametrize("missing", ["indicator", "mean", "drop"])
def test_each_rule_for_missing_numbers_matches_statsmodels(engine, noisy, kind, missing):
    frame = pd.DataFrame(noisy())
    frame.loc[::5, "a"] = np.nan
    model = getattr(engine, kind)(engine.files(frame, cuts=[100]), l2=0, missing=missing)
    kept = frame.dropna() if missing == "drop" else frame
    inputs = kept[["a", "b"]].fillna(frame.a.mean()).assign(**{"(intercept)": 1.0})
    if missing == "indicator":
        inputs["a=(missing)"] = kept.a.isna() * 1.0
    peer = sm.OLS(kept.y, inputs).fit() if kind == "linear" else sm.Logit(kept.y, inputs).fit(disp=False)
    assert {"(intercept)": model.intercept} | model.coefficients == approx(dict(peer.params), rel=1e-5)
    assert {term: model.test_of(term)["se"] for term in inputs} == approx(dict(peer.bse), rel=1e-5)
    assert (model.details["rows"], len(lrspark.score(model, frame))) == (len(kept), len(frame))


def people(rows, kind, seed):
    random = np.random.default_rng(seed)
    income, age, joined = random.normal(size=(3, rows))
    margins = income + 0.8 * age - 0.7 * joined
    y = labels(random, margins) if kind == "logistic" else margins + random.normal(size=rows)
    columns = {"income": 50_000 + 12_000 * income, "age": 45 + 10 * age, "joined": days(300 * joined)}
    return pd.DataFrame(columns | {"y": y})


def spoilt(frame, column, value, share):
    cells = np.random.default_rng(len(frame)).permutation(len(frame)) < share * len(frame)
    return frame.assign(**{column: frame[column].mask(cells, value)})


@pytest.mark.parametrize(
    ("kind", "column", "value", "share"),
    [
        ("logistic", "income", 999_999_999, 1 / 20_000),
        ("linear", "income", 999_999_999, 1 / 20_000),
        ("logistic", "age", -999, 0.03),
        ("linear", "age", 9_999_999, 0.03),
        ("logistic", "joined", pd.Timestamp("1900-01-01"), 0.05),
    ],
)
def test_wild_values_cost_no_more_than_blanks(engine, kind, column, value, share):
    known, new = people(20_000, kind, 0), people(10_000, kind, 1)
    model = getattr(engine, kind)(engine.files(spoilt(known, column, value, share)))
    blank = getattr(lrspark, f"train_{kind}")(spoilt(known, column, None, share), "y")
    assert loss(model, spoilt(new, column, value, share)) < 1.01 * loss(
        blank, spoilt(new, column, None, share)
    )


def events(first_day, length, seed, rows=4000):
    """The rate creeps up within any period, but is the same from one period to the next."""
    random = np.random.default_rng(seed)
    x, when = random.normal(size=rows), random.random(rows)
    y = labels(random, x - 2 + 0.4 * when)
    return pd.DataFrame({"x": x, "at": days(first_day + length * when), "y": y})


@pytest.mark.parametrize("length", [7, 30])
def test_a_timestamp_does_no_harm_months_later(engine, length):
    known, later = events(0, length, 0), events(200, length, 1)
    without = lrspark.train_logistic(known, "y", exclude="at")
    assert loss(engine.logistic(engine.files(known)), later) < 1.01 * loss(without, later)


def orders(first_day, length, usual_wait, seed, rows=4000):
    random = np.random.default_rng(seed)
    placed, wait = first_day + length * random.random(rows), random.uniform(0, 2, rows)
    columns = {"placed": days(placed), "shipped": days(placed + usual_wait * wait)}
    return pd.DataFrame(columns | {"y": labels(random, 3 * (wait - 1))}), 1 / (1 + np.exp(3 * (1 - wait)))


@pytest.mark.parametrize(("length", "usual_wait"), [(30, 5), (700, 0.05), (7, 200)])
def test_the_gap_between_two_times_still_predicts_on_later_rows(engine, length, usual_wait):
    (known, _), (later, truth) = orders(0, length, usual_wait, 0), orders(1500, length, usual_wait, 1)
    assert loss(engine.logistic(engine.files(known)), later) < 1.02 * log_loss(later.y, truth)


@pytest.mark.parametrize(
    ("kind", "settings", "last"),
    [("linear", {}, 99), ("linear", {"l2": 1e-9}, 99), ("linear", {"l2": 0}, 500), ("simple", {}, 500)],
)
def test_a_trend_is_flat_beyond_its_dates_except_in_textbook_fits(engine, kind, settings, last):
    day = np.arange(100.0)
    known = {"at": days(day), "y": day + np.random.default_rng(0).normal(0, 0.1, 100)}
    model = getattr(engine, kind)(known, **settings)
    scored = engine.score(model, {"at": days(np.array([50.0, 500]))})
    assert scored["prediction"].to_pylist() == approx([50, last], abs=0.5)


def test_values_outside_the_training_range_are_counted(engine):
    x = np.arange(100.0)
    model = engine.linear({"x": x, "at": days(x * 37 % 100), "y": x + x * 37 % 100})
    new = {"x": [-1, 0, 99, 100, None], "at": days(np.array([0.0, 99, 50, 50, 400]))}
    assert engine.write(model, new, engine.path(".csv"))["outside"] == {"x": 2, "at": 1}


def cars(random, rows):
    words = np.array([f"w{number}" for number in range(400)])
    makes, x = random.integers(0, 30, rows), random.normal(size=(rows, 4))
    names = [f"make{make} {' '.join(random.choice(words, 2))}" for make in makes]
    y = x @ [2, 1, -1, 0.5] + 0.5 * np.sin(makes) + random.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(name=names, y=y), 320


def houses(random, rows):
    x, words = random.normal(size=(rows, 4)), random.integers(0, 2700, (rows, 12))
    texts = [" ".join(f"w{word}" for word in own) for own in words]
    y = x @ [2, 1, -1, 0.5] + (words < 30).sum(axis=1) + random.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(description=texts, y=y), 2800


def rare_levels(random, rows):
    """In training, `pool` varies in only three rows, which also hold two rare levels."""
    x = random.normal(size=(rows, 4))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x @ [2, 1, -1, 0.5] + random.normal(size=rows))
    frame["pool"], frame["grade"] = 0.0, "none"
    frame.loc[:2, ["pool", "grade"]] = [[500, "good"], [501, "good"], [480, "fair"]]
    frame.loc[1000::100, ["pool", "grade"]] = 200, "good"
    return frame, 1000


@pytest.mark.parametrize("make", [cars, houses, rare_levels])
def test_linear_regression_is_as_good_as_a_tuned_ridge(engine, make):
    frame, rows = make(np.random.default_rng(0), 5000)
    numbers, [words] = frame.drop(columns="y").select_dtypes("number"), frame.select_dtypes(exclude="number")
    counts = CountVectorizer(binary=True).fit_transform(frame[words])
    inputs = sparse.hstack([(numbers / numbers[:rows].std()).to_numpy(), counts], "csr")
    peers = (Ridge(alpha).fit(inputs[:rows], frame.y[:rows]) for alpha in np.geomspace(0.1, 100, 7))
    best = max(peer.score(inputs[rows:], frame.y[rows:]) for peer in peers)
    model = engine.linear(engine.files(frame[:rows]))
    assert r2(model, frame[rows:]) > best - 0.01
    assert model.details["held_out"]["r2"] == approx(r2(model, frame[rows:]), abs=0.06)


def test_small_stores_are_no_worse_than_one_model(engine):
    known, new = stores()
    model = engine.linear(engine.files(known, cuts=[3000]), by="store")
    assert r2(model, new) > r2(lrspark.train_linear(known, "y", exclude="store"), new) - 0.002
    assert any("leans" in notice for notice in model.details["notices"])


def test_with_no_penalty_only_stores_with_too_few_rows_lean(engine):
    known, new = stores()
    model = engine.linear(engine.files(known, cuts=[3000]), by="store", l2=0)
    sizes = known.store.value_counts()
    for group in model.groups[:40]:
        own = known[known.store == int(group["key"][0])]
        assert (group["status"] == "ok") == (len(own) > 16) == bool(group["inference"])
        if len(own) > 16:
            peer = sm.OLS(own.y, sm.add_constant(own.filter(like="x"))).fit()
            assert group["coefficients"] == approx(dict(peer.params[1:]), rel=1e-6)
            assert group["inference"]["x0"]["se"] == approx(peer.bse["x0"])
    small = new[new.store.map(sizes) <= 16]
    assert r2(model, small) > r2(lrspark.train_linear(known, "y", exclude="store"), small) - 0.002


@pytest.fixture(params=["arrow", "spark"])
def reader(request, engine):
    if request.param == "spark" and engine.spark is None:
        pytest.skip("only Spark has a second reader")
    return {"reader": request.param} if engine.spark else {}


def partitioned(folder, key, levels, suffix):
    """Each partition adds 10 to y."""
    x = np.arange(20.0)
    for number, level in enumerate(levels):
        path = folder / f"{key}={quote(level, safe=' +')}" / f"part.{suffix}"
        path.parent.mkdir(parents=True)
        getattr(pd.DataFrame({"x": x, "y": x + 10 * number}), f"to_{suffix}")(path, index=False)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_one_partition_takes_a_needed_column_from_its_path(engine, reader, suffix):
    # The files' own x must win over the folder above them.
    folder = engine.path() / "x=7" / "run=3" / "events"
    *_, last = partitioned(folder, "dt", ["2026-03-29", "2026-03-30", "2026-03-31"], suffix)
    model = lrspark.train_linear(folder, "y", l2=0)
    assert list(model.coefficients) == ["x", "dt"]
    scored = engine.score(model, last, **reader)
    assert scored["prediction"].to_pylist() == approx(np.arange(20.0) + 20)
    assert "run" not in scored.column_names
    assert engine.evaluate(model, last / f"part.{suffix}", **reader)["rmse"] < 1e-6


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_several_named_partitions_keep_their_own_values(engine, reader, suffix):
    levels, folder = ["a b+c", "b/50%", "c: é"], engine.path()
    paths = partitioned(folder, "shop", levels, suffix)
    model = engine.linear(paths, by="shop", l2=0, **reader)
    assert {group["key"][0]: group["intercept"] for group in model.groups} == approx(
        dict(zip(levels, [0, 10, 20], strict=True)), abs=1e-9
    )
    assert engine.evaluate(model, folder / "shop=*", **reader)["rmse"] < 1e-6


def test_a_partition_can_be_the_validation_set(engine):
    folder = engine.path()
    *_, last = partitioned(folder, "dt", ["2026-03-29", "2026-03-30", "2026-03-31"], "parquet")
    assert engine.linear(folder, validation=last).details["held_out"]["rmse"] < 0.1

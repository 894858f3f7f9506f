"""Results that must not depend on the order of the rows, their number, their format or the engine."""

import numpy as np
import pandas as pd
import pytest

import lrspark
from lrcore import dataset
from lrcore.dataset import HEAD_ROWS
from lrcore.errors import DataError

ROWS = HEAD_ROWS + 5000


def kinds(model):
    return model.describe()["columns"]


def notices_of(model, name):
    return [notice for notice in model.details["notices"] if repr(name) in notice]


def csv(engine, table):
    return engine.text(pd.DataFrame(table).to_csv(index=False))


def test_postcodes_are_categories_though_leading_zeros_come_late(engine):
    random = np.random.default_rng(0)
    places = np.sort(random.integers(100, size=ROWS))[::-1]
    effects = random.normal(0, 1.5, 100)[places]
    table = {"area": [f"{place * 997:05}" for place in places], "y": effects > random.logistic(size=ROWS)}
    model = engine.logistic(csv(engine, table), l2=1e-4)
    assert kinds(model) == {"area": "categorical"}
    assert model.details["held_out"]["auc"] > 0.75
    assert kinds(engine.linear(csv(engine, table | {"y": effects}), l2=0)) == {"area": "categorical"}


def test_sorted_dates_are_read_as_all_rows_show(engine):
    months = np.arange(1, 13).repeat(HEAD_ROWS)
    table = {"day": [f"{month:02}/01/2024" for month in months], "y": months * 1.0}
    with pytest.raises(DataError, match="day first or month first"):
        engine.linear(csv(engine, table), l2=0)
    table["day"][-1] = "12/31/2024"
    model = engine.linear(csv(engine, table), l2=0)
    assert model.encoding.columns["day"].date_format == "%m/%d/%Y"


def test_the_century_is_that_of_all_rows(engine):
    years = np.r_[np.full(HEAD_ROWS, 2005), np.arange(1940, 2005).repeat(20)]
    table = {"born": [f"15-Jan-{year % 100:02}" for year in years], "y": years * 1.0}
    assert engine.simple(csv(engine, table)).details["r2"] > 0.9999


def incomes(rows=ROWS):
    random = np.random.default_rng(0)
    income = random.integers(20_000, 150_000, rows)
    y = (income - 85_000) / 20_000 > random.logistic(size=rows)
    return {"income": [str(value) for value in income], "y": y}


@pytest.mark.parametrize("place", [slice(None, None, 33), slice(-450, None)], ids=["spread", "late"])
def test_a_word_among_incomes_is_named(engine, place):
    table = incomes()
    table["income"][place] = ["millions"] * len(table["income"][place])
    with pytest.raises(DataError, match="'income' holds 'millions'"):
        engine.logistic(csv(engine, table), l2=1e-4)


@pytest.mark.parametrize("start", [["050"], ["NA"] * 15_000], ids=["a leading zero", "missing at first"])
def test_incomes_are_numbers_however_they_start(engine, start):
    table = incomes(20_000)
    table["income"][: len(start)] = start
    assert kinds(engine.logistic(table, l2=1e-4)) == {"income": "numeric"}
    assert kinds(engine.simple(table)) == {"income": "numeric"}


def test_a_late_word_that_makes_categories_is_no_error(engine):
    rooms = [*["1", "2", "3"] * 4000, *["4+"] * 3000]
    table = {"rooms": rooms, "x": np.arange(ROWS) % 7, "y": [int(room[0]) for room in rooms]}
    for model in engine.linear(table, l2=0, clip=True), engine.logistic(table, l2=0.01, clip=True):
        assert kinds(model) == {"x": "numeric", "rooms": "categorical"}


def numbered(rows=600):
    random = np.random.default_rng(0)
    x, serial = random.normal(size=rows), np.arange(rows)
    table = dict.fromkeys(["id", "event_id", "PassengerId"], serial) | {"week": serial + 1, "x": x}
    table |= {name: random.integers(10_000, 10_012, rows) for name in ("store_id", "zip", "paid", "humid")}
    return table | {"y": np.sort(random.integers(2, size=rows))}


@pytest.mark.parametrize("form", ["typed", "doubles", "text"])
def test_whole_numbers_named_as_ids_are_no_quantities(engine, form):
    table = {name: values * 1.0 if form == "doubles" else values for name, values in numbered().items()}
    data = csv(engine, table) if form == "text" else table
    expected = dict.fromkeys(["week", "x", "paid", "humid"], "numeric")
    for model in engine.logistic(data, l2=0.1), engine.linear(data, l2=0):
        assert kinds(model) == expected | {"store_id": "categorical", "zip": "categorical"}
        for name in ("id", "event_id", "PassengerId", "store_id", "zip"):
            assert len(notices_of(model, name)) == 1


def test_the_user_overrules_a_name_and_simple_regression_only_says_so(engine):
    table = numbered()
    model = engine.logistic(table, l2=0.1, numeric=["id", "zip"], categorical="event_id")
    assert [kinds(model)[name] for name in ("id", "zip", "event_id")] == ["numeric", "numeric", "categorical"]
    assert kinds(engine.linear(table, l2=0, features=["id", "x"])) == {"id": "numeric", "x": "numeric"}
    simple = engine.simple({name: table[name] for name in ("id", "x", "y")})
    assert kinds(simple) == {"id": "numeric"} and len(notices_of(simple, "id")) == 1


@pytest.mark.parametrize("sample_rows", [500, 50_000])
def test_copies_stay_on_one_side_at_every_size(engine, sample_rows):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(300, 100))).add_prefix("x").assign(y=[0, 1] * 150)
    thrice = pd.concat([noise] * 3).sample(frac=1, random_state=0)
    model = engine.logistic(engine.files(thrice.to_dict("list"), [200, 550]), sample_rows=sample_rows)
    assert model.details["held_out"]["auc"] < 0.62


def test_a_level_spelt_missing_is_not_the_missing_level(engine):
    table = {"c": ["(missing)", None, "a"] * 20, "x": np.arange(60.0), "y": [1.0, 5.0, 0.0] * 20}
    by_level = engine.linear(table, l2=1e-9, features="c")
    assert len(by_level.coefficients) == 3
    for model in (by_level, engine.linear(table, l2=0, features="x", by="c")):
        lrspark.save(model, path := engine.path(".json"))
        scores = engine.score(lrspark.load(path), table)["prediction"]
        np.testing.assert_allclose(scores, table["y"], atol=1e-6)


def test_the_chosen_ridge_gives_the_same_model_when_it_is_given(engine):
    random = np.random.default_rng(0)
    levels, x = random.integers(60, size=90), random.normal(size=90)
    y = x + random.normal(size=60)[levels] + random.normal(size=90)
    table = {"c": [f"c{level}" for level in levels], "x": x} | {"y": y}
    table |= {f"noise{number}": random.normal(size=90) for number in range(50)}
    chosen = engine.linear(table)
    assert chosen.details["l2"] > 0
    given = engine.linear(table, l2=chosen.details["l2"])
    np.testing.assert_allclose(
        *(engine.score(own, table)["prediction"] for own in (chosen, given)), atol=2e-3
    )


KINDS = {
    "x": "numeric", "count": "numeric", "late": "numeric", "flag": "boolean", "day": "datetime",
    "area": "categorical", "rooms": "categorical", "store_id": "categorical", "note": "text",
}  # fmt: skip


def every_kind(random, rows=600):
    """As sorted by `x`, in which order the first rows mislead about nearly every column."""
    x, is_late = np.sort(random.normal(size=rows)), np.arange(rows) >= rows // 2

    def draw(early, late):
        return np.where(is_late, random.choice(late, rows), random.choice(early, rows))

    table = {
        "x": x,
        "count": random.poisson(3, rows),
        "late": draw(["NA"], ["1.5", "2", "$7.25"]),
        "flag": draw(["0", "1"], ["true", "false"]),
        "day": draw(["01/02/24", "03/02/24"], ["25/02/24", "14/03/24"]),
        "area": draw(["10001", "94110"], ["02134", "00501"]),
        "rooms": draw(["1", "2"], ["3", "4+"]),
        "store_id": np.arange(rows) % 40,
        "note": draw(["fine"], [" ".join(random.choice(list("abcdefghijkl"), 4)) for _ in range(5000)]),
        "id": np.arange(rows),
        "receipt": [f"r{row}" for row in range(rows)],
        "blank": [None] * rows,
    }
    margin = x + (table["area"] == "02134") + table["count"] / 5
    labels = np.where(margin > random.logistic(size=rows), "yes", "no")
    labels[-5:] = "NA"
    return pd.DataFrame(table | {"y": labels, "amount": margin + random.normal(size=rows)})


def models_of(train, data, **sizes):
    return [
        train.logistic(data, exclude="amount", l2=0.01, class_weight="balanced", **sizes),
        train.linear(data, "amount", exclude="y", l2=0.01, clip=True),
        train.linear(data, "amount", exclude="y", l2=0.01, folds=2, **sizes),
        train.simple(data, "amount", exclude="y"),
    ]


@pytest.mark.parametrize("seed", range(4))
def test_no_order_partition_format_or_size_changes_a_kind_or_a_model(engine, seed, monkeypatch, tmp_path):
    random = np.random.default_rng(seed)
    table = every_kind(random)
    (tmp_path / "local").mkdir()
    local = type(engine)(tmp_path / "local", None)
    expected = models_of(local, table)
    assert [kinds(model) for model in expected[:3]] == [KINDS] * 3

    monkeypatch.setattr("lrcore.profile.reader.HEAD_ROWS", int(random.integers(1, 200)))
    monkeypatch.setattr("lrcore.profile.sample.capacity", lambda terms: 50)
    monkeypatch.setattr("lrcore.profile.stage._SMALL_BLOCK_CELLS", 0)
    monkeypatch.setattr(dataset, "block_rows", lambda columns, tall=False: 70)
    moved = [table, table, table[::-1], table.sample(frac=1, random_state=seed)][seed]
    cuts = sorted(random.choice(np.arange(1, len(table)), 3, replace=False))
    if seed % 2:
        data = engine.files(moved.to_dict("list"), cuts)
    else:
        (data := engine.path()).mkdir()
        for number, rows in enumerate(np.split(np.arange(len(moved)), cuts)):
            moved.iloc[rows].to_csv(data / f"part{number}.csv", index=False)
    for model, reference in zip(models_of(engine, data, sample_rows=100), expected, strict=True):
        assert model.encoding.columns == reference.encoding.columns
        assert len(notices_of(model, "receipt")) == 1
        score = "probability" if model.classes else "prediction"
        np.testing.assert_allclose(
            *(lrspark.score(own, table)[score] for own in (model, reference)), atol=5e-3
        )

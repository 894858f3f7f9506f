"""--increasing and --decreasing: the optimum under them, and no prediction that moves the other way."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import lrspark
from lrcore.errors import DataError, UsageError

NAMES = list("abcd")
DIRECTIONS = {"increasing": ["a", "b"], "decreasing": ["c"]}
LOSSES = {  # of a margin, with its slope
    "logistic": lambda m, y: (np.logaddexp(0, m) - y * m, expit(m) - y),
    "linear": lambda m, y: ((m - y) ** 2 / 2, m - y),
    "glm": lambda m, y: (np.exp(m) - y * m, np.exp(m) - y),
}


def target(kind, margins, random):
    if kind == "logistic":
        return (random.random(len(margins)) < expit(margins)).astype(int)
    return (
        random.poisson(np.exp(margins / 2)) if kind == "glm" else margins + random.normal(size=len(margins))
    )


def train(kind, data, **settings):
    family = {"family": "poisson"} if kind == "glm" else {}
    return getattr(lrspark, f"train_{kind}")(data, "y", **family, **settings)


def straight(kind, rows=1500):
    """The data disagrees on b and c, and b is correlated with a, so clipping a free fit is not enough."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 4))
    x[:, 1] += x[:, 0]
    columns = dict(zip(NAMES, (x * [1, 30, 0.1, 2] + 5).T, strict=True))
    return columns | {
        "y": target(kind, x @ [1.0, -0.5, 0.4, -0.6], random),
        "w": random.uniform(0.5, 2, rows),
    }


def by_scipy(kind, columns, l2, l1):
    """Each slope is a positive part less a negative one, which makes L1 smooth and a direction a bound."""
    x, shares = np.column_stack([columns[name] for name in NAMES]), columns["w"] / columns["w"].sum()
    spreads = np.sqrt(shares @ (x - shares @ x) ** 2)
    x = (x - shares @ x) / spreads

    def objective(parts):
        slopes = parts[1:5] - parts[5:]
        losses, errors = LOSSES[kind](parts[0] + x @ slopes, columns["y"])
        pull = (shares * errors) @ x + l2 * slopes
        value = shares @ losses + l2 / 2 * slopes @ slopes + l1 * parts[1:].sum()
        return value, np.r_[shares @ errors, l1 + pull, l1 - pull]

    bounds = [(None, None), *((0, most) for most in (None, None, 0, None, 0, 0, None, None))]
    parts = minimize(objective, np.zeros(9), jac=True, bounds=bounds, options={"ftol": 0, "gtol": 1e-11}).x
    return (parts[1:5] - parts[5:]) / spreads


@pytest.mark.parametrize(
    ("kind", "l2", "l1"), [("logistic", 0, 0), ("logistic", 0.01, 0.02), ("linear", 0.1, 0), ("glm", 0.01, 0)]
)
def test_lines_equal_an_independent_solver(engine, kind, l2, l1):
    columns, penalty = straight(kind), {"l2": l2} | ({"l1": l1} if l1 else {})
    files = engine.files(columns, [600])
    model = train(kind, files, spark=engine.spark, weight="w", sample_rows=500, **penalty, **DIRECTIONS)
    slopes = [model.coefficients[name] for name in NAMES]
    np.testing.assert_allclose(slopes, by_scipy(kind, columns, l2, l1), rtol=2e-4)
    assert slopes[1:3] == [0, 0]
    assert model.describe()["settings"]["decreasing"] == ["c"]


@pytest.mark.parametrize("kind", LOSSES)
def test_only_a_binding_direction_costs_the_standard_errors(kind):
    table = pa.table(straight(kind)).drop_columns("w")
    bound = train(kind, table, l2=0, **DIRECTIONS).describe()
    assert "binds" in bound["no_inference"]
    assert any("'b', 'c'" in notice and "held at 0" in notice for notice in bound["notices"])
    free, agreeing = (train(kind, table, l2=0, **given).describe() for given in ({}, {"increasing": "A"}))
    assert agreeing["notices"] == free["notices"]
    assert agreeing["inference"]["a"] == pytest.approx(free["inference"]["a"], rel=1e-4)


def bent(kind, seed, rows=4000):
    """Curves, pairs, weekdays and a gap between dates, many of which go against any direction."""
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows))
    group, day, wait = random.integers(0, 4, rows), random.uniform(0, 400, rows), random.uniform(0, 30, rows)
    margins = np.sin(2.5 * a) + 0.8 * a * (group - 0.8) - np.tanh(2 * b) * (1 + a.clip(-2, 2)) + np.abs(c) - 1
    margins += (day // 1 % 7 < 2) + day / 400 + wait / 20 - 1.5

    def gappy(values):
        return pa.array(values, mask=random.random(rows) < 0.04)

    dates = {
        name: pa.array((1.7e12 + days * 864e5).astype("M8[ms]"))
        for name, days in (("at", day), ("due", day + wait))
    }
    columns = {"a": gappy(a), "b": gappy(np.exp(b)), "c": c, "g": gappy(np.array(list("pqrs"))[group])}
    return pa.table(columns | dates | {"y": target(kind, margins.clip(-5, 5), random)})


def assert_keeps_direction(model, table, name, sign, random, cases=40):
    """Along a sweep far past the training range, with the other columns shuffled, wild, unseen or missing."""
    known = table[name].drop_null().to_numpy()
    values = known.astype(float)
    beyond = values.mean() + np.outer([-1, 1], [0.6, 1, 30]).ravel() * np.ptp(values)
    sweep = np.sort(np.r_[np.quantile(values, np.linspace(0, 1, 150)), beyond]).astype(known.dtype)
    columns = {name: np.tile(sweep, cases)}
    for other in set(table.column_names) - {name, model.target}:
        cells = table[other].to_numpy()[random.integers(0, len(table), cases)]
        if cells.dtype.kind in "fO":
            cells[:8] = cells[:8] * 50 if cells.dtype.kind == "f" else "unseen"
        cells, is_missing = random.permutation(cells), random.random(cases) < 0.15
        columns[other] = pa.array(cells.repeat(len(sweep)), mask=is_missing.repeat(len(sweep)))
    scored = lrspark.score(model, pa.table(columns))
    scores = scored["probability" if model.classes else "prediction"].to_numpy().reshape(cases, -1)
    assert (sign * np.diff(scores) >= -1e-14 * np.abs(scores).max()).all()


@pytest.mark.parametrize(
    ("seed", "kind", "shape", "settings"),
    [
        (0, "logistic", "pairs", {"holdout": 0.2}),
        (1, "logistic", "pairs", {"l1": 0.002, "holdout": 0.2}),
        (2, "logistic", "curves", {"clip": True}),
        (3, "linear", "pairs", {"l2": 0.001, "sample_rows": 2000, "holdout": 0.2}),
        (4, "linear", "lines", {}),
        (6, "logistic", "curves", {"formula": "curve(a) + I(a^3) + curve(c) + at + g + b"}),
        (5, "glm", "pairs", {"missing": "mean", "holdout": 0.2}),
    ],
)
def test_no_prediction_moves_the_other_way(seed, kind, shape, settings):
    table, random = bent(kind, seed), np.random.default_rng(seed)
    signs = {"a": 1, "b": -1, "c": random.choice([-1, 1]), "at": random.choice([-1, 1])}
    increasing, decreasing = ([name for name in signs if signs[name] == sign] for sign in (1, -1))
    model = train(kind, table, shape=shape, increasing=increasing, decreasing=decreasing, **settings)
    assert (model.describe()["shape"], model.describe()["converged"]) == (shape, True)
    for name, sign in signs.items():
        assert_keeps_direction(model, table, name, sign, random)


def test_a_logarithm_keeps_its_columns_direction():
    table, settings = bent("linear", 0), {"formula": "log(b) + curve(sqrt(b)) + c", "holdout": 0.2}
    sweep = pa.table({"b": np.geomspace(1e-6, 1e4, 500), "c": np.zeros(500)})
    for flag, sign in ("increasing", 1), ("decreasing", -1):
        scores = lrspark.score(train("linear", table, **settings, **{flag: "b"}), sweep)["prediction"]
        assert (sign * np.diff(scores) >= 0).all()
    assert np.ptp(scores) > 1


def test_the_command_keeps_directions_in_pairs(engine):
    table, path = bent("linear", 6).drop_columns(["at", "due"]), engine.path(".json")
    flags = "--increasing", "a", "--decreasing", "b", "--sample-rows", 2000, "--holdout", 0.2, "--l2", 0.001
    files = engine.files(table, [2500])
    assert not engine.command(
        "train", "linear", files, "--target=y", "--model", path, "--shape=pairs", *flags
    )
    model = lrspark.load(path)
    assert model.describe()["shape"] == "pairs"
    for name, sign in ("a", 1), ("b", -1):
        assert_keeps_direction(model, table, name, sign, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("kind", "settings", "error", "words"),
    [
        ("logistic", {"increasing": "g"}, DataError, "'g' is categorical"),
        ("linear", {"increasing": "aa", "l2": 0}, DataError, "no column 'aa'.*Did you mean 'a'"),
        ("linear", {"increasing": "a", "exclude": "a"}, DataError, "no column 'a' in the model's features"),
        ("logistic", {"increasing": "a", "decreasing": "A"}, UsageError, "'a' is in both"),
        ("linear", {"decreasing": "a", "by": "g"}, UsageError, "cannot go with --by"),
        ("logistic", {"decreasing": "a", "no_polish": True}, UsageError, "--no-polish"),
        ("linear", {"decreasing": "a", "formula": "a + I(a^2)"}, UsageError, r"with the term 'I\(a\^2\)'"),
        ("linear", {"decreasing": "a", "formula": "a * g", "l2": 0}, UsageError, "with the term 'a:g="),
        ("logistic", {"decreasing": "a", "formula": "a * c"}, UsageError, "with the term 'a:c'"),
        ("simple", {"decreasing": "a"}, UsageError, "does not apply"),
    ],
)
def test_what_cannot_have_a_direction(kind, settings, error, words):
    with pytest.raises(error, match=words):
        train(kind, bent("logistic", 0, 200), **settings)


def test_three_classes_have_no_direction():
    with pytest.raises(DataError, match="need two classes, but 'g' has 4"):
        lrspark.train_logistic(bent("linear", 0, 200), "g", increasing="a")


def test_a_column_that_its_direction_flattens_is_named():
    random = np.random.default_rng(0)
    up, down = random.normal(size=(2, 500))
    rows = {"up": up, "down": down, "y": up - down + random.normal(size=500)}
    model = lrspark.train_linear(pa.table(rows), "y", increasing=["up", "down"])
    assert [notice for notice in model.fit.notices if "held at 0" in notice] == [
        "The data would move the other way in 'down', so the slope there is held at 0."
    ]

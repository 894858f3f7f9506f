"""Curves and pairs: that they are found, that they are not invented, and that their fit is the optimum."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.interpolate import BSpline
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

import lrspark
from lrcore.columns.block import TableBlock
from lrcore.columns.column import Column
from lrcore.fit import train
from lrcore.terms.axes import Cycle, Knots
from lrcore.terms.smooth import Smooth
from synthetic import classified


def bent(rows, seed=0):
    """A table, and margins with a curve in `a` and a pair of `b` and `g`."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 4)), columns=[*"abcd"])
    table["g"] = random.choice([*"pqr"], rows)
    margins = 1.5 * np.sin(2 * table.a) + table.b * table.g.map({"p": -1, "q": 0, "r": 1.5}) + table.c / 2
    return table, margins.to_numpy(), random


def labelled(rows, target, seed=0):
    table, margins, random = bent(rows, seed)
    by_class = np.column_stack([margins, -margins, table.d])
    y = {
        "two classes": lambda: (margins > random.logistic(size=rows)).astype(int),
        "three classes": lambda: (by_class + random.gumbel(size=by_class.shape)).argmax(axis=1),
        "a sum": lambda: margins + random.normal(size=rows),
        "a product": lambda: np.exp(5 + margins / 3) + random.uniform(-5, 5, rows),
    }[target]()
    return table.assign(y=y)


TARGETS = ("two classes", "three classes", "a sum", "a product")


def trained(table, target, **settings):
    return (lrspark.train_logistic if "classes" in target else lrspark.train_linear)(table, "y", **settings)


def loss(model, table):
    metrics = lrspark.evaluate(model, table)
    return metrics.get("log_loss") or metrics["rmse"]


def smooth_names(model):
    return {term.name for term in model.encoding.others if isinstance(term, Smooth)}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("sample_rows", [3000, 50_000])
def test_each_richer_shape_predicts_new_rows_better(target, sample_rows):
    table, fresh = labelled(8000, target), labelled(8000, target, seed=1)
    models = [
        trained(table, target, shape=shape, sample_rows=sample_rows) for shape in ("lines", "curves", None)
    ]
    assert [model.details["shape"] for model in models] == ["lines", "curves", "pairs"]
    lines, curves, pairs = (loss(model, fresh) for model in models)
    assert pairs < 0.95 * curves < 0.9 * lines
    assert {"curve(a)", "g:curve(b)"} <= smooth_names(models[2])
    assert (models[2].describe().get("link") == "log") == (target == "a product")
    board = models[2].details["leaderboard"]
    assert {entry["shape"] for entry in board} == {"lines", "curves", "pairs"}
    assert [entry["polished_loss"] for entry in board if entry["kept"]] == [approx(pairs, rel=0.1)]


def basis(axis, table):
    """Written out with SciPy and pandas."""
    values = table[axis.column.name]
    if not isinstance(axis, Knots):
        return np.equal.outer(values.to_numpy(), axis.levels).astype(float)
    knots = np.array(axis.knots)
    return BSpline.design_matrix(
        values.clip(knots[0], knots[-1]), np.r_[knots[0], knots, knots[-1]], 1
    ).toarray()


def precision(axis):
    if not isinstance(axis, Knots):
        return np.eye(axis.size)
    differences = np.diff(np.eye(axis.size), axis=0)
    covariance = np.linalg.pinv(differences.T @ differences)
    return np.linalg.inv(covariance / covariance.diagonal().mean() + 0.3)


def independent_fit(table, model, penalty, scales):
    """The predictions at the optimum of the documented objective, by SciPy."""
    lines = [
        table[line.name].clip(*(np.r_[line.low, line.high] if line.low is not None else ()))
        for line in model.encoding.lines
    ]
    parts, blocks = (
        [np.ones(len(table)), *(np.divide(lines, scales[:, None])), pd.get_dummies(table.g, dtype=float)],
        [],
    )
    for term, strength in zip(model.encoding.others[1:], penalty.strengths, strict=True):
        first, *others = (basis(axis, table) for axis in term.axes)
        parts.append(np.einsum("ra,rb->rab", first, *others).reshape(len(table), -1) if others else first)
        sides = [np.eye(axis.size) if term.is_fine else precision(axis) for axis in term.axes]
        blocks.append(strength * np.kron(*[*sides, [[1]]][:2]))
    x, y, outputs = np.column_stack(parts), table.y.to_numpy(), len(model.intercepts)
    ridge = block_diag(0, penalty.l2 * np.eye(len(lines) + 3), *blocks)
    white = np.linalg.inv(
        np.linalg.cholesky(x.T @ x / len(x) * (y.mean() ** 2 if model.describe().get("link") else 1) + ridge)
    ).T

    def at(free):
        b = white @ free.reshape(-1, outputs)
        m = x @ b
        if outputs > 1:
            means = softmax(m, axis=1)
            losses, slopes = logsumexp(m, axis=1) - m[np.arange(len(y)), y], means - np.eye(outputs)[y]
        elif model.classes:
            means = expit(m)
            losses, slopes = np.logaddexp(0, m[:, 0]) - y * m[:, 0], means - y[:, None]
        else:
            means = np.exp(m) if model.describe().get("link") else m
            losses, slopes = (means[:, 0] - y) ** 2 / 2, (means - y[:, None]) * (1 if means is m else means)
        return (
            losses.mean() + np.vdot(b, ridge @ b) / 2,
            (white.T @ (x.T @ slopes / len(x) + ridge @ b)).ravel(),
            means,
        )

    start = np.zeros((x.shape[1], outputs))
    start[0] = np.log(y.mean()) if model.describe().get("link") else 0
    options = {"ftol": 1e-16, "gtol": 1e-10, "maxiter": 5000}
    found = minimize(
        lambda free: at(free)[:2],
        np.linalg.solve(white, start).ravel(),
        jac=True,
        method="L-BFGS-B",
        options=options,
    )
    return at(found.x)[2]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("engine", ["driver", "passes", pytest.param("spark", marks=pytest.mark.spark)])
def test_the_fit_is_an_independent_solvers_optimum(target, engine, request, tmp_path, monkeypatch):
    table, kept, to_model = labelled(4000, target), {}, train.to_model

    def watched(result, context):
        kept.update(penalty=result.winner.penalty, scales=result.ensemble.encoded.scaling.scale[:4])
        return to_model(result, context)

    monkeypatch.setattr(train, "to_model", watched)
    for number in range(3):
        table[number::3].to_parquet(tmp_path / f"{number}.parquet", index=False)
    spark = request.getfixturevalue("spark") if engine == "spark" else None
    model = trained(tmp_path, target, spark=spark, sample_rows=50_000 if engine == "driver" else 2500)
    assert model.details["shape"] == "pairs" and model.details["converged"]
    scored = lrspark.score(model, table, keep=[]).filter(
        like="probability" if model.classes else "prediction"
    )
    expected = independent_fit(table, model, **kept)
    np.testing.assert_allclose(scored, expected, atol=3e-4 * expected.std())


@pytest.mark.parametrize("target", TARGETS)
def test_with_shuffled_labels_the_lines_are_kept(target):
    for seed, rows in enumerate([200, 200, 1000, 1000, 5000]):
        table = labelled(rows, target, seed)
        table["y"] = np.random.default_rng(seed).permutation(table.y)
        assert trained(table, target).details["shape"] == "lines"


def test_straight_data_takes_no_more_passes():
    table = classified(120_000, numbers=12, levels=(8,))
    default, lines = (lrspark.train_logistic(table, "y", shape=shape) for shape in (None, "lines"))
    assert default.details["passes"] == lines.details["passes"]
    assert default.coefficients == lines.coefficients


def test_a_pair_is_found_where_neither_column_has_an_effect():
    table, _, random = bent(3000)
    model = lrspark.train_logistic(table.assign(y=2 * table.a * table.b > random.logistic(size=3000)), "y")
    assert smooth_names(model) in ({"curve(a):curve(b)"}, {"curve(b):curve(a)"})


def test_a_positive_target_that_is_one_pair_is_not_taken_for_a_product():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(1, 9, (3000, 3)), columns=[*"abc"])
    model = lrspark.train_linear(
        table.assign(y=table.a * table.b + 5 * table.c + random.normal(0, 0.1, 3000)), "y"
    )
    assert "link" not in model.describe() and model.details["held_out"]["rmse"] < 0.12


def test_the_calendar_holds_on_later_rows():
    random = np.random.default_rng(0)
    times = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.sort(random.uniform(0, 120, 16_000)), "D")
    margins = 1.5 * (times.hour >= 18) - 1.5 * (times.weekday >= 5)
    table = pd.DataFrame({"at": times, "y": margins > random.logistic(size=16_000)})
    model, later = lrspark.train_logistic(table[:8000], "y"), table[8000:]
    assert smooth_names(model) == {"hour(at)", "weekday(at)"}
    truth = (np.logaddexp(0, margins) - table.y * margins)[8000:].mean()
    assert loss(model, later) < 1.01 * truth


@pytest.mark.parametrize(
    "settings",
    [
        {"l2": 1e-3},
        {"l1": 1e-3},
        {"select": "auc"},
        {"holdout_time": "d"},
        {"weight": "w"},
        {"offset": "w"},
        {"intercept": False},
        {"clip": True},
        {"class_weight": "balanced"},
        {"threshold": "f1"},
    ],
    ids=str,
)
def test_shapes_go_with_the_other_settings(settings):
    table, fresh = (
        labelled(4000, "two classes", seed).assign(w=np.arange(4000) % 3 / 4 + 0.5) for seed in (0, 1)
    )
    lines, pairs = (
        lrspark.train_logistic(table, "y", shape=shape, **settings) for shape in ("lines", "pairs")
    )
    assert pairs.details["converged"] and loss(pairs, fresh) < 0.8 * loss(lines, fresh)


def test_a_penalty_flag_asks_for_lines_and_validation_data_judges_shapes():
    table, validation = (labelled(3000, "a sum", seed) for seed in (0, 1))
    assert lrspark.train_linear(table, "y", l2=[0.01, 0.1]).details["shape"] == "lines"
    model = lrspark.train_linear(table, "y", validation=validation)
    assert model.details["shape"] == "pairs"
    assert model.details["held_out"]["rmse"] == approx(loss(model, validation), rel=1e-3)
    with pytest.raises(lrspark.UsageError, match="lines only"):
        lrspark.train_logistic(table, "g", shape="curves", polish=False)


@pytest.mark.parametrize("target", TARGETS)
def test_a_model_with_shapes_survives_its_file(target, tmp_path):
    table = labelled(2000, target)
    model = trained(table, target)
    lrspark.save(model, tmp_path / "model.json")
    loaded = lrspark.load(tmp_path / "model.json")
    assert loaded.describe() == model.describe()
    pd.testing.assert_frame_equal(*(lrspark.score(each, table, reasons=3) for each in (loaded, model)))


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=70, unique=True), st.integers(0, 99))
def test_a_curve_interpolates_its_coefficients(knots, seed):
    random, knots = np.random.default_rng(seed), np.unique(np.round(knots, 3))
    if len(knots) > 1:
        values, heights = np.r_[knots, random.uniform(-2e6, 2e6, 50)], random.normal(size=len(knots))
        matrix = Smooth((Knots(Column("x"), tuple(knots)),)).matrix(
            TableBlock(pa.table({"x": np.r_[values, np.nan]}))
        )
        np.testing.assert_allclose(matrix @ heights, [*np.interp(values, knots, heights), 0], atol=1e-9)


def test_the_calendars_parts_agree_with_pandas():
    times = pd.date_range("1968-02-27", periods=3000, freq="7h30min")
    block, column = TableBlock(pa.table({"at": times})), Column("at", "datetime")
    hour, weekday, season = (
        Smooth((Cycle(column, *part),)).matrix(block).indices
        for part in (("hour", 24), ("weekday", 7), ("season", 52))
    )
    assert (hour == times.hour).all() and (weekday == times.weekday).all()
    assert (np.abs((season * 365.2425 / 52 - times.dayofyear + 4 + 182) % 365.2425 - 182) < 6).all()


def test_curves_far_behind_the_pairs_are_measured_but_not_fitted_on_all_rows():
    table, fresh = labelled(60_000, "two classes"), labelled(20_000, "two classes", seed=1)
    model = lrspark.train_logistic(table, "y", sample_rows=20_000)
    [curves] = [entry for entry in model.details["leaderboard"] if entry["shape"] == "curves"]
    assert curves["sampled"] and model.details["shape"] == "pairs"
    in_full = lrspark.train_logistic(table, "y", sample_rows=20_000, shape="curves")
    assert curves["polished_loss"] == approx(in_full.details["leaderboard"][0]["polished_loss"], rel=0.005)
    assert lrspark.evaluate(model, fresh)["log_loss"] < lrspark.evaluate(in_full, fresh)["log_loss"]

"""The Python interface: what goes in and comes out, reasons, and refusals."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx
from scipy.special import logit

import lrspark
from example_data import MODELS, customers, example_model
from lrcore import limits
from lrspark import DataError, UsageError

TABLES = {
    "pandas": lambda table: table.to_pandas().set_axis(range(table.num_rows, 0, -1)),
    "pandas, Arrow types": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, nullable types": lambda table: table.to_pandas().convert_dtypes(),
    "pandas, categories": lambda table: table.to_pandas().astype({"plan": "category", "churned": "category"}),
    "Polars": pl.from_arrow,
    "Polars, categories": lambda table: pl.from_arrow(table).cast({"plan": pl.Categorical}),
    "Arrow batch": lambda table: table.to_batches()[0],
}


@pytest.fixture(scope="module")
def model():
    return example_model("logistic")


@pytest.mark.parametrize("library", TABLES)
def test_any_table_gives_the_same_model_and_its_own_kind_of_table(model, library):
    table, (_, target, settings) = TABLES[library](customers()), MODELS["logistic"]
    assert lrspark.train_logistic(table, target, **settings).coefficients == approx(model.coefficients)
    expected = lrspark.score(model, customers())
    for rows in (200, 3, 0):
        scored = lrspark.score(model, table[:rows])
        assert type(scored) is type(table) and scored.shape == (rows, table.shape[1] + 2)
        assert np.array(scored["probability"]) == approx(np.array(expected["probability"])[:rows])
        assert np.array(scored["prediction"]).tolist() == expected["prediction"].to_pylist()[:rows]
    assert lrspark.evaluate(model, table)["auc"] == approx(lrspark.evaluate(model, customers())["auc"])


def test_pandas_keeps_its_index_and_is_not_changed(model):
    frame = TABLES["pandas"](customers())
    scored = lrspark.score(model, frame)
    assert "prediction" not in frame
    pd.testing.assert_frame_equal(scored[frame.columns], frame)


@pytest.mark.parametrize("name", MODELS)
def test_a_dictionary_or_a_path_scores_as_a_table_does(name, tmp_path):
    model, table = example_model(name), customers(12, seed=1)
    expected = lrspark.score(model, table, keep=[])
    for row, scores in zip(table.to_pylist(), expected.to_pylist(), strict=True):
        assert lrspark.score(model, row, keep=[]) == approx(scores)
        assert list(lrspark.score(model, row)) == [*row, *scores]
    pq.write_table(table, tmp_path / "rows.parquet")
    assert lrspark.score(model, [tmp_path / "rows.parquet"], keep=[]) == expected


def test_the_threshold_decides_the_prediction(model):
    scored = lrspark.score(model, customers().to_pandas())
    assert scored.probability.between(0.4, 0.5).any()
    assert ((scored.prediction == "yes") == (scored.probability > 0.4)).all()


@pytest.mark.parametrize("name", MODELS)
def test_all_reasons_sum_to_the_margin_less_the_baseline(name):
    model, frame = example_model(name), customers(seed=1).to_pandas()
    frame.loc[::11, "plan"] = "never seen"
    scored = lrspark.score(model, frame, keep=[], reasons=99)
    amounts = scored.filter(regex=r"_amount$").to_numpy()
    total = amounts.sum(axis=1) + scored.reason_baseline
    if name == "multiclass":
        for label, age, plan, margin in zip(
            scored.prediction, frame.age, frame.plan.fillna("(missing)"), total, strict=True
        ):
            slopes = model.coefficients[str(label)]
            level = slopes.get(f"plan={plan}", slopes["plan=(other)"])
            if_missing = slopes["age"] * model.encoding.fill[0] + slopes["age=(missing)"]
            assert margin == approx(
                model.intercept[str(label)] + (slopes["age"] * age if age == age else if_missing) + level
            )
    else:
        assert total.tolist() == approx(
            list(logit(scored.probability) if model.classes else scored.prediction)
        )
    assert (np.diff(np.abs(amounts)) <= 0).all()
    columns = {*model.describe()["columns"], *filter(None, [model.offset])}
    assert all(set(row) == columns for row in scored.filter(regex=r"reason_\d+$").to_numpy())


def test_reasons_are_measured_from_the_average_training_row(model):
    scored = lrspark.score(model, customers().select(list(model.encoding.columns)).to_pandas(), reasons=99)
    by_rank = [scored.groupby(f"reason_{rank}")[f"reason_{rank}_amount"].sum() for rank in range(1, 7)]
    means = pd.concat(by_rank).groupby(level=0).sum() / 200
    assert means.drop("note").tolist() == approx([0] * 5, abs=1e-9)


def test_limits_on_gaps_apply_to_tables(model):
    table = customers()
    assert lrspark.score(model, table, max_missing=0.5, max_unseen=0).num_rows == 200
    with pytest.raises(DataError, match="--max-missing"):
        lrspark.score(model, table, max_missing=0.05)


def test_levels_that_look_alike_get_a_notice():
    table = pa.table({"plan": ["plus", "basic", "Plus"] * 3, "y": range(9)})
    assert "'plus' and 'Plus'" in lrspark.train_linear(table, "y").details["notices"][0]


def test_the_bands_of_pandas_cut_are_levels():
    frame = pd.DataFrame({"band": pd.cut([1, 2, 3, 8, 9], [0, 5, 10]), "y": [1, 1, 1, 4, 4]})
    model = lrspark.train_linear(frame, "y", l2=0)
    assert model.coefficients == approx({"band=(5, 10]": 3})
    assert lrspark.score(model, frame).prediction.tolist() == approx(frame.y.tolist())


@pytest.mark.parametrize("column", ["y", "w", "base"])
@pytest.mark.parametrize("value", [1e200, np.inf])
def test_a_value_whose_square_overflows_is_named(column, value):
    table = pa.table(dict.fromkeys(["x", "y", "w", "base"], (1.0, 2, 3)) | {column: [1, 2, value]})
    with pytest.raises(DataError, match=f"Column '{column}' holds"):
        lrspark.train_linear(table, "y", weight="w", offset="base")


def test_pandas_columns_may_be_named_by_numbers():
    frame = pd.DataFrame([[1, 2, 1, 7], [2, 4, 1, 7], [4, 8, 2, 7]])
    model = lrspark.train_simple(frame, 1, features=0)
    assert lrspark.evaluate(model, frame, weight=2, by=3)["segments"]["7"]["weight"] == 4


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"l2": -1}, "--l2 must be 0 or more"),
        ({"l1": "much"}, "--l1 must be"),
        ({"l2": float("nan")}, "--l2 must be"),
        ({"epochs": 1.5}, "--epochs must be a whole number"),
        ({"bootstrap": True}, "--bootstrap must be a whole number"),
        ({"threshold": 1}, "--threshold must be between"),
        ({"select": "f1"}, "--select must be log_loss or auc"),
        ({"holdout": 0.2, "folds": 3}, "not both"),
        ({"by": "plan"}, "--by does not apply"),
        ({"features": "churned"}, "cannot also be an input"),
        ({"text": "plan", "categorical": "plan"}, "cannot be both"),
        ({"reader": "fast"}, "--reader must be"),
        ({"penalty": 1}, "Unknown keyword 'penalty'"),
    ],
)
def test_wrong_settings_are_explained(keywords, message):
    with pytest.raises(UsageError, match=message):
        lrspark.train_logistic(customers(), "churned", **keywords)


def test_wrong_arguments_are_explained():
    with pytest.raises(UsageError, match=r"lrspark\.load"):
        lrspark.score("model.json", customers())
    with pytest.raises(UsageError, match="not ndarray"):
        lrspark.train_simple(np.eye(2), "y")
    with pytest.raises(UsageError, match="target="):
        lrspark.train_simple(customers(), None)
    with pytest.raises(UsageError, match="Unknown keyword 'ouput'"):
        lrspark.report(example_model("logistic"), ouput="page.html")
    with pytest.raises(UsageError, match="need Spark"):
        lrspark.train_simple("table:sales", "y")


@pytest.mark.parametrize(
    "naming", [{"holdout_time": "day"}, {"holdout_group": "day"}, {"formula": "x + day"}, {"numeric": "day"}]
)
def test_any_flag_can_name_a_folder_of_the_typed_path(tmp_path, naming):
    x, day = np.sin(np.arange(120.0)), np.arange(120) % 6
    pq.write_to_dataset(pa.table({"x": x, "y": x + day + np.cos(9 * x), "day": day}), tmp_path, ["day"])
    folders = sorted(tmp_path.iterdir())  # as a shell expands day=*
    model, whole = (lrspark.train_linear(data, "y", l2=0, **naming) for data in (folders, tmp_path))
    assert model.coefficients == approx(whole.coefficients)
    plain = lrspark.train_simple(folders, "y")
    for keywords in ({"by": "day"}, {"weight": "day"}):
        assert lrspark.evaluate(plain, folders, **keywords) == lrspark.evaluate(plain, tmp_path, **keywords)
    assert lrspark.compare(plain, plain, folders, weight="day")["new"]["weight_column"] == "day"


def test_each_limit_of_size_is_refused():
    wide = pa.table(dict.fromkeys(map(str, range(limits.COLUMNS + 2)), pa.array([1.0])))
    with pytest.raises(DataError, match=r"columns .*exceed the limit"):
        lrspark.train_simple(wide, "0")
    codes = np.arange(60_000)
    table = pa.table({"x": codes, "many": codes % 12_000, "some": codes % 3000, "few": codes % 500})
    with pytest.raises(DataError, match="classes in 'some' exceed the limit"):
        lrspark.train_logistic(table, "some")
    with pytest.raises(DataError, match="terms exceed the limit"):
        lrspark.train_linear(table, "x", categorical="many", l2=0)
    with pytest.raises(DataError, match="group statistics exceed the limit"):
        lrspark.train_linear(table, "x", categorical="few", by="many")
    with pytest.raises(DataError, match="segments exceed the limit"):
        lrspark.evaluate(lrspark.train_simple(table, "x"), table, by="many")

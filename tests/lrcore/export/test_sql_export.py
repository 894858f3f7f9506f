import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import lrspark
from lrcore.columns.column import Column
from lrcore.errors import DataError, UsageError
from lrcore.model.model import Model
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from lrcore.terms.ragged import SparseVector, Text
from sql_support import (
    LOOSE,
    SHAPES,
    TRAINED,
    TYPED,
    assert_same_scores,
    curved_case,
    from_frame,
    random_model,
    rows,
    to_frame,
    trained_case,
    wide_case,
)

TABLE = "t \"'`\\ ${env:HOME}; --"


def in_duckdb(model, table, prefix=""):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'America/New_York'")
        database.register("given", table)
        database.execute('CREATE SCHEMA s; CREATE TABLE s."' + TABLE.replace('"', '""') + '" AS FROM given')
        statement = lrspark.export(model, dialect="duckdb", table=f"s.{TABLE}", prefix=prefix)
        return pa.table(database.sql(statement))


def check_duckdb(model, table, prefix=""):
    found, expected = in_duckdb(model, table, prefix), lrspark.score(model, table, prefix=prefix)
    assert found.column_names == expected.column_names
    assert_same_scores(found, expected, expected.num_columns - table.num_columns)


def check_spark(spark, model, table, folder, name=TABLE):
    to_frame(spark, table, folder).createOrReplaceTempView("`" + name.replace("`", "``") + "`")
    found, expected = (
        spark.sql(lrspark.export(model, dialect="spark", table=name)),
        lrspark.score(model, table),
    )
    assert found.columns == expected.column_names
    added = expected.num_columns - table.num_columns
    assert_same_scores(from_frame(found, added), expected, added)


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=3, phases=[Phase.generate])
@given(seed=st.integers(0, 10**6))
def test_duckdb_matches_the_scorer(shape, seed):
    check_duckdb(random_model(seed, shape, TYPED | LOOSE), rows(seed, TYPED | LOOSE), 'p"')


@pytest.fixture(params=["true", "false"])
def configured(spark, request):
    options = {
        "spark.sql.ansi.enabled": request.param,
        "spark.sql.parser.escapedStringLiterals": request.param,
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.codegen.fallback": "false",
    }
    before = {name: spark.conf.get(name) for name in options}
    for name, value in options.items():
        spark.conf.set(name, value)
    yield spark
    for name, value in before.items():
        spark.conf.set(name, value)


@pytest.mark.spark
@pytest.mark.parametrize(("seed", "shape"), list(enumerate(("linear by", "simple by", "text", "several"))))
def test_spark_matches_the_scorer(configured, tmp_path, seed, shape):
    table = rows(seed, TYPED | LOOSE)
    check_spark(configured, random_model(seed, shape, TYPED | LOOSE), table, tmp_path, "t \"'`\\ $x; --")


@pytest.mark.spark
@pytest.mark.parametrize("shape", ["log bent", pytest.param("several bent", marks=pytest.mark.cluster)])
def test_spark_matches_the_scorer_on_every_axis(spark, tmp_path, shape):
    check_spark(spark, random_model(0, shape, TYPED | LOOSE), rows(0, TYPED | LOOSE), tmp_path, "bent")


@pytest.mark.parametrize("target", TRAINED)
def test_trained_shapes_in_duckdb(target):
    check_duckdb(*trained_case(target))


@pytest.mark.spark
@pytest.mark.parametrize("target", TRAINED)
def test_trained_shapes_in_spark(spark, tmp_path, target):
    check_spark(spark, *trained_case(target), tmp_path, "trained")


def test_twenty_curves_and_twenty_pairs_in_duckdb():
    check_duckdb(*curved_case(20, 20))


@pytest.mark.spark
def test_twenty_curves_and_twenty_pairs_in_spark(spark, tmp_path):
    check_spark(spark, *curved_case(20, 20), tmp_path, "curved")


@pytest.mark.spark
def test_spark_substitutes_nothing_in_a_table_name(spark):
    with pytest.raises(Exception, match=r"`\$\{env:HOME\}` cannot be found"):
        spark.sql(lrspark.export(wide_case(1)[0], dialect="spark", table="${env:HOME}"))


@pytest.mark.spark
@pytest.mark.cluster
def test_a_thousand_columns_in_spark(spark, tmp_path):
    check_spark(spark, *wide_case(1000), tmp_path, "wide")


def test_more_columns_than_spark_can_plan_are_refused():
    with pytest.raises(lrspark.DataError, match="3,000 numeric terms"):
        lrspark.export(wide_case(3000)[0], dialect="spark", table="wide")


@pytest.mark.cluster
def test_three_thousand_columns_in_duckdb():
    check_duckdb(*wide_case(3000))


@pytest.mark.parametrize(
    ("train", "options"),
    [
        (lrspark.train_simple, {"target": "y", "by": "g"}),
        (lrspark.train_simple, {"target": "y", "features": ["same"]}),
        (lrspark.train_linear, {"target": "y", "by": "g"}),
        (lrspark.train_logistic, {"target": "g", "l2": 0.01}),
    ],
)
def test_trained_models(train, options):
    random = np.random.default_rng(0)
    x, g = random.normal(size=200), random.choice(["a", "b", "c"], 200)
    columns = {"id": np.arange(200), "x": np.where(x > 1, np.nan, x), "same": np.ones(200), "g": g}
    table = pa.table(columns | {"y": x + (g == "a")})
    check_duckdb(train(table, **options), table)


def test_the_unit_that_training_saw_is_read():
    model = lrspark.train_simple(pa.table({"x": [f"{row} m/s" for row in range(30)], "y": range(30)}), "y")
    for cells in ["9.8 m/s", " 3m/s ", "1,204 m/s", "7", " m/s", "NA", None], [9.8, None]:
        check_duckdb(model, pa.table({"id": range(len(cells)), "x": cells}))
    with pytest.raises(duckdb.Error, match="plain number"):
        in_duckdb(model, pa.table({"x": ["9.8 km/s"]}))


@pytest.mark.parametrize(("unit", "word"), [("g", "missing"), ("L", "NULL"), ("A", "N/A")])
def test_a_word_for_missing_may_end_like_the_unit(unit, word):
    table = pa.table({"id": range(30), "x": [word, *(f"{row} {unit}" for row in range(29))]})
    model = lrspark.train_simple(table, "id")
    assert lrspark.evaluate(model, table)["missing"] == {"x": 1}
    check_duckdb(model, table)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("written", "12o.5", "plain number"),
        ("iso", "31/01/2024", "a date like"),
        ("vector", [1.0], "of 2 numbers"),
    ],
)
def test_an_unreadable_cell_stops_the_query(column, cell, message):
    model = random_model(0, "linear", {column: (TYPED | LOOSE)[column]})
    with pytest.raises(duckdb.Error, match=message):
        in_duckdb(model, pa.table({column: [cell], "shift": [0.0]}))


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (Text(Column("note", "text"), ("a",), np.ones(1)), "text features: 'note'"),
        (SparseVector(Column("v", "sparse"), 3), "sparse features: 'v'"),
        (Categorical(Column("c", "categorical"), tuple(map(str, range(20_001)))), "20,001 levels"),
    ],
)
def test_refusals(feature, message):
    model = Model("linear", "y", Encoding((), (feature,)), np.zeros(1), np.ones((feature.width, 1)))
    with pytest.raises(DataError, match=message):
        lrspark.export(model, dialect="duckdb", table="t")


@pytest.mark.parametrize(("dialect", "table"), [("oracle", "t"), ("spark", "a..b"), ("duckdb", "")])
def test_wrong_usage(dialect, table):
    with pytest.raises(UsageError):
        lrspark.export(wide_case(1)[0], dialect=dialect, table=table)

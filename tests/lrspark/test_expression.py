import re

import pyarrow.parquet as pq
import pytest

import lrspark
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

pytestmark = pytest.mark.spark


def uses_python(frame):
    return "InArrow" in frame._jdf.queryExecution().analyzed().toString()


def check(model, table, scored):
    expected = lrspark.score(model, table)
    assert scored.columns == expected.column_names
    added = expected.num_columns - table.num_columns
    assert_same_scores(from_frame(scored, added), expected, added)


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_a_scored_frame_matches_the_scorer(spark, tmp_path, seed, shape):
    model, table = random_model(seed, shape, TYPED), rows(seed, TYPED)
    scored = lrspark.score(model, to_frame(spark, table, tmp_path))
    assert uses_python(scored) == shape.endswith("bent")
    check(model, table, scored)


@pytest.mark.parametrize("target", TRAINED)
def test_trained_shapes(spark, tmp_path, target):
    model, table = trained_case(target)
    check(model, table, lrspark.score(model, to_frame(spark, table, tmp_path)))


@pytest.mark.parametrize("column", LOOSE)
def test_what_spark_might_read_differently_goes_to_python(spark, tmp_path, column):
    columns = {column: LOOSE[column]}
    assert uses_python(
        lrspark.score(random_model(0, "linear", columns), to_frame(spark, rows(0, columns), tmp_path))
    )


def test_reasons_and_large_models_go_to_python(spark, tmp_path):
    model, table = wide_case(600)
    frame = to_frame(spark, table, tmp_path)
    assert uses_python(lrspark.score(model, frame, keep=["id"]))
    assert uses_python(lrspark.score(wide_case(2)[0], frame, keep=["id"], reasons=1))


def test_kept_columns_and_loose_names(spark, tmp_path):
    model, table = wide_case(2)
    frame = to_frame(spark, table.rename_columns(["id", " X0", "x1"]), tmp_path).withMetadata("id", {"a": 1})
    scored = lrspark.score(model, frame, keep=["id"], prefix="p.")
    assert scored.columns == ["id", "p.prediction", "p.probability"]
    assert scored.schema["id"].metadata == {"a": 1}
    assert_same_scores(from_frame(scored, 2), lrspark.score(model, table, prefix="p."), 2)


@pytest.mark.parametrize("bends", [0, 20])
def test_a_stream(spark, tmp_path, bends):
    model, table = curved_case(bends, bends)
    pq.write_table(table, tmp_path / "rows.parquet")
    stream = spark.readStream.schema(spark.read.parquet(str(tmp_path)).schema).parquet(str(tmp_path))
    scored = lrspark.score(model, stream)
    assert uses_python(scored) == bool(bends)
    scored.writeStream.format("memory").queryName("scores").trigger(
        availableNow=True
    ).start().awaitTermination()
    check(model, table, spark.table("scores"))


def test_generated_methods_are_small_enough_to_be_compiled(spark, tmp_path, capsys):
    model, table = wide_case(50)
    scored = lrspark.score(model, to_frame(spark, table, tmp_path))
    scored.explain("codegen")
    sizes = list(map(int, re.findall(r"maxMethodCodeSize:(\d+)", capsys.readouterr().out)))
    assert 0 < max(sizes) < 8000

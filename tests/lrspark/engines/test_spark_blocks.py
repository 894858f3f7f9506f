import os
import uuid

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_support import values
from lrcore.dataset import InMemory
from lrcore.errors import BadValue, LrsparkError
from lrspark.engines.spark import merging, wire
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.channels import RddChannel
from lrspark.engines.spark.readers import open_source
from lrspark.sources.options import ReadOptions

pytestmark = pytest.mark.spark


def numbers(spark, count, partitions, where="true"):
    frame = spark.range(0, count, 1, partitions).where(where).toDF("x")
    return open_source(spark, frame, ReadOptions()).rows(["x"])


@pytest.fixture(autouse=True)
def shipped(spark):
    """The code's zip stays in a session for good, so it must not depend on which test runs first."""
    backend(spark).ship_code()


def state(spark):
    context = spark.sparkContext
    return (
        spark.sql("SET").collect(),
        set(context._jsc.getPersistentRDDs().keys()),
        context.getLocalProperty("spark.job.description"),
        set(os.listdir(context._temp_dir)),  # a file for each live broadcast
    )


@given(st.lists(st.integers(0, 200_000), max_size=4))
def test_values_survive_the_wire(sizes):
    sent = [np.arange(size, dtype=np.uint8) for size in sizes]
    records = [record for n in range(2) for record in wire.records(wire.BLOCK, n, sent)]
    assert max(map(len, records)) <= wire.CHUNK_BYTES + wire.HEADER.size
    for number, message in zip(range(2), wire.messages(records), strict=True):
        assert message.partition == number
        assert [array.tobytes() for array in message.value()] == [array.tobytes() for array in sent]


@pytest.mark.parametrize(
    ("count", "partitions", "where"),
    [(3, 8, "true"), (300_000, 3, "id < 100000 or id % 1000 = 0"), (70, 35, "true")],
)
def test_spark_agrees_with_the_plain_engine(spark, count, partitions, where):
    def outcome(blocks):
        kept, total = blocks.keep(lambda x: (x * 2, (x.tolist(), {"sum": int(x.sum())})))
        again, _ = kept.map(np.negative).keep(lambda x: (x, None))
        kept.release()
        folds = [again.fold(lambda x: x.tolist()) for _ in range(2)]
        again.map(len).release()
        again.release()
        return total, folds

    before = state(spark)
    expected = np.array([row.id for row in spark.range(count).where(where).collect()])
    blocks = numbers(spark, count, partitions, where).map(lambda rows: rows.table["x"].to_numpy())
    assert outcome(blocks) == outcome(InMemory([expected]))
    assert state(spark) == before


def test_no_rows_fold_to_none(spark):
    for blocks in numbers(spark, 0, 2), numbers(spark, 9, 2, "id % 100 = 50"):
        kept, total = blocks.keep(lambda rows: (rows, 1))
        assert total is kept.fold(lambda rows: 1) is blocks.fold(lambda rows: 1) is None
        kept.release()


def test_small_batches_become_large_blocks_with_stable_keys(spark):
    blocks = numbers(spark, 600_000, 2)
    shape = blocks.fold(lambda rows: [(rows.key, rows.table.num_rows)])
    assert len({key for key, _ in shape}) == len(shape) == 6
    assert blocks.fold(lambda rows: [(rows.key, rows.table.num_rows)]) == shape


def test_results_too_large_for_the_driver_merge_on_the_executors(spark, monkeypatch):
    monkeypatch.setattr(merging, "_DRIVER_BYTES", 100_000)
    monkeypatch.setattr(merging, "FAN", 3)
    for partitions in (2, 7):
        kept, total = numbers(spark, 7, partitions).keep(
            lambda rows: (rows, np.full(20_000, len(rows.table)))
        )
        ones, order = kept.fold(lambda rows: (np.full(20_000, len(rows.table)), rows.table["x"].to_pylist()))
        kept.release()
        assert set(total) == set(ones) == {7}
        assert order == list(range(7))


def test_a_cache_is_computed_once_and_can_be_recomputed_after_its_parent_is_released(spark, tmp_path):
    ballast = np.ones(100_000)  # large enough to be broadcast

    def noted(rows):
        (tmp_path / uuid.uuid4().hex).touch()
        return rows, ballast[0]

    before = state(spark)
    first, _ = numbers(spark, 4, 2).keep(noted)
    second, _ = first.keep(lambda rows: (rows, None))
    first.release()
    assert values(second) == [0, 1, 2, 3]
    assert len(os.listdir(tmp_path)) == 2
    second.feed.rdd.unpersist(blocking=True)
    assert values(second) == [0, 1, 2, 3]
    assert len(os.listdir(tmp_path)) == 4
    second.release()
    assert state(spark) == before


def test_refused_caching_recomputes(spark, monkeypatch):
    monkeypatch.setattr(
        RddChannel, "cache_settings", {"spark.sql.warehouse.dir": "a setting that Spark refuses"}
    )
    kept, total = numbers(spark, 4, 2).keep(lambda rows: (rows, len(rows.table)))
    assert (total, values(kept), kept.cache.free_blocks) == (4, [0, 1, 2, 3], None)
    kept.release()


@pytest.mark.parametrize("partitions", [2, 34])
def test_a_data_error_arrives_as_itself_and_leaves_the_session_as_it_was(spark, partitions):
    def fail(rows):
        if 50 in rows.table["x"].to_pylist():
            raise BadValue("Column 'x' holds 50.", row=7)
        return rows, 1

    spark.sparkContext.setJobDescription("the user's own")
    before = state(spark)
    blocks = numbers(spark, 68, partitions)
    for attempt in blocks.keep, blocks.map(fail).map(lambda pair: 1).fold:
        with pytest.raises(BadValue, match=r"^Column 'x' holds 50\.$") as caught:
            attempt(fail if attempt == blocks.keep else int)
        assert caught.value.row == 7
    assert state(spark) == before
    spark.sparkContext.setJobDescription(None)


def test_other_failures_are_one_line(spark):
    blocks = numbers(spark, 4, 1)
    with pytest.raises(
        LrsparkError, match=r"^Spark failed while .*: ZeroDivisionError: division by zero\. [^\n]*$"
    ):
        blocks.fold(lambda rows: 1 / 0)
    with pytest.raises(LrsparkError, match=r"executors' Python has no module 'absent_library'"):
        blocks.fold(lambda rows: __import__("absent_library"))


def test_tasks_run_the_shipped_code_in_a_described_job(spark):
    def seen(rows):
        from pyspark import TaskContext

        import lrspark

        return [lrspark.__file__, TaskContext.get().getLocalProperty("spark.job.description")]

    where, description = numbers(spark, 1, 1).fold(seen)
    assert ".zip/lrspark" in where
    assert description.startswith("lrspark: ")

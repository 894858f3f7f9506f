import sys

import pyarrow.parquet as pq
import pytest

from deployment import (
    LOOPBACK,
    SCENARIOS,
    TRAIN,
    assert_same_model,
    assert_same_scores,
    finished,
    free_port,
    lrspark,
    succeeded,
)

pytestmark = pytest.mark.spark


@pytest.mark.parametrize("reader", ["auto", pytest.param("spark", marks=pytest.mark.cluster)])
def test_connect_trains_and_scores_like_the_local_engine(connect, small, tmp_path, reader):
    common = [small.data, "--master", connect, "--reader", reader]
    printed = succeeded(lrspark("train", "logistic", *common, *TRAIN, "--model", "model.json"), tmp_path)
    assert_same_model(printed, small.printed)
    succeeded(lrspark("score", "model.json", *common, "--output", "out"), tmp_path)
    assert_same_scores(pq.read_table(tmp_path / "out"), small.scores)


@pytest.mark.cluster
@pytest.mark.parametrize(
    "scenario",
    [
        "cache_is_used_and_released",
        "refused_caching",
        "unstable_frames",
        "streaming",
        "arrow_map",
        "rows_are_filtered",
        "batches_stay_large",
        "a_part_lacks_a_column",
        "a_cached_input_is_not_replaced",
        "changed_files_are_named",
        "skipped_lines_are_told_once",
        "times_follow_the_session",
    ],
)
def test_dataframes_on_connect(connect, tmp_path, scenario):
    succeeded([sys.executable, SCENARIOS, connect, scenario], tmp_path)


@pytest.mark.cluster
def test_a_server_that_shares_the_disk_gets_the_fast_reader(connect, small, tmp_path):
    done = finished(lrspark("evaluate", small.model, small.data, "--master", connect), tmp_path)
    assert "read by Arrow in Spark's tasks" in done.stderr


@pytest.mark.cluster
def test_an_absent_server_is_named_at_once(small, tmp_path):
    pytest.importorskip("grpc")
    master = f"sc://{LOOPBACK}:{free_port()}"
    done = finished(lrspark("evaluate", small.model, small.data, "--master", master), tmp_path)
    assert done.returncode == 1
    assert "No Spark Connect server" in done.stderr


def test_a_mistyped_url_does_not_show_its_token(small, tmp_path):
    pytest.importorskip("grpc")
    master = f"sc://{LOOPBACK}:{free_port()};token=secret"
    done = finished(lrspark("evaluate", small.model, small.data, "--master", master), tmp_path)
    assert done.returncode == 2
    assert "slash" in done.stderr
    assert "secret" not in done.stderr

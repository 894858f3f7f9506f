import os
import subprocess
import sys
import threading
import weakref
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import lrspark
from lrcore.dataset import InMemory
from lrcore.errors import DataError, UsageError
from lrspark.engines import local, resources, spill
from lrspark.engines.local import LocalBlocks, LocalSource, local_threads
from lrspark.engines.packing import pack, unpack
from lrspark.engines.threads import chained


def streamed(splits):
    return LocalBlocks([partial(iter, split) for split in splits], streamed=True)


@given(st.lists(st.lists(st.integers(), max_size=6), max_size=9), st.sampled_from([1, 2, 5]))
def test_threads_agree_with_the_plain_engine(splits, cores):
    flat = [block for split in splits for block in split]

    def outcome(blocks):
        kept, total = blocks.map(lambda n: n + 1).keep(lambda n: (2 * n, ([n], {n % 3: 1})))
        again, count = kept.map(str).keep(lambda text: (text, 1))
        kept.release()
        return total, count, again.fold(lambda text: text + ",")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "usable_cores", lambda: cores)
        assert outcome(streamed(splits)) == outcome(LocalBlocks.of(flat)) == outcome(InMemory(flat))


def block(seed):
    random = np.random.default_rng(seed)
    dense = random.random((300, 7), np.float32)
    return dense, np.asfortranarray(dense), sparse.csr_matrix(dense > 0.8), pa.array(["a", None, str(seed)])


def assert_same(left, right):
    np.testing.assert_array_equal(left[0], right[0])
    np.testing.assert_array_equal(left[1], right[1])
    assert (left[2] != right[2]).nnz == 0
    assert left[3] == right[3]


def test_unpacked_arrays_share_the_buffer():
    buffer = np.frombuffer(b"".join(pack(block(1))), np.uint8)
    assert_same(unpack(buffer), block(1))
    assert np.shares_memory(unpack(buffer)[1], buffer)


def test_blocks_past_the_budget_come_back_from_disk(monkeypatch):
    monkeypatch.setattr(local, "cache_budget", lambda: 50_000)
    kept, _ = LocalBlocks.of(range(9)).keep(lambda seed: (block(seed), None))
    for seed, found in enumerate(kept.fold(lambda each: [each])):
        assert_same(found, block(seed))
    assert 0 < len(kept.cache._held) < 9
    kept.map(len).release()
    kept.release()
    assert kept.cache._file.closed


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA to bind")
def test_more_data_than_the_memory_cap():
    program = """
import resource, numpy as np
from lrspark.engines import local, resources
local.usable_cores = resources.usable_cores = lambda: 2
resource.setrlimit(resource.RLIMIT_DATA, (700 << 20, 700 << 20))
kept, _ = local.LocalBlocks.of(range(60)).keep(lambda n: (np.full(15 << 20, n, np.uint8), None))
print(kept.fold(lambda block: int(block[-1])))
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment)
    assert done.stdout.strip() == str(sum(range(60))), done.stderr


def test_stated_memory(monkeypatch):
    monkeypatch.setenv("LRSPARK_MEMORY_MB", "1")
    assert resources.cache_budget() == 0
    monkeypatch.setenv("LRSPARK_MEMORY_MB", "2g")
    with pytest.raises(UsageError, match="LRSPARK_MEMORY_MB"):
        resources.cache_budget()


def test_a_cgroup_binds_cores_and_memory(tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("1000000\n")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    assert resources.usable_cores.__wrapped__() == 1
    assert resources.cache_budget() == 0


@pytest.mark.parametrize(
    "blocks", [LocalBlocks.of(range(99)), streamed([range(99)]), streamed([range(99)] * 9)]
)
def test_the_first_error_stops_every_thread(blocks):
    def fail(number):
        if number >= 40:
            raise DataError(f"block {number}")

    before = threading.active_count()
    with pytest.raises(DataError, match="block 40"):
        blocks.keep(lambda number: (number, fail(number)))
    assert threading.active_count() == before


def test_workers_wait_for_a_slow_consumer():
    made = []

    def endless(item):
        while True:
            made.append(item)
            yield item

    results = chained(endless, range(50), threads=2, depth=3)
    assert [next(results) for _ in range(10)] == [0] * 10
    results.close()
    assert len(made) < 25


def test_a_table_is_read_in_order_with_unique_keys():
    source = LocalSource(pa.table({"x": np.arange(700_000)}))
    keys, last = source.rows(["x"]).fold(lambda rows: ([rows.key], [rows.table["x"][-1].as_py()]))
    assert len(set(keys)) == len(keys) > 2
    assert last == sorted(last) and last[-1] == 699_999
    assert source.head(["x"]).num_rows == 10_000


def test_overlapping_calls_restore_blas():
    from threadpoolctl import threadpool_info, threadpool_limits

    with threadpool_limits(2):
        before, first, second = threadpool_info(), local_threads(), local_threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} <= {1}
        assert threadpool_info() == before


def test_blas_is_held_to_one_thread():
    from threadpoolctl import threadpool_info

    with local_threads():
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} <= {1}


def test_spilled_blocks_are_let_go_after_each_use(monkeypatch, tmp_path):
    maps, most, fetch = weakref.WeakSet(), [], spill.mmap.mmap

    def watched(*arguments, **keywords):
        maps.add(block := fetch(*arguments, **keywords))
        most.append(len(maps))
        return block

    random = np.random.default_rng(0)
    for part in range(16):
        columns = {"x": random.normal(size=70_000), "y": random.integers(2, size=70_000)}
        pq.write_table(pa.table(columns), tmp_path / f"{part}.parquet")
    monkeypatch.setenv("LRSPARK_MEMORY_MB", "1")
    monkeypatch.setattr(spill.mmap, "mmap", watched)
    lrspark.train_logistic(tmp_path, "y", l2=1e-3)
    assert 0 < max(most) <= 4

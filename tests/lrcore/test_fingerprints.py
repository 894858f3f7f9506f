"""Hashes of names and rows: equal for equal values, wherever they lie, and otherwise different."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from lrcore.profile.fingerprints import Fingerprints, of_names


@given(st.lists(st.text("ab é", max_size=30), min_size=1), st.integers(0, 3))
def test_a_name_has_one_hash_and_shares_it_with_no_other(names, skipped):
    hashes = of_names(pa.array(["pad"] * skipped + names, pa.large_string())[skipped:]).tolist()
    assert hashes == [of_names(pa.array([name], pa.large_string())).item() for name in names]
    assert len(set(hashes)) == len(set(names))


def test_rows_of_round_numbers_do_not_collide():
    bits = (np.arange(2**18) >> np.arange(18)[:, None] & 1).astype(float)
    times = 1.7e12 + np.array(np.divmod(np.arange(2**18), 512)) * 1000  # two columns, in milliseconds
    for values in bits, bits * 1024, times:
        prints = Fingerprints(values.shape[1], len(values), 0)
        prints.add_numbers(slice(None), values)
        assert len(np.unique(prints.finished())) > 0.999 * values.shape[1]

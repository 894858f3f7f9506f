import struct
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrcore.errors import DataError
from lrcore.mahout.binary import from_bytes, to_bytes
from lrcore.mahout.model import KINDS, MahoutModel, Recipe

SMALL = MahoutModel(Recipe("y", {"x": "n"}, 3, True, 0.1, 2.0), ("a", "b"), 9, *np.ones((3, 3)))
FINITE = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.dictionaries(st.text(), st.sampled_from(sorted(KINDS)), min_size=2),
    st.lists(st.text(), min_size=2, max_size=2, unique=True),
    st.sampled_from([1, 127, 128, 16_384]),
    st.tuples(st.booleans(), FINITE, FINITE),
    st.integers(0, 2**31 - 1),
)
def test_a_model_survives_the_file(types, labels, size, settings, step):
    (target, _), *predictors = types.items()
    vectors = np.random.default_rng(step).normal(size=(3, size))
    model = MahoutModel(Recipe(target, dict(predictors), size, *settings), tuple(labels), step, *vectors)
    back = from_bytes(to_bytes(model), "m.bin")
    assert (back.recipe, back.labels, back.step) == (model.recipe, model.labels, step)
    np.testing.assert_array_equal([back.beta, back.counts, back.visited], vectors)


def test_names_are_in_javas_modified_utf8():
    content = to_bytes(replace(SMALL, recipe=replace(SMALL.recipe, target="\0\U0001f600")))
    assert content.startswith(bytes.fromhex("0008 c080 eda0bd edb880"))
    with pytest.raises(DataError, match="too long"):
        to_bytes(replace(SMALL, labels=("a", "é" * 40_000)))


def test_every_cut_off_file_is_refused():
    content = to_bytes(SMALL)
    for length in range(len(content)):
        with pytest.raises(DataError, match=r"m\.bin .* ends early"):
            from_bytes(content[:length], "m.bin")
    with pytest.raises(DataError, match="more bytes"):
        from_bytes(content + b"\0", "m.bin")


def test_mangled_files_neither_crash_nor_allocate():
    content = to_bytes(SMALL)
    tracemalloc.start()
    for position in range(len(content)):
        for patch in (b"\0", b"\xff", b"\xed\xa0\xbd", b"\x7f\xff\xff\xff", struct.pack(">i", 9_999_999)):
            with suppress(DataError):
                model = from_bytes(content[:position] + patch + content[position + len(patch) :], "m.bin")
                assert len(model.beta) == 3
    huge = to_bytes(replace(SMALL, recipe=replace(SMALL.recipe, size=9_999_999)))
    with pytest.raises(DataError, match="ends early"):
        from_bytes(huge.replace(b"\x03\x03?", b"\x03\xff\xac\xe2\x04?"), "m.bin")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize(
    ("changes", "message"), [({"beta": np.full(3, np.nan)}, "NaN"), ({"labels": ("a",)}, "fewer than two")]
)
def test_a_model_that_mahout_trained_on_bad_data_is_refused(changes, message):
    with pytest.raises(DataError, match=message):
        from_bytes(to_bytes(replace(SMALL, **changes)), "m.bin")

"""Levels, labels and words, and telling which kind a column is."""

import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from column_support import infer_column
from lrcore.columns.cells import Cells
from lrcore.columns.labels import class_numbers, order_classes, to_labels, tokens_that_mean_missing
from lrcore.columns.levels import KEY_SEPARATOR, lookalikes, spelt, to_keys, to_levels
from lrcore.columns.names import Names
from lrcore.columns.words import to_words
from lrcore.errors import DataError


def read(array):
    levels = to_levels(Cells("c", array))
    return levels.names.take(levels.codes).to_pylist()


def words_of(texts):
    words = to_words(Cells("c", pa.array(texts, pa.string())))
    return [set(words.names.filter(pa.array(row)).to_pylist()) for row in words.present.toarray()]


@given(st.lists(st.none() | st.text(max_size=4) | st.sampled_from(["3.0", "TRUE", " a ", "e\u0301"])))
def test_a_level_is_the_same_in_any_block_and_encoding(values):
    for column in (values, values + [f"filler {number}" for number in range(40)]):
        array, expected = pa.array(column, pa.string()), [spelt(value or "") for value in column]
        assert (
            read(array) == read(array.dictionary_encode()) == read(array.cast(pa.large_string())) == expected
        )


@given(st.lists(st.none() | st.integers(-(10**6), 10**6)))
def test_a_code_is_the_same_level_in_every_type(codes):
    expected = ["" if code is None else str(code) for code in codes]
    for kind in (pa.int32(), pa.float32(), pa.float64(), pa.decimal128(12, 2)):
        assert read(pa.array(codes, kind)) == expected
    assert read(pa.array([None if code is None else f"{code}.0" for code in codes], pa.string())) == expected


def test_spelling_keeps_what_tells_levels_apart():
    assert read(pa.array(["007", "7", "NA", "a", "A", "1.10"])) == ["007", "7", "NA", "a", "A", "1.10"]
    assert read(pa.array([True, None])) == read(pa.array(["True", " "])) == ["true", ""]


@pytest.mark.parametrize("slip", ["PLUS", "plus.", "ｐｌｕｓ"])
def test_levels_that_look_alike_are_found(slip):
    assert lookalikes(Cells("c", pa.array(["plus", "basic", slip]))) == ["plus", slip]
    assert lookalikes(Cells("c", pa.array(["plus", " plus", "", "plus+"]))) == []


@given(st.lists(st.tuples(st.sampled_from(["a", "a,b", "", None]), st.integers(0, 3)), min_size=1))
def test_group_keys_read_back(rows):
    names, numbers = zip(*rows, strict=True)
    keys = to_keys(pa.table({"a": pa.array(names, pa.string()), "b": numbers}), ("a", "b"))
    found = [key.split(KEY_SEPARATOR) for key in keys.names.take(keys.codes).to_pylist()]
    assert found == [[name or "", str(number)] for name, number in rows]
    assert len(keys.names.unique()) == len(keys.names)


@given(st.permutations(["-1", "2", "10", "a2", "a10", "B"]))
def test_classes_are_in_natural_order(texts):
    assert order_classes(texts, None, "y") == ["-1", "2", "10", "a2", "a10", "B"]


def test_the_positive_class_can_be_chosen():
    assert order_classes(["no", "yes"], "NO", "y") == ["yes", "no"]
    assert order_classes(["0", "1"], 0.0, "y") == ["1", "0"]
    with pytest.raises(DataError, match="'maybe' is not a class"):
        order_classes(["no", "yes"], "maybe", "y")


def test_two_classes_in_several_spellings_are_not_taken_for_more():
    for texts in (["no", "yes", "Yes"], ["<=50K", ">50K", "<=50K.", ">50K."]):
        with pytest.raises(DataError, match="several ways"):
            order_classes(texts, None, "y")


def test_labels_match_across_spellings_and_an_unknown_one_is_named():
    labels = to_labels(Cells("y", pa.array(["+1", "1.0", "-1", "NA", None, " 1"])))
    assert class_numbers(labels, (-1, 1), "y").tolist() == [1, 1, 0, -1, -1, 1]
    with pytest.raises(DataError, match="'-1', which is not one of"):
        class_numbers(labels, (0, 1), "y")
    assert tokens_that_mean_missing({"yes", "no", "NA"}) == {"NA"}
    assert tokens_that_mean_missing({"EU", "AS", "SA", "NA"}) == set()


WORDS = ["cat", "naïve", "привет", "γάτα", "مرحبا", "שלום", "नमस्ते", "안녕", "b2b", "猫"]


@given(
    st.lists(st.lists(st.sampled_from(WORDS), max_size=6)),
    st.sampled_from([" ", ", ", "\n", "\xa0", "—", "。", " 🙂 "]),
    st.sampled_from([str, str.upper, lambda text: unicodedata.normalize("NFD", text)]),
)
def test_words_in_any_script_read_back(rows, between, change):
    assert words_of([change(between.join(row)) for row in rows]) == [set(row) for row in rows]


def test_unspaced_scripts_and_empty_texts():
    assert words_of(["我爱猫cat", None, " ", "?!"]) == [{"我", "爱", "猫", "cat"}, set(), set(), set()]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1", "2.5", "NA", ""], "numeric"),
        (["$1,200.50", "$3.00"], "numeric"),
        (["NA"] * 900 + ["1"], "numeric"),
        ([*map(str, range(100)), "12o"], "numeric"),
        (["1", "2", "3", "4+"] * 10, "categorical"),
        (["00123", "10001"] * 10, "categorical"),
        (["NA", "DE"], "categorical"),
        (["10-20", "20-30"] * 10, "categorical"),
        (["1.2.3", "1.2.4", "2.0.1"] * 10, "categorical"),
        (["TRUE", "false", ""], "boolean"),
        (["2024-01-31", "?"], "datetime"),
        (["2024-01-31 10:00:00 UTC"], "datetime"),
        (["2024-1-5", "2024-11-25"], "datetime"),
        ([f"order {number} came late" for number in range(30)], "text"),
        ([f"这个产品很好{number}" for number in range(30)], "text"),
        ([f"id-{number}" for number in range(30)], "identifier"),
        (["", " ", None], "empty"),
        ([[1.0, 2.0], None], "vector"),
        ([["a"]], "unsupported"),
        ([[1], [1, 2], [3, 4, 5]], "unsupported"),
        ([b"\xff"], "unsupported"),
    ],
)
def test_kinds(values, kind):
    assert infer_column(Cells("c", pa.array(values), ".")).kind == kind


def test_names_match_loosely_only_where_that_is_unambiguous():
    names = Names(["Age ", "x", "X ", "income"])
    assert (names["age"], names["x"]) == ("Age ", "x")
    with pytest.raises(DataError, match="could be"):
        names["X"]
    with pytest.raises(DataError, match="Did you mean 'income'"):
        names["incme"]


@pytest.mark.parametrize(
    ("kind", "low"), [("int8", -128), ("int32", 2000), ("int64", -(2**63)), ("uint64", 2**64 - 256)]
)
def test_close_whole_numbers_keep_their_spelling_at_the_ends_of_their_type(kind, low):
    values = [low + step for step in (255, 0, 7)] * 50
    keys = to_keys(pa.table({"c": pa.array(values, kind)}), ("c",))
    assert len(keys.names) == 3
    assert keys.names.take(keys.codes).to_pylist() == list(map(str, values))

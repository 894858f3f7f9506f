import csv
import gzip
import io

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrcore import dataset, limits
from lrcore.errors import DataError, UsageError
from lrspark.sources import quoting
from lrspark.sources.options import ReadOptions
from support import shared

CLEAN = "id,name,y\n00123,Zoë,1.5\n9223372036854775809,b c,2\n3,d,4\n"
EXPECTED = {"id": ["00123", "9223372036854775809", "3"], "name": ["Zoë", "b c", "d"], "y": ["1.5", "2", "4"]}
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=:\r\n" + CLEAN.replace(",", ":"),
    "mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed ends": CLEAN.replace("\n", "\r\n", 2),
    "no last break": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "notes": CLEAN.replace("3,d", "Second half\n3,d") + "Total,,7.5\nSource: survey, 2024\n",
    "padded notes": CLEAN + "Figures are provisional,,\n",
    "title": "Sales, by region\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "details": "Exported,2024-01-01\nTarget,y\n" + CLEAN,
    "title with commas": "Sales, north, 2024\n" + CLEAN.replace(",", ";"),
    "fence": f"```csv\n{CLEAN}```\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing in header": CLEAN.replace("\n", ",\n", 1),
    "trailing in rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty first column": "," + CLEAN.rstrip().replace("\n", "\n,"),
    "header spaces": CLEAN.replace("id,name,y", " id , name,y "),
    "space before quote": CLEAN.replace(",b c", ', "b c"'),
    "totals": CLEAN + "Total,,7.5\n\n",
    "totals with a dash": CLEAN + "Total,-,7.5\n",
    "totals with a word": CLEAN + "Total,All,0.75E+01\n",
    "several totals": CLEAN + "Subtotal,,7.5\nGrand total,,99\n",
    "units": CLEAN.replace("y\n", "y\n-,,(kg)\n"),
    "header again": CLEAN.replace("3,d", "id,name,y\n3,d"),
}


@pytest.mark.parametrize("needed", [(), ("Y",)])
@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_result(read, way, needed):
    assert read("t.csv", SAVED[way], needed=needed) == EXPECTED


def test_the_header_is_the_row_with_the_needed_columns(read):
    assert read("t.csv", "who,who,what\n" + CLEAN, needed=("y",)) == EXPECTED
    assert read("t.csv", "Sales\n" + CLEAN, needed=("y", "absent")) == EXPECTED
    assert list(read("t.csv", "a,b\nx,1\ny,2\n", needed=("y",))) == ["a", "b"]


def test_given_names(read):
    assert read("t.csv", "|note\n1, a\n2, b\n", names=("x", "y")) == {"x": ["1", "2"], "y": [" a", " b"]}
    assert read("t.csv", "x,y\n1,a\n", names=("x", "y")) == {"x": ["1"], "y": ["a"]}
    with pytest.raises(DataError, match=r"--names gives 3 names.*2 cells"):
        read("t.csv", "1,a\n", names=("x", "y", "z"))


def test_a_column_without_a_name_keeps_its_data(read):
    assert read("t.csv", ",x,y\n0,5,6\n1,7,8\n") == {"_c0": ["0", "1"], "x": ["5", "7"], "y": ["6", "8"]}


def test_one_column(read):
    assert read("t.csv", 'y\n1,5\n""\n\n2,25\n', needed=("y",)) == {"y": ["1,5", None, None, "2,25"]}


def test_a_row_blank_only_in_the_columns_read_is_kept(read):
    opened = read.open(read.write("t.csv", "a,b\n,1\n,\n2,3\n"))
    assert read.blocks(opened, ["a"])[0].table.to_pydict() == {"a": [None, None, "2"]}


@pytest.mark.parametrize(
    ("content", "mark"),
    [
        ("a;b\n1,5;2\n", b","),
        ("a;b\n1.234,5;2.000\n", b","),
        ("a;b\n1,234;0,125\n", b","),
        ("a;b\n1.5;31.01.2024\n", b"."),
        ('a,b\n"1,234",2\n', b"."),
        ('a,b\n"1,5",2\n', b","),
        ("a\tb\n1.234\t2\n", b"."),
        ("a;b\n" + "1;2\n" * 30_000 + "1,5;2\n", b","),
    ],
    ids=range(8),
)
def test_decimal_mark(read, content, mark):
    rows = read.blocks(read.open(read.write("t.csv", content)))[-1]
    assert rows.table.schema.field("a").metadata == {dataset.UNTYPED: mark}


def test_each_block_has_its_own_files_mark(read):
    read.write("d/1.csv", "a;b\n1,5;2\n")
    read.write("d/2.csv", "a;b\n1.5;2\n")
    marks = [rows.table.schema.field("a").metadata[dataset.UNTYPED] for rows in read.blocks(read.open("d"))]
    assert marks == [b",", b"."]


def test_a_doubtful_mark_must_be_named(read):
    with pytest.raises(DataError, match=r"'1,234'.*--decimal"):
        read("t.csv", "a;b\n1,234;2\n")
    assert read.open("t.csv", decimal=",").schema.field("a").metadata == {dataset.UNTYPED: b","}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", r"t\.csv, line 3 has 3 cells.*'3,4,5'"),
        ("a,b\r\n1,2\r\n\r\n3\r\n", r"line 4 has 1 cell"),
        ('a,b\n1,2\n3,"x\n5,6\n', "line 3 has a quote that is never closed"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "line 2 has a quote that is never closed"),
        ('a,b\n1,"x', "line 2 has a quote"),
        ("a,b,a\n1,2,3\n", "2 columns named 'a'"),
        ("a,b\n1,2\nx,é\n".encode("cp1252"), "line 3 is not UTF-8.*--encoding"),
        ("é,b\n1,2\n".encode("cp1252"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16"), "--encoding utf-16"),
        ("a,b,c\n1,2,3\n4;5;x y\n", "line 3 has 1 cell"),
        ("\n \n", "no data"),
        (",".join(f"c{i}" for i in range(limits.COLUMNS + 1)), "exceed the limit"),
    ],
    ids=range(12),
)
def test_faults_are_named(read, content, message):
    with pytest.raises(DataError, match=message):
        read("t.csv", content)


def test_total_as_an_ordinary_value_is_kept(read):
    assert read("t.csv", "a,b\nTotal,1\nShell,2\nTotal,3\n")["b"] == ["1", "2", "3"]


def test_totals_below_many_splits_are_skipped(read):
    content = "a,b\n" + "x,2\n" * 500 + "Total,1000\n"
    assert read.in_pieces("t.csv", content, 300, 100)["b"] == ["2"] * 500


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_named_encodings(read, encoding):
    assert read("t.csv", CLEAN.encode(encoding), encoding=encoding) == EXPECTED


@pytest.mark.parametrize(
    ("suffix", "codec"), [("gz", "gzip"), ("BZ2", "bz2"), ("zst", "zstd"), ("lz4", "lz4")]
)
def test_compression(read, suffix, codec):
    with pa.CompressedOutputStream(str(read.folder / f"t.CSV.{suffix}"), codec) as stream:
        stream.write(CLEAN.encode())
    assert read.table(f"t.CSV.{suffix}").to_pydict() == EXPECTED


@pytest.mark.parametrize("option", ["format", "separator", "quoting", "decimal", "encoding"])
def test_wrong_options(option):
    with pytest.raises(UsageError, match=f"--{option}"):
        ReadOptions(**{option: "nonsense"})


cells = st.text(st.sampled_from('"""\n\n\r,; aé'), max_size=8)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(cells, cells, cells), max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 60),
    st.integers(1, 60),
)
def test_round_trip_wherever_the_file_is_cut(read, rows, separator, quotes, split, chunk):
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator, quoting=quotes).writerows([("x", "y", "z"), *rows])
    table = read.in_pieces("t.csv", saved.getvalue(), split, chunk, needed=("x",))
    assert list(zip(*table.values(), strict=True)) == [tuple(cell or None for cell in row) for row in rows]


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.sampled_from(["1", "\n", '"', "a\n1,2\n3", ",\n", "", '5" nail']), st.integers(1, 40))
    ),
    st.integers(20, 200),
)
def test_boundaries_are_proved_far_from_the_top(read, runs, split):
    values = [value for value, count in runs[:8] for _ in range(count)]
    written = [v if v in ("1", '5" nail') else '"' + v.replace('"', '""') + '"' for v in values]
    content = "x,y\n" + "".join(f"{cell},{index}\n" for index, cell in enumerate(written))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quoting, "LONGEST_ROW", 24)
        table = read.in_pieces("t.csv", content, split, 50)
    assert table == {"x": [value or None for value in values], "y": list(map(str, range(len(values))))}


def test_text_that_reads_both_ways_is_followed_from_the_top(read, monkeypatch):
    monkeypatch.setattr(quoting, "LONGEST_ROW", 24)
    content = "x,y\n" + '",\n",",\n"\n' * 60
    assert read.in_pieces("t.csv", content, 37, 50) == {"x": [",\n"] * 60, "y": [",\n"] * 60}


def test_a_row_past_the_limit_is_refused_not_misread(read, monkeypatch):
    monkeypatch.setattr(quoting, "LONGEST_ROW", 24)
    with pytest.raises(DataError, match="line 2 starts a row that passes the limit"):
        read.in_pieces("t.csv", 'x,y\n1,"' + "2,3\n" * 100 + '"\n', 60, 50)


def test_public_files(read):
    adult = read.table(shared("data/adult/adult-train.csv"), names=tuple("abcdefghijklmno"))
    bank = read.table(shared("data/bank/bank-additional-full.csv"), needed=("y",))
    assert (adult.shape, bank.shape) == ((32_561, 15), (41_188, 21))
    assert bank.schema.field("euribor3m").metadata == {dataset.UNTYPED: b"."}


def test_long_cells_of_many_lines_and_quotes(read):
    content = "a,b\n" + ('1,"' + 'x""\n' * 20_000 + '"\n') * 5
    assert read.in_pieces("t.csv", content, 150_000, 100_000)["b"] == ['x"\n' * 20_000] * 5


def test_long_streams_are_read_to_the_end(read):
    rows = [f"{index},年é\n" for index in range(40_000)]
    members = gzip.compress(b"a,b\n") + gzip.compress("".join(rows).encode())
    wide = ("a,b\n" + "".join(rows)).encode("utf-16")
    for name, content, encoding in (("t.csv.gz", members, "utf-8"), ("t.csv", wide, "utf-16")):
        table = read.in_pieces(name, content, 50_000, 70_001, encoding=encoding)
        assert table == {"a": list(map(str, range(40_000))), "b": ["年é"] * 40_000}


@pytest.mark.parametrize("pieces", [(10**7, 10**7), (30_000, 70_000), (10**7, 70_000)])
def test_only_a_row_that_says_so_is_a_total_however_the_file_is_cut(read, pieces):
    rows = "a,b,c\n" + "first,5,1\n" * 9000 + "x,-2,1\ny,1,1\n" * 9000
    for last, count in (
        (",36000,27000", 27_001),
        ("Total,36000,", 27_000),
        ("sum,9,9", 27_000),
        ("Total,Paris,1", 27_001),
    ):
        assert len(read.in_pieces("t.csv", f"{rows}{last}\n", *pieces)["b"]) == count


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
def test_empty_lines_of_one_column_are_rows_wherever_the_file_is_cut(read, end, size):
    cells = [None, "1", None, None, "22", "3", None]
    content = "".join((cell or "") + end for cell in ["x", *cells])
    assert read.in_pieces("t.csv", content, size, size) == {"x": cells}


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021", "name,2020,2019", "400,402,y"])
def test_numbers_can_be_names(read, header):
    assert list(read("t.csv", f"{header}\n5,6,1\n7,8,0\n")) == header.split(",")


def test_one_column_of_words_is_not_divided_at_spaces(read):
    assert read("t.csv", "full name\nAnn Lee\nBo Chan\n") == {"full name": ["Ann Lee", "Bo Chan"]}


def test_a_quote_that_reads_both_ways_asks_for_the_flag(read):
    content = 'a\tb\nx\t"one\ny\ttwo"\n'
    with pytest.raises(DataError, match=r"line 2 opens a quote.*--quoting none"):
        read("t.tsv", content)
    assert read("t.tsv", content, quoting="none")["b"] == ['"one', 'two"']
    assert read("t.tsv", content, quoting="double")["b"] == ["one\ny\ttwo"]


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("a,b,\n#1,2\n# 2,3\n", ["#1", "# 2"]),
        ("a,\nred\ndark blue\n", ["red", "dark blue"]),
        ("a,b,c\nAnn Lee,1,2\n# Bo Chan,,\n", ["Ann Lee", "# Bo Chan"]),
        ('a,b\n5\\" nail,1\n', ['5\\" nail']),
        ("a,b\nMale,1\nTotal,3\nFemale,2\n", ["Male", "Total", "Female"]),
        ('"a" "b"\n"1" "5\\"  nail" 1\n"2" "x" 2\n', ['5"  nail', "x"]),
    ],
)
def test_rows_that_resemble_notes_are_kept(read, content, cells):
    assert read("t.csv", content)["a"] == cells

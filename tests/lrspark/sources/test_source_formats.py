"""JSON Lines, LIBSVM and ARFF, and damage to a file of any format."""

import gzip
import io
import json
import shutil
import subprocess
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrcore import dataset, limits
from lrcore.errors import DataError
from support import shared

WEKA_EXAMPLES = Path("/usr/share/doc/weka/examples")
WEKA_JAR = Path("/usr/share/java/weka.jar")
numbers = st.floats(allow_nan=False, allow_infinity=False)
sizes = st.integers(1, 200)


@given(
    st.lists(
        st.fixed_dictionaries(
            {"id": st.integers(-(2**63), 2**63 - 1)},
            optional={"x": numbers, "s": st.text(), "b": st.booleans(), "v": st.lists(numbers, max_size=3)},
        ),
        min_size=1,
    ),
    sizes,
    sizes,
)
def test_json_round_trip(read, records, split, chunk):
    content = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    keys = {key for record in records for key in record}
    assert read.in_pieces("t.jsonl", content, split, chunk) == {k: [r.get(k) for r in records] for k in keys}


def test_json_keys_and_types_that_come_late(read):
    early = '{"x": 1, "code": 7, "id": 1, "day": "2024-01-02", "geo": null}\n' * 2000
    late = '{"x": 1.5, "code": "A7", "id": 9999999999999999999, "new": true, "geo": {"lat": 2}}\n'
    table = read.in_pieces("t.jsonl", early + late, 30_000, 10_000)
    assert {key: [values[0], values[-1]] for key, values in table.items()} == {
        "x": [1, 1.5],
        "code": ["7", "A7"],
        "id": ["1", "9999999999999999999"],
        "day": ["2024-01-02", None],
        "new": [None, True],
        "geo.lat": [None, 2],
    }
    assert dataset.UNTYPED in read.open("t.jsonl").schema.field("code").metadata


def test_json_key_absent_from_a_part_is_null(read):
    read.write("d/1.jsonl", '{"a": 1}\n')
    read.write("d/2.jsonl", '```json\n{"b": {"c": 2}}\n  \n```\n')
    read.write("d/3.jsonl", '{"b": 3}\n{"b": {"c": 4}}\n')
    expected = {"a": [1, None, None, None], "b.c": [None, 2, None, 4], "b": [None, None, 3, None]}
    assert read.table("d").to_pydict() == expected


def test_json_with_free_form_keys_is_refused(read):
    with pytest.raises(DataError, match="exceed the limit"):
        read("t.jsonl", "".join(f'{{"k{index}": 1}}\n' for index in range(2 * limits.COLUMNS)))


@given(
    st.lists(st.tuples(numbers, st.dictionaries(st.integers(0, 2**31 - 1), numbers, max_size=4)), min_size=1),
    st.sampled_from(["\n", " \r\n", " # 1:2\n\n", "\r  "]),
    st.sampled_from(["", " qid:3"]),
    sizes,
    sizes,
)
def test_libsvm_round_trip(read, rows, end, query, split, chunk):
    lines = [f"{y:+}{query}" + "".join(f" {i}:{value}" for i, value in x.items()) + end for y, x in rows]
    table = read.in_pieces("t.libsvm", "".join(lines), split, chunk)
    assert table["label"] == [label for label, _ in rows]
    assert table["features"] == [
        {"type": 0, "size": None, "indices": sorted(x), "values": [x[i] for i in sorted(x)]} for _, x in rows
    ]


def test_libsvm_row_without_a_label(read):
    assert read("t.libsvm", "1:2 3:4\n1 2:1\n")["label"] == [None, 1]


def test_a9a_equals_scikit_learns_reading(read):
    datasets = pytest.importorskip("sklearn.datasets")
    x, y = datasets.load_svmlight_file(str(shared("data/a9a/a9a")), zero_based=True)
    table = read.table(shared("data/a9a/a9a"))
    indices = table["features"].combine_chunks().field("indices")
    assert np.array_equal(table["label"], y)
    assert np.array_equal(indices.flatten(), x.indices)
    assert np.array_equal(indices.offsets, x.indptr)


def quoted(text):
    for plain, escaped in (("\\", "\\\\"), ("'", "\\'"), ("\n", "\\n"), ("\r", "\\r")):
        text = text.replace(plain, escaped)
    return f"'{text}'"


LEVELS = ["a", "b c", "?", "it's, {x}%"]


@given(
    st.lists(
        st.tuples(
            st.none() | numbers,
            st.none() | st.sampled_from(LEVELS),
            st.none() | st.text(st.sampled_from("'\"\\%{},? \n\taé")),
            st.booleans(),
        )
    ),
    sizes,
    sizes,
)
def test_arff_round_trip(read, rows, split, chunk):
    content = "% about\n@RELATION r\n@attribute 'x 1' REAL\n"
    content += f"@attribute n {{{', '.join(map(quoted, LEVELS))}}}\n@attribute s string\n@data\n"
    for x, level, text, is_sparse in rows:
        cells = ["?" if x is None else repr(x), *("?" if v is None else quoted(v) for v in (level, text))]
        stored = [f"{i} {cell}" for i, cell in enumerate(cells) if cell != ("0.0", "'a'", "''")[i]]
        content += "{" + ", ".join(stored) + "} % sparse\n" if is_sparse else ",".join(cells) + "\n"
    table = read.in_pieces("t.arff", content, split, chunk)
    assert list(zip(*table.values(), strict=True)) == [row[:3] for row in rows]


def test_arff_dates_and_weights(read):
    content = (
        "@relation r\n@attribute a date\n@attribute b date \"dd MMM yyyy 'at' hh:mm:ss.SSS a Z\"\n@data\n"
        '2020-01-02T03:04:05,"03 Feb 2021 at 01:00:00.250 PM +0100"\n{0 ?}, {2.5}\n'
    )
    assert read("t.arff", content) == {
        "a": [datetime(2020, 1, 2, 3, 4, 5), None],
        "b": [datetime(2021, 2, 3, 12, 0, 0, 250_000), datetime(1970, 1, 1)],
        "(weight)": [1, 2.5],
    }
    assert read.open("t.arff").schema.metadata == {b"lrspark.weight": b"(weight)"}


def test_the_reference_arff_files_read(read):
    for path in shared("reference/weka/inputs").glob("*.arff"):
        lines = path.read_text().lower().partition("@data")[2].splitlines()
        assert read.table(path).num_rows == sum(line.strip()[:1] not in ("", "%") for line in lines), path


@pytest.mark.skipif(not (WEKA_JAR.exists() and shutil.which("java")), reason="needs Debian's weka package")
def test_wekas_examples_have_wekas_row_counts(read):
    paths = sorted(WEKA_EXAMPLES.glob("*.arff*"))
    counter = read.write(
        "Count.java",
        "class Count { public static void main(String[] paths) throws Exception { for (String path : paths)"
        " System.out.println(weka.core.converters.ConverterUtils.DataSource.read(path).numInstances()); } }",
    )
    weka = subprocess.run(["java", "-cp", WEKA_JAR, counter, *paths], capture_output=True, check=True)
    assert paths
    assert [read.table(path).num_rows for path in paths] == list(map(int, weka.stdout.split()))


ARFF = "@relation r\n@attribute x numeric\n@attribute c {a,b}\n@data\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", '[{"a": 1}]', "line 1 .*array"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "line 2 is not one whole JSON object"),
        ("t.jsonl", "null\n", "line 1"),
        ("t.jsonl", '{"a":' * 100_000, "line 1"),
        ("t.jsonl", b'{"a": "\xe9"}', "--encoding"),
        ("t.libsvm", "1 1:2\n0 1:2 1:3\n", "line 2 is not a LIBSVM row"),
        ("t.libsvm", "1 1:2\n\n0 :3\n1 1:1\n", "line 3"),
        ("t.libsvm", "1 -1:2\n", "line 1"),
        ("t.libsvm", "1 1:\n", "line 1"),
        ("t.libsvm", "1 4294967296:1\n", "line 1"),
        ("t.arff", ARFF + "1,a\n% note\n2,z\n", "line 7 has 'z' for 'c'"),
        ("t.arff", ARFF + "one,a\n", "line 5 has 'one' for 'x'"),
        ("t.arff", ARFF + "1\n", "line 5 has 1 values"),
        ("t.arff", ARFF + "{2 1}\n", "line 5 has the index 2"),
        ("t.arff", ARFF + "1,'a\n", "line 5 has a quote"),
        ("t.arff", "@relation r\n@attribute bag relational\n", "relational"),
        ("t.arff", "@relation r\n", "@data"),
        ("t.parquet", "a,b\n", r"t\.parquet cannot be read.*--format"),
        ("t.xlsx", "PK", "Save the data as CSV"),
    ],
    ids=range(19),
)
def test_faults_are_named(read, name, content, message):
    with pytest.raises(DataError, match=message):
        read(name, content)


def parquet_bytes():
    sink = io.BytesIO()
    pq.write_table(pa.table({"x": [1.5, 2.5], "s": ["a", "b"]}), sink)
    return sink.getvalue()


SAMPLES = {
    "csv": b'a,b,c\n1,"x\ny",2.5\n3,"z ""q""",4\n5,w,6\n',
    "jsonl": b'{"a": 1, "b": {"c": [1.5, 2]}}\n{"a": 2, "d": "\\u00e9"}\n',
    "libsvm": b"+1 qid:1 1:0.5 3:1 # c\n-1 2:1e3\n",
    "arff": b"@relation r\n@attribute d date yyyy-MM\n"
    b"@attribute c {a,'b c'}\n@data\n2020-01,a,{2}\n{1 'b c'}\n",
    "parquet": parquet_bytes(),
    "csv.gz": gzip.compress(b"a,b\n" + b"1,2\n" * 50, mtime=0),
}


@pytest.mark.parametrize("extension", ["csv", "jsonl", "libsvm", "arff", "parquet"])
def test_the_format_of_a_nameless_file_is_recognised(read, extension):
    assert read("part-00000", SAMPLES[extension]) == read(f"t.{extension}", SAMPLES[extension])


@pytest.mark.parametrize("extension", ["parquet", "csv.gz"])
def test_a_truncated_binary_file_is_refused(read, extension):
    for length in range(1, len(SAMPLES[extension]), 7):
        with pytest.raises(DataError):
            read(f"t.{extension}", SAMPLES[extension][:length])


@pytest.mark.parametrize("extension", SAMPLES)
@settings(max_examples=150)
@given(st.data())
def test_damage_gives_a_sound_table_or_a_data_error(read, extension, data):
    content = SAMPLES[extension]
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(content)))
        patch = data.draw(
            st.binary(max_size=2) | st.sampled_from([bytes([b]) for b in b"\"'\n\r,:{}[]%\\ 9"])
        )
        content = content[:start] + patch + content[start + data.draw(st.sampled_from([0, 1, 2, 9, 999])) :]
    with suppress(DataError):
        read.table(read.write(f"t.{extension}", content)).validate()


def test_an_arff_zone_name_means_the_same_on_every_machine(read):
    header = '@relation r\n@attribute a date "yyyy HH z"\n@data\n'
    assert read("t.arff", f"{header}'2020 12 GMT'\n") == {"a": [datetime(2020, 1, 1, 12)]}
    with pytest.raises(DataError, match="UTC or GMT"):
        read("t.arff", f"{header}'2020 12 EST'\n")

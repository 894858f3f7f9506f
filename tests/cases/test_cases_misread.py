"""Text files that once lost rows or were misread."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import lrspark
from lrcore.errors import DataError

CLEAN = "a,b\n1,2\n4,1\n2,3\n3,4\n"


@pytest.fixture(scope="module")
def line():
    """b = 2a + 1."""
    return lrspark.train_linear(pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [1.0, 3, 5, 7]}), "b", l2=0)


@pytest.fixture
def readers(engine):
    return ["auto", "spark"] if engine.spark else ["auto"]


@pytest.fixture
def skips(caplog):
    """Takes the notices of skipped lines that were logged since the last call."""

    def taken():
        found = [message for message in caplog.messages if message.startswith("Skipped")]
        caplog.clear()
        return found

    return taken


def test_empty_rows_and_rows_that_add_up_are_scored(engine, line, skips):
    scored = engine.score(line, engine.text("a,b\n1,2\n,\n4,1\n\n2,3\n3,4\n,10\n"))
    assert scored["b"].to_pylist() == ["2", None, "1", "3", "4", "10"]
    assert skips() == []


def test_one_notice_counts_what_every_command_skips(engine, readers, line, skips):
    path = engine.text(
        "Sales\nBy region\n\nid,a,b\nw,1,2\nx,4,1\nSouth\ny,2,3\nz,3,4\nTotal,10,10\nDraft only\n"
    )
    for reader in readers:
        model = engine.linear(path, "b", features=["a"], reader=reader)
        (notice,) = skips()
        assert all(part in notice for part in ("2 title lines", "2 note lines", "1 row of totals"))
        assert model.details["rows"] == 4 and notice in model.details["notices"]
        assert engine.score(line, path, reader=reader).num_rows == 4
        assert skips() == [notice]
    assert notice in engine.evaluate(line, path)["notices"]
    assert skips() == [notice]
    assert "1 row of totals" in lrspark.report(line, path, spark=engine.spark)
    assert skips() == [notice]


def test_a_notice_comes_once_from_cached_passes_and_validation(engine, noisy, skips):
    rows = pd.DataFrame(noisy()).to_csv(index=False)
    engine.logistic(engine.text(rows + "The end\n"), validation=engine.text("Held out\n" + rows))
    assert sorted(notice[:14] for notice in skips()) == ["Skipped 1 note", "Skipped 1 titl"]


@pytest.mark.parametrize(
    ("suffix", "content", "expected"),
    [
        (".jsonl", '```json\n{"a": 1, "b": 2}\n{"a": 2, "b": 5}\n{"a": 4, "b": 6}\n```\n', "2 note lines"),
        (".libsvm", "2 1:1\n# 9 1:9\n5 1:2\n6 1:4\n", "1 comment line"),
        (
            ".arff",
            "@relation r\n@attribute a real\n@attribute b real\n@data\n1,2\n%9,9\n2,5\n4,6\n",
            "1 comment",
        ),
    ],
    ids=["jsonl", "libsvm", "arff"],
)
def test_every_format_tells_what_it_skips(tmp_path, skips, suffix, content, expected):
    (path := tmp_path / f"t{suffix}").write_text(content)
    lrspark.train_linear(path, "label" if suffix == ".libsvm" else "b")
    (notice,) = skips()
    assert expected in notice


@pytest.mark.parametrize("before", [1, 12_000], ids=["early", "late"])
def test_quotes_escaped_as_spark_writes_them(engine, readers, line, before):
    written = [r'"27\" screen, curved"', r'"27\", curved"', r'"C:\\dir, \"x\""', r"C:\\plain"]
    path = engine.text("a,name\n" + "1,plain\n" * before + "".join(f"2,{cell}\n" for cell in written))
    for reader in readers:
        names = engine.score(line, path, reader=reader)["name"].to_pylist()
        assert names[before:] == ['27" screen, curved', '27", curved', r'C:\dir, "x"', r"C:\\plain"]


@pytest.mark.parametrize(("before", "separator"), [(10, "\t"), (12_000, "\t"), (12_000, ",")])
def test_stray_quotes_in_a_file_with_no_quoting(engine, readers, line, before, separator):
    names = ["plain"] * before + ['"Best nail', *["plain"] * 189, 'nail 5"', "plain"]
    rows = [("a", "name", "b"), *((str(n % 7), name, str(n % 5)) for n, name in enumerate(names))]
    path = engine.text("".join(separator.join(row) + "\n" for row in rows), ".txt")
    for reader in readers:
        assert engine.score(line, path, reader=reader)["name"].to_pylist() == names
    assert engine.linear(path, "b", features=["a"]).details["rows"] == len(names)


LAYOUTS = {
    "write.table": '"a" "b"\n"1" 1 2\n"2" 4 1\n"3" 2 3\n"4" 3 4\n',
    "write.table with tabs": "a\tb\nAnn\t1\t2\nBo\t4\t1\nCy\t2\t3\nDi\t3\t4\n",
    "write.table with commas": '"a","b"\n"w x",1,2\n"x",4,1\n"y",2,3\n"z",3,4\n',
    "spaces": CLEAN.replace(",", " "),
    "aligned": "    a   b\n  1.0   2\n 4.00   1 \n    2   3\n    3 4.0\n",
    "aligned with tabs": "a \t b\n1\t\t2\n4   1\n2\t 3\n3\t4\n",
    "subtotals": "a,b\n1,2\n4,1\nTotal,3\n2,3\n3,4\nTotal,7\nGrand total,10\n",
    "savetxt with a note": "# a b\n1 2\n4 1\n2 3\n3 4\nend of data\n",
    "printed frame": "   a  b\n0  1  2\n1  4  1\n2  2  3\n3  3  4\n",
    "notes": "a,b\n1,2\n4,1\nSecond half\n2,3\n3,4\n\nSource: survey\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_layouts_give_the_clean_result(engine, layout):
    slope = np.polyfit([1, 4, 2, 3], [2, 1, 3, 4], 1)[0]
    model = engine.linear(engine.text(LAYOUTS[layout], ".txt"), "b", l2=0)
    assert model.coefficients == pytest.approx({"a": slope})


def test_aligned_cells_may_hold_single_spaces(engine, line):
    path = engine.text("home town    a\nNew York     1\nRome        20\nSan Jose     3\n", ".txt")
    assert engine.score(line, path)["home town"].to_pylist() == ["New York", "Rome", "San Jose"]


@pytest.mark.parametrize("first", ["6,148,33.6,1", "6,148,red,1", "p1,148,33.6,1"])
def test_a_file_with_no_header_is_not_named_by_its_first_row(engine, first):
    path = engine.text(f"{first}\n2,85,red,0\n8,183,23.3,1\n3,89,28.1,0\n")
    with pytest.raises(DataError, match=r"no header.*--names"):
        engine.logistic(path, "1")


def _workbook():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return buffer.getvalue()


def _stata(version):
    pd.DataFrame({"a": [1, 2], "b": [3, 4]}).to_stata(buffer := io.BytesIO(), version=version)
    return buffer.getvalue()


def test_a_binary_file_is_named_for_what_it_is(engine):
    for suffix, content, kind in [
        (".csv", _workbook(), "Excel"),
        (".dta", _stata(114), "Stata"),
        (".dta", _stata(118), "Stata"),
        (".sas7bdat", bytes(12) + bytes.fromhex("c2ea8160b31411cf") + bytes(40), "SAS"),
    ]:
        (path := engine.path(suffix)).write_bytes(content)
        with pytest.raises(DataError, match=f"{kind}.*CSV") as raised:
            engine.linear(path, "b")
        assert "utf-16" not in str(raised.value)


def test_the_model_remembers_its_decimal_mark(engine, readers):
    path, saved = engine.text('a,b\n"1,125",3\n"2,125",5\n"8,125",17\n'), engine.path(".json")
    lrspark.save(engine.linear(path, "b", decimal=",", l2=0), saved)
    model = lrspark.load(saved)
    for reader in readers:
        assert engine.score(model, path, reader=reader)["prediction"].to_pylist() == pytest.approx([3, 5, 17])
    assert engine.score(model, engine.text("a,b\n0.125,0\n"))["prediction"].to_pylist() == pytest.approx([1])


@pytest.mark.parametrize("separator", [";", ","])
def test_validation_data_is_read_with_the_decimal_mark_of_training(tmp_path, separator):
    training, validation = tmp_path / "training.csv", tmp_path / "validation.csv"
    training.write_text("x;y\n" + "".join(f"{n},5;{n + 1},5\n" for n in range(60)))
    rows = (f'"{n},125"{separator}"{n + 1},125"\n' for n in range(1, 30))
    validation.write_text(f"x{separator}y\n" + "".join(rows))
    model = lrspark.train_linear(training, "y", validation=validation, shape="lines")
    assert model.fit.selection.held_out["rmse"] < 0.1


def test_thousands_in_training_are_not_decimals_in_scoring(engine):
    path = engine.text("a\tb\n1.125\t3\n2.125\t5\n8.521\t17\n", ".tsv")
    model = engine.linear(path, "b", decimal=",", l2=0)
    with pytest.raises(DataError, match=r"'1\.125'.*trained with.*--decimal"):
        engine.score(model, path)


@pytest.mark.parametrize(
    ("ending", "rows", "notice"),
    [
        ("Total,10,10\nAverage,2.5,2.5\nMax,4,4\n", 4, "3 rows of totals"),
        ("Mean,2.5,2.5\nTotal (all regions),10,10\n", 4, "2 rows of totals"),
        ("Average,2.5,2.5\n", 5, None),
        ("Note: late,5,5\n", 5, None),
    ],
)
def test_statistics_beside_a_total_are_not_rows(engine, line, skips, ending, rows, notice):
    path = engine.text("name,a,b\nw,1,2\nx,4,1\ny,2,3\nz,3,4\n" + ending)
    assert engine.score(line, path).num_rows == rows
    assert [notice in each for each in skips()] == [True] * bool(notice)


def test_closing_notes_may_hold_as_many_commas_as_a_row(engine, line, skips):
    path = engine.text(CLEAN + "\nSource: Office of Statistics, 2020\n# revised, 2021\n")
    assert engine.score(line, path)["b"].to_pylist() == ["2", "1", "3", "4"]
    assert "2 note lines" in skips()[0]


def test_lines_are_counted_in_files_that_have_no_rows(engine, line, skips):
    folder = engine.path()
    folder.mkdir()
    for day in range(100):  # enough for several splits, of which only one has rows
        (folder / f"day{day}.csv").write_text("Sales\n" + (CLEAN if day == 50 else "a,b\n"))
    assert engine.score(line, folder).num_rows == 4
    assert "100 title lines" in skips()[0]


def test_a_parquet_type_that_arrow_lacks_is_not_called_damage(tmp_path):
    polars = pytest.importorskip("polars")
    wide = polars.DataFrame({"a": polars.Series([1, 2, 4], dtype=polars.Int128), "b": [1.0, 2, 3]})
    wide.write_parquet(tmp_path / "wide.parquet")
    with pytest.raises(DataError, match=r"wide\.parquet has a column .* Int128"):
        lrspark.train_linear(tmp_path / "wide.parquet", "b")

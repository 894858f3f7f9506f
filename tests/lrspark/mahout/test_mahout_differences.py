"""Each difference from Mahout that docs/migration.md lists, apart from those the reference cases show."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import lrspark
from lrcore.errors import DataError, UsageError
from lrcore.mahout import binary
from lrspark.mahout.command import main

CLEAN = "x,w,y\n1,red,a\n2,blue,b\n-1,red,a\n"
TRAIN = "trainlogistic --input d.csv --output m.bin --target y --categories 2 --predictors x w --types n w"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(text=CLEAN, flags=""):
    Path("d.csv").write_bytes(text.encode())
    main(f"{TRAIN} --rate 1 {flags}".split())
    return Path("m.bin").read_bytes()


def run(text, capsys, flags=""):
    Path("t.csv").write_bytes(text.encode())
    capsys.readouterr()
    main(f"runlogistic --input t.csv --model m.bin {flags}".split())
    return capsys.readouterr()


def test_rows_of_empty_cells_are_counted_once(capsys):
    assert train(CLEAN + ",,\n\n , ,\n", "--passes 3") == train(CLEAN, "--passes 3")
    assert capsys.readouterr().err.count("Skipped 2 rows of empty cells") == 1


def imported():
    main(["import", "m.bin", "--model", "m.json"])
    return lrspark.load("m.json")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("x,w,y", "X,W,Y"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " ,\t"),
        CLEAN.replace("a\n", "a,\n"),
        'x,w,y,note\n1,red,a,"two\nlines"\n2, "blue" ,b, "more, \n lines"\n-1,red,a ,\n',
    ],
)
def test_ordinary_variants_of_a_file_give_the_clean_model(text, capsys):
    assert train(text) == train(CLEAN)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("cell", ["", "NA", "?", "NaN", "Infinity", "1e999", "0x1p9999", "1_000"])
def test_a_cell_that_is_no_finite_number_is_named(cell):
    with pytest.raises(DataError) as caught:
        train(CLEAN + f"{cell},red,a\n")
    assert f"d.csv: Column 'x' holds {cell!r}" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("x,w,y\n", "", "no rows"),
        ("x,w,y\n1,red,a\n", "", "only one class"),
        ("x,y\n1,a\n", "", "no column 'w'"),
        ("x,w,y,z\n1 , red,a,0\n2,red,b\n", "", "line 3 has 3 cells"),
        ("x,w,y,x\n1,red,a,0\n2,red,b,1\n", "", "'x'"),
        (CLEAN + "1e308,red,a\n", "--rate 1e9", "overflowed"),
    ],
)
def test_unusable_data_leaves_the_old_model(text, flags, message):
    old = train()
    with pytest.raises(DataError, match=message):
        train(text, flags)
    assert Path("m.bin").read_bytes() == old


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--categories 3", "lrspark train logistic"),
        ("--scores", "unrecognized"),
        ("--types Numeric", "invalid choice"),
        ("--features 0", "--features"),
        ("--features 2000000000", "--features"),
        ("--passes 0", "--passes"),
        ("--rate nan", "--rate"),
        ("--lambda -1", "--lambda"),
        ("--predictors x y", "is the target"),
        ("--output ./d.csv", "input"),
    ],
)
def test_wrong_usage_is_refused(flags, message):
    with pytest.raises(UsageError, match=message):
        train(flags=flags)
    assert Path("d.csv").read_text() == CLEAN


def test_there_is_no_bundled_donut_file():
    with pytest.raises(DataError, match=r"donut\.csv"):
        train(flags="--input donut.csv")


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (CLEAN, "--passes 3334", ["stops learning", "10,002", "lrspark train logistic"]),
        (CLEAN, "--features 1", ["'Intercept Term', 'x'", "lrspark train logistic"]),
        (CLEAN + "3,red,b,surplus\n", "", ["d.csv has rows with more cells"]),
    ],
)
def test_the_recipes_limits_are_named_on_standard_error(text, flags, words, capsys):
    train(text, flags)
    printed = capsys.readouterr()
    assert all(part in printed.err for part in words)
    assert "Notice" not in printed.out


def test_auc_uses_every_row(capsys):
    train()
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=60_000), np.arange(60_000) % 2
    x[:20_000] += 3 * labels[:20_000]  # Mahout's sample would over-represent these first rows
    text = "x,w,y\n" + "".join(f"{value},red,{'ab'[label]}\n" for value, label in zip(x, labels, strict=True))
    assert run(text, capsys, "--auc").out == f"AUC = {roc_auc_score(labels, x):.2f}\n"


def test_scoring_one_class_says_that_auc_is_undefined(capsys):
    train()
    printed = run("x,w,y\n1,red,a\n", capsys)
    assert [line.split()[0] for line in printed.out.splitlines()] == ["AUC", "confusion:", "entropy:"]
    assert "AUC = 0.50" in printed.out
    assert "undefined" in printed.err


def test_predictors_are_stored_in_the_order_given():
    model = binary.from_bytes(train(flags="--predictors x w x --types w t n"), "")
    assert list(model.recipe.types.items()) == [("x", "n"), ("w", "t")]


def test_an_imported_model_scores_unlabelled_rows_with_gaps():
    train(CLEAN.replace(",a", ",yes").replace(",b\n", ",no\n"))
    model = imported()
    scored = lrspark.score(model, pa.table({"x": [None, 0.0, 9.0], "w": [None, "", "blue"]}))
    assert scored["probability"][0] == scored["probability"][1]
    assert (model.classes[1], scored["prediction"][2].as_py()) == ("no", "no")


def test_an_imported_model_keeps_spellings_and_trims_a_text_files_cells():
    train("x,w,y\n0,TRUE,a\n0,3.0,b\n0,true,b\n0,3,a\n")
    model = imported()
    Path("t.csv").write_text('x,w\n0, TRUE\n0," TRUE "\n0,3.0\n0,true\n0,3\n')
    assert lrspark.score(model, "t.csv")["prediction"].to_pylist() == ["a", "a", "b", "b", "a"]


def test_labels_that_spell_one_class_are_not_imported(capsys):
    text = "x,w,y\n1,red,1\n2,blue,1.0\n"
    train(text)
    assert run(text, capsys, "--auc").out == "AUC = 1.00\n"
    with pytest.raises(DataError, match="two spellings"):
        imported()


def test_a_damaged_imported_model_is_refused():
    train()
    imported()
    document = json.loads(Path("m.json").read_text())
    document["terms"][1]["size"] = 10**12
    Path("m.json").write_text(json.dumps(document))
    with pytest.raises(DataError, match="damaged"):
        lrspark.load("m.json")

"""Input that has broken other tools: labels, types, names and bad cells. Each test runs on both engines."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

import lrspark
from lrspark import DataError


def csv_of(columns):
    lines = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


@pytest.mark.parametrize("classes", [(0, 1), (1, 2), (-1, 1), ("no", "yes"), (False, True)], ids=str)
def test_the_later_label_is_positive_whatever_comes_first_or_most(engine, noisy, classes):
    data = noisy(intercept=1.0)
    order = np.argsort(-data["y"], kind="stable")
    data = {name: values[order] for name, values in data.items()}
    expected = lrspark.train_logistic(pa.table(data), "y", l2=0.01)
    model = engine.logistic(data | {"y": np.array(classes)[data["y"]]}, l2=0.01)
    swapped = engine.logistic(engine.text(csv_of(data | {"y": np.array(classes)[1 - data["y"]]})), l2=0.01)
    assert repr(model.classes) == repr(swapped.classes) == repr(classes)
    assert model.coefficients == approx(expected.coefficients, abs=1e-5)
    assert swapped.slopes == approx(-model.slopes, abs=1e-5)
    assert swapped.intercept == approx(-model.intercept, abs=1e-5)


def test_csv_parts_match_by_name(engine):
    folder = engine.path()
    folder.mkdir()
    (folder / "one.csv").write_text("age,y\n1,3\n2,5\n")
    (folder / "two.csv").write_text("y,age\n7,3\n9,4\n")
    model = engine.simple(folder)
    assert (model.coefficients["age"], model.intercept) == approx((2, 1))
    (folder / "two_more.csv").write_text("y,height\n7,3\n9,4\n")
    with pytest.raises(DataError, match=r"two_more\.csv"):
        engine.simple(folder, features="age")


def test_missing_tokens_leave_a_column_numeric_and_are_levels_in_text(engine):
    x = ["65.0", "NA", "94.4", "", "?", "NaN", "null", "N/A", "70", "80.5"]
    y = [130, 1, 188.8, 2, 3, 4, 5, 6, 140, 161]
    path = engine.text(csv_of({"x": x, "country": ["NA", "DE"] * 4 + ["FR", "DE"], "y": y}))
    [ranked] = engine.simple(path).details["ranking"]
    assert (ranked["slope"], ranked["missing"]) == (approx(2), 6)
    model = engine.linear(path, l2=1)
    assert model.describe()["columns"] == {"x": "numeric", "country": "categorical"}
    assert "country=NA" in model.coefficients


def test_a_late_typing_error_is_named_and_a_late_fraction_is_a_number(engine):
    top = "x,y\n" + "".join(f"{row % 97},{2 * (row % 97)}\n" for row in range(50_000))
    with pytest.raises(DataError, match=r"item0\.csv.*'x'.*'12o\.5'"):
        engine.linear(engine.text(top + "12o.5,3\n"))
    model = engine.linear(engine.text(top + "1.5,3\n"), l2=0)
    assert (model.coefficients, model.details["rows"]) == ({"x": approx(2, abs=1e-12)}, 50_001)


def test_a_column_empty_at_the_top_is_still_used(engine):
    path = engine.text("x,y\n" + ",0\n" * 11_000 + "1,2\n2,4\n3,6\n")
    assert engine.simple(path).coefficients == {"x": approx(2)}


@pytest.mark.parametrize(
    ("content", "message"),
    [("x,y\n1,a\n2,a\n", "only one class"), ("x,y\n", "no rows"), ("x,y\n1,\n2,\n", "No row has a value")],
)
def test_nothing_to_learn_is_an_error_that_leaves_the_old_model(engine, noisy, capsys, content, message):
    old = engine.path(".json")
    lrspark.save(lrspark.train_simple(pa.table(noisy()), "y"), old)
    saved = old.read_bytes()
    assert engine.command("train", "logistic", engine.text(content), "--target", "y", "--model", old) == 1
    assert message in capsys.readouterr().err
    assert old.read_bytes() == saved


def test_scoring_takes_every_row_and_counts_the_gaps(engine, noisy):
    data = noisy() | {"plan": ["basic", "plus", "gold"] * 100}
    model = lrspark.train_logistic(pa.table(data), "y", l2=0.01)
    new = {"extra": [7, 8, 9], "plan": ["never seen", None, "plus"], "b": [0.0, 1, 2], "a": [1.0, 2, None]}
    slopes = model.coefficients
    margins = model.intercept + slopes["a"] * np.array([1, 2, data["a"].mean()]) + slopes["b"] * np.arange(3)
    margins[2] += slopes["plan=plus"]
    for given in (new, engine.frame(new)):
        scored = engine.score(model, given)
        assert scored.column_names == [*new, "prediction", "probability"]
        assert scored["probability"].to_pylist() == approx(1 / (1 + np.exp(-margins)), abs=1e-12)
    counts = engine.write(model, new, engine.path(".csv"))
    assert (counts["rows"], counts["missing"], counts["unseen"]) == (3, {"a": 1, "plan": 1}, {"plan": 1})
    with pytest.raises(DataError, match="no column 'a'"):
        engine.score(model, {"b": [1.0], "plan": ["plus"]})


def test_a_sparse_file_may_lack_a_feature(engine):
    path = engine.text("3 1:1 3:1\n1 1:1\n2 3:1\n0 2:0\n4 2:1\n", ".libsvm")
    model = engine.linear(path, target="label", l2=0)
    scored = engine.score(model, engine.text("0 1:2\n", ".libsvm"), keep=[])
    assert scored["prediction"].to_pylist() == approx([2])


def test_awkward_names_come_back_unchanged(engine):
    values = np.random.default_rng(0).normal(size=(4, 30))
    data = dict(zip(["a.b", "a b", "a`b", "年龄"], values, strict=True)) | {"y.1": [1, 2, 3, 4] @ values}
    for given in (data, engine.frame(data)):
        model = engine.linear(given, "y.1")
        assert model.coefficients == approx({"a.b": 1, "a b": 2, "a`b": 3, "年龄": 4})
        scored = engine.score(model, given)
        assert scored.column_names == [*data, "prediction"]
        assert np.array(scored["prediction"]) == approx(data["y.1"])
    clashing = engine.frame(data | {"prediction": np.zeros(30)})
    with pytest.raises(DataError, match="--prefix"):
        engine.score(model, clashing)
    assert engine.score(model, clashing, prefix="new_").column_names[-2:] == ["prediction", "new_prediction"]


def test_every_column_type_is_usable(engine):
    whole = np.random.default_rng(0).integers(0, 200, (7, 60))
    start = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    data = {
        "decimal": pa.array([Decimal(int(value)) / 100 for value in whole[0]], pa.decimal128(9, 2)),
        "boolean": whole[1] % 2 == 1,
        "date": pa.array([start.date() + datetime.timedelta(int(value)) for value in whole[2]]),
        "timestamp": pa.array([start + datetime.timedelta(seconds=int(value)) for value in whole[3]]),
        "float32": (whole[4] + 2**23).astype(np.float32),
        "unsigned": (whole[5] + 2**31).astype(np.uint32),
        "dictionary": pa.array(np.where(whole[6] > 150, "rare", "usual")).dictionary_encode(),
        "y": whole[[0, 2, 3, 4, 5]].sum(axis=0) + whole[1] % 2 + (whole[6] > 150),
    }
    expected = {"decimal": 100, "boolean": 1, "date": 1 / 86_400_000, "timestamp": 1e-3}
    expected |= {"float32": 1, "unsigned": 1, "dictionary=rare": 1}
    for given in (data, engine.frame(data)):
        model = engine.linear(given, l2=0)
        assert model.coefficients == approx(expected, rel=1e-9)
        assert np.array(engine.score(model, given, keep="y")["prediction"]) == approx(data["y"], abs=1e-4)


def test_three_thousand_columns(engine):
    values = np.random.default_rng(0).normal(size=(3000, 100))
    data = {f"x{number}": column for number, column in enumerate(values)} | {"y": values[7] > 0}
    frame = engine.frame(data)
    model = engine.logistic(frame, l2=0.1)
    assert max(model.coefficients, key=model.coefficients.get) == "x7"
    expected = 1 / (1 + np.exp(-model.intercept - model.slopes[:, 0] @ values))
    assert np.array(engine.score(model, frame, keep="y")["probability"]) == approx(expected, abs=1e-12)


def test_ids_and_keys_are_left_out(engine, noisy):
    ids = [f"user-{row}" for row in range(300)]
    model = engine.logistic(noisy() | {"id": ids, "key": [f"k/{row % 290}" for row in range(300)]}, l2=0.01)
    assert list(model.coefficients) == ["a", "b"]
    assert all(name in " ".join(model.details["notices"]) for name in ("'id'", "'key'"))


def test_a_unit_in_the_cells_is_named(noisy):
    sizes, terms = [f"{row % 40}.5 GB" for row in range(300)], ["36 months", "60 months"] * 150
    model = lrspark.train_logistic(pa.table(noisy() | {"size": sizes, "term": terms}), "y", l2=0.01)
    [notice] = [notice for notice in model.details["notices"] if "unit" in notice]
    assert "'size'" in notice and "'0.5 GB'" in notice and "'term'" not in notice


@pytest.mark.parametrize("options", [{"numeric": ["term"]}, {"formula": "a + log(term)"}])
def test_a_column_that_is_named_as_a_number_may_have_a_unit(noisy, options):
    months = [36, 60, 60] * 100
    plain, written = (
        lrspark.train_logistic(pa.table(noisy() | {"term": term}), "y", l2=0.01, **options)
        for term in (months, [f"{each} months" for each in months])
    )
    assert dict(written.coefficients) == pytest.approx(dict(plain.coefficients), abs=1e-5)
    with pytest.raises(lrspark.DataError, match="'3 years', but the column's numbers are in 'months'"):
        lrspark.score(written, pa.table({"a": [0.0], "b": [0.0], "term": ["3 years"]}))


def test_a_slip_among_plain_numbers_is_not_a_unit(noisy):
    table = pa.table(noisy() | {"size": ["5k", "5k", *map(str, range(298))]})
    with pytest.raises(lrspark.DataError, match="'5k', which is not a number"):
        lrspark.train_logistic(table, "y", l2=0.01, numeric=["size"])


@pytest.mark.parametrize("stray", ["2M", "500"])
def test_mixed_units_are_not_read_as_one(noisy, stray):
    views = [f"{row % 23}.5k" for row in range(290)] + [stray] * 10
    model = lrspark.train_logistic(pa.table(noisy() | {"views": views}), "y", l2=0.01)
    assert model.encoding.columns["views"].kind == "categorical"
    assert f"numbers in 'k', but {stray!r} is not" in " ".join(model.details["notices"])


def test_ids_pass_through_scoring_unchanged(engine):
    model = lrspark.train_simple(pa.table({"x": [1, 2, 3], "y": [2, 4, 6]}), "y")
    path, output = engine.text("zip,id,x\n00123,9223372036854775807,1\n00007,,2\n"), engine.path(".csv")
    engine.write(model, path, output)
    [written] = output.glob("*.csv") if output.is_dir() else [output]
    rows = [line.split(",")[:2] for line in written.read_text().splitlines()[1:]]
    assert rows == [["00123", "9223372036854775807"], ["00007", ""]]
    typed = {"zip": ["00123", None], "id": [2**63 - 1, None], "x": [1, 2]}
    for given in (typed, engine.frame(typed)):
        assert engine.score(model, given).select(list(typed)).to_pydict() == typed


def test_formulas_stay_text_in_a_spreadsheet(engine):
    model = lrspark.train_simple(pa.table({"x": [1, 2, 3], "y": [2, 4, 6]}), "y")
    formulas = ["=1+1", '=HYPERLINK("a","b")', "@SUM(A1)", "-2+3+cmd|'/C x'!A0", "\t=A1", "+IF(1,\n2)"]
    others = [
        "-5",
        "+1 (555) 0100",
        "-Nx3_ab",
        "@handle",
        "a=b",
        "=",
        "-",
        "f(x)",
        "=>50K",
        "- good (mostly)",
    ]
    cells = formulas + others
    output = engine.path(".csv")
    engine.write(model, engine.frame({"=note": cells, "x": list(range(len(cells)))}), output)
    files = sorted(output.glob("*.csv")) if output.is_dir() else [output]
    written = pd.concat(pd.read_csv(file, keep_default_na=False) for file in files).sort_values("x")
    assert written["'=note"].astype(str).tolist() == ["'" + cell for cell in formulas] + others


def test_output_never_harms_an_input_or_an_earlier_output(engine):
    model = lrspark.train_simple(pa.table({"x": [1, 2, 3], "y": [2, 4, 6]}), "y")
    path = engine.text("x\n1\n2\n")
    for output in (path, path.parent):
        with pytest.raises(lrspark.LrsparkError, match="input"):
            engine.write(model, path, output, overwrite=True)
    assert path.read_text() == "x\n1\n2\n"
    output = engine.path(".parquet")
    engine.write(model, path, output)
    with pytest.raises(DataError, match="oops"):
        engine.write(model, engine.text("x\n" + "1\n" * 200_000 + "oops\n"), output, overwrite=True)
    assert lrspark.score(model, output, keep="prediction", prefix="_")["prediction"].to_pylist() == [2, 4]


def test_an_unknown_status_is_set_against_the_labels_of_training(noisy):
    table = pa.table(noisy() | {"y": ["late", "lost", "paid"] * 100})
    model = lrspark.train_logistic(table, "y", positive=["late", "lost"], l2=0.01)
    assert model.details["settings"]["positive"] == ["late", "lost"]
    with pytest.raises(lrspark.DataError, match=r"'sold', .* labels: 'late', 'lost', 'paid'\."):
        lrspark.evaluate(model, pa.table(noisy() | {"y": ["sold", "paid"] * 150}))

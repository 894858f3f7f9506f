"""`export --format csv`."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import lrspark
from lrspark.cli.main import main
from shaped_data import shaped_model
from support import ROOT


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 600))
    groups = random.choice(["a", "=1+1", '-2+3,"b"'], 600, p=[0.5, 0.3, 0.2])
    return pd.DataFrame({"x": x, "g": groups, "y": x + noise, "label": (x + 2 * noise > 0).astype(int)})


def exported(model):
    return pd.read_csv(io.StringIO(lrspark.export(model, format="csv")), float_precision="round_trip")


def test_a_logistic_table_is_statsmodels(rows):
    table = exported(lrspark.train_logistic(rows, "label", exclude=["y"], l2=0)).set_index("term")
    design = pd.get_dummies(rows[["x", "g"]], prefix_sep="=", dtype=float).drop(columns="g=a")
    peer = sm.Logit(rows.label, design.assign(**{"(intercept)": 1.0})).fit(disp=False)
    ends = peer.conf_int()
    expected = {"coefficient": peer.params, "se": peer.bse, "statistic": peer.tvalues, "p": peer.pvalues}
    expected |= {"low": ends[0], "high": ends[1], "odds_ratio": np.exp(peer.params)}
    expected |= {"odds_ratio_low": np.exp(ends[0]), "odds_ratio_high": np.exp(ends[1])}
    for name, values in expected.items():
        assert table[name].drop("g=a").to_dict() == pytest.approx(values.to_dict(), rel=1e-5)
    assert table.loc["g=a", ["coefficient", "note"]].tolist() == [0, "reference level"]


def test_groups_and_classes_have_their_own_rows_and_stay_text(rows):
    named = rows.rename(columns={"x": "@x"})
    table = exported(lrspark.train_linear(named, "y", features=["@x"], by="g", l2=0))
    slopes = table[table.term == "'@x"].fillna({"group": ""}).set_index("group").coefficient
    for group, own in [("", rows), *rows.groupby("g")]:
        cell = group if group in ("", "a") else f"'{group}"
        assert slopes[cell] == pytest.approx(np.polyfit(own.x, own.y, 1)[0])
    model = lrspark.train_logistic(rows, "g", features=["x"], l2=0.1)
    table = exported(model).set_index(["class", "term"])
    assert len(table) == 6 and "odds_ratio" not in table
    assert table.coefficient["'=1+1", "x"] == model.coefficients["=1+1"]["x"]


def test_curves_and_pairs_are_all_there():
    model = shaped_model("added")
    table = exported(model).set_index("term")
    assert table.coefficient.to_dict() == {"(intercept)": model.intercept} | model.coefficients


@pytest.mark.parametrize("name", ["linear", "linear_by_group", "logistic", "multiclass", "simple"])
def test_the_command_takes_a_file_of_format_1(name, tmp_path, capsys):
    command = ["export", str(ROOT / f"tests/lrcore/model/version1/{name}.json"), "--format", "csv"]
    assert main(command) == 0
    printed, path = capsys.readouterr().out, tmp_path / "terms.csv"
    assert "age" in [row["term"] for row in csv.DictReader(io.StringIO(printed))]
    path.write_text("term,coefficient\nmine,1\n")
    command += ["--output", str(path)]
    assert [main(command), main([*command, "--overwrite"]), main(command)] == [2, 0, 0]
    assert path.read_text() == printed


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs --dialect and --table"), ({"format": "csv", "table": "t"}, "--table does not apply"),
     ({"format": "xls"}, "sql or csv")],
)  # fmt: skip
def test_each_format_has_its_own_options(rows, options, message):
    with pytest.raises(lrspark.UsageError, match=message):
        lrspark.export(lrspark.train_simple(rows, "y"), **options)

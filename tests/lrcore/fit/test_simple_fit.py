"""Simple regression against Weka 3.8, NIST and statsmodels.

weka/ holds this project's own small inputs, and the figures that Weka 3.8 gave for them.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.stats import linregress

import lrspark
from lrcore.context import RunContext
from lrcore.dataset import InMemory, Rows
from lrcore.fit.simple import train_simple
from lrcore.profile.moments import Groups, Moments
from lrcore.settings import Settings
from lrspark.cli.render import model_text
from support import shared

WEKA = Path(__file__).with_name("weka")
OWN = {case["name"]: case for case in json.loads((WEKA / "expected.json").read_text())}
THIRD_PARTY = [
    "cpu", "cpu-vendor-refused", "cpu-vendor-dropped", "iris-petalwidth", "iris-nominal-class", "glass-ri",
    "norris", "longley",
]  # fmt: skip
# Where Weka is wrong or refuses. Each has its own test below.
DEFECTS = ("constant-inexact", "constant-class", "cpu-vendor-refused")


def weka_case(name):
    if name in OWN:
        return OWN[name], WEKA / OWN[name]["input"]
    folder = shared("reference/weka")
    [case] = [case for case in json.loads((folder / "expected.json").read_text()) if case["name"] == name]
    return case, folder / case["input"]


def trained(name):
    case, path = weka_case(name)
    return lrspark.train_simple(path, case["class"], exclude=case["drop"])


def close(expected):
    return approx(expected, rel=1e-9, abs=1e-13)


def test_every_input_has_wekas_figures():
    assert {case["input"] for case in OWN.values()} == {path.name for path in WEKA.glob("*.arff")}


def test_every_case_of_the_reference_is_run():
    reference = json.loads(shared("reference/weka/expected.json").read_text())
    assert {case["name"] for case in reference} == {*OWN, *THIRD_PARTY}


@pytest.mark.parametrize("name", [name for name in (*OWN, *THIRD_PARTY) if name not in DEFECTS])
def test_weka_case(name):
    case, path = weka_case(name)
    expected = case["weka_3_8"]
    if "error" in expected:
        with pytest.raises(lrspark.DataError, match=r"no rows|No row has|must be a number"):
            trained(name)
        return
    model = trained(name)
    assert model.details["attribute"] == expected["attribute"]
    assert model.details["slope"] == approx(expected["slope"], rel=1e-9, abs=0)
    assert model.intercept == close(expected["intercept"])
    # Near 1e9, a prediction is only as exact as its terms.
    predictions = lrspark.score(model, path)["prediction"].to_pylist()[:10]
    rounding = 1e-13 + 1e-15 * abs(model.intercept)
    assert predictions == approx(expected["first_predictions"], rel=1e-9, abs=rounding)
    if expected["prediction_if_missing"]:
        assert model.if_missing == close(expected["prediction_if_missing"])
    more = case.get("weka_3_8_additional_stats", {})
    if "df" in more and name != "large-offset":
        intercept, slope = model.details["inference"].values()
        ours = {"se_slope": slope["se"], "se_intercept": intercept["se"], "r2": model.details["r2"]}
        ours |= {"t_slope": slope["statistic"], "t_intercept": intercept["statistic"]}
        ours |= {key: model.details["analysis"][key] for key in ("df", "adjusted_r2", "f")}
        assert ours == close({key: more[key] for key in ours})


def test_a_constant_with_an_inexact_mean_is_not_chosen():
    model = trained("constant-inexact")
    assert (model.details["attribute"], model.intercept) == (None, close(7 / 3))


def test_a_value_never_missing_in_training_is_predicted_by_the_mean():
    model = trained("missing-choice")
    assert lrspark.score(model, {"full": None})["prediction"] == close(36.5 / 8)


def test_the_slope_of_a_date_is_printed_by_the_day():
    assert "1.82143 * days(d)" in model_text(trained("date"), with_notices=False)


def test_standard_errors_survive_a_large_offset():
    y = [0, 3.5, 7, 9.25, 12.75, 15, 18.5, 22, 24.25, 27.75, 30, 33.5]
    error = trained("large-offset").details["inference"]["x"]["se"]
    assert error == close(linregress(range(12), y).stderr)
    assert error == approx(0.03216, abs=1e-5)


def in_pieces(columns, pieces):
    """The model of a table that arrives in so many blocks."""

    class Pieces:
        schema = pa.table(columns).schema

        def rows(self, names, levels=(), tall=False, numbers=()):
            parts = np.array_split(np.arange(len(columns["y"])), pieces)
            return InMemory([Rows(pa.table(columns).take(part), (0, int(part[0]))) for part in parts])

    return train_simple(Pieces(), Settings("y"), RunContext())


@pytest.mark.parametrize("pieces", [1, 2, 7, 100])
def test_rounding_decides_neither_a_tie_nor_a_near_perfect_fit(pieces):
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    tied = {"first": 3 * x + 0.1, "second": x / 7, "y": x + noise + 1e6}
    assert in_pieces(tied, pieces).details["attribute"] == "first"
    nearly = {"worse": x + 2e-10 * noise, "better": x + 1e-10 * noise, "y": x}
    assert in_pieces(nearly, pieces).details["attribute"] == "better"


def test_no_attribute_is_useful_for_a_constant_target():
    model = trained("constant-class")
    assert (model.details["attribute"], model.intercept, model.details["r2"]) == (None, 4, 0)


def test_a_nominal_column_is_skipped():
    model = trained("cpu-vendor-refused")
    assert model.details["slope"] == close(weka_case("cpu-vendor-dropped")[0]["weka_3_8"]["slope"])
    assert "'vendor': not numeric" in model.details["notices"][0]


@pytest.mark.parametrize("pieces", [1, 2, 5, 36])
def test_norris_to_twelve_digits(pieces):
    y, x = np.loadtxt(shared("reference/nist/Norris.dat"), skiprows=60).T
    model = in_pieces({"x": x, "y": y}, pieces)
    details, errors = model.details, [row["se"] for row in model.details["inference"].values()]
    ours = [model.intercept, details["slope"], *errors, details["r2"], details["analysis"]["residual_sd"]]
    certified = [-0.262323073774029, 1.00211681802045, 0.232818234301152, 0.429796848199937e-3]
    assert ours == approx([*certified, 0.999993745883712, 0.884796396144373], rel=1e-12, abs=0)


@pytest.mark.parametrize("pieces", [1, 3])
@pytest.mark.parametrize(
    ("number", "mean", "deviation", "digits"),
    # The last two are limited by how exactly a double holds their decimal values.
    [(1, 10000002, 1, 15), (2, 1.2, 0.1, 14), (3, 1000000.2, 0.1, 9), (4, 10000000.2, 0.1, 8)],
)
def test_numacc(number, mean, deviation, digits, pieces):
    values = np.loadtxt(shared(f"reference/nist/NumAcc{number}.dat"), skiprows=60)
    parts = InMemory(np.array_split(values, pieces))
    moments = parts.fold(lambda part: Moments.centring(part[None].copy(), None, Groups.whole(len(part))))
    assert moments.mean.item() == approx(mean, rel=1e-15)
    assert np.sqrt(moments.squares.item() / (len(values) - 1)) == approx(deviation, rel=10.0**-digits, abs=0)


def test_weights_and_offsets_match_statsmodels():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200, 4)), columns=["idle", "x", "base", "y"])
    frame["y"] += 2 * frame.x + frame.base
    frame["w"] = random.uniform(0.1, 3, 200)
    model = lrspark.train_simple(frame, "y", weight="w", offset="base")
    expected = sm.WLS(frame.y - frame.base, sm.add_constant(frame.x), frame.w).fit()
    tests = pd.DataFrame(model.details["inference"]).to_numpy()
    wanted = np.array([expected.bse, expected.tvalues, expected.pvalues, *expected.conf_int().T.to_numpy()])
    assert tests == approx(wanted, rel=1e-9, abs=0)
    assert (model.details["r2"], model.details["analysis"]["f"]) == close(
        (expected.rsquared, expected.fvalue)
    )
    assert lrspark.score(model, frame).prediction.tolist() == close(list(expected.fittedvalues + frame.base))


def test_a_position_of_a_vector_can_win(tmp_path):
    values = np.random.default_rng(0).normal(size=(50, 3))
    model = lrspark.train_simple(pa.table({"v": values.tolist(), "y": 2 * values[:, 1]}), "y")
    assert model.coefficients == close({"v[1]": 2})
    (tmp_path / "rows.libsvm").write_text("2 1:5 3:1\n4 3:2\n0 1:4\n")
    model = lrspark.train_simple(tmp_path / "rows.libsvm", "label")
    assert lrspark.score(model, tmp_path / "rows.libsvm")["prediction"].to_pylist() == close([2, 4, 0])

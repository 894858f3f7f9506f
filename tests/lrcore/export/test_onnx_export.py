"""ONNX Runtime gives the scorer's results."""

import math
import subprocess
import sys
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest

import lrspark
from lrcore.columns.column import Column
from lrcore.expression import Inexpressible
from lrcore.families import Classes
from lrcore.model.model import Model
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Line
from lrspark.cli.main import main
from sql_support import (
    LOOSE,
    ODD,
    SHAPES,
    TYPED,
    assert_same_scores,
    curved_case,
    random_model,
    rows,
    wide_case,
)

_RELEASED = Path(__file__).parents[1] / "model" / "version1"
FORMAT_1 = sorted(path for path in _RELEASED.glob("*.json") if path.stem != "scores")
EXTREMES = [0.0, -0.0, 5e-324, 1e-310, 1e-200, 1.0, -2.5, 1e150, -1e200, 1e308, math.inf, -math.inf, math.nan]


def session_of(model, **options):
    content = lrspark.export(model, format="onnx", **options)
    onnx.checker.check_model(content, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, settings, providers=["CPUExecutionProvider"])


def cells_for(column, declared):
    """What the manual asks of a caller."""
    if declared.type == "tensor(string)":
        texts = column.cast(pa.string()).to_pylist()
        return np.array([(text or "").strip().replace("\u212a", "K") for text in texts], object)
    if len(declared.shape) == 2:
        vectors = [cell or [None] * declared.shape[1] for cell in column.to_pylist()]
        return np.array(vectors, float).reshape(-1, declared.shape[1])
    if pa.types.is_temporal(column.type):
        return np.array(column.cast(pa.timestamp("us")).cast(pa.int64()).to_pylist(), float) / 1000
    return np.array(column.to_pylist(), float)


def assert_matches(model, table, prefix=""):
    session = session_of(model, prefix=prefix)
    names = [output.name for output in session.get_outputs()]
    table = table if "id" in table.column_names else table.append_column("id", [np.arange(len(table))])
    expected = lrspark.score(model, table, prefix=prefix, keep=["id"])
    assert names == expected.column_names[1:]
    assert [each.name for each in session.get_inputs()] == model.needed_columns
    for count in len(table), 1, 0:
        feed = {each.name: cells_for(table[each.name][:count], each) for each in session.get_inputs()}
        scores = [
            pa.array(own, pa.string() if own.dtype == object else None) for own in session.run(None, feed)
        ]
        assert_same_scores(
            pa.table([table["id"][:count], *scores], ["id", *names]), expected[:count], len(names)
        )


def one_of(values, random, count=400):
    return pa.array(values).take(random.integers(len(values), size=count))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", SHAPES)
def test_random_models_on_awkward_rows(shape, seed):
    columns = TYPED | {name: LOOSE[name] for name in ("local", "accented")}
    assert_matches(random_model(seed, shape, columns), rows(seed, columns))


def training_table(count=600):
    random = np.random.default_rng(0)
    a, b, n = random.uniform(0.5, 3, count), random.uniform(0.5, 3, count), random.integers(4, size=count)
    g, h = (random.choice(list(levels), count) for levels in ("pqr", "st"))
    mean = np.exp(np.sin(2 * a) + b / 4 + (g == "q") / 2 + n / 8)
    columns = {"a": pa.array(a, mask=random.random(count) < 0.1), "b": b, "n": n, "g": g, "h": h}
    columns |= {"flag": random.random(count) < 0.5, "years": random.uniform(0.5, 2, count)}
    targets = {
        "count": random.poisson(mean),
        "cost": random.gamma(4, mean),
        "grade": random.poisson(mean) % 3,
    }
    return pa.table(columns | targets | {"yes": random.poisson(mean) > 1})


def awkward_rows(numbers):
    random = np.random.default_rng(1)
    columns = {name: one_of(numbers, random) for name in ("a", "b", "years")}
    columns |= {name: one_of([*"pqrst", "", None, "new", "年"], random) for name in "gh"}
    others = {"n": [0.0, 1.0, 2.0, 3.0, 2.5, -1.0, 9.0, None], "flag": [True, False, None]}
    return pa.table(columns | {name: one_of(values, random) for name, values in others.items()})


TRAININGS = {
    "poisson": ("glm", "count", {"family": "poisson", "exposure": "years", "features": list("abg")}),
    "gamma": ("glm", "cost", {"family": "gamma", "formula": "log(a) + sqrt(b) + g * h + curve(b)"}),
    "tweedie": ("glm", "count", {"family": "tweedie", "power": 1.5, "formula": "a * g + a:b:h"}),
    "powers": ("linear", "cost", {"formula": "I(a^2) + I(b^-1) + I(years^-0.5) + I(n^3)"}),
    "logarithm": ("linear", "cost", {"formula": "log(a)"}),
    "number and level": ("logistic", "yes", {"formula": "n:a + C(n) + flag:b + C(flag)"}),
    "by a number": ("linear", "cost", {"features": ["a", "flag"], "by": ["g", "n", "h"]}),
    "simple": ("simple", "cost", {"features": ["a", "b"], "by": ["g"]}),
    "sparse classes": ("logistic", "grade", {"features": list("abngh"), "l1": 0.01}),
    "no slopes": ("logistic", "grade", {"features": list("abg"), "l1": 100}),
    "pairs": ("logistic", "yes", {"features": list("abngh")}),
}


@pytest.mark.parametrize("name", TRAININGS)
def test_trained_models(name):
    kind, target, options = TRAININGS[name]
    model = getattr(lrspark, f"train_{kind}")(training_table(), target, **options)
    assert_matches(model, training_table())
    assert_matches(model, awkward_rows(EXTREMES))


@pytest.mark.parametrize("path", FORMAT_1, ids=lambda path: path.stem)
def test_files_of_format_1(path):
    model, random = lrspark.load(path), np.random.default_rng(0)
    if any(term.is_ragged for term in model.encoding.terms):
        with pytest.raises(Inexpressible, match=r"ONNX .*cannot express .*lrspark score"):
            lrspark.export(model, format="onnx")
        return
    levels = {term.name: list(term.levels) for term, _ in model.encoding.categorical}
    levels |= {name: [group["key"][place] for group in model.groups] for place, name in enumerate(model.by)}
    cells = {
        "numeric": [0.5, -3.0, 40.0, None],
        "boolean": [True, False, None],
        "datetime": TYPED["instant"][1],
    }
    columns = {}
    for name in model.needed_columns:
        column = model.encoding.columns.get(name, Column(name))
        vectors = [random.normal(size=column.width).tolist(), None]
        values = [*levels[name], "new", None] if name in levels else cells.get(column.kind, vectors)
        columns[name] = one_of(values, random)
    assert_matches(model, pa.table(columns))


def lines_on(names, slope=0.5, **fields):
    lines = tuple(Line(Column(name), np.zeros(1)) for name in names)
    return Model("linear", "y", Encoding(lines), np.zeros(1), np.full((len(names), 1), slope), **fields)


def levels_model(levels):
    encoding = Encoding((), (Categorical(Column("g", "categorical"), tuple(levels)),))
    return Model("linear", "y", encoding, np.ones(1), np.arange(1.0, len(levels) + 1)[:, None])


@pytest.mark.parametrize("slope", [1 + 2e-8, 1 / 3])
def test_no_optimiser_rounds_a_lone_slope_to_a_float(slope):
    assert_matches(lines_on(["x"], slope), pa.table({"x": EXTREMES}))


def test_a_tie_goes_to_the_first_class():
    model = replace(lines_on(["x"], 1.0), kind="logistic", family=Classes.of(("a", "b")))
    assert_matches(model, pa.table({"x": [0.0, 1e-9, -1e-9]}))
    three = Classes.of(("a", "b", "c"))
    model = replace(model, family=three, intercepts=np.zeros(3), slopes=np.array([[0.0, 1, 1]]))
    assert_matches(model, pa.table({"x": [0.0, 1.0, -1.0]}))


def test_a_model_with_no_columns_gives_one_score():
    model = replace(lines_on([]), intercepts=np.array([2.5]))
    assert session_of(model).run(None, {})[0].tolist() == [2.5]


@pytest.mark.parametrize(("zone", "named"), [(None, "UTC"), ("none", "UTC"), ("Asia/Tokyo", "Asia/Tokyo")])
def test_a_time_input_names_its_zone(zone, named):
    line = Line(Column("seen", "datetime", zone=zone), np.zeros(1))
    model = Model("linear", "y", Encoding((line,)), np.zeros(1), np.ones((1, 1)))
    (declared,) = onnx.load_from_string(lrspark.export(model, format="onnx")).graph.input
    assert declared.doc_string.endswith(f"is in {named}.")


def test_levels_stay_text():
    levels = ["007", "7", "1e3", "1000", "nan", "NA", "a\0b", "a", "A", "\xe9", "\U0001f600", "a\x1fb"]
    cells = [*levels, "7.0", "007.0", "1e3.0", "NaN", "a\0", unicodedata.normalize("NFD", "\xe9"), ""]
    assert_matches(levels_model(levels), pa.table({"g": cells}))


def test_columns_may_have_the_names_of_inner_tensors():
    names = [f"_{number}" for number in range(40)] + ["rows", ODD]
    table = pa.table(dict(zip(names, np.random.default_rng(0).normal(size=(42, 5)), strict=True)))
    assert_matches(lines_on(names), table)


def test_names_that_onnx_would_confuse_are_refused():
    with pytest.raises(Inexpressible, match=r"'prediction'.*--prefix"):
        lrspark.export(lines_on(["prediction"]), format="onnx")
    assert_matches(lines_on(["prediction"]), pa.table({"prediction": [1.0, 2.0]}), prefix="new ")
    for name in "", "a\0b":
        with pytest.raises(Inexpressible, match="Rename"):
            lrspark.export(lines_on([name]), format="onnx")


def test_levels_that_are_one_number_are_refused():
    term = Categorical(Column("x", "categorical"), ("3.5", "3.50"))
    model = lines_on(["x"])
    model = replace(model, encoding=Encoding(model.encoding.lines, (term,)), slopes=np.ones((3, 1)))
    with pytest.raises(Inexpressible, match=r"cannot tell '3.5' from '3.50'"):
        lrspark.export(model, format="onnx")


def test_columns_of_different_lengths_fail_the_run():
    with pytest.raises(Exception, match="Concat"):
        session_of(lines_on("abc")).run(None, {"a": np.ones(2), "b": np.ones(1), "c": np.ones(3)})


def node_count(model):
    return len(onnx.load_from_string(lrspark.export(model, format="onnx")).graph.node)


def test_large_models_make_small_graphs():
    levels = [f"level {number}" for number in range(100_000)]
    for (model, table), most in (
        (wide_case(1000), 1000 + 30),
        (curved_case(20, 20), 250),
        ((levels_model(levels), pa.table({"g": [*levels[::997], "new"]})), 30),
    ):
        assert node_count(model) < most
        assert_matches(model, table)


def test_the_command_replaces_only_an_earlier_export(tmp_path, capsys):
    path, output = tmp_path / "model.json", tmp_path / "model.onnx"
    lrspark.save(lines_on(["x"]), path)
    command = ["export", str(path), "--format", "onnx"]
    assert main(command) == 2
    printed = capsys.readouterr()
    assert not printed.out and "--output" in printed.err
    command += ["--output", str(output)]
    assert main(command) == 0
    assert main([*command, "--json", "--prefix", "p_"]) == 0
    assert output.read_bytes() == lrspark.export(lrspark.load(path), format="onnx", prefix="p_")
    other = onnx.load(output)
    other.producer_name = "another"
    onnx.save(other, output)
    assert main(command) == 2
    assert onnx.load(output) == other
    assert main([*command, "--overwrite"]) == 0
    assert onnx.load(output).producer_name == "lrspark"


def test_without_onnx_the_extra_is_named(tmp_path):
    lrspark.save(lines_on(["x"]), path := tmp_path / "model.json")
    program = "import sys; sys.modules['onnx'] = None; from lrspark.cli.main import main; sys.exit(main())"
    command = ["export", str(path), "--format", "onnx", "--output", str(tmp_path / "model.onnx")]
    done = subprocess.run([sys.executable, "-c", program, *command], capture_output=True, text=True)
    assert done.returncode == 2 and "lrspark[onnx]" in done.stderr

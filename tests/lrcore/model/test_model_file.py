"""The model file. Those in version1/ were written by release 0.1.0, and must score the same for ever."""

import copy
import json
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import lrspark
from example_data import MODELS, customers, example_model
from lrcore.model.document import from_json, to_json
from lrspark import DataError

SAVED = Path(__file__).with_name("version1")
EXPECTED = json.loads((SAVED / "scores.json").read_text(encoding="utf-8"))
ROWS = pa.Table.from_pylist(EXPECTED["rows"])
RELEASED = [name for name in EXPECTED if name != "rows"]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_survives_its_file(name, tmp_path):
    model, rows = example_model(name), customers(seed=1)
    lrspark.save(model, tmp_path / "model.json")
    loaded = lrspark.load(tmp_path / "model.json")
    assert lrspark.score(loaded, rows, reasons=2) == lrspark.score(model, rows, reasons=2)
    assert loaded.describe() == model.describe()
    assert lrspark.evaluate(loaded, rows) == lrspark.evaluate(model, rows)
    assert to_json(loaded) == to_json(model) == to_json(example_model(name))


def released(name):
    return lrspark.load(SAVED / f"{name}.json")


def assert_as_released(name, scored, columns):
    for column in columns:
        values = EXPECTED[name]["scored"][column]
        is_number = isinstance(values[0], float)
        assert scored[column] == (approx(values, rel=1e-12, abs=1e-12) if is_number else values), column


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", RELEASED)
def test_version_1_files_score_as_they_did(name, is_saved_again):
    model, expected = from_json(to_json(released(name))) if is_saved_again else released(name), EXPECTED[name]
    found = lrspark.evaluate(model, ROWS)
    assert (found["missing"], found["unseen"]) == (expected["missing"], expected["unseen"])
    assert {column: drift["psi"] for column, drift in found["drift"].items()} == approx(expected["psi"])
    scored = lrspark.score(model, ROWS, keep=[], reasons=3).to_pydict()
    assert list(scored) == list(expected["scored"])
    assert_as_released(name, scored, scored)


@pytest.mark.parametrize("name", [name for name in RELEASED if "by_" in name or name == "multiclass"])
def test_version_1_files_export_as_they_scored(name):
    with duckdb.connect() as database:
        database.register("given", ROWS)
        scored = pa.table(database.sql(lrspark.export(released(name), dialect="duckdb", table="given")))
    columns = [column for column in EXPECTED[name]["scored"] if not column.startswith("reason")]
    assert_as_released(name, scored.to_pydict(), columns)


@pytest.mark.parametrize("name", RELEASED)
def test_version_1_files_lose_no_detail(name):
    stored, details = json.loads((SAVED / f"{name}.json").read_bytes())["details"], released(name).details
    assert details | {"inference": None} == stored | {"inference": None}


@pytest.mark.parametrize("name", ["named_like_ours", "named_like_ours_by_group", "named_like_ours_by_class"])
def test_a_renamed_level_keeps_its_own_test(name):
    model = released(name)
    place = model.encoding.names().index("band='(missing)'")
    test = model.test_of("band='(missing)'", len(model.intercepts) - 1)
    assert test["statistic"] * test["se"] == approx(model.slopes[place, -1])


def test_groups_that_lost_a_coefficient_are_refused():
    text = (SAVED / "linear_by_group.json").read_text().replace('"age"', '"plan=gold"')
    with pytest.raises(DataError, match="two terms had one name"):
        from_json(text)


def test_a_version_1_file_can_be_scored_by_hand():
    document = json.loads((SAVED / "simple.json").read_text())
    [feature], ([intercept], rows) = document["features"], (document["intercept"], EXPECTED["rows"])
    [[slope]] = feature["coefficients"]
    lines = [document["if_missing"] if row["age"] is None else intercept + slope * row["age"] for row in rows]
    assert EXPECTED["simple"]["scored"]["prediction"] == approx(np.add(lines, ROWS["base"]))


def places(value, path=()):
    """Every place that scoring reads, and the first item of each list."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield (*path, key)
            if key not in ("details", "inference"):
                yield from places(item, (*path, key))
    elif isinstance(value, list):
        for number, item in enumerate(value if path in (("features",), ("terms",)) else value[:1]):
            yield (*path, number)
            yield from places(item, (*path, number))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", [*MODELS, "mahout"])
def test_any_damage_is_refused_or_harmless(name, version):
    whole = json.loads((SAVED / f"{name}.json").read_bytes() if version == 1 else to_json(released(name)))
    assert whole["version"] == version
    whole["details"] = {
        key: value for key, value in whole["details"].items() if key in ("attribute", "slope")
    }
    refused = 0
    for *path, last in places(whole):
        for damage in (KeyError, None, "text", -1, 10**30, [], {}):
            document = inner = copy.deepcopy(whole)
            for key in path:
                inner = inner[key]
            inner[last] = damage
            if damage is KeyError:
                del inner[last]
            try:
                model = from_json(json.dumps(document))
                json.dumps(
                    [model.describe(), lrspark.score(model, ROWS, keep=[]).to_pydict()], allow_nan=False
                )
            except DataError:
                refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: b"", "cut off"),
        (lambda text: b"[" * 100_000, "cut off"),
        (lambda text: b'{"weights": [1]}', "not an lrspark model"),
        (lambda text: b"\x80\x04\x95\xff", r"model\.json"),
        (lambda text: text.replace(b'"version": 1', b'"version": 3'), "Upgrade"),
        (lambda text: text.replace(b'"threshold": 0.5', b'"threshold": NaN'), "NaN"),
        (lambda text: text.replace(b'"size": 5', b'"size": 100000000000'), "damaged"),
    ],
)
def test_a_file_that_is_no_whole_model_is_explained(change, message, tmp_path):
    (tmp_path / "model.json").write_bytes(change((SAVED / "linear.json").read_bytes()))
    with pytest.raises(DataError, match=message):
        lrspark.load(tmp_path / "model.json")

"""The model file. Those in version1/ were written by release 0.1.0, and must score the same for ever."""

import copy
import json
from pathlib import Path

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


@pytest.mark.parametrize("name", MODELS)
def test_a_model_survives_its_file(name, tmp_path):
    model, rows = example_model(name), customers(seed=1)
    lrspark.save(model, tmp_path / "model.json")
    loaded = lrspark.load(tmp_path / "model.json")
    assert lrspark.score(loaded, rows, reasons=2) == lrspark.score(model, rows, reasons=2)
    assert loaded.describe() == model.describe()
    assert lrspark.evaluate(loaded, rows) == lrspark.evaluate(model, rows)
    assert to_json(loaded) == to_json(model) == to_json(example_model(name))


@pytest.mark.parametrize("name", MODELS)
def test_version_1_files_score_as_they_did(name):
    scored = lrspark.score(lrspark.load(SAVED / f"{name}.json"), ROWS, keep=[]).to_pydict()
    assert list(scored) == list(EXPECTED[name])
    for column, values in EXPECTED[name].items():
        assert scored[column] == (approx(values, rel=1e-12) if isinstance(values[0], float) else values)


def test_a_version_1_file_can_be_scored_by_hand():
    document = json.loads((SAVED / "simple.json").read_text())
    [feature], ([intercept], rows) = document["features"], (document["intercept"], EXPECTED["rows"])
    [[slope]] = feature["coefficients"]
    lines = [document["if_missing"] if row["age"] is None else intercept + slope * row["age"] for row in rows]
    assert EXPECTED["simple"]["prediction"] == approx(np.add(lines, ROWS["base"]))


def places(value, path=()):
    """Every place that scoring reads, and the first item of each list."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield (*path, key)
            if key not in ("details", "inference"):
                yield from places(item, (*path, key))
    elif isinstance(value, list):
        for number, item in enumerate(value if path == ("features",) else value[:1]):
            yield (*path, number)
            yield from places(item, (*path, number))


@pytest.mark.parametrize("name", MODELS)
def test_any_damage_is_refused_or_harmless(name):
    whole = json.loads((SAVED / f"{name}.json").read_text(encoding="utf-8"))
    whole["details"] = {key: whole["details"].get(key) for key in ("attribute", "slope")}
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

"""hashes.json holds what Mahout 0.9 gave."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

from lrcore.mahout.encoder import Encoder
from lrcore.mahout.model import Recipe
from lrcore.terms.hashing import murmur64a

MAHOUT = json.loads(Path(__file__).with_name("hashes.json").read_text(encoding="utf-8"))


def test_hashes_match_in_a_sliced_array():
    for seed in {entry["seed"] for entry in MAHOUT["murmur64a"]}:
        entries = [entry for entry in MAHOUT["murmur64a"] if entry["seed"] == seed]
        texts = pa.array(["before", *(entry["text"] for entry in entries), "after"])[1:-1]
        assert murmur64a(texts, seed).tolist() == [int(entry["hash64_signed"]) for entry in entries]


@pytest.mark.parametrize("entry", MAHOUT["encodings"])
def test_encodings_match(entry):
    name, kind = entry["name"], entry["type"]
    value = float(entry["value"]) if kind == "numeric" else entry["value"]
    recipe = Recipe("y", {} if kind == "bias" else {name: kind}, entry["features"], kind == "bias", 0, 1)
    row = Encoder(recipe).encode(pa.table({name: [value]}))
    assert dict(zip(map(str, row.indices), row.data, strict=True)) == pytest.approx(
        entry["vector"], rel=1e-15
    )

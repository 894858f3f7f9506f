"""The manual's page on the model file is enough to write a scorer from."""

import json
import math
import random
from datetime import date, datetime, timedelta

import pyarrow as pa
import pytest

import lrspark
import plain_scorer
from lrcore.families import FAMILIES
from lrcore.model.document import to_json
from lrcore.terms.axes import AXES
from lrcore.terms.term import TERMS
from support import ROOT
from varied_models import PLAIN_MODELS, RAGGED, mahout_model, varied_model, varied_rows

ODD = {
    float: [math.nan, math.inf, -math.inf, 0.0, -1.0, 50.0],
    str: ["", "new", " a ", "TRUE", "false", "Y", "(0.0, 3.0]", "good good, LATE"],
    int: [0, 7],
    date: [date(1931, 3, 1), date(2050, 12, 31)],
    datetime: [datetime(1969, 12, 31, 23, 59), datetime(2050, 1, 1)],
    list: [[math.nan, 1.0]],
}


def in_milliseconds(cell):
    if not isinstance(cell, date):
        return cell
    return (datetime.fromisoformat(cell.isoformat()) - datetime(1970, 1, 1)) / timedelta(milliseconds=1)


def check(model, rows):
    choices = random.Random(0)
    for row in rows[20:]:
        for name in choices.sample(model.needed_columns, min(2, len(model.needed_columns))):
            if not isinstance(row[name], dict):
                row[name] = choices.choice([None, *ODD.get(type(row[name]), ())])
    expected = lrspark.score(model, pa.Table.from_pylist(rows), keep=[]).to_pylist()
    cells = [{name: in_milliseconds(cell) for name, cell in row.items()} for row in rows]
    for own, theirs in zip(plain_scorer.scores(to_json(model), cells), expected, strict=True):
        close = (
            pytest.approx(one, rel=1e-9, abs=1e-9) if type(one) is float else one for one in theirs.values()
        )
        assert own == list(close)


@pytest.mark.parametrize("name", [*PLAIN_MODELS, *RAGGED])
def test_a_scorer_written_from_the_page_agrees(name):
    check(varied_model(name), varied_rows().slice(0, 200).to_pylist())


def test_it_agrees_on_a_model_from_mahout():
    model, notes = mahout_model(), varied_rows()["note"].to_pylist()[:100]
    columns = model.encoding.columns.items()
    check(model, [{name: 0.5 if column.is_dense else note for name, column in columns} for note in notes])


def test_every_term_axis_and_family_is_documented_and_tried():
    models = [*map(varied_model, [*PLAIN_MODELS, *RAGGED]), mahout_model()]
    terms = [term for model in models for term in json.loads(to_json(model))["terms"]]
    tried = {part["kind"] for term in terms for part in (term, *term.get("axes", ()))}
    tried |= {model.family.name for model in models}
    kinds = {name for name, own in (TERMS | AXES | FAMILIES).items() if own.__module__.startswith("lrcore.")}
    page = (ROOT / "docs/model-file.md").read_text()
    assert {kind for kind in kinds if kind not in tried or f"`{kind}`" not in page} == set()

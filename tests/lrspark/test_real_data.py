"""Public data sets, trained from their untouched files."""

from pathlib import Path

import pytest

import lrspark
from lrspark.opening import open_data
from support import shared

ADULT = [
    "age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation",
    "relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country",
    "income",
]  # fmt: skip
WEKA_EXAMPLES = sorted(Path("/usr/share/doc/weka/examples").glob("*.arff*"))


def test_adult_with_names(tmp_path):
    model = lrspark.train_logistic(shared("data/adult/adult-train.csv"), "income", names=ADULT)
    assert (model.classes, model.details["rows"]) == (("<=50K", ">50K"), 32_561)
    dotted = shared("data/adult/adult-test.csv")
    with pytest.raises(lrspark.DataError, match=r"adult-test\.csv.*'<=50K\.'"):
        lrspark.evaluate(model, dotted, names=ADULT)
    (tmp_path / "test.csv").write_text(dotted.read_text().replace("K.", "K"))
    assert lrspark.evaluate(model, tmp_path / "test.csv", names=ADULT)["log_loss"] < 0.3176 * 1.003


def test_a9a():
    model = lrspark.train_logistic(shared("data/a9a/a9a"), "label")
    assert lrspark.evaluate(model, shared("data/a9a/a9a.t"))["log_loss"] < 0.3238 * 1.003


@pytest.mark.parametrize("path", WEKA_EXAMPLES, ids=lambda path: path.name)
def test_wekas_examples_train_and_beat_no_model(path):
    schema = open_data(path, None, {}, ()).schema
    target = "class" if "class" in schema.names else schema.names[-1]
    if schema.field(target).type == "double":
        assert lrspark.evaluate(lrspark.train_linear(path, target), path)["r2"] > 0.8
    else:
        metrics = lrspark.evaluate(lrspark.train_logistic(path, target, l2=0.01), path)
        assert metrics["log_loss"] < 0.95 * metrics["baseline"]["log_loss"]

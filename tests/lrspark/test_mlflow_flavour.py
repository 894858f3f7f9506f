"""Models saved through MLflow score as they did, here and where lrspark is not installed."""

import json
import os
import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc.scoring_server import invocations

import lrspark
import lrspark.mlflow

RANDOM = np.random.default_rng(0)
ROWS = 500
TABLE = pd.DataFrame(
    {
        "age": RANDOM.integers(18, 80, ROWS),
        "spend": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.gamma(2, 10, ROWS)),
        "plan": RANDOM.choice(np.array(["a", "b", None]), ROWS),
        "since": RANDOM.choice(["2024-01-31", "2024-03-01", "2024-07-15"], ROWS),
        "paperless": RANDOM.random(ROWS) < 0.5,
    }
)
NOISY = TABLE["age"] / 20 - 2 + (TABLE["plan"] == "a") + RANDOM.logistic(size=ROWS)
RECORDS = [
    {"age": 30, "spend": 12, "plan": "a", "since": "2024-02-01", "paperless": True},
    {"age": None, "spend": 1.5, "plan": "new", "since": None, "paperless": None},
    dict.fromkeys(TABLE),
]


def trained(y, kind="logistic", **keywords):
    return getattr(lrspark, f"train_{kind}")(TABLE.assign(y=y), "y", **keywords)


@pytest.fixture(autouse=True)
def local_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow adds each model's code to it


@pytest.mark.parametrize(
    ("y", "kind"),
    [(NOISY > 0, "logistic"), (pd.cut(NOISY, 3, labels=list("abc")), "logistic"), (NOISY, "linear")],
)
def test_a_saved_model_scores_as_it_did(y, kind, tmp_path):
    model = trained(y, kind, l2=0.01)
    lrspark.mlflow.save_model(model, tmp_path / "model")
    assert lrspark.mlflow.load_model(tmp_path / "model").describe() == model.describe()
    loaded = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    retyped = TABLE.astype({"age": "Int32", "plan": "category", "since": "datetime64[ns, UTC]"})[::-1]
    for rows in (TABLE.assign(prediction=0), retyped, pd.DataFrame(RECORDS), pd.DataFrame(RECORDS[2:])):
        pd.testing.assert_frame_equal(loaded.predict(rows), lrspark.score(model, rows, keep=[]))
    assert list(loaded.predict(RECORDS[0])) == loaded.metadata.get_output_schema().input_names()

    body = json.dumps({"dataframe_records": RECORDS})
    answer = invocations(body, "application/json", loaded, loaded.metadata.get_input_schema())
    expected = [pytest.approx(lrspark.score(model, record, keep=[])) for record in RECORDS]
    assert json.loads(answer.response)["predictions"] == expected


def test_a_logged_model_holds_no_pickle_and_requires_no_lrspark(tmp_path):
    model = trained(NOISY > 0, l2=0.01)
    with mlflow.start_run():
        uri = lrspark.mlflow.log_model(
            model, "churn", input_example=TABLE[:3], extra_pip_requirements=["pytest"]
        ).model_uri
    assert lrspark.mlflow.load_model(uri).coefficients == model.coefficients
    scores = mlflow.pyfunc.load_model(uri).predict(TABLE)
    pd.testing.assert_frame_equal(scores, lrspark.score(model, TABLE, keep=[]))
    (requirements,) = tmp_path.rglob("requirements.txt")
    assert "pytest" in requirements.read_text().split()
    assert "lrspark" not in requirements.read_text() + requirements.with_name("conda.yaml").read_text()
    suffixes = {file.suffix for file in requirements.parent.rglob("*")}
    assert suffixes <= {"", ".py", ".typed", ".json", ".yaml", ".txt"}


def test_codes_keep_their_zeros_in_a_request(tmp_path):
    table = pd.DataFrame({"zip": ["02134", "10001", "007", None] * 5, "y": [1.0, 2, 4, 8] * 5})
    model = lrspark.train_linear(table.assign(floor=[1, 2] * 10), "y", categorical=["zip", "floor"], l2=0.01)
    lrspark.mlflow.save_model(model, tmp_path / "model")
    loaded = mlflow.pyfunc.load_model(str(tmp_path / "model"))
    rows = pd.DataFrame({"zip": ["02134", "007", None], "floor": [1, 1, 2]})
    bodies = {
        "text/csv": rows.to_csv(index=False),
        "application/json": f'{{"dataframe_records": {rows.to_json(orient="records")}}}',
    }
    expected = pytest.approx(lrspark.score(model, rows)["prediction"].tolist())
    for kind, body in bodies.items():
        answer = json.loads(invocations(body, kind, loaded, loaded.metadata.get_input_schema()).response)
        assert [row["prediction"] for row in answer["predictions"]] == expected
    assert loaded.predict(rows)["prediction"].tolist() == expected


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(mlflow.MlflowException, match="not empty"):
        lrspark.mlflow.save_model(trained(NOISY > 0, l2=0.01), tmp_path)
    assert os.listdir(tmp_path) == ["notes.txt"]


@pytest.mark.cluster
def test_a_new_environment_needs_only_the_listed_requirements(tmp_path):
    models = {
        "default": trained(NOISY > 0),
        "formula": trained(NOISY.abs(), "glm", family="gamma", formula="curve(age) + log(spend) * plan"),
    }
    for name, model in models.items():
        lrspark.mlflow.save_model(model, tmp_path / name)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = [tmp_path / "venv/bin/python", "-I"]
    install = ["-m", "pip", "install", "--quiet", "--no-compile", "-r", tmp_path / "default/requirements.txt"]
    subprocess.run([*python, *install], check=True)
    code = """
import importlib.util, json, sys, mlflow, pandas
assert importlib.util.find_spec("lrspark") is None
scores = mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.DataFrame(json.loads(sys.argv[2])))
assert sys.modules["lrspark.mlflow"].mlflow is mlflow and importlib.util.find_spec("sklearn") is None
print(json.dumps(scores.to_dict("records")))
"""
    for name, model in models.items():
        printed = subprocess.check_output([*python, "-c", code, name, json.dumps(RECORDS)], cwd=tmp_path)
        assert json.loads(printed) == [pytest.approx(lrspark.score(model, row, keep=[])) for row in RECORDS]

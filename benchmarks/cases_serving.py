"""The time to score one row of 20 columns, by each route that a service can take."""

import os
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from measure import Row, Runs

import lrspark

TRAINING_ROWS, CALLS = 20_000, 500
NUMBERS, CATEGORIES = 16, 4
SHAPES = {"default": {}, "lines": {"shape": "lines"}}
MOST_SECONDS = 2e-4
_OPEN = ExitStack()  # what a route has started, until its case ends


@cache
def table():
    """Bends and pairs for the default model to find, and a column with gaps."""
    random = np.random.default_rng(0)
    x = random.normal(size=(NUMBERS, TRAINING_ROWS))
    codes = random.integers(6, size=(CATEGORIES, TRAINING_ROWS))
    margins = x.sum(axis=0) / 4 + np.sin(2 * x[:4]).sum(axis=0) + np.abs(x[4]) + x[0] * x[1] + x[2] * x[3]
    margins += x[5] * (codes[0] < 3) + (codes % 2).sum(axis=0) / 2 - 2
    x[-1, ::10] = np.nan
    columns = {f"x{number}": pa.array(own, from_pandas=True) for number, own in enumerate(x)}
    columns |= {f"g{number}": np.array(list("abcdef"))[own] for number, own in enumerate(codes)}
    return pa.table(columns | {"y": margins > random.logistic(size=TRAINING_ROWS)})


@cache
def model(shape):
    return lrspark.train_logistic(table(), target="y", **SHAPES[shape])


def rows():
    """As an Arrow table."""
    return table().drop_columns("y").slice(0, CALLS)


@dataclass(frozen=True)
class OneRow:
    """`route(model, rows)` gives, untimed, a function from a request to its probability, and the requests."""

    route: object
    shape: str
    most_seconds: float | None = None

    def __call__(self, clock):
        with _OPEN:
            return self._timed(clock)

    def _timed(self, clock):
        own = model(self.shape)
        call, requests = self.route(own, rows())
        call(requests[0])
        runs = Runs(lambda: [call(request) for request in requests])
        count, seconds = clock.best(runs)
        expected = lrspark.score(own, rows())["probability"].to_numpy()[: len(requests)]
        error = float(np.abs(np.array(runs.result, float) - expected).max())
        row = Row(seconds=seconds / len(requests), runs=count, met=error <= 1e-9)
        row.quality = f"{own.describe()['shape']}, within {error:.0e} of a table's scores"
        if self.most_seconds:
            row.target, row.met = f"{self.most_seconds:g} s", row.met and row.seconds <= self.most_seconds
        return row


def cases(name, route, most_seconds=None):
    return {f"one-row/{name}-{shape}": OneRow(route, shape, most_seconds) for shape in SHAPES}


def dictionary(model, rows, **options):
    return lambda record: lrspark.score(model, record, **options)["probability"], rows.to_pylist()


def with_reasons(model, rows):
    return dictionary(model, rows, reasons=3)


def frame(model, rows):
    whole = rows.to_pandas()
    frames = [whole.iloc[[place]] for place in range(len(whole))]
    return lambda one: lrspark.score(model, one)["probability"].iloc[0], frames


def estimator(model, rows):
    """It trains its own copy of the model."""
    from lrspark.sklearn import Classifier

    X, y = table().drop_columns("y").to_pandas(), table()["y"].to_numpy()
    fitted = Classifier(shape=model.fit.settings.get("shape")).fit(X, y)
    return lambda one: fitted.predict_proba(one)[0, 1], frame(model, rows)[1]


def pyfunc(model, rows):
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")
    import mlflow

    with tempfile.TemporaryDirectory() as folder:
        lrspark.mlflow.save_model(model, folder)
        loaded = mlflow.pyfunc.load_model(folder)
    return lambda one: loaded.predict(one)["probability"].iloc[0], frame(model, rows)[1]


def onnx_runtime(model, rows):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(lrspark.export(model, format="onnx"))
    columns = {each.name: rows[each.name].to_numpy() for each in session.get_inputs()}
    feeds = [{name: own[row : row + 1] for name, own in columns.items()} for row in range(len(rows))]
    return lambda feed: session.run(["probability"], feed)[0][0], feeds


def _by_key(model, dialect, mark):
    statement = lrspark.export(model, dialect=dialect, table="requests")
    return f"SELECT probability FROM ({statement}) AS scored WHERE id = {mark}"


def _with_keys(rows):
    return rows.append_column("id", pa.array(range(rows.num_rows)))


def in_duckdb(model, rows):
    """A prepared statement finds the row by its key."""
    import duckdb

    database = duckdb.connect()
    database.register("given", _with_keys(rows))
    database.execute("CREATE TABLE requests AS FROM given")
    database.execute(f"PREPARE score AS {_by_key(model, 'duckdb', '$1')}")
    return lambda key: database.execute(f"EXECUTE score({key})").fetchone()[0], range(rows.num_rows // 10)


def in_postgres(model, rows):
    """Likewise, with the round trip to the tests' server on loopback."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    import psycopg

    from postgres_server import load, server

    database = _OPEN.enter_context(psycopg.connect(_OPEN.enter_context(server()), autocommit=True))
    load(database, "requests", _with_keys(rows))
    database.execute("CREATE UNIQUE INDEX ON requests (id); SET plan_cache_mode = force_generic_plan")
    database.execute(f"PREPARE score (int8) AS {_by_key(model, 'postgres', '$1')}")
    return lambda key: database.execute(f"EXECUTE score({key})").fetchone()[0], range(rows.num_rows)


def pipeline_stage(model, rows):
    """`predict` does the same work, but gives no probability to check. Neither needs a JVM."""
    from lrspark.ml import LogisticEnsembleModel

    stage = LogisticEnsembleModel(model, len(model.slopes), 2, False)._set(inputCols=rows.column_names)
    return lambda record: stage.predictProbability(record)[1], rows.to_pylist()


CASES = cases("dictionary", dictionary, MOST_SECONDS)
CASES |= cases("reasons", with_reasons)
CASES |= cases("pandas", frame)
CASES |= cases("ml-predict", pipeline_stage)
CASES |= cases("duckdb", in_duckdb)
CASES |= cases("postgres", in_postgres)
CASES |= cases("onnx", onnx_runtime)
CASES |= cases("sklearn", estimator)
CASES |= cases("mlflow", pyfunc)

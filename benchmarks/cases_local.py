"""Cases for the local engine, in one warm process with no JVM."""

from functools import cache, partial

import ours
import peers
import pyarrow.csv
import pyarrow.json
import vowpal
from judges import fresh_loss, numpy_winner, same_numbers, same_r2, same_rows, squared_error, training_loss
from measure import Race
from tables import read

import lrspark

SCORED_ROWS = 50


@cache
def records(data):
    return read(data.path, data.features).slice(0, SCORED_ROWS).to_pylist()


@cache
def exact_pipeline(data):
    return peers.pipeline(data, solver="newton-cg", tol=1e-9)


def score_rows(data):
    return [lrspark.score(ours.trained(data), record)["probability"] for record in records(data)]


def pipeline_rows(data):
    from pandas import DataFrame

    return [exact_pipeline(data).predict_proba(DataFrame([record]))[0, 1] for record in records(data)]


def bare_read(data):
    return len(read(data.path, [*data.features, "amount"]))


def beside_glum(judge=training_loss, **keywords):
    return Race(
        "medium", partial(ours.logistic, **keywords), {"glum": partial(peers.glum, **keywords)}, judge, 2
    )


GLUM = {"glum": peers.glum}
SKLEARN = {"scikit-learn": peers.sklearn}
ONE_HOT = {"scikit-learn, one-hot": peers.sklearn_encoded}
SOFTMAX = SKLEARN | {"scikit-learn, newton-cg": partial(peers.sklearn, solver="newton-cg")}
INFERENCE = {
    "glum": partial(peers.glum, l2=0, store_covariance_matrix=True),
    "statsmodels": peers.statsmodels,
}

CASES = {
    "local/logistic": Race("dense", ours.logistic, GLUM, training_loss, 3),
    "local/logistic-sklearn": Race("dense", ours.logistic, SKLEARN, training_loss, 3),
    "local/search": Race(
        "dense", ours.search, {"LogisticRegressionCV": peers.sklearn_search}, fresh_loss, 15
    ),
    "local/simple": Race("dense", ours.simple, {"bare PyArrow read": bare_read}, numpy_winner, 1 / 1.25),
    "local/clicks": Race("clicks", ours.logistic, ONE_HOT, fresh_loss, 10),
    "local/clicks-vw": partial(vowpal.race, "clicks", 2),
    "local/clicks-correlated": Race("clicks_correlated", ours.logistic, ONE_HOT, fresh_loss, 10),
    "local/clicks-correlated-vw": partial(vowpal.race, "clicks_correlated", 2),
    f"local/score-{SCORED_ROWS}-single-rows": Race(
        "clicks_small",
        score_rows,
        {"scikit-learn pipeline": pipeline_rows},
        partial(same_numbers, tolerance=1e-3),  # each side trained its own model
        3,
        needs=(records, ours.trained, exact_pipeline),
    ),
    "local/no-polish-within-1%": Race(
        "dense", partial(ours.logistic, no_polish=True), GLUM, partial(training_loss, tolerance=0.01)
    ),
    "shapes/1000-rows": Race("small_parquet", ours.logistic, GLUM | SKLEARN, training_loss, 2),
    "shapes/1000-columns": Race("wide", ours.logistic, GLUM | SKLEARN, training_loss, 2),
    "shapes/embeddings": Race("embeddings", ours.logistic, GLUM | SKLEARN, training_loss, 2),
    "shapes/embeddings-10-classes": Race("embeddings_10", ours.logistic, SOFTMAX, training_loss, 2),
    "shapes/text": Race(
        "text",
        partial(ours.logistic, text="text"),
        {"scikit-learn, tf-idf": peers.sklearn_encoded},
        fresh_loss,
        2,
    ),
    "shapes/100-classes": Race("classes_100", ours.logistic, SOFTMAX, fresh_loss, 2),
    "shapes/csv": Race("csv", ours.logistic, GLUM | SKLEARN, training_loss, 2),
    "shapes/one-huge-file": Race("one_file", ours.logistic, GLUM | SKLEARN, training_loss, 2),
    "shapes/2000-files": Race("small_files", ours.logistic, GLUM | SKLEARN, training_loss, 2),
    "features/l1": beside_glum(l1=1e-3, l2=0),
    "features/elastic-net": beside_glum(l1=1e-3, l2=1e-3),
    "features/weights-offset": beside_glum(
        partial(training_loss, weight="weight"), weight="weight", offset="offset"
    ),
    "features/inference": Race("medium", partial(ours.logistic, l2=0), INFERENCE, training_loss, 2),
    "features/softmax": Race("classes_5", ours.logistic, SOFTMAX, training_loss, 2),
    "features/5-folds": Race(
        "dense_tenth",
        partial(ours.search, folds=5),
        {"LogisticRegressionCV": partial(peers.sklearn_search, folds=5)},
        fresh_loss,
        2,
    ),
    "features/evaluate": Race(
        "medium",
        ours.evaluate,
        {"scikit-learn metrics": lambda data: peers.sklearn_metrics(data, ours.trained(data))},
        partial(same_numbers, what="log loss, accuracy and AUC", tolerance=1e-4),
        2,
        needs=(ours.trained,),
    ),
    "features/linear": Race("medium", ours.linear, {"scikit-learn": peers.sklearn_linear}, squared_error, 2),
    "features/100000-groups": Race(
        "groups", ours.groups, {"pandas groupby": peers.pandas_groups}, same_r2, 2
    ),
}

WITHOUT_PEER = {
    "score": ours.score,
    "reasons": partial(ours.score, reasons=3),
    "drift": lambda data: lrspark.evaluate(ours.trained(data), read(data.path, data.features)),
    "report": lambda data: lrspark.report(ours.trained(data), data.path),
    "export": lambda data: lrspark.export(ours.trained(data), dialect="duckdb", table="events"),
}
for _name, _side in WITHOUT_PEER.items():
    _large = "wide" if _name == "export" else "medium"  # an export grows with the model's terms
    for _size, _table in ("small", "small_parquet"), ("large", _large):
        CASES[f"alone/{_name}-{_size}"] = Race(_table, _side, needs=(ours.trained,))


def read_libsvm(data):
    from sklearn.datasets import load_svmlight_file

    return len(load_svmlight_file(data.path)[1])


def read_arff(data):
    from scipy.io.arff import loadarff

    return len(loadarff(data.path)[0])


def line_on_label(data):
    return lrspark.train_simple(data.path, "label")


# Simple regression is the least that lrspark does with a file.
READERS = {
    "parquet": (ours.simple, "PyArrow", bare_read),
    "csv": (ours.simple, "PyArrow", bare_read),
    "csv.gz": (ours.simple, "PyArrow", lambda data: len(pyarrow.csv.read_csv(data.path))),
    "jsonl": (ours.simple, "PyArrow", lambda data: len(pyarrow.json.read_json(data.path))),
    "libsvm": (line_on_label, "scikit-learn", read_libsvm),
    "arff": (ours.simple, "SciPy", read_arff),
}
for _format, (_side, _library, _reader) in READERS.items():
    for _size in "small", "large":
        _peer = {f"bare {_library} read": _reader}
        CASES[f"sources/{_format}-{_size}"] = Race(f"{_size}_{_format}", _side, _peer, same_rows)

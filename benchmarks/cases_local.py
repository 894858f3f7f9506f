"""Cases for the local engine, in one warm process with no JVM."""

from functools import cache, partial

import ours
import peers
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.orc
import vowpal
from judges import fresh_loss, numpy_winner, same_numbers, same_r2, same_rows, squared_error, training_loss
from measure import Race, ladder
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


def glum(**keywords):
    return {"glum": ladder(partial(peers.glum, **keywords), "tol", peers.GLUM_TOLERANCES)}


def sklearn(
    *solvers, side=peers.sklearn, name="scikit-learn", tolerances=peers.SKLEARN_TOLERANCES, **keywords
):
    return {
        f"{name}, {solver}": ladder(partial(side, solver=solver, **keywords), "tol", tolerances)
        for solver in solvers
    }


def beside_glum(judge=training_loss, **keywords):
    return Race("medium", partial(ours.logistic, **keywords), glum(**keywords), judge, 2)


def sklearn_search(**keywords):
    return sklearn(
        "lbfgs", "newton-cholesky", side=peers.sklearn_search, name="LogisticRegressionCV", **keywords
    )


# Solvers that build a Hessian win on narrow tables, and are hopeless on wide ones or with many classes.
NARROW = glum() | sklearn("lbfgs", "newton-cholesky")
WIDE = sklearn("lbfgs", "newton-cg", tolerances=peers.SKLEARN_TOLERANCES[1:])
ILL_CONDITIONED = sklearn("lbfgs", "newton-cg", tolerances=peers.SKLEARN_TOLERANCES[2:])
TEXT = sklearn(
    "newton-cg", "liblinear", side=peers.sklearn_encoded, name="scikit-learn with tf-idf", tolerances=(1e-4,)
)
INFERENCE = glum(l2=0, dtype=float, store_covariance_matrix=True) | {
    "statsmodels": ladder(peers.statsmodels, "tol", (1, 1e-2, 1e-8))
}

CASES = {
    "local/logistic": Race("dense", ours.logistic, NARROW, training_loss, 2),
    "local/search": Race("dense", ours.search, sklearn_search(), fresh_loss, 2),
    "local/simple": Race("dense", ours.simple, {"bare PyArrow read": bare_read}, numpy_winner, 1 / 1.5),
    "local/clicks": vowpal.race("clicks", 2),
    "local/clicks-correlated": vowpal.race("clicks_correlated", 2),
    f"local/score-{SCORED_ROWS}-single-rows": Race(
        "clicks_small",
        score_rows,
        {"scikit-learn pipeline": pipeline_rows},
        partial(same_numbers, tolerance=1e-3),  # each side trained its own model
        needs=(records, ours.trained, exact_pipeline),
    ),
    "local/no-polish-within-1%": Race(
        "dense", partial(ours.logistic, no_polish=True), NARROW, partial(training_loss, tolerance=0.01)
    ),
    "shapes/1000-rows": Race("small_parquet", ours.logistic, NARROW, training_loss, most_seconds=0.1),
    "shapes/1000-columns": Race("wide", ours.logistic, WIDE, training_loss, 2),
    "shapes/embeddings": Race("embeddings", ours.logistic, ILL_CONDITIONED, training_loss, 2),
    "shapes/embeddings-10-classes": Race("embeddings_10", ours.logistic, ILL_CONDITIONED, training_loss, 2),
    "shapes/text": Race(
        "text",
        partial(ours.logistic, text="text"),
        TEXT,
        fresh_loss,
        2,
    ),
    "shapes/100-classes": Race("classes_100", ours.logistic, WIDE, training_loss),
    "shapes/csv": Race("csv", ours.logistic, NARROW, training_loss, 2),
    "shapes/one-huge-file": Race("one_file", ours.logistic, NARROW, training_loss, 2),
    "shapes/2000-files": Race("small_files", ours.logistic, NARROW, training_loss, 2),
    "features/l1": beside_glum(l1=1e-3, l2=0),
    "features/elastic-net": beside_glum(l1=1e-3, l2=1e-3),
    "features/weights-offset": beside_glum(
        partial(training_loss, weight="weight"), weight="weight", offset="offset"
    ),
    "features/inference": Race("medium", partial(ours.logistic, l2=0), INFERENCE, training_loss, 2),
    "features/softmax": Race(
        "classes_5", ours.logistic, sklearn("lbfgs", "newton-cholesky"), training_loss, 2
    ),
    "features/5-folds": Race(
        "dense_tenth",
        partial(ours.search, folds=5),
        sklearn_search(folds=5),
        fresh_loss,
        2,
    ),
    "features/evaluate": Race(
        "medium",
        ours.evaluate,
        {
            "scikit-learn metrics": lambda data: peers.sklearn_metrics(
                data, *ours.line_of(ours.trained(data), data.features)
            )
        },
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
OTHER_WORK = {}
for _name, _side in WITHOUT_PEER.items():
    _large = "wide" if _name == "export" else "medium"  # an export grows with the model's terms
    for _size, _table in ("small", "small_parquet"), ("large", _large):
        OTHER_WORK[f"alone/{_name}-{_size}"] = Race(_table, _side, needs=(ours.trained,))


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
    "orc": (ours.simple, "PyArrow", lambda data: len(pyarrow.orc.read_table(data.path))),
    "feather": (ours.simple, "PyArrow", lambda data: len(pyarrow.feather.read_table(data.path))),
    "csv": (ours.simple, "PyArrow", bare_read),
    "csv.gz": (ours.simple, "PyArrow", lambda data: len(pyarrow.csv.read_csv(data.path))),
    "jsonl": (ours.simple, "PyArrow", lambda data: len(pyarrow.json.read_json(data.path))),
    "libsvm": (line_on_label, "scikit-learn", read_libsvm),
    "arff": (ours.simple, "SciPy", read_arff),
}
for _format, (_side, _library, _reader) in READERS.items():
    for _size in "small", "large":
        _peer = {f"bare {_library} read": _reader}
        OTHER_WORK[f"sources/{_format}-{_size}"] = Race(f"{_size}_{_format}", _side, _peer, same_rows)

"""The logistic examples that ship inside pyspark, with only the import changed, beside MLlib's results.

They stop MLlib after ten iterations, so it is run to convergence here.
"""

import re
from pathlib import Path

import numpy as np
import pyspark
import pytest
from pyspark.ml import classification
from pyspark.sql import SparkSession

from lrspark.ml import LogisticEnsemble

pytestmark = pytest.mark.spark
HOME = Path(pyspark.__file__).parent
EXAMPLES = [
    pytest.param(path, id=path.stem, marks=[] if "summary" in path.stem else pytest.mark.cluster)
    for path in sorted(HOME.glob("examples/src/main/python/ml/*.py"))
    if "import LogisticRegression" in path.read_text()
]
BY_LABEL = "falsePositiveRateByLabel", "truePositiveRateByLabel", "precisionByLabel"


def converged(**params):
    return classification.LogisticRegression(**params | {"maxIter": 1000, "tol": 1e-11})


def run(path, estimator, monkeypatch):
    """The example's variables, once it has run."""
    monkeypatch.setattr(classification, "ExampleRegression", estimator, raising=False)
    text = path.read_text().replace(
        "import LogisticRegression", "import ExampleRegression as LogisticRegression"
    )
    # The shared JVM has its own working folder, and both runs need the same split.
    text = re.sub(r'"data/', f'"{HOME.as_uri()}/data/', text)
    text = re.sub(r"(randomSplit\(\[.*\])\)", r"\1, 1)", text).replace("numFolds=", "seed=1, numFolds=")
    variables = {"__name__": "__main__"}
    exec(compile(text, str(path), "exec"), variables)
    return variables


def figures(variables):
    for name in ("lrModel", "mlrModel", "model1", "model2"):
        if model := variables.get(name):
            yield f"{name} storage", [hasattr(model.coefficientMatrix, "colPtrs")]
            yield f"{name} objective", model.summary.objectiveHistory[-1]
            if model.numClasses > 2 or model.getFamily() == "auto":
                yield f"{name} coefficients", model.coefficientMatrix.toArray()
                yield f"{name} intercepts", model.interceptVector.toArray()
            else:  # L1 leaves two classes free to share a coefficient in any way
                yield f"{name} log-odds", np.diff(model.coefficientMatrix.toArray(), axis=0)
    if summary := variables.get("trainingSummary"):
        yield from ((name, getattr(summary, name)) for name in BY_LABEL)
    for name in ("accuracy", "bestThreshold", "falsePositiveRate", "precision", "recall"):
        if name in variables:
            yield name, variables[name]
    if "cvModel" in variables:
        yield "metrics", variables["cvModel"].avgMetrics
    if scored := variables.get("selected") or variables.get("prediction"):
        [chances] = [name for name in scored.columns if "robability" in name]
        yield "scores", [[*row[0], row[1]] for row in scored.select(chances, "prediction").collect()]


@pytest.mark.parametrize("path", EXAMPLES)
def test_an_example_gives_mllibs_figures(spark, path, monkeypatch):
    monkeypatch.setattr(SparkSession, "stop", lambda session: None)
    monkeypatch.setattr(SparkSession.Builder, "getOrCreate", lambda builder: spark)
    ours, theirs = (dict(figures(run(path, kind, monkeypatch))) for kind in (LogisticEnsemble, converged))
    assert ours.keys() == theirs.keys() and ours
    for name, expected in theirs.items():
        np.testing.assert_allclose(
            ours[name], expected, atol=1e-6 if "objective" in name else 1e-3, err_msg=name
        )

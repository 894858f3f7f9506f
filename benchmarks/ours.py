"""Our side of each case. Further keywords go to lrspark as they are."""

from functools import cache, partial

import numpy as np
from judges import Fit
from measure import scratch

import lrspark
from lrcore import settings

# Version 0.1.0 fits lines alone and has no such keyword, and --ours-only compares with it.
LINES = {"shape": "lines"} if hasattr(settings.Settings, "shape") else {}


def predictions(model, source):
    scored = lrspark.score(model, source, keep=[])
    names = scored.column_names if hasattr(scored, "column_names") else list(scored)
    columns = [name for name in names if name.startswith("probability")] or ["prediction"]
    return np.column_stack([scored[name] for name in columns]).squeeze()


def fit_of(model):
    return Fit(partial(predictions, model), model.describe)


def line_of(model, features):
    """The intercept and the slopes, for a peer that is to score with the same model."""
    coefficients = model.coefficients
    return model.intercept, np.array([coefficients[name] for name in features])


def default(data, **keywords):
    train = lrspark.train_linear if data.is_regression else lrspark.train_logistic
    return fit_of(train(data.path, data.target, features=data.features, **keywords))


def logistic(data, source=None, **keywords):
    """Straight lines, as the peers fit."""
    source, given = data.path if source is None else source, {"features": data.features, "l2": data.l2}
    return fit_of(lrspark.train_logistic(source, "y", **given | LINES | keywords))


def search(data, **keywords):
    return logistic(data, l2=data.penalties, **keywords)


def simple(data, source=None, **keywords):
    source = data.path if source is None else source
    return lrspark.train_simple(source, "amount", features=data.features, **keywords)


def groups(data, **keywords):
    model = simple(data, by="group", **keywords)

    def explained():
        records = sorted(model.describe()["groups"], key=lambda group: int(group["key"][0]))
        return [group["r2"] for group in records if group["rows"] > 2]

    return explained


def linear(data):
    return fit_of(lrspark.train_linear(data.path, "amount", features=data.features, l2=0))


@cache
def trained(data):
    return lrspark.train_logistic(data.path, "y", features=data.features, l2=data.l2, **LINES)


def score(data, **keywords):
    output = scratch("ours-on-spark" if "spark" in keywords else "ours.parquet")
    lrspark.score(trained(data), data.path, output=output, overwrite=True, keep=["id"], **keywords)
    return output


def evaluate(data):
    metrics = lrspark.evaluate(trained(data), data.path)
    return [metrics[key] for key in ("log_loss", "accuracy", "auc")]

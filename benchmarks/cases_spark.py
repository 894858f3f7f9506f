"""Cases that share one warm Spark session.

A "scan" is a DataFrame that only reads the files. A "dataframe" has a computed filter too, so its rows come
through the JVM. In training, the peer's time on the scan, which is no longer, stands for all of them.
"""

from functools import cache, partial

import mllib
import ours
from judges import fresh_loss, same_numbers, same_r2, same_winner, training_loss
from measure import Race, ladder

import lrspark


def on_files(side):
    return lambda data: side(data, spark=mllib.session())


def on_scan(side):
    return lambda data: side(data, mllib.scan(data.path))


def on_frame(side):
    return lambda data: side(data, mllib.filtered(data.path))


def score_files(data):
    output = ours.score(data, spark=mllib.session())
    return lambda: mllib.first_rows(mllib.scan(output))


def score_frame(data):
    return mllib.computed(lrspark.score(ours.trained(data), mllib.filtered(data.path), keep=["id"]))


@cache
def twin(data):
    return mllib.model_with(*ours.line_of(ours.trained(data), data.features))


def ensemble(**params):
    from lrspark.ml import LogisticEnsemble

    return LogisticEnsemble(**params)


@mllib.compiled()
def fit_after_assembler(data):
    rows = mllib.assembled(data, mllib.scan(data.path))
    return mllib.fit_of(data, ensemble(labelCol="y", regParam=data.l2).fit(rows))


@cache
def stages(data):
    """Our pyspark.ml model and its MLlib twin. Few rows train it, as only its use is timed."""
    model = ensemble(labelCol="y", regParam=data.l2).fit(mllib.assembled(data, mllib.scan(data.small().path)))
    return model, mllib.model_with(model.intercept, model.coefficients.toArray())


LINES = {"SQL corr, 8 columns to a query": mllib.correlations}
LOGISTIC = {"MLlib LogisticRegression": ladder(mllib.logistic, "tol", mllib.TOLERANCES)}
SEARCH = {"MLlib TrainValidationSplit": ladder(mllib.search, "tol", mllib.TOLERANCES[:1])}
# Hashing costs a little loss at any tolerance, and at the loosest MLlib is within 0.02% of its own best.
HASHED = {"MLlib with FeatureHasher": ladder(mllib.hashed, "tol", mllib.TOLERANCES[:1])}
WRITE = {"MLlib transform, then write": lambda data: mllib.score_files(data, twin(data))}
TRANSFORM = {"MLlib transform": lambda data: mllib.score_frame(data, twin(data))}
logistic = on_files(ours.logistic)

CASES = {
    "spark/simple-files": Race("dense", on_files(ours.simple), LINES, same_winner, 7),
    "spark/simple-scan": Race("dense", on_scan(ours.simple), LINES, same_winner, 4),
    "spark/simple-dataframe": Race("dense", on_frame(ours.simple), LINES, same_winner),
    "spark/logistic-files": Race("dense", logistic, LOGISTIC, training_loss, 16),
    "spark/logistic-scan": Race("dense", on_scan(ours.logistic), LOGISTIC, training_loss, 10),
    "spark/logistic-dataframe": Race("dense", on_frame(ours.logistic), LOGISTIC, training_loss, 5),
    "spark/search": Race("dense", on_files(ours.search), SEARCH, fresh_loss, 50),
    "spark/clicks": Race("clicks", logistic, HASHED, fresh_loss, 10),
    "spark/clicks-correlated": Race("clicks_correlated", logistic, HASHED, fresh_loss, 6),
    "spark/score-files": Race("dense", score_files, WRITE, same_numbers, 15, needs=(twin,)),
    "spark/score-dataframe": Race("dense", score_frame, TRANSFORM, same_numbers, 4, needs=(twin,)),
    "ml/fit": Race("dense", fit_after_assembler, LOGISTIC, training_loss, 6),
    "ml/transform": Race(
        "dense",
        lambda data: mllib.score_frame(data, stages(data)[0]),
        {"MLlib transform": lambda data: mllib.score_frame(data, stages(data)[1])},
        same_numbers,
        2,
        needs=(stages,),
    ),
    "ml/train-validation-split": Race(
        "dense_tenth", partial(mllib.search, estimator=ensemble), SEARCH, fresh_loss, 2
    ),
    "shapes/1000-rows-spark": Race("small_parquet", logistic, LOGISTIC, training_loss),
    "shapes/2000-files-spark": Race("small_files", logistic, LOGISTIC, training_loss, 2),
    "features/100000-groups-spark": Race(
        "groups", on_files(ours.groups), {"SQL sums by group": mllib.grouped_sums}, same_r2, 2
    ),
}

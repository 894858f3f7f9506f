"""Cases that share one warm Spark session.

A "DataFrame" is filtered, so that lrspark cannot read the files itself. In training, the peer's time on the
bare scan, which is no longer than on the filtered one, stands for both rows.
"""

from functools import cache, partial

import mllib
import ours
from judges import fresh_loss, same_numbers, same_r2, same_winner, training_loss
from measure import Race

import lrspark


def on_files(side):
    return lambda data: side(data, spark=mllib.session())


def on_frame(side):
    return lambda data: side(data, mllib.filtered(data.path))


def score_files(data):
    output = ours.score(data, spark=mllib.session())
    return lambda: mllib.first_rows(mllib.scan(output))


def score_frame(data):
    return mllib.computed(lrspark.score(ours.trained(data), mllib.filtered(data.path), keep=["id"]))


@cache
def twin(data):
    return mllib.model_with(ours.trained(data).intercept, ours.trained(data).slopes[:, 0])


def ensemble(**params):
    from lrspark.ml import LogisticEnsemble

    return LogisticEnsemble(**params)


@cache
def stages(data):
    """Our pyspark.ml model and its MLlib twin. Few rows train it, as only its use is timed."""
    model = ensemble(labelCol="y", regParam=data.l2).fit(mllib.assembled(data, mllib.scan(data.small().path)))
    return model, mllib.model_with(model.intercept, model.coefficients.toArray())


LINES = {"SQL regr_r2": mllib.regr_r2, "Correlation.corr": mllib.correlation}
LOGISTIC = {"MLlib LogisticRegression": mllib.logistic}
SEARCH = {"MLlib TrainValidationSplit": mllib.search}
HASHED = {"MLlib with FeatureHasher": mllib.hashed}
WRITE = {"MLlib transform, then write": lambda data: mllib.score_files(data, twin(data))}
TRANSFORM = {"MLlib transform": lambda data: mllib.score_frame(data, twin(data))}
logistic = on_files(ours.logistic)

CASES = {
    "spark/simple-files": Race("dense", on_files(ours.simple), LINES, same_winner, 25),
    "spark/simple-dataframe": Race("dense", on_frame(ours.simple), LINES, same_winner, 3),
    "spark/logistic-files": Race("dense", logistic, LOGISTIC, training_loss, 8),
    "spark/logistic-dataframe": Race("dense", on_frame(ours.logistic), LOGISTIC, training_loss, 3),
    "spark/clicks": Race("clicks", logistic, HASHED, fresh_loss, 4),
    "spark/score-files": Race("dense", score_files, WRITE, same_numbers, 4, needs=(twin,)),
    "spark/score-dataframe": Race("dense", score_frame, TRANSFORM, same_numbers, 2.5, needs=(twin,)),
    "spark/search": Race("dense", on_files(ours.search), SEARCH, fresh_loss, 30),
    "spark/clicks-correlated": Race("clicks_correlated", logistic, HASHED, fresh_loss, 4),
    "ml/fit": Race("dense", partial(mllib.logistic, estimator=ensemble), LOGISTIC, training_loss, 3),
    "ml/transform": Race(
        "dense",
        lambda data: mllib.score_frame(data, stages(data)[0]),
        {"MLlib transform": lambda data: mllib.score_frame(data, stages(data)[1])},
        same_numbers,
        2.5,
        needs=(stages,),
    ),
    "ml/train-validation-split": Race(
        "dense_tenth", partial(mllib.search, estimator=ensemble), SEARCH, fresh_loss, 2
    ),
    "shapes/1000-rows-spark": Race("small_parquet", logistic, LOGISTIC, training_loss, 2),
    "shapes/2000-files-spark": Race("small_files", logistic, LOGISTIC, training_loss, 2),
    "features/100000-groups-spark": Race(
        "groups", on_files(ours.groups), {"SQL regr_* by group": mllib.regr_groups}, same_r2, 2
    ),
}

"""Evaluation with drift, comparisons and adverse reasons, beside pandas with scikit-learn."""

from functools import cache, partial

import numpy as np
import ours
import pyarrow.parquet as pq
from judges import same_numbers
from measure import Race, scratch
from tables import read

import lrspark

REASONS = 4
FIGURES = "log_loss", "gini", "ks", "score_drift"


@cache
def older(data):
    return lrspark.train_logistic(data.path, "y", features=data.features, l2=1, shape="lines")


def frame_of(data, *others):
    return read(data.path, [*data.features, *others]).to_pandas()


def chances_of(model, data, frame):
    from scipy.special import expit

    intercept, slopes = ours.line_of(model, data.features)
    return expit(frame[data.features].to_numpy(float) @ slopes + intercept)


def stability(values, bins):
    """Against the bins that training stored. A comparison for each edge beats a histogram."""
    counts = np.diff([0, *(np.count_nonzero(values <= edge) for edge in bins["edges"]), len(values)])
    before, now = np.maximum([bins["shares"][:-1], counts / len(values)], 1e-4)
    return (now - before) @ np.log(now / before)


def figures_of(model, data, frame, chances):
    """One ROC curve gives both Gini and KS."""
    from sklearn import metrics
    from sklearn.calibration import calibration_curve

    truth = frame["y"].to_numpy()
    false, true, _ = metrics.roc_curve(truth, chances)
    calibration_curve(truth, chances, n_bins=10, strategy="quantile")
    for name in data.features:
        stability(frame[name].to_numpy(), model.details["profile"][name])
    gini, drift = 2 * metrics.auc(false, true) - 1, stability(chances, model.details["scores"][0])
    return [metrics.log_loss(truth, chances), gini, np.abs(true - false).max(), drift]


def evaluate(data):
    result = lrspark.evaluate(ours.trained(data), data.path)
    return [result[key] for key in FIGURES]


def peer_evaluate(data):
    model, frame = ours.trained(data), frame_of(data, "y")
    return figures_of(model, data, frame, chances_of(model, data, frame))


def compare(data):
    result = lrspark.compare(older(data), ours.trained(data), data.path)
    return [result[side][key] for side in ("old", "new") for key in FIGURES] + [result["low"], result["high"]]


def peer_compare(data):
    from scipy.stats import ttest_rel

    frame, figures, losses = frame_of(data, "y"), [], []
    for model in older(data), ours.trained(data):
        chances = chances_of(model, data, frame)
        figures += figures_of(model, data, frame, chances)
        losses.append(-np.log(np.where(frame["y"], chances, 1 - chances)))
    return [*figures, *ttest_rel(losses[1], losses[0]).confidence_interval()]


def amounts_in(path):
    columns = [f"reason_{rank}_amount" for rank in range(1, REASONS + 1)]
    return lambda: pq.read_table(path, columns=columns).to_pandas().fillna(0).to_numpy()


def adverse(data):
    return amounts_in(ours.score(data, reasons=REASONS, adverse=True))


def peer_adverse(data):
    from pandas import Categorical
    from scipy.special import expit

    model, frame = ours.trained(data), frame_of(data, "id")
    (intercept, slopes), means = ours.line_of(model, data.features), model.encoding.fill
    amounts = np.ascontiguousarray((frame[data.features].to_numpy(float) - means) * slopes)
    scored, rows, baseline = frame[["id"]].copy(), np.arange(len(frame)), intercept + means @ slopes
    scored["probability"] = expit(amounts.sum(axis=1) + baseline)
    scored["prediction"], scored["reason_baseline"] = (scored["probability"] > 0.5).astype(int), baseline
    for rank in range(1, REASONS + 1):
        largest = amounts.argmax(axis=1)
        own, amounts[rows, largest] = amounts[rows, largest], 0
        scored[f"reason_{rank}"] = Categorical.from_codes(np.where(own > 0, largest, -1), data.features)
        scored[f"reason_{rank}_amount"] = np.where(own > 0, own, np.nan)
    scored.to_parquet(output := scratch("pandas.parquet"))
    return amounts_in(output)


WORK = {
    "evaluate": (evaluate, peer_evaluate, "log loss, Gini, KS and drift"),
    "compare": (compare, peer_compare, "the figures and the interval"),
    "adverse": (adverse, peer_adverse, "the amounts"),
}
CASES = {
    f"monitoring/{name}-{size}": Race(
        table,
        side,
        {"pandas with scikit-learn": peer},
        partial(same_numbers, what=what, tolerance=2e-4),
        2,
        needs=(ours.trained, older),
    )
    for name, (side, peer, what) in WORK.items()
    for size, table in (("small", "small_parquet"), ("large", "medium"))
}

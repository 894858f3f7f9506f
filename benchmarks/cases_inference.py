"""Sandwich standard errors and the intervals of scores, on the local engine."""

from functools import cache, partial

import numpy as np
import peers
from judges import same_numbers
from measure import Race, ladder

import lrspark

TARGETS = {"linear": "amount", "logistic": "y"}
TRAINERS = {"linear": lrspark.train_linear, "logistic": lrspark.train_logistic}


def our_model(data, kind, **settings):
    return TRAINERS[kind](data.path, TARGETS[kind], features=data.features, **settings)


def our_errors(data, kind, cluster):
    model = our_model(data, kind, robust=True, cluster=cluster)
    return np.log([test["se"] for test in model.details["inference"].values()])


def statsmodels_fit(x, y, kind, tol=1e-8, **options):
    from statsmodels.api import OLS, Logit, add_constant

    x = add_constant(x, has_constant="add")
    if kind == "linear":
        return OLS(y, x, hasconst=True).fit(method="qr", **options)
    return Logit(y, x, check_rank=False).fit(disp=False, tol=tol, **options)


def statsmodels_errors(data, kind, cluster, tol=1e-8):
    x, y, *groups = peers.arrays(data, TARGETS[kind], *filter(None, [cluster]), dtype=float)
    options = {"cov_type": "HC1" if kind == "linear" else "HC0"}
    if cluster:
        options = {"cov_type": "cluster", "cov_kwds": {"groups": groups[0]}}
    return np.log(statsmodels_fit(x, y, kind, tol, **options).bse)


def glum_errors(data, kind, cluster, tol):
    from glum import GeneralizedLinearRegressor

    x, y, *groups = peers.arrays(data, TARGETS[kind], *filter(None, [cluster]), dtype=float)
    family = "normal" if kind == "linear" else "binomial"
    model = GeneralizedLinearRegressor(family=family, alpha=0, robust=True, gradient_tol=tol)
    clusters = np.unique(groups[0], return_inverse=True)[1] if cluster else None
    model.fit(x, y, store_covariance_matrix=True, clusters=clusters)
    return np.log(model.covariance_matrix_.diagonal()) / 2


def errors_race(table, kind, cluster):
    given = {"kind": kind, "cluster": cluster}
    statsmodels = partial(statsmodels_errors, **given)
    rivals = {
        "statsmodels": statsmodels if kind == "linear" else ladder(statsmodels, "tol", (1, 1e-2, 1e-8)),
        "glum": ladder(partial(glum_errors, **given), "tol", peers.GLUM_TOLERANCES),
    }
    # glum corrects a logistic fit for its degrees of freedom too, which is 1% on the small table.
    judge = partial(same_numbers, what="logarithms of the standard errors", tolerance=0.02)
    return Race(table, partial(our_errors, **given), rivals, judge, 2)


@cache
def our_line(data):
    return our_model(data, "linear", l2=0)


@cache
def statsmodels_line(data):
    return statsmodels_fit(*peers.arrays(data, "amount", dtype=float), "linear")


def our_intervals(data):
    scored = lrspark.score(our_line(data), data.path, keep=[], interval=0.95)
    return [scored[f"prediction_{side}"].to_numpy() for side in ("low", "high")]


def statsmodels_intervals(data):
    [x] = peers.arrays(data, dtype=float)
    return statsmodels_line(data).get_prediction(np.column_stack([np.ones(len(x)), x])).conf_int(obs=True).T


CASES = {}
for _size, _table in ("small", "small_groups"), ("large", "medium"):
    for _kind in TARGETS:
        CASES[f"inference/{_kind}-robust-{_size}"] = errors_race(_table, _kind, None)
        CASES[f"inference/{_kind}-cluster-{_size}"] = errors_race(_table, _kind, "group")
    CASES[f"inference/intervals-{_size}"] = Race(
        _table,
        our_intervals,
        {"statsmodels": statsmodels_intervals},
        partial(same_numbers, what="ends of the intervals", tolerance=1e-6),
        2,
        needs=(our_line, statsmodels_line),
    )

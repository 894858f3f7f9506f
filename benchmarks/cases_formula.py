"""Unpenalised fits of a formula, with their standard errors."""

from functools import partial
from typing import NamedTuple

import numpy as np
from measure import Race, ladder
from peers import GLUM_TOLERANCES
from tables import read

import lrspark

FORMULA = "a * g + log(b) + sqrt(c) + I(a^2) + a:c + g * h"
FOR_PEERS = "a * g + np.log(b) + np.sqrt(c) + I(a**2) + a:c + g * h"
TARGETS = {"linear": "amount", "logistic": "y", "poisson": "count"}
CHECKED = "log(b)"  # whose coefficient does not depend on the reference levels


class Estimate(NamedTuple):
    value: float
    error: float
    passes: int | None = None


def frame(data, kind):
    return read(data.path, [*"abcgh", TARGETS[kind]]).to_pandas(strings_to_categorical=True)


def ours(kind, data):
    train = {
        "linear": lrspark.train_linear,
        "logistic": lrspark.train_logistic,
        "poisson": partial(lrspark.train_glm, family="poisson"),
    }[kind]
    model = train(data.path, TARGETS[kind], formula=FORMULA, l2=0)
    return Estimate(model.coefficients[CHECKED], model.test_of(CHECKED)["se"], model.details.get("passes"))


def statsmodels(kind, data):
    import statsmodels.formula.api as smf
    from patsy import EvalEnvironment

    build = {"linear": smf.ols, "logistic": smf.logit, "poisson": smf.poisson}[kind]
    fit = build(
        f"{TARGETS[kind]} ~ {FOR_PEERS}", frame(data, kind), eval_env=EvalEnvironment([{"np": np}])
    ).fit(disp=False)
    return Estimate(fit.params[f"np.{CHECKED}"], fit.bse[f"np.{CHECKED}"])


def glum(kind, data, tol):
    from glum import GeneralizedLinearRegressor

    rows, family = frame(data, kind), {"linear": "normal", "logistic": "binomial"}.get(kind, kind)
    model = GeneralizedLinearRegressor(
        family=family, formula=FOR_PEERS, alpha=0, drop_first=True, gradient_tol=tol, robust=False
    ).fit(rows, rows[TARGETS[kind]], store_covariance_matrix=True)
    place = list(model.feature_names_).index(f"np.{CHECKED}")
    return Estimate(model.coef_[place], model.std_errors()[1 + place])


def same_estimate(data, mine, theirs):
    """The standard errors themselves are not compared, since glum corrects its own for the sample's size."""
    gap = abs(mine.value - theirs.value) / mine.error
    return bool(gap < 0.05), f"{CHECKED} differs by {gap:.0e} standard errors"


def race(kind, table):
    rivals = {
        "glum": ladder(partial(glum, kind), "tol", GLUM_TOLERANCES),
        "statsmodels": partial(statsmodels, kind),
    }
    return Race(table, partial(ours, kind), rivals, same_estimate, 2)


CASES = {
    f"formula/{kind}-{size}": race(kind, f"crossed_{size}") for kind in TARGETS for size in ("small", "large")
}

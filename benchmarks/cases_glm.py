"""Poisson, Gamma and Tweedie. Each family's target is the column of its name."""

from functools import cache, partial

import mllib
import numpy as np
import ours
import peers
from measure import Race, ladder
from tables import read

import lrspark

POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5}
L2 = 1e-6  # too weak to show in the loss, since statsmodels has no quick ridge


def means(*arguments):
    return np.exp(peers.margins(*arguments))


def glm(family, data, **keywords):
    given = {"family": family, "features": data.features, "l2": L2}
    return ours.fit_of(lrspark.train_glm(data.path, family, **given | keywords))


def on_spark(data):
    return glm("poisson", data, spark=mllib.session())


def glum(family, data, tol):
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    x, y = peers.arrays(data, family)
    model = GeneralizedLinearRegressor(
        family=TweedieDistribution(POWERS[family]) if family == "tweedie" else family,
        link="log",
        alpha=L2,
        scale_predictors=True,
        gradient_tol=tol,
    ).fit(x, y.astype(x.dtype))
    return peers.from_coefficients(data, model.intercept_, model.coef_, link=means)


def statsmodels(family, data, tol):
    import statsmodels.api as sm

    x, y = peers.arrays(data, family, dtype=float)
    log = sm.families.links.Log()
    theirs = {"poisson": sm.families.Poisson, "gamma": sm.families.Gamma}.get(
        family, partial(sm.families.Tweedie, var_power=POWERS[family])
    )(log)
    params = sm.GLM(y, sm.add_constant(x), theirs).fit(rtol=tol).params
    return peers.from_coefficients(data, params[0], params[1:], link=means)


@mllib.compiled()
def in_mllib(data, tol):
    from pyspark.ml.regression import GeneralizedLinearRegression

    with mllib.cached(mllib.assembled(data, mllib.scan(data.path).withColumnRenamed("poisson", "y"))) as rows:
        model = GeneralizedLinearRegression(family="poisson", labelCol="y", regParam=L2, tol=tol).fit(rows)
    return peers.from_coefficients(data, model.intercept, model.coefficients.toArray(), link=means)


@cache
def deviance(family, fit, path):
    from sklearn.metrics import mean_tweedie_deviance

    return mean_tweedie_deviance(read(path, [family])[family], fit.predict(path), power=POWERS[family])


def training_deviance(family, data, mine, theirs):
    own, other = (deviance(family, fit, data.path) for fit in (mine, theirs))
    return bool(own <= other * (1 + 1e-4)), f"training deviance {own:.6f}, peer {other:.6f}"


def race(family, table):
    rivals = {
        "glum": ladder(partial(glum, family), "tol", peers.GLUM_TOLERANCES),
        "statsmodels": ladder(partial(statsmodels, family), "tol", (1e-2, 1e-4)),
    }
    return Race(table, partial(glm, family), rivals, partial(training_deviance, family), 2)


LOCAL = {
    f"glm/{family}-{size}": race(family, f"counts_{size}") for family in POWERS for size in ("small", "large")
}
SPARK = {
    "spark/poisson": Race(
        "dense_counts",
        on_spark,
        {"MLlib GeneralizedLinearRegression": ladder(in_mllib, "tol", (1e-1, 1e-2, 1e-4))},
        partial(training_deviance, "poisson"),
        10,
    )
}

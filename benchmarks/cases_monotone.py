"""Fits with directions, beside glum with bounds."""

import numpy as np
import ours
import peers
from judges import training_loss
from measure import Race, ladder


def signs(data):
    """By turns increasing, decreasing and free, so that about a third of the slopes are held at 0."""
    return np.resize([1, -1, 0], len(data.features))


def directed(data):
    names, own = np.array(data.features), signs(data)
    return ours.logistic(data, increasing=names[own > 0], decreasing=names[own < 0])


def glum(data, tol):
    from glum import GeneralizedLinearRegressor

    x, y = peers.arrays(data, "y")
    model = GeneralizedLinearRegressor(
        family="binomial",
        alpha=data.l2,
        l1_ratio=0,
        scale_predictors=True,
        gradient_tol=tol,
        lower_bounds=np.where(signs(data) > 0, 0, -np.inf),
        upper_bounds=np.where(signs(data) < 0, 0, np.inf),
    ).fit(x, y)
    return peers.from_coefficients(data, model.intercept_, model.coef_)


GLUM = {"glum": ladder(glum, "tol", peers.GLUM_TOLERANCES)}
CASES = {
    f"directions/{size}": Race(table, directed, GLUM, training_loss, 2)
    for size, table in (("small", "small_parquet"), ("large", "medium"))
}

"""Seeded tables with a known logistic law, and the objective written out independently of the product."""

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp


def classified(rows=3000, numbers=5, levels=(), classes=2, seed=0):
    """Correlated columns x0... on scales from 0.01 to 1,000, categoricals c0..., and the class y."""
    random = np.random.default_rng(seed)
    scaled = (random.normal(size=(rows, numbers)) + random.normal(size=(rows, 1))) / 2**0.5
    effects = random.normal(size=(numbers, classes)) * (np.arange(numbers) % 3 != 2)[:, None]
    margins = scaled @ effects / max(numbers, 1) ** 0.5
    table = pd.DataFrame((scaled + 2) * np.geomspace(0.01, 1000, numbers)).add_prefix("x")
    for place, count in enumerate(levels):
        shares = 1 / np.arange(1, count + 1)
        codes = random.choice(count, rows, p=shares / shares.sum())
        margins += random.normal(0, 0.5, (count, classes))[codes]
        table[f"c{place}"] = [f"v{code}" for code in codes]
    return table.assign(y=(margins + random.gumbel(size=margins.shape)).argmax(axis=1))


def design(table, model):
    """The model's terms, in its order and in their original units."""
    inputs = table.filter(regex=r"^[xc]\d")
    return pd.get_dummies(inputs, prefix_sep="=", dtype=float)[model.encoding.names()]


def deviations(terms, weights=None):
    """What the penalty is measured on: the standard deviation of a number, and 1 for an indicator."""
    variances = np.average((terms - np.average(terms, 0, weights)) ** 2, 0, weights)
    return np.where(["=" in name for name in terms.columns], 1, np.sqrt(variances))


def objective(scaled, labels, intercepts, slopes, l2=0.0, l1=0.0, weights=None):
    margins = np.asarray(scaled) @ slopes.reshape(len(slopes), -1) + intercepts
    if margins.shape[1] == 1:
        margins = np.hstack([np.zeros_like(margins), margins])
    losses = logsumexp(margins, axis=1) - margins[np.arange(len(margins)), np.asarray(labels)]
    return np.average(losses, weights=weights) + l2 / 2 * (slopes**2).sum() + l1 * np.abs(slopes).sum()


def model_objective(table, model, weights=None):
    terms = design(table, model)
    scale = deviations(terms, weights)
    slopes, details = model.slopes * scale[:, None], model.details
    return objective(terms / scale, table.y, model.intercepts, slopes, details["l2"], details["l1"], weights)


def chances(table, model):
    return expit(design(table, model).to_numpy() @ model.slopes[:, 0] + model.intercept)

"""Checks that our result is as good as the peer's. They run outside the timing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from tables import read


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained model of any library. `predict` maps a path to its rows' predictions, in order."""

    predict: Callable
    describe: Callable = dict  # called only later, since listing the coefficients takes time

    @property
    def passes(self):
        return self.describe().get("passes")


def log_loss(chances, classes, weights=None):
    """`chances` has a column for each class, or is the chance of class 1."""
    chances = np.asarray(chances, float)
    if chances.ndim == 1:
        chances = np.column_stack([1 - chances, chances])
    own = chances[np.arange(len(classes)), classes]
    return float(np.average(-np.log(np.maximum(own, 1e-300)), weights=weights))


@cache
def loss_of(fit, path, weight=None):
    weights = weight and read(path, [weight])[weight].to_numpy()
    return log_loss(fit.predict(path), read(path, ["y"])["y"].to_numpy(), weights)


def training_loss(data, ours, theirs, tolerance=1e-4, weight=None):
    """For two sides that minimise one objective."""
    mine, other = (loss_of(fit, data.path, weight) for fit in (ours, theirs))
    return mine <= other * (1 + tolerance), f"training loss {mine:.6f}, peer {other:.6f}"


def fresh_loss(data, ours, theirs, tolerance=1e-4):
    """For sides that choose a penalty or encode differently, where overfitting would flatter one."""
    mine, other = (loss_of(fit, data.test_path) for fit in (ours, theirs))
    return mine <= other * (1 + tolerance), f"test loss {mine:.6f}, peer {other:.6f}"


def squared_error(data, ours, theirs):
    amounts = read(data.path, ["amount"])["amount"].to_numpy()
    mine, other = (np.mean((fit.predict(data.path) - amounts) ** 2) for fit in (ours, theirs))
    return bool(mine <= other * (1 + 1e-9)), f"squared error {mine:.6f}, peer {other:.6f}"


def best_attribute(features, r2):
    return features[int(np.argmax(r2))], float(np.max(r2))


def same_winner(data, ours, theirs):
    """`theirs` is an attribute and its R²."""
    attribute, r2 = map(ours.describe().get, ("attribute", "r2"))
    is_same = attribute == theirs[0] and abs(r2 - theirs[1]) < 1e-9
    return is_same, f"{attribute} with R² {r2:.6f}, peer {theirs[0]} with {theirs[1]:.6f}"


def numpy_winner(data, ours, _):
    """For a peer that only reads."""
    table = read(data.path, [*data.features, "amount"])
    r2 = [
        np.corrcoef(table[name].to_numpy(), table["amount"].to_numpy())[0, 1] ** 2 for name in data.features
    ]
    return same_winner(data, ours, best_attribute(data.features, r2))


def same_rows(data, ours, theirs):
    rows = ours.describe()["rows"]
    return rows == theirs, f"{rows:,} rows, peer {theirs:,}"


def same_numbers(data, ours, theirs, what="probabilities", tolerance=1e-9):
    """Each side is its numbers, or a function that fetches them."""
    mine, other = (np.asarray(side() if callable(side) else side, float) for side in (ours, theirs))
    gap = float(np.abs(mine - other).max()) if mine.shape == other.shape else np.inf
    return gap <= tolerance, f"{what} differ by {gap:.0e}"


same_r2 = partial(same_numbers, what="R² of the groups", tolerance=1e-6)

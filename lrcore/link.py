"""From margins to probabilities and losses.

Margins are (rows, 1) for two classes, the log-odds of class 1, or (rows, classes) for softmax.
"""

import numpy as np

# Stands in for an infinite margin, so that differences are never NaN and summed losses stay finite.
FARTHEST = 1e100


def probabilities(margins: np.ndarray) -> np.ndarray:
    """The same shape as the margins: with two classes, only the probability of class 1."""
    if margins.shape[1] == 1:
        # Beyond the range of exp the odds against are infinite, which rightly gives 0.
        with np.errstate(over="ignore"):
            return 1.0 / (1.0 + np.exp(np.negative(margins, dtype=np.float64)))
    odds = np.exp(_below_largest(margins))
    return odds / odds.sum(axis=1, keepdims=True)


def log_loss_terms(margins: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's negative log probability of its own class, given as an index."""
    if margins.shape[1] == 1:
        against = _finite(margins[:, 0]) * (1.0 - 2.0 * labels)
        return np.maximum(against, 0.0) + np.log1p(np.exp(-np.abs(against)))
    shifted = _below_largest(margins)
    return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels]


def _finite(margins: np.ndarray) -> np.ndarray:
    return np.clip(margins.astype(np.float64, copy=False), -FARTHEST, FARTHEST)


def _below_largest(margins: np.ndarray) -> np.ndarray:
    finite = _finite(margins)
    return finite - finite.max(axis=1, keepdims=True)

"""Log loss and its derivatives. Margins are (members, outputs, rows), in the block's own precision."""

import numpy as np

_EXP_LIMIT = 80.0  # exp stays finite in float32, and log(1 + exp(x)) is x from here on


def losses_and_slopes(margins: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss, (members, rows), and its derivative by each margin. The margins are overwritten."""
    return (_logistic if margins.shape[1] == 1 else _softmax)(margins, labels)


def _logistic(margins: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    signs = (1 - 2 * labels).astype(margins.dtype)
    against = np.multiply(margins[:, 0], signs, out=margins[:, 0])
    excess = np.maximum(against - _EXP_LIMIT, 0) if against.max() > _EXP_LIMIT else None
    # The lower limit keeps exp out of the subnormal range, where processors are slow.
    odds = np.exp(np.clip(against, -_EXP_LIMIT / 2, _EXP_LIMIT, out=against), out=against)
    losses = odds + 1
    odds /= losses
    odds *= signs
    np.log(losses, out=losses)
    return losses if excess is None else losses + excess, margins


def _softmax(margins: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.arange(len(labels))
    margins -= margins.max(axis=1, keepdims=True)
    own = margins[:, labels, rows]
    np.exp(np.maximum(margins, -_EXP_LIMIT / 2, out=margins), out=margins)
    totals = margins.sum(axis=1)
    margins *= 1 / totals[:, None]
    margins[:, labels, rows] -= 1
    return np.log(totals) - own, margins


def chances_from(slopes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The probabilities behind these slopes."""
    if slopes.shape[1] == 1:
        return np.abs(slopes)  # that of the wrong class: the curvature is the same, and keeps its digits
    chances = slopes.copy()
    chances[:, labels, np.arange(len(labels))] += 1
    return chances

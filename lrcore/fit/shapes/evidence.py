"""How strongly a fit's residuals ask for another term: a Bayes factor, from sums over the term's cells."""

from dataclasses import dataclass

import numpy as np

# The precisions tried for a term's coefficients, in margin units. An effect's size is their inverse root.
PRECISIONS = 4.0 ** np.arange(-3, 7)


@dataclass(frozen=True)
class Residuals:
    """A quadratic model of the negative log likelihood in each row's margins: (outputs, rows)."""

    slopes: np.ndarray
    curvatures: np.ndarray
    strength_unit: float  # the penalty's strength that a precision of 1 stands for
    nats: float  # the summed loss
    outputs: int  # with any that are not screened


def log_bayes_factors(
    slopes: np.ndarray, hessian: np.ndarray, covariance: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """For each of PRECISIONS, against no such term. The columns of `known` are effects already fitted."""
    across = hessian @ known
    explained = across @ np.linalg.pinv(known.T @ across, 1e-9, hermitian=True)
    slopes, hessian = slopes - explained @ (known.T @ slopes), hessian - explained @ across.T
    root = np.linalg.cholesky(covariance)
    information, turn = np.linalg.eigh(root.T @ hessian @ root)
    return factors_of_independent(turn.T @ (root.T @ slopes), np.maximum(information, 0), PRECISIONS)


def factors_of_independent(scores: np.ndarray, information: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """The same for coefficients that neither the rows nor the penalty tie together."""
    precisions = precisions[:, None]
    return (scores**2 / (information + precisions) - np.log1p(information / precisions)).sum(axis=1) / 2


def for_any(factors: np.ndarray, tried: int) -> float:
    """The log Bayes factor that some of the terms are real, from (terms, precisions).

    About two of those tried are expected to be, so that trying more does not make chance more convincing.
    """
    chance = min(0.5, 2 / tried)
    # A term that was tried but given no factor is taken to have one of a half.
    each = np.logaddexp(np.log1p(-chance), np.log(chance) + factors).sum(axis=0) + (
        tried - len(factors)
    ) * np.log1p(-chance / 2)
    alone = np.logaddexp.reduce(factors, axis=None) - np.log(tried * len(PRECISIONS))
    return float(np.logaddexp(np.logaddexp.reduce(each) - np.log(len(each)), alone) - np.log(2))

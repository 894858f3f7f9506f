"""What a fit says of its smooth terms, if their penalties are read as priors: Laplace's approximation."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from lrcore.solvers.problem import Problem
from lrcore.solvers.state import SolverState


class Posterior:
    """`nats` is the log likelihood that a mean loss of 1 stands for."""

    def __init__(self, problem: Problem, state: SolverState, point: np.ndarray, nats: float) -> None:
        assert state.preconditioner
        tuned = problem.own_penalties[-len(state.penalty.strengths) :]
        first, self._nats = tuned[0][0], nats
        self._covariances = state.preconditioner.inverse_from(first)
        self._means = list(point[first:].T.copy()) if self._covariances[1:] else [point[first:].flatten()]
        outputs = point.shape[1] // len(self._covariances)
        self._priors = [
            np.kron(strength * matrix.toarray(), np.eye(outputs))
            for strength, (_, matrix) in zip(state.penalty.strengths, tuned, strict=True)
        ]
        ends = np.cumsum(list(map(len, self._priors))).tolist()
        self._spans = list(map(slice, [0, *ends], ends))

    def freedoms(self) -> np.ndarray:
        """Each term's effective number of coefficients."""
        terms = zip(self._spans, self._priors, strict=True)
        return np.array(
            [
                sum(len(prior) - np.vdot(own[span, span], prior) for own in self._covariances)
                for span, prior in terms
            ]
        )

    def roughnesses(self) -> np.ndarray:
        """Twice each term's penalty, in nats."""
        terms = zip(self._spans, self._priors, strict=True)
        return self._nats * np.array(
            [sum(own[span] @ prior @ own[span] for own in self._means) for span, prior in terms]
        )

    def _log_bayes_factor(self, term: int) -> float:
        """Given all the other terms, by Savage and Dickey's ratio."""
        span, total = self._spans[term], 0.0
        for covariance, mean in zip(self._covariances, self._means, strict=True):
            total += self._nats * mean[span] @ np.linalg.solve(covariance[span, span], mean[span])
            total += np.linalg.slogdet(covariance[span, span] @ self._priors[term])[1]
        return total / 2

    def needed(self, least: float) -> Sequence[int]:
        """The terms that remain when those with a lower factor are dropped. The weakest goes first, and the
        rest are judged again, since terms on correlated columns stand in for each other.
        """
        rest = deepcopy(self, {id(self._priors): self._priors})
        factors = {term: rest._log_bayes_factor(term) for term in range(len(self._spans))}
        while factors and factors[weakest := min(factors, key=factors.__getitem__)] < least:
            del factors[weakest]
            span = self._spans[weakest]
            for covariance, mean in zip(rest._covariances, rest._means, strict=True):
                regression = np.linalg.solve(covariance[span, span], covariance[span]).T
                mean -= regression @ mean[span]
                covariance -= regression @ covariance[span]
            # Dropping a term seldom weakens a strong one, so only the doubtful are judged again.
            factors |= {term: rest._log_bayes_factor(term) for term in factors if factors[term] < least}
        return sorted(factors)

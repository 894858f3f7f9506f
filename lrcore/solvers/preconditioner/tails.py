"""How the levels of a tail move together.

The loss sees a tail's mean, weighted by its own curvature. The cheapest way to move that mean leaves the
rarest levels nearly still, since the penalty holds them. That shape is the slot's direction, and whatever
else a vector does within the tail meets only the diagonal.
"""

from dataclasses import dataclass

import numpy as np

from lrcore.solvers.preconditioner.coarse_space import LEAST_CURVATURE, CoarseSpace


@dataclass(frozen=True)
class Tails:
    """Arrays are (terms, outputs)."""

    diagonal: np.ndarray  # of the penalised Hessian, and 0 outside the tails
    inverse: np.ndarray  # of that
    shares: np.ndarray  # each term's weight in its slot's coordinate
    shape: np.ndarray  # how far each term moves when that coordinate moves by 1
    yields: np.ndarray  # (slots, outputs): how far the diagonal alone would let a shared slot move

    @classmethod
    def of(cls, space: CoarseSpace, diagonal: np.ndarray, ridge: np.ndarray) -> "Tails":
        """From the penalised Hessian's diagonal, and the penalty's part of it."""
        shares = np.maximum(diagonal - ridge, LEAST_CURVATURE)
        diagonal, is_tail = shares + ridge, space.is_tail[:, None]
        shares /= (space.adder @ shares).take(space.slots, axis=0)
        shares[space.unslotted] = 0
        shape = shares / diagonal
        yields = space.adder @ (shares * shape)
        shape /= yields.take(space.slots, axis=0)
        is_shared = (space.adder @ space.is_tail > 0)[:, None]
        return cls(diagonal * is_tail, is_tail / diagonal, shares, shape, yields * is_shared)

"""What a Mahout model file holds."""

from dataclasses import dataclass

import numpy as np

# Each spelling that `--types` accepts, and the kind of predictor it means.
KINDS = {
    "numeric": "numeric",
    "continuous": "numeric",
    "n": "numeric",
    "word": "word",
    "w": "word",
    "text": "text",
    "t": "text",
}

DECAY = 0.999
STEP_OFFSET = 10
FORGETTING = -0.5
INITIAL_COUNT = 20


@dataclass(frozen=True)
class Recipe:
    """The settings of `trainlogistic`."""

    target: str
    types: dict[str, str]  # by predictor, as the user spelt them
    size: int
    has_intercept: bool
    l1: float
    rate: float

    def predictors(self, *kinds: str) -> list[str]:
        return [name for name, spelling in self.types.items() if KINDS[spelling] in kinds]


@dataclass(frozen=True)
class MahoutModel:
    recipe: Recipe
    labels: tuple[str, ...]  # in order of first appearance; the model gives the probability of the second
    step: int
    beta: np.ndarray  # this and the rest are by slot
    counts: np.ndarray
    visited: np.ndarray

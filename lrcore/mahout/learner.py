"""Mahout's learner: one gradient step a row, in file order, at a decaying rate, with lazy L1 shrinkage."""

import math
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
from scipy import sparse

from lrcore.errors import DataError
from lrcore.link import probabilities
from lrcore.mahout.model import DECAY, FORGETTING, INITIAL_COUNT, STEP_OFFSET, MahoutModel, Recipe

# By this step the decay alone has cut the rate to 1/22,000 of its start.
LEARNING_STEPS = 10_000

_STRETCH_ROWS = 4096
_ROUNDING = 2.0**-54  # adding less than this share of a number leaves it as it was
_SETTLED_MARGIN = 1e-14


class Learner:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._beta = np.zeros(recipe.size)
        self._counts = np.full(recipe.size, float(INITIAL_COUNT))
        self._visited = np.zeros(recipe.size)
        self._step = 0

    def learn(self, rows: sparse.csr_array, classes: np.ndarray) -> None:
        """Rows hold each active slot once, and no zeros."""
        with np.errstate(over="ignore", invalid="ignore"):  # `finish` reports it
            for start in range(0, len(classes), _STRETCH_ROWS):
                self._stretch(rows[start : start + _STRETCH_ROWS], classes[start : start + _STRETCH_ROWS])

    def finish(self, labels: tuple[str, ...]) -> MahoutModel:
        if not np.isfinite(self._beta).all():
            raise DataError("The coefficients overflowed. Scale the numeric columns down, or lower --rate.")
        step = self._step + 1
        owed = (
            self._recipe.l1
            * self._rate(step)
            * np.sqrt(INITIAL_COUNT / self._counts)
            * (step - self._visited)
        )
        beta = self._beta - np.clip(self._beta, -owed, owed)
        return MahoutModel(self._recipe, labels, step, beta, self._counts, np.full(len(beta), float(step)))

    def _rate(self, step: int) -> float:
        return self._recipe.rate * DECAY**step * (step + STEP_OFFSET) ** FORGETTING

    def _rates(self, rows: int) -> np.ndarray:
        """For the coming rows. NumPy's own powers differ in the last bit from one processor to another."""
        return np.array([self._rate(self._step + row) for row in range(rows)])

    def _stretch(self, rows: sparse.csr_array, classes: np.ndarray) -> None:
        """Once the rate is too small to move a margin, the rows' errors no longer depend on their order.

        Most coefficients then cannot change at all. Those still near zero, such as a new word's, can.
        """
        slots, sizes, end = rows.indices.astype(np.intp), np.abs(rows.data), self._step + len(classes)
        row_of = np.repeat(np.arange(len(classes)), np.diff(rows.indptr))
        # The farthest that each entry's coefficient can move in this stretch.
        reach = np.bincount(slots, sizes)[slots] + self._recipe.l1 * (end - self._visited[slots])
        reach *= self._rate(self._step)
        if np.bincount(row_of, reach * sizes, 1).max() > _SETTLED_MARGIN:
            self._row_by_row(rows, classes, slots, *self._schedule(slots, row_of))
        elif len(live := np.flatnonzero(reach > _ROUNDING * np.abs(self._beta[slots]))):
            errors = classes - probabilities((rows @ self._beta)[:, None])[:, 0]
            shrinks, annealing = self._schedule(slots[live], row_of[live])
            gradients = errors * self._rates(len(classes))
            self._entry_by_entry(slots[live], shrinks, gradients[row_of[live]] * annealing * rows.data[live])
        np.add.at(self._counts, slots, 1.0)
        np.maximum.at(self._visited, slots, row_of + float(self._step))
        self._step = end

    def _schedule(self, slots: np.ndarray, row_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each entry, the shrinkage due and its slot's own rate. Neither depends on the coefficients."""
        order = np.argsort(slots, kind="stable")
        slots, row_of = slots[order], row_of[order]
        earlier = np.arange(len(slots)) - np.searchsorted(slots, slots)  # visits within the stretch
        steps = row_of + self._step
        waited = steps - np.where(earlier > 0, np.roll(steps, 1), self._visited[slots])
        rates = self._rates(row_of.max() + 1)[row_of]
        shrinks, annealing = np.empty((2, len(slots)))
        annealing[order] = own = np.sqrt(INITIAL_COUNT / (self._counts[slots] + earlier))
        shrinks[order] = self._recipe.l1 * rates * own * waited
        return shrinks, annealing

    def _row_by_row(
        self,
        rows: sparse.csr_array,
        classes: np.ndarray,
        slots: np.ndarray,
        shrinks: np.ndarray,
        annealing: np.ndarray,
    ) -> None:
        beta, values, negated = self._beta, rows.data, -shrinks
        rates = self._rates(len(classes)).tolist()
        for (start, stop), label, rate in zip(
            pairwise(rows.indptr.tolist()), classes.tolist(), rates, strict=True
        ):
            active, x = slots[start:stop], values[start:stop]
            own = beta[active]
            own -= np.minimum(np.maximum(own, negated[start:stop]), shrinks[start:stop])
            # Saturated inputs amplify the last bit, so add in order: a dot product may fuse or regroup.
            margin = reduce(add, (own * x).tolist(), 0.0)
            odds = math.exp(min(margin, 40.0))  # at 40 the probability has rounded to 1
            own += (label - odds / (1 + odds)) * rate * annealing[start:stop] * x
            beta[active] = own

    def _entry_by_entry(self, slots: np.ndarray, shrinks: np.ndarray, moves: np.ndarray) -> None:
        beta = self._beta.data  # a memoryview reads and writes plain floats, faster than the array
        for slot, shrink, move in zip(slots.tolist(), shrinks.tolist(), moves.tolist(), strict=True):
            own = beta[slot]
            beta[slot] = (own - shrink if own > shrink else own + shrink if own < -shrink else 0.0) + move

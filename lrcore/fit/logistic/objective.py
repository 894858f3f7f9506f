"""One pass that serves every member: their losses, gradients and, when asked, curvature."""

from dataclasses import dataclass

import numpy as np

from lrcore.dataset import MergedByField
from lrcore.fit.logistic.coarse import CoarseSpace
from lrcore.fit.logistic.examples import Examples, by_member
from lrcore.fit.logistic.losses import chances_from, losses_and_slopes

WORKING_CELLS = 1 << 21  # margins held at once


@dataclass(frozen=True)
class Sums(MergedByField):
    """Sums over rows. Division and the penalty happen once, on the driver."""

    totals: np.ndarray  # (members, 4): training weight and loss, held-out weight and loss
    gradients: np.ndarray  # (members, terms, outputs)
    diagonals: np.ndarray | None  # of the Hessian: (members, sparse terms, outputs)
    gram: np.ndarray | None  # one member's Hessian in the coarse space


def member_groups(members: int, cells_each: int) -> list[slice]:
    size = max(1, WORKING_CELLS // cells_each)
    return [slice(start, start + size) for start in range(0, members, size)]


@dataclass(frozen=True)
class Objective:
    coefficients: np.ndarray  # (members, terms, outputs)
    held_out: np.ndarray  # each member's fold
    with_diagonals: bool = False
    gram_of: tuple[int, CoarseSpace] | None = None

    def __call__(self, block: Examples) -> Sums:
        members, _, outputs = self.coefficients.shape
        if block.rows * outputs > 8 * WORKING_CELLS:
            return self(block.take(slice(block.rows // 2))) + self(block.take(slice(block.rows // 2, None)))
        folds, places = np.unique(self.held_out, return_inverse=True)
        is_held = block.folds == folds[:, None]
        sides = block.weights_where(np.stack([~is_held, is_held], axis=1))  # (folds, 2, rows)
        totals, gram = np.empty((members, 2, 2)), None
        totals[:, :, 0] = sides.sum(axis=2)[places]
        gradients, diagonals = np.empty(self.coefficients.shape), None
        if self.with_diagonals:
            diagonals = np.empty(
                (members, block.design.width - block.design.first_sparse, outputs), np.float32
            )
        for group in member_groups(members, block.rows * outputs):
            losses, slopes = losses_and_slopes(block.margins(self.coefficients[group]), block.labels)
            totals[group, :, 1] = [
                np.dot(sides[place], loss) for place, loss in zip(places[group], losses, strict=True)
            ]
            weights = sides[:1, :1] if len(folds) == 1 else sides[places[group], :1]
            if self.gram_of and group.start <= self.gram_of[0] < group.stop:
                member, space = self.gram_of
                chances = chances_from(slopes[member - group.start, None], block.labels)[0]
                gram = space.project(block.design).hessian(chances, sides[places[member], 0])
            if diagonals is not None:
                chances = chances_from(slopes, block.labels)
                chances *= 1 - chances
                chances *= weights
                squares = block.design.sparse_square_sums(chances.reshape(-1, block.rows))
                diagonals[group] = by_member(squares, len(slopes))
            slopes *= weights
            block.sums(slopes, out=gradients[group])
        return Sums(totals.reshape(-1, 4), gradients, diagonals, gram)

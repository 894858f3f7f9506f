"""One pass that serves every member: their losses, gradients and, when asked, curvature."""

from dataclasses import dataclass
from itertools import starmap

import numpy as np

from lrcore.dataset import MergedByField, total_of
from lrcore.families import Family
from lrcore.solvers.examples import Examples, by_member
from lrcore.solvers.preconditioner.coarse_space import CoarseSpace
from lrcore.solvers.problem import Problem

WORKING_CELLS = 1 << 21  # margins held at once


@dataclass(frozen=True)
class Sums(MergedByField):
    """Sums over rows. Division and the penalty happen once, on the driver."""

    totals: np.ndarray  # (members, 4): training weight and loss, held-out weight and loss
    gradients: np.ndarray  # (members, coefficients, outputs)
    diagonals: np.ndarray | None  # of the Hessian: (members, sparse coefficients, outputs)
    hessian: np.ndarray | None  # one member's, in the coarse space


def member_groups(members: int, cells_each: int) -> list[slice]:
    size = max(1, WORKING_CELLS // cells_each)
    return [slice(start, start + size) for start in range(0, members, size)]


def loss_at_start(problem: Problem, skipped_fold: int, block: Examples) -> np.ndarray:
    """The summed loss of the model with no terms, and the weight of its rows."""
    margins = problem.start[:1, :, None] + (np.zeros(block.rows) if block.offsets is None else block.offsets)
    loss = problem.family.derivatives(margins.astype(block.design.dtype), block.targets).loss[0]
    weights = block.weights_where(block.folds != skipped_fold)
    return np.array([np.dot(loss, weights), weights.sum()], float)


def summed_loss(family: Family, point: np.ndarray, block: Examples) -> np.ndarray:
    """With the weight of the rows."""
    loss, weights = family.derivatives(block.margins(point[None]), block.targets).loss[0], block.row_weights
    return np.array([np.dot(loss, weights), weights.sum()], float)


@dataclass(frozen=True)
class Objective:
    family: Family
    points: np.ndarray  # (members, coefficients, outputs)
    held_out: np.ndarray  # each member's fold
    with_diagonals: bool = False
    hessian_of: tuple[int, CoarseSpace] | None = None  # a member

    def __call__(self, block: Examples) -> Sums:
        members, width, outputs = self.points.shape
        if block.rows * outputs > 8 * WORKING_CELLS:
            return self(block.take(slice(block.rows // 2))) + self(block.take(slice(block.rows // 2, None)))
        folds, places = np.unique(self.held_out, return_inverse=True)
        is_held = block.folds == folds[:, None]
        sides = block.weights_where(np.stack([~is_held, is_held], axis=1))  # (folds, 2, rows)
        totals, gradients, diagonals = np.empty((members, 2, 2)), np.empty(self.points.shape), None
        totals[:, :, 0] = sides.sum(axis=2)[places]
        if self.with_diagonals:
            diagonals = np.empty((members, width - block.design.first_sparse, outputs), np.float32)
        hessian = None
        for group in member_groups(members, block.rows * outputs):
            margins = block.margins(self.points[group])
            if self.hessian_of and group.start <= self.hessian_of[0] < group.stop:
                hessian = self._hessian(*self.hessian_of, block, margins[self.hessian_of[0] - group.start])
            losses, slopes, curvatures, _ = self.family.derivatives(
                margins, block.targets, self.with_diagonals
            )
            totals[group, :, 1] = [
                np.dot(sides[place], loss) for place, loss in zip(places[group], losses, strict=True)
            ]
            weights = sides[:1, :1] if len(folds) == 1 else sides[places[group], :1]
            if diagonals is not None and curvatures is not None:
                curvatures *= weights
                squares = block.design.sparse_square_sums(curvatures.reshape(-1, block.rows))
                with np.errstate(over="ignore"):  # only on a step so long that it is rejected
                    diagonals[group] = by_member(squares, len(slopes))
            slopes *= weights
            block.sums(slopes, out=gradients[group])
        return Sums(totals.reshape(-1, 4), gradients, diagonals, hessian)

    def _hessian(self, member: int, space: CoarseSpace, block: Examples, margins: np.ndarray) -> np.ndarray:
        def of_strip(rows: slice, strip: Examples) -> np.ndarray:
            at_point = self.family.derivatives(margins[None, :, rows].copy(), strip.targets, True)
            weights = strip.weights_where(strip.folds != self.held_out[member])
            return space.project(strip.design).hessian(at_point, weights)

        return total_of(starmap(of_strip, block.strips(space.size * len(margins))))

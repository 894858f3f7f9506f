"""An epoch of SGD for all members at once. Each block trains a copy, and copies are averaged by weight.

The members are the columns of one matrix, so a minibatch costs two matrix products whatever their number.
"""

from dataclasses import dataclass

import numpy as np

from lrcore.profile.sample import RESAMPLING, SHUFFLING, block_random
from lrcore.solvers.examples import Examples
from lrcore.solvers.objective import member_groups
from lrcore.solvers.problem import Problem
from lrcore.terms.design import Design

_STEPS = 8  # in a block: fewer end far from the optimum, and more gain little
_GROWTH = 4  # of the batches whose iterates are averaged, over those that only lead there
# A start for polishing gains nothing from more rows than these, unless its batches would be small and noisy.
_ROWS_A_COEFFICIENT, _LEAST_SHARE = 40_000, 0.25
_LEAST_BATCH = 32  # rows, below which a gradient is mostly noise
_WHITENED, _WHITENING_ROWS = 64, 2048  # directions, and the rows that find them, at little cost
_PROBED = 256  # rows of a batch, which tell the loss's mean curvature
_LONGEST_STEP = 1.5  # in the root mean square of the margins


@dataclass(frozen=True)
class Schedule:
    """One value in each array for every member and fold, which count here as members of their own."""

    l2: np.ndarray
    l1: np.ndarray
    rates: np.ndarray
    held_out: np.ndarray
    resamples: np.ndarray  # 0 for the rows as they are


class _Geometry:
    """What adapts the rate: whitened dense terms, and sparse ones centred and scaled by their frequency."""

    def __init__(self, design: Design, problem: Problem, random: np.random.Generator) -> None:
        self.dense, self.sparse = slice(1, design.first_sparse), slice(design.first_sparse, None)
        values = design.take(slice(_WHITENING_ROWS)).scaled_dense()[1:]
        if len(values) > _WHITENED:
            # Too many terms to whiten cheaply, so only their strongest directions are.
            values = values[:, : _WHITENING_ROWS // 4]
            probes = random.standard_normal((len(values), _WHITENED // 2), values.dtype)
            basis = np.linalg.qr(values @ (values.T @ probes))[0]
        else:
            basis = np.eye(len(values), dtype=values.dtype)
        projected = (basis.T @ values).astype(float)
        variances, turn = np.linalg.eigh(projected @ projected.T / values.shape[1])
        self.basis, self.variances = basis @ turn, np.maximum(variances, 0)[:, None]
        self.other_variance = (
            max(1.0, self.variances.min(initial=np.inf)) if len(values) > _WHITENED else None
        )
        means = problem.mean[self.sparse] * problem.is_free[0]
        # The terms of one row move together, so each takes only part of the step.
        overlap = 1.0 if design.sparse is None else max(1.0, np.sqrt(design.sparse.nnz / design.rows))
        variances = overlap * np.maximum(problem.mean_square[self.sparse] - means**2, 0)
        self.means, self.sparse_variances = means.astype(design.dtype), variances.astype(design.dtype)

    def step(self, gradient: np.ndarray, curvature: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """Gradient (members, terms, outputs); the loss's mean curvature and a floor, each (members, 1, 1)."""
        step = np.empty_like(gradient)
        along = self.basis.T @ gradient[:, self.dense]
        step[:, self.dense] = self.basis @ (along / (curvature * self.variances + floor))
        if self.other_variance:
            step[:, self.dense] += (gradient[:, self.dense] - self.basis @ along) / (
                curvature * self.other_variance + floor
            )
        step[:, :1] = gradient[:, :1] / curvature
        if len(self.means):
            sparse = np.subtract(
                gradient[:, self.sparse], self.means * gradient[:, :1], out=step[:, self.sparse]
            )
            sparse /= curvature * self.sparse_variances + floor
            step[:, :1] -= self.means.T @ sparse
        return step


@dataclass(frozen=True)
class Epoch:
    problem: Problem
    start: np.ndarray  # (members, terms, outputs), or one that all share
    schedule: Schedule
    seed: int
    number: int
    table_rows: int | None = None  # given if the result is only a start, for which some of them may do

    def __call__(self, block: Examples) -> tuple[np.ndarray, np.ndarray]:
        """Each member's coefficients times its training weight, and that weight."""
        random = block_random(self.seed, (*block.key, self.number), SHUFFLING)
        design, count = block.design, len(self.schedule.rates)
        pieces = [(rows, block.take(rows)) for rows in self._batches(design, random)]
        geometry = _Geometry(design, self.problem, random)
        weights, places = self._weights(block)
        averages = np.empty((count, *self.start.shape[1:]))
        for group in member_groups(count, max(pieces[-1][1].rows, design.width) * self.start.shape[2]):
            averages[group] = self._descend(group, pieces, weights, places[group], geometry)
        totals = weights.sum(axis=1, dtype=float)[places]
        averages *= totals[:, None, None]
        return averages, totals

    @property
    def _caution(self) -> int:
        """Softmax's outputs pull on each other, so each takes half a step, and there are twice as many."""
        return 1 if self.start.shape[2] == 1 else 2

    def _batches(self, design: Design, random: np.random.Generator) -> list[slice]:
        """Stretches of the block, in a random order but for the small ones coming first."""
        # A step costs as much as the model is large, which must not outweigh the rows it learns from.
        entries = design.dense.size + (0 if design.sparse is None else design.sparse.nnz)
        affordable = max(2, entries // (4 * design.width))
        steps = max(1, min(_STEPS * self._caution, design.rows // (2 * _LEAST_BATCH), affordable))
        sizes = np.where(np.arange(steps) < steps // 2, 1, _GROWTH)
        order, share = random.permutation(steps), 1.0
        edges = np.r_[0, sizes[order].cumsum()] * design.rows // sizes.sum()
        if self.table_rows:
            share = np.clip(_ROWS_A_COEFFICIENT * self.problem.start.size / self.table_rows, _LEAST_SHARE, 1)
        ends = edges[:-1] + np.ceil(share * np.diff(edges)).astype(int)
        return [slice(edges[place], ends[place]) for place in np.argsort(order)]

    def _weights(self, block: Examples) -> tuple[np.ndarray, np.ndarray]:
        """The distinct sets of row weights, and which of them each member uses."""
        pairs = list(zip(self.schedule.held_out.tolist(), self.schedule.resamples.tolist(), strict=True))
        distinct = sorted(set(pairs))
        weights = block.weights_where(
            block.folds != np.array([fold for fold, _ in distinct], np.int8)[:, None]
        )
        for row, (_, resample) in zip(weights, distinct, strict=True):
            if resample:
                row *= block_random(self.seed, (*block.key, resample), RESAMPLING).poisson(1, block.rows)
        return weights, np.array([distinct.index(pair) for pair in pairs])

    def _descend(
        self,
        group: slice,
        batches: list[tuple[slice, Examples]],
        weights: np.ndarray,
        places: np.ndarray,
        geometry: _Geometry,
    ) -> np.ndarray:
        """The mean of the later iterates, which has less noise than the last one."""
        schedule, dtype, outputs = self.schedule, weights.dtype, self.start.shape[2]
        l2, l1, rates = (part[group, None, None] for part in (schedule.l2, schedule.l1, schedule.rates))
        rates, factors = (rates / np.sqrt(1 + self.number)).astype(dtype), self.problem.factors
        # In the rows' own precision, since a wide model's steps cost as much as its products.
        points = np.empty((len(rates), *self.start.shape[1:]), dtype)
        points[:] = self.start[group] if len(self.start) > 1 else self.start
        average, curvature, first_averaged = np.zeros_like(points), None, len(batches) // 2
        ridge = np.minimum(l2 * factors**2, np.finfo(dtype).max ** 0.5).astype(dtype)
        stiffest = ridge.max(axis=1, keepdims=True)
        for number, (rows, batch) in enumerate(batches):
            shares = weights[:, rows] / np.maximum(weights[:, rows].sum(axis=1, keepdims=True), 1e-30)
            shares = shares[:, None] if len(shares) == 1 else shares[places, None]
            margins, family = batch.margins(points), self.problem.family
            probed = family.derivatives(
                margins[:, :, :_PROBED].copy(), batch.targets[:_PROBED], True
            ).curvature
            slopes = family.derivatives(margins, batch.targets).slope
            assert probed is not None
            spread = probed.mean(axis=2).max(axis=1)[:, None, None]
            seen = spread * self._caution + 1 / batch.rows
            curvature = seen if curvature is None else (curvature + seen) / 2
            slopes *= shares
            gradient = batch.sums(slopes, out=np.empty_like(points))
            gradient += ridge * points
            if l1.any():
                gradient += l1 * factors * np.sign(points)
            gradient *= self.problem.is_free
            # The floor keeps one row from moving a rare term's coefficient by more than about 1.
            step = geometry.step(gradient, curvature, stiffest + 1 / batch.rows) * self.problem.is_free
            length = rates * np.sqrt(
                np.abs(np.einsum("mto,mto->m", step, gradient))[:, None, None] / curvature / outputs
            )
            step *= rates / np.maximum(1, length / (_LONGEST_STEP * self.problem.margin_unit))
            points -= step
            if number >= first_averaged:
                average += points
        return average / (len(batches) - first_averaged)

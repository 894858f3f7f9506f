"""The coarse space in which curvature is held as a full matrix.

It has a slot for the intercept, for each dense term and for each common level. A column's remaining levels,
its tail, share one slot. The directions that make one-hot data hard, such as raising all of a column's levels
and lowering the intercept, therefore lie inside it. Where the dense terms are too many, none has a slot, and
a `Spectrum` stands for them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, csr_array

from lrcore.columns.layout import transposed
from lrcore.families import Derivatives
from lrcore.solvers.problem import Problem
from lrcore.terms.design import Design

LEAST_CURVATURE = 1e-12  # a level that a fold never sees has none
_STRIP = 8192  # rows, which stay in the processor's cache. NumPy broadcasts over half as many far more slowly
_MOST_SLOTS = 1100  # whose matrix takes no longer to build and factor than a pass
_MOST_EXACT_SLOTS = 4000  # times outputs, for standard errors
_MOST_COUPLED = 800  # slots times classes up to which the classes share one matrix
_MOST_COUPLED_CLASSES = 30  # each pair of classes costs a Gram matrix
_LEAST_SAMPLED_ROWS = 8  # a level needs these for the sample to tell its curvature


@dataclass(frozen=True)
class CoarseSpace:
    slots: np.ndarray  # for each term; dense terms have the first slots
    is_tail: np.ndarray
    is_coupled: bool  # otherwise each class has a matrix of its own
    wide: int = 0  # how many dense terms, after the intercept, have no slot

    @classmethod
    def choose(
        cls, problem: Problem, sample: Design, sample_rows: int | None, wants_exact: bool
    ) -> "CoarseSpace":
        """`sample_rows` is how many independent rows the sample is worth, unless it has them all."""
        (terms, outputs), owners, dense = problem.start.shape, problem.owners, sample.first_sparse
        sampled = problem.density * (sample_rows or sample.rows)
        if wants_exact and terms * outputs <= _MOST_EXACT_SLOTS:
            return cls(np.arange(terms), np.zeros(terms, bool), is_coupled=True)
        most = _MOST_SLOTS if outputs == 1 else max(_MOST_COUPLED // outputs, min(dense, 256))
        most = min(most, max(dense if dense < 100 else 1, sample_rows // 4)) if sample_rows else most
        wide = dense - 1 if dense > most else 0
        rank = np.concatenate([np.full(dense, np.inf), sampled[dense:]])
        rank[1 : 1 + wide] = rank[problem.is_tied | problem.is_fine] = -1
        head = np.argsort(-rank, kind="stable")[:most]
        is_tail = np.ones(terms, bool)
        is_tail[head[rank[head] >= (_LEAST_SAMPLED_ROWS if sample_rows else 0)]] = False
        is_tail[problem.is_tied] = False  # a diagonal could not hold their penalty
        # Each tail takes the place of its first term.
        tail = dense + np.flatnonzero(is_tail[dense:])
        _, firsts, members = np.unique(owners[tail], return_index=True, return_inverse=True)
        leaders = np.arange(terms)
        leaders[tail] = tail[firsts][members]
        leaders[: 1 + wide] = 0
        slots = np.unique(leaders, return_inverse=True)[1]
        size = (slots.max() + 1) * outputs
        is_coupled = outputs == 1 or (outputs <= _MOST_COUPLED_CLASSES and size <= 1.5 * _MOST_COUPLED)
        return cls(slots, is_tail & (np.bincount(slots)[slots] > 1), is_coupled, wide)

    @cached_property
    def size(self) -> int:
        return int(self.slots.max()) + 1

    @property
    def is_complete(self) -> bool:
        """Whether it holds the whole Hessian."""
        return self.is_coupled and not self.has_tail

    @property
    def unslotted(self) -> slice:
        return slice(1, 1 + self.wide)

    @cached_property
    def has_tail(self) -> bool:
        return self.size < len(self.slots)

    @cached_property
    def adder(self) -> csc_array:
        """Sums (terms, outputs) into (slots, outputs)."""
        terms, ones = len(self.slots), np.ones(len(self.slots))
        ones[self.unslotted] = 0
        return csc_array((ones, self.slots, np.arange(terms + 1)), shape=(self.size, terms))

    def project(self, design: Design, basis: csr_array | None = None) -> "Projected":
        """A basis, (terms, slots), gives the sparse slots other directions than the sums of their terms."""
        slotted = slice(self.wide, None)
        dense = Design(design.dense[slotted], design.shift[slotted], design.scale[slotted], None)
        dense_slots, matrix, filled = dense.width, design.sparse, design.dense[:0]
        if matrix is not None:
            if basis is None:
                columns = (self.slots[design.first_sparse :] - dense_slots).astype(np.int32)[matrix.indices]
                entries = matrix.data.astype(design.dtype), columns, matrix.indptr.copy()
                matrix = csr_array(entries, shape=(design.rows, self.size - dense_slots))
            else:
                matrix = matrix @ basis[design.first_sparse :, dense_slots:].astype(design.dtype)
            # A dense product does some hundreds of multiplications in the time that a sparse one does one.
            if matrix.shape[1] * design.rows < 20 * matrix.nnz:
                filled, matrix = matrix.tocoo(copy=False).toarray(order="F").T, None
            elif basis is None:
                matrix.sum_duplicates()
        return Projected(dense, filled, matrix, self.is_coupled)


@dataclass(frozen=True)
class Projected:
    """Rows in the coarse space. The slots after the dense ones are either filled in, or sparse."""

    dense: Design
    filled: np.ndarray  # (slots, rows)
    sparse: csr_array | None  # (rows, slots)
    is_coupled: bool

    @cached_property
    def _by_slot(self) -> csr_array:
        assert self.sparse is not None
        return csr_array(self.sparse.T)

    @cached_property
    def _dense_by_row(self) -> np.ndarray:
        return transposed(self.dense.scaled_dense())

    def _dense_gram(self, weights: np.ndarray) -> np.ndarray:
        """Each strip is scaled and weighted in one buffer, so the rows are fetched from memory once."""
        dense, roots = self.dense, np.sqrt(np.maximum(weights, 0))
        size, strips = dense.width + len(self.filled), max(1, round(dense.rows / _STRIP))
        height = -(-dense.rows // strips)
        gram, buffer = np.zeros((size, size)), np.empty(size * height, np.result_type(dense.dtype, roots))
        for start in range(0, dense.rows, height or 1):
            rows = slice(start, start + height)
            strip = buffer[: size * len(roots[rows])].reshape(size, -1)
            own = dense.take(rows).scaled_dense(out=strip[: dense.width])
            own *= roots[rows]
            np.multiply(self.filled[:, rows], roots[rows], out=strip[dense.width :])
            gram += np.dot(strip, strip.T)
        return gram

    def gram(self, weights: np.ndarray) -> np.ndarray:
        among_dense = self._dense_gram(weights)
        if self.sparse is None:
            return among_dense
        by_slot = self._by_slot
        weighted = csr_array(
            (by_slot.data * weights[by_slot.indices], by_slot.indices, by_slot.indptr), by_slot.shape
        )
        first = len(among_dense)
        gram = np.empty((first + by_slot.shape[0],) * 2)
        gram[:first, :first], gram[first:, :first] = among_dense, weighted @ self._dense_by_row
        gram[:first, first:], gram[first:, first:] = (
            gram[first:, :first].T,
            (weighted @ self.sparse).toarray(),
        )
        return gram

    def hessian(self, at_point: Derivatives, weights: np.ndarray) -> np.ndarray:
        """For one member: a matrix for each output or, coupled, one by slot and output."""
        assert at_point.curvature is not None
        each = [self.gram(weights * curvature) for curvature in at_point.curvature[0]]
        grams = np.array(each) if each[1:] else each[0][None]
        outputs, slots, _ = grams.shape
        if at_point.coupling is None or not self.is_coupled:
            return grams
        coupling = at_point.coupling[0]
        hessian = np.empty((slots, outputs, slots, outputs))
        for one in range(outputs):
            hessian[:, one, :, one] = grams[one]
            for other in range(one):
                hessian[:, one, :, other] = hessian[:, other, :, one] = -self.gram(
                    weights * coupling[one] * coupling[other]
                )
        return hessian.reshape(1, slots * outputs, slots * outputs)

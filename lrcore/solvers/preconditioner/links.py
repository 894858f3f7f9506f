"""Levels that occur together, as an item does with its brand.

A *leader* is a column of levels that largely decides some narrower ones, its *followers*. Raising a brand and
lowering all its items changes almost no margin, which a diagonal cannot know. So each level of a follower
takes its leader's levels along, the other way. In those coordinates the columns are nearly independent again.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array

from lrcore.profile.sample import PAIRING, block_random
from lrcore.solvers.examples import Examples
from lrcore.solvers.preconditioner.coarse_space import LEAST_CURVATURE, CoarseSpace
from lrcore.solvers.problem import Problem

_COMPARED_ROWS = 16_384
_LEAST_AGREEMENT, _SURE_SCORE = 0.25, 5  # beyond chance, as a share and in standard errors
_MOST_PAIRS = 8_000_000  # that a pass counts, which bounds the driver's memory
_ROWS_A_LEVEL, _EVEN_SHARE = (
    20,
    0.1,
)  # the share that is drawn evenly gives common levels more
_LEAST_MOVE = 0.1  # weaker links cost more time than they save
_LEAST_REMAINING = 0.01  # a level's few counted rows cannot show exceptions rarer than this


@dataclass(frozen=True)
class Leaders:
    """Arrays have a value for each coefficient."""

    owners: np.ndarray  # the number of its term
    leaders: np.ndarray  # that of the term that it follows, or -2, which no term has
    agreements: np.ndarray  # how often two rows with one level of its leader share a level, beyond chance

    @classmethod
    def find(cls, problem: Problem, space: CoarseSpace, sample: Examples) -> "Leaders | None":
        """The widest column takes all the followers that it can, and then the widest of the rest."""
        owners, design = problem.owners, sample.design
        columns = _columns_of_levels(problem, design.first_sparse)
        if len(columns) < 2:
            return None
        assert design.sparse is not None
        entries = design.sparse[:: -(-design.rows // _COMPARED_ROWS)].tocoo()
        levels, places = entries.col + design.first_sparse, np.full(owners.max() + 1, len(columns))
        places[columns] = range(len(columns))
        codes = np.zeros((len(columns) + 1, entries.shape[0]), np.int32)
        codes[places[owners[levels]], entries.row] = levels
        leaders, agreements = np.full(len(places) + 1, -2), np.zeros(len(places) + 1)
        for place, column in enumerate(columns[:-1]):
            if leaders[column] < 0 and len(rows := np.flatnonzero(space.is_tail[codes[place]])):
                others = place + 1 + np.flatnonzero(leaders[columns[place + 1 :]] < 0)
                found = _agreements(codes[place, rows], codes[others].take(rows, axis=1))
                agreements[columns[others]] = found
                leaders[columns[others[found > 0]]] = column
        return cls(owners, leaders[owners], agreements[owners]) if agreements.any() else None

    def counter(self, rows: np.ndarray, diagonal: np.ndarray, ridge: np.ndarray) -> "PairCounter":
        """From each level's rows and curvature. One that the penalty holds still needs no rows."""
        is_leading, most = np.isin(self.owners, self.leaders), _MOST_PAIRS * rows[0] / rows.sum()
        chances = _ROWS_A_LEVEL * _freedoms(diagonal, ridge) / np.maximum(rows, 1)
        chances = is_leading * np.minimum(chances + _EVEN_SHARE * most / (is_leading @ rows), 1)
        return PairCounter(chances * min(1, most / (chances @ rows)))

    def shares(self, counts: csr_array) -> coo_array:
        """(coefficients, coefficients): the part of each leading level's rows that each follower has."""
        pairs, totals = counts.tocoo(), counts.diagonal()
        is_led = self.leaders[pairs.col] == self.owners[pairs.row]
        leading, following, rows = (part[is_led] for part in (pairs.row, pairs.col, pairs.data))
        # The posterior mean under a Dirichlet prior with that agreement, since a level may have few rows.
        shares = rows / (totals[leading] + 1 / self.agreements[following] - 1)
        kept = shares > 2 * _LEAST_MOVE
        return coo_array((shares[kept], (leading[kept], following[kept])), counts.shape)


def _columns_of_levels(problem: Problem, first_sparse: int) -> np.ndarray:
    """The terms that are indicators, at most one to a row, with the usual penalty. The widest come first."""
    owners, density = problem.owners[first_sparse:], problem.density[first_sparse:]
    is_other = (problem.is_tied | (problem.mean != problem.mean_square)[:, 0])[first_sparse:]
    widths = np.bincount(owners)
    widths[(np.bincount(owners, is_other) > 0) | (np.bincount(owners, density) > 1 + 1e-6)] = 0
    return np.argsort(-widths, kind="stable")[: np.count_nonzero(widths > 1)]


def _agreements(leading: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Cohen's kappa for each other column, between rows with the same leading level. 0 if it is slight."""
    order = np.argsort(leading)
    repeats = np.flatnonzero(np.diff(leading[order]) == 0)
    first, second = others.take(order[repeats], axis=1), others.take(order[repeats + 1], axis=1)
    pairs, strangers = len(repeats), np.roll(second, len(repeats) // 2, axis=1)
    agreeing, by_chance = (np.count_nonzero(first == own, axis=1) for own in (second, strangers))
    excess, room = agreeing - by_chance, np.maximum(pairs - by_chance, 1)
    is_sure = excess > _SURE_SCORE * np.sqrt(1 + 2 * by_chance * room / max(pairs, 1))
    return np.where(is_sure & (excess > _LEAST_AGREEMENT * room), excess / room, 0)


def _freedoms(diagonal: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """The loss's part of each coefficient's curvature."""
    return (diagonal / (diagonal + ridge + LEAST_CURVATURE))[:, 0]


@dataclass(frozen=True)
class PairCounter:
    """Counts what occurs with each leading level, on a few of its rows."""

    chances: np.ndarray  # for each coefficient, that a row which has it is drawn

    def __call__(self, block: Examples) -> csr_array:
        matrix, first = block.design.sparse, block.design.first_sparse
        assert matrix is not None
        chances, random = self.chances[first:], block_random(0, block.key, PAIRING)
        leading = np.flatnonzero((chances > 0).take(matrix.indices))
        drawn = leading[random.random(len(leading)) < chances[matrix.indices[leading]]]
        rows = matrix[np.searchsorted(matrix.indptr, drawn, side="right") - 1].tocoo()
        places = matrix.indices[drawn][rows.row] + first, rows.col + first
        return csr_array((np.ones(rows.nnz, np.float32), places), (len(self.chances),) * 2)


@dataclass(frozen=True)
class Links:
    """Coordinates for one penalty, in which a vector v stands for the coefficients v - moves @ v."""

    moves: csr_array
    remaining: np.ndarray  # (coefficients, 1): the part of each one's curvature that its leaders cannot undo

    @classmethod
    def of(cls, shares: coo_array, diagonal: np.ndarray, ridge: np.ndarray) -> "Links":
        """From the loss's diagonal and the penalty's. This eliminates the leaders from the Hessian."""
        moves = shares.data * _freedoms(diagonal, ridge)[shares.row]
        kept = moves > _LEAST_MOVE
        leading, following, moves = shares.row[kept], shares.col[kept], moves[kept]
        led = shares.data[kept] * diagonal[leading, 0]
        explained, undone = (np.bincount(following, part, len(diagonal)) for part in (led, led * moves))
        remaining = 1 - undone / (np.maximum(explained, diagonal[:, 0]) + LEAST_CURVATURE)
        remaining = np.maximum(remaining, _LEAST_REMAINING)[:, None]
        return cls(csr_array((moves, (leading, following)), shares.shape), remaining)

    def basis(self, space: CoarseSpace, shape: np.ndarray) -> csr_array:
        """(coefficients, slots): the direction of each slot, whose tail has this shape."""
        plain = csr_array(space.adder.T * shape)
        return plain - self.moves @ plain

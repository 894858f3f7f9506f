"""A few random rows of the dense columns, for quantiles. The driver's sample of whole rows is another."""

from dataclasses import dataclass

import numpy as np


def block_random(seed: int, key: tuple[int, ...], purpose: int) -> np.random.Generator:
    """The same numbers whenever this block is processed for this purpose, so a retry repeats its work."""
    return np.random.default_rng([seed, purpose, *(part % 2**64 for part in key)])


# Purposes.
SAMPLING, DEALING, SHUFFLING, RESAMPLING, THINNING, PAIRING = range(6)


def capacity(terms: int) -> int:
    return max(200, min(2048, (1 << 20) // max(terms, 1)))


@dataclass(frozen=True)
class Sample:
    """The rows that drew the lowest lots."""

    lots: np.ndarray
    values: np.ndarray  # (terms, rows), NaN where missing

    @classmethod
    def blank(cls, terms: int, rows: int, random: np.random.Generator) -> tuple["Sample", np.ndarray]:
        """A block's sample with its values still to be filled in, and the rows to take them from."""
        size = capacity(terms)
        if rows <= size:
            return cls(random.random(rows), np.empty((terms, rows))), np.arange(rows)
        # The lowest of many uniform lots lie at exponential spacings, which saves drawing them all.
        lots = random.exponential(size=size).cumsum()
        lots /= lots[-1] + random.gamma(rows - size + 1)
        sample = cls(random.permutation(lots), np.empty((terms, size)))
        return sample, np.sort(random.choice(rows, size, replace=False))

    def __add__(self, other: "Sample") -> "Sample":
        lots, size = np.concatenate([self.lots, other.lots]), capacity(len(self.values))
        kept = lots <= (np.partition(lots, size - 1)[size - 1] if len(lots) > size else np.inf)
        ours, theirs = np.split(kept, [len(self.lots)])
        return Sample(
            lots[kept], np.hstack([self.values.compress(ours, axis=1), other.values.compress(theirs, axis=1)])
        )

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """(terms, shares) of values that occur, rounded towards the median. NaN for an empty term."""
        ordered = np.sort(self.values, axis=1)
        last = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True) - 1, 0)
        ranks = np.where(shares < 0.5, np.ceil(shares * last), np.floor(shares * last))
        return np.take_along_axis(ordered, ranks.astype(int), axis=1)

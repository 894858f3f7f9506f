"""A sample of a column's distinct values that is the same in any order and any partition of the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.numbers import read_numbers
from lrcore.profile.fingerprints import of_names

SAMPLED_VALUES = 1024  # estimates from so many are good to 3%


@dataclass(frozen=True)
class Distinct:
    """The values with the lowest hashes. Each is among the lowest of any block, so its count is exact."""

    hashes: np.ndarray
    texts: pa.Array
    rows: np.ndarray
    decimals: frozenset[str]  # the marks that their files use

    @classmethod
    def of(cls, texts: pa.Array, rows: np.ndarray, decimal: str) -> "Distinct":
        return cls(of_names(texts), texts, rows, frozenset({decimal}))._lowest()

    def __add__(self, other: "Distinct") -> "Distinct":
        return Distinct(
            np.concatenate([self.hashes, other.hashes]),
            pa.concat_arrays([self.texts, other.texts]),
            np.concatenate([self.rows, other.rows]),
            self.decimals | other.decimals,
        )._lowest()

    def _lowest(self) -> "Distinct":
        ordered = np.sort(self.hashes)  # much quicker than sorting their places
        highest = ordered[:-1][ordered[:-1] < ordered[1:]][SAMPLED_VALUES - 1 : SAMPLED_VALUES]
        kept = np.flatnonzero(self.hashes <= highest[0]) if len(highest) else np.arange(len(ordered))
        kept = kept[np.argsort(self.hashes[kept])]
        starts = np.flatnonzero(np.r_[True, np.diff(self.hashes[kept]) > 0])
        first, rows = kept[starts], np.add.reduceat(self.rows[kept], starts, dtype=float)
        return Distinct(self.hashes[first], self.texts.take(first), rows, self.decimals)

    @cached_property
    def is_number(self) -> np.ndarray:
        readings = [read_numbers(self.texts, mark, with_booleans=False)[0] for mark in self.decimals]
        return ~np.isnan(np.fmax.reduce(readings))

    def estimate(self, each: np.ndarray | float = 1.0) -> float:
        """The sum over all distinct values of something known for the sampled ones. Exact if they are few."""
        share = 1.0 if len(self.hashes) < SAMPLED_VALUES else float(self.hashes[-1]) / 2.0**64
        return float(np.broadcast_to(each, self.rows.shape).sum()) / share

    def commonest_first(self) -> pa.Array:
        order = [("rows", "descending"), ("text", "descending")]
        return self.texts.take(pc.sort_indices(pa.table({"rows": self.rows, "text": self.texts}), order))

"""A sample of a column's distinct values that is the same in any order and any partition of the rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.profile.fingerprints import of_names

SAMPLED_VALUES = 1024  # estimates from so many are good to 3%


@dataclass(frozen=True)
class Distinct:
    """The values with the lowest hashes. Each is among the lowest of any block, so its count is exact."""

    hashes: np.ndarray
    texts: pa.Array
    rows: np.ndarray
    is_number: np.ndarray

    @classmethod
    def of(cls, texts: pa.Array, rows: np.ndarray, is_number: np.ndarray) -> "Distinct":
        return cls(of_names(texts), texts, rows, is_number)._lowest()

    def __add__(self, other: "Distinct") -> "Distinct":
        return Distinct(
            np.concatenate([self.hashes, other.hashes]),
            pa.concat_arrays([self.texts, other.texts]),
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.is_number, other.is_number]),
        )._lowest()

    def _lowest(self) -> "Distinct":
        ordered = np.sort(self.hashes)  # much quicker than sorting their places
        highest = ordered[:-1][ordered[:-1] < ordered[1:]][SAMPLED_VALUES - 1 : SAMPLED_VALUES]
        kept = np.flatnonzero(self.hashes <= highest[0]) if len(highest) else np.arange(len(ordered))
        _, first, places = np.unique(self.hashes[kept], return_index=True, return_inverse=True)
        first, rows = kept[first], np.bincount(places, self.rows[kept])
        return Distinct(self.hashes[first], self.texts.take(first), rows, self.is_number[first])

    def estimate(self, each: np.ndarray | float = 1.0) -> float:
        """The sum over all distinct values of something known for the sampled ones. Exact if they are few."""
        share = 1.0 if len(self.hashes) < SAMPLED_VALUES else float(self.hashes[-1]) / 2.0**64
        return float(np.broadcast_to(each, self.rows.shape).sum()) / share

    def commonest_first(self) -> pa.Array:
        order = [("rows", "descending"), ("text", "descending")]
        return self.texts.take(pc.sort_indices(pa.table({"rows": self.rows, "text": self.texts}), order))

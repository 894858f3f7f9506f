"""A sum for each cluster, over blocks that may each hold any of them, in bounded memory.

Clusters are known by their hashes. Where they are too many, those with the lowest are kept, and the rest are
left to another pass. A cluster that is among the lowest of all is so in every part, so its sum is whole.
"""

from dataclasses import dataclass

import numpy as np

LAST_KEY = 2**64 - 1


def lowest(keys: np.ndarray, most: int, last: int) -> tuple[np.ndarray, int]:
    """Of ascending keys, no more than `most` up to `last`. And the key up to which none was left out."""
    keys = keys[: keys.searchsorted(np.uint64(last), "right")]
    return (keys, last) if len(keys) <= most else (keys[:most], int(keys[most - 1]))


@dataclass(frozen=True)
class ClusterSums:
    most: int
    last: int  # no cluster up to this key has been left out
    parts: list[tuple[np.ndarray, np.ndarray]]  # ascending keys, and a row of sums for each

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        both = ClusterSums(self.most, min(self.last, other.last), self.parts + other.parts)
        sizes = [len(keys) for keys, _ in both.parts]
        # Joining at every merge would copy the total once for each block.
        return both.joined() if sum(sizes) >= 2 * max(sizes) else both

    def joined(self) -> "ClusterSums":
        """The same in one part."""
        keys = np.sort(np.concatenate([keys for keys, _ in self.parts]))
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        keys, last = lowest(keys[is_first], self.most, self.last)
        total = np.zeros((len(keys), self.parts[0][1].shape[1]))
        for own, sums in self.parts:
            own, _ = lowest(own, self.most, last)
            total[slice(None) if len(own) == len(keys) else keys.searchsorted(own)] += sums[: len(own)]
        return ClusterSums(self.most, last, [(keys, total)])

"""Leaving out the files whose `key=value` folders show that a condition keeps none of their rows."""

from collections.abc import Sequence

import pyarrow as pa

from lrcore.columns.cells import Cells
from lrcore.columns.names import folded
from lrspark.sources.where.condition import Condition, Groups

Partition = tuple[tuple[str, str | None], ...]


class FolderTest:
    """`stored` names the files' own columns, which count for more than a folder of the same name."""

    def __init__(self, where: Condition, stored: Sequence[str] = ()) -> None:
        self._where = where
        self.keys = set(map(folded, where.columns)) - set(map(folded, stored))
        self.used: set[str] = set()  # the keys by which something may have been left out

    def is_settled_by(self, partition: Partition) -> bool:
        """Whether deeper folders can tell no more."""
        return self.keys <= {folded(key) for key, _ in partition}

    def __call__(self, partitions: Sequence[Partition]) -> list[bool]:
        alike: dict[tuple[str, ...], list[Partition]] = {}
        for partition in dict.fromkeys(partitions):
            alike.setdefault(tuple(key for key, _ in partition), []).append(partition)
        verdicts: dict[Partition, bool] = {}
        for keys, group in alike.items():
            places = {folded(key): place for place, key in enumerate(keys) if folded(key) in self.keys}
            values = {
                name: Cells(name, pa.array([each[place][1] for each in group], pa.string()), ".")
                for name in self._where.columns
                if (place := places.get(folded(name))) is not None
            }
            self.used.update(places)
            verdicts.update(zip(group, self._where.may_hold(Groups(len(group), values)), strict=True))
        return [verdicts[partition] for partition in partitions]

"""A few random rows as they were read, which a model can score once it is fitted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from lrcore.dataset import Rows
from lrcore.profile.sample import SAMPLING, Sample, block_random, capacity

_SLACK = 4  # times its size that a sample may hold, since cutting it costs as much for few rows as for many


def _decoded(table: pa.Table) -> pa.Table:
    """A dictionary would bring along all the levels of its block."""
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            kind = field.type.value_type
            table = table.set_column(place, field.with_type(kind), table.column(place).cast(kind))
    return table


@dataclass(frozen=True)
class RowSample:
    """The rows that drew the lowest lots: a table for each schema, as files may type a column differently."""

    size: int
    parts: list[tuple[np.ndarray, pa.Table]]

    @classmethod
    def of(cls, rows: Rows, width: int, seed: int) -> "RowSample":
        """`width` is how many numbers a row holds."""
        drawn, places = Sample.blank(width, rows.table.num_rows, block_random(seed, rows.key, SAMPLING))
        return cls(capacity(width), [(drawn.lots, _decoded(rows.table.take(places)))])

    def __add__(self, other: "RowSample") -> "RowSample":
        both = RowSample(self.size, self.parts + other.parts)
        return both._lowest() if sum(len(lots) for lots, _ in both.parts) > _SLACK * self.size else both

    def _lowest(self) -> "RowSample":
        highest = np.sort(np.concatenate([lots for lots, _ in self.parts]))[: self.size][-1]
        parts: list[tuple[np.ndarray, pa.Table]] = []
        for lots, table in self.parts:
            for place, (earlier_lots, earlier) in enumerate(parts):
                if earlier.schema.equals(table.schema, check_metadata=True):
                    parts[place] = np.append(earlier_lots, lots), pa.concat_tables([earlier, table])
                    break
            else:
                parts.append((lots, table))
        kept = ((lots, table, np.flatnonzero(lots <= highest)) for lots, table in parts)
        return RowSample(self.size, [(lots[own], table.take(own)) for lots, table, own in kept if len(own)])

    @cached_property
    def tables(self) -> list[pa.Table]:
        return [table for _, table in self._lowest().parts]

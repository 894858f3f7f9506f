"""A block of training rows, parsed and packed. Terms can read it as they read a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.column import DATETIME, Column, spans_of
from lrcore.columns.levels import Levels

_BY_ROW = ("target", "weights", "given_weights", "offsets", "lots", "clusters")


def _taken(values: Any, rows: np.ndarray) -> Any:
    """Some rows of numbers, levels, words or a sparse matrix."""
    if isinstance(values, Levels):
        taken = Levels(values.codes[rows], values.names)
        return taken.distinct() if len(rows) < len(values.names) * 8 else taken
    if hasattr(values, "present"):
        return replace(values, present=values.present[rows])
    return None if values is None else values[rows]


def _stacked(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if first is None or isinstance(first, np.ndarray):
        return None if first is None else np.concatenate(parts)
    from scipy.sparse import csr_array, vstack

    if not hasattr(first, "names"):
        width = max(part.shape[1] for part in parts)
        padded = [csr_array((part.data, part.indices, part.indptr), (part.shape[0], width)) for part in parts]
        return csr_array(vstack(padded, format="csr"))
    coded = pa.concat_arrays([part.names for part in parts]).dictionary_encode()
    places = np.split(coded.indices.to_numpy(), np.cumsum([len(part.names) for part in parts])[:-1])
    if isinstance(first, Levels):
        return Levels(
            np.concatenate([own[part.codes] for own, part in zip(places, parts, strict=True)]),
            coded.dictionary,
        )
    matrices = [
        csr_array(
            (part.present.data, own[part.present.indices], part.present.indptr),
            (part.present.shape[0], len(coded.dictionary)),
        )
        for own, part in zip(places, parts, strict=True)
    ]
    return replace(first, present=_stacked(matrices), names=coded.dictionary)


@dataclass(frozen=True)
class Staged:
    """A dense column's value is dense * scale + shift."""

    key: tuple[int, int]
    dense_columns: tuple[Column, ...]
    dense: np.ndarray  # (positions, rows), NaN where missing
    shift: np.ndarray
    scale: np.ndarray
    has_missing: bool
    others: dict[str, Any]  # the other columns, parsed, and times in full precision
    target: Any  # Levels for classes, otherwise numbers
    weights: np.ndarray | None
    given_weights: np.ndarray | None  # before classes were balanced
    offsets: np.ndarray | None
    lots: Any  # from which folds are cut, if rows will be held out
    clusters: np.ndarray | None = None  # a hash of each row's

    @property
    def rows(self) -> int:
        return self.dense.shape[1]

    def numbers(self, column: Column) -> np.ndarray:
        if column.kind == DATETIME and column.name in self.others:
            return self.others[column.name][None]
        span = spans_of(self.dense_columns)[self.dense_columns.index(column)]
        return self.dense[span] * self.scale[span, None] + self.shift[span, None]

    def parsed(self, column: Column) -> Any:
        return self.others[column.name]

    def take(self, rows: np.ndarray) -> "Staged":
        others = {name: _taken(values, rows) for name, values in self.others.items()}
        by_row = {name: _taken(getattr(self, name), rows) for name in _BY_ROW}
        return replace(self, dense=self.dense.take(rows, axis=1), others=others, **by_row)

    @classmethod
    def stacked(cls, parts: Sequence["Staged"]) -> "Staged":
        if len(parts) == 1:
            return parts[0]
        largest = max(parts, key=lambda part: part.rows)
        shift, scale = largest.shift, np.max([part.scale for part in parts], axis=0)
        dense, start = np.empty((len(shift), sum(part.rows for part in parts)), largest.dense.dtype), 0
        for part in parts:
            own = dense[:, start : (start := start + part.rows)]
            np.multiply(
                part.dense, (part.scale / scale).astype(dense.dtype)[:, None], out=own, casting="same_kind"
            )
            own += ((part.shift - shift) / scale).astype(dense.dtype)[:, None]
        others = {name: _stacked([part.others[name] for part in parts]) for name in largest.others}
        by_row = {name: _stacked([getattr(part, name) for part in parts]) for name in _BY_ROW}
        has_missing = any(part.has_missing for part in parts)
        return replace(
            largest, key=(0, 0), dense=dense, scale=scale, has_missing=has_missing, others=others, **by_row
        )

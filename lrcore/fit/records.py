"""Least-squares fits as columns. A fit becomes a dictionary, with its tests, only when it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.levels import KEY_SEPARATOR
from lrcore.fit.inference import INTERCEPT, as_records, inference_by_name, inference_rows

_CELLS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class FitRecords(Sequence[dict[str, Any]]):
    """Every array has the fits along its first axis."""

    columns: dict[str, np.ndarray]  # among them, "intercept"
    terms: np.ndarray  # (fits, slopes) of names, or None for no term
    slopes: np.ndarray
    errors: np.ndarray | None  # standard errors, the intercept's first
    freedom: np.ndarray
    keys: pa.Array | None = None  # of groups, whose levels are joined
    key_columns: int = 0

    @cached_property
    def _order(self) -> np.ndarray:
        """Groups are listed by key, however the rows were split."""
        return np.arange(len(self)) if self.keys is None else pc.sort_indices(self.keys).to_numpy()

    def __len__(self) -> int:
        return len(self.slopes)

    def __getitem__(self, place: Any) -> Any:
        records = self._records(np.atleast_1d(self._order[place]))
        return records if isinstance(place, slice) else records[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        step = max(1, _CELLS_AT_ONCE // (1 + self.slopes.shape[1]))
        for start in range(0, len(self), step):
            yield from self[start : start + step]

    def among(self, keys: pa.Array) -> list[dict[str, Any]]:
        """The groups that have these keys."""
        return self._records(np.flatnonzero(pc.is_in(self.keys, keys).to_numpy(zero_copy_only=False)))

    def _records(self, places: np.ndarray) -> list[dict[str, Any]]:
        columns: dict[str, list[Any]] = {}
        if self.keys is not None:
            keys = self.keys.take(places).to_pylist()
            columns["key"] = [key.split(KEY_SEPARATOR, self.key_columns - 1) for key in keys]
        columns |= {name: values[places].tolist() for name, values in self.columns.items()}
        terms, slopes = self.terms[places].tolist(), self.slopes[places]
        columns["coefficients"] = [
            {term: slope for term, slope in zip(*own, strict=True) if term is not None}
            for own in zip(terms, slopes.tolist(), strict=True)
        ]
        if self.errors is not None:
            estimates = np.column_stack([self.columns["intercept"][places], slopes])
            width = estimates.shape[1]
            tests = inference_rows(
                estimates.ravel(), self.errors[places].ravel(), self.freedom[places].repeat(width)
            )
            columns["inference"] = [
                inference_by_name([INTERCEPT, *own], tests[fit * width : (fit + 1) * width])
                for fit, own in enumerate(terms)
            ]
        return as_records(columns)

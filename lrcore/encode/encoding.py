"""All the features of a model. Their terms run in order: the dense ones, then the sparse ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrcore.columns.column import Column
from lrcore.encode.features import Categorical, DenseFeature, Feature, SparseFeature


@dataclass(frozen=True)
class Encoding:
    dense: tuple[DenseFeature, ...] = ()
    sparse: tuple[SparseFeature, ...] = ()

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.dense + self.sparse

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each column's terms lie."""
        spans, start = {}, 0
        for feature in self.features:
            spans[feature.name] = slice(start, start := start + feature.width)
        return spans

    @cached_property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    @cached_property
    def dense_columns(self) -> list[Column]:
        return [feature.column for feature in self.dense]

    @cached_property
    def fill(self) -> np.ndarray:
        """For each dense term."""
        return np.concatenate([np.empty(0), *(feature.fill for feature in self.dense)])

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The lowest and highest value of each dense term, if the model clips them."""
        lows = [feature.low for feature in self.dense if feature.low is not None]
        highs = [feature.high for feature in self.dense if feature.high is not None]
        return (np.concatenate(lows), np.concatenate(highs)) if lows else None

    @cached_property
    def owners(self) -> np.ndarray:
        """For each term, the position of its feature."""
        return np.repeat(np.arange(len(self.features)), [feature.width for feature in self.features])

    @property
    def categorical(self) -> list[Categorical]:
        return [feature for feature in self.sparse if isinstance(feature, Categorical)]

    @property
    def references(self) -> dict[str, str]:
        return {
            feature.name: feature.reference or "(missing)"
            for feature in self.categorical
            if feature.reference is not None
        }

    def terms(self) -> list[str]:
        return [term for feature in self.features for term in feature.terms()]

    def columns_of(self, terms: np.ndarray) -> list[str]:
        """The columns that these terms come from."""
        features = self.features
        return [features[owner].name for owner in np.unique(self.owners[terms])]

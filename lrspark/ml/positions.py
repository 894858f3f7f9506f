"""A vector's positions as columns of their own, since only columns get curves and pairs."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import Vector
from pyspark.sql import functions, types

from lrcore.columns.column import VECTOR, Column
from lrcore.errors import DataError, UsageError
from lrcore.model.model import Model
from lrcore.score.margins import Margins
from lrspark.engines.derived import Derived, DerivedSource
from lrspark.engines.source import Source
from lrspark.engines.spark.plans import quoted
from lrspark.engines.spark.vectors import position
from lrspark.ml.margins import PREFIX, of_width, size_of, with_margins

MOST_POSITIONS = 500  # wider vectors are mostly indicators or embeddings, and slow to plan as columns
_ARRAY = f"{PREFIX}array"


@dataclass(frozen=True)
class Positions:
    vector: str  # its column in training
    width: int

    @classmethod
    def of(cls, frame: Any, field: types.StructField) -> Self:
        first = frame.where(functions.col(quoted(field.name)).isNotNull()).select(size_of(field)).first()
        if not first or not first[0]:
            raise DataError(f"Column {field.name!r} holds no vector to train on, or an empty one.")
        if first[0] > MOST_POSITIONS:
            raise UsageError(
                f"Curves and pairs take vectors of at most {MOST_POSITIONS} features, but {field.name!r} has "
                f"{first[0]:,}. Give the raw columns as inputCols, or leave shape as lines."
            )
        return cls(field.name, first[0])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(Column(self.vector, VECTOR, width=self.width).names())

    def spread(self, frame: Any, field: types.StructField) -> Any:
        """With a column for each position of this field."""
        if taken := sorted(set(self.names).intersection(frame.columns)):
            raise DataError(f"Column {taken[0]!r} has the name of a position of the vector. Rename it.")
        checked = of_width(field, self.width)
        if isinstance(field.dataType, types.ArrayType):
            array = checked.cast("array<double>")
        else:
            array = functions.when(functions.col(quoted(field.name)).isNotNull(), vector_to_array(checked))
        cells = (functions.col(_ARRAY)[place].alias(name) for place, name in enumerate(self.names))
        return frame.withColumn(_ARRAY, array).select("*", *cells).drop(_ARRAY)

    def spread_in_tasks(self, source: Source) -> Source:
        """The same, for arrays that tasks have assembled."""
        cells = (
            Derived(pa.field(name, pa.float64()), (self.vector,), partial(position, place, self.width))
            for place, name in enumerate(self.names)
        )
        return DerivedSource(source, [*map(Derived.copy, source.schema), *cells])

    def with_margins(self, frame: Any, field: types.StructField, model: Model) -> Any:
        return with_margins(self.spread(frame, field), model).drop(*self.names)

    def margins_of(self, value: Any, model: Model) -> np.ndarray:
        if len(value) != self.width:
            raise DataError(f"The model takes {self.width} features, but the vector has {len(value)}.")
        values = value.toArray() if isinstance(value, Vector) else np.asarray(value, float)
        return Margins(model, pa.table(list(values[:, None]), self.names)).total()[0]

    def slopes(self, model: Model) -> np.ndarray:
        """(width, outputs): each position's line, or 0 where training left it out."""
        slopes, lines = np.zeros((self.width, len(model.intercepts))), model.encoding.lines
        slopes[[self.names.index(line.name) for line in lines]] = model.slopes[: len(lines)]
        return slopes

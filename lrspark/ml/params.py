"""The Params that both estimators share, and the columns that they name."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param.shared import HasFeaturesCol, HasInputCols, HasLabelCol, HasWeightCol
from pyspark.sql import functions, types

from lrcore.columns.names import Names
from lrcore.errors import DataError, UsageError
from lrcore.model.model import Model
from lrspark.engines.source import Source
from lrspark.engines.spark.failures import explained
from lrspark.engines.spark.plans import assembled, quoted
from lrspark.engines.spark.scanned import ScanSource
from lrspark.ml.margins import size_of, straight_slopes
from lrspark.opening import open_data
from lrspark.sources.declared import Unproven

_WIDEST_ARRAY = 256


def setter(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, value: self._set(**{name: value})


def field_of(frame: Any, name: str) -> types.StructField:
    return frame.schema[Names(frame.columns)[name]]


class Columns(HasLabelCol, HasFeaturesCol, HasInputCols, HasWeightCol):
    def _given(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise UsageError(f"{name} must be {expected}, not {self._given(name)!r}.")

    def _vector_field(self, frame: Any) -> types.StructField:
        field = field_of(frame, self.getFeaturesCol())
        kind = field.dataType
        is_array = isinstance(kind, types.ArrayType) and isinstance(kind.elementType, types.NumericType)
        if not is_array and not isinstance(kind, VectorUDT):
            raise DataError(
                f"Column {field.name!r} must hold vectors or arrays of numbers, not {kind.simpleString()}. "
                "For raw columns, set inputCols."
            )
        return field


class Training(Columns):
    setInputCols = setter("inputCols")
    setWeightCol = setter("weightCol")
    setRegParam = setter("regParam")
    setElasticNetParam = setter("elasticNetParam")
    setFitIntercept = setter("fitIntercept")
    setStandardization = setter("standardization")
    setMaxIter = setter("maxIter")
    setTol = setter("tol")
    setAggregationDepth = setter("aggregationDepth")
    setMaxBlockSizeInMB = setter("maxBlockSizeInMB")

    def setParams(self, **params: Any) -> Self:
        if unknown := [name for name in params if name not in {param.name for param in self.params}]:
            raise TypeError(f"{type(self).__name__} has no Param {unknown[0]!r}. See explainParams().")
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def _roles(self, frame: Any) -> dict[str, Any]:
        """The columns, as lrcore's settings name them."""
        if self._given("inputCols") and self.isSet("featuresCol"):
            raise UsageError("Set featuresCol or inputCols, not both.")
        label = field_of(frame, self.getLabelCol())
        if not isinstance(label.dataType, types.NumericType):
            raise DataError(
                f"The label {label.name!r} must be numeric, not {label.dataType.simpleString()}. "
                "Cast it, or put a StringIndexer first."
            )
        features = tuple(self._given("inputCols") or [self._vector_field(frame).name])
        return {"target": label.name, "features": features, "weight": self._given("weightCol") or None}

    def _scan(self, frame: Any) -> ScanSource | None:
        """Where tasks can read the vectors, or an assembler's inputs, from the files themselves."""
        if not self._given("inputCols"):
            roles = self.getFeaturesCol(), self.getLabelCol(), self._given("weightCol")
            names = dict.fromkeys(field_of(frame, name).name for name in roles if name)
            with suppress(Unproven), explained("opening the data"):
                return ScanSource(frame.select(*map(quoted, names)), "a DataFrame", allows_vectors=True)
        return None

    def _source(self, frame: Any) -> Source:
        return self._scan(frame) or open_data(self._unassembled(frame), None, {}, ())

    def _unassembled(self, frame: Any) -> Any:
        """With an array of an assembler's inputs in place of its vectors, if that is quicker."""
        if self._given("inputCols"):
            return frame
        name = self._vector_field(frame).name
        source = assembled(frame, name)
        # Wide vectors are often sparse, and in sparse ones a missing value means 0.
        if not source or not source.is_strict or len(source.names) > _WIDEST_ARRAY:
            return frame
        arrays = frame.withColumn(name, functions.expr(f"array({', '.join(source.cells)})"))
        # The search gives null if it meets a null.
        is_missing = f"array_contains({quoted(name)}, double('nan')) IS NOT FALSE"
        return arrays.withColumn(name, functions.expr(source.unless(is_missing, quoted(name))))

    def _feature_count(self, frame: Any, fitted: Model) -> int:
        if fitted.encoding.width or self._given("inputCols"):
            return len(straight_slopes(fitted))
        # Training left the column out, so only the data can tell its size.
        field = self._vector_field(frame)
        size, known = size_of(field), frame.where(functions.col(quoted(field.name)).isNotNull())
        least, most = known.agg(functions.min(size), functions.max(size)).first()
        if not most or least != most:
            raise DataError(
                f"Column {field.name!r} must hold vectors of one size, but has {least} to {most}."
            )
        return most

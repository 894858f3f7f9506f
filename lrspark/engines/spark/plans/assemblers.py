"""The columns behind a VectorAssembler's vectors."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pyspark.sql import types

from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.failures import SPARK_ERRORS
from lrspark.engines.spark.plans.trees import quoted, texts
from lrspark.engines.spark.vectors import REFUSAL

_ASSEMBLER = "org.apache.spark.ml.feature.VectorAssembler$"
# Steps of a plan that leave each row's values together and unchanged.
_ROW_KEEPING = {"Project", "Filter", "Sample", "Sort", "Repartition", "GlobalLimit", "LocalLimit"}


@dataclass(frozen=True)
class Assembled:
    names: list[str]
    is_strict: bool  # whether the assembler refuses a missing value

    @property
    def cells(self) -> list[str]:
        return [f"double({quoted(name)})" for name in self.names]

    def unless(self, is_missing: str, value: str) -> str:
        """The value, under the assembler's rule for missing ones."""
        return f"if({is_missing}, raise_error('{REFUSAL}'), {value})" if self.is_strict else value


def assembled(frame: Any, name: str) -> Assembled | None:
    """None unless the column was assembled from plain numbers that the frame still has.

    Assembling costs more than reading and scoring together, and Spark skips it if nothing reads the vectors.
    """
    plan, fields = backend(frame.sparkSession).analysed_plan(frame), frame.schema.fields
    if plan is None:
        return None
    attributes = texts(plan.output())  # each with its unique number, as in price#12
    source = _definition(plan, attributes[frame.columns.index(name)])
    if source is None or not is_assembler(source):
        return None
    copies, numbers = Counter(field.name.lower() for field in fields), {}
    for attribute, field in zip(attributes, fields, strict=True):
        if (
            isinstance(field.dataType, types.NumericType | types.BooleanType)
            and copies[field.name.lower()] == 1
        ):
            numbers[attribute] = numbers[f"cast({attribute} as double)"] = field.name
    inputs = texts(source.children().head().valExprs())
    # Spark's parser would expand a variable within a name.
    if not numbers.keys() >= set(inputs) or any("${" in each for each in inputs):
        return None
    return Assembled([numbers[each] for each in inputs], refuses_nan(frame, source.function(), len(inputs)))


def _definition(plan: Any, attribute: str) -> Any:
    """The expression that computes one of the plan's columns."""
    while plan.nodeName() in _ROW_KEEPING:
        if attribute not in texts(plan.child().output()):
            return plan.projectList().apply(texts(plan.output()).index(attribute)).child()
        plan = plan.child()
    return None


def is_assembler(expression: Any) -> bool:
    is_function = expression.nodeName() == "ScalaUDF"
    return is_function and expression.function().getClass().getName().startswith(_ASSEMBLER)


def refuses_nan(frame: Any, assemble: Any, width: int) -> bool:
    """The plan holds handleInvalid only inside this function."""
    jvm = frame.sparkSession._jvm
    try:
        assemble.apply(jvm.org.apache.spark.sql.Row.fromSeq(jvm.PythonUtils.toSeq([math.nan] * width)))
    except SPARK_ERRORS:
        return True
    return False

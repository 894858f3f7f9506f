"""A model's margins as columns of a DataFrame. All of it is lazy, so it works on a stream."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, functions, types

from lrcore.dataset import Rows
from lrcore.export.compiler import balanced_sum
from lrcore.families import Gaussian
from lrcore.model.model import LINEAR, Model
from lrcore.score.margins import Margins, Tally
from lrcore.score.scorer import Scorer
from lrcore.terms.encoding import Encoding
from lrcore.terms.smooth import Smooth
from lrspark import api
from lrspark.engines.spark.expression import MOST_PRODUCTS, sum_in_methods
from lrspark.engines.spark.frames import frame_schema
from lrspark.engines.spark.plans import Assembled, assembled, quoted
from lrspark.engines.spark.scoring import score_frame
from lrspark.engines.spark.zones import with_session_zone

PREFIX = "_lrspark_"  # of the working columns, which a model's output leaves out
_INDICES, _VALUES = f"{PREFIX}indices", f"{PREFIX}values"

# Spark interprets a loop over an array, but compiles a sum that is written out.
_MOST_ITEMS = 2048
_LOOP_PRODUCTS = 48  # what a loop over a sparse row is taken to cost
_MOST_COEFFICIENTS = 1 << 20  # that a query plan holds as a literal


def number(value: float) -> str:
    return f"{float(value)!r}D"


def size_of(field: types.StructField) -> Column:
    column = functions.col(quoted(field.name))
    if isinstance(field.dataType, types.ArrayType):
        return functions.size(column)
    vector = functions.unwrap_udt(column)
    return functions.when(vector["type"] == 0, vector["size"]).otherwise(functions.size(vector["values"]))


def of_width(field: types.StructField, width: int) -> Column:
    """The column, but a vector of another size stops the query."""
    column, size = functions.col(quoted(field.name)), size_of(field)
    complaint = functions.concat(
        functions.lit(f"The model takes {width} features, but column {field.name!r} holds a vector of "),
        size.cast("string"),
    )
    return functions.when(column.isNull() | (size == width), column).otherwise(
        functions.raise_error(complaint)
    )


def straight_slopes(model: Model) -> np.ndarray:
    """All but those of curves and pairs."""
    is_straight = np.array([not isinstance(term, Smooth) for term in model.encoding.terms], bool)
    return model.slopes[is_straight[model.encoding.owners]]


def margin_names(model: Model) -> list[str]:
    return [f"{PREFIX}margin{output}" for output in range(len(model.intercepts))]


class _MarginScorer(Scorer):
    def __init__(self, model: Model, schema: pa.Schema) -> None:
        super().__init__(model, schema, prefix=PREFIX)
        self.added = pa.schema([(name, pa.float64()) for name in margin_names(model)])
        self.schema = pa.schema([*map(self.schema.field, self.kept), *self.added])

    def scores(self, rows: Rows) -> tuple[list[pa.Array], Tally]:
        margins = Margins(self.model, self.inputs(rows))
        return list(map(pa.array, np.ascontiguousarray(margins.total().T))), margins.tally


def with_margins(frame: Any, model: Model) -> Any:
    """From the columns that the model names."""
    if len(model.intercepts) > 1:
        schema = with_session_zone(frame_schema(frame), frame.sparkSession)
        return score_frame(frame, _MarginScorer(model, schema))
    # A linear model predicts its margin.
    linear = replace(model, kind=LINEAR, family=Gaussian()) if model.classes else model
    scored = api.score(linear, frame, prefix=PREFIX)
    return scored.withColumnRenamed(f"{PREFIX}prediction", *margin_names(model))


def with_vector_margins(frame: Any, model: Model, field: types.StructField, width: int) -> Any:
    """From one column of vectors or arrays, whatever it was called in training."""
    source = assembled(frame, field.name) if width * len(model.intercepts) <= MOST_PRODUCTS else None
    if source and len(source.names) == width:
        return _with_unassembled_margins(frame, model, source)
    column, checked = functions.col(quoted(field.name)), of_width(field, width)
    outputs = len(model.intercepts)
    products = np.count_nonzero(model.slopes) if model.encoding.lines else outputs * _LOOP_PRODUCTS
    if products > _MOST_ITEMS or model.slopes.size > _MOST_COEFFICIENTS:
        return with_margins(frame.withColumn(field.name, checked), _reading(model, field.name))
    if isinstance(field.dataType, types.ArrayType):
        parts = {_VALUES: checked.cast("array<double>"), _INDICES: functions.lit(None).cast("array<int>")}
    else:
        vector = functions.unwrap_udt(checked)
        parts = {_VALUES: vector["values"], _INDICES: functions.unwrap_udt(column)["indices"]}
    margins = [
        f"{_margin(model, output, width)} AS {name}" for output, name in enumerate(margin_names(model))
    ]
    return frame.withColumns(parts).selectExpr("*", *margins)


def _with_unassembled_margins(frame: Any, model: Model, source: Assembled) -> Any:
    slopes, fill = vector_terms(model, len(source.names))
    # Where the assembler refuses a missing value, it is left to spoil the sum, and is found there.
    filling = "if(abs({0}) = {2}, {1}, {0})" if source.is_strict else "if(abs({0}) < {2}, {0}, {1})"
    values = [
        filling.format(cell, number(stand_in), "double('inf')")
        for cell, stand_in in zip(source.cells, fill, strict=True)
    ]
    names, sums, margins = margin_names(model), [], []
    for name, intercept, own in zip(names, model.intercepts, slopes.T, strict=True):
        products = [f"{value} * {number(slope)}" for value, slope in zip(values, own, strict=True)]
        sums.append(f"{sum_in_methods(products)} AS {name}_sum")
        margin = source.unless(
            f"isnan({name}_sum) OR {name}_sum IS NULL", f"{number(intercept)} + {name}_sum"
        )
        margins.append(f"{margin} AS {name}")
    return frame.selectExpr("*", *sums).selectExpr("*", *margins)


def _reading(model: Model, name: str) -> Model:
    parts: Any = model.encoding.lines, model.encoding.others
    renamed: Any = (
        tuple(replace(term, column=replace(term.column, name=name)) for term in part) for part in parts
    )
    return replace(model, encoding=Encoding(*renamed))


def _literal(values: np.ndarray) -> str:
    """Folded to a constant once, and far quicker to parse than array(...)."""
    return f"from_json('{values.tolist()}', 'array<double>')"


def vector_terms(model: Model, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The slopes, (width, outputs), and the value that stands in for a missing one at each position."""
    slopes = model.slopes if model.encoding.width else np.zeros((width, len(model.intercepts)))
    if not model.encoding.lines:
        return slopes, np.zeros(width)
    if model.if_missing is None:
        return slopes, model.encoding.fill
    return slopes, np.full(width, (model.if_missing - model.intercepts[0]) / slopes.sum())


def _margin(model: Model, output: int, width: int) -> str:
    slopes, fill = vector_terms(model, width)
    slopes = slopes[:, output]
    table, used = _literal(slopes), np.flatnonzero(slopes).tolist()
    if model.encoding.lines or len(used) < _LOOP_PRODUCTS:
        products = [f"{_VALUES}[{place}] * {number(slopes[place])}" for place in used]
        quick = f"CASE WHEN {_INDICES} IS NULL THEN {balanced_sum(products or ['0D'])} END"
    else:
        quick = "NULL"
    stand_in = f"{_literal(fill)}[position]" if fill.any() else "0D"
    positions = f"coalesce({_INDICES}, sequence(0, {width - 1}))"
    product = f"{table}[position] * if(abs(value) < double('inf'), value, {stand_in})"
    each = f"zip_with({positions}, {_VALUES}, (position, value) -> {product})"
    looped = f"aggregate({each}, 0D, (total, term) -> total + term)"
    # The remainder leaves a finite sum alone and makes any other NaN. The loop then fills in what is missing.
    finite = f"nanvl({quick} % double('inf'), NULL)"
    return f"{number(model.intercepts[output])} + coalesce({finite}, {looped}, {number(fill @ slopes)})"

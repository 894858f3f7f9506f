"""Scoring a DataFrame inside the JVM, for models whose column expressions are sure to equal the Arrow map."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from lrcore.export.compiler import balanced_sum, compile_model
from lrcore.export.formula import check_size
from lrcore.export.inputs import SparkTyped
from lrcore.expression import Inexpressible
from lrcore.score.scorer import Scorer
from lrcore.terms.smooth import Smooth
from lrspark.engines.spark.failures import explained

# Past these, planning and the search through the levels cost more than the trip to Python.
MOST_LEVELS = 1_000
MOST_COEFFICIENTS = 2_000
MOST_PRODUCTS = 500  # numbers and categorical columns, times outputs
_TERMS_IN_A_METHOD = 16


def score_by_expression(frame: Any, scorer: Scorer) -> Any | None:
    """None when the model or the frame needs the Arrow map."""
    model, fields = scorer.model, frame.schema.fields
    products = (len(model.encoding.fill) + len(model.encoding.others) + 1) * len(model.intercepts)
    copies = Counter(field.name for field in fields)
    if scorer.reasons or scorer.intervals:
        return None
    if products > MOST_PRODUCTS or any(copies[name] > 1 for name in scorer.columns):
        return None
    if any(isinstance(term, Smooth) for term in model.encoding.others):
        return None  # NumPy finds a row's knots faster than Spark does, by more than the trip costs
    # Columns are renamed by position, so that no user's name is ever parsed.
    cells = {field.name: (f"c{place}", field.dataType.simpleString()) for place, field in enumerate(fields)}
    inputs = SparkTyped({name: cells[found] for name, found in scorer.binding.found.items()})
    try:
        check_size(model, MOST_LEVELS, MOST_COEFFICIENTS)
        program = compile_model(model, inputs, sum_in_methods)
    except Inexpressible:
        return None
    with explained("planning the scoring"):
        scored = frame.toDF(*(f"c{place}" for place in range(len(fields))))
        for step in program.steps:
            scored = scored.selectExpr("*", *(f"{text} AS {name}" for name, text in step.items()))
        scores = (f"{text} AS s{place}" for place, text in enumerate(program.scores))
        return scored.selectExpr(*(cells[name][0] for name in scorer.kept), *scores).toDF(
            *scorer.schema.names
        )


def sum_in_methods(terms: Sequence[str]) -> str:
    """HotSpot leaves a method above 8,000 bytes interpreted, and Spark generates one for a whole stage.

    Only an expression that occurs twice gets a method of its own, so each part of the sum is written twice.
    It is computed once.
    """
    starts = range(0, len(terms), _TERMS_IN_A_METHOD)
    parts = (balanced_sum(terms[start : start + _TERMS_IN_A_METHOD]) for start in starts)
    return balanced_sum([f"greatest({part}, {part})" for part in parts])

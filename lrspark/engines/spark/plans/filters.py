"""Spark's filters as conditions that tasks test themselves. Only those that mean exactly the same."""

import math
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from lrspark.engines.spark.plans.trees import Node, texts
from lrspark.sources.declared import Unproven
from lrspark.sources.where.comparing import MIRRORED
from lrspark.sources.where.condition import And, Compare, CompareColumns, Condition, In, IsNull, Not, Or

_JUNCTIONS = {"And": And, "Or": Or, "Not": Not}
_OPERATORS = {
    "EqualTo": "=", "LessThan": "<", "LessThanOrEqual": "<=", "GreaterThan": ">", "GreaterThanOrEqual": ">=",
}  # fmt: skip


def value_of(text: str, kind: pa.DataType) -> Any:
    """From the text of a value as Spark holds it, where dates and times are counts."""
    if pa.types.is_string(kind):
        return text
    if pa.types.is_boolean(kind):
        return text == "true"
    if pa.types.is_integer(kind):
        return int(text)
    if pa.types.is_floating(kind):
        return float(np.float32(text) if kind == pa.float32() else text)
    if pa.types.is_decimal(kind):
        return Decimal(text)
    try:
        if pa.types.is_date(kind):
            return date(1970, 1, 1) + timedelta(days=int(text))
        if pa.types.is_timestamp(kind):
            return datetime(1970, 1, 1) + timedelta(microseconds=int(text))
    except OverflowError:
        raise Unproven("it names a date outside the years 1 to 9999") from None
    raise Unproven(f"it has a filter or partition of type {kind}")


def condition(node: Node, fields: Mapping[int, pa.Field]) -> Condition:
    """`fields` are the columns that may be tested, by their numbers."""
    kind, children = node.kind, node.children
    if kind in _JUNCTIONS:
        return _JUNCTIONS[kind](*(condition(child, fields) for child in children))
    if kind == "AttributeReference":
        return Compare(_field(node, fields).name, "=", True)
    if kind in _OPERATORS:
        return _comparison(children[0], _OPERATORS[kind], children[1], fields)
    if kind == "EqualNullSafe":
        sides = [IsNull(_field(side, fields).name) for side in children if side.kind != "Literal"]
        if all(side.fields.get("value", "") is not None for side in children):
            equal = And(*map(Not, sides), _comparison(children[0], "=", children[1], fields))
            return Or(equal, And(*sides)) if len(sides) == 2 else equal
    if kind in ("IsNull", "IsNotNull"):
        is_null = IsNull(_field(children[0], fields).name)
        return is_null if kind == "IsNull" else Not(is_null)
    if kind == "IsNaN":
        name = _field(children[0], fields).name
        return And(Not(IsNull(name)), Compare(name, "=", math.nan))
    if kind == "AtLeastNNonNulls" and children and node.fields["n"] in (1, len(children)):
        return (Or if node.fields["n"] == 1 else And)(*(_is_known(_field(each, fields)) for each in children))
    if kind in ("In", "InSet"):
        return _membership(node, _field(children[0], fields))
    raise Unproven(f"a filter uses {kind}")


def _field(node: Node, fields: Mapping[int, pa.Field]) -> pa.Field:
    if node.kind != "AttributeReference" or node.column not in fields:
        raise Unproven("a filter tests a computed, collated or nested value")
    return fields[node.column]


def _literal(node: Node, kind: pa.DataType) -> Any:
    if node.kind != "Literal":
        raise Unproven("a filter tests a computed value")
    if node.fields["value"] is None:
        return None
    # The JSON has a time as some clock shows it, which does not tell the instant.
    is_time = pa.types.is_temporal(kind)
    return value_of(str(node.original().value()) if is_time else node.fields["value"], kind)


def _comparison(left: Node, op: str, right: Node, fields: Mapping[int, pa.Field]) -> Condition:
    """Spark has given both sides one type."""
    if left.kind == "Literal":
        left, op, right = right, MIRRORED[op], left
    field = _field(left, fields)
    if right.kind == "Literal":
        return Compare(field.name, op, _literal(right, field.type))
    if pa.types.is_timestamp(field.type):  # conditions compare two of them as doubles
        raise Unproven("a filter compares two timestamps")
    return CompareColumns(field.name, op, _field(right, fields).name)


def _is_known(field: pa.Field) -> Condition:
    known = Not(IsNull(field.name))
    return And(known, Compare(field.name, "!=", math.nan)) if pa.types.is_floating(field.type) else known


def _membership(node: Node, field: pa.Field) -> Condition:
    is_float = pa.types.is_floating(field.type)
    if node.kind == "In":
        values = [_literal(child, field.type) for child in node.children[1:]]
        if is_float and values:  # a set would tell NaNs apart by their bits
            return Or(*(Compare(field.name, "=", value) for value in values))
    elif is_float:  # whether its set holds -0.0 for 0.0 depends on Spark's version
        raise Unproven("a filter has a long list of floating-point numbers")
    else:
        members = node.original().hset()
        spelt, values = texts(members), []
        if members.contains(None):
            spelt.remove("null")
            values.append(None)
        values += [value_of(text, field.type) for text in spelt]
    if not values:  # what null gives then is a setting
        raise Unproven("a filter has an empty list")
    return In(field.name, tuple(values))

"""Arithmetic that gives infinity or 0, as NumPy does, where PostgreSQL would stop the query.

Only products, powers, `exp`, sums and positions need it: the models' other operations have bounded operands.
"""

import math
import sys
from collections.abc import Iterable
from itertools import repeat

from lrcore.export.compiler import TEMPLATES, Compiler
from lrcore.export.postgres.dialect import POSTGRES
from lrcore.expression import Expr

_number = POSTGRES.number
_LARGEST, _SMALLEST = sys.float_info.max, sys.float_info.min
_INFINITY = "'Infinity'::float8"
_HIGH, _LOW = math.nextafter(math.log(_LARGEST), 0), math.log(_SMALLEST)  # between which `exp` is safe
_NEGLIGIBLE = 1e-280


def _scaled(value: str, factor: float) -> str:
    product = f"{value} * {_number(factor)}"
    if 0 < abs(factor) < 1:
        bound, zero = _number(_SMALLEST / abs(factor)), _number(0)
        return f"CASE WHEN abs({value}) < {bound} THEN {zero} ELSE {product} END"
    if abs(factor) > 1:
        bound, infinity = _number(_LARGEST / abs(factor)), _number(math.copysign(math.inf, factor))
        return f"CASE WHEN abs({value}) >= {bound} THEN {value} * {infinity} ELSE {product} END"
    return f"({product})"


class Guarded(Compiler):
    # NaN is above every number and equal to itself. Multiplying by 0 or infinity keeps it, and never stops.
    templates = TEMPLATES | {
        "multiply": (
            f"CASE WHEN abs({{1}}) > 1 THEN CASE WHEN abs({{0}}) >= {{largest}} / abs({{1}}) "
            f"THEN {_INFINITY} * {{0}} * {{1}} ELSE {{0}} * {{1}} END "
            f"WHEN abs({{0}}) < {_number(_SMALLEST)} / nullif(abs({{1}}), 0) THEN 0 ELSE {{0}} * {{1}} END"
        ),
        "exp": (
            f"CASE WHEN {{0}} < {_number(_LOW)} THEN 0 WHEN {{0}} > {_number(_HIGH)} "
            f"THEN {{0}} * {_INFINITY} ELSE exp({{0}}) END"
        ),
        "floor": "floor({0})",
        "clip": "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} AND {0} <> 'NaN'::float8 THEN {2} ELSE {0} END",
    }

    def _combined(self, expression: Expr, operands: list[str], depth: int) -> tuple[str, int]:
        if expression.operation == "multiply" and expression.operands[1].operation == "literal":
            return _scaled(operands[0], expression.operands[1].constant), depth
        if expression.operation == "sum":
            # A power of two changes no digit, and leaves room for every addition.
            room = 2.0 ** len(operands).bit_length()
            shares = map("{} / {}".format, map(self._flushed, operands), repeat(_number(room)))
            total, depth = self._named(self._add(list(shares)), depth)
            return _scaled(total, room), depth
        return super()._combined(expression, operands, depth)

    def _flushed(self, value: str, divisors: Iterable[float] = (1,)) -> str:
        """Adding and taking away a tiny amount rounds whatever is far tinier to 0."""
        tiny = _number(max(divisors) * _NEGLIGIBLE)
        return f"({value} + {tiny} - {tiny})"

    def _power(self, value: str, exponent: float) -> str:
        logarithm = f"{_number(exponent)} * ln(abs(nullif({value}, 0)))"
        return (
            f"CASE WHEN {logarithm} < {_number(_LOW)} THEN 0 WHEN {logarithm} > {_number(_HIGH)} "
            f"THEN power({value} * {_INFINITY}, {_number(abs(exponent))}) "
            f"ELSE {super()._power(value, exponent)} END"
        )

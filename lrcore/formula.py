"""`--formula`: text to terms. formulaic parses it, on the driver, and no part of it is ever run as code."""

import ast
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from lrcore.errors import UsageError

LOG, SQRT = "log", "sqrt"
LEVELS, CURVE = "C", "curve"

Step = str | float  # LOG, SQRT or an exponent

_NAME = re.compile(r"`([^`]+)`|(?<![\w.])([^\W\d][\w.]*+)(?!\s*\()")
_ALIAS = re.compile(r"\b_(\d+)_\b")
_KNOWN = (
    "A formula may hold columns, + - * : . and parentheses, log(x), sqrt(x), I(x^2), C(x) and curve(x). "
    "Put an unusual name between backticks."
)


class Factor(NamedTuple):
    column: str
    steps: tuple[Step, ...] = ()  # the innermost first
    form: str | None = None  # LEVELS or CURVE


@dataclass(frozen=True)
class Formula:
    target: str | None
    terms: tuple[tuple[Factor, ...], ...]  # those with fewer factors first
    has_intercept: bool
    named: frozenset[str]  # the columns that are written out, and not only meant by a dot

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def has_curves(self) -> bool:
        return any(factor.form == CURVE for factor in self.factors)


class _Aliases:
    """Each column goes to the parser as a plain word, so that no name can be taken for syntax."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.columns: dict[str, str] = {}

    def of(self, column: str) -> str:
        alias = f"_{self.numbers.setdefault(column, len(self.numbers))}_"
        self.columns[alias] = column
        return alias

    def shown(self, text: str) -> str:
        return _ALIAS.sub(lambda alias: self.columns.get(alias[0], alias[0]), text.replace(" ** ", "^"))


def _exponent(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int(value) | float(value)):
            return float(value)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_exponent(operand)
        case ast.BinOp(left=above, op=ast.Div(), right=below):
            return _exponent(above) / _exponent(below)
    raise ValueError


def _number(node: ast.expr, aliases: _Aliases) -> Factor:
    step: Step
    match node:
        case ast.Name(id=alias):
            return Factor(aliases.columns[alias])
        case ast.Call(func=ast.Name(id="I"), args=[inner], keywords=[]):
            return _number(inner, aliases)
        case ast.Call(func=ast.Name(id="log" | "sqrt" as function), args=[inner], keywords=[]):
            step = function
        case ast.BinOp(left=inner, op=ast.Pow(), right=power) if 0 < abs(_exponent(power)) < math.inf:
            step = _exponent(power)
        case _:
            raise ValueError
    factor = _number(inner, aliases)
    return factor if step == 1 else factor._replace(steps=(*factor.steps, step))


def _factor(text: str, aliases: _Aliases) -> Factor:
    try:
        match node := ast.parse(text, mode="eval").body:
            case ast.Call(func=ast.Name(id="C"), args=[ast.Name(id=alias)], keywords=[]):
                return Factor(aliases.columns[alias], form=LEVELS)
            case ast.Call(func=ast.Name(id="curve"), args=[inner], keywords=[]):
                return _number(inner, aliases)._replace(form=CURVE)
        return _number(node, aliases)
    except (SyntaxError, ValueError, KeyError, ArithmeticError):
        hint = "Choose a reference level with --reference." if text.startswith("C(") and "," in text else ""
        raise UsageError(f"--formula cannot use {aliases.shown(text)}. {hint or _KNOWN}") from None


def _expanded(text: str, aliases: _Aliases, others: Callable[[], Sequence[str]]) -> list[list[str]]:
    """The factors of each term, as text."""
    try:
        from formulaic.parser import DefaultFormulaParser
        from formulaic.parser.algos import tokenize
    except ImportError:
        raise UsageError(
            "--formula needs the package formulaic on the driver, though not on the executors: "
            "pip install formulaic."
        ) from None
    try:
        tokens = [token.token for token in tokenize(text)]
    except Exception as error:
        raise _unreadable(error, aliases) from None
    for base, operator in pairwise(tokens):
        if operator.startswith("**") and base not in (")", "."):  # R would drop the power without a word
            raise UsageError(f"In --formula, write a power as I({aliases.shown(base)}^2).")
    context = {"__formulaic_variables_available__": list(map(aliases.of, others() if "." in tokens else ()))}
    try:
        parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
        terms: Any = parser.get_terms(text, context=context)
        return [[factor.expr for factor in term.factors if factor.expr != "1"] for term in terms]
    except Exception as error:  # it lets Python's own errors through, of several kinds
        raise _unreadable(error, aliases) from None


def _unreadable(error: Exception, aliases: _Aliases) -> UsageError:
    first_line = str(getattr(error, "msg", error)).partition("\n")[0]
    cause = aliases.shown(first_line.partition(" (tip")[0]).rstrip(".")
    return UsageError(f"--formula cannot be read: {cause}. {_KNOWN}")


def parse_formula(
    text: str, column_named: Callable[[str], str] = str, others: Callable[[], Sequence[str]] = tuple
) -> Formula:
    """`others` gives the columns that a dot stands for."""
    aliases = _Aliases()
    text = _NAME.sub(lambda name: f" {aliases.of(column_named(name[1] or name[2]))} ", text)
    named = frozenset(aliases.numbers)
    left, _, right = (part.strip() for part in text.replace("^", "**").rpartition("~"))
    if left and left not in aliases.columns:
        raise UsageError("Before the ~ of --formula, give the target's name alone, or nothing.")
    if not right:
        raise UsageError("--formula has no terms. For the intercept alone, give 1.")
    expanded = _expanded(right, aliases, others)
    terms = [tuple(dict.fromkeys(_factor(factor, aliases) for factor in term)) for term in expanded if term]
    if any(factor.form == CURVE for term in terms if len(term) > 1 for factor in term):
        raise UsageError("In --formula, a curve cannot be part of an interaction. Try --shape pairs.")
    if not expanded and "." not in right:
        raise UsageError("--formula leaves neither a term nor the intercept.")
    return Formula(aliases.columns.get(left), tuple(sorted(terms, key=len)), [] in expanded, named)

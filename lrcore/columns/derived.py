"""Numbers that a formula makes from the table's columns. `lrcore.expression` says the same for exports."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore.columns.cells import Cells
from lrcore.columns.column import Column
from lrcore.formula import LOG, SQRT, Step

Read = Callable[[Column], np.ndarray]

_COMPARISONS = {">": np.greater, ">=": np.greater_equal, "<>": np.not_equal}
_DOMAINS = {">": "numbers above 0", ">=": "numbers of 0 or more", "<>": "numbers other than 0"}


def power_domain(exponent: float) -> str | None:
    """How a number must compare with 0 to have this power."""
    if exponent.is_integer():
        return "<>" if exponent < 0 else None
    return ">" if exponent < 0 else ">="


def _within(values: np.ndarray, domain: str | None) -> np.ndarray:
    return np.where(_COMPARISONS[domain](values, 0), values, np.nan) if domain else values


def logarithm(values: np.ndarray) -> np.ndarray:
    """Missing where there is none."""
    return np.log(_within(values, ">"))


def power(values: np.ndarray, exponent: float) -> np.ndarray:
    """Likewise."""
    with np.errstate(over="ignore"):
        return _within(values, power_domain(exponent)) ** exponent


@dataclass(frozen=True)
class Derived(Column):
    operands: tuple[Column, ...] = ()

    @property
    def sources(self) -> tuple[Column, ...]:
        return tuple(dict.fromkeys(source for operand in self.operands for source in operand.sources))

    def made_from(self, read: Read) -> np.ndarray:
        raise NotImplementedError

    def numbers(self, table: pa.Table) -> np.ndarray:
        return self.made_from(lambda operand: operand.numbers(table))


@dataclass(frozen=True)
class Transformed(Derived):
    """A logarithm, a root or a power."""

    step: Step = LOG

    @classmethod
    def of(cls, operand: Column, step: Step) -> "Transformed":
        name = f"{step}({operand.name})" if isinstance(step, str) else f"I({operand.name}^{step:g})"
        return cls(name, operands=(operand,), step=step)

    @property
    def exponent(self) -> float | None:
        """None for a logarithm."""
        return None if self.step == LOG else 0.5 if self.step == SQRT else float(self.step)

    def made_from(self, read: Read) -> np.ndarray:
        values = read(self.operands[0])
        return logarithm(values) if self.exponent is None else power(values, self.exponent)

    def refuse_undefined(self, table: pa.Table) -> None:
        """For training, where taking such a value as missing would hide a mistake."""
        [source], domain = self.sources, ">" if self.exponent is None else power_domain(self.exponent)
        is_undefined = np.isnan(self.numbers(table)[0]) & ~np.isnan(self.operands[0].numbers(table)[0])
        if domain and is_undefined.any():
            raise Cells.of(table, source.name).refuse(
                int(is_undefined.argmax()),
                f"but {self.name} is defined only for {_DOMAINS[domain]}. Change the formula, or leave "
                "such rows out with --where.",
            )

    def to_json(self) -> dict[str, Any]:
        return {"step": self.step, "of": self.operands[0].to_json()}


@dataclass(frozen=True)
class Product(Derived):
    """Each missing factor takes its own mean, once that is known, so that the others keep their effect."""

    fills: tuple[float, ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, factors: Sequence[Column], fills: Sequence[float] = ()) -> "Product":
        return cls(":".join(factor.name for factor in factors), operands=tuple(factors), fills=tuple(fills))

    def made_from(self, read: Read) -> np.ndarray:
        factors = list(map(read, self.operands))
        for place, fill in enumerate(self.fills):
            factors[place] = np.where(np.isfinite(factors[place]), factors[place], fill)
        with np.errstate(over="ignore", invalid="ignore"):
            return reduce(np.multiply, factors)

    def to_json(self) -> dict[str, Any]:
        return {"product": [factor.to_json() for factor in self.operands], "fills": list(self.fills)}


def number_from_json(entry: dict[str, Any]) -> Column:
    """A dense column, derived or not."""
    column: Derived
    if "step" in entry:
        step = entry["step"] if entry["step"] in (LOG, SQRT) else float(entry["step"])
        column = Transformed.of(number_from_json(entry["of"]), step)
        is_sound = column.exponent is None or 0 < abs(column.exponent) < math.inf
    elif "product" in entry:
        column = Product.of(list(map(number_from_json, entry["product"])), list(map(float, entry["fills"])))
        is_sound = len(column.fills) == len(column.operands) > 1 and all(map(math.isfinite, column.fills))
    else:
        return Column.from_json(entry)
    if not is_sound or not all(operand.is_scalar for operand in column.operands):
        raise ValueError("a formula's term is not as written")
    return column

"""Text cells as Mahout reads them: Java's numbers, and labels in order of first appearance."""

import math
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.errors import BadValue

_JAVA_NUMBER = re.compile(
    r"\s*(?:(?P<decimal>[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?)"
    r"|(?P<hex>[+-]?0x(?:[\da-f]+(?:\.[\da-f]*)?|\.[\da-f]+)p[+-]?\d+))[df]?\s*",
    re.ASCII | re.IGNORECASE,
)


def numbers(name: str, cells: pa.Array) -> pa.Array:
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        values = pa.array(map(_java_number, cells.to_pylist()), pa.float64())
    row = pc.index(pc.is_finite(values), False).as_py()
    if row >= 0:
        raise BadValue(
            f"Column {name!r} holds {cells[row].as_py()!r}, which is not a finite number. Mahout's recipe "
            "has no missing values: correct the cell, or use `lrspark train logistic` and `lrspark score`.",
            row,
        )
    return values


def _java_number(cell: str) -> float:
    if found := _JAVA_NUMBER.fullmatch(cell):
        with suppress(OverflowError):
            return float(found["decimal"]) if found["decimal"] else float.fromhex(found["hex"])
    return math.nan


def classes(name: str, cells: pa.Array, known: tuple[str, ...]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's class number, and the labels known after these rows."""
    labels = tuple(dict.fromkeys([*known, *cells.unique()[:3].to_pylist()]))
    if len(labels) > 2:
        raise BadValue(
            f"Column {name!r} has a third label, {labels[2]!r}, beside {labels[0]!r} and {labels[1]!r}. "
            f"Mahout would count it as {labels[1]!r}. Relabel those rows, or use `lrspark train logistic`, "
            "which takes any number of classes.",
            pc.index(cells, labels[2]).as_py(),
        )
    return pc.index_in(cells, pa.array(labels, cells.type)).to_numpy(), labels

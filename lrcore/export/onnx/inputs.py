"""A graph's inputs, and the finding of their levels by the rules of lrcore.columns.levels."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
from onnx import TensorProto, ValueInfoProto, helper

from lrcore.columns.column import BOOLEAN, DATETIME, VECTOR, Column
from lrcore.columns.levels import KEY_SEPARATOR, spelt
from lrcore.columns.zones import NO_ZONE
from lrcore.export.onnx.graph import Graph, padded
from lrcore.expression import Inexpressible
from lrcore.model.model import Model

ROWS = "rows"
_MEANINGS = {BOOLEAN: "1 for true and 0 for false", DATETIME: "Milliseconds since 1970", VECTOR: "Numbers"}


def _spellings(level: str) -> Iterator[str]:
    """ONNX cannot respell text, so the graph lists the usual forms that `score` reads as this level."""
    forms = level, f"{level}.0", f"{level}.00", level.title(), level.upper()
    return (form for form in (*forms, unicodedata.normalize("NFD", level)) if spelt(form) == level)


class Inputs:
    """A column that is read as a number in any term is doubles. The rest are strings."""

    def __init__(self, model: Model, graph: Graph) -> None:
        self._graph, self._names = graph, model.needed_columns
        read = [
            *map(Column, model.offset_columns),
            *(c for term in model.encoding.terms for c in term.inputs),
        ]
        self._numbers = {column.name: column for column in read if column.is_dense}

    def declared(self) -> list[ValueInfoProto]:
        return list(map(self._declared, self._names))

    def _declared(self, name: str) -> ValueInfoProto:
        if not (column := self._numbers.get(name)):
            meaning = "A level, with no space around it. Empty is missing."
            return helper.make_tensor_value_info(name, TensorProto.STRING, [ROWS], meaning)
        shape: list[str | int] = [ROWS, column.width] if column.kind == VECTOR else [ROWS]
        meaning = f"{_MEANINGS.get(column.kind, 'A number')}. NaN is missing."
        if column.kind == DATETIME:
            zone = "UTC" if column.zone in (None, NO_ZONE) else column.zone
            meaning += f" A time with no zone is in {zone}."
        return helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape, meaning)

    def numbers(self, cells: Sequence[tuple[Column, int]]) -> str:
        """(cells, rows), for plain columns or for positions of one vector."""
        graph, first = self._graph, cells[0][0]
        if first.kind != VECTOR:
            return graph.stacked([column.name for column, _ in cells])
        return graph("Gather", graph("Transpose", first.name), graph.whole([place for _, place in cells]))

    def place(self, columns: Sequence[str], places: Mapping[str, int], otherwise: int) -> str:
        """(rows,) whole numbers: the place of each row's level or, with several columns, of its group."""
        if len(columns) == 1:
            return self._find(columns[0], places, otherwise)
        graph, keys = self._graph, [key.split(KEY_SEPARATOR, len(columns) - 1) for key in places]
        # Each column refines a numbering of the groups, in which 0 is unknown. Numbers so stay small.
        found, numbers = graph.whole(0), [0] * len(keys)
        for name, levels in zip(columns, zip(*keys, strict=True), strict=True):
            codes = {level: code for code, level in enumerate(dict.fromkeys(levels), 1)}
            size = len(codes) + 1
            pairs = [number * size + codes[level] for number, level in zip(numbers, levels, strict=True)]
            renumbered = {pair: number for number, pair in enumerate(dict.fromkeys(pairs), 1)}
            paired = graph("Add", graph("Mul", found, graph.whole(size)), self._find(name, codes, 0))
            found, numbers = graph.look_up(paired, renumbered, 0), [renumbered[pair] for pair in pairs]
        return graph("Gather", graph.whole([otherwise, *places.values()]), found)

    def _find(self, name: str, places: Mapping[str, int], otherwise: int) -> str:
        if name in self._numbers:
            return self._find_number(self._numbers[name], places, otherwise)
        forms = {form: int(place) for level, place in places.items() for form in _spellings(level)}
        return self._graph.look_up(name, forms or {"": otherwise}, otherwise)

    def _find_number(self, column: Column, places: Mapping[str, int], otherwise: int) -> str:
        """For a column that is both a number and a category. Its levels match by their value."""
        graph, name, levels = self._graph, column.name, dict[float | None, str]()
        values = column.numbers(pa.table({name: pa.array(list(places), pa.string())}))[0]
        for level, value in zip(places, values.tolist(), strict=True):
            first = levels.setdefault(None if math.isnan(value) else value, level)
            if places[first] != places[level]:
                raise Inexpressible(
                    f"Column {name!r} is both a number and a category, and as a number ONNX cannot tell "
                    f"{first!r} from {level!r}. Use `lrspark score`, or train on data that spells them alike."
                )
        known = sorted(value for value in levels if value is not None)
        starts, own = padded([known]), [places[levels[value]] for value in known]
        index = graph.search(name, starts, graph.whole(0))
        is_level = graph("Equal", name, graph("Gather", graph.constant(starts[0]), index))
        found = graph("Gather", graph.whole(np.pad(own, (0, starts.size - len(own)))), index)
        found = graph("Where", is_level, found, graph.whole(otherwise))
        if_missing = places[levels[None]] if None in levels else otherwise
        return graph("Where", graph("Equal", name, name), found, graph.whole(if_missing))

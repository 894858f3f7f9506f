"""Each operation of lrcore.expression as ONNX nodes, on doubles of shape (members, rows)."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lrcore.columns.derived import power_domain
from lrcore.export.onnx.graph import Graph, padded
from lrcore.export.onnx.inputs import Inputs
from lrcore.export.onnx.plan import Batch, Parts, Plan, Slot, Value
from lrcore.expression import Inexpressible

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "exp": "Exp",
    "floor": "Floor",
}
_COMPARISONS = {">": "Greater", ">=": "GreaterOrEqual"}


class Tensors:
    """Adds a finished plan to the graph."""

    def __init__(self, plan: Plan, graph: Graph, inputs: Inputs) -> None:
        self._plan, self._graph, self._inputs = plan, graph, inputs
        self._tensors: dict[Batch, str] = {}
        self._taken: dict[tuple[Batch, tuple[int, ...]], str] = {}
        for batch in plan.batches.values():
            self._tensors[batch] = self._computed(batch)

    def of(self, values: Sequence[Value]) -> str:
        """For literals, or members of one batch. If all are the same, it has one row, which broadcasts."""
        if not isinstance(values[0], Slot):
            return self._graph.column(values)  # type: ignore[arg-type]
        places = [value.place for value in values if isinstance(value, Slot)]
        return self._rows(values[0].batch, places if len(set(places)) > 1 else places[:1])

    def _rows(self, batch: Batch, places: Sequence[int]) -> str:
        if list(places) == list(range(len(batch.members))):
            return self._tensors[batch]
        if (key := (batch, tuple(places))) not in self._taken:
            self._taken[key] = self._graph("Gather", self._tensors[batch], self._graph.whole(places))
        return self._taken[key]

    @cached_property
    def _table(self) -> str:
        return self._graph.constant(np.concatenate(self._plan.tables))

    def _computed(self, batch: Batch) -> str:
        graph, constants = self._graph, [member.constant for member in batch.members]
        operands = list(map(self.of, zip(*(member.operands for member in batch.members), strict=True)))
        if operator := _OPERATORS.get(batch.operation):
            return graph(operator, *operands)
        match batch.operation, *operands:
            case ["number"]:
                return self._inputs.numbers(constants)
            case ["level"]:
                return graph.to_double(graph.stacked([self._inputs.place(*own) for own in constants]))
            case ["sum"]:
                return graph("Sum", *self._weighted(constants), *self._reduced(constants, "ReduceSum"))
            case ["greatest"]:
                return graph("Max", *self._reduced(constants, "ReduceMax"))
            case "if_known", value, then, otherwise:
                is_known = graph("Less", graph("Abs", value), graph.constant(math.inf))
                return graph("Where", is_known, then, otherwise)
            case "clip", value, low, high:
                # Runtimes differ in what Min and Max make of NaN.
                within = graph("Min", graph("Max", value, low), high)
                return graph("Where", graph("Equal", value, value), within, value)
            case "log", value:
                return self._where_defined(value, ">", graph("Log", value))
            case "power", value:
                raised = graph("Pow", value, graph.constant(constants[0]))
                return self._where_defined(value, power_domain(constants[0]), raised)
            case "item", index:
                return graph(
                    "Gather", self._table, graph.to_whole(graph("Add", index, graph.column(constants)))
                )
            case "position", value:
                return self._position(value, constants)
        raise Inexpressible(f"ONNX has no operation {batch.operation!r}.")

    def _where_defined(self, value: str, domain: str | None, result: str) -> str:
        graph = self._graph
        if domain is None:
            return result
        if domain == "<>":
            value, domain = graph("Abs", value), ">"
        is_defined = graph(_COMPARISONS[domain], value, graph.constant(0))
        return graph("Where", is_defined, result, graph.constant(math.nan))

    def _position(self, value: str, knots: Sequence[Sequence[float]]) -> str:
        graph, starts = self._graph, padded([own[:-1] for own in knots])
        low, high = (graph.column([own[end] for own in knots]) for end in (0, -1))
        value = graph("Min", graph("Max", value, low), high)
        index = graph.search(value, starts, graph.whole(np.arange(len(knots))[:, None]))
        start, width = (
            graph("Gather", graph.constant(table.ravel()), index)
            for table in (starts, padded([np.diff(own).tolist() for own in knots]))
        )
        piece = graph("Sub", index, graph.whole(np.arange(0, starts.size, starts.shape[1])[:, None]))
        return graph("Add", graph.to_double(piece), graph("Div", graph("Sub", value, start), width))

    def _weighted(self, sums: Sequence[Parts]) -> list[str]:
        """One matrix product for all the lines and classes. A term's value is finite, so 0 leaves it out."""
        products = []
        for batch in sums[0].weighted:
            places = sorted({place for parts in sums for place in parts.weighted[batch]})
            weights = [[parts.weighted[batch].get(place, 0) for place in places] for parts in sums]
            products.append(self._graph("MatMul", self._graph.constant(weights), self._rows(batch, places)))
        return products

    def _reduced(self, members: Sequence[Parts], operator: str) -> list[str]:
        """One tensor for each batch of operands, and one for the literals."""
        graph, is_sum, reduced = self._graph, operator == "ReduceSum", []
        for batch in members[0].plain:
            places = np.array([parts.plain[batch] for parts in members]).T
            if len(places) == 1:
                reduced.append(self._rows(batch, places[0].tolist()))
                continue
            if is_alone := len(members) == 1:
                tensor = self._rows(batch, sorted(places[:, 0].tolist()))
            else:
                tensor = graph("Gather", self._tensors[batch], graph.whole(places))
            # In this opset, only ReduceSum takes its axes as an input.
            reduced.append(
                graph(operator, tensor, graph.whole([0]), keepdims=int(is_alone))
                if is_sum
                else graph(operator, tensor, axes=[0], keepdims=int(is_alone))
            )
        if members[0].literals:
            literals = [(sum if is_sum else max)(parts.literals) for parts in members]
            reduced.append(graph.constant(np.array(literals)[:, None]))
        return reduced

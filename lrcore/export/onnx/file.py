"""`export --format onnx`: a graph with an input for each of a model's columns, and its score columns."""

import numpy as np
import pyarrow as pa
from onnx import helper

from lrcore.export.formula import check_size, mean_expressions
from lrcore.export.onnx.graph import OPSETS, Graph
from lrcore.export.onnx.inputs import ROWS, Inputs
from lrcore.export.onnx.operations import Tensors
from lrcore.export.onnx.plan import Plan
from lrcore.expression import Inexpressible
from lrcore.model.model import Model
from lrcore.score.scorer import score_fields

# An ONNX file holds 2 GB at most, and these keep well within that.
MOST_LEVELS = 2_000_000
MOST_COEFFICIENTS = 20_000_000
_IR_VERSION = 7  # that of the opsets


def _check_names(inputs: list[str], outputs: list[str]) -> None:
    for name in inputs + outputs:
        if not name or "\0" in name:
            raise Inexpressible(
                f"ONNX cannot take the name {name!r}, which is empty or holds a NUL. "
                "Rename that column or class, and train again."
            )
    if clashes := set(inputs).intersection(outputs):
        raise Inexpressible(
            f"The model reads a column {min(clashes)!r}, which is also the name of a score. "
            "Give the scores a --prefix."
        )


def _means(model: Model, graph: Graph, inputs: Inputs) -> str:
    """(outputs, rows)."""
    plan = Plan()
    values = [plan[mean] for mean in mean_expressions(model)]
    tensors = Tensors(plan, graph, inputs)
    means = graph.joined([tensors.of([value]) for value in values])
    reads_rows = any(batch.operation in ("number", "level") for batch in plan.batches.values())
    if reads_rows or not model.needed_columns:
        return means
    rows = graph("Gather", graph("Shape", model.needed_columns[0]), graph.whole([0]))
    return graph("Expand", means, rows)


def onnx_file(model: Model, prefix: str = "") -> bytes:
    check_size(model, MOST_LEVELS, MOST_COEFFICIENTS, "an ONNX export")
    names = [prefix + name for name, _ in score_fields(model)]
    _check_names(model.needed_columns, names)
    graph = Graph(model.needed_columns + names)
    inputs = Inputs(model, graph)
    means = _means(model, graph, inputs)
    types = [np.dtype(np.float64)] * len(names)
    for place, name in enumerate(names[bool(model.classes) :]):
        graph("Gather", means, graph.whole(place), output=name)
    if model.classes:
        if len(model.classes) == 2:
            chosen = graph.to_whole(graph("Greater", names[1], graph.constant(model.threshold)))
        else:
            chosen = graph("ArgMax", means, axis=0, keepdims=0)
        labels = pa.array(model.classes).to_numpy(zero_copy_only=False)
        graph("Gather", graph.constant(labels, labels.dtype), chosen, output=names[0])
        types[0] = labels.dtype
    shape = [ROWS if model.needed_columns else 1]
    outputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(kind), shape)
        for name, kind in zip(names, types, strict=True)
    ]
    return helper.make_model(
        helper.make_graph(graph.nodes, f"{model.kind} model", inputs.declared(), outputs, graph.constants),
        ir_version=_IR_VERSION,
        producer_name="lrspark",
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
    ).SerializeToString()

"""An ONNX graph under construction. Tensors are known by their names."""

from collections.abc import Collection, Sequence
from itertools import count, filterfalse
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

ML = "ai.onnx.ml"
OPSETS = {"": 13, ML: 2}


class Graph:
    def __init__(self, taken: Collection[str]) -> None:
        """No tensor within it gets one of these names."""
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = filterfalse(set(taken).__contains__, map("_{}".format, count()))

    def constant(self, values: Any, dtype: Any = np.float64) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), next(self._names)))
        return self.constants[-1].name

    def whole(self, values: Any) -> str:
        return self.constant(values, np.int64)

    def column(self, values: Sequence[float]) -> str:
        """(values, 1), or one number for them all."""
        return self.constant(np.array(values if len(set(values)) > 1 else values[:1])[:, None])

    def __call__(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or next(self._names)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def to_whole(self, tensor: str) -> str:
        return self("Cast", tensor, to=TensorProto.INT64)

    def to_double(self, tensor: str) -> str:
        return self("Cast", tensor, to=TensorProto.DOUBLE)

    def joined(self, tensors: Sequence[str]) -> str:
        return tensors[0] if len(tensors) == 1 else self("Concat", *tensors, axis=0)

    def stacked(self, tensors: Sequence[str]) -> str:
        """(tensors, rows). A reshape of them end to end would hide a difference in their lengths."""
        first = self.whole([0])
        return self.joined([self("Unsqueeze", tensor, first) for tensor in tensors])

    def look_up(self, tensor: str, places: dict[str, int] | dict[int, int], otherwise: int) -> str:
        keys = {"keys_strings" if isinstance(next(iter(places)), str) else "keys_int64s": list(places)}
        values = {"values_int64s": list(places.values()), "default_int64": otherwise}
        attributes: dict[str, Any] = keys | values
        return self("LabelEncoder", tensor, domain=ML, **attributes)

    def search(self, tensor: str, starts: np.ndarray, index: str) -> str:
        """The place in `starts.ravel()` of the last start that each value has reached, by halving.

        `starts` is from `padded`, and `index` says in which of its rows to search.
        """
        stride = starts.shape[1]
        while stride := stride // 2:
            middle = self("Gather", self.constant(starts.ravel()[stride :: 2 * stride]), index)
            has_passed = self.to_whole(self("GreaterOrEqual", tensor, middle))
            index = self("Add", self("Add", index, index), has_passed)
        return index


def halvings(size: int) -> int:
    return max(size - 1, 1).bit_length()


def padded(rows: Sequence[Sequence[float]]) -> np.ndarray:
    """As wide as a power of two. No value reaches the NaN that fills it."""
    table = np.full((len(rows), 2 ** halvings(max(map(len, rows)))), np.nan)
    for own, row in zip(table, rows, strict=True):
        own[: len(row)] = row
    return table

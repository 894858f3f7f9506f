"""Spark's trees and sequences, fetched in few calls to the JVM."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

_CATALYST = "org.apache.spark.sql.catalyst.expressions."


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def items(sequence: Any) -> Iterator[Any]:
    return map(sequence.apply, range(sequence.size()))


def texts(sequence: Any) -> list[str]:
    separator = uuid.uuid4().hex
    return sequence.mkString(separator).split(separator) if sequence.nonEmpty() else []


def class_of(thing: Any) -> str:
    return thing.getClass().getName()


@dataclass(frozen=True)
class Node:
    """An expression. Only Spark's own classes have a short `kind`, so no other passes for one of them."""

    kind: str
    fields: dict[str, Any]
    children: tuple["Node", ...]
    original: Callable[[], Any]  # fetches the JVM's object, for what its JSON leaves out

    @property
    def column(self) -> int:
        """The number of the column that it reads or defines."""
        return self.fields["exprId"]["id"]


def tree(flat: Iterator[dict[str, Any]], original: Callable[[], Any]) -> Node:
    """From Spark's JSON, where each node comes before its children."""
    fields = next(flat)
    children = (tree(flat, partial(_child, original, place)) for place in range(fields["num-children"]))
    return Node(fields["class"].removeprefix(_CATALYST), fields, tuple(children), original)


def _child(parent: Callable[[], Any], place: int) -> Any:
    return parent().children().apply(place)

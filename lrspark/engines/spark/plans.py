"""What a DataFrame's plan tells: the files that it comes from, and the columns behind its vectors."""

import math
import re
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.sql import types

from lrspark.engines.spark.backends import backend

_ASSEMBLER = "org.apache.spark.ml.feature.VectorAssembler$"
# Steps of a plan that leave each row's values together and unchanged.
_ROW_KEEPING = {"Project", "Filter", "Sample", "Sort", "Repartition", "GlobalLimit", "LocalLimit"}
_REFUSAL = (
    "VectorAssembler met a null or NaN, with handleInvalid = error. Remove such rows, or use keep or skip."
)
_PART_OF_FOLDER = re.compile(r"(/[^/=]+=[^/]*)*/part-[^/]*$|(/[^/=]+=[^/]*)+/[^/]*$")
_SCANNED = re.compile(r"^Location: \w+ \[(.+?)(?:, \.\.\. \d+ entries)?\]$", re.MULTILINE)


def input_places(frame: Any) -> list[str]:
    """Files and folders. Nothing tells where a checkpoint, or rows that were collected, came from.

    Spark's inputFiles() looks at the optimised plan, where a cache hides its source, and skips subqueries.
    """
    names, roots = set(frame.inputFiles()), set[str]()
    if (plan := backend(frame.sparkSession).analysed_plan(frame)) is not None:
        names.update(_analysed(plan))
    else:
        # The request names the paths read through it, and the server's plan those behind views and tables.
        roots.update(_requested(frame._plan.to_proto(frame.sparkSession.client)))
        roots.update(_SCANNED.findall(frame._explain_string(mode="formatted")))
    files = set(map(unquote, names))
    # A DataFrame does not say which folders it searched, but parts and partitions give theirs away.
    return sorted({*roots, *files, *(_PART_OF_FOLDER.sub("", name) for name in files)})


def _requested(message: Any) -> Iterator[str]:
    if message.DESCRIPTOR.full_name == "spark.connect.Read.DataSource":
        yield from message.paths
    for _, value in message.ListFields():
        for part in value if hasattr(value, "extend") else [value]:
            if hasattr(part, "ListFields"):
                yield from _requested(part)


def _items(sequence: Any) -> Iterator[Any]:
    return map(sequence.apply, range(sequence.size()))


def _analysed(plan: Any) -> Iterator[str]:
    for part in (plan, *_items(plan.subqueriesAll())):
        for leaf in _items(part.collectLeaves()):
            kind = leaf.nodeName()
            if kind == "LogicalRelation" and "inputFiles" in dir(leaf.relation()):
                yield from leaf.relation().inputFiles()
            elif kind == "DataSourceV2Relation" and "fileIndex" in dir(leaf.table()):
                yield from leaf.table().fileIndex().inputFiles()
            elif kind == "HiveTableRelation":
                yield leaf.tableMeta().location().toString()
            elif kind in ("LogicalRDD", "ExternalRDD"):
                yield from _scanned_by(leaf.rdd())


def _scanned_by(last: Any) -> Iterator[str]:
    waiting, seen = [last], set()
    while waiting:
        rdd = waiting.pop()
        if rdd.id() in seen:
            continue
        seen.add(rdd.id())
        waiting += [dependency.rdd() for dependency in _items(rdd.dependencies())]
        if rdd.getClass().getSimpleName() == "FileScanRDD":
            for partition in _items(rdd.filePartitions()):
                yield from (file.urlEncodedPath() for file in partition.files())


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


@dataclass(frozen=True)
class Assembled:
    names: list[str]
    is_strict: bool  # whether the assembler refuses a missing value

    @property
    def cells(self) -> list[str]:
        return [f"double({quoted(name)})" for name in self.names]

    def unless(self, is_missing: str, value: str) -> str:
        """The value, under the assembler's rule for missing ones."""
        return f"if({is_missing}, raise_error('{_REFUSAL}'), {value})" if self.is_strict else value


def assembled(frame: Any, name: str) -> Assembled | None:
    """None unless the column was assembled from plain numbers that the frame still has.

    Assembling costs more than reading and scoring together, and Spark skips it if nothing reads the vectors.
    """
    plan, fields = backend(frame.sparkSession).analysed_plan(frame), frame.schema.fields
    if plan is None:
        return None
    attributes = _texts(plan.output())  # each with its unique number, as in price#12
    source = _definition(plan, attributes[frame.columns.index(name)])
    if source is None or source.nodeName() != "ScalaUDF":
        return None
    if not source.function().getClass().getName().startswith(_ASSEMBLER):
        return None
    copies, numbers = Counter(field.name.lower() for field in fields), {}
    for attribute, field in zip(attributes, fields, strict=True):
        if (
            isinstance(field.dataType, types.NumericType | types.BooleanType)
            and copies[field.name.lower()] == 1
        ):
            numbers[attribute] = numbers[f"cast({attribute} as double)"] = field.name
    inputs = _texts(source.children().head().valExprs())
    # Spark's parser would expand a variable within a name.
    if not numbers.keys() >= set(inputs) or any("${" in each for each in inputs):
        return None
    return Assembled([numbers[each] for each in inputs], _refuses_nan(frame, source.function(), len(inputs)))


def _texts(expressions: Any) -> list[str]:
    separator = uuid.uuid4().hex
    return expressions.mkString(separator).split(separator)


def _definition(plan: Any, attribute: str) -> Any:
    """The expression that computes one of the plan's columns."""
    while plan.nodeName() in _ROW_KEEPING:
        if attribute not in _texts(plan.child().output()):
            return plan.projectList().apply(_texts(plan.output()).index(attribute)).child()
        plan = plan.child()
    return None


def _refuses_nan(frame: Any, assemble: Any, width: int) -> bool:
    """The plan holds handleInvalid only inside this function."""
    jvm = frame.sparkSession._jvm
    try:
        assemble.apply(jvm.org.apache.spark.sql.Row.fromSeq(jvm.PythonUtils.toSeq([math.nan] * width)))
    except Py4JJavaError:
        return True
    return False

"""Proof that a DataFrame is only a scan of Parquet files, with columns selected and simple filters.

It is read from the plan that Spark would run, so views, caches and extensions' rules have had their say.
Each step, expression and option must be a known one.
"""

import json
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import types

from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.frames import arrow_type
from lrspark.engines.spark.plans.assemblers import is_assembler, refuses_nan
from lrspark.engines.spark.plans.filters import condition, value_of
from lrspark.engines.spark.plans.trees import Node, class_of, texts, tree
from lrspark.sources.declared import Declaration, Listed, Unproven
from lrspark.sources.where.condition import And, Condition

_EXECUTION = "org.apache.spark.sql.execution."
_STEPS = {"WholeStageCodegenExec", "InputAdapter", "ColumnarToRowExec", "ProjectExec", "FilterExec"}
_PARQUET = f"{_EXECUTION}datasources.parquet.ParquetFileFormat"  # Delta's is a subclass
_INDEXES = {f"{_EXECUTION}datasources.{name}FileIndex" for name in ("InMemory", "Catalog")}
# These only choose the files, their schema and their partitions, or are for writing.
_OPTIONS = {
    "path", "paths", "basepath", "mergeschema", "recursivefilelookup", "pathglobfilter", "modifiedbefore",
    "modifiedafter", "timezone", "compression", "parquet.compression", "serialization.format",
    "maxrecordsperfile", "partitionoverwritemode",
}  # fmt: skip
_CHANGING_SETTINGS = {
    "spark.sql.files.ignoreCorruptFiles": "true",
    "spark.sql.files.ignoreMissingFiles": "true",
    "spark.sql.parquet.int96TimestampConversion": "true",
    "spark.sql.parquet.datetimeRebaseModeInRead": "legacy",
    "spark.sql.parquet.int96RebaseModeInRead": "legacy",
}
_CHANGING_HADOOP_SETTINGS = r"^parquet\.(crypto|encryption|private)\."
_ROW_INDEX = "_tmp_metadata_row_index"  # Spark fills a column of this name itself
_FILE = re.compile(r"\{path=(.*?); isDirectory=false; length=(\d+);", re.DOTALL)


@dataclass(frozen=True)
class Vector:
    """What a VectorAssembler that refuses missing values makes of these columns."""

    inputs: tuple[str, ...]


@dataclass(frozen=True)
class Scan:
    declaration: Declaration
    files: list[Listed]
    where: Condition | None
    outputs: list[str | Vector]  # for each of the DataFrame's columns, the declared one that it is


def proven_scan(frame: Any, allows_vectors: bool = False) -> Scan:
    """Raises Unproven, with the reason."""
    plan, steps = _steps(frame)
    *above, (scan, described) = zip(steps, json.loads(plan.toJSON()), strict=True)
    relation, spark = scan.relation(), frame.sparkSession
    _check_settings(spark, relation)
    stored, keys = (_fields(schema) for schema in (scan.requiredSchema(), relation.partitionSchema()))
    numbers = [attribute[0]["exprId"]["id"] for attribute in described["output"]]
    if len(numbers) != len(stored) + len(keys) or any(field.name == _ROW_INDEX for field in stored):
        raise Unproven("it reads the files' metadata")
    if any("plan" in node for each in described["partitionFilters"] for node in each):
        raise Unproven("a subquery chooses its partitions")
    fields = {number: _declared(field) for number, field in zip(numbers, stored + keys, strict=True)}
    testable = {
        fields[n].name for n, field in zip(numbers, stored + keys, strict=True) if _is_testable(field)
    }
    declaration = _declaration(spark, pa.schema(fields.values()), stored)
    columns: dict[int, pa.Field | Vector] = dict(fields)
    outputs, filters = list(columns.values()), []
    for step, described in reversed(above):
        if "condition" in described:
            known = {
                n: own for n, own in columns.items() if isinstance(own, pa.Field) and own.name in testable
            }
            filters.append(condition(tree(iter(described["condition"]), step.condition), known))
        elif "projectList" in described:
            lists = enumerate(described["projectList"])
            nodes = [tree(iter(flat), partial(_projected, step, place)) for place, flat in lists]
            outputs = [_selected(frame, node, columns, allows_vectors) for node in nodes]
            columns = {node.column: output for node, output in zip(nodes, outputs, strict=True)}
    names = [output if isinstance(output, Vector) else output.name for output in outputs]
    files = _files(scan, relation, [fields[number] for number in numbers[len(stored) :]])
    return Scan(declaration, files, And(*filters) if filters else None, names)


def _steps(frame: Any) -> tuple[Any, list[Any]]:
    """The plan, and its steps from the last to the scan."""
    analysed = backend(frame.sparkSession).analysed_plan(frame)
    if analysed is None:
        raise Unproven("Spark Connect does not show its plans")
    leaves = analysed.collectLeaves()
    if leaves.size() != 1 or leaves.head().nodeName() not in ("LogicalRelation", "HiveTableRelation"):
        raise Unproven("it is not one table of Parquet files")  # and planning it may be dear
    # The DataFrame's own plan may be older than a cache, or than the table's partitions.
    steps = [frame.selectExpr("*")._jdf.queryExecution().executedPlan()]
    while (kind := class_of(steps[-1]).removeprefix(_EXECUTION)) != "FileSourceScanExec":
        if kind not in _STEPS:
            raise Unproven(f"its plan has the step {steps[-1].nodeName()}")
        steps.append(steps[-1].child())
    relation = steps[-1].relation()
    if class_of(relation.fileFormat()) != _PARQUET or class_of(relation.location()) not in _INDEXES:
        raise Unproven("it is not a table of plain Parquet files")
    return steps[0], steps


def _check_settings(spark: Any, relation: Any) -> None:
    for option in texts(relation.options().keys()):
        if option.lower() not in _OPTIONS:
            raise Unproven(f"it is read with the option {option}")
    for key, value in _CHANGING_SETTINGS.items():
        if spark.conf.get(key).strip().lower() == value:
            raise Unproven(f"{key} is {value}")
    hadoop = backend(spark).hadoop
    if not hadoop or not hadoop.configuration.getValByRegex(_CHANGING_HADOOP_SETTINGS).isEmpty():
        raise Unproven("Hadoop's settings change how Parquet is read")


def _fields(schema: Any) -> list[types.StructField]:
    return types.StructType.fromJson(json.loads(schema.json())).fields


def _declared(field: types.StructField) -> pa.Field:
    kind = arrow_type(field.dataType)
    if kind is None or "${" in field.name:  # Spark's reader takes that for a variable
        raise Unproven(f"only Spark reads column {field.name!r}")
    return pa.field(field.name, kind)


def _is_testable(field: types.StructField) -> bool:
    plain = (
        types.NumericType | types.BooleanType | types.DateType | types.TimestampType | types.TimestampNTZType
    )
    return isinstance(field.dataType, plain) or field.dataType == types.StringType()  # with no collation


def _declaration(spark: Any, schema: pa.Schema, stored: list[types.StructField]) -> Declaration:
    def is_on(key: str) -> bool:
        return spark.conf.get(key).strip().lower() == "true"

    if is_on("spark.sql.parquet.fieldId.read.enabled") and any(
        "parquet.field.id" in f.json() for f in stored
    ):
        raise Unproven("its columns are found by their ids")
    with_defaults = frozenset(field.name for field in stored if "EXISTS_DEFAULT" in field.metadata)
    return Declaration(schema, tuple(f.name for f in stored), with_defaults, is_on("spark.sql.caseSensitive"))


def _projected(step: Any, place: int) -> Any:
    return step.projectList().apply(place)


def _selected(frame: Any, node: Node, columns: dict[int, Any], allows_vectors: bool) -> pa.Field | Vector:
    value = node.children[0] if node.kind == "Alias" else node
    if value.kind == "AttributeReference":
        return columns[value.column]
    if allows_vectors and value.kind == "ScalaUDF" and is_assembler(assembler := value.original()):
        inputs = tuple(_number(cell, columns) for cell in value.children[0].children[1::2])
        if inputs and refuses_nan(frame, assembler.function(), len(inputs)):
            return Vector(inputs)
    raise Unproven(f"column {node.fields.get('name')!r} is computed")


def _number(node: Node, columns: dict[int, Any]) -> str:
    """The column that an assembler takes as a double. Arrow may round a decimal otherwise."""
    if node.kind == "Cast" and node.fields["dataType"] == "double":
        (node,) = node.children
    field = columns[node.column] if node.kind == "AttributeReference" else None
    kinds = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean
    if not isinstance(field, pa.Field) or not any(is_kind(field.type) for is_kind in kinds):
        raise Unproven("an assembler's input is not a plain number")
    return field.name


def _files(scan: Any, relation: Any, keys: list[pa.Field]) -> list[Listed]:
    """Spark's own list, less the partitions that its filters rule out."""
    folders = relation.location().listFiles(scan.partitionFilters(), scan.dataFilters()).toVector()
    schema, files = relation.partitionSchema(), []
    for place, folder in enumerate(texts(folders)):
        found = _FILE.findall(folder)
        if len(found) != folder.count("FileStatusWithMetadata("):
            raise Unproven("its files are not listed in a known way")
        values = _values(folders.apply(place).values(), schema, keys) if keys and found else {}
        files += [Listed(name, int(size), values) for name, size in found]
    return sorted(files, key=lambda file: file.name)


def _values(row: Any, schema: Any, keys: list[pa.Field]) -> dict[str, Any]:
    return {
        key.name: None if text == "null" and row.isNullAt(place) else value_of(text, key.type)
        for place, (key, text) in enumerate(zip(keys, texts(row.toSeq(schema)), strict=True))
    }

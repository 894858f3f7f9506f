"""The files and tables that a DataFrame comes from."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.plans.trees import items

_PART_OF_FOLDER = re.compile(r"(/[^/=]+=[^/]*)*/part-[^/]*$|(/[^/=]+=[^/]*)+/[^/]*$")
_SCANNED = re.compile(r"^Location: \w+ \[(.+?)(?:, \.\.\. \d+ entries)?\]$", re.MULTILINE)
_NAMED = re.compile(r"^[ :|+-]*SubqueryAlias (.+)$", re.MULTILINE)


def input_tables(frame: Any) -> list[str]:
    """The full names of the tables and views in the plan, outermost first."""
    plan = backend(frame.sparkSession).analysed_plan(frame)
    return _NAMED.findall(frame._explain_string(extended=True) if plan is None else plan.toString())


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


def _analysed(plan: Any) -> Iterator[str]:
    for part in (plan, *items(plan.subqueriesAll())):
        for leaf in items(part.collectLeaves()):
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
        waiting += [dependency.rdd() for dependency in items(rdd.dependencies())]
        if rdd.getClass().getSimpleName() == "FileScanRDD":
            for partition in items(rdd.filePartitions()):
                yield from (file.urlEncodedPath() for file in partition.files())

"""Table folders, whose log decides which files count. They are never read as plain files."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from lrcore.errors import DataError
from lrspark.engines.spark.failures import SPARK_ERRORS, reason
from lrspark.engines.spark.hadoop import HadoopStorage
from lrspark.engines.spark.places import hadoop_uri
from lrspark.engines.spark.runtime import is_connect
from lrspark.engines.spark.sources import FrameSource
from lrspark.output.storage import canonical
from lrspark.sources.discover import TableFolder

_MARKERS = {
    "delta": "_delta_log",
    "hudi": ".hoodie",
    "streaming": "_spark_metadata",
    "iceberg": "metadata/*.metadata.json*",
}
_ACID_FOLDER = re.compile(r"/(base_\d{7,}|(delete_)?delta_\d{7,}_\d{7,})[^/]*/")


def _matches(spark: Any, pattern: str) -> bool:
    try:
        if not is_connect(spark):
            return HadoopStorage(spark).matches(pattern)
        return bool(spark.read.format("binaryFile").load(pattern).columns)  # Connect has no other way to look
    except (OSError, *SPARK_ERRORS):
        return False


def refuse_table_files(spark: Any, names: Sequence[str]) -> None:
    """Look for a table's log in every folder above the files."""
    by_store: dict[str, list[str]] = {}
    for name in names:
        if acid := _ACID_FOLDER.search(name):
            raise TableFolder("hive-acid", name[: acid.start()])
        store = re.match(r"[^:]*:(//[^/]*)?", name)
        assert store is not None
        by_store.setdefault(store[0], []).append(posixpath.dirname(name[store.end() :]))
    for prefix, folders in by_store.items():
        common = posixpath.commonpath(folders).rstrip("/")
        steps = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", common).split("/")
        steps += ["*"] * (max(folder.count("/") for folder in folders) - common.count("/"))
        for depth in range(len(steps), 0, -1):
            level = prefix + "/".join(steps[:depth])
            if _matches(spark, f"{level}/{{{','.join(_MARKERS.values())}}}"):
                found = next(
                    name for name, marker in _MARKERS.items() if _matches(spark, f"{level}/{marker}")
                )
                raise TableFolder(found, level.replace("\\", ""))


def open_table_folder(spark: Any, table: TableFolder, places: Sequence[str]) -> FrameSource:
    if table.format == "hive-acid":
        raise table
    if [canonical(place) for place in places] != [canonical(table.root)]:
        raise DataError(
            f"{table.root} is a {table.format} table, whose files can hold deleted or unfinished rows. "
            "Give exactly that folder, on its own, or pass the rows that you want as a DataFrame."
        )
    try:
        # Spark's Parquet reader follows a streaming sink's log.
        format = "parquet" if table.format == "streaming" else table.format
        frame = spark.read.format(format).load(hadoop_uri(places[0]))
        return FrameSource(spark, frame, f"the {table.format} table at {places[0]}", places)
    except SPARK_ERRORS as error:
        raise DataError(
            f"{places[0]} is a {table.format} table, whose files can hold deleted or unfinished rows, and "
            f"this session cannot read it ({reason(error)[:120]}). Start Spark with the {table.format} "
            "connector, or export the table to plain Parquet."
        ) from error

"""Which reader the data gets: PyArrow in each task where that can reach it, and otherwise Spark's own."""

import logging
from collections.abc import Sequence
from typing import Any

from lrcore.errors import DataError, UsageError
from lrspark.engines.source import Source
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.failures import SPARK_ERRORS, reason
from lrspark.engines.spark.fetched import FetchedSource
from lrspark.engines.spark.filters import kept_rows
from lrspark.engines.spark.frames import frame_schema
from lrspark.engines.spark.hadoop import hadoop_uri
from lrspark.engines.spark.listing import Listing
from lrspark.engines.spark.parquet import ParquetSource
from lrspark.engines.spark.places import resolve
from lrspark.engines.spark.scanned import ScanSource
from lrspark.engines.spark.sources import FileSource, FrameSource
from lrspark.output.storage import canonical
from lrspark.sources.commits import TableFolder
from lrspark.sources.declared import Unproven
from lrspark.sources.options import TABLE, ReadOptions
from lrspark.sources.where.condition import Condition

_LOG = logging.getLogger("lrspark")


def open_source(
    spark: Any, data: Any, options: ReadOptions, reader: str = "auto", may_be_absent: Sequence[str] = ()
) -> Source:
    """`data` is a list of paths, `["table:NAME"]` or a DataFrame; `reader` is auto, arrow or spark."""
    with backend(spark).job("opening the data"):
        if not isinstance(data, list | tuple):
            return _frame(spark, data, "a DataFrame", reader, options.where)
        if any(path.startswith(TABLE) for path in data):
            return _catalog_table(spark, list(data), reader, options.where)
        places, found = resolve(spark, data, options, reader)
        if isinstance(found, TableFolder):
            return _table_folder(spark, found, places).keeping(options.where)
        if not isinstance(found, Listing):
            return FileSource(spark, found.allowing_absent(may_be_absent), places)
        if all((options.format or file.extension) == "parquet" for file in found.files):
            return ParquetSource(found, options.named).keeping(options.where)
        return FetchedSource(found, options, may_be_absent)


def _frame(
    spark: Any, frame: Any, what: str, reader: str, where: Condition | None, insists: bool = False
) -> Source:
    if where:
        frame = kept_rows(frame, frame_schema(frame), where)
    through_spark = FrameSource(spark, frame, what)  # which also refuses what no reader can take
    try:
        return through_spark if reader == "spark" else ScanSource(frame, what, reader)
    except Unproven as cause:
        if insists:
            raise UsageError(
                f"Only Spark can read {what}, since {cause}. Leave out --reader arrow."
            ) from None
        _LOG.info("Spark reads the rows, since %s.", cause, extra={"always": True})
        return through_spark


def _catalog_table(spark: Any, paths: list[str], reader: str, where: Condition | None) -> Source:
    if len(paths) > 1:
        raise UsageError("A table is read on its own. Give one table:NAME.")
    name = paths[0].removeprefix(TABLE)
    try:
        return _frame(spark, spark.table(name), f"table {name}", reader, where, insists=reader == "arrow")
    except SPARK_ERRORS as error:
        raise DataError(f"Table {name!r} cannot be read: {reason(error)}.") from error


def _table_folder(spark: Any, table: TableFolder, places: Sequence[str]) -> FrameSource:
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
            + (f" Without that connector, {table.reason}." if table.reason else "")
        ) from error

"""Which reader the data gets: PyArrow in each task where that can reach it, and otherwise Spark's own."""

import os
import re
from collections.abc import Sequence
from typing import Any

from lrcore.columns.names import listed
from lrcore.errors import DataError, UsageError
from lrspark.engines.source import Source
from lrspark.engines.spark.failures import SPARK_ERRORS, reason
from lrspark.engines.spark.fetched import FetchedSource
from lrspark.engines.spark.parquet import ParquetSource
from lrspark.engines.spark.places import arrow_reaches, hadoop_uri, qualified, shares_our_disk
from lrspark.engines.spark.relisting import Listing, Relisted, versions_in, whole_files
from lrspark.engines.spark.runtime import is_connect, job, settings
from lrspark.engines.spark.sources import FileSource, FrameSource
from lrspark.engines.spark.tables import open_table_folder, refuse_table_files
from lrspark.output.storage import is_local
from lrspark.sources.discover import TableFolder, folder_values
from lrspark.sources.file import File
from lrspark.sources.files import open_files
from lrspark.sources.options import TABLE, ReadOptions


def choose_source(
    spark: Any, data: Any, options: ReadOptions, reader: str, may_be_absent: Sequence[str]
) -> Source:
    with job(spark, "opening the data"):
        if not isinstance(data, list | tuple):
            return FrameSource(spark, data, "a DataFrame")
        paths = [os.fspath(path) for path in data]
        if any(path.startswith(TABLE) for path in paths):
            return _catalog_table(spark, paths, reader)
        places = [qualified(spark, path) for path in paths]
        try:
            if reader == "arrow" or (reader == "auto" and _suits_arrow(spark, places)):
                places = [re.sub(r"^s3[an]:", "s3:", place) for place in places]
                return FileSource(spark, open_files(places, options).allowing_absent(may_be_absent), places)
            return _through_spark(spark, places, options, may_be_absent)
        except TableFolder as table:
            return open_table_folder(spark, table, places)


def _suits_arrow(spark: Any, places: Sequence[str]) -> bool:
    """The files are listed here and read on the executors, so both must see them."""
    if is_connect(spark):
        return shares_our_disk(spark) and all(map(is_local, places))
    stores = {"/".join(place.split("/")[:3]): place for place in places}
    return all(arrow_reaches(spark, place) for place in stores.values())


def _catalog_table(spark: Any, paths: list[str], reader: str) -> Source:
    if len(paths) > 1 or reader == "arrow":
        raise UsageError("A table is read on its own, by Spark. Give one table:NAME, without --reader arrow.")
    name = paths[0].removeprefix(TABLE)
    try:
        return FrameSource(spark, spark.table(name), f"table {name}")
    except SPARK_ERRORS as error:
        raise DataError(f"Table {name!r} cannot be read: {reason(error)}.") from error


def _through_spark(
    spark: Any, places: list[str], options: ReadOptions, may_be_absent: Sequence[str]
) -> Source:
    uris = [hadoop_uri(place) for place in places]
    try:
        contents = whole_files(spark, uris)
        listing = Listing(spark, uris, versions_in(contents))
    except SPARK_ERRORS as error:
        raise DataError(f"Spark cannot list {listed(places)}: {reason(error)}. Check the path.") from error
    sizes = {name: size for name, (size, _) in listing.versions.items()}
    if not sizes:
        raise DataError(f"There is no data in {listed(places)}. Names that start with _ or . are skipped.")
    refuse_table_files(spark, list(sizes))
    files = [File(name, size, _values_below(name, uris)) for name, size in sorted(sizes.items())]
    if options.format != "parquet" and (options.format or any(file.extension != "parquet" for file in files)):
        return Relisted(FetchedSource(spark, contents, files, options, places, may_be_absent), listing)
    keys = {key for file in files for key, _ in file.partition}
    with settings(spark, {"spark.sql.sources.partitionColumnTypeInference.enabled": "false"}):
        read = spark.read.options(mergeSchema=True, recursiveFileLookup=not keys)
        frame = read.parquet(*uris)
        if len(frame.inputFiles()) < len(files):
            raise DataError(
                f"Spark would skip some files in {listed(places)}, which mixes kinds of folder. "
                "Use --reader arrow, or name the folders one by one."
            )
        return Relisted(ParquetSource(spark, frame, files, places), listing)


def _values_below(name: str, uris: Sequence[str]) -> tuple[tuple[str, str | None], ...]:
    """Hive's key=value folders below the path that was given."""
    roots = [re.split(r"/[^/]*[*?\[{]", uri)[0].replace(":///", ":/") for uri in uris]
    root = max((root for root in roots if name.startswith(root)), key=len, default=name)
    return folder_values(name[len(root) :])

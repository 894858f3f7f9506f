"""What a path means on Spark, whether PyArrow or only Hadoop's connectors can reach it, and what is there."""

import logging
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal

from lrcore.columns.names import listed
from lrcore.errors import DataError, LrsparkError, UsageError
from lrspark.engines.spark.access import ABOUT_STORES, ignored_settings, s3_identity, site_settings
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.blocks import on_executor
from lrspark.engines.spark.failures import SPARK_ERRORS
from lrspark.engines.spark.listing import Listing
from lrspark.engines.spark.spreading import scan_in_tasks
from lrspark.output.storage import ArrowStorage, Storage, explaining, is_local, scheme
from lrspark.sources.commits import TableFolder
from lrspark.sources.file import locate, respelt, store_of
from lrspark.sources.files import Files, open_files
from lrspark.sources.options import ReadOptions

Purpose = Literal["read", "write"]

_ARROW_STORES = ("s3", "gs", "hdfs")  # where PyArrow may stand in for a connector
_NO_CONNECTOR = re.compile(r"No FileSystem for scheme|Class \S+FileSystem not found")


def qualified(spark: Any, path: str) -> str:
    """A URI, or an absolute path on the local disk. A bare path means one on fs.defaultFS."""
    if not path:
        raise UsageError("A path is empty. Give a file, folder or URI.")
    # One spelling for each place, or an output could replace an input unnoticed.
    hostless = None if is_local(path) else re.match(r"[^:]+:(//(?=/)|(?=/[^/]))", path)
    if hostless and scheme(path) == scheme(backend(spark).default_filesystem()):
        path = path[hostless.end() :]
    default = path if scheme(path) else backend(spark).default_filesystem()
    if is_local(default):
        return locate(path)[1]
    if scheme(path):
        return path
    if hadoop := backend(spark).hadoop:
        with explaining(path, "found"):
            return hadoop.qualified(path)
    if not path.startswith("/"):
        raise UsageError(
            f"{path} is relative, and the server's files are on {default}. Give an absolute path."
        )
    return default.rstrip("/") + path


def one_in_each_store(places: Iterable[str]) -> list[str]:
    """Places under one scheme and authority are reached alike, so one of them speaks for the rest."""
    return list({tuple(place.split("/")[:3]): place for place in places}.values())


def _opens(place: str, identity: object = None) -> bool:
    """`identity` is the driver's, whose keys Spark hands to its own connector on the executors."""
    if identity not in (None, s3_identity()):
        return False
    try:
        ArrowStorage().kind(re.split(r"[*?\[]", place)[0])
    except (OSError, LrsparkError):
        return False
    return True


def _has_connector(spark: Any, place: str) -> bool:
    if hadoop := backend(spark).hadoop:
        return hadoop.has_connector(scheme(place))
    try:
        backend(spark).matches(f"{place}/_lrspark-absent")
    except SPARK_ERRORS as error:
        return not _NO_CONNECTOR.search(str(error))
    return True


def _hadoop_settings(spark: Any) -> dict[str, str]:
    if hadoop := backend(spark).hadoop:
        return hadoop.changed_settings(ABOUT_STORES)
    session = {key.removeprefix("spark.hadoop."): value for key, value in spark.sql("SET").collect()}
    return on_executor(spark, site_settings) | session


def arrow_reaches(spark: Any, place: str, purpose: Purpose = "read", in_tasks: bool = True) -> bool:
    """Whether PyArrow is to be used for this place, and not Spark's connector. Decided here alone."""
    if is_local(place):
        return True
    store, has_connector = store_of(scheme(place)), _has_connector(spark, place)
    is_classic = backend(spark).hadoop is not None
    # Only Hadoop's own client replaces a file on HDFS in one step, and says why it failed.
    needs_client = store == "hdfs" and is_classic and (purpose == "write" or not in_tasks)
    if has_connector and (store not in _ARROW_STORES or needs_client):
        return False
    ignored = ignored_settings(_hadoop_settings(spark), place)
    if not has_connector:
        if ignored:
            _tell_of_ignoring(place, ignored, purpose)
        return True
    if ignored or (is_classic and not _opens(place)):
        return False
    identity = s3_identity() if is_classic and store == "s3" else None
    return not in_tasks or on_executor(spark, partial(_opens, place, identity))


def _tell_of_ignoring(place: str, ignored: Sequence[str], purpose: Purpose) -> None:
    message = (
        f"Spark has no connector for {scheme(place)}://, and PyArrow does not follow Hadoop's settings "
        f"{listed(ignored)}. Add the connector, or remove them and set PyArrow's access in the environment."
    )
    if purpose == "write" and scheme(place) in ("s3a", "s3n"):  # names that ask for Hadoop's ways
        raise UsageError(f"{place} cannot be written. {message}")
    logging.getLogger("lrspark").warning(message)


def document_storage(spark: Any, path: str, purpose: Purpose) -> tuple[Storage, str]:
    """A Connect client has no Hadoop, so it keeps its documents where it can reach them itself."""
    if not (hadoop := backend(spark).hadoop):
        return ArrowStorage(), path
    place = qualified(spark, path)
    return ArrowStorage() if arrow_reaches(spark, place, purpose, in_tasks=False) else hadoop, place


def _lists_here(spark: Any, place: str) -> bool:
    """Whether this process is to list the files. It must try, where Spark itself cannot."""
    return backend(spark).sees(place) or not (is_local(place) or _has_connector(spark, place))


def _extent(places: Sequence[str], options: ReadOptions) -> tuple[Sequence[str], int]:
    files = open_files(places, options)
    return files.paths, files.size


def _require_the_same_on_server(
    spark: Any, places: Sequence[str], options: ReadOptions, files: Files
) -> None:
    """--reader arrow says that a mount is shared, but the client may have only a partial copy."""
    if on_executor(spark, partial(_extent, places, options)) != (files.paths, files.size):
        raise DataError(
            f"The server has other files at {listed(places)} than this machine has. Leave out --reader arrow."
        )


def resolve(
    spark: Any, paths: Sequence[str], options: ReadOptions, reader: str
) -> tuple[list[str], Files | Listing | TableFolder]:
    """The places that the paths mean, and what is there: files for Arrow, files for Spark, or a table."""
    places = [qualified(spark, path) for path in paths]
    samples = one_in_each_store(places)
    # Arrow lists the files here and reads them on the executors, so both must see them.
    in_reach = (_lists_here(spark, place) and arrow_reaches(spark, place) for place in samples)
    try:
        if reader == "arrow" or (reader == "auto" and all(in_reach)):
            places = list(map(respelt, places))
            files = open_files(places, options, partial(scan_in_tasks, spark))
            if any(is_local(place) and not backend(spark).sees(place) for place in samples):
                _require_the_same_on_server(spark, places, options, files)
            return places, files
        if not (options.surveys_quotes and options.listing):
            options.listing[:] = [Listing(spark, places)]
        return places, options.listing[0]
    except TableFolder as table:
        return places, table

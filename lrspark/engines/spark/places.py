"""What a path means on Spark, whether PyArrow or only Hadoop's connectors can reach it, and what is there."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from lrcore.errors import LrsparkError, UsageError
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.blocks import on_executor
from lrspark.engines.spark.hadoop import HadoopStorage
from lrspark.engines.spark.listing import Listing
from lrspark.output.storage import ArrowStorage, Storage, explaining, is_local, scheme
from lrspark.sources.commits import TableFolder
from lrspark.sources.file import locate
from lrspark.sources.files import Files, open_files
from lrspark.sources.options import ReadOptions

_ARROW_SCHEMES = ("s3", "gs", "hdfs")
# Hadoop settings that PyArrow would not see. Without them it might reach another store, act as another user,
# or write without encryption.
_HADOOP_ACCESS = {
    "s3": r"(?i)^fs\.s3[an]?\.(bucket\..*|endpoint|access\.key|awsAccessKeyId|assumed\.role\.arn"
    r"|.*credentials\.?provider|.*encryption.*|cse\.enabled)$",
    "gs": r"^(fs\.gs|google\.cloud)\.(auth\..*(keyfile|impersonation|private\.key).*|storage\.root\.url"
    r"|encryption\..*)$",
}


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


def _opens(place: str) -> bool:
    try:
        ArrowStorage().kind(re.split(r"[*?\[]", place)[0])
    except (OSError, LrsparkError):
        return False
    return True


def _hadoop_only(hadoop: HadoopStorage, place: str) -> bool:
    """As far as the driver can tell."""
    if not hadoop.has_connector(scheme(place)):
        return False
    if scheme(place) not in _ARROW_SCHEMES:
        return True
    return overrides_access(hadoop.configuration, scheme(place)) or not _opens(place)


def overrides_access(configuration: Any, store: str) -> bool:
    return any(
        value not in ("", "false", "s3.amazonaws.com")
        and list(configuration.getPropertySources(key) or ()) != ["core-default.xml"]
        for key, value in configuration.getValByRegex(_HADOOP_ACCESS.get(store, "^$")).items()
    )


def arrow_reaches(spark: Any, place: str) -> bool:
    """Whether tasks should use PyArrow for this place."""
    if is_local(place):
        return True
    hadoop = backend(spark).hadoop
    if hadoop and not hadoop.has_connector(scheme(place)):
        return True
    may_reach = not _hadoop_only(hadoop, place) if hadoop else scheme(place) in _ARROW_SCHEMES
    return may_reach and on_executor(spark, partial(_opens, place))


def document_storage(spark: Any, path: str) -> tuple[Storage, str]:
    """A Connect client has no Hadoop, so it keeps its documents where it can reach them itself."""
    if not (hadoop := backend(spark).hadoop):
        return ArrowStorage(), path
    place = qualified(spark, path)
    return hadoop if not is_local(place) and _hadoop_only(hadoop, place) else ArrowStorage(), place


def resolve(
    spark: Any, paths: Sequence[str], options: ReadOptions, reader: str
) -> tuple[list[str], Files | Listing | TableFolder]:
    """The places that the paths mean, and what is there: files for Arrow, files for Spark, or a table."""
    places = [qualified(spark, path) for path in paths]
    stores = {"/".join(place.split("/")[:3]): place for place in places}
    # Arrow lists the files here and reads them on the executors, so both must see them.
    in_reach = (backend(spark).sees(place) and arrow_reaches(spark, place) for place in stores.values())
    try:
        if reader == "arrow" or (reader == "auto" and all(in_reach)):
            places = [re.sub(r"^s3[an]:", "s3:", place) for place in places]
            return places, open_files(places, options)
        if not (options.surveys_quotes and options.listing):
            options.listing[:] = [Listing(spark, places)]
        return places, options.listing[0]
    except TableFolder as table:
        return places, table

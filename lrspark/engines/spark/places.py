"""What a path means on Spark, and whether PyArrow or only Hadoop's connectors can reach it."""

import re
from functools import partial
from typing import Any

from lrcore.errors import LrsparkError, UsageError
from lrspark.engines.spark.blocks import on_executor
from lrspark.engines.spark.hadoop import HadoopStorage
from lrspark.engines.spark.runtime import is_connect
from lrspark.output.storage import ArrowStorage, Storage, explaining, is_local, scheme
from lrspark.sources.file import locate

_ARROW_SCHEMES = ("s3", "gs", "hdfs")
# Hadoop settings that PyArrow would not see. Without them it might reach another store, act as another user,
# or write without encryption.
_HADOOP_ACCESS = {
    "s3": r"(?i)^fs\.s3[an]?\.(bucket\..*|endpoint|access\.key|awsAccessKeyId|assumed\.role\.arn"
    r"|.*credentials\.?provider|.*encryption.*|cse\.enabled)$",
    "gs": r"^(fs\.gs|google\.cloud)\.(auth\..*(keyfile|impersonation|private\.key).*|storage\.root\.url"
    r"|encryption\..*)$",
}


def _default_filesystem(spark: Any) -> str:
    if is_connect(spark):
        return spark.sql("SET fs.defaultFS").first()[1]
    return HadoopStorage(spark).configuration.get("fs.defaultFS")


def qualified(spark: Any, path: str) -> str:
    """A URI, or an absolute path on the local disk. A bare path means one on fs.defaultFS."""
    if not path:
        raise UsageError("A path is empty. Give a file, folder or URI.")
    # One spelling for each place, or an output could replace an input unnoticed.
    hostless = None if is_local(path) else re.match(r"[^:]+:(//(?=/)|(?=/[^/]))", path)
    if hostless and scheme(path) == scheme(_default_filesystem(spark)):
        path = path[hostless.end() :]
    default = path if scheme(path) else _default_filesystem(spark)
    if is_local(default):
        return locate(path)[1]
    if scheme(path):
        return path
    if not is_connect(spark):
        with explaining(path, "found"):
            return HadoopStorage(spark).qualified(path)
    if not path.startswith("/"):
        raise UsageError(
            f"{path} is relative, and the server's files are on {default}. Give an absolute path."
        )
    return default.rstrip("/") + path


def hadoop_uri(place: str) -> str:
    return f"file:{place}" if is_local(place) else place


def shares_our_disk(spark: Any) -> bool:
    return not is_connect(spark) or spark.client.host in ("localhost", "127.0.0.1", "::1")


def _opens(place: str) -> bool:
    try:
        ArrowStorage().kind(re.split(r"[*?\[]", place)[0])
    except (OSError, LrsparkError):
        return False
    return True


def _hadoop_only(spark: Any, place: str) -> bool:
    """As far as the driver can tell."""
    hadoop = HadoopStorage(spark)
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
    if is_connect(spark):
        return scheme(place) in _ARROW_SCHEMES and on_executor(spark, partial(_opens, place))
    if not HadoopStorage(spark).has_connector(scheme(place)):
        return True
    return not _hadoop_only(spark, place) and on_executor(spark, partial(_opens, place))


def document_storage(spark: Any, path: str) -> tuple[Storage, str]:
    """A Connect client has no Hadoop, so it keeps its documents where it can reach them itself."""
    if is_connect(spark):
        return ArrowStorage(), path
    place = qualified(spark, path)
    needs_hadoop = not is_local(place) and _hadoop_only(spark, place)
    return HadoopStorage(spark) if needs_hadoop else ArrowStorage(), place

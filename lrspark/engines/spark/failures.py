"""Spark's failures, cut down to the line that names the cause."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from pyspark.errors import PySparkException

from lrcore.errors import DataError, LrsparkError
from lrspark.sources.stores import StorageError

try:
    from py4j.protocol import Py4JError
except ModuleNotFoundError:  # pyspark-client has no JVM
    Py4JError = PySparkException

SPARK_ERRORS = (Py4JError, PySparkException)

_MISSING = re.compile(r"No module named '(\w+)'")
_UNREAD_FILE = re.compile(r"(?:error while reading|cannot be converted in) file (\S+)\.\s")
_OUR_STORAGE_ERROR = re.compile(r"\blrspark\.sources\.\w+\.\w*Storage\w*: (.*)")
_OUR_DATA_ERROR = re.compile(r"\blrcore\.errors\.(?:DataError|BadValue): (.*)")
_OUTAGE = re.compile(  # in the words of Java, of Hadoop's connectors and of the stores' clients
    r"(?:Throttled|Timeout|Connect|Socket|UnknownHost|NoHttpResponse|Standby|Retriable|GSS|Sasl)Exception"
    r"|(?i:status ?code\W{1,3}(?:5\d\d|429)|\b(?:service ?unavailable|server ?busy|timed out)\b)"
)
_CAUSES = (  # the most telling first
    re.compile(r"java\.lang\.OutOfMemoryError.*"),
    re.compile(r"^(?:[\w.]+\.)?(\w*(?:Error|Exception|Invalid)\b.*)", re.MULTILINE),
    re.compile(r"^Caused by: (?:[\w.]+\.)?(.*)", re.MULTILINE),
    re.compile(r"most recent failure: (.*)"),
    re.compile(r"^: (?:[\w.]+\.)?(.*)", re.MULTILINE),
)


def reason(error: BaseException) -> str:
    text = str(error).partition("JVM stacktrace:")[0].strip()
    line = next((found[-1] for cause in _CAUSES if (found := cause.findall(text))), text.partition("\n")[0])
    return line[:400].rstrip(". ") or type(error).__name__


def is_outage(error: BaseException) -> bool:
    """Whether Hadoop got no answer from a store, rather than that a path is missing or forbidden."""
    return bool(_OUTAGE.search(str(error.__cause__ or "") + str(error)))


def missing_library(name: str) -> LrsparkError:
    return LrsparkError(
        f"The executors' Python has no module {name!r}. Install NumPy, SciPy, PyArrow and pandas on every "
        "node, or ship an environment with --archives and point spark.pyspark.python at it."
    )


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except SPARK_ERRORS as error:
        if missing := _MISSING.search(str(error)):
            raise missing_library(missing[1]) from error
        if ours := _OUR_STORAGE_ERROR.findall(str(error)):
            raise StorageError(ours[-1]) from error
        if ours := _OUR_DATA_ERROR.findall(str(error)):  # from a task that feeds Spark's own writer
            raise DataError(ours[-1]) from error
        cause = reason(error)
        if (file := _UNREAD_FILE.search(str(error))) and file[1] not in cause:
            cause = f"{unquote(file[1])} cannot be read: {cause}"
        remedy = "Give Spark more memory" if "Memory" in cause else "Run with --debug for the whole trace"
        raise LrsparkError(f"Spark failed while {doing}: {cause}. {remedy}.") from error

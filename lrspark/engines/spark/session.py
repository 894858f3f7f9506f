"""The Spark session for one command."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lrcore.errors import LrsparkError, UsageError
from lrspark.engines.resources import usable_cores

_ON_LOOPBACK: dict[str, Any] = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}
_LEAST_HEAP_MB, _CORE_HEAP_MB = 2048, 256  # in local mode the driver's heap is every task's too
_CONNECTING_SECONDS = 10  # only a refusal is an error, and that comes at once
# Spark falls back to its own, talkative profile unless the root logger has an appender.
_SILENT_LOG = """
rootLogger.level = warn
rootLogger.appenderRef.none.ref = none
appender.none.type = Null
appender.none.name = none
"""


@contextmanager
def spark_session(master: str | None) -> Iterator[Any]:
    """With no master, the session that spark-submit configured. A running one is used, and left running."""
    if not find_spec("pyspark"):
        raise LrsparkError("Spark needs the pyspark package. Run: pip install 'lrspark[spark]'")
    from pyspark.sql import SparkSession

    from lrspark.engines.spark.failures import explained

    is_remote = master is not None and master.startswith("sc://")
    if not is_remote and (running := SparkSession.getActiveSession() or SparkSession._instantiatedSession):
        yield running
        return
    # From Spark 4, these print every failed query's JVM trace, though we go on to explain it.
    for name in "SQLQueryContextLogger", "DataFrameQueryContextLogger":
        logging.getLogger(name).disabled = True
    with ExitStack() as stack:
        with explained("starting"):
            spark = _connect(str(master)) if is_remote else _start(master, stack)
        stack.callback(spark.stop)
        yield spark


def _connect(url: str) -> Any:
    import socket

    try:
        from pyspark.sql.connect.session import SparkSession
    except ImportError as error:
        raise LrsparkError(
            "Spark Connect needs more libraries. Run: pip install 'pyspark[connect]'"
        ) from error

    address = url.removeprefix("sc://").partition("/")[0]  # what follows may hold a token
    if ";" in address:  # Spark's own error would repeat the token
        raise UsageError("In --master, a slash must come before the parameters: sc://HOST:PORT/;name=value")
    host, _, port = (
        address.rpartition(":") if address.rpartition(":")[2].isdigit() else (address, "", "15002")
    )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=_CONNECTING_SECONDS).close()
    except ConnectionRefusedError:  # the client would retry for ten minutes
        raise LrsparkError(
            f"No Spark Connect server listens at {address}. Start it, or check --master."
        ) from None
    except OSError:
        pass  # a proxy may still reach it
    return SparkSession.builder.remote(url).create()


def _start(master: str | None, stack: ExitStack) -> Any:
    from pyspark.sql import SparkSession

    builder = SparkSession.builder
    if master is not None:
        if not find_spec("py4j"):
            raise UsageError(
                "pyspark-client reaches only Spark Connect. Give --master sc://HOST:PORT, or install pyspark."
            )
        if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
            raise LrsparkError("Spark needs Java 17 or later. Install it, or run without --master.")
        log = Path(stack.enter_context(tempfile.TemporaryDirectory()), "log4j2.properties")
        log.write_text(_SILENT_LOG)
        options = f"{os.environ.get('SPARK_SUBMIT_OPTS', '')} -Dlog4j2.configurationFile={log.as_uri()}"
        _set_variable(stack, "SPARK_SUBMIT_OPTS", options)
        builder = builder.master(master).appName("lrspark").config("spark.ui.showConsoleProgress", "false")
        if master.startswith("local"):
            _set_variable(stack, "PYSPARK_PYTHON", sys.executable)
            _set_variable(stack, "SPARK_LOCAL_IP", "127.0.0.1")
            heap = max(_LEAST_HEAP_MB, _CORE_HEAP_MB * usable_cores())
            # Unlike a setting, the variable yields to the site's spark-defaults.conf.
            _set_variable(stack, "SPARK_DRIVER_MEMORY", os.environ.get("SPARK_DRIVER_MEMORY", f"{heap}m"))
            builder = builder.config(map=_ON_LOOPBACK)
    elif "PYSPARK_GATEWAY_PORT" in os.environ and "SPARK_REMOTE" not in os.environ:
        from pyspark import SparkConf, SparkContext

        SparkContext._ensure_initialized()  # joins spark-submit's JVM, whose settings can then be read
        builder = builder.config("spark.log.level", SparkConf().get("spark.log.level", "WARN"))
    return builder.getOrCreate()


def _set_variable(stack: ExitStack, name: str, value: str) -> None:
    before = os.environ.get(name)
    stack.callback(lambda: os.environ.pop(name) if before is None else os.environ.update({name: before}))
    os.environ[name] = value

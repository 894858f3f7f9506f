"""Progress and notices, on standard error."""

import io
import logging
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any, TextIO

_QUIET_SECONDS = 1.0  # work that ends sooner needs no progress lines
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Names come from users' files, and must not be able to drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


class ReaderGone(Exception):
    """Whatever read standard output, such as `head`, has seen enough."""


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:  # closed before we started
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # Python would try what is left again as it exits, and change the status.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


def tell(line: str) -> None:
    """On standard error. The work goes on if nobody listens."""
    with suppress(OSError):
        _write(sys.stderr, printable(line) + "\n")


def notice(message: str) -> None:
    tell(f"Notice: {message}")


def show(text: str, exact: bool = False, end: str = "\n") -> None:
    """A result, on standard output, once any file is saved. An `exact` one is changed only for a terminal."""
    shown = text if exact and not (sys.stdout and sys.stdout.isatty()) else printable(text)
    try:
        _write(sys.stdout, shown + end)
    except BrokenPipeError:
        raise ReaderGone from None
    if exact and shown != text:
        notice("Control characters are shown as escapes. Use --output for the exact text.")


class _Messages(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._started = self._last = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        now, text = time.monotonic(), record.getMessage()
        if record.levelno >= logging.WARNING:
            notice(text)
        elif getattr(record, "always", False) or now - self._last >= _QUIET_SECONDS:
            self._last = now
            tell(f"[{now - self._started:5.1f} s] {text}")


@contextmanager
def messages_to_stderr() -> Iterator[None]:
    log, handler = logging.getLogger("lrspark"), _Messages()
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    quiet = logging.NullHandler()  # with no handler, Py4J prints a trace for Ctrl-C
    logging.root.addHandler(quiet)
    log.setLevel(logging.INFO)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        logging.root.removeHandler(quiet)
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


class _JvmStderr(io.StringIO):
    def __init__(self, stream: Any) -> None:
        super().__init__()
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(bytearray(text.encode(errors="backslashreplace")))
        return len(text)


@contextmanager
def stderr_through_jvm() -> Iterator[None]:
    """spark-submit joins a Python driver's standard error to its output. The JVM's own stays apart."""
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        yield
        return
    from pyspark import SparkContext

    SparkContext._ensure_initialized()
    jvm: Any = SparkContext._jvm
    with redirect_stderr(_JvmStderr(jvm.System.err)):
        yield

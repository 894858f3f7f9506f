"""Entry points: read the arguments, run the command, and turn errors into messages and exit statuses."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from lrcore.errors import LrsparkError, UsageError
from lrspark.cli.parser import build_parsers
from lrspark.console import ReaderGone, messages_to_stderr, stderr_through_jvm, tell
from lrspark.engines.resources import reserve_little

_INTERRUPTED, _TERMINATED = 130, 143
_OBJECTS_A_COLLECTION = 10_000
_REQUIRED = {
    "train": ("data", "target", "model"),
    "score": ("model", "data", "output"),
    "evaluate": ("model", "data"),
    "compare": ("old", "new", "data"),
    "show": ("model",),
    "report": ("model", "output"),
    "export": ("model",),
    "bundle": ("dir",),
}


class _Terminated(KeyboardInterrupt):
    """A scheduler's SIGTERM, after which all is tidied up as it is after Ctrl-C."""


def _terminate(*_: object) -> None:
    raise _Terminated


def _refuse_replacing_config(written: str, config: str) -> None:
    if os.path.exists(written) and os.path.samefile(written, config):
        raise UsageError(f"The output {written} is the config file. Write it elsewhere.")


def _parse(arguments: Sequence[str]) -> tuple[tuple[str, ...], dict[str, Any]]:
    parsers = build_parsers()
    words = tuple(arguments[: 2 if arguments[:1] == ["train"] else 1])
    if not words or words not in parsers:
        parsers[()].parse_args(arguments or ["--help"])
        parsers[()].error("the command must come first")
    parser = parsers[words]
    parsed = vars(parser.parse_intermixed_args(arguments[len(words) :]))
    given = {name: value for name, value in parsed.items() if value != []}
    options, config = given, given.pop("config", None)
    if config is not None:
        from lrspark.cli.config import read_config

        options = read_config(config, parser) | given
    if config and (written := options.get("model" if words[0] == "train" else "output")):
        _refuse_replacing_config(written, config)
    positional = ("data",) if words[0] == "train" else ("data", "model", "old", "new", "dir")
    if missing := [name for name in _REQUIRED[words[0]] if options.get(name) in (None, [])]:
        names = [name.upper() if name in positional else f"--{name}" for name in missing]
        has_list = "data" in missing and any(isinstance(value, list) for value in given.values())
        hint = "Put DATA before any flag that takes a list" if has_list else f"See `{parser.prog} --help`"
        raise UsageError(f"`{parser.prog}` needs {' and '.join(names)}. {hint}.")
    return words, options


def _run(words: tuple[str, ...], options: dict[str, Any], is_job: bool) -> None:
    from lrspark.cli import commands

    with ExitStack() as stack:
        master, spark = options.pop("master", None), None
        if master or is_job:
            from lrspark.engines.spark.session import spark_session

            spark = stack.enter_context(spark_session(_deciding_master(master, is_job)))
        wants_json = options.pop("json", False)
        commands.run(words, options, spark, wants_json)


def _deciding_master(master: str | None, is_job: bool) -> str | None:
    """None where spark-submit, or Spark Connect's variable, has already decided."""
    remote = os.environ.get("SPARK_REMOTE")
    if remote and not is_job and master != remote:
        raise UsageError("SPARK_REMOTE is set, and Spark would obey it in place of --master. Unset it.")
    return None if remote or "PYSPARK_GATEWAY_PORT" in os.environ else master or "local[*]"


def _prepare_process() -> None:
    reserve_little()
    # Visiting the libraries' objects, as they load and again at exit, would take a fifth of a short run.
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _terminate)


def main(arguments: Sequence[str] | None = None, is_job: bool = False) -> int:
    owns_process = arguments is None or is_job
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if owns_process:
        _prepare_process()
    debug = "--debug" in arguments
    arguments = [argument for argument in arguments if argument != "--debug"]
    try:
        with messages_to_stderr():
            if arguments[:1] == ["mahout"]:
                from lrspark.mahout.command import main as mahout

                return mahout(arguments[1:])
            words, options = _parse(arguments)
            debug = options.pop("debug", debug)
            _run(words, options, is_job)
        return 0
    except ReaderGone:
        return 0
    except KeyboardInterrupt as stop:
        status = _TERMINATED if isinstance(stop, _Terminated) else _INTERRUPTED
        tell("lrspark: interrupted.")
        if owns_process and any(not thread.daemon for thread in threading.enumerate()[1:]):
            os._exit(status)  # all is tidied up, and Python would wait for a thread that is stuck
        return status
    except Exception as error:
        if debug:
            raise
        tell(f"lrspark: error: {_explanation(error)}{_stray_label(arguments, error)}")
        return 2 if isinstance(error, UsageError) else 1


def _explanation(error: Exception) -> str:
    if isinstance(error, LrsparkError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer columns or levels, or a larger machine."
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line} (run again with --debug for the trace)"


def _stray_label(arguments: list[str], error: Exception) -> str:
    """In `--positive late lost`, the second label is taken for DATA."""
    words = [word for flag, word in zip(arguments, arguments[2:], strict=False) if flag == "--positive"]
    is_stray = any(f"no file or folder at {word}. " in str(error) for word in words)
    return " For several labels, repeat --positive before each." * is_stray


def job(command: str) -> int:
    """For the scripts that spark-submit runs."""
    with stderr_through_jvm():
        return main([command, *sys.argv[1:]], is_job=True)

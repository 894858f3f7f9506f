"""Binding what a user gave as data to the engine that will read it."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from lrcore.errors import UsageError
from lrcore.settings import as_tuple
from lrspark.engines.local import LocalSource
from lrspark.engines.source import Source
from lrspark.engines.watched import WatchedSource
from lrspark.sources.memory import to_arrow
from lrspark.sources.options import READERS, TABLE, ReadOptions

READING_KEYWORDS = frozenset({"reader", "format", "names", "separator", "quoting", "decimal", "encoding"})


def is_spark_frame(data: Any) -> bool:
    return hasattr(type(data), "mapInArrow")


def paths_in(data: Any) -> list[str] | None:
    """None when the data is a table."""
    listed = data if isinstance(data, list | tuple) else [data]
    if listed and all(isinstance(item, str | os.PathLike) for item in listed):
        return [os.fspath(item) for item in listed]
    return None


def refuse_unknown(keywords: Any, known: Any) -> None:
    if unknown := sorted(set(keywords) - set(known)):
        raise UsageError(f"Unknown keyword {unknown[0]!r}. The known ones are: {', '.join(sorted(known))}.")


def open_data(
    data: Any,
    spark: Any,
    reading: dict[str, Any],
    needed: Sequence[str],
    may_be_absent: Sequence[str] = (),
    trained_decimal: str | None = None,
) -> Source:
    """`needed` helps to find a header. In JSON, a key among `may_be_absent` that no record has is null."""
    refuse_unknown(reading, READING_KEYWORDS)
    given = {name: value for name, value in reading.items() if value is not None}
    reader = given.pop("reader", "auto")
    names = tuple(map(str, as_tuple(given.pop("names", None))))
    options = ReadOptions(names=names, needed=tuple(needed), trained_decimal=trained_decimal, **given)
    if reader not in READERS:
        raise UsageError(f"--reader must be auto, arrow or spark, not {reader!r}.")
    opener = partial(_open, data, spark, reader, may_be_absent)
    return WatchedSource(opener, options) if paths_in(data) else opener(options)


def _open(data: Any, spark: Any, reader: str, may_be_absent: Sequence[str], options: ReadOptions) -> Source:
    paths = paths_in(data)
    if is_spark_frame(data) or (spark is not None and paths):
        from lrspark.engines.spark.readers import open_source

        return open_source(spark or data.sparkSession, paths or data, options, reader, may_be_absent)
    if paths is None:
        return LocalSource(to_arrow(data))
    if reader == "spark" or any(path.startswith(TABLE) for path in paths):
        raise UsageError("Tables, and --reader spark, need Spark. Give --master, or in Python, spark=.")
    from lrspark.sources.files import open_files

    return LocalSource(open_files(paths, options).allowing_absent(may_be_absent), paths)

"""Binding what a user gave as data to the engine that will read it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from lrcore.columns.column import Column
from lrcore.columns.names import Names
from lrcore.errors import UsageError
from lrcore.settings import as_tuple
from lrspark.engines.local import LocalSource
from lrspark.engines.source import Source
from lrspark.engines.watched import WatchedSource, no_rows
from lrspark.provenance import without_secrets
from lrspark.sources.memory import column_names, to_arrow
from lrspark.sources.options import READERS, TABLE, ReadOptions
from lrspark.sources.splits import filtered
from lrspark.sources.where.condition import Condition
from lrspark.sources.where.sql import Where

READING_KEYWORDS = frozenset(
    {"reader", "format", "names", "separator", "quoting", "decimal", "encoding", "where"}
)
_NAMED_PATHS = 8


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
    date_format: str | None = None,
    trained: Mapping[str, Column] | None = None,
) -> Source:
    """`needed` helps to find a header. In JSON, a key among `may_be_absent` that no record has is null.

    `date_format` and a model's `trained` columns tell a filter how dates are written.
    """
    refuse_unknown(reading, READING_KEYWORDS)
    given = {name: value for name, value in reading.items() if value is not None}
    reader = given.pop("reader", "auto")
    names = tuple(map(str, as_tuple(given.pop("names", None))))
    if "where" in given:
        given["where"] = replace(Where.parse(given["where"]), date_format=date_format, trained=trained or {})
    options = ReadOptions(names=names, needed=tuple(needed), trained_decimal=trained_decimal, **given)
    if reader not in READERS:
        raise UsageError(f"--reader must be auto, arrow or spark, not {reader!r}.")
    opener = partial(_open, data, spark, reader, may_be_absent)
    if paths_in(data) or options.where:
        return WatchedSource(opener, options, name_of(data) or "the data")
    return opener(options)


def name_of(data: Any) -> str | None:
    """The paths as typed, but for credentials. None when the data is a table."""
    paths = list(map(without_secrets, paths_in(data) or ()))
    return ", ".join(paths[:_NAMED_PATHS] + ["..."] * (len(paths) > _NAMED_PATHS)) if paths else None


def rows_where(data: Any, text: str, trained: Mapping[str, Column]) -> Any:
    """The same kind of table, with the rows that the condition keeps. A Spark DataFrame stays lazy."""
    where = replace(Where.parse(text), trained=trained)
    if isinstance(data, Mapping):
        raise UsageError("where= chooses among a table's rows. Leave it out to score one row.")
    if is_spark_frame(data):
        from lrspark.engines.spark.filters import kept_rows
        from lrspark.engines.spark.frames import frame_schema

        return kept_rows(data, frame_schema(data), where)
    names = Names(column_names(data))
    tested = [found for name in where.columns if (found := names.get(name))]
    mask = _mask(
        to_arrow(data, list(dict.fromkeys(tested)) if len(tested) == len(where.columns) else None), where
    )
    flags = mask.to_numpy(zero_copy_only=False)
    if not flags.any():
        raise no_rows(where, "the data")
    if isinstance(data, pa.RecordBatch):
        return filtered(pa.Table.from_batches([data]), mask).to_batches()[0]
    if isinstance(data, pa.Table):
        return filtered(data, mask)
    return data.loc[flags] if hasattr(data, "loc") else data.filter(flags)


def _mask(table: pa.Table, where: Condition) -> pa.Array:
    bound = where.bound(table.schema, LocalSource(table).head)
    return bound.mask(table).fill_null(False)


def _open(data: Any, spark: Any, reader: str, may_be_absent: Sequence[str], options: ReadOptions) -> Source:
    paths = paths_in(data)
    if is_spark_frame(data) or (spark is not None and paths):
        from lrspark.engines.spark.readers import open_source

        return open_source(spark or data.sparkSession, paths or data, options, reader, may_be_absent)
    if paths is None:
        table = to_arrow(data)
        return LocalSource(filtered(table, _mask(table, options.where)) if options.where else table)
    if reader == "spark" or any(path.startswith(TABLE) for path in paths):
        raise UsageError("Tables, and --reader spark, need Spark. Give --master, or in Python, spark=.")
    from lrspark.sources.files import open_files

    return LocalSource(open_files(paths, options).allowing_absent(may_be_absent), paths)

"""Logs beside data files that decide which of them count: those of table formats, and Databricks' marks."""

import json
import re
from collections.abc import Sequence
from posixpath import dirname, join

from pyarrow import fs

from lrcore.errors import DataError

_MARK = re.compile(r"_(started|committed)_(\d+)")
_PART = re.compile(r"-tid-(\d+)-")
TABLE_MARKERS = {  # globs within a table's folder
    "_delta_log": "delta",
    ".hoodie": "hudi",
    "_spark_metadata": "streaming",
    "_orc_acid_version": "hive-acid",
    "metadata/*.metadata.json*": "iceberg",
}
_TABLE_NAMES = {
    "delta": "a Delta table",
    "hudi": "a Hudi table",
    "iceberg": "an Iceberg table",
    "hive-acid": "a Hive ACID table",
    "streaming": "the output of a streaming query",
}
_MARKERS = "|".join(f"({re.escape(marker)})" for marker in TABLE_MARKERS).replace(r"\*", "[^/]*")
_ACID_FOLDER = r"(?:base_\d{7,}|(?:delete_)?delta_\d{7,}_\d{7,}(?:_\d+)?)(?:_v\d+)?"
_TABLE_ENTRY = re.compile(f"/(?:{_MARKERS}|{_ACID_FOLDER})(?:/|$)")


class TableFolder(DataError):
    """A table whose log decides which files count: delta, iceberg, hudi, hive-acid or streaming."""

    def __init__(self, format: str, root: str, reason: str | None = None) -> None:
        super().__init__(format, root, reason)
        self.reason = reason  # why a Delta table that was given by its folder cannot be read
        self.format = format
        self.root = root

    def __str__(self) -> str:
        on_spark = "on Spark, with --master and table:NAME, or pass it as a DataFrame"
        if self.reason:
            return f"{self.root} is a Delta table, and {self.reason}. You can also read it {on_spark}."
        remedy = (
            f"Give exactly that folder, on its own, and choose rows with --where. Or read it {on_spark}."
            if self.format == "delta"
            else f"Read it {on_spark}, or export it to plain Parquet."
        )
        return (
            f"{self.root} is {_TABLE_NAMES[self.format]}. Its files can hold deleted or unfinished rows, so "
            f"they are not read directly. {remedy}"
        )


def is_table_entry(path: str) -> bool:
    return bool(_TABLE_ENTRY.search(path))


def refuse_table_entry(path: str) -> None:
    """Refuse a path that is, or lies within, a table's marker or one of Hive's ACID folders."""
    if found := _TABLE_ENTRY.search(path):
        format = [*TABLE_MARKERS.values()][found.lastindex - 1] if found.lastindex else "hive-acid"
        raise TableFolder(format, path[: found.start()])


def abandoned(filesystem: fs.FileSystem, listing: Sequence[fs.FileInfo]) -> set[str]:
    """The parts that a failed or overwritten Databricks job left behind."""
    jobs: set[tuple[str, str]] = set()
    added: set[str] = set()
    removed: set[str] = set()
    for info in listing:
        if mark := _MARK.fullmatch(info.base_name):
            folder = dirname(info.path)
            jobs.add((folder, mark[2]))
            if mark[1] == "committed":
                commit = _commit(filesystem, info.path)
                added.update(join(folder, name) for name in commit["added"])
                removed.update(join(folder, name) for name in commit["removed"])
    parts = ((info.path, _PART.search(info.base_name)) for info in (listing if jobs else ()))
    written = {path for path, part in parts if part and (dirname(path), part[1]) in jobs}
    return written - added | removed


def _commit(filesystem: fs.FileSystem, path: str) -> dict[str, list[str]]:
    with filesystem.open_input_stream(path) as stream:
        try:
            commit = json.loads(stream.read())
            return {key: list(map(str, commit[key])) for key in ("added", "removed")}
        except (ValueError, LookupError, TypeError):
            raise DataError(
                f"{path} does not say which files its job wrote. Wait for that job to end, or give the files."
            ) from None

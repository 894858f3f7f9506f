"""Parquet files through Spark's reader, which on its own fills a column that a file lacks with nulls."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from lrcore.columns.names import folded, listed
from lrcore.errors import DataError
from lrspark.engines.spark.blocks import SparkBlocks
from lrspark.engines.spark.hadoop import HadoopStorage
from lrspark.engines.spark.runtime import is_connect, job
from lrspark.engines.spark.sources import FrameSource
from lrspark.sources.file import File

_FOOTERS_AT_ONCE = 16


class ParquetSource(FrameSource):
    def __init__(self, spark: Any, frame: Any, files: Sequence[File], searched: Sequence[str]) -> None:
        self._names = [file.name for file in files]
        self._keys = {key for file in files for key, _ in file.partition}
        self._checked: set[str] = set()
        as_text = [name for name, kind in frame.dtypes if name in self._keys and kind == "string"]
        super().__init__(
            spark, frame, f"{len(files):,} Parquet file{'s' * (len(files) != 1)}", searched, as_text
        )

    def rows(self, columns: Sequence[str], levels: Collection[str] = (), tall: bool = False) -> SparkBlocks:
        if expanded := [name for name in columns if "${" in name]:
            raise DataError(
                f"Spark's Parquet reader can take part of the name {listed(expanded)} for a variable, and "
                "then finds no values. Rename the column, or use --reader arrow."
            )
        unchecked = [name for name in columns if name not in self._checked and name not in self._keys]
        if unchecked and len(self._names) > 1:
            with job(self._spark, "checking the files' columns"):
                self._require(unchecked)
            self._checked.update(unchecked)
        return super().rows(columns, levels, tall)

    def _require(self, columns: Sequence[str]) -> None:
        for name in self._without_values(columns) if is_connect(self._spark) else self._one_of_each_schema:
            own = self._spark.read.parquet(re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", name)).columns
            present = set(map(folded, own))
            if lacking := [column for column in columns if folded(column) not in present]:
                raise DataError(
                    f"{name} has no column {listed(lacking)}, which other files have. Its columns are "
                    f"{listed(own)}. Add the column, leave the file out, or use --exclude."
                )

    @cached_property
    def _one_of_each_schema(self) -> list[str]:
        """Nothing if all the files are alike."""
        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
            schemas = pool.map(HadoopStorage(self._spark).parquet_schema, self._names)
            first: dict[str, str] = {}
            for schema, name in zip(schemas, self._names, strict=True):
                first.setdefault(schema, name)
        return list(first.values()) if len(first) > 1 else []

    def _without_values(self, columns: Sequence[str]) -> list[str]:
        """Connect cannot open a footer, so it looks for the files in which a column is all null."""
        cells = {f"c{place}": name.replace("`", "``") for place, name in enumerate(columns)}
        selected = self._frame.selectExpr(
            "_metadata.file_path", *(f"`{name}` AS {alias}" for alias, name in cells.items())
        )
        counts = selected.groupBy("file_path").agg(dict.fromkeys(cells, "count")).toDF("path", *cells)
        found = counts.where(f"array_min(array({', '.join(cells)})) = 0").select("path").collect()
        return sorted(unquote(row[0]) for row in found)

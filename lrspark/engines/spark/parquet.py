"""Parquet files through Spark's reader, which on its own fills a column that a file lacks with nulls."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain
from urllib.parse import unquote

from lrcore.columns.names import folded, listed
from lrcore.errors import DataError
from lrspark.engines.source import counted
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.blocks import SparkBlocks
from lrspark.engines.spark.failures import SPARK_ERRORS
from lrspark.engines.spark.hadoop import escaped
from lrspark.engines.spark.listing import Listing, keys_of
from lrspark.engines.spark.plans import quoted
from lrspark.engines.spark.runtime import settings
from lrspark.engines.spark.sources import FrameSource
from lrspark.sources.discover import folder_values
from lrspark.sources.file import File
from lrspark.sources.schemas import lacks_columns


def _literal(text: str | None) -> str:
    """In hexadecimal, which no setting of the session reads in another way."""
    return "CAST(NULL AS STRING)" if text is None else f"CAST(X'{text.encode().hex()}' AS STRING)"


def _from_folders(files: Sequence[File], key: str) -> str:
    """SQL for the value that each row's path gives the key."""
    folders = dict.fromkeys(folder for file in files for folder in file.name.split("/")[:-1])
    values = {folder: value for folder in folders for own, value in folder_values(f"{folder}/") if own == key}
    if len(values) == 1:
        return _literal(*values.values())
    spellings = "|".join({rf"\Q{folder.partition('=')[0]}\E" for folder in values})
    path = "url_decode(replace(_metadata.file_path, '+', '%2B'))"
    pattern, cells = _literal(f".*/((?:{spellings})=[^/]*)/"), map(_literal, chain(*values.items()))
    return f"map({', '.join(cells)})[regexp_extract({path}, {pattern})]"


class ParquetSource(FrameSource):
    def __init__(self, listing: Listing, needed: Sequence[str]) -> None:
        spark, keys, count = listing.spark, listing.folder_keys, len(listing.files)
        self._spark, self._names = spark, [file.name for file in listing.files]
        self._checked = set(keys)
        self._guard = listing.unchanged
        with settings(spark, {"spark.sql.sources.partitionColumnTypeInference.enabled": "false"}):
            reader = spark.read.options(mergeSchema=True, recursiveFileLookup=not keys)
            try:
                frame = reader.parquet(*listing.uris)
            except SPARK_ERRORS as error:
                if "CANNOT_MERGE" in str(error):
                    self._refuse_two_types()
                raise
            if len(frame.inputFiles()) < count:
                raise DataError(
                    f"Spark would skip some files in {listed(listing.places)}, which mixes kinds of folder. "
                    "Use --reader arrow, or name the folders one by one."
                )
            # Spark makes no column of a folder that was itself named, or matched by a wildcard.
            files, present = listing.files_giving(needed, frame.columns), set(map(folded, frame.columns))
            added = [
                key
                for key in keys_of(files)
                if folded(key) not in present and all(key in dict(file.partition) for file in files)
            ]
            if added:
                frame = frame.selectExpr(
                    "*", *(f"{_from_folders(files, key)} AS {quoted(key)}" for key in added)
                )
                self._checked.update(added)
            as_text = [name for name, kind in frame.dtypes if name in keys + added and kind == "string"]
            super().__init__(spark, frame, counted(count, "Parquet file"), listing.places, as_text)

    def rows(
        self,
        columns: Sequence[str],
        levels: Collection[str] = (),
        tall: bool = False,
        numbers: Collection[str] = (),
    ) -> SparkBlocks:
        if expanded := [name for name in columns if "${" in name]:
            raise DataError(
                f"Spark's Parquet reader can take part of the name {listed(expanded)} for a variable, and "
                "then finds no values. Rename the column, or use --reader arrow."
            )
        unchecked = [name for name in columns if name not in self._checked]
        if unchecked and len(self._names) > 1:
            with backend(self._spark).job("checking the files' columns"):
                self._require(unchecked)
            self._checked.update(unchecked)
        return super().rows(columns, levels, tall, numbers)

    def _refuse_two_types(self) -> None:
        """Spark's own error names neither the column nor the files."""
        first: dict[str, tuple[str, str]] = {}
        for name in self._one_of_each_schema or ():
            for field in self._spark.read.parquet(escaped(name)).schema:
                kind = field.dataType.simpleString()
                other_kind, other = first.setdefault(field.name, (kind, name))
                if kind != other_kind and "struct<" not in kind:  # structs merge, field by field
                    raise DataError(
                        f"Column {field.name!r} is {other_kind} in {other}, but {kind} in {name}, which "
                        "Spark's reader cannot merge. Write the files with one type, or use --reader arrow."
                    )

    def _require(self, columns: Sequence[str]) -> None:
        suspects = self._one_of_each_schema
        for name in self._without_values(columns) if suspects is None else suspects:
            own = self._spark.read.parquet(escaped(name)).columns
            present = set(map(folded, own))
            if lacking := [column for column in columns if folded(column) not in present]:
                raise lacks_columns(name, lacking, own)

    @cached_property
    def _one_of_each_schema(self) -> list[str] | None:
        """Nothing if all the files are alike, and None where no footer can be opened."""
        if not (hadoop := backend(self._spark).hadoop):
            return None
        first: dict[str, str] = {}
        for schema, name in zip(hadoop.parquet_schemas(self._names), self._names, strict=True):
            first.setdefault(schema, name)
        return list(first.values()) if len(first) > 1 else []

    def _without_values(self, columns: Sequence[str]) -> list[str]:
        """The files in which a column is all null."""
        cells = {f"c{place}": quoted(name) for place, name in enumerate(columns)}
        selected = self._frame.selectExpr(
            "_metadata.file_path", *(f"{name} AS {alias}" for alias, name in cells.items())
        )
        counts = selected.groupBy("file_path").agg(dict.fromkeys(cells, "count")).toDF("path", *cells)
        found = counts.where(f"array_min(array({', '.join(cells)})) = 0").select("path").collect()
        return sorted(unquote(row[0]) for row in found)

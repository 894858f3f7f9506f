"""Files that Spark's own reader scans. Our tasks never open them, so each pass ends with a new listing."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from lrcore.columns.names import Names, listed
from lrcore.errors import DataError, LrsparkError
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.failures import SPARK_ERRORS, is_outage, reason
from lrspark.engines.spark.hadoop import escaped, hadoop_uri
from lrspark.sources.commits import TABLE_MARKERS, TableFolder, refuse_table_entry
from lrspark.sources.discover import folder_values, with_outer_folders
from lrspark.sources.file import File
from lrspark.sources.stores import StorageError
from lrspark.sources.version import changed


def keys_of(files: Sequence[File]) -> list[str]:
    return list(dict.fromkeys(key for file in files for key, _ in file.partition))


class Listing:
    """`contents` is Spark's binaryFile view of `files`."""

    def __init__(self, spark: Any, places: Sequence[str]) -> None:
        self.spark, self.places, self.uris = spark, places, list(map(hadoop_uri, places))
        try:
            self.contents, self._versions = self._list()
        except SPARK_ERRORS as error:
            if is_outage(error):
                raise self._outage(error) from error
            raise DataError(
                f"Spark cannot list {listed(places)}: {reason(error)}. Check the path."
            ) from error
        if not self._versions:
            raise DataError(
                f"There is no data in {listed(places)}. Names that start with _ or . are skipped."
            )
        self._refuse_tables()
        roots = [re.split(r"/[^/]*[*?\[{]", uri)[0].replace(":///", ":/") for uri in self.uris]
        self.files = []
        for name, (size, _) in sorted(self._versions.items()):
            root = max((root for root in roots if name.startswith(root)), key=len, default=name)
            self.files.append(File(name, size, folder_values(name[len(root) :])))
        self.folder_keys = keys_of(self.files)

    def files_giving(self, needed: Sequence[str], stored: Sequence[str]) -> list[File]:
        """The files, with values from their whole paths for the needed columns that none of them stores."""
        names = Names(stored)
        return with_outer_folders(self.files, [name for name in needed if names.get(name) is None])

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """A change is an error, and the true cause of any other that it leads to."""
        try:
            yield
        except LrsparkError:
            name = None
            with suppress(LrsparkError):
                name = self._changed_file()
            if not name:
                raise
        else:
            name = self._changed_file()
        if name:
            raise changed(name)

    def _changed_file(self) -> str | None:
        with backend(self.spark).job("checking that the input is unchanged"):
            now = self._list()[1]
        read = now | self._versions if backend(self.spark).lists_every_pass else self._versions
        return next((name for name in read if now.get(name) != self._versions.get(name)), None)

    def _list(self) -> tuple[Any, dict[str, tuple[int, int]]]:
        contents = self.spark.read.format("binaryFile").option("recursiveFileLookup", True).load(self.uris)
        rows = contents.selectExpr("path", "length", "unix_micros(modificationTime)").collect()
        return contents, {path: (size, modified) for path, size, modified in rows}

    def _refuse_tables(self) -> None:
        """Spark lists no hidden file, so a table's log is looked for with one glob at each depth."""
        by_store: dict[str, list[str]] = {}
        for folder in dict.fromkeys(name.rpartition("/")[0] for name in self._versions):
            refuse_table_entry(folder)
            store = re.match(r"[^:]*:(//[^/]*)?", folder)
            assert store is not None
            by_store.setdefault(store[0], []).append(folder[store.end() :] or "/")
        for prefix, folders in by_store.items():
            common = posixpath.commonpath(folders).rstrip("/")
            steps = escaped(common).split("/")
            steps += ["*"] * (max(folder.count("/") for folder in folders) - common.count("/"))
            for depth in range(len(steps), 0, -1):
                level = prefix + "/".join(steps[:depth])
                if self._matches(f"{level}/{{{','.join(TABLE_MARKERS)}}}"):
                    marker = next(each for each in TABLE_MARKERS if self._matches(f"{level}/{each}"))
                    raise TableFolder(TABLE_MARKERS[marker], level.replace("\\", ""))

    def _matches(self, pattern: str) -> bool:
        try:
            return backend(self.spark).matches(pattern)
        except (OSError, *SPARK_ERRORS) as error:
            if is_outage(error):  # or a table would be read as plain files
                raise self._outage(error) from error
            return False

    def _outage(self, error: Exception) -> StorageError:
        return StorageError(
            f"Spark cannot list {listed(self.places)}: {reason(error)}. Check the storage, and run again."
        )

"""The folder behind a table of files in Spark's own catalog."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.failures import SPARK_ERRORS
from lrspark.engines.spark.hadoop import HadoopStorage
from lrspark.engines.spark.plans.trees import items
from lrspark.engines.spark.runtime import settings
from lrspark.output.publish import hidden_beside, put_in_place
from lrspark.output.storage import explaining, renames_folders


class TableFiles:
    """For classic Spark. A location that DESCRIBE gives is escaped in some versions, so the JVM is asked."""

    def __init__(self, spark: Any, name: str) -> None:
        state = spark._jsparkSession.sessionState()
        self._jvm, self._catalog, self._storage = spark._jvm, state.catalog(), HadoopStorage(spark)
        self._identifier = state.sqlParser().parseTableIdentifier(name)
        self._table = self._catalog.getTableMetadata(self._identifier)
        self.folder = self._location(self._table)

    def _location(self, entry: Any) -> str:
        return self._jvm.org.apache.hadoop.fs.Path(entry.location()).toString()

    def move_in_one_step(self) -> bool:
        """Not on an object store, nor if a partition has a place of its own."""
        if not renames_folders(self.folder):
            return False
        if not self._table.tracksPartitionsInCatalog() or self._table.partitionColumnNames().isEmpty():
            return True
        partitions = self._catalog.listPartitions(self._identifier, self._jvm.scala.Option.empty())
        return all(self._location(each).startswith(f"{self.folder}/") for each in items(partitions))

    def take_from(self, other: "TableFiles") -> None:
        previous = hidden_beside(self.folder)
        with explaining(self.folder):
            put_in_place(self._storage, other.folder, self.folder, previous)
        with suppress(OSError):
            self._storage.delete(previous)

    def delete(self, inner: str) -> None:
        self._storage.delete(f"{self.folder}/{inner}")


def delete_unlisted(spark: Any, name: str) -> None:
    """Spark lists a new table only once it is written, so a failed job leaves a folder and no table."""
    if hadoop := backend(spark).hadoop:
        state = spark._jsparkSession.sessionState()
        folder = state.catalog().defaultTablePath(state.sqlParser().parseTableIdentifier(name))
        hadoop.delete(spark._jvm.org.apache.hadoop.fs.Path(folder).toString())


@contextmanager
def staging_apart(spark: Any, name: str) -> Iterator[None]:
    """For an append, which Spark would stage in the table's `_temporary/0`, as it does every other.

    It commits all that it finds there, a killed job's rows included, and then deletes a running job's.
    """
    attempt = 1 + secrets.randbelow(10**9)
    own = {
        "mapreduce.job.application.attempt.id": attempt,
        "mapreduce.fileoutputcommitter.cleanup.skipped": "true",
    }
    try:
        with settings(spark, own):
            yield
    finally:
        if backend(spark).hadoop:
            with suppress(OSError, *SPARK_ERRORS):
                TableFiles(spark, name).delete(f"_temporary/{attempt}")

"""A table in Spark's catalog as the output. An old table goes only once the new one is whole."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

from lrcore.columns.names import folded, listed
from lrcore.errors import LrsparkError, UsageError
from lrspark.engines.source import WriteRequest
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.failures import SPARK_ERRORS, explained, reason
from lrspark.engines.spark.plans import input_tables, quoted
from lrspark.engines.spark.table_files import TableFiles, delete_unlisted, staging_apart
from lrspark.output.guard import refuse_overlap
from lrspark.output.publish import token
from lrspark.sources.options import TABLE

_LOG = logging.getLogger("lrspark")
_TRANSACTIONAL = ("delta", "iceberg")  # these replace a table in one commit, and keep its history
_ROUNDABLE = ("double", "float", "decimal", "timestamp")
_SELF_DESCRIBING = ("parquet", "orc", "avro")
_KEPT_FORMATS = (*_SELF_DESCRIBING, *_TRANSACTIONAL)  # those that need no options


@dataclass(frozen=True)
class _Existing:
    catalog: str
    namespace: tuple[str, ...]
    name: str
    details: dict[str, str]  # as DESCRIBE gives them
    columns: list[str]
    partitions: list[str]

    @classmethod
    def of(cls, spark: Any, name: str) -> "_Existing":
        table = spark.catalog.getTable(name)
        if table.isTemporary or table.tableType == "VIEW":
            raise UsageError(f"The output {name} is a view. Give the name of a table.")
        rows = spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()
        details = {row[0]: row[1] for row in dropwhile(lambda row: "# Detailed Table" not in row[0], rows)}
        partitions = [column.name for column in spark.catalog.listColumns(name) if column.isPartition]
        namespace, columns = tuple(table.namespace or ()), spark.table(name).columns
        return cls(table.catalog, namespace, table.name, details, columns, partitions)

    @property
    def is_sparks_own(self) -> bool:
        return self.catalog == "spark_catalog"

    @property
    def provider(self) -> str:
        return self.details.get("Provider", "").lower()

    def in_own_catalog(self, name: str) -> str:
        return ".".join(map(quoted, [*self.namespace, name]))

    def sibling(self, name: str) -> str:
        return f"{quoted(self.catalog)}.{self.in_own_catalog(name)}"


class TableOutput:
    """Making one refuses whatever can be refused before the work. `tables` are those that the input reads."""

    def __init__(
        self, spark: Any, request: WriteRequest, places: Sequence[str], tables: Sequence[str]
    ) -> None:
        self._spark, self._appends = spark, request.append
        self._name = name = request.output.removeprefix(TABLE)
        try:
            self._old = old = _Existing.of(spark, name) if spark.catalog.tableExists(name) else None
        except SPARK_ERRORS as error:
            raise UsageError(f"Table {name!r} cannot be written: {reason(error)}.") from error
        if old is None:
            return
        if not (request.overwrite or request.append):
            raise UsageError(f"Table {name} already exists. Give --overwrite to replace it, or --append.")
        if set(map(folded, input_tables(spark.table(name))[:1])) & set(map(folded, tables)):
            raise UsageError(f"The output, table {name}, is also the input. Write to another table.")
        if location := old.details.get("Location"):
            refuse_overlap(location, places)
        scored = request.scorer.schema.names
        if request.append and sorted(map(folded, scored)) != sorted(map(folded, old.columns)):
            raise UsageError(
                f"Table {name} has the columns {listed(old.columns)}, but the scored rows have "
                f"{listed(scored)}. To append, make them agree with --keep, --prefix or --reasons."
            )

    @property
    def replaces(self) -> bool:
        return self._old is not None and not self._appends

    def write(self, scored: Any) -> None:
        own = {folded(name): quoted(name) for name in scored.columns}
        with explained(f"writing table {self._name}"):
            if self._old is None:
                scored.write.saveAsTable(self._name)
                if _is_in_memory(self._spark) and _Existing.of(self._spark, self._name).is_sparks_own:
                    _LOG.warning("This session has no metastore, so it alone knows table %s.", self._name)
            elif self._appends:
                by_name = scored.select([own[folded(name)] for name in self._old.columns])
                self._refuse_rounding(by_name)
                with staging_apart(self._spark, self._old.in_own_catalog(self._old.name)):
                    by_name.write.insertInto(self._name)
            else:
                names = {folded(name): name for name in scored.columns}
                partitions = [names[key] for key in map(folded, self._old.partitions) if key in names]
                self._replace(self._old, scored, partitions)

    def _refuse_rounding(self, scored: Any) -> None:
        """Spark refuses a value that overflows its column, but cuts a fraction or a time in silence."""
        for (name, own), (_, stored) in zip(scored.dtypes, self._spark.table(self._name).dtypes, strict=True):
            if own.startswith(_ROUNDABLE) and stored not in (own, "double", "string"):
                raise UsageError(
                    f"Column {name!r} of table {self._name} is {stored}, which could round the {own} values "
                    "to be appended. Change its type, or write to another table."
                )

    def _replace(self, old: _Existing, scored: Any, partitions: list[str]) -> None:
        """Spark's own overwrite of a plain table deletes it before the job starts."""
        writer = scored.write.format(old.provider) if old.provider in _KEPT_FORMATS else scored.write
        writer = writer.partitionBy(partitions) if partitions else writer
        if old.provider in _TRANSACTIONAL:
            writer.saveAsTable(self._name, mode="overwrite", overwriteSchema="true")
            return
        draft = f"lrspark_draft_{token()}"
        try:
            self._save_draft(writer, old, draft)
            if (hadoop := backend(self._spark).hadoop) and old.is_sparks_own:
                files, new = (TableFiles(self._spark, old.in_own_catalog(each)) for each in (old.name, draft))
                hadoop.keep_access(files.folder, new.folder)
                if self._could_hold(old, draft) and files.move_in_one_step():
                    self._refill(old, files, new)
                    return
            self._swap_names(old, draft, partitions)
        finally:
            with suppress(*SPARK_ERRORS):
                self._spark.sql(f"DROP TABLE IF EXISTS {old.sibling(draft)}")

    def _save_draft(self, writer: Any, old: _Existing, draft: str) -> None:
        try:
            writer.saveAsTable(old.sibling(draft))
        except BaseException:
            if old.is_sparks_own:
                with suppress(OSError, *SPARK_ERRORS):
                    delete_unlisted(self._spark, old.in_own_catalog(draft))
            raise

    def _could_hold(self, old: _Existing, draft: str) -> bool:
        """Whether the draft's files would mean the same in the old table, which owns its folder."""
        own, new = (dict(self._spark.table(old.sibling(each)).dtypes) for each in (old.name, draft))
        is_plain = old.provider in _SELF_DESCRIBING and "Num Buckets" not in old.details
        return own == new and is_plain and old.details.get("Type") == "MANAGED"

    def _refill(self, old: _Existing, files: TableFiles, new: TableFiles) -> None:
        """The catalog's entry stays, and with it the grants, which Spark can neither read nor give."""
        files.take_from(new)
        if old.partitions:
            self._spark.sql(f"MSCK REPAIR TABLE {self._name} SYNC PARTITIONS")
        self._spark.catalog.refreshTable(self._name)
        if "Statistics" in old.details:
            self._spark.sql(f"ANALYZE TABLE {self._name} COMPUTE STATISTICS")

    def _swap_names(self, old: _Existing, draft: str, partitions: list[str]) -> None:
        previous = f"lrspark_previous_{token()}"
        self._rename(old, old.name, previous)
        try:
            self._find_partitions(old, previous, old.partitions)
            self._rename(old, draft, old.name)
        except BaseException:
            self._restore(old, previous)
            raise
        self._find_partitions(old, old.name, partitions)
        self._spark.sql(f"DROP TABLE {old.sibling(previous)}")
        _LOG.warning("Table %s was made anew, without the old one's grants and properties.", self._name)
        if old.details.get("Type") == "EXTERNAL":
            location = old.details.get("Location")
            _LOG.warning("Table %s is now a managed table. Its old files stay in %s.", self._name, location)

    def _restore(self, old: _Existing, previous: str) -> None:
        try:
            self._rename(old, previous, old.name)
            self._find_partitions(old, old.name, old.partitions)
        except SPARK_ERRORS as error:
            raise LrsparkError(
                f"Table {self._name} could not be replaced, or put back: {reason(error)}. "
                f"Its rows are in {old.sibling(previous)}. Rename that table."
            ) from error

    def _rename(self, old: _Existing, source: str, target: str) -> None:
        self._spark.sql(f"ALTER TABLE {old.sibling(source)} RENAME TO {old.in_own_catalog(target)}")

    def _find_partitions(self, old: _Existing, name: str, partitions: list[str]) -> None:
        """Spark's in-memory catalog moves a renamed table's folder, but leaves its partitions' old paths."""
        if partitions and old.is_sparks_own and _is_in_memory(self._spark):
            self._spark.sql(f"MSCK REPAIR TABLE {old.sibling(name)} SYNC PARTITIONS")


def _is_in_memory(spark: Any) -> bool:
    with suppress(*SPARK_ERRORS):
        return spark.conf.get("spark.sql.catalogImplementation") == "in-memory"
    return False

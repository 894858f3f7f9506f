"""The Spark engine's sources: files that each task reads for itself, and DataFrames."""

import pickle
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from lrcore.dataset import HEAD_ROWS
from lrcore.errors import UsageError
from lrspark.engines.source import Scorer, Tally, describe_files
from lrspark.engines.spark.blocks import SparkBlocks, task_count
from lrspark.engines.spark.channels import Batches, idle_tasks
from lrspark.engines.spark.failures import explained
from lrspark.engines.spark.file_blocks import FileBlocks, may_use_disks
from lrspark.engines.spark.frames import Transfer, batch_rows, frame_schema
from lrspark.engines.spark.lineage import input_places
from lrspark.engines.spark.runtime import BATCH_ROWS, is_connect, job
from lrspark.engines.spark.tasks import OwnSplits
from lrspark.engines.spark.writing import Scoring
from lrspark.engines.spark.zones import with_session_zone
from lrspark.sources.files import Files
from lrspark.sources.part import refuse_too_wide, untyped

_DEFAULT_BATCH_ROWS = 10_000


class FileSource:
    def __init__(self, spark: Any, files: Files, searched: Sequence[str]) -> None:
        self._spark = spark
        self._files = files
        self._searched = searched
        self.schema = files.schema
        self.description = f"{describe_files(files)}, read by Arrow in Spark's tasks"

    def head(self, columns: Sequence[str]) -> pa.Table:
        return self._files.head(columns)

    @cached_property
    def _shares(self) -> list[bytes]:
        """Groups of neighbouring splits, of about equal size, one for each task."""
        splits = self._files.splits
        total = sum(split.size + 1 for split in splits)
        count = task_count(self._spark, total)
        shares: dict[int, list[Any]] = {}
        start = 0
        for split in splits:
            shares.setdefault((2 * start + split.size) * count // (2 * total), []).append(split)
            start += split.size + 1
        return [pickle.dumps(share) for share in list(shares.values()) or [[]]]

    def rows(self, columns: Sequence[str], levels: Collection[str] = (), tall: bool = False) -> SparkBlocks:
        self._files.require(columns)
        with explained("planning a pass"):
            origin = OwnSplits(self._shares, list(columns), frozenset(levels), tall)
            kind = FileBlocks if may_use_disks(self._spark, self._files.size) else SparkBlocks
            return kind(self._spark, idle_tasks(self._spark, len(self._shares)), origin, len(self._shares))

    def write(
        self, scorer: Scorer, output: str, overwrite: bool, approve: Callable[[Tally], None]
    ) -> Tally | None:
        inputs = [*self._searched, *self._files.paths]
        return Scoring(self.rows(scorer.columns), scorer, approve, inputs, {}).write(output, overwrite)


class FrameSource:
    """`as_text` names the columns that were cut from paths, whose type is therefore unknown."""

    def __init__(
        self, spark: Any, frame: Any, what: str, searched: Sequence[str] = (), as_text: Collection[str] = ()
    ) -> None:
        if frame.isStreaming:
            raise UsageError(
                "A streaming DataFrame has no end, so it can only be scored into another DataFrame. "
                "Train or evaluate on a batch DataFrame."
            )
        self._spark = spark
        self._frame = frame
        self._searched = searched
        fields = frame_schema(frame)
        refuse_too_wide(len(fields), what)
        self.schema = pa.schema([untyped(field.name) if field.name in as_text else field for field in fields])
        if not searched:  # paths mean the same in every session, as they do without Spark
            self.schema = with_session_zone(self.schema, spark)
        self.description = f"{what}, read by Spark"

    def _plan(self, columns: Sequence[str]) -> tuple[Transfer, Any]:
        fields = {field.name: field for field in self.schema}
        return Transfer.plan(self._frame, pa.schema([fields[name] for name in columns]))

    def head(self, columns: Sequence[str]) -> pa.Table:
        with job(self._spark, "reading the first rows"):
            transfer, sent = self._plan(columns)
            batches = _collected(self._spark, sent.limit(min(HEAD_ROWS, batch_rows(transfer.schema))))
        if not any(batch.num_rows for batch in batches):
            return transfer.schema.empty_table()
        return transfer.table(pa.Table.from_batches(batches).combine_chunks())

    def rows(self, columns: Sequence[str], levels: Collection[str] = (), tall: bool = False) -> SparkBlocks:
        with explained("planning a pass"):
            transfer, sent = self._plan(columns)
        rows = min(_DEFAULT_BATCH_ROWS, batch_rows(transfer.schema) // 2)
        return SparkBlocks(
            self._spark, Batches(self._spark, sent, {BATCH_ROWS: rows}), partial(transfer, tall=tall)
        )

    def write(
        self, scorer: Scorer, output: str, overwrite: bool, approve: Callable[[Tally], None]
    ) -> Tally | None:
        with explained("listing the input"):
            inputs = [*self._searched, *input_places(self._frame)]
        own = {field.name: field for field in self._frame.schema}
        return Scoring(self.rows(scorer.columns), scorer, approve, inputs, own).write(output, overwrite)


def _collected(spark: Any, limited: Any) -> list[pa.RecordBatch]:
    """Spark 3.5 has no toArrow, so these are the calls under it."""
    if is_connect(spark):
        return limited._to_table()[0].to_batches()
    # An Arrow collect would run every partition, where a plain one stops once it has enough rows.
    rows = spark._jsparkSession.createDataFrame(limited._jdf.collectAsList(), limited._jdf.schema())
    return type(limited)(rows, spark)._collect_as_arrow()

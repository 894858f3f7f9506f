"""The Spark engine's sources: files that each task reads for itself, and DataFrames."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import pyarrow as pa

from lrcore.dataset import HEAD_ROWS
from lrcore.errors import UsageError
from lrcore.score.margins import Tally
from lrspark.engines.source import WriteRequest, describe_files
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.blocks import Guard, SparkBlocks
from lrspark.engines.spark.failures import explained
from lrspark.engines.spark.file_blocks import cache_for_files
from lrspark.engines.spark.filters import kept_rows
from lrspark.engines.spark.frames import Transfer, batch_rows, frame_schema
from lrspark.engines.spark.growth import FileBlocks, shares_of
from lrspark.engines.spark.plans import input_places
from lrspark.engines.spark.runtime import BATCH_ROWS
from lrspark.engines.spark.tasks import OwnSplits
from lrspark.engines.spark.writing import write_scores
from lrspark.engines.spark.zones import with_session_zone
from lrspark.sources.files import Files
from lrspark.sources.part import refuse_too_wide, untyped
from lrspark.sources.where.condition import Condition

_DEFAULT_BATCH_ROWS = 10_000  # Spark's own


class FileSource:
    def __init__(self, spark: Any, files: Files, searched: Sequence[str]) -> None:
        self._spark = spark
        self._files = files
        self._searched = searched
        self.schema = files.schema
        self.description = f"{describe_files(files)}, read by Arrow in Spark's tasks"

    def head(self, columns: Sequence[str]) -> pa.Table:
        return self._files.head(columns)

    def rows(
        self,
        columns: Sequence[str],
        levels: Collection[str] = (),
        tall: bool = False,
        numbers: Collection[str] = (),
    ) -> SparkBlocks:
        self._files.require(columns)
        with explained("planning a pass"):
            shares = shares_of(self._spark, self._files.splits)
            origin = OwnSplits(shares, list(columns), frozenset(levels), tall, frozenset(numbers))
            count, cache = len(shares), cache_for_files(self._spark, self._files.size)
            return FileBlocks(
                self._spark, backend(self._spark).idle_tasks(count), origin, count, keeps_in=cache
            )

    def write(self, request: WriteRequest) -> Tally | None:
        blocks = self.rows(request.scorer.columns, numbers=request.scorer.numbers)
        return write_scores(blocks, request, [*self._searched, *self._files.paths])


class FrameSource:
    """`as_text` names the columns that were cut from paths, whose type is therefore unknown."""

    _guard: Guard = nullcontext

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

    def keeping(self, where: Condition | None) -> "FrameSource":
        """For a frame that was read from paths: from now on, only the rows that the condition keeps."""
        if where:
            self._frame = kept_rows(self._frame, self.schema, where, self.head)
        return self

    def _plan(self, columns: Sequence[str]) -> tuple[Transfer, Any]:
        fields = {field.name: field for field in self.schema}
        return Transfer.plan(self._frame, pa.schema([fields[name] for name in columns]))

    def head(self, columns: Sequence[str]) -> pa.Table:
        with backend(self._spark).job("reading the first rows"):
            transfer, sent = self._plan(columns)
            batches = backend(self._spark).collect(sent.limit(min(HEAD_ROWS, batch_rows(transfer.schema))))
        if not any(batch.num_rows for batch in batches):
            return transfer.schema.empty_table()
        return transfer.table(pa.Table.from_batches(batches).combine_chunks())

    def rows(
        self,
        columns: Sequence[str],
        levels: Collection[str] = (),
        tall: bool = False,
        numbers: Collection[str] = (),
    ) -> SparkBlocks:
        with explained("planning a pass"):
            transfer, sent = self._plan(columns)
        rows = min(_DEFAULT_BATCH_ROWS, batch_rows(transfer.schema) // 2)
        feed = backend(self._spark).batches(sent, {BATCH_ROWS: rows})
        return SparkBlocks(self._spark, feed, partial(transfer, tall=tall), guard=self._guard)

    def write(self, request: WriteRequest) -> Tally | None:
        with explained("listing the input"):
            inputs = [*self._searched, *input_places(self._frame)]
        return write_scores(self.rows(request.scorer.columns), request, inputs, self._frame)

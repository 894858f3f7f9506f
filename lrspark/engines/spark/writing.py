"""Scored rows as a folder of parts. Each attempt writes its own file, and only winners are published."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyspark.sql import types

from lrcore.dataset import Rows, merge
from lrcore.errors import LrsparkError, UsageError
from lrspark.engines.source import Scorer, Tally
from lrspark.engines.spark.blocks import SparkBlocks, on_executor
from lrspark.engines.spark.channels import Batches
from lrspark.engines.spark.frames import arrow_type
from lrspark.engines.spark.hadoop import HadoopStorage
from lrspark.engines.spark.places import arrow_reaches, hadoop_uri, qualified, shares_our_disk
from lrspark.engines.spark.runtime import Broadcast, is_connect, job, settings
from lrspark.engines.spark.scoring import spark_field
from lrspark.engines.spark.tasks import partition_number
from lrspark.output import delimited
from lrspark.output.formats import Delimited, Format, Parquet, format_for
from lrspark.output.guard import part_name, refuse_overlap
from lrspark.output.publish import Staging, token
from lrspark.output.storage import ArrowStorage, explaining, is_local
from lrspark.sources.spark_types import record_of, with_record

# Spark 3.5 refuses to write an old date until it is told the calendar.
_GREGORIAN = {f"spark.sql.parquet.{kind}RebaseModeInWrite": "CORRECTED" for kind in ("datetime", "int96")}


@dataclass(frozen=True)
class Scoring:
    blocks: SparkBlocks
    scorer: Scorer
    approve: Callable[[Tally], None]
    inputs: Sequence[str]
    own_fields: dict[str, types.StructField]  # the Spark types of a DataFrame's columns

    def write(self, output: str, overwrite: bool) -> Tally | None:
        spark = self.blocks.spark
        place = qualified(spark, output)
        layout = format_for(place, self._schema())
        if arrow_reaches(spark, place):
            return self._through_arrow(layout, place, overwrite)
        if is_connect(spark):
            refuse_overlap(place, self.inputs)
            if overwrite:
                raise UsageError(
                    f"Spark Connect cannot replace {place} safely, since it would delete the old output "
                    "first. Write to a new path, without --overwrite."
                )
            return self._through_spark(layout, place)
        storage = HadoopStorage(spark)
        staging = Staging.open(storage, place, overwrite, self.inputs)
        try:
            tally = self._through_spark(layout, f"{staging.folder}/written")
            with explaining(place):
                names = sorted(
                    name for name in storage.names(f"{staging.folder}/written") if name.startswith("part-")
                )
            staging.publish_parts(
                {f"written/{name}": part_name(n, token(), layout.extension) for n, name in enumerate(names)}
            )
        finally:
            staging.discard()
        return tally

    def _schema(self) -> pa.Schema:
        own = {name: self.own_fields[name] for name in self.scorer.kept if name in self.own_fields}
        return pa.schema(
            with_record(field, own[field.name].jsonValue()) if _is_stored(own.get(field.name)) else field
            for field in self.scorer.schema
        )

    def _through_arrow(self, layout: Format, place: str, overwrite: bool) -> Tally | None:
        spark = self.blocks.spark
        is_ours = not is_connect(spark) or (is_local(place) and shares_our_disk(spark))
        call: Any = (lambda function: function()) if is_ours else partial(on_executor, spark)
        staging = call(partial(Staging.open, ArrowStorage(), place, overwrite, self.inputs))
        try:
            write_part = partial(_write_scores, staging, layout, self.scorer)
            names, tally = self.blocks.fold_partitions(write_part) or ([], None)
            if tally is not None:
                self.approve(tally)
            names = names or call(partial(_write_part, staging, layout, 0, iter(())))[0]
            call(partial(staging.publish_parts, {name: name for name in names}))
        finally:
            with suppress(LrsparkError):
                call(staging.discard)
        return tally

    def _through_spark(self, layout: Format, folder: str) -> Tally | None:
        """Spark's writer returns nothing from its tasks, so the tally takes a pass of its own."""
        spark, feed = self.blocks.spark, self.blocks.feed
        schema = types.StructType().add("c0", "string") if isinstance(layout, Delimited) else _sent(layout)
        tally = self.blocks.map(self.scorer).fold(itemgetter(1))
        if tally is not None:
            self.approve(tally)
        with job(spark, "writing scores"), settings(spark, feed.settings | _GREGORIAN):
            count = self.blocks.partitions
            frame = feed.frame if isinstance(feed, Batches) else spark.range(0, count, 1, count)
            broadcast = Broadcast(spark, (self.blocks.origin, self.scorer, layout))
            try:
                scored = frame.mapInArrow(partial(_scored_batches, broadcast), schema)
                if isinstance(layout, Delimited):
                    # A session's limit on a file's rows would leave files without a header.
                    scored.write.option("maxRecordsPerFile", 0).text(
                        hadoop_uri(folder), compression="gzip" if layout.is_compressed else "none"
                    )
                else:
                    _restored(scored, layout).write.parquet(hadoop_uri(folder))
            finally:
                broadcast.destroy()
        return tally


def _is_stored(own: types.StructField | None) -> bool:
    """Whether a DataFrame's column is written in its own type. Others that Arrow cannot carry become text."""
    return own is not None and (
        arrow_type(own.dataType) is not None or isinstance(own.dataType, types.YearMonthIntervalType)
    )


def _own_field(field: pa.Field) -> types.StructField:
    record = record_of(field)
    return spark_field(field) if record is None else types.StructField.fromJson(record)


def _sent(layout: Parquet) -> types.StructType:
    """What tasks hand to Spark's writer. A type that Arrow cannot carry goes as Parquet would store it."""
    fields = zip(map(_own_field, layout.schema), layout.stored, strict=True)
    return types.StructType(
        [spark_field(stored) if arrow_type(own.dataType) is None else own for own, stored in fields]
    )


def _restored(scored: Any, layout: Parquet) -> Any:
    """Counts of months become intervals again."""
    renamed = scored.toDF(*(f"c{place}" for place in range(len(layout.schema))))
    columns = []
    for place, own in enumerate(map(_own_field, layout.schema)):
        column = renamed[place]
        if isinstance(own.dataType, types.YearMonthIntervalType):
            column = column.cast("interval month").cast(own.dataType)
        columns.append(column.alias(own.name, metadata=own.metadata))
    return renamed.select(columns)


def _write_scores(staging: Staging, layout: Format, scorer: Scorer, blocks: Iterator[Rows]) -> Any:
    first = next(blocks, None)
    if first is None:
        return None
    return _write_part(staging, layout, partition_number(), map(scorer, chain([first], blocks)))


def _write_part(
    staging: Staging, layout: Format, number: int, scored: Iterator[Any]
) -> tuple[list[str], Tally]:
    name = part_name(number, token(), layout.extension)
    total = None
    # An OSError is left to Spark, which tries the task again.
    with staging.create(name) as sink, layout.writer(sink) as append:
        for table, tally in scored:
            append(layout.encode(table))
            total = merge(total, tally)
    return [name], total


def _scored_batches(broadcast: Broadcast, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    origin, scorer, layout = broadcast.open()
    for _, blocks in origin(batches):
        tables = (scorer(rows)[0] for rows in blocks)
        if isinstance(layout, Delimited):
            texts = chain(
                [delimited.header(layout.schema.names, layout.separator)],
                map(layout.lines, tables),
            )
            # Spark's text writer ends each value with a line break.
            yield from (
                pa.record_batch([pa.array([text.to_pybytes()[:-1]], pa.string())], ["c0"]) for text in texts
            )
        else:
            carried = pa.schema([(field.name, arrow_type(field.dataType)) for field in _sent(layout)])
            yield from chain.from_iterable(layout.encode(each).cast(carried).to_batches() for each in tables)

"""Scored rows as a folder of parts. Each attempt writes its own file, and only winners are published."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark.sql import types

from lrcore.dataset import merge
from lrcore.errors import LrsparkError, UsageError
from lrcore.score.margins import Tally
from lrspark.engines.source import WriteRequest
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.blocks import SparkBlocks, on_executor
from lrspark.engines.spark.catalog import TableOutput
from lrspark.engines.spark.channels import Batches
from lrspark.engines.spark.failures import SPARK_ERRORS
from lrspark.engines.spark.frames import arrow_type
from lrspark.engines.spark.hadoop import escaped, hadoop_uri
from lrspark.engines.spark.places import arrow_reaches, qualified
from lrspark.engines.spark.plans import input_tables
from lrspark.engines.spark.runtime import Broadcast, settings
from lrspark.engines.spark.scoring import spark_field
from lrspark.engines.spark.tasks import Pass, partition_number
from lrspark.output import delimited
from lrspark.output.formats import Delimited, Format, Parquet, format_for
from lrspark.output.guard import part_name, refuse_overlap, refuse_within_table
from lrspark.output.publish import Staging, staged, token
from lrspark.output.storage import ArrowStorage, explaining
from lrspark.sources.options import TABLE
from lrspark.sources.spark_types import record_of, with_record

# Spark 3.5 refuses to write an old date until it is told the calendar.
_GREGORIAN = {f"spark.sql.parquet.{kind}RebaseModeInWrite": "CORRECTED" for kind in ("datetime", "int96")}


def write_scores(
    blocks: SparkBlocks, request: WriteRequest, inputs: Sequence[str], frame: Any = None
) -> Tally | None:
    """`frame` is the DataFrame that the blocks come from, if they do."""
    spark, kept = blocks.spark, set(request.scorer.kept)
    own = () if frame is None else frame.schema.fields
    records = {field.name: field.jsonValue() for field in own if field.name in kept and _is_stored(field)}
    fields = (with_record(f, records[f.name]) if f.name in records else f for f in request.scorer.schema)
    if request.output.startswith(TABLE):
        table = TableOutput(spark, request, inputs, () if frame is None else input_tables(frame))
        return _through_spark(blocks, request, Parquet(pa.schema(fields)), table.write, table.replaces)
    place = qualified(spark, request.output)
    layout = format_for(place, pa.schema(fields))
    if arrow_reaches(spark, place, "write"):
        return _through_arrow(blocks, request, layout, place, inputs)
    if not (hadoop := backend(spark).hadoop):
        refuse_overlap(place, inputs)
        refuse_within_table(place, partial(_is_on_server, spark))
        if request.overwrite:
            raise UsageError(
                f"Spark Connect cannot replace {place} safely, since it would delete the old output "
                "first. Write to a new path, without --overwrite."
            )
        return _through_spark(blocks, request, layout, partial(_save, layout, place), replaces=False)
    with staged(hadoop, place, request.overwrite, inputs) as staging:
        save = partial(_save, layout, f"{staging.folder}/written")
        tally = _through_spark(blocks, request, layout, save, staging.replaces)
        with explaining(place):
            names = sorted(
                name for name in hadoop.names(f"{staging.folder}/written") if name.startswith("part-")
            )
        staging.publish_parts(
            {f"written/{name}": part_name(n, token(), layout.extension) for n, name in enumerate(names)}
        )
    return tally


def _is_on_server(spark: Any, place: str) -> bool:
    with suppress(*SPARK_ERRORS):
        return backend(spark).matches(escaped(place))
    return False


def _through_arrow(
    blocks: SparkBlocks, request: WriteRequest, layout: Format, place: str, inputs: Sequence[str]
) -> Tally | None:
    is_seen = backend(blocks.spark).sees(place)
    call: Any = operator.call if is_seen else partial(on_executor, blocks.spark)
    staging = call(partial(Staging.open, ArrowStorage(), place, request.overwrite, inputs))
    try:
        with staging.watched() if is_seen else nullcontext():
            writing = Pass(
                blocks.origin, (*blocks.steps, request.scorer), partial(_write_partition, staging, layout)
            )
            names, tally = blocks.run(writing, "write_scores", f"writing {place}") or ([], None)
            request.approve(tally, staging.replaces)
            names = names or call(partial(_write_part, staging, layout, 0, iter(())))[0]
            call(partial(staging.publish_parts, {name: name for name in names}))
    finally:
        with suppress(LrsparkError):
            call(staging.discard)
    return tally


def _through_spark(
    blocks: SparkBlocks, request: WriteRequest, layout: Format, save: Callable[[Any], None], replaces: bool
) -> Tally | None:
    """Spark's writer returns nothing from its tasks, so the tally takes a pass of its own."""
    spark, feed, count = blocks.spark, blocks.feed, blocks.partitions
    schema = types.StructType().add("c0", "string") if isinstance(layout, Delimited) else _sent(layout)
    tally = blocks.map(request.scorer).fold(operator.itemgetter(1))
    request.approve(tally, replaces)
    with blocks.running("writing scores"), settings(spark, _GREGORIAN):
        frame = feed.frame if isinstance(feed, Batches) else spark.range(0, count, 1, count)
        work = backend(spark).broadcast((Pass(blocks.origin, (*blocks.steps, request.scorer)), layout))
        try:
            scored = frame.mapInArrow(partial(_scored_batches, work), schema)
            save(scored if isinstance(layout, Delimited) else _restored(scored, layout))
        finally:
            work.destroy()
    return tally


def _save(layout: Format, folder: str, scored: Any) -> None:
    if isinstance(layout, Delimited):
        # A session's limit on a file's rows would leave files without a header.
        writer = scored.write.option("maxRecordsPerFile", 0)
        writer.text(hadoop_uri(folder), compression="gzip" if layout.is_compressed else "none")
    else:
        scored.write.parquet(hadoop_uri(folder))


def _is_stored(own: types.StructField) -> bool:
    """Whether a DataFrame's column is written in its own type. Others that Arrow cannot carry become text."""
    return arrow_type(own.dataType) is not None or isinstance(own.dataType, types.YearMonthIntervalType)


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


def _write_partition(staging: Staging, layout: Format, scored: Iterator[Any]) -> Any:
    first = next(scored, None)
    return first and _write_part(staging, layout, partition_number(), chain([first], scored))


def _write_part(staging: Staging, layout: Format, number: int, scored: Iterator[Any]) -> Any:
    name = part_name(number, token(), layout.extension)
    total = None
    # An OSError is left to Spark, which tries the task again.
    with staging.create(name) as sink, layout.writer(sink) as append:
        for table, tally in scored:
            append(layout.encode(table))
            total = merge(total, tally)
    return [name], total


def _scored_batches(work: Broadcast, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    scoring, layout = work.open()
    for _, scored in scoring.blocks(batches):
        tables = (table for table, _ in scored)
        if isinstance(layout, Delimited):
            texts = chain(
                [delimited.header(layout.schema.names, layout.separator)], map(layout.lines, tables)
            )
            # Spark's text writer ends each value with a line break.
            yield from (
                pa.record_batch([pa.array([text.to_pybytes()[:-1]], pa.string())], ["c0"]) for text in texts
            )
        else:
            carried = pa.schema([(field.name, arrow_type(field.dataType)) for field in _sent(layout)])
            yield from chain.from_iterable(layout.encode(each).cast(carried).to_batches() for each in tables)

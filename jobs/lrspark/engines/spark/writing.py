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

from lrcore.errors import LrsparkError, UsageError
from lrcore.seam import Rows, merge
from lrspark.engines.source import Scorer, Tally
from lrspark.engines.spark.blocks import SparkBlocks, on_executor
from lrspark.engines.spark.channels import Batches
from lrspark.engines.spark.frames import arrow_type
from lrspark.engines.spark.hadoop import HadoopStorage
from lrspark.engines.spark.places import arrow_reaches, hadoop_uri, qualified, shares_our_disk
from lrspark.engines.spark.runtime import Parcel, is_connect, job, settings
from lrspark.engines.spark.scoring import spark_field
from lrspark.engines.spark.tasks import partition_number
from lrspark.output import delimited
from lrspark.output.formats import Delimited, Format, format_for
from lrspark.output.guard import part_name, refuse_overlap
from lrspark.output.publish import Staging, token
from lrspark.output.storage import ArrowStorage, explaining, is_local

_SPARK_SCHEMA_KEY = "org.apache.spark.sql.parquet.row.metadata"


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

    def _spark_schema(self) -> types.StructType:
        kept = {name: self.own_fields.get(name) for name in self.scorer.kept}
        carried = {name: own for name, own in kept.items() if own and arrow_type(own.dataType) is not None}
        return types.StructType(
            [carried.get(field.name) or spark_field(field) for field in self.scorer.schema]
        )

    def _schema(self) -> pa.Schema:
        """Spark reads a vector back as one only if the file's footer says so."""
        kinds = [self.own_fields[name].dataType for name in self.scorer.kept if name in self.own_fields]
        if any('"udt"' in kind.json() for kind in kinds):
            return self.scorer.schema.with_metadata({_SPARK_SCHEMA_KEY: self._spark_schema().json()})
        return self.scorer.schema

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
        schema = (
            types.StructType().add("c0", "string") if isinstance(layout, Delimited) else self._spark_schema()
        )
        tally = self.blocks.map(self.scorer).fold(itemgetter(1))
        if tally is not None:
            self.approve(tally)
        with job(spark, "writing scores"), settings(spark, feed.settings):
            count = self.blocks.partitions
            frame = feed.frame if isinstance(feed, Batches) else spark.range(0, count, 1, count)
            parcel = Parcel(spark, (self.blocks.origin, self.scorer, layout))
            try:
                scored = frame.mapInArrow(partial(_scored_batches, parcel), schema)
                if isinstance(layout, Delimited):
                    # A session's limit on a file's rows would leave files without a header.
                    scored.write.option("maxRecordsPerFile", 0).text(
                        hadoop_uri(folder), compression="gzip" if layout.is_compressed else "none"
                    )
                else:
                    scored.write.parquet(hadoop_uri(folder))
            finally:
                parcel.destroy()
        return tally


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


def _scored_batches(parcel: Parcel, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    origin, scorer, layout = parcel.open()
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
            carried = pa.schema([(f.name, arrow_type(spark_field(f).dataType)) for f in layout.schema])
            yield from chain.from_iterable(table.cast(carried).to_batches() for table in tables)

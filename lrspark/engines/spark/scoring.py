"""Scoring a DataFrame: a lazy Arrow map."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.pandas.types import from_arrow_type

from lrcore.dataset import Rows
from lrcore.errors import DataError
from lrcore.score.scorer import Scorer
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.failures import explained
from lrspark.engines.spark.frames import Transfer, arrow_type, frame_schema
from lrspark.engines.spark.runtime import Broadcast


def spark_field(field: pa.Field) -> types.StructField:
    try:
        return types.StructField(field.name, from_arrow_type(field.type, prefer_timestamp_ntz=True))
    except TypeError:
        raise DataError(
            f"Column {field.name!r} is {field.type}, which Spark has no type for. Cast it."
        ) from None


def score_frame(frame: Any, scorer: Scorer) -> Any:
    """The kept columns with their own types and metadata, then the scores. Works on a stream too."""
    spark = backend(frame.sparkSession)
    with explained("planning the scoring"):
        spark.ship_code()
        available = {field.name: field for field in frame_schema(frame)}
        schema = pa.schema([available[name] for name in scorer.columns])
        transfer, sent = Transfer.plan(frame, schema, apart=scorer.kept)
        own = {field.name: field for field in frame.schema}
        fields = [*(own[name] for name in scorer.kept), *map(spark_field, scorer.added)]
        as_text = [arrow_type(field.dataType) is None for field in fields]
        returned = types.StructType()
        for place, (field, text) in enumerate(zip(fields, as_text, strict=True)):
            returned.add(f"c{place}", types.StringType() if text else field.dataType, True, field.metadata)
        # The model travels apart, so that DataFrames of any columns share it.
        bare: Any = copy(scorer)
        model = vars(bare).pop("model")
        task = partial(
            _score_batches, spark.lasting_broadcast(model), spark.lasting_broadcast((transfer, bare))
        )
        scored = sent.mapInArrow(spark.for_stream(task) if frame.isStreaming else task, returned)
        if any(as_text):
            cells = [scored[place] for place in range(len(fields))]
            typed = zip(cells, fields, as_text, strict=True)
            scored = scored.select([cell.cast(own.dataType) if text else cell for cell, own, text in typed])
        return scored.toDF(*(field.name for field in fields))


def _score_batches(
    model: Broadcast, rest: Broadcast, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    transfer, scorer = rest.open()
    scorer.model = model.open()
    kept = len(scorer.kept)
    for batch in batches:
        if batch.num_rows:
            given = transfer.table(pa.Table.from_batches([batch]))
            arrays = [
                given.column(place).chunk(0) if place in transfer.vectors else column
                for place, column in zip(transfer.single[:kept], batch.columns, strict=False)
            ]
            arrays += map(_for_jvm, scorer(Rows(given))[0].columns[kept:])
            yield pa.record_batch(arrays, [f"c{place}" for place in range(len(arrays))])


def _for_jvm(column: pa.ChunkedArray) -> pa.Array:
    array = column.combine_chunks()
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    return array.cast(pa.string()) if pa.types.is_large_string(array.type) else array

"""A table or DataFrame that is only a scan of Parquet files, read by the tasks as paths are."""

from dataclasses import replace
from typing import Any

from lrcore.errors import DataError
from lrcore.score.margins import Tally
from lrspark.engines.derived import Derived, DerivedSource
from lrspark.engines.source import WriteRequest
from lrspark.engines.spark import vectors
from lrspark.engines.spark.failures import SPARK_ERRORS, explained, reason
from lrspark.engines.spark.frames import frame_schema
from lrspark.engines.spark.places import arrow_reaches, one_in_each_store, qualified
from lrspark.engines.spark.plans import Scan, Vector, input_places, proven_scan
from lrspark.engines.spark.sources import FileSource
from lrspark.engines.spark.writing import write_scores
from lrspark.engines.spark.zones import with_session_zone
from lrspark.sources.declared import Unproven, open_declared
from lrspark.sources.file import respelt
from lrspark.sources.files import Files


class ScanSource(DerivedSource):
    """Making one raises Unproven unless its rows are sure to be the DataFrame's.

    With `allows_vectors`, a column may be an assembler's, and is then an array of doubles.
    """

    def __init__(self, frame: Any, what: str, reader: str = "auto", allows_vectors: bool = False) -> None:
        spark, self._frame = frame.sparkSession, frame
        if len(set(frame.columns)) < len(frame.columns):
            raise Unproven("two columns have one name")
        try:
            scan = proven_scan(frame, allows_vectors)
            files = _opened(spark, scan, reader)
        except (*SPARK_ERRORS, DataError, OSError, RecursionError) as error:
            raise Unproven(reason(error)) from error  # Spark's reader either copes, or reports it
        schema = with_session_zone(frame_schema(frame), spark)
        columns = [
            Derived(field.with_type(vectors.ARRAYS), output.inputs, vectors.assemble)
            if isinstance(output, Vector)
            else Derived(field, (output,))
            for field, output in zip(schema, scan.outputs, strict=True)
        ]
        super().__init__(FileSource(spark, files, ()), columns, schema.metadata)
        self.assembled = {column.field.name for column in columns if column.compute}
        self.description = f"{what}, {self.description}"

    def write(self, request: WriteRequest) -> Tally | None:
        with explained("listing the input"):
            inputs = input_places(self._frame)
        return write_scores(self.rows(request.scorer.columns), request, inputs, self._frame)


def _opened(spark: Any, scan: Scan, reader: str) -> Files:
    listed = [replace(file, name=qualified(spark, file.name)) for file in scan.files]
    if not listed or not scan.outputs:
        raise Unproven("it has no files, or no columns")
    samples = one_in_each_store(file.name for file in listed)
    if reader != "arrow" and not all(arrow_reaches(spark, place) for place in samples):
        raise Unproven("only Hadoop's connectors reach its files")
    listed = [replace(file, name=respelt(file.name)) for file in listed]
    return open_declared(scan.declaration, listed, scan.where)

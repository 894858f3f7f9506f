"""The Spark engine. Importing this package does not import pyspark."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lrspark.engines.source import Source
    from lrspark.sources.options import ReadOptions


def open_source(
    spark: Any, data: Any, options: "ReadOptions", reader: str = "auto", may_be_absent: Sequence[str] = ()
) -> "Source":
    """`data` is a list of paths, `["table:NAME"]` or a DataFrame; `reader` is auto, arrow or spark."""
    from lrspark.engines.spark.readers import choose_source

    return choose_source(spark, data, options, reader, may_be_absent)

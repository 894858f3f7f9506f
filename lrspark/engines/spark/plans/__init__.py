"""All that is read from Spark's plans."""

from lrspark.engines.spark.plans.assemblers import Assembled, assembled
from lrspark.engines.spark.plans.inputs import input_places, input_tables
from lrspark.engines.spark.plans.scans import Scan, Vector, proven_scan
from lrspark.engines.spark.plans.trees import quoted

__all__ = [
    "Assembled",
    "Scan",
    "Vector",
    "assembled",
    "input_places",
    "input_tables",
    "proven_scan",
    "quoted",
]

"""Work that opening some files needs, done in tasks, so that the driver does not read them through."""

import pickle
from collections.abc import Iterator, Sequence
from functools import partial
from operator import call
from typing import Any

from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.blocks import SparkBlocks
from lrspark.engines.spark.growth import shares_of
from lrspark.engines.spark.tasks import partition_number
from lrspark.sources.scans import Scan, in_threads

WORTH_A_JOB = 32 << 20  # fewer bytes are read sooner than tasks start


def _own_scans(shares: Sequence[bytes], _: Iterator[Any]) -> Iterator[tuple[int, Iterator[Any]]]:
    yield partition_number(), map(call, pickle.loads(shares[partition_number()]))


def _scanning(result: Any) -> list[Any]:
    return [result]


def scan_in_tasks(spark: Any, scans: Sequence[Scan]) -> list[Any]:
    if sum(scan.size for scan in scans) < WORTH_A_JOB:
        return in_threads(scans)
    shares = shares_of(spark, scans)
    blocks = SparkBlocks(
        spark, backend(spark).idle_tasks(len(shares)), partial(_own_scans, shares), len(shares)
    )
    return blocks.fold(_scanning)

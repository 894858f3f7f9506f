"""Getting a pass's results to the driver, whose memory must not grow with the number of partitions."""

from collections.abc import Iterable
from functools import partial

from lrcore.dataset import total_of
from lrspark.engines.spark import tasks, wire
from lrspark.engines.spark.backends import backend
from lrspark.engines.spark.channels import Channel, FrameChannel
from lrspark.engines.spark.runtime import settings

FAN = 32  # results that one task, or the driver, merges
_DRIVER_BYTES = 256 << 20  # of results at once: a quarter of Spark's default spark.driver.maxResultSize
_SMALL_BYTES = 16 << 20  # so little in all that fetching it beats a shuffle, however many the partitions
_NO_LIMIT = 2**62


def merged(results: Channel, partitions: int | None, size: int | None) -> tuple[object, int]:
    """The total in partition order, and its size in bytes. `size` is that of an earlier, similar total."""
    if partitions is not None and _fits_driver(partitions, size):
        records = list(results.small_results(_DRIVER_BYTES // max(partitions, 1)))
        if _largest(records) * partitions <= _DRIVER_BYTES:
            return _total(records)
    remaining = FAN * FAN if partitions is None else partitions
    # On Connect the pass is part of the same query, and its rows would come in these tiny batches too.
    with settings(results.spark, {} if isinstance(results, FrameChannel) else FrameChannel.settings):
        while remaining > FAN:
            remaining = -(-remaining // FAN)
            results = _merge_neighbours(results, FAN, remaining)
        return _total(_merge_neighbours(results, _NO_LIMIT, 1).small_results(_NO_LIMIT))


def _fits_driver(partitions: int, size: int | None) -> bool:
    if partitions <= FAN:
        return partitions * (size or 0) <= _DRIVER_BYTES
    return size is not None and partitions * size <= _SMALL_BYTES


def _largest(records: list[bytes]) -> int:
    return max((wire.HEADER.unpack_from(record)[-1] for record in records), default=0)


def _total(records: Iterable[bytes]) -> tuple[object, int]:
    ordered = sorted(records, key=lambda record: record[: wire.HEADER.size])
    return total_of(message.value() for message in wire.messages(ordered)), _largest(ordered)


def _merge_neighbours(results: Channel, fan: int, mergers: int) -> Channel:
    frame = results.frame.where(wire.small_results_sql(_NO_LIMIT))
    keyed = frame.selectExpr(
        "value", f"{wire.PARTITION_SQL} div {fan} AS merger", f"{wire.HEADER_SQL} AS place"
    )
    gathered = keyed.repartition(mergers, "merger").sortWithinPartitions("place").select("value")
    work = backend(results.spark).broadcast(tasks.Pass(tasks.Stored(wire.RESULT, fan)), _NO_LIMIT)
    return backend(results.spark).channel(gathered).pipe(partial(tasks.run, work))

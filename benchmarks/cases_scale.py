"""How time and memory grow. Memory is read from /proc, so these need Linux."""

import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median_low
from unittest.mock import patch

import mllib
import ours
from cases_process import run, training_flags
from measure import Data, Row, scratch
from tables import make

import lrspark

MB = 2**20
CAP_MB = 1024  # dense holds 1,526 MB of numbers
WORKER_MB = 1024
DRIVER_GROWTH = 1.25
WATCHED = """
import sys
from lrspark.cli.main import main
status = main()
print(open("/proc/self/status").read())
sys.exit(status)
"""
# The cap comes before any import, so that it binds the whole process.
CAPPED = f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({CAP_MB * MB}, {CAP_MB * MB})){WATCHED}"


def peak_mb(status):
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


def tenfold(side, larger, clock, needs=()):
    small, large = (clock.time(side, table, needs) for table in ("dense_tenth", larger))
    growth = large.seconds / small.seconds
    figures = f"{growth:.1f} times the {small.seconds:.2f} s of a tenth"
    return Row(seconds=large.seconds, target="11 times", met=growth <= 11, quality=figures)


def capped(arguments, clock):
    data = Data("dense", clock.scale)
    timed = clock.best(partial(run, sys.executable, "-c", CAPPED, *arguments(data)))
    peak, size = peak_mb(timed.result), data.rows * len(data.features) * 8 // MB
    figures = f"peak {peak:,} MB on {size:,} MB of numbers"
    return Row(seconds=timed.seconds, target=f"{CAP_MB} MB cap", met=peak < CAP_MB, quality=figures)


def at_a_limit(table, clock):
    """The default search, as a whole process."""
    data, model = Data(table, clock.scale), scratch("model.json")
    flags = ["train", "logistic", data.path, "--target", "y", "--features", *data.features, "--model", model]
    timed = clock.best(partial(run, sys.executable, "-c", WATCHED, *flags))
    trained = lrspark.load(model)
    figures = (
        f"{trained.encoding.width:,} terms, {len(trained.classes):,} classes; "
        f"{timed.seconds:.0f} s, peak {peak_mb(timed.result):,} MB"
    )
    details = trained.details
    return Row(
        seconds=timed.seconds,
        target="converges",
        met=details["converged"],
        passes=details["passes"],
        quality=figures,
    )


def training(data):
    return ["train", *training_flags(data), "--model", scratch("model.json")]


def scoring(data):
    lrspark.save(ours.trained(data.small()), scratch("model.json"))
    return ["score", scratch("model.json"), data.path, "--output", scratch("all.parquet"), "--overwrite"]


def descendants(process):
    with suppress(OSError):  # it may have ended
        for listing in Path(f"/proc/{process}/task").glob("*/children"):
            with suppress(OSError):
                for child in listing.read_text().split():
                    yield child
                    yield from descendants(child)


def worker_peaks():
    for process in descendants("self"):
        with suppress(OSError, TypeError):
            if b"pyspark.daemon" in Path(f"/proc/{process}/cmdline").read_bytes():
                yield peak_mb(Path(f"/proc/{process}/status").read_text())


def cached_bytes(spark, disks):
    """In Spark's own store, and in the files that tasks keep beside it."""
    stores = spark.sparkContext._jsc.sc().getRDDStorageInfo()
    stores = [each for each in stores if each.name() == "lrspark blocks"]
    files = [path for disk in disks for path in Path(disk).glob("lrspark-*/*/*")]
    return sum(each.memSize() + each.diskSize() for each in stores) + sum(
        path.stat().st_size for path in files
    )


def footprint(table, clock):
    """The peak of any Python worker in the session so far, and the bytes cached and returned."""
    from lrspark.engines.spark import blocks

    data, spark, merged = Data(table, clock.scale), mllib.session(), blocks.merged
    returned, cached, peaks = [], [], []
    disks = spark.sparkContext.range(1).flatMap(lambda _: os.environ["SPARK_LOCAL_DIRS"].split(",")).collect()

    def watched(*arguments):
        total, size = merged(*arguments)
        returned.append(size)
        cached.append(cached_bytes(spark, disks))
        peaks.extend(worker_peaks())
        return total, size

    with patch.object(blocks, "merged", watched):
        fit = ours.logistic(data, spark=spark)
    figures = (
        f"worker peak {max(peaks)} MB; {max(cached) / data.rows:.0f} bytes cached a row; "
        f"a task returns {median_low(returned):,} bytes in the median job, {max(returned):,} at most"
    )
    details = {"rows": data.rows, "bytes cached after each job": cached, "bytes a task returned": returned}
    met = max(peaks) < WORKER_MB
    return Row(target=f"{WORKER_MB} MB", met=met, passes=fit.passes, quality=figures, details=details)


def driver_peaks(data, partitions):
    """Python's peak, and the JVM's live heap afterwards. In local mode the JVM's peak is the executors'."""
    spark = mllib.session()
    ours.logistic(data, mllib.scan(data.path).repartition(partitions))
    runtime = spark._jvm.java.lang.Runtime.getRuntime()
    runtime.gc()
    peaks = (
        peak_mb(Path("/proc/self/status").read_text()),
        (runtime.totalMemory() - runtime.freeMemory()) // MB,
    )
    spark.stop()
    return peaks


def driver(clock):
    data = Data("large_parquet", clock.scale)
    counts = 20, max(40, round(2000 * clock.scale))
    make(data.name, data.scale)  # here, so that making it counts towards neither peak
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        few, many = pool.map(partial(driver_peaks, data), counts)
    figures = (
        f"at {counts[0]} and {counts[1]:,} partitions: Python peak {few[0]} and {many[0]} MB, "
        f"live JVM heap {few[1]} and {many[1]} MB"
    )
    return Row(target=f"{DRIVER_GROWTH} times", met=many[0] <= few[0] * DRIVER_GROWTH, quality=figures)


LOCAL = {
    "scale/10x-rows-logistic": partial(tenfold, ours.logistic, "dense"),
    "scale/10x-rows-simple": partial(tenfold, ours.simple, "dense"),
    "scale/10x-rows-score": partial(tenfold, ours.score, "dense", needs=(ours.trained,)),
    "scale/10x-columns-simple": partial(tenfold, ours.simple, "columns_500"),
}
SPARK = {
    "scale/spark-footprint-dense": partial(footprint, "dense"),
    "scale/spark-footprint-clicks": partial(footprint, "clicks"),
}
PROCESS = {
    "scale/capped-train": partial(capped, training),
    "scale/capped-score": partial(capped, scoring),
    "scale/10000-columns": partial(at_a_limit, "columns_10000"),
    "scale/1000-classes": partial(at_a_limit, "classes_1000"),
    "scale/5M-features": partial(at_a_limit, "levels_5000000"),
    "scale/driver-2000-partitions": driver,
}

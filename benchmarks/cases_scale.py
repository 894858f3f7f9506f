"""How time and memory grow. Memory is read from /proc, so these need Linux."""

import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median_low

import mllib
import ours
from cases_process import run, training_flags
from measure import Data, Row, Runs, scratch
from tables import make

import lrspark

MB = 2**20
CAP_MB = 1024  # dense holds 1,526 MB of numbers
WORKER_MB = 1024
CONTAINER_MB = 1408  # what YARN gives an executor with Spark's default memory
CONTAINER_ROWS = 1_500_000
DRIVER_GROWTH = 1.25
PYTHON = sys.executable, "-P", "-c"  # without -P, the current folder would come before PYTHONPATH
WATCHED = """
import runpy
try:
    runpy.run_module("lrspark", run_name="__main__")
finally:
    print(open("/proc/self/status").read())
"""
# The cap comes before any import, so that it binds the whole process.
CAPPED = f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({CAP_MB * MB}, {CAP_MB * MB})){WATCHED}"


def peak_mb(status):
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


def tenfold(side, larger, clock, needs=(), smaller="dense_tenth"):
    count, small, large = clock.best(*(clock.runs(side, table, needs) for table in (smaller, larger)))
    growth = large / small
    figures = f"{growth:.1f} times the {small:.2f} s of a tenth"
    return Row(seconds=large, runs=count, target="11 times", met=growth <= 11, quality=figures)


def capped(arguments, clock, table="dense"):
    data = Data(table, clock.scale)
    runs = Runs(partial(run, *PYTHON, CAPPED, *arguments(data)))
    peak, size = peak_mb(runs.result), data.rows * len(data.features) * 8 // MB
    figures = f"peak {peak:,} MB on {size:,} MB of numbers"
    return Row(seconds=runs.best_of(1), runs=1, target=f"{CAP_MB} MB cap", met=peak < CAP_MB, quality=figures)


def default_training(data):
    model = scratch("model.json")
    return ["train", "logistic", data.path, "--target", "y", "--features", *data.features, "--model", model]


def at_a_limit(table, clock):
    """The default search, as a whole process."""
    data, model = Data(table, clock.scale), scratch("model.json")
    runs = Runs(partial(run, *PYTHON, WATCHED, *default_training(data)))
    trained = lrspark.load(model).describe()
    classes, coefficients = len(trained["classes"]), trained["coefficients"]
    terms = len(coefficients if classes == 2 else next(iter(coefficients.values())))
    return Row(
        seconds=runs.best_of(1),
        runs=1,
        target="converges",
        met=trained["converged"],
        passes=trained["passes"],
        quality=f"{terms:,} terms, {classes:,} classes; peak {peak_mb(runs.result):,} MB",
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


def memory_of(command, measure):
    """In MB, for each of our processes whose command line holds this text."""
    for process in descendants("self"):
        with suppress(OSError, TypeError):
            if command in Path(f"/proc/{process}/cmdline").read_bytes():
                yield (
                    int(re.search(rf"{measure}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1])
                    // 1024
                )


def worker_peaks():
    return memory_of(b"pyspark.daemon", "VmHWM")


def held_bytes(spark, disks):
    """In the memory of Spark's store, and in all files on the executors' disks."""
    total = sum(each.memSize() for each in spark.sparkContext._jsc.sc().getRDDStorageInfo())
    for folder, _, names in (entry for disk in disks for entry in os.walk(disk)):
        for name in names:
            with suppress(OSError):  # it may have been deleted
                total += os.path.getsize(os.path.join(folder, name))
    return total


def returned_bytes(context, group):
    """What a task of each stage sent to the driver, on average."""
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
    for job in tracker.getJobIdsForGroup(group):
        for stage in map(store.lastStageAttempt, tracker.getJobInfo(job).stageIds):
            if stage.numCompleteTasks():
                yield stage.resultSize() // stage.numCompleteTasks()


def footprint(table, clock, side=ours.logistic):
    """The peak of any Python worker in the session so far, and the bytes cached and returned."""
    data, spark = Data(table, clock.scale), mllib.session()
    context = spark.sparkContext
    disks = context.range(1).flatMap(lambda _: os.environ["SPARK_LOCAL_DIRS"].split(",")).collect()
    held, peaks = [held_bytes(spark, disks)], []

    def train():
        context.setJobGroup(f"footprint of {table}", "")
        return side(data, spark=spark)

    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(train)
        while not fitting.done():
            wait([fitting], timeout=0.05)
            held.append(held_bytes(spark, disks))
            peaks.extend(worker_peaks())
    passes, returned = fitting.result().passes, list(returned_bytes(context, f"footprint of {table}"))
    figures = (
        f"worker peak {max(peaks)} MB; {(max(held) - min(held)) / data.rows:.0f} bytes cached a row; "
        f"a task returns {median_low(returned):,} bytes in the median stage, {max(returned):,} at most"
    )
    return Row(target=f"{WORKER_MB} MB", met=max(peaks) < WORKER_MB, passes=passes, quality=figures)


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


def container_peak(data):
    """The JVM's and Python's resident memory when their sum was highest, counted as YARN counts it."""
    import pyspark

    os.environ.update(SPARK_HOME=os.path.dirname(pyspark.__file__), SPARK_SCALA_VERSION="2.13")
    mllib.SETTINGS.update({"spark.master": "local-cluster[1,1,1024]", "spark.driver.memory": "1g"})
    del mllib.SETTINGS["spark.sql.files.maxPartitionBytes"]
    frame, samples = mllib.filtered(data.path).where(f"id < {CONTAINER_ROWS}"), []
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(lrspark.train_logistic, frame, "y", features=data.features)
        while wait([fitting], timeout=0.05).not_done:
            samples.append(
                [sum(memory_of(each, "VmRSS")) for each in (b"ExecutorBackend", b"pyspark.daemon")]
            )
    mllib.session().stop()
    fitting.result()
    return max(samples, key=sum)


def container(clock):
    data = Data("dense", clock.scale)
    make(data.name, data.scale)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        jvm, python = pool.submit(container_peak, data).result()
    figures = f"peak {jvm + python:,} MB: JVM {jvm:,}, Python {python:,}"
    return Row(target=f"{CONTAINER_MB:,} MB", met=jvm + python < CONTAINER_MB, quality=figures)


LOCAL = {
    "scale/10x-rows-logistic": partial(tenfold, ours.logistic, "dense"),
    "scale/10x-rows-shapes": partial(tenfold, ours.default, "bent", smaller="bent_tenth"),
    "scale/10x-rows-simple": partial(tenfold, ours.simple, "dense"),
    "scale/10x-rows-score": partial(tenfold, ours.score, "dense", needs=(ours.trained,)),
    "scale/10x-columns-simple": partial(tenfold, ours.simple, "columns_500"),
}
SPARK = {
    "scale/spark-footprint-dense": partial(footprint, "dense"),
    "scale/spark-footprint-clicks": partial(footprint, "clicks"),
    "scale/spark-footprint-shapes": partial(footprint, "bent", side=ours.default),
}
PROCESS = {
    "scale/capped-train": partial(capped, training),
    "scale/capped-train-shapes": partial(capped, default_training, table="bent"),
    "scale/capped-score": partial(capped, scoring),
    "scale/10000-columns": partial(at_a_limit, "columns_10000"),
    "scale/1000-classes": partial(at_a_limit, "classes_1000"),
    "scale/5M-features": partial(at_a_limit, "levels_5000000"),
    "scale/default-executor-dataframe": container,
    "scale/driver-2000-partitions": driver,
}

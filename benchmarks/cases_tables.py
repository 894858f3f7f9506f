"""Delta tables and --where, in the warm Spark session."""

import os
import shutil
from functools import cache
from pathlib import Path

import mllib
import ours
import pyarrow.parquet as pq
from cases_spark import LOGISTIC
from judges import training_loss
from measure import Race

DAYS = 40


def derived(data, suffix, write):
    """A folder beside the table's own, written once."""
    folder = Path(f"{data.path}-{suffix}")
    if not folder.exists():
        unfinished = folder.with_name(f"{folder.name}.unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        write(sorted(Path(data.path).glob("*.parquet")), unfinished)
        unfinished.rename(folder)
        os.sync()  # or the writing would go on during a timing
    return str(folder)


def link_with_log(files, folder):
    from deltalake import convert_to_deltalake

    for file in files:
        os.link(file, folder / file.name)
    convert_to_deltalake(folder)


def write_days(files, folder):
    each = DAYS // len(files)
    for number, table in enumerate(map(pq.read_table, files)):
        for part in range(each):
            start, stop = (len(table) * end // each for end in (part, part + 1))
            (day := folder / f"day={number * each + part}").mkdir()
            pq.write_table(table[start:stop], day / "part.parquet", use_dictionary=False)


@cache
def delta(data):
    return derived(data, "delta", link_with_log)


@cache
def days(data):
    return derived(data, "days", write_days)


def from_delta(data):
    return ours.logistic(data, delta(data), spark=mllib.session())


def all_days(data, **keywords):
    return ours.logistic(data, days(data), spark=mllib.session(), **keywords)


def last_days(data):
    return all_days(data, where=f"day >= {DAYS - DAYS // 10}")


def tenth_of_rows(data, kept, whole):
    mine, other = (fit.describe()["rows"] for fit in (kept, whole))
    return abs(10 * mine - other) <= 10 * DAYS, f"{mine:,} rows of {other:,}"


CASES = {
    "spark/logistic-delta": Race("dense", from_delta, LOGISTIC, training_loss, 16, needs=(delta,)),
    "spark/where": Race(
        "dense", last_days, {"Ours on all partitions": all_days}, tenth_of_rows, 4, needs=(days,)
    ),
}

"""Runs lrspark and its peers on the same files and cores, from files to result, and prints a table."""

import argparse
import json
import logging
import os
import platform
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict
from fnmatch import fnmatch
from functools import cache
from importlib.metadata import distributions
from multiprocessing import get_context
from pathlib import Path

import cases_local
import cases_process
import cases_quality
import cases_scale
import cases_spark
from measure import Clock, Row

# Each has a process to itself, so that the local engine never shares memory with a JVM.
SESSIONS = (
    cases_local.CASES | cases_quality.CASES | cases_scale.LOCAL,
    cases_spark.CASES | cases_scale.SPARK,
    cases_process.CASES | cases_scale.PROCESS,
)
CASES = {name: case for session in SESSIONS for name, case in session.items()}
LIBRARIES = "lrspark numpy scipy pyarrow pandas pyspark scikit-learn glum statsmodels vowpalwabbit"
COLUMNS = "Work", "Peer", "Peer, s", "Ours, s", "Ratio", "Target", "Met?", "Passes", "Quality"


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next((line.partition(": ")[2] for line in lines if "model name" in line), platform.machine())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    installed = {each.name.lower(): each.version for each in distributions()}
    versions = ", ".join(f"{name} {installed.get(name, 'absent')}" for name in LIBRARIES.split())
    try:
        java = cases_process.run("java", "--version").splitlines()[0]
    except (OSError, RuntimeError):
        java = "no Java"
    system = f"{platform.system()}, Python {platform.python_version()}, {java}"
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GB. {system}. {versions}."


@cache
def clock(scale, repeat):
    logging.getLogger("lrspark").setLevel(logging.ERROR)
    return Clock(scale, repeat)


def attempt(name, scale, repeat):
    try:
        return CASES[name](clock(scale, repeat))
    except Exception as error:
        traceback.print_exc()
        return Row(met=False, quality=f"FAILED: {type(error).__name__}: {' '.join(str(error).split())[:200]}")


def results(names, scale, repeat):
    """The name, row and total seconds of each case. A process that dies loses one case, and is replaced."""
    waiting = list(names)
    while waiting:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            while waiting:
                name, start = waiting.pop(0), time.perf_counter()
                try:
                    yield (
                        name,
                        pool.submit(attempt, name, scale, repeat).result(),
                        time.perf_counter() - start,
                    )
                except BrokenProcessPool:
                    yield (
                        name,
                        Row(met=False, quality="FAILED: its process died"),
                        time.perf_counter() - start,
                    )
                    break


def show(*cells):
    print("|", " | ".join(str(cell or "").replace("|", "/") for cell in cells), "|", flush=True)


def show_row(name, row):
    times = [seconds and f"{seconds:.3g}" for seconds in (row.peer_seconds, row.seconds)]
    ratio = row.peer_seconds and f"{row.peer_seconds / row.seconds:.2f}x"
    met = {True: "yes", False: "**no**", None: ""}[row.met]
    show(name, row.peer, *times, ratio, row.target, met, row.passes, row.quality)


def append(path, entry):
    entries = json.loads(path.read_text()) if path.exists() else []
    unfinished = path.with_name(f"{path.name}.unfinished")
    unfinished.write_text(json.dumps([*entries, entry], indent=1))
    unfinished.replace(path)


def matches(name, pattern):
    return fnmatch(name, pattern) or fnmatch(name, f"{pattern}/*")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help="groups or cases, such as local or '*/clicks*'"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each table's rows")
    parser.add_argument(
        "--repeat", type=int, default=3, help="runs of each side, or fewer once they took 10 s"
    )
    parser.add_argument("--list", action="store_true", help="name the cases and run none")
    parser.add_argument("--json", type=Path, help="a list to which each result is appended")
    options = parser.parse_args()
    for pattern in options.patterns:
        if not any(matches(name, pattern) for name in CASES):
            parser.error(f"No case matches {pattern!r}. See --list.")
    chosen = [name for name in CASES if any(matches(name, pattern) for pattern in options.patterns)]
    if options.list:
        print(*chosen, sep="\n")
        return 0
    context = {"scale": options.scale, "repeat": options.repeat, "machine": machine()}
    print(f"{context['machine']}\n\nScale {options.scale:g}, best of up to {options.repeat} runs.\n")
    show(*COLUMNS)
    show(*["---"] * len(COLUMNS))
    has_failed = False
    for session in SESSIONS:
        for name, row, seconds in results(filter(session.get, chosen), options.scale, options.repeat):
            show_row(name, row)
            has_failed |= row.quality.startswith("FAILED")
            if options.json:
                append(options.json, {"case": name, **asdict(row), "case_seconds": seconds, **context})
    return int(has_failed)


if __name__ == "__main__":
    raise SystemExit(main())

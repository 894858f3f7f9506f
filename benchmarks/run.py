"""Runs lrspark and its peers on the same files and cores, from files to result, and prints tables.

Progress and missed targets go to standard error, and the tables of docs/performance.md to standard output.
"""

import argparse
import json
import logging
import os
import platform
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, fields
from fnmatch import fnmatch
from functools import cache
from importlib.metadata import distributions
from multiprocessing import get_context
from pathlib import Path

import cases_default
import cases_formula
import cases_glm
import cases_inference
import cases_local
import cases_monitoring
import cases_monotone
import cases_process
import cases_quality
import cases_scale
import cases_serving
import cases_spark
import cases_tables
from measure import ENOUGH_SECONDS, Clock, Row
from results import miss, quality_section, section

import lrspark

# Each has a process to itself, so that the local engine never shares memory with a JVM.
SESSIONS = (
    cases_local.CASES
    | cases_local.OTHER_WORK
    | cases_formula.CASES
    | cases_inference.CASES
    | cases_monitoring.CASES
    | cases_monotone.CASES
    | cases_quality.CASES
    | cases_serving.CASES,
    cases_glm.LOCAL | cases_default.LOCAL | cases_default.TABLES | cases_scale.LOCAL,
    cases_spark.CASES | cases_tables.CASES | cases_glm.SPARK | cases_default.SPARK | cases_scale.SPARK,
    cases_process.CASES | cases_process.MAHOUT | cases_scale.PROCESS,
)
CASES = {name: case for session in SESSIONS for name, case in session.items()}
LIBRARIES = "lrspark numpy scipy pyarrow pandas pyspark scikit-learn glum statsmodels vowpalwabbit"
LIBRARIES += " lightgbm interpret-core"
SECTIONS = {
    "The default model": cases_default.LOCAL | cases_default.SPARK,
    "Spark": cases_spark.CASES | cases_tables.CASES,
    "One machine": cases_local.CASES,
    "Counts and costs": cases_glm.LOCAL | cases_glm.SPARK,
    "Formulas": cases_formula.CASES,
    "Standard errors and intervals": cases_inference.CASES,
    "Directions": cases_monotone.CASES,
    "Monitoring": cases_monitoring.CASES,
    "One row": cases_serving.CASES,
    "Whole processes": cases_process.CASES,
    "Other work": cases_local.OTHER_WORK | cases_process.MAHOUT,
    "Quality": cases_quality.CASES,
    "Scale": cases_scale.LOCAL | cases_scale.SPARK | cases_scale.PROCESS,
}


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
def clock(timing):
    logging.getLogger("lrspark").setLevel(logging.ERROR)
    return Clock(*timing)


def attempt(name, timing):
    try:
        return CASES[name](clock(timing))
    except Exception as error:
        traceback.print_exc()
        return Row(met=False, quality=f"FAILED: {type(error).__name__}: {' '.join(str(error).split())[:200]}")


def results(names, timing):
    """The name, row and total seconds of each case. A process that dies loses one case, and is replaced."""
    waiting = list(names)
    while waiting:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            while waiting:
                name, start = waiting.pop(0), time.perf_counter()
                try:
                    yield (
                        name,
                        pool.submit(attempt, name, timing).result(),
                        time.perf_counter() - start,
                    )
                except BrokenProcessPool:
                    yield (
                        name,
                        Row(met=False, quality="FAILED: its process died"),
                        time.perf_counter() - start,
                    )
                    break


def append(path, entry):
    entries = json.loads(path.read_text()) if path.exists() else []
    unfinished = path.with_name(f"{path.name}.unfinished")
    unfinished.write_text(json.dumps([*entries, entry], indent=1))
    unfinished.replace(path)


def matches(name, pattern):
    return fnmatch(name, pattern) or fnmatch(name, f"{pattern}/*")


def show(rows, context):
    """Returns the exit status."""
    scale = context["scale"]
    print(context["machine"] + ("" if scale == 1 else f" Rows are scaled by {scale:g}."))
    for title, cases in SECTIONS.items():
        if own := {name: rows[name] for name in cases if name in rows}:
            print(f"\n{section(title, own)}")
    if own := {name: rows[name] for name in cases_default.TABLES if name in rows}:
        print(f"\n{quality_section(own)}")
    for name, row in rows.items():
        if row.met is False:
            print(miss(name, row), file=sys.stderr)
    return int(any(row.quality.startswith("FAILED") for row in rows.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help="groups or cases, such as local or '*/clicks*'"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each table's rows")
    parser.add_argument(
        "--repeat",
        type=int,
        default=3,
        help=f"runs of each side, or as many as the slower can make in {ENOUGH_SECONDS} s",
    )
    parser.add_argument(
        "--ours-only", action="store_true", help="run no peer, to compare two commits through PYTHONPATH"
    )
    parser.add_argument("--list", action="store_true", help="name the cases and run none")
    parser.add_argument("--json", type=Path, help="a list to which each result is appended")
    parser.add_argument("--show", type=Path, help="print the tables of such a list, and run nothing")
    options = parser.parse_args()
    if options.show:
        entries = json.loads(options.show.read_text())
        names = [each.name for each in fields(Row)]
        return show({own["case"]: Row(*map(own.get, names)) for own in entries}, entries[-1])
    for pattern in options.patterns:
        if not any(matches(name, pattern) for name in CASES):
            parser.error(f"No case matches {pattern!r}. See --list.")
    chosen = [name for name in CASES if any(matches(name, pattern) for pattern in options.patterns)]
    if options.list:
        print(*chosen, sep="\n")
        return 0
    context = {"scale": options.scale, "repeat": options.repeat, "machine": machine()}
    timing, rows, start = (options.scale, options.repeat, options.ours_only), {}, time.perf_counter()
    print(f"Timing {Path(lrspark.__file__).parent}", file=sys.stderr)
    for session in SESSIONS:
        for name, row, seconds in results(filter(session.get, chosen), timing):
            rows[name] = row
            print(f"{len(rows)} of {len(chosen)}: {name} took {seconds:.0f} s", file=sys.stderr)
            if options.json:
                append(options.json, {"case": name, **asdict(row), "case_seconds": seconds, **context})
    print(f"All took {(time.perf_counter() - start) / 60:.1f} minutes.", file=sys.stderr)
    return show(rows, context)


if __name__ == "__main__":
    raise SystemExit(main())

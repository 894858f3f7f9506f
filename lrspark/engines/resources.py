"""The cores and memory that this process may really use."""

import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from lrcore.errors import UsageError
from lrcore.limits import Memory

MEMORY_VARIABLE = "LRSPARK_MEMORY_MB"
CGROUPS = Path("/sys/fs/cgroup")
MB = 2**20
WORKING_BYTES = 448 * MB  # what one thread needs to read and encode a block, Parquet's own buffers included
_DRIVER_BYTES = 256 * MB  # the sample, and the curves and pairs that are tried on it
_UNKNOWN_ROOM = 4096 * MB  # on Windows, where the standard library cannot ask
_LEAST_FOR_FITTING = 64 * MB  # a small model is always tried, however little room seems to be left


def _words(path: Path | str) -> list[str]:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode().split()
    except OSError:
        return []


@cache
def _cgroup_values(root: Path, *names: str) -> list[list[str]]:
    """The named control files of this process's cgroup and its ancestors, each of which binds it."""
    own = [Path(line[4:]) for line in _words("/proc/self/cgroup") if line.startswith("0::/")]
    groups = {Path(), *own, *(parent for path in own for parent in path.parents)}
    return [[word for name in names for word in _words(root / group / name)] for group in groups]


@cache
def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for quota in _cgroup_values(CGROUPS, "cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        if quota and quota[0].isdigit():
            cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return cores


def _free_bytes() -> Iterator[int]:
    """The room left under each cap on memory."""
    if sys.platform == "win32":
        yield _UNKNOWN_ROOM
        return
    import resource

    page = resource.getpagesize()
    pages = _words("/proc/self/statm") or ["0"] * 6
    mapped, resident, data = (int(pages[field]) * page for field in (0, 1, 5))
    yield os.sysconf("SC_PHYS_PAGES") * page - resident
    machine = _words("/proc/meminfo")
    if "MemAvailable:" in machine:
        yield int(machine[machine.index("MemAvailable:") + 1]) * 1024
    for limit in _cgroup_values(CGROUPS, "memory.max", "memory/memory.limit_in_bytes"):
        if limit and limit[0].isdigit():
            yield int(limit[0]) - resident
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        soft, _ = resource.getrlimit(kind)
        if soft != resource.RLIM_INFINITY:
            yield soft - used


def has_resource_limit() -> bool:
    """As `ulimit -d` or `-v` sets."""
    if sys.platform == "win32":
        return False
    import resource

    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return any(cap != resource.RLIM_INFINITY for cap in caps)


def reserve_little() -> None:
    """A resource limit counts memory that is only reserved, of which Arrow and BLAS take hundreds of MB.

    Both read these variables as they are loaded.
    """
    if has_resource_limit():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _room() -> int:
    stated = os.environ.get(MEMORY_VARIABLE)
    if stated and not stated.isdecimal():
        raise UsageError(f"{MEMORY_VARIABLE} is {stated!r}. Set it to a whole number of megabytes.")
    return int(stated) * MB if stated else min(_free_bytes())


def reading_threads() -> int:
    """One for each core, if three quarters of the memory allow. The rest is for the model and the cache."""
    return max(1, min(usable_cores(), _room() * 3 // 4 // WORKING_BYTES))


def has_stated_limit() -> bool:
    return bool(os.environ.get(MEMORY_VARIABLE))


def fitting_memory() -> Memory:
    """What is left for a model. A stated limit is kept to; a guessed one only stops the hopeless."""
    threads = reading_threads() if has_stated_limit() else 0
    return Memory(max(_LEAST_FOR_FITTING, _room() - threads * WORKING_BYTES))


def cache_budget() -> int:
    """Bytes of blocks that a new cache may hold in memory."""
    # Two caches are alive while one form of the blocks is made from another, and a stated limit counts both.
    shares = 3 if has_stated_limit() else 2
    return max(0, _room() - reading_threads() * WORKING_BYTES - _DRIVER_BYTES) // shares

"""Servers from conda-forge, installed once into `.programs/` in the checkout."""

import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).resolve().parents[2] / ".programs"


def installed(*packages: str, under: Path = PROGRAMS) -> Path:
    """The folder that holds these packages' programs. The test is skipped if nothing can install them."""
    prefix = under / "+".join(packages)
    complete = prefix / ".complete"
    under.mkdir(exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"micromamba is needed to install {', '.join(packages)}")
            shutil.rmtree(prefix, ignore_errors=True)
            command = ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages]
            subprocess.run(command, check=True, timeout=900)
            complete.touch()
    return prefix / "bin"

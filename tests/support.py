"""Helpers that several test modules share."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def shared(relative):
    """A file of public or reference data, which is kept outside the project. Skips the test without it."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs third-party data at ../shared/{relative}")
    return path

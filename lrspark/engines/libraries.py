"""A driver and its executors may have different libraries. That often works, and is named when it fails."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from lrcore.errors import LrsparkError

_EXCHANGED = ("NumPy", "SciPy", "PyArrow")  # their objects travel in pickles
# What a missing function, or an object in another version's layout, raises. A retry would raise it again.
_SYMPTOMS = (AttributeError, ImportError, NotImplementedError, TypeError, ValueError, pickle.UnpicklingError)


@cache
def versions() -> bytes:
    """Those of this process, in a form that any other can read."""
    return json.dumps({name: _version(name) for name in _EXCHANGED}).encode()


def _version(library: str) -> str:
    try:
        return import_module(library.lower()).__version__
    except ModuleNotFoundError:
        return "(not installed)"


@contextmanager
def naming_differences(driver: bytes | None = None, executors: bytes | None = None) -> Iterator[None]:
    """Around work on objects from the other side, whose `versions` are given."""
    try:
        yield
    except _SYMPTOMS as error:
        sides = [json.loads(side or versions()) for side in (driver, executors)]
        differing = [name for name in _EXCHANGED if sides[0][name] != sides[1][name]]
        if not differing or isinstance(error, LrsparkError):
            raise
        on_driver, on_executors = (", ".join(f"{name} {side[name]}" for name in differing) for side in sides)
        cause = str(error).partition("\n")[0][:200]
        raise LrsparkError(
            f"The driver has {on_driver}, and the executors have {on_executors}. Give both the same "
            f"versions, or ship one environment with --archives. The error: {type(error).__name__}: {cause}"
        ) from error

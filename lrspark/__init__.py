"""Regression from raw tables, on Spark or on one machine.

model = lrspark.train_logistic("churn.csv", target="churned")
scored = lrspark.score(model, table)
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from lrcore.errors import CheckFailed, DataError, LrsparkError, UsageError
from lrspark.version import __version__ as __version__

if sys.version_info < (3, 11):  # noqa: UP036  (pip checks this, but nothing does for the zip)
    raise ImportError(
        f"lrspark needs Python 3.11 or later, and {sys.executable} is Python {sys.version.split()[0]}. "
        "Point spark.pyspark.python at a newer one, in the image or shipped with --archives."
    )

if TYPE_CHECKING:
    from lrspark.api import (
        Model,
        compare,
        evaluate,
        export,
        load,
        report,
        save,
        score,
        train_glm,
        train_linear,
        train_logistic,
        train_simple,
    )

__all__ = [
    "CheckFailed", "DataError", "LrsparkError", "Model", "UsageError", "compare", "evaluate", "export",
    "load", "report", "save", "score", "train_glm", "train_linear", "train_logistic", "train_simple",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # NumPy and Arrow load on first use, so that `lrspark --help` answers at once.
    if name in ("mlflow", "sklearn"):
        return import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'lrspark' has no attribute {name!r}")
    from lrspark import api

    globals()[name] = getattr(api, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

"""Both packages as one zip, for executors whose Python has neither.

`python -m lrspark.engines.spark.shipping dist/lrspark.zip` writes it for `--py-files`.
"""

import io
import os
import pickle
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import sha256
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

PACKAGES = ("lrcore", "lrspark")


def _contents(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_file():
            yield f"{prefix}/{entry.name}", entry.read_bytes()
        elif entry.name != "__pycache__":
            yield from _contents(entry, f"{prefix}/{entry.name}")


def archive() -> bytes:
    """The same bytes for the same code, whether it is installed in a folder or in a zip."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for package in PACKAGES:
            for name, source in _contents(files(package), package):
                zipped.writestr(zipfile.ZipInfo(name), source)
    return content.getvalue()


@cache
def saved() -> tuple[tempfile.TemporaryDirectory[str], str]:
    """For Connect, which uploads the zip and accepts the same one twice."""
    content = archive()
    folder = tempfile.TemporaryDirectory(prefix="lrspark-")
    path = Path(folder.name, f"lrspark-{sha256(content).hexdigest()[:12]}.zip")
    path.write_bytes(content)
    return folder, str(path)


def with_code(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The function, carrying the zip itself. A streaming query on Connect does not see the artifacts."""
    from pyspark import cloudpickle

    path = saved()[1]
    name, code, pickled = os.path.basename(path), Path(path).read_bytes(), cloudpickle.dumps(function)

    # Nested, so that it is pickled by value. It may use nothing but the standard library.
    def call(argument: Any) -> Any:
        # Spark lists the artifact on the path even where it has not fetched it.
        if not any(entry.endswith(name) and os.path.exists(entry) for entry in sys.path):
            scratch = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0]  # Spark cleans it up
            copy = Path(tempfile.mkdtemp(dir=scratch or None), name)
            copy.write_bytes(code)
            sys.path.insert(0, str(copy))
        return pickle.loads(pickled)(argument)

    return call


if __name__ == "__main__":
    (target,) = map(Path, sys.argv[1:])
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(archive())

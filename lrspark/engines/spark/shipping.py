"""Both packages as one zip, for executors whose Python has neither."""

import io
import marshal
import os
import pickle
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.machinery import SourceFileLoader
from importlib.resources import files
from importlib.resources.abc import Traversable
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import Path
from typing import Any

PACKAGES = ("lrcore", "lrspark")
_CHECKED_BY_HASH = (0b11).to_bytes(4, "little")  # PEP 552


def _bytecode(path: Path, source: bytes) -> bytes:
    """Nothing caches what is imported from a zip. Another Python passes over this, and reads the source."""
    code = SourceFileLoader(path.stem, str(path)).get_code(path.stem)  # from __pycache__, if it is there
    return MAGIC_NUMBER + _CHECKED_BY_HASH + source_hash(source) + marshal.dumps(code)


def _contents(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_file():
            yield f"{prefix}/{entry.name}", (content := entry.read_bytes())
            if isinstance(entry, Path) and entry.suffix == ".py":  # a zip has its bytecode already
                yield f"{prefix}/{entry.name}c", _bytecode(entry, content)
        elif entry.name != "__pycache__":
            yield from _contents(entry, f"{prefix}/{entry.name}")


def _library(name: str) -> Iterator[tuple[str, bytes]]:
    """The source of a library, if it is installed, with its version and its licence."""
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError):
        for file in sorted(metadata.files(name) or ()):
            if file.suffix == ".py" or file.name.startswith(("METADATA", "LICENSE")):
                yield str(file), file.read_binary()


def archive(libraries: Sequence[str] = ()) -> bytes:
    """Of the code, whether it is installed in a folder or in a zip. `libraries` must be pure Python."""
    parts = [*(_contents(files(package), package) for package in PACKAGES), *map(_library, libraries)]
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for part in parts:
            for name, source in part:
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

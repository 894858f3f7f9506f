"""Models, reports and SQL: small files, replaced in one step, wherever the engine can reach."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from lrcore.errors import DataError, LrsparkError, UsageError
from lrspark.engines.resources import fitting_memory
from lrspark.output.guard import refuse_replacing, refuse_table_log
from lrspark.output.kinds import OPENING_BYTES, DocumentKind
from lrspark.output.publish import UNFINISHED, hidden_beside, staged
from lrspark.output.storage import ArrowStorage, Content, Storage, canonical, explaining, renames_folders
from lrspark.sources.options import TABLE

Path = str | os.PathLike[str]
_BYTES_A_LETTER = 5  # of JSON, once it is parsed


def _place(path: Path, spark: Any, purpose: Literal["read", "write"]) -> tuple[Storage, str]:
    path = os.fspath(path)
    if not path:
        raise UsageError("A path is empty. Give the path of a file.")
    if spark is None:
        return ArrowStorage(), path
    from lrspark.engines.spark.places import document_storage

    return document_storage(spark, path, purpose)


def read_text(path: Path, spark: Any = None) -> str:
    storage, place = _place(path, spark, "read")
    with explaining(place, "read"):
        kind = storage.kind(place)
        if kind in (None, "folder"):
            cause = f"{place} is a folder, not a file" if kind else f"There is no file at {place}"
            raise DataError(f"{cause}. Check the path.")
        content = storage.read(place)
    needed = len(content) * _BYTES_A_LETTER
    fitting_memory().require(needed, f"Opening {place}", "Train on fewer groups or levels.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{place} is not UTF-8 text. Check that it is the file that you meant.") from None


def write_bytes(path: Path, content: Content, spark: Any = None) -> None:
    storage, place = _target(path, spark)
    refuse_table_log(place)
    with staged(storage, place, overwrite=True, form="file") as staging:
        with explaining(place):
            storage.write(f"{staging.folder}/{UNFINISHED}", content)
        staging.publish_file(UNFINISHED)


def check_writable(path: Path, spark: Any = None, inputs: Iterable[str] = ()) -> None:
    """Fail now if the file could not be written later, or would replace an input. Leaves nothing behind."""
    storage, place = _target(path, spark)
    with explaining(place):
        refuse_replacing(os.fspath(path), inputs, exists=storage.kind(place) is not None)
        nearest = place
        while renames_folders(place) and not storage.kind(parent := nearest.rpartition("/")[0] or "/"):
            if parent.endswith(":"):
                break
            nearest = parent
        trial = hidden_beside(nearest)
        storage.write(trial, b"")
        storage.delete(trial)


@dataclass(frozen=True)
class Destination:
    """Where a document goes. Without `overwrite`, it replaces only one of its kind, and never an input."""

    kind: DocumentKind
    path: Path
    overwrite: bool
    spark: Any = None
    inputs: Sequence[str] = ()

    def check(self) -> None:
        """For before the work, so that none is wasted."""
        check_writable(self.path, self.spark, self.inputs)
        self._refuse_another_kind()

    def write(self, content: Content) -> None:
        self._refuse_another_kind()
        write_bytes(self.path, content, self.spark)

    def _refuse_another_kind(self) -> None:
        if self.overwrite:
            return
        storage, place = _target(self.path, self.spark)
        with explaining(place, "read"):
            opening = storage.read(place, OPENING_BYTES) if storage.kind(place) else b""
        if opening and not self.kind.opens(opening):
            raise UsageError(
                f"{os.fspath(self.path)} exists, and is not {self.kind.name}. "
                "Choose another path, or give --overwrite to replace it."
            )


def _target(path: Path, spark: Any) -> tuple[Storage, str]:
    if os.fspath(path).startswith(TABLE):
        raise UsageError(f"{path} names a table, which only scores can go to. Give the path of a file.")
    storage, place = _place(path, spark, "write")
    with explaining(place):
        kind = "folder" if os.fspath(path).endswith("/") else storage.kind(place)
    if kind not in (None, "file"):
        what = "a folder" if kind == "folder" else "a device or a pipe"
        raise LrsparkError(f"{place} is {what}. Give the path of a file.")
    return storage, canonical(place)

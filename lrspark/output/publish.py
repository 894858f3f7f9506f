"""Publish last: output is built under a hidden name by its place, and moved there once it is whole."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from lrcore.errors import LrsparkError, UsageError
from lrspark.output.guard import (
    STAGING,
    SUCCESS,
    part_name,
    published_names,
    refuse_existing,
    refuse_overlap,
    refuse_within_table,
)
from lrspark.output.storage import ArrowStorage, Storage, canonical, explaining, renames_folders
from lrspark.sources.stores import is_denied

Form = Literal["file", "folder", "file if allowed"]
UNFINISHED = "unfinished"
_MOVES_AT_ONCE = 16  # on an object store each is a copy, and mostly a wait


def token() -> str:
    return uuid.uuid4().hex[:12]


def hidden_beside(path: str) -> str:
    parent, _, name = path.rpartition("/")
    if parent.endswith(":/") or not name:
        raise UsageError(f"{path} is the root of its storage. Give a path below it.")
    return f"{parent}/.{name[:40]}{STAGING}{token()}"


def put_in_place(storage: Storage, new: str, target: str, previous: str) -> None:
    """In one rename if it can be. Or else the old one is left at `previous`, or put back after a failure."""
    old = storage.kind(target)
    storage.keep_access(target, new)
    if not old or (old == storage.kind(new) == "file" and storage.renames_over(target)):
        storage.move(new, target)
        return
    try:
        storage.move(target, previous)
        storage.move(new, target)
    except BaseException:
        try:
            if storage.kind(previous) and not storage.kind(target):
                storage.move(previous, target)
        except OSError as error:
            raise OSError(f"if it is gone, the old one is at {previous}. {error}") from error
        raise


@dataclass(frozen=True)
class Staging:
    """A hidden folder in which the next output is put together."""

    storage: Storage
    output: str
    overwrite: bool
    folder: str
    replaces: bool

    @staticmethod
    def open(
        storage: Storage, output: str, overwrite: bool, inputs: Iterable[str], form: Form = "folder"
    ) -> "Staging":
        if not output:
            raise UsageError("The output path is empty. Give the path of a file or folder.")
        refuse_overlap(output, inputs)
        output = canonical(output)
        hidden = hidden_beside(output)
        with explaining(output):
            replaces = refuse_existing(storage, output, overwrite)
            if form != "file":  # a model or a report has no rows for a table to hide
                refuse_within_table(output, storage.kind)
            beside = Staging(storage, output, overwrite, hidden, replaces)
            within = Staging(storage, output, overwrite, f"{output}/{STAGING}{token()}", replaces)
            if form == "file" or renames_folders(output) or storage.kind(output) == "file":
                return beside._made()
            # On an object store, a role may have no right to anything outside the output's own prefix.
            if form == "file if allowed":
                try:
                    return beside._made()
                except OSError as error:
                    if not is_denied(error):
                        raise
            return within._made()

    def _made(self) -> "Staging":
        self.storage.make_folder(self.folder)
        self.storage.keep_access(self.output, self.folder)
        self.storage.write(self.marker, b"")
        return self

    @property
    def is_within_output(self) -> bool:
        return self.folder.startswith(f"{self.output}/")

    @property
    def marker(self) -> str:
        """A file by which an executor can tell that it sees the same storage."""
        return f"{self.folder}/_STAGING"

    def publish_file(self, name: str) -> None:
        with explaining(self.output):
            refuse_existing(self.storage, self.output, self.overwrite)
            whole = f"{self.folder}/{name}"
            if renames_folders(self.output) or self.storage.kind(self.output) != "folder":
                put_in_place(self.storage, whole, self.output, f"{self.folder}/previous")
            else:
                old = self.storage.names(self.output)
                self.storage.move(whole, self.output)
                self._delete_within([SUCCESS, *old])

    def publish_parts(self, parts: Mapping[str, str]) -> None:
        """Publish the staged files that `parts` names, each under the name that it maps to."""
        with explaining(self.output):
            if renames_folders(self.output):
                whole = f"{self.folder}/whole"
                self.storage.make_folder(whole)
                self._move_into(whole, parts)
                self.storage.write(f"{whole}/{SUCCESS}", b"")
                # Last, since another run may publish while many parts are moved.
                refuse_existing(self.storage, self.output, self.overwrite)
                put_in_place(self.storage, whole, self.output, f"{self.folder}/previous")
            else:
                refuse_existing(self.storage, self.output, self.overwrite)
                self._replace_objects(parts)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """The loss of the folder is the true cause of any error that it leads to."""
        try:
            yield
        except LrsparkError as error:
            with suppress(OSError):
                if not self.storage.kind(self.marker):
                    raise LrsparkError(
                        f"{self.folder}, in which the output was being put together, was deleted during the "
                        "run. Run again, and clear such folders only while no job is running."
                    ) from error
            raise

    def discard(self) -> None:
        with suppress(OSError):
            stranded = self.storage.kind(f"{self.folder}/previous") and not self.storage.kind(self.output)
            if not stranded:
                self.storage.delete(self.folder)

    def _move_into(self, folder: str, parts: Mapping[str, str]) -> None:
        with ThreadPoolExecutor(_MOVES_AT_ONCE) as pool:
            sources = [f"{self.folder}/{name}" for name in parts]
            list(pool.map(self.storage.move, sources, [f"{folder}/{name}" for name in parts.values()]))

    def _delete_within(self, names: Iterable[str]) -> None:
        for name in names:
            self.storage.delete(f"{self.output}/{name}")

    def _replace_objects(self, parts: Mapping[str, str]) -> None:
        """No folder can be swapped here, so _SUCCESS is away for as long as old and new parts are mixed."""
        kind = self.storage.kind(self.output)
        old = published_names(self.storage, self.output) if kind == "folder" else []
        if SUCCESS in old:
            self._delete_within([SUCCESS])
        try:
            if kind != "file":
                self.storage.make_folder(self.output)
            self._move_into(self.output, parts)
            self._refuse_newcomers({*old, *parts.values(), SUCCESS})
        except BaseException:
            self._delete_within(parts.values())
            if SUCCESS in old:
                self.storage.write(f"{self.output}/{SUCCESS}", b"")
            raise
        if kind == "file":
            self.storage.delete(self.output)
        self._delete_within(old)
        self.storage.write(f"{self.output}/{SUCCESS}", b"")

    def _refuse_newcomers(self, known: set[str]) -> None:
        """Each run looks once it has copied, so of two that would mix their parts, one or both give way."""
        if not known.issuperset(published_names(self.storage, self.output)):
            raise LrsparkError(
                f"Another run is writing {self.output} too, so this one's rows were withdrawn. "
                "Run it again once the other has ended."
            )

    def create(self, name: str) -> pa.NativeFile:
        storage = ArrowStorage()
        if not storage.kind(self.marker):
            raise LrsparkError(
                f"The executors cannot see {self.output}, which is on the driver's own disk. "
                "Write to storage that they all share."
            )
        return storage.create(f"{self.folder}/{name}")


@contextmanager
def staged(
    storage: Storage, output: str, overwrite: bool, inputs: Iterable[str] = (), form: Form = "folder"
) -> Iterator[Staging]:
    staging = Staging.open(storage, output, overwrite, inputs, form)
    try:
        with staging.watched():
            yield staging
    finally:
        staging.discard()


def _names_a_folder(output: str, extension: str) -> bool:
    """Readers take `key=value` for a partition, with or without the slash, which `pathlib` drops."""
    name = output.replace(os.sep, "/").rpartition("/")[2]
    return name in ("", ".") or ("=" in name[1:] and not name.lower().endswith(extension))


@contextmanager
def single_file(
    output: str, overwrite: bool, inputs: Iterable[str], extension: str = ""
) -> Iterator[tuple[pa.NativeFile, bool]]:
    """A stream that becomes `output`, or the one part in that folder, if the block ends without an error.

    With it comes whether it would replace anything.
    """
    form: Form = "folder" if _names_a_folder(output, extension) else "file if allowed"
    with staged(ArrowStorage(), output, overwrite, inputs, form) as staging:
        with explaining(output), staging.create(UNFINISHED) as sink:
            yield sink, staging.replaces
        if form == "folder" or staging.is_within_output:
            staging.publish_parts({UNFINISHED: part_name(0, token(), extension)})
        else:
            staging.publish_file(UNFINISHED)

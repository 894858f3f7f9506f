"""The few file operations that safe output needs, through PyArrow or through Hadoop."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, Protocol

import pyarrow as pa
from pyarrow import fs

from lrcore.errors import LrsparkError
from lrspark.sources.file import locate
from lrspark.sources.stores import first_line, look_up, retrying_short_reads

Kind = Literal["file", "folder", "other"] | None
Content = bytes | Iterable[bytes]  # in pieces, if it is too large to hold
_KINDS: dict[Any, Kind] = {
    fs.FileType.File: "file",
    fs.FileType.Directory: "folder",
    fs.FileType.NotFound: None,
}
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")
_LARGEST_S3_COPY = 5 * 10**9  # that one request may make


def pieces_of(content: Content) -> Iterable[bytes]:
    return [content] if isinstance(content, bytes) else content


def scheme(path: str) -> str:
    """Empty for a bare path."""
    found = _SCHEME.match(path)
    return found[1].lower() if found else ""


def is_local(path: str) -> bool:
    return scheme(path) in ("", "file")


def renames_folders(path: str) -> bool:
    """Whether a folder moves in one step. On an object store it is copied, file by file."""
    return is_local(path) or scheme(path) in ("hdfs", "webhdfs", "viewfs")


def canonical(path: str) -> str:
    """The place that a path means, with links followed."""
    return os.path.realpath(locate(path)[1]).replace(os.sep, "/") if is_local(path) else path.rstrip("/")


def kept_mode(old: int, new: int) -> int:
    """The permissions for what takes another's place, from the modes of both, with their types."""
    mode = stat.S_IMODE(old)
    if stat.S_ISDIR(new):
        # Who may read a file may enter the folder in its place, and we must be able to fill it.
        entering = 0 if stat.S_ISDIR(old) else (mode & 0o044) >> 2
        return mode | stat.S_IRWXU | entering | new & stat.S_ISGID
    return mode & 0o666 if stat.S_ISDIR(old) else mode


@contextmanager
def explaining(path: str, action: str = "written") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and is_local(path) else first_line(error)
        raise LrsparkError(
            f"{path} cannot be {action}: {reason}. Check the path, your access to it"
            f"{' and the free space there' if action == 'written' else ''}."
        ) from error


class Storage(Protocol):
    """Paths are absolute, or URIs. Failures are OSErrors."""

    def kind(self, path: str) -> Kind: ...

    def names(self, folder: str) -> list[str]: ...

    def make_folder(self, path: str) -> None: ...

    def read(self, path: str, most: int | None = None) -> bytes:
        """The file, or its first bytes."""

    def write(self, path: str, content: Content) -> None: ...

    def renames_over(self, path: str) -> bool:
        """Whether `move` can put a file in the place of one that is there."""

    def move(self, source: str, target: str) -> None: ...

    def delete(self, path: str) -> None:
        """A file, or a folder with all that it holds. It need not exist."""

    def keep_access(self, old: str, new: str) -> None:
        """Open `new` to those who may read `old`, if that exists, and to no others. Some mounts cannot."""


class ArrowStorage:
    def kind(self, path: str) -> Kind:
        filesystem, inner = locate(path)
        return _KINDS.get(look_up(filesystem, inner).type, "other")

    def names(self, folder: str) -> list[str]:
        filesystem, inner = locate(folder)
        selector = fs.FileSelector(inner, allow_not_found=not renames_folders(folder))
        return [info.base_name for info in filesystem.get_file_info(selector)]

    def make_folder(self, path: str) -> None:
        if renames_folders(path):  # an object store needs none, and would keep a marker for it
            filesystem, inner = locate(path)
            filesystem.create_dir(inner)

    @retrying_short_reads
    def read(self, path: str, most: int | None = None) -> bytes:
        filesystem, inner = locate(path)
        with filesystem.open_input_stream(inner, compression=None) as stream:
            return stream.read(most)

    def create(self, path: str) -> pa.NativeFile:
        filesystem, inner = locate(path)
        return filesystem.open_output_stream(inner, compression=None)

    def write(self, path: str, content: Content) -> None:
        with open(locate(path)[1], "wb") if is_local(path) else self.create(path) as stream:
            for piece in pieces_of(content):
                stream.write(piece)
            if is_local(path) and content:
                stream.flush()
                os.fsync(stream.fileno())

    def renames_over(self, path: str) -> bool:
        """On HDFS, Arrow deletes the old file and then tries the rename again, which may fail."""
        return is_local(path) or not renames_folders(path)

    def move(self, source: str, target: str) -> None:
        (filesystem, old), (_, new) = locate(source), locate(target)
        if filesystem.type_name == "s3" and filesystem.get_file_info(old).size > _LARGEST_S3_COPY:
            fs.copy_files(old, new, filesystem, filesystem)
            filesystem.delete_file(old)
        else:
            filesystem.move(old, new)

    def delete(self, path: str) -> None:
        filesystem, inner = locate(path)
        if kind := self.kind(path):
            (filesystem.delete_dir if kind == "folder" else filesystem.delete_file)(inner)

    def keep_access(self, old: str, new: str) -> None:
        if is_local(old):
            with suppress(OSError):
                before, new = os.stat(locate(old)[1]), locate(new)[1]
                os.chmod(new, kept_mode(before.st_mode, os.stat(new).st_mode))
                if before.st_gid != os.stat(new).st_gid:
                    os.chown(new, -1, before.st_gid)

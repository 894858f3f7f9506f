"""From the paths that a user typed to the files that they mean."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from posixpath import basename, dirname, join
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from lrcore.columns.names import folded
from lrcore.errors import DataError
from lrspark.sources.commits import TABLE_MARKERS, abandoned, refuse_table_entry
from lrspark.sources.file import URI, File, first_line, locate, unreachable
from lrspark.sources.version import Version

_WILDCARD = re.compile(r"[*?\[]")


def find_files(paths: Sequence[str]) -> list[File]:
    """Every file once, in the order of the paths and in natural order within each."""
    found: dict[str, File] = {}
    checked: set[str] = set()
    for path in map(os.fspath, paths):
        if not path:
            raise DataError("A data path is empty. Give a file, folder, glob or URI.")
        try:
            files = _Search(path, checked).files()
        except (OSError, pa.ArrowException) as error:
            if URI.fullmatch(path):
                raise unreachable(path, error) from error
            raise DataError(f"{path} cannot be listed: {first_line(error)}.") from error
        for file in files:
            found.setdefault(file.name, file)
    return list(found.values())


def is_hidden(name: str) -> bool:
    is_scratch = name.endswith(("_$folder$", "._COPYING_"))  # Hadoop's folder marks and unfinished uploads
    return is_scratch or name.startswith((".", "~$")) or (name[:1] == "_" and "=" not in name)


def _natural(info: fs.FileInfo) -> list[int | str]:
    return [int(run) if odd % 2 else run for odd, run in enumerate(re.split(r"([0-9]+)", info.path))]


class _Search:
    """The files under one typed path."""

    def __init__(self, typed: str, checked: set[str]) -> None:
        self._typed = typed
        self._checked = checked
        self._filesystem, self._path = locate(typed)
        uri = None if typed.startswith("file:") else URI.fullmatch(typed)
        self._prefix = f"{uri[1]}://{uri[2]}" if uri else ""
        self._root = locate(self._prefix)[1].rstrip("/") if uri else ""

    def files(self) -> list[File]:
        base, matches = self._matches()
        if not matches:
            raise DataError(f"There is no file or folder at {self._typed}. Check the path.")
        infos = []
        for match in matches:
            self._refuse_tables_above(dirname(match.path) if match.is_file else match.path)
            infos += [match] if match.is_file else self._walk(match.path)
        if not infos:
            raise DataError(f"{self._typed} holds no data files. Names that start with _ or . are skipped.")
        infos.sort(key=_natural)
        return [
            File(
                self._name(info.path),
                info.size,
                folder_values(info.path[len(base) :]),
                version=Version.of(info),
            )
            for info in infos
        ]

    def _name(self, path: str) -> str:
        return self._prefix + path[len(self._root) :]

    def _list(self, folder: str, recursive: bool = False) -> list[fs.FileInfo]:
        return self._filesystem.get_file_info(fs.FileSelector(folder, recursive=recursive))

    def _matches(self) -> tuple[str, list[fs.FileInfo]]:
        """The longest literal path that exists, and what the rest of the pattern matches under it."""
        base, steps = self._path, list[str]()
        while (info := self._filesystem.get_file_info(base)).type == fs.FileType.NotFound:
            if not _WILDCARD.search(base):
                return base, []
            base, steps = dirname(base), [basename(base), *steps]
        if info.type == fs.FileType.Unknown:
            raise DataError(
                f"{self._typed} is a pipe or a device. Data is read more than once: save it first."
            )
        matches = [info]
        for step in steps:
            folders = [match for match in matches if match.type == fs.FileType.Directory]
            matches = folders * (step == "**") + [
                entry
                for folder in folders
                for entry in self._list(folder.path, recursive=step == "**")
                if entry.base_name == step or _matches_step(entry.path[len(folder.path) :], step)
            ]
        return base, [match for match in matches if match.type in (fs.FileType.File, fs.FileType.Directory)]

    def _walk(self, folder: str) -> list[fs.FileInfo]:
        files, listing = [], self._list(folder, recursive=True)
        leftovers = abandoned(self._filesystem, listing)
        for info in listing:
            *folders, name = info.path[len(folder) :].strip("/").split("/")
            if not any(map(is_hidden, folders)):
                refuse_table_entry(self._name(info.path))
                if info.is_file and not is_hidden(name) and info.path not in leftovers:
                    files.append(info)
        return files

    def _refuse_tables_above(self, folder: str) -> None:
        while len(folder) >= max(len(self._root), 2) and self._name(folder) not in self._checked:
            self._checked.add(self._name(folder))
            for path in (folder, *self._logs_in(folder)):
                refuse_table_entry(self._name(path))
            folder = dirname(folder)

    def _logs_in(self, folder: str) -> Iterator[str]:
        for marker in TABLE_MARKERS:
            name, _, within = marker.partition("/")
            with suppress(OSError):  # access is often granted to the data's own folder and nothing above it
                if self._filesystem.get_file_info(path := join(folder, name)).type == fs.FileType.Directory:
                    yield from (entry.path for entry in self._list(path)) if within else [path]


def _matches_step(relative: str, step: str) -> bool:
    names = relative.strip("/").split("/")
    return fnmatchcase(names[-1], step) and (step[0] in "._" or not any(map(is_hidden, names)))


def with_outer_folders(files: Sequence[File], needed: Sequence[str]) -> list[File]:
    """A `key=value` folder in the typed path itself gives a column only if that column is needed."""
    wanted = set(map(folded, needed))

    def completed(file: File) -> File:
        inner = {folded(key) for key, _ in file.partition}
        outer = {
            key: value
            for key, value in folder_values(file.name)
            if folded(key) in wanted and folded(key) not in inner
        }
        return replace(file, partition=(*outer.items(), *file.partition)) if outer else file

    return [completed(file) if "=" in file.name else file for file in files]


def folder_values(relative: str) -> tuple[tuple[str, str | None], ...]:
    pairs = (folder.partition("=") for folder in relative.split("/")[:-1])
    return tuple(
        (unquote(key), None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
        for key, equals, value in pairs
        if key and equals
    )

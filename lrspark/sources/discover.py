"""From the paths that a user typed to the files that they mean."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import compress, product
from posixpath import basename, dirname, join
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from lrcore.columns.names import folded
from lrcore.errors import DataError
from lrspark.sources.commits import TABLE_MARKERS, abandoned, refuse_table_entry
from lrspark.sources.file import URI, File, locate, unreachable
from lrspark.sources.folders import Folders, is_folder
from lrspark.sources.stores import first_line, is_denied, look_up
from lrspark.sources.version import Version
from lrspark.sources.where.pruning import FolderTest

_WILDCARD = re.compile(r"[*?\[]")


def find_files(paths: Sequence[str], test: FolderTest | None = None) -> list[File]:
    """Every file once, in the order of the paths and in natural order within each.

    Folders that the test rules out are not listed.
    """
    found: dict[str, File] = {}
    checked: set[str] = set()
    for path in map(os.fspath, paths):
        if not path:
            raise DataError("A data path is empty. Give a file, folder, glob or URI.")
        try:
            files = _Search(path, checked, test).files()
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

    def __init__(self, typed: str, checked: set[str], test: FolderTest | None) -> None:
        self._typed = typed
        self._checked = checked
        self._test = test
        self._filesystem, self._path = locate(typed)
        uri = None if typed.startswith("file:") else URI.fullmatch(typed)
        self._prefix = f"{uri[1]}://{uri[2]}" if uri else ""
        self._root = locate(self._prefix)[1].rstrip("/") if uri else ""
        self._folders = Folders(self._filesystem, is_remote=bool(uri))

    def files(self) -> list[File]:
        base, matches = self._matches()
        if not matches:
            raise DataError(f"There is no file or folder at {self._typed}. Check the path.")
        # A walk would find a matched folder's own log, but only after listing the whole table.
        self._refuse_tables_at(
            [each.path if is_folder(each) and each.path == base else dirname(each.path) for each in matches]
        )
        listing = self._below([match.path for match in matches if is_folder(match)], self._test)
        for info in listing:
            refuse_table_entry(self._name(info.path))
        leftovers = abandoned(self._filesystem, listing)
        infos = [match for match in matches if match.is_file]
        infos += [
            each
            for each in listing
            if each.is_file and not is_hidden(each.base_name) and each.path not in leftovers
        ]
        if not infos and not (self._test and self._test.used):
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

    def _matches(self) -> tuple[str, list[fs.FileInfo]]:
        """The longest literal path that exists, and what the rest of the pattern matches under it."""
        base, steps = self._path, list[str]()
        while (info := look_up(self._filesystem, base)).type == fs.FileType.NotFound:
            if not _WILDCARD.search(base):
                return base, []
            base, steps = dirname(base), [basename(base), *steps]
        if info.type == fs.FileType.Unknown:
            raise DataError(
                f"{self._typed} is a pipe or a device. Data is read more than once: save it first."
            )
        matches = [info]
        for step in steps:
            folders = list({match.path: match for match in matches if is_folder(match)}.values())
            paths = [folder.path for folder in folders]
            if step == "**":
                matches = folders + [each for each in self._below(paths) if not is_hidden(each.base_name)]
            else:
                matches = [
                    each for each in self._folders.entries(paths) if _matches_step(each.base_name, step)
                ]
        return base, [match for match in matches if match.is_file or is_folder(match)]

    def _below(self, folders: list[str], test: FolderTest | None = None) -> list[fs.FileInfo]:
        """Every entry at any depth, but for those within hidden folders and ones that the test rules out."""

        def wants_all(folder: str) -> bool:
            return test is None or test.is_settled_by(folder_values(f"{folder}/"))

        listing: list[fs.FileInfo] = []
        seen: set[str] = set()
        while folders := [folder for folder in dict.fromkeys(folders) if folder not in seen]:
            seen.update(folders)
            if test:
                folders = list(compress(folders, test([folder_values(f"{each}/") for each in folders])))
            entries = self._folders.entries(folders, wants_all)
            listing += entries
            folders = [entry.path for entry in entries if is_folder(entry) and not is_hidden(entry.base_name)]
        return listing

    def _refuse_tables_at(self, folders: list[str]) -> None:
        """Refuse these folders if they are tables, or lie within one."""
        unchecked = []
        for folder in folders:
            while len(folder) >= max(len(self._root), 2) and self._name(folder) not in self._checked:
                self._checked.add(self._name(folder))
                refuse_table_entry(self._name(folder))
                unchecked.append(folder)
                folder = dirname(folder)
        for paths in self._folders.each(self._marks, list(product(unchecked, TABLE_MARKERS))):
            for path in paths:
                refuse_table_entry(self._name(path))

    def _marks(self, place: tuple[str, str]) -> list[str]:
        folder, marker = place
        name, _, within = marker.partition("/")
        path, entries = join(folder, name), self._folders.known.get(folder)
        try:
            if entries is None:
                entries = [self._filesystem.get_file_info(path)]
            if any(is_folder(entry) and entry.path == path for entry in entries):
                return (
                    [each.path for each in self._filesystem.get_file_info(fs.FileSelector(path))]
                    if within
                    else [path]
                )
        except OSError as error:
            # Access is often granted to the data's own folder and nothing above it. But if the store
            # gave no answer, this may be a table.
            if self._prefix and not (is_denied(error) or isinstance(error, FileNotFoundError)):
                raise
        return []


def _matches_step(name: str, step: str) -> bool:
    return name == step or (fnmatchcase(name, step) and (step[0] in "._" or not is_hidden(name)))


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

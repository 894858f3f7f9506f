"""Listing many folders with few requests in series, since each costs an object store tens of milliseconds."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from posixpath import dirname
from typing import TypeVar

from pyarrow import fs

from lrspark.sources.stores import REMOTE_REQUESTS

Item = TypeVar("Item")
Result = TypeVar("Result")


def is_folder(info: fs.FileInfo) -> bool:
    return info.type == fs.FileType.Directory


class Folders:
    """What each folder holds. None is listed twice."""

    def __init__(self, filesystem: fs.FileSystem, is_remote: bool) -> None:
        self._filesystem, self._is_remote = filesystem, is_remote
        self.known: dict[str, list[fs.FileInfo]] = {}

    def each(self, request: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        if not self._is_remote or len(items) < 2:
            return list(map(request, items))
        with ThreadPoolExecutor(REMOTE_REQUESTS) as pool:
            return list(pool.map(request, items))

    def entries(
        self, folders: Sequence[str], wants_all: Callable[[str], bool] = lambda _: False
    ) -> list[fs.FileInfo]:
        """Those directly in the folders. `wants_all` says where the deeper ones will be asked for too."""
        self._load([fs.FileSelector(parent, recursive=True) for parent in self._mostly_wanted(folders)])
        self._load(
            [fs.FileSelector(each, recursive=wants_all(each)) for each in folders if each not in self.known]
        )
        return [entry for folder in folders for entry in self.known[folder]]

    def _mostly_wanted(self, folders: Sequence[str]) -> list[str]:
        """Parents that are quicker to list whole: a store gives a thousand files, of any depth, a request."""
        wanted = Counter(
            dirname(folder) for folder in folders if self._is_remote and folder not in self.known
        )
        return [
            parent
            for parent, count in wanted.items()
            if count > REMOTE_REQUESTS and 2 * count > sum(map(is_folder, self.known.get(parent, ())))
        ]

    def _load(self, selectors: list[fs.FileSelector]) -> None:
        for selector, listing in zip(
            selectors, self.each(self._filesystem.get_file_info, selectors), strict=True
        ):
            root = selector.base_dir
            self.known.update(_by_folder(root, listing) if selector.recursive else {root: listing})


def _by_folder(root: str, listing: Iterable[fs.FileInfo]) -> dict[str, list[fs.FileInfo]]:
    """A store need not list the folders that its keys imply."""
    entries: dict[str, list[fs.FileInfo]] = {root: []}

    def held_by(folder: str) -> list[fs.FileInfo]:
        if len(folder) <= len(root):
            return entries[root]
        if folder not in entries:
            entries[folder] = []
            held_by(dirname(folder)).append(fs.FileInfo(folder, fs.FileType.Directory))
        return entries[folder]

    for info in listing:
        if is_folder(info):
            held_by(info.path)
        else:
            held_by(dirname(info.path)).append(info)
    return entries

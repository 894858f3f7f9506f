"""Databricks' marks beside plain files, which tell the parts that a failed or overwritten job left behind."""

import json
import re
from collections.abc import Sequence
from posixpath import dirname, join

from pyarrow import fs

from lrcore.errors import DataError

_MARK = re.compile(r"_(started|committed)_(\d+)")
_PART = re.compile(r"-tid-(\d+)-")


def abandoned(filesystem: fs.FileSystem, listing: Sequence[fs.FileInfo]) -> set[str]:
    jobs: set[tuple[str, str]] = set()
    added: set[str] = set()
    removed: set[str] = set()
    for info in listing:
        if mark := _MARK.fullmatch(info.base_name):
            folder = dirname(info.path)
            jobs.add((folder, mark[2]))
            if mark[1] == "committed":
                commit = _commit(filesystem, info.path)
                added.update(join(folder, name) for name in commit["added"])
                removed.update(join(folder, name) for name in commit["removed"])
    parts = ((info.path, _PART.search(info.base_name)) for info in (listing if jobs else ()))
    written = {path for path, part in parts if part and (dirname(path), part[1]) in jobs}
    return written - added | removed


def _commit(filesystem: fs.FileSystem, path: str) -> dict[str, list[str]]:
    with filesystem.open_input_stream(path) as stream:
        try:
            commit = json.loads(stream.read())
            return {key: list(map(str, commit[key])) for key in ("added", "removed")}
        except (ValueError, LookupError, TypeError):
            raise DataError(
                f"{path} does not say which files its job wrote. Wait for that job to end, or give the files."
            ) from None

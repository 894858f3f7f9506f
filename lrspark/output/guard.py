"""The outputs that are refused before any work: those that would destroy or pollute something."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from lrcore.errors import UsageError
from lrspark.output.storage import Storage, canonical, is_local, renames_folders
from lrspark.sources.commits import is_table_entry
from lrspark.sources.discover import is_hidden
from lrspark.sources.file import locate, respelt
from lrspark.sources.options import TABLE

SUCCESS = "_SUCCESS"
STAGING = ".lrspark-"  # and a token
_LOGS = {"_delta_log": "the Delta table", ".hoodie": "the Hudi table"}
_OURS = re.compile(r"\.?(part-\d+-[0-9a-f]+-scored\..+|_SUCCESS(\.crc)?|DS_Store)")


def part_name(partition: int, attempt: str, extension: str) -> str:
    return f"part-{partition:05d}-{attempt}-scored{extension}"


def _steps(path: str) -> list[str]:
    return [step for step in respelt(path).split("/") if step]


def _covers(pattern: list[str], steps: list[str]) -> bool:
    """Whether a path is, or lies under, one that the pattern matches."""
    if not pattern or not steps:
        return not pattern
    if pattern[0] == "**":
        return _covers(pattern[1:], steps) or _covers(pattern, steps[1:])
    return (pattern[0] == steps[0] or fnmatchcase(steps[0], pattern[0])) and _covers(pattern[1:], steps[1:])


def refuse_table_log(document: str) -> None:
    if is_table_entry(canonical(document)):
        raise UsageError(f"{document} lies within a table's log. Write it elsewhere.")


def _folders_above(path: str) -> Iterator[str]:
    while "/" in path and not (path := path.rpartition("/")[0]).endswith((":", ":/")):
        yield path


def refuse_within_table(output: str, exists: Callable[[str], object]) -> None:
    """A table with a log would not show the rows, and its cleaning would delete them."""
    for folder in _folders_above(canonical(output)):
        for marker, table in _LOGS.items():
            # Access is often granted to the output's own folder and nothing above it.
            with suppress(OSError):
                if exists(f"{folder}/{marker}"):
                    raise UsageError(f"The output {output} lies within {table} {folder}. Write it elsewhere.")


def refuse_replacing(document: str, inputs: Iterable[str], exists: bool) -> None:
    """A model or a report may lie beside its inputs, but must not take the place of one."""
    refuse_table_log(document)
    target = _steps(canonical(document))
    for source in inputs:
        if not source.startswith(TABLE):
            refuse_overlap(document, [source], may_lie_within=True)
            pattern = _steps(canonical(source))
            if exists and _covers(pattern, target) and not any(map(is_hidden, target[len(pattern) :])):
                raise UsageError(f"{document} is one of the files of the input {source}. Write it elsewhere.")


def refuse_overlap(output: str, inputs: Iterable[str], may_lie_within: bool = False) -> None:
    """`inputs` are the files that are read, and the folders and globs that were searched for them."""
    target = _steps(canonical(output))
    exists = is_local(output) and os.path.exists(canonical(output))
    for source in inputs:
        spellings = {canonical(source), locate(source)[1]} if is_local(source) else {source}
        # Two spellings can name one file where the disk ignores case.
        is_same = exists and any(
            os.path.exists(s) and os.path.samefile(s, canonical(output)) for s in spellings
        )
        for steps in map(_steps, spellings):
            if is_same or steps[: len(target)] == target:
                raise UsageError(f"The output {output} is, or holds, the input {source}. Write it elsewhere.")
            if not may_lie_within and _covers(steps, target):
                raise UsageError(
                    f"The output {output} lies within the input {source}, so a later run would read the "
                    "scores as data. Write it elsewhere."
                )


def published_names(storage: Storage, folder: str) -> list[str]:
    """Not the folders in which jobs, running or killed, put their output together."""
    return [name for name in storage.names(folder) if not name.startswith(STAGING)]


def refuse_existing(storage: Storage, output: str, overwrite: bool) -> bool:
    """Returns whether there is anything to replace."""
    kind = storage.kind(output)
    if kind == "other":
        raise UsageError(f"The output {output} is a device or a pipe. Give the path of a file.")
    names = published_names(storage, output) if kind == "folder" else []
    is_only_a_prefix = kind == "folder" and not names and not renames_folders(output)
    if kind and not overwrite and not is_only_a_prefix:
        raise UsageError(f"The output {output} already exists. Give --overwrite to replace it.")
    for name in names:
        if not _OURS.fullmatch(name):
            raise UsageError(
                f"The folder {output} holds {name!r}, which lrspark did not write, so --overwrite will "
                "not delete it. Choose another output, or remove the folder yourself."
            )
    return kind == "file" or bool(names)

"""Failures of storage, told apart from faults in what it holds and from files that are not there."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from posixpath import dirname
from typing import ParamSpec, TypeVar

from pyarrow import fs

from lrcore.errors import LrsparkError

# Arrow raises one OSError for a busy store and for a corrupt page, so only its words tell them apart.
_FROM_A_STORE = re.compile(r"AWS Error .* during |google::cloud::Status\(|Azure Error: \[|HDFS .*failed")
_DENIED = re.compile(r"AWS Error ACCESS_DENIED|Azure Error: \[Authorization")
_OVERFLOWED = re.compile(r"AWS Error \w+ (during \w+ operation): Failed to flush response stream.*")
REMOTE_REQUESTS = 16  # at one time, since each is mostly a wait for the store
S3_RETRIES = 8  # over about 6 s, as PyArrow allows for Amazon's own endpoints
_FIRST_WAIT = 0.025  # seconds, doubled each time, as in Amazon's client
SHORT_READ = 4096  # bytes, in which the text of any of S3's errors fits

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class StorageError(LrsparkError):
    """Storage failed, whatever it holds. Another try may succeed, so a task leaves this to Spark."""


def is_storage_failure(error: Exception) -> bool:
    return getattr(error, "errno", None) is not None or bool(_FROM_A_STORE.search(str(error)))


def is_denied(error: Exception) -> bool:
    return isinstance(error, PermissionError) or bool(_DENIED.search(str(error)))


def retrying_short_reads(read: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Arrow retries a 503, unless its text overflows the buffer of a read that asked for fewer bytes."""

    @wraps(read)
    def retrying(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        failures = 0
        while True:
            try:
                return read(*arguments, **keywords)
            except OSError as error:
                if failures == S3_RETRIES or not _OVERFLOWED.search(str(error)):
                    raise
            time.sleep(_FIRST_WAIT * 2**failures)
            failures += 1

    return retrying


def first_line(error: Exception) -> str:
    line = _OVERFLOWED.sub(
        r"the store answered with an error, such as 503, \1", str(error).partition("\n")[0]
    )
    return line[:300].rstrip(".: ")


def look_up(filesystem: fs.FileSystem, path: str) -> fs.FileInfo:
    """What is at a path. NotFound means that nothing is, and any doubt is an OSError."""
    try:
        info = filesystem.get_file_info(path)
    except OSError as error:
        if is_denied(error) and (listed := _by_listing(filesystem, path)):
            return listed
        raise
    if info.type == fs.FileType.NotFound and filesystem.type_name == "hdfs":
        _confirm_absence(filesystem, path)
    return info


def _by_listing(filesystem: fs.FileSystem, path: str) -> fs.FileInfo | None:
    """A role with rights under `scores/` has none to the key `scores`, which Arrow asks about first."""
    with suppress(OSError):
        beside = filesystem.get_file_info(fs.FileSelector(dirname(path), allow_not_found=True))
        return next((info for info in beside if info.path == path), fs.FileInfo(path, fs.FileType.NotFound))
    with suppress(OSError):
        filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return fs.FileInfo(path, fs.FileType.Directory)
    return None


def _confirm_absence(filesystem: fs.FileSystem, path: str) -> None:
    """Arrow takes any failure of HDFS for a missing file, except when it opens one."""
    try:
        filesystem.open_input_file(path).close()
        cause = "it failed, and then found the file"
    except FileNotFoundError:
        return
    except PermissionError:
        raise
    except OSError as error:
        cause = str(error)
    raise OSError(
        "HDFS look-up failed, as when a Kerberos ticket has expired or the name node is down. "
        f"Hadoop prints its reason on standard error ({cause})"
    )

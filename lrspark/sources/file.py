"""One file, on whichever storage holds it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache

import pyarrow as pa
from pyarrow import fs

from lrcore.errors import DataError, LrsparkError, UsageError
from lrspark.sources import stores
from lrspark.sources.stores import StorageError, first_line, is_storage_failure, look_up, retrying_short_reads
from lrspark.sources.version import ListedBytes, Version, changed

URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://([^/]*)(.*)", re.DOTALL)
_WITH_SECRET = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://[^/@:\[]*:(?!\d+/)[^@]*@")
_CODECS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "zst": "zstd", "zstd": "zstd", "lz4": "lz4"}
_SAME_STORE = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfss": "abfs"}


class UnreachableStorage(StorageError):
    """Storage that PyArrow cannot open. Hadoop's connectors may."""


@dataclass(frozen=True)
class File:
    name: str  # absolute path or URI
    size: int
    partition: tuple[tuple[str, str | None], ...] = ()  # from Hive's key=value folders
    content: bytes | None = field(default=None, repr=False)  # when Spark has fetched it
    version: Version | None = None

    @property
    def is_remote(self) -> bool:
        return self.content is None and "://" in self.name

    @property
    def codec(self) -> str | None:
        return _CODECS.get(self.name.rpartition(".")[2].lower())

    @property
    def extension(self) -> str:
        stem = self.name.rpartition(".")[0] if self.codec else self.name
        return os.path.splitext(stem)[1][1:].lower()

    def open(self) -> pa.NativeFile:
        if self.content is not None:
            return pa.BufferReader(self.content)
        if self.is_remote:
            filesystem, path = locate(self.name)
            stream = filesystem.open_input_file(path)
        else:
            stream = ListedBytes(self.name)
            stream.end = self.size
        if stream.size() != self.size:
            stream.close()
            raise changed(self.name)
        if self.is_remote and self.size < stores.SHORT_READ:
            with stream:
                return pa.BufferReader(retrying_short_reads(stream.read_at)(self.size, 0))
        return stream

    def _confirm_version(self) -> None:
        if self.version is None:
            return
        if self.is_remote:
            filesystem, path = locate(self.name)
            now = look_up(filesystem, path)
            if not now.is_file:
                raise FileNotFoundError(self.name)
            is_same = self.version.is_in_store(now, self.size)
        else:
            is_same = self.version.is_on_disk(self.name, self.size)
        if not is_same:
            raise changed(self.name)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Fail unless all that was read is of the listed version, and name this file in any error."""
        try:
            try:
                yield
            except Exception:
                with suppress(OSError):  # a change would explain the error, and anything else would hide it
                    self._confirm_version()
                raise
            self._confirm_version()
        except (LrsparkError, MemoryError):
            raise
        except (FileNotFoundError, PermissionError) as error:
            cause = "is not there" if isinstance(error, FileNotFoundError) else "may not be read"
            raise DataError(
                f"{self.name} {cause}. If that changed during the run, run again. On a cluster, the "
                "executors may not see it: use shared storage, or --reader spark."
            ) from error
        except (OSError, pa.ArrowException, UnicodeError) as error:
            if is_storage_failure(error):
                raise StorageError(
                    f"{self.name} cannot be fetched from its storage: {first_line(error)}. Check the storage "
                    "and your access to it, and run again."
                ) from error
            raise DataError(
                f"{self.name} cannot be read: {first_line(error)}. If it is cut short or damaged, copy it "
                "again. If it is in another format than its name says, give --format."
            ) from error


def respelt(path: str) -> str:
    """As PyArrow knows the place: a local one without `file:`, and one on S3 without Hadoop's schemes."""
    return re.sub(r"^s3[an]:", "s3:", re.sub(r"^file:(//(localhost)?)?(?=/)", "", path))


def locate(path: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds a path or URI, and the path within it."""
    path = respelt(path)
    if _WITH_SECRET.match(path):
        raise UsageError(
            "A URI holds a key and secret, which messages and logs would show. Give them in the environment."
        )
    uri = URI.fullmatch(path)
    if not uri:
        return fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")
    scheme, authority, rest = uri.groups()
    filesystem, root = _remote(scheme.lower(), authority)
    return filesystem, (root.rstrip("/") + rest).rstrip("/") or "/"


def store_of(scheme: str) -> str:
    """One name for each kind of store, of which Hadoop has several."""
    return _SAME_STORE.get(scheme.lower(), scheme.lower())


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@lru_cache(maxsize=32)
def _connect(scheme: str, authority: str, endpoint: str | None) -> tuple[fs.FileSystem, str]:
    if endpoint:
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        retries = fs.AwsDefaultS3RetryStrategy(stores.S3_RETRIES)
        return fs.S3FileSystem(endpoint_override=endpoint, region=region, retry_strategy=retries), authority
    # With 0, libhdfs takes the site's dfs.replication. Arrow's own default is 3.
    query = "?replication=0" if scheme in ("hdfs", "viewfs") else ""
    return fs.FileSystem.from_uri(f"{scheme}://{authority}/{query}")


def _remote(scheme: str, authority: str) -> tuple[fs.FileSystem, str]:
    try:
        if store_of(scheme) == "s3":
            return _connect("s3", authority, s3_endpoint())
        return _connect(scheme, authority, None)
    except (OSError, ImportError, ValueError, pa.ArrowException) as error:
        raise unreachable(f"{scheme}://{authority}", error) from error


def unreachable(name: str, error: Exception) -> UnreachableStorage:
    return UnreachableStorage(
        f"{name} cannot be opened with PyArrow: {first_line(error)}. Check the address and your access to "
        "it, copy the data here, or run on Spark with --reader spark, which uses Hadoop's connectors."
    )

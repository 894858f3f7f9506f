"""Storage through the connectors and credentials of a classic Spark driver."""

import re
import stat
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any

from lrspark.engines.spark.failures import SPARK_ERRORS, reason
from lrspark.output.storage import (
    Content,
    Kind,
    explaining,
    is_local,
    kept_mode,
    pieces_of,
    renames_folders,
    scheme,
)
from lrspark.sources.stores import REMOTE_REQUESTS


def hadoop_uri(place: str) -> str:
    return f"file:{place}" if is_local(place) else place


def escaped(path: str) -> str:
    """The glob that matches only this path."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def _mode(status: Any) -> int:
    return status.getPermission().toShort() | (stat.S_IFDIR if status.isDirectory() else stat.S_IFREG)


class HadoopStorage:
    def __init__(self, spark: Any) -> None:
        self._spark, self._context = spark, spark.sparkContext

    @cached_property
    def _hadoop(self) -> Any:
        return self._spark._jvm.org.apache.hadoop

    @cached_property
    def configuration(self) -> Any:
        return self._spark._jsparkSession.sessionState().newHadoopConf()

    @contextmanager
    def _at(self, path: str) -> Iterator[tuple[Any, Any]]:
        try:
            place = self._hadoop.fs.Path(path)
            yield place.getFileSystem(self.configuration), place
        except SPARK_ERRORS as error:
            raise OSError(reason(error)) from error

    def has_connector(self, scheme: str) -> bool:
        try:
            self._hadoop.fs.FileSystem.getFileSystemClass(scheme, self.configuration)
        except SPARK_ERRORS:
            return False
        return True

    def changed_settings(self, pattern: str) -> dict[str, str]:
        """Those that match, and differ from Hadoop's own defaults."""
        defaults = self._hadoop.conf.Configuration(False)
        defaults.addResource("core-default.xml")
        defaults.addResource("hdfs-default.xml")
        changed = self.configuration.getValByRegex(pattern)
        changed.entrySet().removeAll(defaults.getValByRegex(pattern).entrySet())
        return dict(changed)

    def qualified(self, path: str) -> str:
        with self._at(path) as (filesystem, place):
            return filesystem.makeQualified(place).toString()

    def matches(self, pattern: str) -> bool:
        with self._at(pattern) as (filesystem, place):
            return bool(filesystem.globStatus(place))

    def kind(self, path: str) -> Kind:
        with self._at(path) as (filesystem, place):
            if not filesystem.exists(place):
                return None
            return "folder" if filesystem.getFileStatus(place).isDirectory() else "file"

    def names(self, folder: str) -> list[str]:
        with self._at(folder) as (filesystem, place):
            return [status.getPath().getName() for status in filesystem.listStatus(place)]

    def make_folder(self, path: str) -> None:
        with self._at(path) as (filesystem, place):
            if not filesystem.mkdirs(place):
                raise OSError("its folder cannot be made")

    def read(self, path: str, most: int | None = None) -> bytes:
        with self._at(path) as (filesystem, place), closing(filesystem.open(place)) as stream:
            return bytes(stream.readAllBytes() if most is None else stream.readNBytes(most))

    def parquet_schemas(self, paths: Sequence[str]) -> list[str]:
        """As text, from the footers alone."""
        parquet = self._context._jvm.org.apache.parquet.hadoop
        input_file, file_reader = parquet.util.HadoopInputFile, parquet.ParquetFileReader

        def schema(path: str) -> str:
            with explaining(path, "read"), self._at(path) as (_, place):
                file = input_file.fromPath(place, self.configuration)
                with closing(file_reader.open(file)) as reader:
                    return reader.getFileMetaData().getSchema().toString()

        with ThreadPoolExecutor(REMOTE_REQUESTS) as pool:
            return list(pool.map(schema, paths))

    def write(self, path: str, content: Content) -> None:
        with self._at(path) as (filesystem, place), closing(filesystem.create(place)) as stream:
            for piece in pieces_of(content):
                stream.write(bytearray(piece))

    def renames_over(self, path: str) -> bool:
        """Only FileContext can. Off HDFS it deletes the old file first, and many connectors lack it."""
        return scheme(path) == "hdfs"

    def move(self, source: str, target: str) -> None:
        with self._at(source) as (filesystem, old):
            new = self._hadoop.fs.Path(target)
            if self.renames_over(target) and filesystem.exists(new):
                rename = getattr(self._hadoop.fs, "Options$Rename")
                options = self._context._gateway.new_array(rename, 1)
                options[0] = rename.OVERWRITE
                files = self._hadoop.fs.FileContext.getFileContext(filesystem.getUri(), self.configuration)
                files.rename(old, new, options)
            elif filesystem.exists(new) or not filesystem.rename(old, new):
                raise OSError(f"{source} cannot be renamed")

    def delete(self, path: str) -> None:
        with self._at(path) as (filesystem, place):
            if filesystem.exists(place) and not filesystem.delete(place, True):
                raise OSError(f"{path} cannot be deleted")

    def keep_access(self, old: str, new: str) -> None:
        if not renames_folders(old):  # an object store's modes are made up
            return
        with suppress(OSError), self._at(new) as (filesystem, place):
            before, now = map(filesystem.getFileStatus, (self._hadoop.fs.Path(old), place))
            if before.hasAcl():
                entries = filesystem.getAclStatus(before.getPath()).getEntries()
                kept = [each for each in entries if now.isDirectory() or each.getScope().name() == "ACCESS"]
                filesystem.modifyAclEntries(place, kept)
            mode = kept_mode(_mode(before), _mode(now))
            filesystem.setPermission(place, self._hadoop.fs.permission.FsPermission(f"{mode:04o}"))
            if before.getGroup() != now.getGroup():
                filesystem.setOwner(place, None, before.getGroup())

"""Storage through the connectors and credentials of a classic Spark driver."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any

from lrspark.engines.spark.failures import SPARK_ERRORS, reason
from lrspark.output.publish import hidden_beside, swap
from lrspark.output.storage import Content, Kind, explaining, pieces_of, scheme


class HadoopStorage:
    def __init__(self, spark: Any) -> None:
        self._context = spark.sparkContext
        self._hadoop = spark._jvm.org.apache.hadoop
        self.configuration = spark._jsparkSession.sessionState().newHadoopConf()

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

    def parquet_schema(self, path: str) -> str:
        """As text, from the footer alone."""
        with explaining(path, "read"), self._at(path) as (_, place):
            file = self._input_file.fromPath(place, self.configuration)
            with closing(self._parquet_reader.open(file)) as reader:
                return reader.getFileMetaData().getSchema().toString()

    @cached_property
    def _input_file(self) -> Any:
        return self._context._jvm.org.apache.parquet.hadoop.util.HadoopInputFile

    @cached_property
    def _parquet_reader(self) -> Any:
        return self._context._jvm.org.apache.parquet.hadoop.ParquetFileReader

    def write(self, path: str, content: Content) -> None:
        with self._at(path) as (filesystem, place):
            stream = filesystem.create(place)
            try:
                for piece in pieces_of(content):
                    stream.write(bytearray(piece))
            finally:
                stream.close()

    def move(self, source: str, target: str) -> None:
        with self._at(source) as (filesystem, old):
            new = self._hadoop.fs.Path(target)
            if not filesystem.exists(new):
                if not filesystem.rename(old, new):
                    raise OSError(f"{source} cannot be renamed")
            elif scheme(target) == "hdfs":  # only FileContext can rename over a file
                rename = getattr(self._hadoop.fs, "Options$Rename")
                options = self._context._gateway.new_array(rename, 1)
                options[0] = rename.OVERWRITE
                files = self._hadoop.fs.FileContext.getFileContext(filesystem.getUri(), self.configuration)
                files.rename(old, new, options)
            else:
                # Off HDFS, FileContext deletes the old file before it renames, and many connectors lack it.
                previous = hidden_beside(target)
                swap(self, source, target, previous)
                self.delete(previous)

    def delete(self, path: str) -> None:
        with self._at(path) as (filesystem, place):
            if filesystem.exists(place) and not filesystem.delete(place, True):
                raise OSError(f"{path} cannot be deleted")

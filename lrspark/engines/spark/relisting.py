"""Files that Spark's own reader scans. Our tasks never open them, so each pass ends with a new listing."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from lrcore.dataset import Blocks
from lrcore.errors import DataError, LrsparkError
from lrspark.engines.source import Scorer, Source, Tally
from lrspark.engines.spark.runtime import is_connect, job
from lrspark.sources.version import changed


def whole_files(spark: Any, uris: Sequence[str]) -> Any:
    return spark.read.format("binaryFile").option("recursiveFileLookup", True).load(list(uris))


def versions_in(files: Any) -> dict[str, tuple[int, int]]:
    """Each file's size and time."""
    rows = files.selectExpr("path", "length", "unix_micros(modificationTime)").collect()
    return {path: (size, modified) for path, size, modified in rows}


@dataclass(frozen=True)
class Listing:
    spark: Any
    uris: Sequence[str]
    versions: dict[str, tuple[int, int]]

    def confirm(self) -> None:
        with job(self.spark, "checking that the input is unchanged"):
            now = versions_in(whole_files(self.spark, self.uris))
        # Classic Spark keeps to the files that it first found. Connect looks again for each pass.
        for name in now | self.versions if is_connect(self.spark) else self.versions:
            if now.get(name) != self.versions.get(name):
                raise changed(name)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """A change is the true cause of whatever error it leads to."""
        try:
            yield
        except LrsparkError as error:
            try:
                self.confirm()
            except DataError:
                raise
            except LrsparkError:
                raise error from error.__cause__
            raise


@dataclass(frozen=True)
class _RelistedBlocks:
    blocks: Blocks[Any]
    listing: Listing

    def map(self, function: Callable[[Any], Any]) -> "_RelistedBlocks":
        return replace(self, blocks=self.blocks.map(function))

    def fold(self, function: Callable[[Any], Any]) -> Any:
        with self.listing.explaining():
            total = self.blocks.fold(function)
        self.listing.confirm()
        return total

    def keep(self, function: Callable[[Any], Any]) -> tuple[Blocks[Any], Any]:
        with self.listing.explaining():
            kept, total = self.blocks.keep(function)
        try:
            self.listing.confirm()
        except BaseException:
            kept.release()
            raise
        return kept, total

    def release(self) -> None:
        self.blocks.release()


@dataclass(frozen=True)
class Relisted:
    source: Source
    listing: Listing

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    def rows(self, columns: Sequence[str], levels: Collection[str] = (), tall: bool = False) -> Blocks[Any]:
        return _RelistedBlocks(self.source.rows(columns, levels, tall), self.listing)

    def write(
        self, scorer: Scorer, output: str, overwrite: bool, approve: Callable[[Tally], None]
    ) -> Tally | None:
        def confirming(tally: Tally) -> None:
            self.listing.confirm()
            approve(tally)

        with self.listing.explaining():
            return self.source.write(scorer, output, overwrite, confirming)

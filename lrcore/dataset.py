"""The one way lrcore sees data: apply a pure function to every block, and merge the results."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, Self, TypeVar

import pyarrow as pa

from lrcore.errors import BadValue, DataError

Block = TypeVar("Block", covariant=True)
Mapped = TypeVar("Mapped")
Total = TypeVar("Total")

# Field metadata on a column cut from a text file, whose type is therefore unknown.
# The value is the file's decimal mark, b"." or b",".
UNTYPED = b"lrspark.untyped"

HEAD_ROWS = 10_000


def block_rows(columns: int, tall: bool = False) -> int:
    """Rows in a block: enough to hide Python's overhead, few enough to stay in the processor's cache."""
    cached = 8_388_608 // max(columns, 8) if tall else min(131_072, 4_194_304 // max(columns, 1))
    # Each column costs a block some fixed work, so wide tables get larger ones.
    return max(256, cached, min(32_768, 16_777_216 // max(columns, 1)))


@dataclass(frozen=True)
class Rows:
    """A block of raw rows."""

    table: pa.Table
    key: tuple[int, int] = (0, 0)  # split number and row offset: unique, and the same on a retry
    origins: tuple[tuple[str, int], ...] = ()  # each file in the block, with its number of rows there
    skipped: Any = None  # what the reader passed over. It merges, and its text is a notice

    @contextmanager
    def naming_origin(self) -> Iterator[None]:
        """Add the file's name to the error about a bad cell."""
        try:
            yield
        except BadValue as error:
            end = 0
            for name, rows in self.origins:
                end += rows
                if error.row < end:
                    raise DataError(f"{name}: {error}") from None
            raise


def merge(left: Any, right: Any) -> Any:
    """Combine two results of a pass. None is empty; tuples and dicts merge by part; the rest add."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        return tuple(merge(*pair) for pair in zip(left, right, strict=True))
    if type(left) is dict:  # a Counter adds
        return {key: merge(left.get(key), right.get(key)) for key in left | right}
    return left + right


def total_of(results: Iterable[Any]) -> Any:
    return reduce(merge, results, None)


class MergedByField:
    """For a dataclass whose fields each merge on their own."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(merge, vars(self).values(), vars(other).values()))


class Blocks(Protocol[Block]):
    """Data in pieces. Functions must be pure and picklable: an engine may run them anywhere, and twice."""

    def map(self, function: Callable[[Block], Mapped]) -> "Blocks[Mapped]":
        """Lazy: the function runs in every later pass."""

    def fold(self, function: Callable[[Block], Total]) -> Total | None:
        """One pass. Results merge in a repeatable order; None when there are no blocks."""

    def keep(
        self, function: Callable[[Block], tuple[Mapped, Total]]
    ) -> "tuple[Blocks[Mapped], Total | None]":
        """One pass that caches the function's first result and merges its second."""

    def release(self) -> None:
        """Free the cache under these blocks, if there is one. Safe to call twice."""


class Data(Protocol):
    """A table that has not been read yet."""

    @property
    def schema(self) -> pa.Schema: ...

    def head(self, columns: Sequence[str]) -> pa.Table:
        """Up to HEAD_ROWS rows, from which the columns' kinds are guessed."""

    def rows(
        self,
        columns: Sequence[str],
        levels: Collection[str] = (),
        tall: bool = False,
        numbers: Collection[str] = (),
    ) -> Blocks[Rows]:
        """The named columns, in non-empty blocks. Those in `levels` may arrive dictionary-encoded.

        Those in `numbers` are read in no other way, so a text file's may arrive as doubles.
        Tall blocks suit a pass whose results are dear to merge.
        """


@dataclass(frozen=True)
class InMemory(Blocks[Block]):
    """The simplest engine, and the definition of what the others do."""

    blocks: Sequence[Block]

    def map(self, function: Callable[[Block], Mapped]) -> "Blocks[Mapped]":
        return InMemory([function(block) for block in self.blocks])

    def fold(self, function: Callable[[Block], Total]) -> Total | None:
        return total_of(map(function, self.blocks))

    def keep(
        self, function: Callable[[Block], tuple[Mapped, Total]]
    ) -> "tuple[Blocks[Mapped], Total | None]":
        pairs = [function(block) for block in self.blocks]
        return InMemory([pair[0] for pair in pairs]), total_of(pair[1] for pair in pairs)

    def release(self) -> None:
        pass

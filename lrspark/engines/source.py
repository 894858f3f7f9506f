"""What an engine provides, beyond the passes that lrcore makes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from lrcore.dataset import Data

if TYPE_CHECKING:  # a task that only reads need not load the scorer
    from lrcore.score.margins import Tally
    from lrcore.score.scorer import Scorer

Function = Callable[[Any], Any]


@dataclass(frozen=True)
class WriteRequest:
    scorer: "Scorer"
    output: str
    overwrite: bool
    # Before anything is published, this sees the tally and whether an output would be replaced. It may raise.
    approve: "Callable[[Tally | None, bool], None]"
    append: bool = False  # to a table


class Source(Data, Protocol):
    """Data bound to the engine that will read it."""

    @property
    def description(self) -> str:
        """One line: what is read, and by which reader."""

    def write(self, request: WriteRequest) -> "Tally | None":
        """Score every row."""


class BlockCache(ABC):
    """Where the blocks of one call to `Blocks.keep` are held."""

    def keep(self, blocks: Any, function: Function) -> tuple[Any, Any]:
        try:
            return self._fill(blocks, function)
        except BaseException:
            self.release()
            raise

    @abstractmethod
    def _fill(self, blocks: Any, function: Function) -> tuple[Any, Any]: ...

    @abstractmethod
    def release(self) -> None: ...


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_files(files: Any) -> str:
    return f"{counted(len(files.paths), 'file')}, {files.size / 1e6:,.1f} MB"

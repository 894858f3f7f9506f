"""What the rest of lrspark asks of an engine, beyond the passes that lrcore makes."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import pyarrow as pa

from lrcore.dataset import Data, Rows

Tally = Any  # whatever a scorer counts; it merges with dataset.merge


class Scorer(Protocol):
    """A picklable function from raw rows to scored rows."""

    @property
    def columns(self) -> Sequence[str]:
        """The input columns to read."""

    @property
    def needs(self) -> Sequence[str]:
        """Those that the model reads."""

    @property
    def kept(self) -> Sequence[str]:
        """Those that pass through."""

    @property
    def added(self) -> pa.Schema:
        """The score columns."""

    @property
    def schema(self) -> pa.Schema:
        """The kept columns, then the added ones."""

    def __call__(self, rows: Rows) -> tuple[pa.Table, Tally]: ...


class Source(Data, Protocol):
    """Data bound to the engine that will read it."""

    @property
    def description(self) -> str:
        """One line: what is read, and by which reader."""

    def write(
        self, scorer: Scorer, output: str, overwrite: bool, approve: Callable[[Tally], None]
    ) -> Tally | None:
        """Score every row. `approve` sees the tally before the output is published, and may raise."""


def describe_files(files: Any) -> str:
    count = len(files.paths)
    return f"{count:,} file{'s' * (count != 1)}, {files.size / 1e6:,.1f} MB"

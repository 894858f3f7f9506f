"""How to read files. Light to import: the command line needs it before anything is read."""

import codecs
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from lrcore.errors import UsageError

if TYPE_CHECKING:
    from lrspark.sources.where.condition import Condition

FORMATS = ("parquet", "orc", "feather", "csv", "tsv", "jsonl", "libsvm", "arff")
READERS = ("auto", "arrow", "spark")
DOUBLE, BACKSLASH, UNQUOTED = QUOTINGS = ("double", "backslash", "none")
TABLE = "table:"  # before the name of a table in Spark's catalogue


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None  # by default from the extension, or else the first bytes
    names: tuple[str, ...] = ()  # for a file with no header
    separator: str | None = None
    quoting: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    needed: tuple[str, ...] = ()  # the header is the line that holds these columns
    trained_decimal: str | None = None  # the mark with which the model's own data was read
    where: "Condition | None" = None  # the rows to keep
    surveys_quotes: bool = False  # whether to read each CSV file through, to learn how it is quoted
    # The files as last listed. A copy of the options shares them, so that a survey reads the same versions.
    listing: list[Any] = field(default_factory=list, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.format not in (None, *FORMATS):
            raise UsageError(f"--format must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise UsageError(f"--separator must be one ASCII character or 'tab', not {self.separator!r}.")
        if self.quoting not in (None, *QUOTINGS):
            raise UsageError(f"--quoting must be one of {', '.join(QUOTINGS)}, not {self.quoting!r}.")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise UsageError(
                f"--encoding {self.encoding!r} is unknown. Try utf-8, utf-16, cp1252 or latin-1."
            ) from None

    @property
    def named(self) -> list[str]:
        """The columns that a folder in the typed path itself may supply."""
        return [*self.needed, *(self.where.columns if self.where else ())]

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

"""What a reader passed over. It travels with the rows, so that any engine can bring it to the user."""

from collections import Counter
from dataclasses import dataclass
from posixpath import basename

from lrspark.sources.file import File

TITLE, NOTE, COMMENT = "title line{s}", "note line{s}", "comment line{s}"
TOTALS, UNITS, HEADER = "row{s} of totals", "row{s} of units", "repeated header{s}"
ROW_NAMES = "column{s} of row names"


def shown(row: bytes) -> str:
    text = row[:200].decode(errors="replace").strip()
    return repr(text if len(text) <= 80 else text[:80] + "...")


@dataclass(frozen=True)
class Skipped:
    counts: Counter[str]  # by kind
    examples: dict[str, str]  # the first of each kind

    @staticmethod
    def of(kind: str, line: bytes, file: File, count: int = 1) -> "Skipped":
        return Skipped(Counter({kind: count}), {kind: f"{shown(line)} in {basename(file.name)}"})

    @staticmethod
    def all(kind: str, lines: list[bytes], file: File) -> "list[Skipped]":
        return [Skipped.of(kind, lines[0], file, len(lines))] if lines else []

    def __add__(self, other: "Skipped") -> "Skipped":
        return Skipped(self.counts + other.counts, other.examples | self.examples)

    def __str__(self) -> str:
        kinds = (
            f"{count:,} {kind.format(s='s' * (count > 1))} ({'such as ' * (count > 1)}{self.examples[kind]})"
            for kind, count in sorted(self.counts.items(), reverse=True)
        )
        return f"Skipped {', '.join(kinds)}."

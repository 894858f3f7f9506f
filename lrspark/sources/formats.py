"""Which reader a file gets."""

import re
from dataclasses import replace
from importlib import import_module

from lrcore.errors import DataError
from lrspark.sources import stores
from lrspark.sources.file import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import Part
from lrspark.sources.signatures import SIGNATURE_BYTES, columnar_format
from lrspark.sources.text import open_text

_EXTENSIONS = {
    "parquet": ("parquet", "parq", "pq"),
    "orc": ("orc",),
    "feather": ("feather", "arrow", "arrows", "ipc"),
    "csv": ("csv",),
    "tsv": ("tsv", "tab"),
    "jsonl": ("jsonl", "ndjson", "json"),
    "libsvm": ("libsvm", "svm", "svmlight"),
    "arff": ("arff",),
}
_BY_EXTENSION = {extension: name for name, extensions in _EXTENSIONS.items() for extension in extensions}
_UNREAD = (
    *("xlsx", "xlsm", "xlsb", "xls", "ods", "rds", "rdata", "pkl", "avro"),
    *("zip", "xz", "7z", "tar", "tgz"),
)
# Extensions that tell of a format, or of a compression, other than Parquet.
NOT_PARQUET = frozenset(
    {*_BY_EXTENSION, *_UNREAD, "txt", "xml", "html", "gz", "bz2", "zst", "lz4"} - {*_EXTENSIONS["parquet"]}
)
_OPENINGS = {
    "jsonl": re.compile(rb'\s*\{\s*["}]'),
    "arff": re.compile(rb"(?:\s*+%[^\r\n]*+)*+\s*@relation", re.IGNORECASE),
    "libsvm": re.compile(
        rb"(?:\s*+(?:#[^\r\n]*+|[-+.\deE]++[ \t]*+(?=[\r\n])))*+"  # comments, and rows with no features
        rb"\s*[-+.\deE]+[ \t]+(?:qid|\d+):[-+.\deE]+(?:\s|$)"
    ),
}


def describe(file: File, options: ReadOptions, like: Part | None = None) -> Part | None:
    """Read as much of a file as it takes to know its columns. None if it is empty.

    `like` is another file of the table. What was learnt there need not be worked out again.
    """
    if not file.size:
        return None
    with file.reading():
        return _describe(file, options, like)


@stores.retrying_short_reads
def _describe(file: File, options: ReadOptions, like: Part | None) -> Part | None:
    name = options.format or _BY_EXTENSION.get(file.extension) or _by_content(file, options)
    if options.format == "tsv":
        options = replace(options, separator=options.separator or "\t")
    module = "layout" if name in ("csv", "tsv") else name
    return import_module(f"lrspark.sources.{module}").describe(file, options, like)


def _by_content(file: File, options: ReadOptions) -> str:
    if file.extension in _UNREAD:
        raise DataError(
            f"{file.name}: .{file.extension} files are not read. Save the data as CSV or Parquet."
        )
    with file.open() as stream:
        if name := columnar_format(stream.read(SIGNATURE_BYTES)):
            return name
    text = open_text(file, options)
    with text.open(text.start) as stream:
        head = stream.read(1 << 16)
    return next((name for name, opening in _OPENINGS.items() if opening.match(head)), "csv")

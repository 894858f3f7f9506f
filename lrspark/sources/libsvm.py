"""LIBSVM files: a label, then index:value pairs."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv

from lrspark.sources.file import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import Part, Piece
from lrspark.sources.skipped import COMMENT, NOTE, Skipped, shown
from lrspark.sources.text import FENCE, BadRow, TextPart, first_failing, is_blank, open_text

# Spark's layout of a vector. Type 0 is sparse.
VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)
_SCHEMA = pa.schema([("label", pa.float64()), ("features", VECTOR)])
_COMMENT = re.compile(rb"#[^\r\n]*")
_COMMENT_LINE = re.compile(rb"[\r\n][ \t]*(#[^\r\n]*)")
_QUERY = re.compile(rb"qid:\d+")
_TO_LINES = bytes.maketrans(b" \t", b"\n\n")


@dataclass(frozen=True)
class LibsvmPart(TextPart):
    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table | Skipped]:
        for offset, chunk in self.text.chunks(piece):
            if b"#" in chunk:
                yield from Skipped.all(COMMENT, _COMMENT_LINE.findall(b"\n" + chunk), self.file)
            table = _parse(chunk)
            if table is None:
                yield from Skipped.all(NOTE, list(filter(FENCE.fullmatch, chunk.splitlines())), self.file)
                table = _parse(_tidy(chunk))
            if table is None:
                with self.text.locating(offset):
                    raise _first_fault(chunk)
            yield table


def _tidy(chunk: bytes) -> bytes:
    """Drop indents and code fences, and give a row with no label a missing one."""
    lines = (line.strip() for line in _COMMENT.sub(b"", chunk).splitlines())
    return b"\n".join(
        b"nan " + line if b":" in line.split(None, 1)[0] else line
        for line in lines
        if not (is_blank(line) or FENCE.fullmatch(line))
    )


def _parse(chunk: bytes) -> pa.Table | None:
    """Each pair becomes a CSV row, and each label a row with no index. None if anything is amiss."""
    if b"#" in chunk:
        chunk = _COMMENT.sub(b"", chunk)
    if b"q" in chunk:
        chunk = _QUERY.sub(b"", chunk)
    if b"\r" in chunk:
        chunk = chunk.replace(b"\r", b"\n")
    marked = chunk.replace(b"\n", b"\n:")
    text = b":" + marked.translate(_TO_LINES) + b"\n"
    try:
        pairs = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=["index", "value"]),
            csv.ParseOptions(delimiter=":", quote_char=False),
            csv.ConvertOptions(column_types={"index": pa.int32(), "value": pa.float64()}, null_values=[""]),
        )
    except pa.ArrowInvalid:
        return None
    index, value = (column.combine_chunks() for column in pairs.columns)
    if index.null_count != len(marked) - len(chunk) + 1:
        return None
    is_pair = index.is_valid()
    starts = np.flatnonzero(~is_pair.to_numpy(zero_copy_only=False))
    labels, values = value.take(starts), value.filter(is_pair)
    lengths = np.diff(starts, append=len(index)) - 1
    is_row = labels.is_valid().to_numpy(zero_copy_only=False)
    if values.null_count or lengths[~is_row].any():
        return None
    vectors = _vectors(lengths[is_row], index.drop_null().to_numpy(), values)
    if vectors is None:
        return None
    labels = pa.array(labels.drop_null().to_numpy(), from_pandas=True)
    return pa.Table.from_arrays([labels, vectors], schema=_SCHEMA)


def _vectors(lengths: np.ndarray, indices: np.ndarray, values: pa.Array) -> pa.StructArray | None:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    if not _ascends(indices, offsets):
        order = np.lexsort((indices, np.repeat(np.arange(len(lengths)), lengths)))
        indices, values = indices[order], values.take(order)
        if not _ascends(indices, offsets):
            return None
    if indices.min(initial=0) < 0:
        return None
    parts = [
        pa.array(np.zeros(len(lengths), np.int8)),
        pa.nulls(len(lengths), pa.int32()),
        pa.ListArray.from_arrays(offsets, indices),
        pa.ListArray.from_arrays(offsets, values),
    ]
    return pa.StructArray.from_arrays(parts, fields=list(VECTOR))


def _ascends(indices: np.ndarray, offsets: np.ndarray) -> bool:
    in_order = np.ones(len(indices) + 1, bool)
    in_order[1:-1] = indices[1:] > indices[:-1]
    in_order[offsets] = True
    return bool(in_order.all())


def _first_fault(chunk: bytes) -> BadRow:
    lines = chunk.splitlines(keepends=True)
    low = first_failing(lines, lambda some: _parse(_tidy(b"".join(some))) is None)
    return BadRow(
        f"is not a LIBSVM row: {shown(lines[low])}. Write one numeric label, then index:value pairs whose "
        "indices are distinct whole numbers from 0 to 2,147,483,647.",
        sum(map(len, lines[:low])),
    )


def describe(file: File, options: ReadOptions, like: Part | None) -> Part:
    return LibsvmPart(file, _SCHEMA, open_text(file, options))

"""The zone and calendar of an ORC file's writer. Arrow tells neither, so they are read from the footers."""

import zlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from lrcore.errors import DataError
from lrspark.sources.parquet_times import Calendar

# The numbers of fields and of constants in the format's orc_proto.proto.
_FOOTER_LENGTH, _COMPRESSION = 1, 2  # in the postscript
_STRIPES, _CALENDAR, _GREGORIAN = 3, 11, 2  # in the file's footer
_OFFSET, _INDEX_LENGTH, _DATA_LENGTH, _STRIPE_FOOTER_LENGTH = 1, 2, 3, 4  # in its entry for a stripe
_WRITER_ZONE = 3  # in a stripe's footer
_NONE, _ZLIB, _SNAPPY, _LZ4 = 0, 1, 2, 4
_STREAMED = {5: "zstd", 6: "brotli"}


def writers_calendar(source: pa.NativeFile, name: str) -> Calendar:
    """For a file that Arrow has read a stripe of, so its footers are sound."""
    end = source.size() - 1
    length = source.read_at(1, end)[0]
    postscript = _message(source.read_at(length, end - length))
    codec, size = postscript.get(_COMPRESSION, _NONE), postscript[_FOOTER_LENGTH]
    footer = _message(_unpacked(source.read_at(size, end - length - size), codec, name))
    stripe = _message(footer[_STRIPES])
    start = sum(stripe.get(number, 0) for number in (_OFFSET, _INDEX_LENGTH, _DATA_LENGTH))
    own = _message(_unpacked(source.read_at(stripe[_STRIPE_FOOTER_LENGTH], start), codec, name))
    return Calendar(footer.get(_CALENDAR) != _GREGORIAN, False, own.get(_WRITER_ZONE, b"UTC").decode())


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while data[position] & 0x80:
        value, shift, position = value | (data[position] & 0x7F) << shift, shift + 7, position + 1
    return value | data[position] << shift, position + 1


def _message(data: bytes) -> dict[int, Any]:
    """The last value of each field of a protocol buffer. These have only numbers and runs of bytes."""
    fields: dict[int, Any] = {}
    position = 0
    while position < len(data):
        key, position = _varint(data, position)
        value, position = _varint(data, position)
        is_run = key & 7 == 2
        fields[key >> 3] = data[position : position + value] if is_run else value
        position += value * is_run
    return fields


def _chunks(data: bytes) -> Iterator[tuple[bytes, bool]]:
    """Each with whether it is stored as it was."""
    while data:
        length, is_original = divmod(int.from_bytes(data[:3], "little"), 2)
        yield data[3 : 3 + length], bool(is_original)
        data = data[3 + length :]


def _unpacked(data: bytes, codec: int, name: str) -> bytes:
    if codec == _NONE:
        return data
    return b"".join(chunk if is_plain else _inflated(chunk, codec, name) for chunk, is_plain in _chunks(data))


def _inflated(chunk: bytes, codec: int, name: str) -> bytes:
    if codec == _ZLIB:
        return zlib.decompress(chunk, -zlib.MAX_WBITS)
    if codec == _SNAPPY:
        return pa.decompress(chunk, _varint(chunk, 0)[0], "snappy", asbytes=True)
    if codec == _LZ4:
        return pa.decompress(chunk, _lz4_size(chunk), "lz4_raw", asbytes=True)
    if codec in _STREAMED:
        return pa.CompressedInputStream(pa.BufferReader(chunk), _STREAMED[codec]).read()
    raise DataError(
        f"{name} is compressed with LZO, which hides the zone and calendar of its dates and times. "
        "Save it with another compression, or pass it as a Spark DataFrame."
    )


def _lz4_size(block: bytes) -> int:
    """A block does not state it. Each sequence gives the lengths of some literal bytes and of a match."""

    def length(count: int, position: int) -> tuple[int, int]:
        goes_on = count == 15
        while goes_on:
            count, goes_on, position = count + block[position], block[position] == 255, position + 1
        return count, position

    size = position = 0
    while True:
        token = block[position]
        literals, position = length(token >> 4, position + 1)
        if position + literals >= len(block):
            return size + literals
        match, position = length(token & 15, position + literals + 2)
        size += literals + match + 4

"""Python values as runs of small binary records, which Spark can cache, filter, sort and shuffle.

Records of many megabytes would fragment the JVM's heap, and a default executor then runs out of memory.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lrspark.engines.packing import pack, unpack

FAILURE, RESULT, BLOCK = range(3)
CHUNK_BYTES = 60_000  # with its header, within PySpark's socket buffer of 64 KiB

# Kind, partition, offset in the value, size of the value. Big-endian, so that records sort by their bytes.
HEADER = struct.Struct(">BIQQ")
KIND_SQL = "substring(value, 1, 1)"
PARTITION_SQL = "cast(conv(hex(substring(value, 2, 4)), 16, 10) AS long)"
OFFSET_SQL = "substring(value, 6, 8)"
SIZE_SQL = "substring(value, 14, 8)"
HEADER_SQL = f"substring(value, 1, {HEADER.size})"


class Message(NamedTuple):
    kind: int
    partition: int
    content: np.ndarray

    def value(self) -> Any:
        if self.kind == FAILURE:
            raise unpack(self.content)
        return unpack(self.content)


def records(kind: int, partition: int, value: Any) -> Iterator[bytes]:
    pieces = pack(value)
    size = sum(map(len, pieces))
    # Two tasks may fail under one partition number, so a failure is never cut.
    limit = size if kind == FAILURE else CHUNK_BYTES
    offset, room = 0, limit
    gathered: list[memoryview] = []
    for whole in pieces:
        piece = memoryview(whole)
        while len(piece):
            gathered.append(piece[:room])
            piece, room = piece[room:], room - len(gathered[-1])
            if not room or offset + limit - room == size:
                yield b"".join([HEADER.pack(kind, partition, offset, size), *gathered])
                gathered, offset, room = [], offset + limit, limit


def messages(stream: Iterable[Any]) -> Iterator[Message]:
    for record in stream:
        kind, partition, offset, size = HEADER.unpack_from(record)
        if not offset:
            content = np.empty(size, np.uint8)
            view = content.data
        end = offset + len(record) - HEADER.size
        view[offset:end] = memoryview(record)[HEADER.size :]
        if end == size:
            yield Message(kind, partition, content)


def small_results(most_bytes: int, stream: Iterable[bytes]) -> Iterator[bytes]:
    """The records of all but blocks. Above `most_bytes`, only the first, which states the size."""
    for record in stream:
        kind, _, offset, size = HEADER.unpack_from(record)
        if kind != BLOCK and (size <= most_bytes or not offset):
            yield record


def small_results_sql(most_bytes: int) -> str:
    return (
        f"{KIND_SQL} != X'{BLOCK:02x}' AND ({SIZE_SQL} <= X'{most_bytes:016x}' OR {OFFSET_SQL} = X'{0:016x}')"
    )

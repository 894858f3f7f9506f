"""Values as bytes, laid out so that their arrays are read back in place."""

import mmap
import pickle
import struct
from typing import IO, Any

from lrspark.engines import libraries

ALIGNMENT = 64


def pack(value: Any) -> list[bytes | memoryview]:
    """Pieces to write one after another. The arrays among them are views, not copies."""
    arrays: list[pickle.PickleBuffer] = []
    skeleton = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    parts: list[bytes | memoryview] = [libraries.versions(), skeleton, *(array.raw() for array in arrays)]
    header = struct.pack(f"<{len(parts) + 1}Q", len(parts), *map(len, parts))
    return [piece for part in (header, *parts) for piece in (part, bytes(-len(part) % ALIGNMENT))]


def unpack(packed: Any) -> Any:
    """The value in a buffer that `pack` filled. Its arrays share the buffer's memory."""
    view = memoryview(packed).cast("B")
    (count,) = struct.unpack_from("<Q", view)
    parts = []
    end = 8 * (count + 1)
    for size in struct.unpack_from(f"<{count}Q", view, 8):
        start = end + -end % ALIGNMENT
        end = start + size
        parts.append(view[start:end])
    with libraries.naming_differences(executors=bytes(parts[0])):
        return pickle.loads(parts[1], buffers=parts[2:])


def mapped(file: IO[bytes], start: int = 0, size: int = 0) -> Any:
    """The value packed in a stretch of a file, by default all of it. It outlives the open file."""
    return unpack(mmap.mmap(file.fileno(), size, offset=start, access=mmap.ACCESS_COPY))

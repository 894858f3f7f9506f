"""Delta's deletion vectors. Each task reads those of its own files, so the driver holds none of them."""

import base64
import struct
import uuid
import zlib
from dataclasses import dataclass

import numpy as np

from lrspark.sources.file import locate
from lrspark.sources.stores import retrying_short_reads

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_BASE85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
_UUID_LETTERS = 20
_MAGIC = 1681511377
# Of the portable format of Roaring bitmaps, whose containers each cover 65,536 rows.
_WITHOUT_RUNS, _WITH_RUNS = 12346, 12347
_FEWEST_WITH_OFFSETS, _LONGEST_ARRAY, _CONTAINER = 4, 4096, 1 << 16


def decoded(text: str) -> bytes:
    return base64.b85decode(text.translate(str.maketrans(_Z85, _BASE85)))


def relative_path(text: str) -> str:
    """Of a vector that the log names by an optional folder and a UUID."""
    folder, name = text[:-_UUID_LETTERS], uuid.UUID(bytes=decoded(text[-_UUID_LETTERS:]))
    return f"{folder}/deletion_vector_{name}.bin".lstrip("/")


@dataclass(frozen=True)
class DeletionVector:
    place: str | bytes  # its file, or the vector itself where the log holds it
    offset: int
    size: int
    count: int

    def flags(self, rows: int) -> np.ndarray:
        """For each of a file's rows, whether it is deleted. A ValueError if the vector is damaged."""
        try:
            flags = _flags(self._content(), rows)
        except (struct.error, IndexError) as error:
            raise ValueError("it is cut short, or is another file's") from error
        if np.count_nonzero(flags) != self.count:
            raise ValueError("it has not the number of rows that the log gives")
        return flags

    def _content(self) -> bytes:
        if isinstance(self.place, bytes):
            return self.place[: self.size]
        filesystem, path = locate(self.place)
        with filesystem.open_input_file(path) as file:
            framed = retrying_short_reads(file.read_at)(self.size + 8, self.offset)
        size, content, checksum = struct.unpack(f">I{self.size}sI", framed)
        if (size, checksum) != (self.size, zlib.crc32(content)):
            raise ValueError("its checksum is wrong")
        return content


def _flags(content: bytes, rows: int) -> np.ndarray:
    flags, position = np.zeros(rows, bool), 0

    def take(kind: str, count: int = 1) -> np.ndarray:
        nonlocal position
        values = np.frombuffer(content, kind, count, position)
        position += values.nbytes
        return values

    if take("<u4").item() != _MAGIC:
        raise ValueError("its format is unknown")
    for _ in range(take("<u8").item()):
        base, cookie = take("<u4").item() << 32, take("<u4").item()
        if cookie == _WITHOUT_RUNS:
            has_runs = np.zeros(take("<u4").item(), np.uint8)
        elif cookie & 0xFFFF == _WITH_RUNS:
            count = (cookie >> 16) + 1
            has_runs = np.unpackbits(take("u1", -(-count // 8)), count=count, bitorder="little")
        else:
            raise ValueError("its format is unknown")
        headers = take("<u2", 2 * len(has_runs)).reshape(-1, 2).tolist()
        if cookie == _WITHOUT_RUNS or len(headers) >= _FEWEST_WITH_OFFSETS:
            take("<u4", len(headers))
        for (key, others), is_runs in zip(headers, has_runs, strict=True):
            own = flags[base + key * _CONTAINER :][:_CONTAINER]
            if is_runs:
                for start, more in take("<u2", 2 * take("<u2").item()).reshape(-1, 2).tolist():
                    own[start : start + more + 1] = True
            elif others < _LONGEST_ARRAY:
                own[take("<u2", others + 1)] = True
            else:
                own[:] = np.unpackbits(take("u1", _CONTAINER // 8), count=len(own), bitorder="little")
    return flags

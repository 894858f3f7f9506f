"""Mahout's model file: big-endian fields in a fixed order, with no magic number."""

import struct
from typing import Any

import numpy as np

from lrcore import limits
from lrcore.errors import DataError
from lrcore.mahout.model import DECAY, FORGETTING, INITIAL_COUNT, KINDS, STEP_OFFSET, MahoutModel, Recipe

LONGEST_STRING = 0xFFFF
MOST_STEPS = 2**31 - 1
LARGEST_FILE = 25 * limits.FEATURES  # three vectors of doubles, and room for the names

_VERSION = 1
_DENSE_SEQUENTIAL = 3
_PRIOR = "org.apache.mahout.classifier.sgd.L1"


def to_bytes(model: MahoutModel) -> bytes:
    recipe = model.recipe
    parts = [
        _string(recipe.target),
        struct.pack(">i", len(recipe.types)),
        *(_string(name) + _string(spelling) for name, spelling in recipe.types.items()),
        struct.pack(">i?ii", recipe.size, recipe.has_intercept, 2, len(model.labels)),
        *map(_string, model.labels),
        struct.pack(">ddi", recipe.l1, recipe.rate, _VERSION),
        struct.pack(">dddiid", recipe.rate, recipe.l1, DECAY, STEP_OFFSET, model.step, FORGETTING),
        struct.pack(">iiiii", INITIAL_COUNT, 2, _DENSE_SEQUENTIAL, 1, recipe.size),
        _vector(model.beta),
        _string(_PRIOR),
        _vector(model.counts),
        _vector(model.visited),
    ]
    return b"".join(parts)


def from_bytes(content: bytes, where: str) -> MahoutModel:
    """Nothing is allocated for a stated length until the file has shown that many bytes."""
    fields = _Fields(content, where)
    target = fields.string()
    types = {fields.string(): fields.string() for _ in range(fields.count("predictors", 1, limits.COLUMNS))}
    fields.require(set(types.values()) <= set(KINDS), "a predictor's type is unknown")
    fields.require(target not in types, "its target is also a predictor")
    size = fields.count("features", 1, limits.FEATURES)
    has_intercept, categories = fields.unpack("?i")
    fields.require(categories == 2, f"it has {categories:,} categories, not 2")
    labels = tuple(fields.string() for _ in range(fields.count("labels", 0, 2)))
    l1, rate, version = fields.unpack("ddi")
    fields.require(version == _VERSION, f"its version is {version}, not {_VERSION}")
    *_, step, _ = fields.unpack("dddiid")
    _, *shape = fields.unpack("iiiii")
    fields.require(shape == [2, _DENSE_SEQUENTIAL, 1, size], f"its matrix is not one dense row of {size:,}")
    beta = fields.vector(size)
    fields.require(fields.string() == _PRIOR, "its prior is not L1")
    counts, visited = fields.vector(size), fields.vector(size)
    fields.require(fields.position == len(content), "more bytes follow the model")
    if len(set(labels)) < 2:
        raise DataError(f"{where} was trained on fewer than two classes. Train it again on rows of both.")
    if not np.isfinite(beta).all():
        raise DataError(f"{where} has NaN or infinite coefficients. Train it again on finite numbers.")
    return MahoutModel(
        Recipe(target, types, size, has_intercept, l1, rate), labels, step, beta, counts, visited
    )


def _string(text: str) -> bytes:
    """Java's modified UTF-8: each UTF-16 unit is encoded alone, and NUL takes two bytes."""
    wide = text.encode("utf-16-be")
    units = "".join(map(chr, struct.unpack(f">{len(wide) // 2}H", wide)))
    encoded = units.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")
    if len(encoded) > LONGEST_STRING:
        raise DataError(f"{text[:40]!r}... is too long for Mahout's model file: the limit is 65,535 bytes.")
    return struct.pack(">H", len(encoded)) + encoded


def _vector_header(size: int) -> bytes:
    """The flags, then the size in groups of seven bits."""
    header = [_DENSE_SEQUENTIAL]
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size])


def _vector(values: np.ndarray) -> bytes:
    return _vector_header(len(values)) + values.astype(">f8").tobytes()


class _Fields:
    def __init__(self, content: bytes, where: str) -> None:
        self._content = content
        self._where = where
        self.position = 0

    def _fault(self, reason: str) -> DataError:
        return DataError(
            f"{self._where} is not a whole model from Mahout's trainlogistic: {reason}. "
            "Check the path, and copy or train the model again."
        )

    def require(self, condition: bool, otherwise: str) -> None:
        if not condition:
            raise self._fault(otherwise)

    def _take(self, size: int) -> bytes:
        self.position += size
        self.require(
            self.position <= len(self._content), f"it ends early, after {len(self._content):,} bytes"
        )
        return self._content[self.position - size : self.position]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(">" + layout, self._take(struct.calcsize(">" + layout)))

    def count(self, what: str, least: int, most: int) -> int:
        (count,) = self.unpack("i")
        self.require(least <= count <= most, f"it claims {count:,} {what}, outside {least} to {most:,}")
        return count

    def string(self) -> str:
        encoded = self._take(*self.unpack("H")).replace(b"\xc0\x80", b"\0")
        try:
            return encoded.decode("utf-8", "surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            raise self._fault("a name is not valid text") from None

    def vector(self, size: int) -> np.ndarray:
        header = _vector_header(size)
        self.require(self._take(len(header)) == header, f"a vector is not {size:,} dense doubles")
        return np.frombuffer(self._take(8 * size), ">f8").astype(np.float64)

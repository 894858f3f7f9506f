"""The stated limits of size. Each is checked before the heavy work."""

import math
from dataclasses import dataclass

from lrcore.errors import DataError

COLUMNS = 20_000
FEATURES = 10_000_000
CLASSES = 2_000
COEFFICIENTS = 50_000_000  # features times classes
LINEAR_TERMS = 10_000  # least squares holds a square matrix of them
SEGMENTS = 10_000
GROUP_CELLS = 100_000_000  # groups times the statistics kept for each


def refuse_above(limit: int, count: int, what: str, remedy: str) -> None:
    if count > limit:
        raise DataError(f"{count:,} {what} exceed the limit of {limit:,}. {remedy}")


@dataclass(frozen=True)
class Memory:
    """The bytes that a fit may take for its own arrays, beside the engine's blocks."""

    room: float = math.inf

    def require(self, needed: int, what: str, remedy: str) -> None:
        if needed > self.room:
            raise DataError(
                f"{what} would need at least {needed >> 20:,} MB of memory, and {int(self.room) >> 20:,} MB "
                f"are left. {remedy} Or allow more memory, with LRSPARK_MEMORY_MB."
            )

"""The stated limits of size. Each is checked before the heavy work."""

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

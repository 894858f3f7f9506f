"""Errors whose message is meant for the user: the cause, where it is, and the remedy."""

from typing import Any


class LrsparkError(Exception):
    """A run that cannot go on."""


class UsageError(LrsparkError, ValueError):
    """Settings that are wrong whatever the data."""


class DataError(LrsparkError, ValueError):
    """Data, or a model file, that cannot be used as asked."""


class BadValue(DataError):
    """One cell that cannot be read. `row` counts within its block, which knows the file."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class CheckFailed(DataError):
    """A limit such as `max_drift` was not met. `figures` is what the call would have returned."""

    def __init__(self, message: str, figures: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.figures = figures or {}

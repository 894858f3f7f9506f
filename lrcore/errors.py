"""Errors whose message is meant for the user: the cause, where it is, and the remedy."""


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

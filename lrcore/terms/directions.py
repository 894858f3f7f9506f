"""The columns in which a prediction may move only one way."""

from collections.abc import Iterable

from lrcore.columns.names import Names
from lrcore.errors import DataError, UsageError
from lrcore.profile.counts import Counts
from lrcore.profile.roles import Roles
from lrcore.settings import Settings

FLAGS = {1: "--increasing", -1: "--decreasing"}


def directions_among(names: Iterable[str], settings: Settings) -> dict[str, int]:
    """For each of these columns that has a direction: 1 if increasing, or -1."""
    known, directions = Names(list(names)), dict[str, int]()
    for sign, wanted in ((1, settings.increasing), (-1, settings.decreasing)):
        for name in filter(None, map(known.get, wanted)):
            if directions.setdefault(name, sign) != sign:
                raise UsageError(f"{name!r} is in both --increasing and --decreasing. Give it one direction.")
    return directions


def checked_directions(roles: Roles, settings: Settings, classes: Counts | None) -> dict[str, int]:
    if not (settings.increasing or settings.decreasing):
        return {}
    columns = {source.name: source for column in roles.columns for source in column.sources}
    known = Names(list(columns), "the model's features")
    for wanted in settings.increasing + settings.decreasing:
        if not (column := columns[known[wanted]]).is_dense:
            raise DataError(
                f"--increasing and --decreasing take numbers, booleans and dates, but {column.name!r} is "
                f"{column.kind}, which has no order. If it holds numbers, name it in --numeric."
            )
    directions = directions_among(columns, settings)
    if classes and (count := len(classes.names)) > 2:
        raise DataError(f"--increasing and --decreasing need two classes, but {roles.target!r} has {count}.")
    if fixed := directions.keys() & {roles.offset, roles.exposure}:
        raise UsageError(f"{min(fixed)!r} has a fixed effect on the prediction, so it takes no direction.")
    return directions

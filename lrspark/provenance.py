"""What a model and a report record of their own making."""

import os
import re
from dataclasses import replace
from datetime import UTC, datetime

from lrcore.errors import UsageError
from lrcore.model.model import Model
from lrspark.version import __version__

# Before the `@` of an Azure URI stands a container, and of any other a user or a token.
_SECRETS = re.compile(
    r"(?<=://)[^/@:\[\s]*:(?!\d+/)[^@\s]*@"
    r"|(?<!abfs)(?<!abfss)(?<!wasb)(?<!wasbs)://[^/@\s]+@"
)
_QUERY = re.compile(r"(://[^\s?]*)\?[\w.%-]+=\S*?(?=,?(\s|$))")


def without_secrets(text: str) -> str:
    """Its URIs lose their keys, and their queries, which may be signatures."""
    return _QUERY.sub(r"\1", _SECRETS.sub(lambda found: "://" * found[0].startswith("://"), text))


def stamped(model: Model, date: str) -> Model:
    """A newly trained model, as it may be handed out."""
    notices = list(map(without_secrets, model.fit.notices or ()))
    return replace(model, fit=replace(model.fit, date=date, lrspark_version=__version__, notices=notices))


def today() -> str:
    """In UTC. A reproducible build sets it with SOURCE_DATE_EPOCH."""
    if not (fixed := os.environ.get("SOURCE_DATE_EPOCH")):
        return datetime.now(UTC).date().isoformat()
    try:
        return datetime.fromtimestamp(int(fixed), UTC).date().isoformat()
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"SOURCE_DATE_EPOCH must be whole seconds since 1970, not {fixed!r}.") from None

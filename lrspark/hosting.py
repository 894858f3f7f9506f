"""What lrcore's work runs inside: threads for blocks on the driver, and the `lrspark` logger for messages."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from lrcore.context import RunContext
from lrspark.engines.local import LocalBlocks, local_threads
from lrspark.engines.resources import fitting_memory
from lrspark.engines.source import Source
from lrspark.engines.watched import WatchedSource

LOG = logging.getLogger("lrspark")


@contextmanager
def hosting(source: Source | None, *others: Source | None) -> Iterator[RunContext]:
    """Progress is logged as INFO and notices as WARNING."""
    if source is not None:
        LOG.info("Data: %s", source.description, extra={"always": True})
    context = RunContext(LOG.info, LOG.warning, LocalBlocks.of, memory=fitting_memory())
    for each in (source, *others):
        if isinstance(each, WatchedSource):
            each.on_notice = context.notice
    with local_threads():
        yield context

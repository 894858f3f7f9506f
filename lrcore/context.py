"""What a learner needs from its caller, beside the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lrcore.dataset import Blocks, InMemory
from lrcore.limits import Memory

Hold = Callable[[Sequence[Any]], Blocks[Any]]  # runs passes over blocks that are on the driver


def _ignore(_: str) -> None:
    pass


@dataclass(frozen=True)
class RunContext:
    progress: Callable[[str], None] = _ignore
    on_notice: Callable[[str], None] = _ignore
    hold: Hold = InMemory
    notices: list[str] = field(default_factory=list)
    memory: Memory = field(default_factory=Memory)

    def notice(self, text: str) -> None:
        """Something the user should know about the data or the fit. The model keeps it."""
        self.notices.append(text)
        self.on_notice(text)

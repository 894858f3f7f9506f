"""The rival of a model by groups: each group's mean in training, with no other column."""

from dataclasses import dataclass

import numpy as np

from lrcore.model.model import Model
from lrcore.score.margins import Margins


@dataclass(frozen=True)
class GroupMeans:
    means: np.ndarray  # the last is for groups that training never saw

    @classmethod
    def of(cls, model: Model) -> "GroupMeans | None":
        """None without groups, and for a file of format 1, which has no means."""
        if not model.groups or "mean" not in model.groups[0]:
            return None
        means, rows = np.array([(group["mean"], group["rows"]) for group in model.groups], float).T
        return cls(np.append(means, np.average(means, weights=rows)))

    def squared_error(
        self, parts: Margins, places: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> float:
        """Over the block's rows at these places."""
        predictions = self.means[parts.groups] + (0 if parts.offsets is None else parts.offsets)
        errors = targets - predictions[places]
        return float(errors @ (errors if weights is None else errors * weights))

"""A member of the ensemble, and how members are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lrcore.errors import DataError
from lrcore.fit.logistic.examples import Examples
from lrcore.fit.logistic.track import Penalty, Track
from lrcore.metrics.classification import ClassTotals


@dataclass(eq=False)
class Member:
    penalty: Penalty
    rate: float
    resample: int
    tracks: list[Track] = field(default_factory=list)  # one a fold
    sgd_loss: float = np.inf
    polished_loss: float | None = None
    auc: float | None = None
    is_interpolated: bool = False

    @property
    def points(self) -> np.ndarray:
        return np.array([track.at.point if track.at else track.trial for track in self.tracks])

    @property
    def proposal(self) -> np.ndarray:
        """Where its next step would take it, averaged over the folds."""
        return np.mean([track.trial for track in self.tracks], axis=0)

    @property
    def held_out_loss(self) -> float:
        visits = [track.at for track in self.tracks if track.at]
        weight = sum(visit.held_weight for visit in visits)
        return (
            sum(visit.held_loss for visit in visits) / weight
            if len(visits) == len(self.tracks) and weight
            else np.inf
        )

    @property
    def loss(self) -> float:
        return self.sgd_loss if self.polished_loss is None else self.polished_loss

    @property
    def demerit(self) -> tuple[float, float]:
        return -(self.auc or 0), self.loss

    def step_on(self) -> None:
        """Move to the points that the tracks propose, where the loss is not yet known."""
        self.polished_loss = None
        for track in self.tracks:
            track.at = None

    def entry(self, is_kept: bool) -> dict[str, Any]:
        entry = {"l2": self.penalty.l2, "l1": self.penalty.l1, "learning_rate": self.rate}
        optional = {"resample": self.resample, "interpolated": self.is_interpolated, "auc": self.auc}
        losses = {"sgd_loss": self.sgd_loss, "polished_loss": self.polished_loss}
        losses = {
            name: loss if loss is not None and np.isfinite(loss) else None for name, loss in losses.items()
        }
        return entry | {name: value for name, value in optional.items() if value} | losses | {"kept": is_kept}


def held_out_totals(
    members: Sequence[np.ndarray], threshold: float, block: Examples
) -> tuple[ClassTotals | None, ...]:
    """For each member's (folds, terms, outputs): its metrics on the rows that each fold did not train on."""
    rows = np.flatnonzero(block.folds >= 0)
    if not len(rows):
        return (None,) * len(members)
    if len(members[0]) == 1:
        block = block.take(rows)
    rows = np.arange(block.rows)
    margins = (block.margins(points)[block.folds, :, rows].astype(float) for points in members)
    return tuple(
        ClassTotals.of(own, block.labels, block.weights, threshold, block.offsets) for own in margins
    )


def held_out_auc(metrics: dict[str, Any], flag: str) -> float:
    auc = metrics["auc"]
    if auc is None:
        raise DataError(
            f"{flag} needs both classes among the held-out or validation rows, but they have only one. "
            "Hold out more rows, or other ones."
        )
    return auc


def _are_within(members: list[Member], tolerances: float) -> bool:
    tracks = (track for member in members for track in member.tracks)
    return all(track.is_done or track.decrement <= tolerances * track.tolerance for track in tracks)


def is_ranked(rivals: list[Member]) -> bool:
    """Whether the leader and its neighbours are near enough to their optima to be compared."""
    leader = int(np.argmin([member.held_out_loss for member in rivals]))
    is_visited = all(track.at and not track.owes_a_step for member in rivals for track in member.tracks)
    return is_visited and _are_within(rivals[max(0, leader - 1) : leader + 2], tolerances=10)


def is_near(members: list[Member]) -> bool:
    """Whether one more step will take them all near enough to be measured."""
    return _are_within(members, tolerances=30)


def between_the_best(rivals: list[Member], least_gain: float) -> Member | None:
    """A copy of the leader, moved to the bottom of the parabola through it and its neighbours in log L2."""
    place = min(range(len(rivals)), key=lambda place: rivals[place].demerit)
    losses = np.array([member.polished_loss for member in rivals[max(0, place - 1) : place + 2]], float)
    if len(losses) < 3 or not np.isfinite(losses).all():
        return None
    (before, at, after), leader = losses, rivals[place]
    bend = before - 2 * at + after
    if bend <= 0 or (before - after) ** 2 / (8 * bend) <= least_gain * at:
        return None
    spacing = rivals[place + 1].penalty.l2 / leader.penalty.l2
    l2 = leader.penalty.l2 * spacing ** ((before - after) / (2 * bend))
    return replace(leader, penalty=Penalty(float(f"{l2:.3g}"), 0.0), is_interpolated=True)

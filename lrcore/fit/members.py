"""A member of the ensemble, and how members are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lrcore.errors import DataError
from lrcore.families import Family
from lrcore.model.fit import Standing
from lrcore.penalties import Penalty
from lrcore.settings import LINES
from lrcore.solvers.examples import Examples
from lrcore.solvers.state import SolverState

# Multiples of a state's tolerance, within which its held-out loss is good enough:
_TO_COMPARE = 10
_TO_MEASURE_NEXT = 30  # after one more step


@dataclass(eq=False)
class Member:
    """One setting, trained once for each fold. Its losses are means over the held-out rows."""

    penalty: Penalty
    states: list[SolverState] = field(default_factory=list)  # dropped once it is beaten
    rate: float | None = None  # of SGD. None if it started from another member
    resample: int = 0
    shape: str = LINES
    has_fine_terms: bool = False
    is_interpolated: bool = False
    on_sample: bool = False  # whether it was fitted to the driver's sample alone
    sgd_loss: float | None = None
    polished_loss: float | None = None
    auc: float | None = None
    held_out: dict[str, Any] = field(default_factory=dict)  # a winner's metrics
    held_out_pull: Any = 0.0  # about how far the held-out rows will move its optimum
    refit: SolverState | None = None  # a winner's fit on all rows

    @property
    def points(self) -> np.ndarray:
        return np.array([state.point for state in self.states])

    @property
    def proposal(self) -> np.ndarray:
        """Where its next step would take it, averaged over the folds."""
        return np.mean([state.trial for state in self.states], axis=0)

    @property
    def current_loss(self) -> float:
        visits = [state.at for state in self.states if state.at]
        weight = sum(visit.held_weight for visit in visits)
        is_known = len(visits) == len(self.states) and weight
        return sum(visit.held_loss for visit in visits) / weight if is_known else np.inf

    @property
    def loss(self) -> float:
        """The latest that was measured."""
        loss = self.sgd_loss if self.polished_loss is None else self.polished_loss
        return loss if loss is not None and np.isfinite(loss) else np.inf

    @property
    def demerit(self) -> tuple[float, float]:
        return -(self.auc or 0), self.loss

    def standing(self, family: Family, is_kept: bool) -> Standing:
        def shown(loss: float | None) -> float | None:
            return family.reported(loss) if loss is not None and np.isfinite(loss) else None

        entry: Any = {
            "shape": self.shape,
            "l2": self.penalty.l2,
            "l1": self.penalty.l1,
            "learning_rate": self.rate,
        }
        optional = {"resample": self.resample, "interpolated": self.is_interpolated, "auc": self.auc}
        optional |= {"sampled": self.on_sample, "fine_terms": self.has_fine_terms}
        entry |= {name: value for name, value in optional.items() if value}
        return entry | {
            "sgd_loss": shown(self.sgd_loss),
            "polished_loss": shown(self.polished_loss),
            "kept": is_kept,
        }


def best(members: Sequence[Member]) -> Member:
    return min(members, key=lambda member: member.demerit)


def _are_within(members: Sequence[Member], tolerances: float) -> bool:
    states = (state for member in members for state in member.states)
    return all(state.is_done or state.decrement <= tolerances * state.tolerance for state in states)


def are_ranked(rivals: Sequence[Member]) -> bool:
    """Whether all have moved, and the leader, its neighbours and its runners-up are near their optima."""
    leader, *others = np.argsort([member.current_loss for member in rivals], kind="stable").tolist()
    contenders = [*rivals[max(0, leader - 1) : leader + 2], *(rivals[place] for place in others[:2])]
    have_moved = all(state.at and not state.owes_a_step for member in rivals for state in member.states)
    return have_moved and _are_within(contenders, _TO_COMPARE)


def are_a_step_away(members: Sequence[Member]) -> bool:
    return _are_within(members, _TO_MEASURE_NEXT)


def held_out_totals(family: Family, members: Sequence[np.ndarray], block: Examples) -> tuple[Any, ...]:
    """For each member's points: its mean loss and metrics on the rows that each fold did not train on."""
    if not len(rows := np.flatnonzero(block.folds >= 0)):
        return (None,) * len(members)
    block = block.take(rows) if len(rows) < block.rows else block
    totals, weights = [], block.row_weights
    for points in members:
        margins = block.margins(points)[block.folds, :, np.arange(block.rows)].astype(float)
        loss = family.derivatives(margins.T[None].copy(), block.targets).loss[0] @ weights
        sums = family.totals(margins, block.targets, block.weights, block.offsets)
        totals.append((np.array([loss, weights.sum(dtype=float)]), sums))
    return tuple(totals)


def require_auc(metrics: dict[str, Any], purpose: str) -> float:
    if metrics["auc"] is None:
        raise DataError(
            f"{purpose} needs both classes among the held-out or validation rows, but they have only one. "
            "Hold out more rows, or other ones."
        )
    return metrics["auc"]

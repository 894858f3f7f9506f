"""Penalties, and the ladder of them that the default search climbs.

The objective is  weighted mean loss  +  (l2 / 2) * sum(b^2)  +  l1 * sum(|b|),  on scaled coefficients b.
A term with a penalty of its own adds  (strength / 2) * b' P b  in place of its part of those.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

# Rungs are half a decade apart, and rung 0 is 1 / cases. Even the lowest keeps separated coefficients finite.
_FIRST_RUNGS = range(-3, 7)
_NEGLIGIBLE = 1e-8  # of the lowest rung
_FURTHER_RUNGS = 4
# Gains in held-out loss, as shares of it.
_CLEAR_GAIN = 2e-4
_WORTH_A_PASS = 5e-5


class Penalty(NamedTuple):
    l2: float
    l1: float = 0.0
    strengths: tuple[float, ...] = ()  # for the last terms with a penalty of their own. Any before take l2


NO_PENALTY = Penalty(0.0)


def _rounded(l2: float) -> Penalty:
    """To three digits, so that the leaderboard shows a value that can be given as --l2."""
    return Penalty(float(f"{l2:.3g}"))


def first_ladder(cases: float) -> list[Penalty]:
    return [_rounded(10 ** (rung / 2) / cases) for rung in _FIRST_RUNGS]


def ladder_around(l2: float) -> list[Penalty]:
    return [_rounded(l2 * 10 ** (rung / 2)) for rung in range(-2, 1)]


def _wins_clearly(penalty: Penalty, losses: Mapping[Penalty, float]) -> bool:
    return all(
        loss > losses[penalty] * (1 + _CLEAR_GAIN) for other, loss in losses.items() if other != penalty
    )


def stronger(losses: Mapping[Penalty, float]) -> list[Penalty]:
    """The next rungs, if the strongest so far is clearly the best, as on wide data."""
    rungs = range(1, _FURTHER_RUNGS + 1) if _wins_clearly(max(losses), losses) else ()
    return [_rounded(max(losses).l2 * 10 ** (rung / 2)) for rung in rungs]


def weaker(losses: Mapping[Penalty, float]) -> list[Penalty]:
    """The rungs below, if the weakest so far is clearly the best, until it is negligible."""
    goes_on = _wins_clearly(min(losses), losses) and min(losses).l2 > _NEGLIGIBLE * max(losses).l2
    rungs = range(1, _FURTHER_RUNGS + 1) if goes_on else ()
    return [_rounded(min(losses).l2 / 10 ** (rung / 2)) for rung in rungs]


def negligible(losses: Mapping[Penalty, float]) -> list[Penalty]:
    """Next to none, if the weakest is clearly the best, as when the terms give the target almost exactly."""
    return [_rounded(min(losses).l2 * _NEGLIGIBLE)] if _wins_clearly(min(losses), losses) else []


def in_between(losses: Mapping[Penalty, float]) -> Penalty | None:
    """The bottom of the parabola in log L2 through the best and its neighbours, if that promises a gain."""
    ladder = sorted(losses)
    place = min(range(len(ladder)), key=lambda place: losses[ladder[place]])
    if not 0 < place < len(ladder) - 1:
        return None
    below, best, above = ladder[place - 1 : place + 2]
    down, up = math.log(best.l2 / below.l2), math.log(above.l2 / best.l2)
    falling, rising = (losses[best] - losses[below]) / down, (losses[above] - losses[best]) / up
    bend = (rising - falling) / (down + up)
    if not 0 < bend < math.inf:
        return None
    move = -(falling + bend * down) / (2 * bend)
    is_worthwhile = bend * move**2 > _WORTH_A_PASS * losses[best] and abs(move) <= min(down, up)
    return _rounded(best.l2 * math.exp(move)) if is_worthwhile else None

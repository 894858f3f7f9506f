"""Takes many tracks to their optima. Each round is one pass that visits them all, then a step for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lrcore.context import RunContext
from lrcore.fit.logistic.examples import Passes
from lrcore.fit.logistic.gauge import STALE, Gauge
from lrcore.fit.logistic.objective import Objective
from lrcore.fit.logistic.track import Track

_MOST_ROUNDS = 500


def _reference(tracks: Sequence[Track]) -> Track:
    """Whose curvature all share: of those that need most accuracy, the one with the middle penalty."""
    least = min(track.tolerance for track in tracks)
    keenest = [track for track in tracks if track.tolerance == least]
    return sorted(keenest, key=lambda track: sum(track.penalty))[len(keenest) // 2]


@dataclass(frozen=True)
class Polisher:
    passes: Passes
    gauge: Gauge
    least_value: float  # of the objective, against which decrements are measured
    context: RunContext

    def run(
        self, tracks: Sequence[Track], stage: str, is_settled: Callable[[], bool] = lambda: False
    ) -> None:
        for _ in range(_MOST_ROUNDS):
            active = [track for track in tracks if not track.is_done]
            if not active or is_settled():
                return
            self.context.progress(f"{stage}: pass {self.passes.made + 1}")
            reference = _reference(active)
            is_measured = self.gauge.wants_from_pass(reference)
            moved = self.visit(active, reference if is_measured else None)
            self._advance(moved, reference, reference.grams if is_measured else None)

    def start(self, tracks: Sequence[Track]) -> None:
        """Give the first step to tracks that a pass has already visited."""
        if visited := [track for track in tracks if track.at]:
            self._advance(visited, _reference(visited), None)
        if self.gauge.needs_exact:
            for track in visited:
                # So far the curvature is the sample's, which cannot vouch for an exact fit.
                track.decrement = max(track.decrement, 2 * track.tolerance)

    def visit(self, tracks: Sequence[Track], measured: Track | None = None) -> list[Track]:
        """One pass, at every track's trial point. Returns the tracks that moved there."""
        with_diagonals = self.gauge.uses_diagonals and any(track.moved > STALE for track in tracks)
        gram_of = (tracks.index(measured), self.gauge.space) if measured else None
        points, folds = np.array([track.trial for track in tracks]), [track.fold for track in tracks]
        sums = self.passes.fold(Objective(points, np.array(folds, np.int8), with_diagonals, gram_of))
        moved = []
        for number, track in enumerate(tracks):
            if track.observe(self.gauge.terms, sums.totals[number], sums.gradients[number]):
                moved.append(track)
                weight = sums.totals[number, 0] or 1
                if with_diagonals:
                    track.diagonal, track.curvature = sums.diagonals[number] / weight, None
                if track is measured:
                    track.grams = sums.gram / weight
        return moved

    def _advance(self, moved: Sequence[Track], reference: Track, from_pass: np.ndarray | None) -> None:
        """Give each track that moved its next step."""
        if reference in moved and (from_pass is not None or self.gauge.is_stale(reference)):
            self.gauge.measure(reference, from_pass)
        for track in moved:
            track.curvature = self.gauge.curvature(track)
            track.moved = track.moved if track is reference else 0.0
            track.advance(self.gauge.terms, self.least_value)

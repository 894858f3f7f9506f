"""Takes many tracks to their optima. They share every pass, and one measurement of the curvature."""

from collections.abc import Callable, Sequence

import numpy as np

from lrcore.fit.logistic.coarse import CoarseSpace
from lrcore.fit.logistic.curvature import CoarseMatrix, Curvature
from lrcore.fit.logistic.examples import Examples, Passes
from lrcore.fit.logistic.losses import chances_from, losses_and_slopes
from lrcore.fit.logistic.objective import Objective
from lrcore.fit.logistic.track import Penalty, Terms, Track
from lrcore.host import Host

_MOST_ROUNDS = 500
_STALE = 2e-3  # the fall of the objective after which curvature is measured again
_CHEAP_SIZE = 300  # slots times outputs for which a Gram matrix costs about as much as a pass


class Polisher:
    """Curvature comes from the driver's sample, or from the pass itself where the sample will not do."""

    def __init__(
        self,
        passes: Passes,
        terms: Terms,
        space: CoarseSpace,
        sample: Examples,
        is_whole: bool,
        needs_exact: bool,
        least_value: float,
        host: Host,
    ) -> None:
        self.passes, self.terms, self.space, self._host = passes, terms, space, host
        self._sample, self._projected, self._is_whole = sample, space.project(sample.design), is_whole
        self._least_value, self.needs_exact = least_value, needs_exact
        self._damping = 1e-6 if sample.design.dtype == np.float32 else 1e-13 if needs_exact else 1e-10
        self._distrusts_sample = not is_whole and self._misses_dense_mass()
        self._coarse: dict[float, CoarseMatrix] = {}
        self._measured_penalty: Penalty | None = None
        self._measured: Track | None = None  # whose Gram matrix the last pass returned
        self._grams: np.ndarray | None = None

    def _misses_dense_mass(self) -> bool:
        """A wild value, in the sample or out of it, makes its curvature wrong."""
        values = self._projected.dense[: self._sample.design.first_sparse]
        if self.space.is_tail[: len(values)].any():
            return False
        weights = self._sample.weights_where(np.ones(self._sample.rows, bool))
        seen = np.einsum("tr,tr,r->t", values, values, weights) / weights.sum()
        known = self.terms.mass[: len(values), 0]
        return bool(((seen > 3 * known) | (seen < known / 3)).any())

    def _is_cheap(self, track: Track) -> bool:
        return self.space.size * track.trial.shape[1] <= _CHEAP_SIZE

    @staticmethod
    def _choose_reference(tracks: Sequence[Track]) -> Track:
        """Whose curvature all share: of those that need most accuracy, the one with the middle penalty."""
        least = min(track.tolerance for track in tracks)
        keenest = [track for track in tracks if track.tolerance == least]
        return sorted(keenest, key=lambda track: sum(track.penalty))[len(keenest) // 2]

    def _is_stale(self, reference: Track) -> bool:
        if self.needs_exact or self._measured_penalty != reference.penalty or reference.moved > _STALE:
            return True
        return self._is_cheap(reference) and (self._is_whole or reference.is_slow)

    def visit(self, tracks: Sequence[Track], reference: Track | None = None) -> list[Track]:
        """One pass, at every track's trial point. Returns the tracks that moved there."""
        from_pass = False
        if reference and not self._is_whole and self._is_stale(reference):
            is_stalling = reference.is_slow and reference.decrement < _STALE
            self._distrusts_sample |= is_stalling and self._is_cheap(reference)
            from_pass = self.needs_exact or self._distrusts_sample
        has_sparse = self._sample.design.sparse is not None
        with_diagonals = has_sparse and self.space.has_tail and self._grams is not None
        with_diagonals &= any(track.moved > _STALE for track in tracks)
        gram_of = (tracks.index(reference), self.space) if reference and from_pass else None
        points, folds = np.array([track.trial for track in tracks]), [track.fold for track in tracks]
        sums = self.passes.fold(Objective(points, np.array(folds, np.int8), with_diagonals, gram_of))
        moved, self._measured = [], None
        for number, track in enumerate(tracks):
            if track.observe(self.terms, sums.totals[number], sums.gradients[number]):
                moved.append(track)
                weight = sums.totals[number, 0] or 1
                if with_diagonals:
                    track.diagonal, track.curvature = sums.diagonals[number] / weight, None
                if gram_of and track is reference:
                    self._grams = track.grams = sums.gram / weight
                    self._measured = track
        return moved

    def exact_grams(self, track: Track) -> np.ndarray:
        """With `needs_exact`, the Hessian at a track's point, if it was the reference on getting there."""
        assert track.at is not None
        grams = self._sampled_grams(track.at.point, track.fold) if self._is_whole else track.grams
        assert grams is not None
        return grams

    def _sampled_grams(self, point: np.ndarray, fold: int) -> np.ndarray:
        sample = self._sample
        slopes = losses_and_slopes(sample.margins(point[None]), sample.labels)[1]
        weights = sample.weights_where(sample.folds != fold)
        chances = chances_from(slopes, sample.labels)[0]
        return self._projected.hessian(chances, weights) / (float(weights.sum()) or 1)

    def _diagonal(self, track: Track) -> np.ndarray:
        """Measured for sparse terms once a pass has done so. Otherwise from the intercept's curvature."""
        assert self._grams is not None
        grams, outputs = self._grams, track.trial.shape[1]
        diagonal = self.terms.mass * (grams[0].diagonal()[:outputs] if len(grams) == 1 else grams[:, 0, 0])
        if track.diagonal is not None:
            diagonal[self._sample.design.first_sparse :] = track.diagonal
        return diagonal

    def _top_up(self, reference: Track) -> None:
        """A slot that the sample happened to miss must not look flat."""
        assert self._grams is not None
        known = self.space.adder @ self._diagonal(reference)
        known[: self.space.slots[self._sample.design.first_sparse - 1] + 1] = 0
        seen = np.einsum("bii->bi", self._grams)
        np.maximum(seen, 0.3 * (known.reshape(1, -1) if len(seen) == 1 else known.T), out=seen)

    def advance(self, moved: Sequence[Track], reference: Track) -> None:
        """Give each track that moved its next step, measuring the curvature again if it is stale."""
        if reference.at and reference in moved and (self._measured or self._is_stale(reference)):
            if not self._measured:
                self._grams = self._sampled_grams(reference.at.point, reference.fold)
                if not self._is_whole:
                    self._top_up(reference)
            is_exact = self._is_whole or self._measured is reference
            if is_exact and self.space.is_coupled and not self.space.has_tail:
                reference.secants = []  # the Hessian is exact, and old steps could only spoil it
            self._measured_penalty, self._coarse, reference.moved = reference.penalty, {}, 0.0
        for track in moved:
            track.curvature = self._curvature(track)
            track.moved = track.moved if track is reference else 0.0
            track.advance(self.terms, self._least_value)

    def _curvature(self, track: Track) -> Curvature:
        assert self._grams is not None
        space, l2, ridge = self.space, track.penalty.l2, self.terms.ridge(track.penalty)
        if l2 not in self._coarse:
            is_free = self.terms.is_free
            self._coarse[l2] = CoarseMatrix.penalised(space, self._grams, ridge, is_free, self._damping)
        if track.curvature and track.curvature.coarse is self._coarse[l2]:
            return track.curvature
        return Curvature(space, self._coarse[l2], self._diagonal(track) + ridge if space.has_tail else ridge)

    def start(self, tracks: Sequence[Track]) -> None:
        """Give the first step to tracks that a pass has already visited."""
        if visited := [track for track in tracks if track.at]:
            self.advance(visited, self._choose_reference(visited))
        if self.needs_exact:
            for track in visited:
                # So far the curvature is the sample's, which cannot vouch for an exact fit.
                track.decrement = max(track.decrement, 2 * track.tolerance)

    def run(
        self, tracks: Sequence[Track], stage: str, is_settled: Callable[[], bool] = lambda: False
    ) -> None:
        for _ in range(_MOST_ROUNDS):
            active = [track for track in tracks if not track.is_done]
            if not active or is_settled():
                return
            self._host.progress(f"{stage}: pass {self.passes.made + 1}")
            reference = self._choose_reference(active)
            self.advance(self.visit(active, reference), reference)

"""The one measurement of curvature that all tracks share: where it comes from, and when it is taken again.

It comes from the driver's sample, or from a pass where the sample will not do.
"""

import numpy as np

from lrcore.fit.logistic.coarse import CoarseSpace
from lrcore.fit.logistic.curvature import CoarseMatrix, Curvature
from lrcore.fit.logistic.examples import Examples
from lrcore.fit.logistic.losses import chances_from, losses_and_slopes
from lrcore.fit.logistic.spectrum import Spectrum
from lrcore.fit.logistic.track import Penalty, Terms, Track

STALE = 2e-3  # the fall of the objective after which curvature is measured again
_STALE_IF_DEAR = 5e-2
_CHEAP_SIZE = 300  # slots times outputs for which a Gram matrix costs about as much as a pass


class Gauge:
    """`is_whole`: the sample is all the data. `needs_exact`: the Hessian will give standard errors."""

    def __init__(
        self, terms: Terms, space: CoarseSpace, sample: Examples, is_whole: bool, needs_exact: bool
    ) -> None:
        self.terms, self.space, self.needs_exact = terms, space, needs_exact
        self._sample, self._projected, self._is_whole = sample, space.project(sample.design), is_whole
        self._damping = 1e-6 if sample.design.dtype == np.float32 else 1e-13 if needs_exact else 1e-10
        self._distrusts_sample = not is_whole and self._misses_dense_mass()
        self._spectrum = Spectrum.of(sample, terms.mass[space.unslotted, 0], is_whole) if space.wide else None
        self._grams: np.ndarray | None = None
        self._measured_at: Penalty | None = None
        self._by_l2: dict[float, CoarseMatrix] = {}

    @property
    def uses_diagonals(self) -> bool:
        return self._grams is not None and self.space.has_tail and self._sample.design.sparse is not None

    def wants_from_pass(self, reference: Track) -> bool:
        if self._is_whole or not self.is_stale(reference):
            return False
        is_stalling = reference.is_slow and reference.decrement < STALE
        self._distrusts_sample |= is_stalling and self._is_cheap(reference)
        return self.needs_exact or self._distrusts_sample

    def is_stale(self, reference: Track) -> bool:
        if self.needs_exact or self._measured_at != reference.penalty:
            return True
        if not self._is_cheap(reference):
            return reference.moved > _STALE_IF_DEAR
        return reference.moved > STALE or self._is_whole or reference.is_slow

    def measure(self, reference: Track, from_pass: np.ndarray | None) -> None:
        """At the point where the reference now is."""
        grams = self._sampled(reference) if from_pass is None else from_pass
        if from_pass is None and not self._is_whole:
            self._top_up(grams, reference)
        elif self.space.is_coupled and not self.space.has_tail:
            reference.secants = []  # the Hessian is exact, and old steps could only spoil it
        self._grams, self._measured_at, self._by_l2 = grams, reference.penalty, {}
        reference.moved = 0.0

    def curvature(self, track: Track) -> Curvature:
        grams, space, l2, ridge = self._grams, self.space, track.penalty.l2, self.terms.ridge(track.penalty)
        assert grams is not None
        if l2 not in self._by_l2:
            self._by_l2[l2] = CoarseMatrix.penalised(space, grams, ridge, self.terms.is_free, self._damping)
        if track.curvature and track.curvature.coarse is self._by_l2[l2]:
            return track.curvature
        if not space.has_tail:
            return Curvature(space, self._by_l2[l2], ridge)
        unpenalised, wide, bulges = self._diagonal(grams, track), space.unslotted, None
        diagonal = unpenalised + ridge
        if self._spectrum:
            diagonal[wide], bulges = self._spectrum.split(unpenalised[wide], ridge[wide])
        return Curvature(space, self._by_l2[l2], diagonal, bulges)

    def exact_grams(self, track: Track) -> np.ndarray:
        """With `needs_exact`, the Hessian at a track's point, if it was the reference on getting there."""
        grams = self._sampled(track) if self._is_whole else track.grams
        assert grams is not None
        return grams

    def _is_cheap(self, track: Track) -> bool:
        return self.space.size * track.trial.shape[1] <= _CHEAP_SIZE

    def _misses_dense_mass(self) -> bool:
        """A wild value, in the sample or out of it, makes its curvature wrong."""
        if self.space.wide:
            return False
        values = self._projected.dense[: self._sample.design.first_sparse]
        weights = self._sample.row_weights
        seen = np.einsum("tr,tr,r->t", values, values, weights) / weights.sum()
        known = self.terms.mass[: len(values), 0]
        return bool(((seen > 3 * known) | (seen < known / 3)).any())

    def _sampled(self, track: Track) -> np.ndarray:
        assert track.at is not None
        sample = self._sample
        slopes = losses_and_slopes(sample.margins(track.at.point[None]), sample.labels)[1]
        weights = sample.weights_where(sample.folds != track.fold)
        chances = chances_from(slopes, sample.labels)[0]
        return self._projected.hessian(chances, weights) / (float(weights.sum()) or 1)

    def _diagonal(self, grams: np.ndarray, track: Track) -> np.ndarray:
        """Measured for sparse terms once a pass has done so. Otherwise from the intercept's curvature."""
        outputs = track.trial.shape[1]
        diagonal = self.terms.mass * (grams[0].diagonal()[:outputs] if len(grams) == 1 else grams[:, 0, 0])
        if track.diagonal is not None:
            diagonal[self._sample.design.first_sparse :] = track.diagonal
        return diagonal

    def _top_up(self, grams: np.ndarray, reference: Track) -> None:
        """A slot that the sample happened to miss must not look flat."""
        known = self.space.adder @ self._diagonal(grams, reference)
        known[: self.space.slots[self._sample.design.first_sparse - 1] + 1] = 0
        seen = np.einsum("bii->bi", grams)
        np.maximum(seen, 0.3 * (known.reshape(1, -1) if len(seen) == 1 else known.T), out=seen)

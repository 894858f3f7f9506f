"""A linear mixed model: each group's coefficients are shared ones plus a deviation of its own.

The shared slopes and the deviations are normal about zero. Their variances, in units of the noise's, maximise
the marginal likelihood, by the updates of MacKay (1992), "Bayesian interpolation".
"""

from dataclasses import dataclass

import numpy as np

from lrcore.solvers.group_rows import GroupRows

_MOST_STEPS = 60
_SETTLED = 1e-3  # about the log likelihood that a step gains
_FIRST_SHARE = 0.05  # the size of each kind of effect beside the noise, until the rows ask for more
_WEAKEST, _STRONGEST = 1e-6, 1e12  # ratios to the noise, between which solving keeps its digits
_HALF_TRUSTED = 20  # the spare rows at which the guess at a group's noise lies midway to its own
_AMPLE = 300  # spare rows for each coefficient, with which a group loses nothing by standing alone
_MOST_WIDENINGS = 12
_TIED = 0.1  # a difference in twice the log likelihood that means nothing
_STRIP_CELLS = 1 << 19
_TINY = 1e-100


@dataclass(frozen=True)
class Variances:
    shared: float  # of each shared slope
    deviations: np.ndarray  # (coefficients,)
    noise: float  # the unit of the others

    def precisions(self) -> np.ndarray:
        """Of the shared coefficients. The intercept is free."""
        return np.r_[_TINY, np.full(len(self.deviations) - 1, 1 / self.shared)]


def _own_noise(rows: GroupRows) -> np.ndarray:
    """Each group's, relative to that of all. A guess steadies what its spare rows say."""
    if not rows.own_error.any():
        return np.ones(len(rows.spare))
    spare = rows.spare.astype(float)
    own = rows.own_error / np.maximum(spare, 1) / (rows.own_error.sum() / spare.sum())
    # The guess counts for more rows the less that noise differs beyond chance: an inverse gamma prior.
    excess = (spare @ (own - 1) ** 2 - 2 * np.count_nonzero(spare)) / (spare + 2)[spare > 0].sum()
    guessed = 4 + 2 / max(excess, 1 / _STRONGEST)
    # Noise can differ by many powers of ten, so with many rows even the guess moves to the group's own.
    guess = np.where(own > 0, own, 1) ** (spare**2 / (spare**2 + _HALF_TRUSTED**2))
    return (spare * own + guessed * guess) / (spare + guessed)


def _covariances(rows: GroupRows, deviations: np.ndarray, noise: np.ndarray | float = 1.0) -> np.ndarray:
    """(groups, rows, rows): of the target about the shared fit."""
    covariances = (rows.terms * deviations) @ rows.terms.transpose(0, 2, 1)
    diagonals = np.einsum("gii->gi", covariances)
    diagonals += noise + diagonals / _STRONGEST
    return covariances


def _flat(stacked: np.ndarray) -> np.ndarray:
    return stacked.reshape(-1, stacked.shape[2])


def _inverse(information: np.ndarray, variances: Variances) -> np.ndarray:
    """The covariance of the shared coefficients."""
    information = information + np.diag(variances.precisions() + information.diagonal() / _STRONGEST / 10)
    outer = np.outer(*[np.sqrt(information.diagonal())] * 2)
    return np.linalg.inv(information / outer) / outer


def _evidence(rows: GroupRows, variances: Variances) -> tuple[np.ndarray, np.ndarray, float]:
    """For the shared slopes, and then each coefficient's deviations: the squares of their estimates, and what
    the variances would have those be. The likelihood is greatest where the two agree. Last comes the noise.
    """
    whitening = np.linalg.inv(np.linalg.cholesky(_covariances(rows, variances.deviations)))
    terms, target = whitening @ rows.terms, whitening @ rows.target
    flat, precisions = _flat(terms), variances.precisions()
    covariance = _inverse(flat.T @ flat, variances)
    shared = covariance @ (flat.T @ target.ravel())
    residuals = target - terms @ shared[:, None]
    error = rows.own_error.sum() + (residuals**2).sum() + precisions @ shared**2
    noise = max(error / max(rows.counts.sum() - 1, 1), _TINY)
    leverages = (flat @ covariance).reshape(terms.shape) @ terms.transpose(0, 2, 1)
    information = (terms * (terms - leverages @ terms)).sum(axis=(0, 1))
    scores = ((terms * residuals).sum(axis=1) ** 2).sum(axis=0)
    found = np.r_[precisions @ shared**2, variances.deviations * scores] / noise
    expected = np.r_[(1 - precisions * covariance.diagonal())[1:].sum(), variances.deviations * information]
    return np.maximum(found, _TINY), np.maximum(expected, _TINY), noise


def _slope_steps(logs: np.ndarray, found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Each column's log variance has a standard normal prior about their mean, lest many columns overfit."""
    common, apart = found.sum() / expected.sum(), 2 * (logs - logs.mean())
    own = (found / common + 2 + np.maximum(-apart, 0)) / (expected + 2 + np.maximum(apart, 0))
    return np.log(common * own)


def likeliest_variances(rows: GroupRows, owners: np.ndarray) -> Variances:
    """Slopes with the same owner, such as the levels of one column, have one variance."""
    kinds = np.r_[0, 1, 2 + owners]  # the shared slopes, the intercepts, then each column
    squares = np.einsum("grc,grc->gc", rows.terms, rows.terms)
    usual = np.maximum(np.median([squares[:, 0], squares[:, 1:].sum(axis=1)], axis=1), 1)
    # The squares that each variance multiplies: those of a usual row, and then of a usual group.
    usual = np.r_[usual[1] / np.median(rows.counts), usual[0], np.full(kinds.max() - 1, usual[1])]
    least, most = np.log(_WEAKEST / rows.counts.sum()), np.log(_STRONGEST)
    logs = np.log(_FIRST_SHARE / usual)
    # Where groups have rows to compare, their levels start free, lest the slopes first take the differences.
    logs[1] = np.log(_FIRST_SHARE / usual[1] + np.median(rows.counts) - 1)
    for _ in range(_MOST_STEPS):
        shared, deviations = np.exp(logs[0]), np.exp(logs[kinds[1:]])
        found, expected, noise = _evidence(rows, Variances(shared, deviations, 1))
        found, expected = np.bincount(kinds, found), np.bincount(kinds, expected)
        # Few rows cannot tell effects from noise. A prior worth one coefficient sides with noise.
        shares = 1 / (1 + np.exp(-logs) / usual)
        expected += np.r_[shares[:2], shares[2:] / len(shares[2:])]
        steps = np.log(found / expected)
        if len(owners):
            steps[2:] = _slope_steps(logs[2:], found[2:], expected[2:])
        steps = np.clip(logs + steps, least, most) - logs
        if np.maximum(found, expected) @ steps**2 < _SETTLED and steps.max() < np.log(2):
            break
        logs += steps
    return Variances(shared, deviations, noise)


def _deviations(rows: GroupRows, shared: np.ndarray, variances: Variances, noise: np.ndarray) -> np.ndarray:
    """A group whose own fit is far better, by an F test, is unlike the rest and gets wider variances."""
    from scipy import special

    height, (spares, places) = rows.terms.shape[1], np.unique(np.maximum(rows.spare, 1), return_inverse=True)
    # A false alarm costs about height / spares of the error, so a large group is let go more readily.
    chances = np.minimum((spares / height / _AMPLE) ** 2, 0.5)
    usual = np.maximum(noise * variances.noise, rows.own_error / spares[places])
    by_chance = height * special.fdtri(height, spares, 1 - chances)[places] * usual
    widths = np.tile(variances.deviations, (len(noise), 1))
    deviations, groups = np.empty_like(widths), np.arange(len(noise))
    for _ in range(_MOST_WIDENINGS):
        covariances = _covariances(rows, widths[groups, None], noise[groups, None])
        weighted = np.linalg.solve(covariances, rows.target - rows.terms @ shared[:, None])
        deviations[groups] = (rows.terms * weighted).sum(axis=1) * widths[groups]
        misfit = rows.errors(shared + deviations[groups]) - rows.own_error
        # Once found unlike, a group is widened until its misfit is that of noise.
        unlike = np.flatnonzero(misfit > by_chance[groups])
        if not len(unlike):
            break
        rows, groups, by_chance = rows[unlike], groups[unlike], usual
        squares = np.maximum((rows.terms**2).sum(axis=(1, 2)), 1)
        widths[groups] = 2 * widths[groups] + (misfit[unlike] / variances.noise / squares)[:, None]
    return deviations


def group_coefficients(rows: GroupRows, variances: Variances) -> np.ndarray:
    """(groups, coefficients): the shared fit to all groups, plus each one's deviation."""
    step = max(1, _STRIP_CELLS // rows.terms[0].size)
    strips = [rows[start : start + step] for start in range(0, len(rows.counts), step)]
    width = rows.terms.shape[2]
    information, scores = np.zeros((width, width)), np.zeros(width)
    for strip in strips:
        weighted = _flat(np.linalg.solve(_covariances(strip, variances.deviations), strip.terms)).T
        information += weighted @ _flat(strip.terms)
        scores += weighted @ strip.target.ravel()
    shared = _inverse(information, variances) @ scores
    noises = np.split(_own_noise(rows), range(step, len(rows.counts), step))
    return shared + np.vstack(
        [_deviations(strip, shared, variances, noise) for strip, noise in zip(strips, noises, strict=True)]
    )


def likeliest_ridge(whole: GroupRows) -> float:
    """For a single group, the `l2` with the greatest marginal likelihood."""
    count, has_intercept = int(whole.counts[0]), int(whole.terms[0, 0, 0] > 0)
    terms, target = whole.terms[0, has_intercept:, 1:], whole.target[0, has_intercept:, 0]
    squares, turn = np.linalg.eigh(terms @ terms.T)
    ridges = 10 ** np.arange(-10, 4, 0.05)
    inflations = 1 + np.maximum(squares, 0) / (count * ridges[:, None])
    errors = np.maximum(whole.own_error + ((target @ turn) ** 2 / inflations).sum(axis=1), _TINY)
    deviances = (count - has_intercept) * np.log(errors) + np.log(inflations).sum(axis=1)
    # With more terms than rows, the likelihood is level towards no penalty, so near ties go to the strongest.
    return float(f"{ridges[deviances <= deviances.min() + _TIED].max():.2g}")
